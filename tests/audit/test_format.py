"""The audit log and the tables of `history.keep` open as first stored. Never write format_1 again."""

from pathlib import Path

import pytest
from sklearn.linear_model import LogisticRegression

from tests.audit.test_retention import BUILD, write_config
from tests.harness.webhook import webhook_server
from tests.life_cycle import test_upgrade
from tests.project.shop import customers, fitted


@pytest.mark.extended
@pytest.mark.engines("duckdb")
def test_stored_figures_are_shown_and_a_stored_message_is_sent(project, monkeypatch):
    monkeypatch.setattr(test_upgrade, "FIRST_RELEASE", Path(__file__).with_name("format_1"))
    test_upgrade.restore(project)
    stored = {
        node: project.table(f"churn__past_{node}").to_pandas() for node in ("performance", "calibration")
    }
    fitted(project, LogisticRegression(C=0.1))
    project.load("customers", customers(100)[90:])
    project.load("truth", customers(100)[90:])
    write_config(project, "{keep: 100d}")
    project.dbt(*BUILD)

    for node, figure in (("performance", "auc"), ("calibration", "mean_actual")):
        past = project.table(f"churn__{node}").to_pandas().query("version_role == 'former'")
        assert sorted(past[figure]) == sorted(stored[node][figure]) != []
    with webhook_server() as webhook:
        project.insitu("status", "--notify", webhook.url)
    assert "scoring (warning): 59 rows scored" in webhook.received[0]["message"]
