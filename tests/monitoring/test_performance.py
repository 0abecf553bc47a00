"""Metrics, calibration and limits, on real engines without dbt."""

import datetime as dt
import hashlib

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from insitu.monitoring.limits import RecordedMetrics, limits_sql
from insitu.monitoring.outcomes import Predictions, outcomes_sql
from insitu.monitoring.performance import (
    calibration_sql,
    comparison_sql,
    measurements_sql,
    performance_sql,
)
from insitu.monitoring.targets import JudgedTarget
from tests.monitoring.tables import on_quick_engines, store, typed

ROWS = 403
METRICS = ("auc", "log_loss", "brier", "accuracy", "precision", "recall", "f1", "mae", "rmse", "r2", "bias")
MONTHS = [dt.date(2026, 1, 1), dt.date(2026, 2, 1)]
TARGETS = {
    "binary": JudgedTarget("binary", "prediction", ("No", "Yes"), ("probability",)),
    "margin": JudgedTarget("binary", "prediction", (0, 1), ("score",)),
    "multiclass": JudgedTarget(
        "multiclass", "prediction", (1, 5, 7), ("probability_1", "probability_5", "probability_7")
    ),
    "regression": JudgedTarget("regression", "prediction"),
}


def predictions_of(kind):
    random = np.random.default_rng(5)
    if kind == "regression":
        truth = 1e7 + random.normal(size=ROWS)
        columns = {"truth": truth, "answer": truth + random.normal(0.2, 0.5, ROWS)}
    elif kind == "multiclass":
        shares = random.multinomial(8, [0.4, 0.4, 0.2], ROWS) / 8
        classes = np.array([1.0, 5, 7])
        truth = [random.choice(classes, p=0.7 * row + 0.1) for row in shares]
        columns = {"truth": truth, "answer": classes[shares.argmax(axis=1)]}
        columns |= {f"score_{n}": column for n, column in enumerate(shares.T, 1)}
    else:
        # Many ties, both certainties, and a probability whose square underflows.
        score = np.append(random.random(ROWS - 3).round(1), [0, 1, 1e-200])
        classes = np.array(["No", "Yes"] if kind == "binary" else [0.0, 1.0])
        truth = np.append(random.random(ROWS - 3) < score[:-3], [True, False, False])
        columns = {"truth": classes[truth * 1], "answer": classes[(score > 0.5) * 1], "score_1": score}
    batches = {"as_of": random.choice(MONTHS, ROWS), "segment_1": random.choice(["a", "b", None], ROWS)}
    return pd.DataFrame(columns | batches).assign(model_version=kind, id=range(ROWS))


def scikit_learns(kind, rows):
    truth, answer = rows.truth, rows.answer
    if kind == "regression":
        return {
            "mae": metrics.mean_absolute_error(truth, answer),
            "rmse": metrics.root_mean_squared_error(truth, answer),
            "r2": metrics.r2_score(truth, answer),
            "bias": (answer - truth).mean(),
        }
    scores = rows.filter(like="score_").squeeze(axis=1)
    positive = {} if kind == "multiclass" else {"pos_label": TARGETS[kind].classes[1]}
    counts = metrics.precision_recall_fscore_support(
        truth, answer, average="binary" if positive else "macro", **positive
    )
    expected = dict(zip(("precision", "recall", "f1"), counts, strict=False))
    expected |= {"accuracy": metrics.accuracy_score(truth, answer)}
    expected |= {"auc": metrics.roc_auc_score(truth, scores, multi_class="ovr")}
    if kind != "margin":
        expected |= {"log_loss": metrics.log_loss(truth, scores)}
        classes = TARGETS[kind].classes[1:] if positive else TARGETS[kind].classes
        judged = zip(classes, rows.filter(like="score_").to_numpy().T, strict=True)
        expected |= {"brier": sum(metrics.brier_score_loss(truth == label, own) for label, own in judged)}
    return expected


