"""The report in a real browser, on a desktop, on a phone and on paper."""

import json
import os
import re
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from insitu.report.wording import breakable
from tests.harness import unavailable
from tests.harness.engine import require
from tests.monitoring import shop as given
from tests.monitoring.shop import COLUMN, LONG, MARKUP, RECENCY

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The width in CSS pixels of A4 paper, less the page's margins.
A4_WIDTH = 703
BROKEN_WORDS = """() => {
  const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[\\p{L}\\p{N}_]+/gu)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""
SPILLING = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText)"


@pytest.fixture(scope="module")
def shop(duck, new_project):
    """`report` is written after the last build, and `promoted` after a promotion with no build."""
    built = given.build(new_project(duck))
    project = built.project
    built.report, built.promoted = project.path / "target" / "insitu_report.html", project.path / "later.html"
    project.insitu("report")
    built.status = project.insitu("status", "churn", "--json", check=False).stdout
    project.insitu("promote", "churn", "newest")
    project.insitu("report", "churn", "--output", built.promoted)
    return built


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        unavailable("chromium is not on PATH")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with require("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE, chromium_sandbox=not as_root)


@contextmanager
def opened(browser, path, width=1280):
    """The page must ask for nothing but itself, and log nothing."""
    page, events = browser.new_page(offline=True, viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert events == [path.as_uri()]


@pytest.fixture(scope="module")
def page(browser, shop):
    """Tests share this page, and so only read it."""
    with opened(browser, shop.report) as page:
        yield page


def texts(page, selector):
    """Includes what is folded."""
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def numbers(text):
    return [float(found) for found in re.findall(r"[-+]?\d+\.\d+", text)]


def probabilities(model, rows):
    return np.asarray(model.predict(rows)["probability"], float)


def test_each_models_status_is_on_the_first_screen(page):
    rows = texts(page, "nav tbody tr")
    statuses = [["churn", "warning"], ["first", "not"], ["grade", "warning"], ["price", "failing"]]
    assert [row.split()[:2] for row in rows[:4]] == statuses
    assert rows[4].startswith("sales") and "7 days ahead" in rows[4]
    assert "may be one row of the input" in texts(page, "footer")[0]
    assert "12 rows rejected (1%)" in rows[2]
    assert page.locator("nav tbody tr").last.bounding_box()["y"] < page.viewport_size["height"]
    assert "Last built" in page.locator("#price .finding.failing").inner_text()


def test_every_warning_says_what_to_do_and_a_common_unseen_level_is_named(page, shop):
    alarms = texts(page, ".finding.warning, .finding.failing")
    assert len(alarms) >= 5 and all("Next: " in text for text in alarms)
    named = f'"{MARKUP}" in 36 rows, 1 rarer level in 3 rows'
    assert (
        named in texts(page, "#churn .finding.warning")[0] and named in texts(page, "#churn-rejected th")[3]
    )
    [rejected] = [check for check in json.loads(shop.status)[0]["checks"] if check["check"] == "rejected"]
    assert named in rejected["detail"] and "insitu register churn" in rejected["action"]
    assert given.RARE_LEVEL not in shop.report.read_text("utf-8") + shop.status


def test_two_versions_get_a_verdict_with_its_uncertainty(page, shop):
    rows = shop.truth[shop.truth.plan.isin(["free", "family"])]
    scores = [probabilities(model, rows) for model in (shop.champion, shop.challenger)]

    def gain(truth, old, new):
        return roc_auc_score(truth, new) - roc_auc_score(truth, old)

    noise = stats.bootstrap([rows.churned, *scores], gain, paired=True, n_resamples=60, method="basic", rng=0)
    [verdict] = texts(page, "#churn .verdict")
    assert "The challenger is better than the champion" in verdict
    assert f"insitu promote churn {shop.challenger.version}" in verdict
    *_, difference, low, high = numbers(verdict)
    assert difference == pytest.approx(gain(rows.churned, *scores), abs=5e-4)
    assert high - low == pytest.approx(2 * 1.96 * noise.standard_error, rel=0.5)
    [log_loss] = [row for row in texts(page, "#churn .comparison tr") if row.startswith("Log loss")]
    worse, better = numbers(log_loss)
    assert "lower is better" in log_loss and better < worse and log_loss.endswith(f"✓ {better:.3f}")


def test_segments_are_listed_worst_first_and_by_period(page, shop):
    rows = shop.truth[shop.truth.plan.isin(["free", "family"]) & (shop.truth.store != given.SMALL_STORE)]
    rows = rows.assign(score=probabilities(shop.champion, rows))

    def auc(some):
        return roc_auc_score(some.churned, some.score)

    expected = rows.groupby("store")[["churned", "score"]].apply(auc).sort_values(kind="stable")
    assert texts(page, "#churn .segments tbody th")[:70] == list(expected.index)
    worst = page.locator("#churn .segments tbody tr").first
    assert worst.is_visible() and worst.inner_text().startswith(given.BAD_STORE)
    by_month = rows[rows.store == given.BAD_STORE].groupby("seen_on")[["churned", "score"]].apply(auc)
    overall, _, _, *months = numbers(worst.inner_text())
    assert [overall, *months] == pytest.approx([expected.iloc[0], *by_month[::-1]], abs=5e-4)
    assert texts(page, "#churn .segments thead th")[3:6] == [f"AUC{m} 2026" for m in ("Jul", "Mar", "Feb")]
    assert page.locator("#churn .segments tr:has(td:first-of-type.marked)").count() == 1
    assert f"Clearly worse where store is {given.BAD_STORE}" in texts(page, "#churn .quality")[0]
    # Three rows are no aggregate.
    assert "leaves out 1 segment" in texts(page, "#churn-performance")[0]
    assert given.SMALL_STORE not in shop.report.read_text("utf-8")


def test_each_threshold_has_its_gain_and_cost(page, shop):
    rows = shop.truth[shop.truth.plan.isin(["free", "family"])]
    scores, positive = probabilities(shop.champion, rows), rows.churned == 1

    def cost(threshold):
        return np.mean(np.where(scores >= threshold, ~positive, 3 * positive))

    in_use, lowest, *_ = (
        numbers(" ".join(row.split())) for row in page.locator("#churn-threshold tbody tr").all_inner_texts()
    )
    gain = 100 * np.mean(scores[positive] >= 0.25)
    assert in_use[:2] == pytest.approx([0.25, cost(0.25)], abs=5e-4) and in_use[2] == pytest.approx(
        gain, abs=0.05
    )
    assert lowest[1] == pytest.approx(min(map(cost, np.linspace(0, 1, 200))), abs=5e-3)
    assert texts(page, "#churn-threshold figcaption") == ["Gain by threshold", "Cost per row, by threshold"]


def test_a_main_input_moves_the_score_as_the_model_says(page, shop):
    july = shop.project.table("churn__predictions").to_pandas().merge(shop.truth[["id", "spend"]])
    ends = july[:2].assign(plan="free", spend=[0.0, 1.0])
    slope = np.diff(special.logit(probabilities(shop.champion, ends)))[0]
    bars = page.locator("#churn .effect:has-text('spend') .bins span")
    found = [re.fullmatch(r"\((\S+), (\S+)]: (\S+)", bar.get_attribute("title")) for bar in bars.all()]
    lows, highs, drawn = np.array([each.groups() for each in found if each], float).T
    means = [july.spend[july.spend.between(low, high)].mean() for low, high in zip(lows, highs, strict=True)]
    assert len(drawn) > 10 and np.diff(drawn) == pytest.approx(slope * np.diff(means), abs=5e-3)
    assert bars.first.locator(".down").bounding_box()["y"] > bars.last.locator(".up").bounding_box()["y"]
    assert "made up from the training profile" in texts(page, "#first-inputs")[0]


def test_no_class_or_input_is_dropped(page):
    for chart in ("Calibration", "Lift by decile"):
        drawn = texts(page, f"#grade .chart:has-text('{chart}') .legend span")
        assert sorted(drawn) == sorted(f"class {name}" for name in given.CLASSES)
    for listed in ("#grade-inputs .card:not(.effect) .label", "#grade-drift .inputs tbody th"):
        assert page.locator(listed).count() == 79
    assert page.locator("#grade-drift .inputs tbody th:visible").count() == 9
    assert page.locator("#grade-drift .scores tbody th").count() == 10
    assert page.locator("#grade .distribution").count() == 89
    assert COLUMN in page.locator("#grade .distribution.warning").first.inner_text()
    assert all(chart.bounding_box()["height"] > 100 for chart in page.locator(".chart svg").all())


def test_a_month_that_drifted_is_still_named_after_it_has_left_the_input(page, shop):
    assert set(shop.project.table("churn__drift")["period"].to_pandas().map(str)) == {"2026-07-01"}
    [march] = page.locator("#churn .past tbody tr").all_inner_texts()
    assert march.split()[:3] == ["Mar", "2026", "spend"]
    headings = page.locator("#churn-drift .inputs thead th").all_inner_texts()
    spend = page.locator("#churn-drift .inputs tr:has-text('spend') > *")
    assert "marked" in spend.nth(headings.index("PSI\nMar 2026")).get_attribute("class")
    assert "marked" not in spend.nth(headings.index("PSI\nFeb 2026")).get_attribute("class")


def test_after_a_promotion_there_is_one_champion_and_stale_parts_are_marked(browser, page, shop):
    assert page.locator(".banner, h2 .badge").count() == 0
    with opened(browser, shop.promoted) as later:
        named = texts(later, ".version:has(.tag.champion) code, .legend span:has-text('champion')")
        assert len(named) >= 3 and all(shop.challenger.version in text for text in named)
        assert shop.champion.version in later.locator(".banner").inner_text()
        assert texts(later, "h2:has(.badge)") == ["Drift out of date", "Rejected rows and guards out of date"]
        assert "The champion is better than the former version" in later.locator(".verdict").inner_text()
        challengers = numbers(texts(page, "#churn .verdict")[0])[0]
        assert numbers(later.locator(".quality strong").inner_text()) == [challengers]


def test_a_first_report_leads_with_how_good_the_model_is_and_what_drives_it(page, shop):
    [[held_out]] = (
        shop.project.query(
            "SELECT metric_value FROM {schema}.first__metrics WHERE split = 'holdout' AND metric = 'auc'"
        )
        .to_pydict()
        .values()
    )
    quality = texts(page, "#first > header + .overview .quality")[0]
    value, low, high, baseline = numbers(quality)
    assert (value, baseline) == (pytest.approx(held_out, abs=5e-4), 0.5) and 0.5 < low < value < high
    assert "Better than a blind guess" in quality
    assert texts(page, "#first .drivers .label") == ["spend", RECENCY]
    assert "not measured No new rows to compare" in texts(page, "#first .finding")[2]
    assert len(texts(page, "#first .leaderboard tr:has-text('chosen')")) == 1
    assert "in the same build" in page.locator("#first .versions").inner_text()


def test_every_link_leads_somewhere(page):
    dead = "links => links.map(link => link.hash.slice(1)).filter(id => !document.getElementById(id))"
    assert page.locator("a").count() > 20 and page.locator("a").evaluate_all(dead) == []


def test_a_bias_limit_is_drawn_on_both_sides_and_no_bin_is_impossible(page):
    bias = page.locator("#price .chart:has(figcaption:text-is('Bias'), figcaption :text-is('Bias'))")
    heights = [line.bounding_box()["y"] for line in bias.locator("path[style*='--failing']").all()]
    zero = bias.locator("text:text-is('0')").bounding_box()
    assert len(heights) == 2 and sum(heights) / 2 == pytest.approx(zero["y"] + zero["height"] / 2, abs=3)
    labels = texts(page, ".distribution:has-text('probability') :is(.axis span, .label)")
    assert "above the range" in labels and not any(label.startswith((">", "<")) for label in labels)


def test_users_text_stays_text(page):
    assert page.locator("img, script, figcaption i, th i").count() == 0
    assert page.locator("#grade .lead").inner_text() == MARKUP
    for place in (".distribution .label", ".legend span", ".segments th"):
        assert any(MARKUP in text for text in texts(page, f"#grade {place}"))


@pytest.mark.parametrize(
    "text", [LONG, MARKUP, "x" * 100, "HistGradientBoostingClassifier a\nb", "", " " * 30]
)
def test_a_long_name_gets_places_to_break_and_loses_nothing(text):
    pieces = [piece.unescape() for piece in breakable(text).split("<wbr>")]
    assert "".join(pieces) == text and all(len(word) <= 24 for piece in pieces for word in piece.split())


@pytest.mark.parametrize("width", [340, 390, 768])
def test_names_stay_whole_and_nothing_spills_at_any_width(browser, shop, width):
    with opened(browser, shop.report, width) as page:
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        cards = "html, figure, .finding, .padded, .label, .summary, .metrics, th"
        assert page.locator(cards).evaluate_all(SPILLING) == []
        assert page.evaluate(BROKEN_WORDS) == []
        assert page.locator("#first .drivers .label").last.bounding_box()["height"] < 25


def test_the_printed_page_is_a_whole_document(browser, shop):
    with opened(browser, shop.report, A4_WIDTH) as page:
        page.emulate_media(media="print")
        assert page.locator("html, .card, .scroll").evaluate_all(SPILLING) == []
        document = require("pypdfium2").PdfDocument(page.pdf(format="A4"))
        openings = ["".join(text.split()) for text in texts(page, "h1, h2, h3, .opening, summary, thead")]
        folded = ["".join(text.split()) for text in texts(page, "#churn details tbody tr, .terms dd")]
    sheets = ["".join(sheet.get_textpage().get_text_bounded().split()) for sheet in document]
    assert all(f"Page{number}of{len(sheets)}" in sheet for number, sheet in enumerate(sheets, 1))
    sheets = [re.sub(f"Page\\d+of{len(sheets)}", "", sheet) for sheet in sheets]
    assert len(folded) > 130 and [text for text in folded if text not in "".join(sheets)] == []
    assert [opening for opening in openings for sheet in sheets if sheet.endswith(opening)] == []
