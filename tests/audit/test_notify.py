"""`insitu status --notify`, against a webhook that these tests start on loopback."""

import pytest
from sklearn.linear_model import LogisticRegression

from insitu.errors import InsituError
from insitu.integrations.notifications import Destination
from tests.audit.shop import every_row
from tests.harness.webhook import webhook_server
from tests.project.shop import configure, customers, fitted

SECRET = "s3cr3t-T0ken"


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("HOOK_TOKEN", SECRET)
    with webhook_server() as server:
        server.url += "/hooks/${HOOK_TOKEN}"
        yield server


@pytest.mark.extended("postgres", "clickhouse")
@pytest.mark.engines("duckdb", "postgres", "clickhouse")
def test_each_change_is_sent_once_even_after_a_failure_and_nothing_leaks(project, webhook, caplog):
    outputs = []

    def status(rows):
        project.load("customers", rows)
        outputs.append(result := project.insitu("status", "--notify", webhook.url, check=False))
        return result.exit_code, len(webhook.received)

    caplog.set_level("DEBUG")
    fitted(project, LogisticRegression(), unknown="ignore")
    usual = customers(40)
    unseen = usual.assign(plan="private-plan")
    project.load("customers", usual)
    configure(project, "history: false")
    project.dbt("run")

    assert status(usual) == (0, 0)
    assert status(unseen) == (3, 1)
    assert status(unseen) == (3, 1)
    first = webhook.received[0]
    assert first["title"] == "churn: warning (shop, target dev)" and first["path"] == f"/hooks/{SECRET}"
    assert "rejected (warning)" in first["message"] and "private-plan" in outputs[1].stdout

    webhook.answer = 500
    assert status(usual) == (1, 1) and "The message is kept" in outputs[-1].stderr
    webhook.answer, webhook.url = 200, webhook.url + "/corrected"
    assert status(unseen) == (3, 2)
    assert "unmeasured, was warning" in webhook.received[1]["message"]
    assert "warning, was unmeasured" in webhook.received[1]["message"]

    log = str(every_row(project)["insitu_audit_log"])
    assert "private-plan" not in str(webhook.received) + log
    shown = [log, caplog.text, *(result.output for result in outputs)]
    assert not any(SECRET in text or "/hooks/" in text for text in shown)


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("https://hooks.slack.com/services/T0000000A/B0000000B/${HOOK_TOKEN}", "Slack"),
        ("workflows://example.com:443/abc123/${HOOK_TOKEN}", "Power Automate"),
        ("mailtos://me:${HOOK_TOKEN}@example.com", "E-Mail"),
        ("https://example.com/${HOOK_TOKEN}", "JSON"),
    ],
)
def test_a_url_chooses_its_service_without_sending_anything(url, service, monkeypatch):
    monkeypatch.setenv("HOOK_TOKEN", "abcdefghijklmnopqrstuvwx")
    assert service in Destination(url, 1).name


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"nothing://{SECRET}", "number 2 is not a URL"),
        (SECRET, "not a URL"),
        ("", "not a URL"),
        ("$NO_HOOK", "NO_HOOK"),
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url, message):
    with pytest.raises(InsituError, match=message) as refusal:
        Destination(url, 2)
    assert SECRET not in str(refusal.value)


def test_destinations_that_differ_only_inside_a_token_or_in_a_channel_are_told_apart():
    urls = [
        f"slack://T0000000A/B0000000B/a{token}z/#{to}"
        for token in ("b" * 22, "c" * 22)
        for to in ("ml", "ops")
    ]
    assert len({Destination(url, 1).digest for url in urls}) == 4