@pytest.fixture(scope="module")
def outcomes(engine):
    """One table, in which each kind of model stands as a version."""
    selects = []
    for kind, target in TARGETS.items():
        names = {"answer": "prediction", "segment_1": "plan"}
        names |= {f"score_{number}": name for number, name in enumerate(target.scores, 1)}
        table = typed(engine, f"predicted_{kind}", target, predictions_of(kind).rename(columns=names))
        roles = {"champion": f"'{kind}'"}
        scored = Predictions([table], ["id"], "as_of", "month", ["plan"], roles, now="0")
        sql = outcomes_sql(scored, "truth", table.target.judging, engine.dialect)
        selects.append(f"SELECT * FROM ({sql}) AS outcomes")
    return store(engine, "all_outcomes", " UNION ALL ".join(selects))


def performance(engine, outcomes, segments=()):
    store(engine, "measurements", measurements_sql(outcomes, segments, engine.dialect))
    return engine.query(performance_sql("measurements", engine.dialect))


def rows_of(batch):
    rows = predictions_of(batch["model_version"])
    rows = rows[rows.as_of == batch["period"]] if batch["period"] else rows
    return rows[rows.segment_1.fillna("") == (batch["segment"] or "")] if batch["segment_column"] else rows


def test_metrics_equal_scikit_learns_in_every_period_and_segment(engine, outcomes):
    batches = performance(engine, outcomes, ["plan"]).to_pylist()
    assert len(batches) == len(TARGETS) * 3 * 4
    for batch in batches:
        found = {name: batch[name] for name in METRICS if batch[name] is not None}
        assert batch["row_count"] == len(rows_of(batch))
        assert batch["positive_class"] == {"binary": "Yes", "margin": "1"}.get(batch["model_version"])
        assert found == pytest.approx(scikit_learns(batch["model_version"], rows_of(batch)), rel=1e-8)


def test_deciles_equal_scikit_learns_calibration_curve(engine, outcomes):
    deciles = engine.query(calibration_sql(outcomes, [], engine.dialect)).to_pandas()
    deciles = deciles[deciles.period.isna()].sort_values("decile")
    rows, found = predictions_of("binary"), deciles[deciles.model_version == "binary"]
    actual, predicted = calibration_curve(
        rows.truth, rows.score_1, pos_label="Yes", n_bins=10, strategy="quantile"
    )
    assert list(found.mean_actual) == pytest.approx(actual[::-1])
    assert list(found.mean_predicted) == pytest.approx(predicted[::-1])
    positive = rows.truth == "Yes"
    above = [positive[rows.score_1 >= lowest] for lowest in found.lowest_score]
    assert list(found.lift) == pytest.approx(actual[::-1] / positive.mean())
    assert list(found.cumulative_lift) == pytest.approx([some.mean() / positive.mean() for some in above])
    assert list(found.gain) == pytest.approx([some.sum() / positive.sum() for some in above])
    assert set(deciles[deciles.model_version == "regression"].row_count) == {40, 41}
    assert set(deciles[deciles.model_version == "multiclass"].class_label) == {"1", "5", "7"}


def test_a_metric_that_is_undefined_is_null(engine, outcomes):
    alike = f"SELECT * FROM {outcomes} WHERE model_version = 'binary' AND actual = 0 AND predicted = 0"
    batch = performance(engine, store(engine, "alike", alike)).to_pylist()[0]
    assert [batch[name] for name in ("auc", "precision", "recall", "f1", "accuracy")] == [None] * 4 + [1]


def judged(version, rows, skill, seed, month=1, first=0, **columns):
    """Rows of `__outcomes` for a classifier whose AUC grows with `skill`. A row's label depends on its id."""
    ids = np.arange(rows) + first
    actual = (ids % 3 == 0) * 1.0
    score = 1 / (1 + np.exp(-skill * (actual - 0.5) - np.random.default_rng(seed).normal(size=rows)))
    return pd.DataFrame(
        {"judged_row": ids.astype(str), "actual": actual, "score": score, "probability": score}
    ).assign(
        **{"model_version": version, "version_role": version, "task": "binary", "class_label": "yes"}
        | {"predicted": (score > 0.5) * 1.0, "batch_period": dt.date(2026, month, 1), "fitted_on": "no"}
        | columns
    )


def auc(rows):
    return pytest.approx(metrics.roc_auc_score(rows.actual, rows.score))


def test_fitted_rows_are_left_out_and_versions_are_compared_on_shared_rows(engine):
    fitted = judged("champion", 90, 9, 0, first=1000, fitted_on="yes")
    early, late = judged("champion", 300, 0.5, 1), judged("champion", 200, 2, 2, month=7, first=300)
    rival = judged("challenger", 250, 1.5, 3, month=8, first=300)
    rival.loc[:19, "fitted_on"] = "yes"
    rival.loc[20:29, "fitted_on"] = "unknown"
    engine.load("rivals", pd.concat([fitted, early, late, rival]))

    alone = {(row["model_version"], row["period"]): row for row in performance(engine, "rivals").to_pylist()}
    counts = ("row_count", "fitted_rows", "unverified_rows", "auc")
    assert [alone["champion", MONTHS[0]][name] for name in counts] == [300, 90, 0, auc(early)]
    assert [alone["challenger", None][name] for name in counts] == [230, 20, 10, auc(rival[20:])]

    july = dt.date(2026, 7, 1)
    shared = engine.query(comparison_sql("measurements")).to_pylist()
    assert {
        (r["model_version"], r["compared_with"], r["period"]): [r[n] for n in counts] for r in shared
    } == {
        (version, other, period): [180, 20, 10, auc(rows[20:200])]
        for version, other, rows in (("champion", "challenger", late), ("challenger", "champion", rival))
        for period in (july, None)
    }
    deciles = engine.query(calibration_sql("rivals", [], engine.dialect)).to_pandas()
    assert deciles[deciles.period.isna()].groupby("model_version").row_count.sum().to_dict() == {
        "champion": 500,
        "challenger": 230,
    }


@on_quick_engines
def test_a_comparison_gives_the_paired_gain_with_its_noise(engine):
    champion, rival = judged("champion", 3000, 1, 1), judged("challenger", 3000, 1.2, 1)
    hashes = [hashlib.md5(row.encode()).hexdigest() for row in champion.judged_row]
    engine.load("paired", pd.concat([champion.assign(judged_row=hashes), rival.assign(judged_row=hashes)]))
    assert {row["row_count"] for row in performance(engine, "paired").to_pylist()} == {3000}

    def gain(rows):
        ours, theirs = (metrics.roc_auc_score(of.actual[rows], of.score[rows]) for of in (rival, champion))
        return ours - theirs

    parts = [gain(np.char.startswith(hashes, digit)) for digit in "0123456789abcdef"]
    shared = engine.query(comparison_sql("measurements")).to_pylist()
    assert len(shared) == 4
    for row in shared:
        sign = 1 if row["model_version"] == "challenger" else -1
        expected = [sign * gain(champion.index), np.std(parts, ddof=1) / 4]
        assert [row["gain"], row["gain_error"]] == pytest.approx(expected)
        assert row["gain_error"] < row["standard_error"] / 2


def limits(engine, outcomes, holdout=None, expect=None):
    """`holdout` is a metric, its value and its number of rows."""
    engine.load("held", outcomes)
    store(
        engine, "held_performance", f"SELECT * FROM ({measurements_sql('held', [], engine.dialect)}) AS made"
    )
    recorded = None
    if holdout:
        metric, value, rows = holdout
        runs = {"version": ["champion"] * 3, "run_id": ["first", "first", "later"], "metric": [metric] * 3}
        figures = {"split": ["train", "holdout", "holdout"], "metric_value": [0.99, value, 0.01]}
        engine.load("held_metrics", runs | figures | {"row_count": [rows] * 3})
        engine.load("held_versions", {"version": ["champion"], "run_id": ["first"]})
        recorded = RecordedMetrics("held_versions", "held_metrics")
    return engine.query(
        limits_sql("held_performance", expect or {}, 100, recorded, engine.dialect)
    ).to_pylist()


def months(*skills, rows=500, **columns):
    return pd.concat(
        judged("champion", rows, skill, month, month, month * rows, **columns)
        for month, skill in enumerate(skills, 1)
    )


# A skill of 1.66 gives an AUC of 0.88, and one of 0.75 gives 0.70.
LIMIT_CASES = {
    "steady": (months(1.66, 1.66), ("auc", 0.88, 1000), "holdout", 0),
    "fallen": (months(1.66, 0.75), ("auc", 0.88, 1000), "holdout", 1),
    "collapsed": (months(1.66, -0.1), ("auc", 0.88, 1000), "holdout", 1),
    "recovered": (months(0, 1.66), ("auc", 0.88, 1000), "holdout", 0),
    "never any good": (months(0, 0.02), ("auc", 0.488, 1000), "chance", 1),
    "small periods together": (months(0.3, 0.3, 0.3, rows=60), ("auc", 0.88, 1000), "holdout", 1),
    "no hold-out, steady": (months(1.66, 0, 1.66), None, "first period", 0),
    "no hold-out, fallen": (months(1.66, 0.75, 0.75), None, "first period", 1),
    "perhaps its training rows": (months(9, 1.66, fitted_on="unknown"), None, "chance", 0),
}


@pytest.mark.parametrize("case", LIMIT_CASES)
def test_the_default_limit_follows_the_best_reference(duck, case):
    outcomes, holdout, basis, missed = LIMIT_CASES[case]
    [limit] = limits(duck, outcomes, holdout)
    assert (limit["metric"], limit["basis"], limit["missed"]) == ("auc", basis, missed)


@on_quick_engines
def test_the_default_limit_is_the_documented_one(engine):
    [limit] = limits(engine, months(1.66, 0.75), ("auc", 0.88, 1000))
    area, positives, negatives = limit["metric_value"], 166, 334
    hanley_mcneil = area * (1 - area) + (positives - 1) * (area / (2 - area) - area**2)
    hanley_mcneil += (negatives - 1) * (2 * area**2 / (1 + area) - area**2)
    noise = np.sqrt(hanley_mcneil / positives / negatives * (1 + 500 / 1000))
    assert (limit["period"], limit["expected"]) == (MONTHS[1], pytest.approx(0.88 - 0.038 - 3 * noise))


@pytest.mark.slow
def test_noise_alone_misses_no_default_limit(duck):
    for seed in range(15):
        holdout, now = judged("champion", 150, 1.2, seed + 100), judged("champion", 100, 1.2, seed)
        reference = ("auc", metrics.roc_auc_score(holdout.actual, holdout.score), 150)
        assert [limit["missed"] for limit in limits(duck, now, reference)] == [0]


@pytest.mark.parametrize(
    ("spread", "outlier", "holdout", "missed"),
    [(1, 0, 1.0, 0), (1.5, 0, 1.0, 1), (1, 500, 1.0, 1), (6, 0, 6.0, 1)],
)
def test_a_regressor_is_held_to_its_rmse_and_must_beat_the_mean(duck, spread, outlier, holdout, missed):
    random = np.random.default_rng(0)
    actual = random.normal(0, 5, 400)
    predicted = actual + random.normal(0, spread, 400) + outlier * (np.arange(400) == 0)
    columns = {"actual": actual, "predicted": predicted, "score": predicted, "probability": np.nan}
    [limit] = limits(
        duck, judged("champion", 400, 0, 0, task="regression", **columns), ("rmse", holdout, 400)
    )
    assert (limit["metric"], limit["missed"]) == ("rmse", missed)


@on_quick_engines
def test_stated_limits_judge_the_champions_latest_period_with_enough_rows(engine):
    others = [judged("champion", 5, -9, 0, month=2), judged("former", 500, -9, 0, month=2, first=9000)]
    found = limits(engine, pd.concat([months(0.5), *others]), expect={"auc": 0.7, "brier": 0.9, "bias": 1})
    assert {row["metric"]: (row["period"], row["missed"]) for row in found} == {
        "auc": (MONTHS[0], 1),
        "brier": (MONTHS[0], 0),
        "bias": (MONTHS[0], 0),
    }
