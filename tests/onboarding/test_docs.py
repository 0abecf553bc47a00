"""The examples in the README and the manual run as printed."""

import re

import pytest
from sklearn.linear_model import LogisticRegression

import insitu
from insitu.atomic import write_all
from insitu.starter.files import duckdb_project
from tests.harness.webhook import webhook_server
from tests.onboarding.environments import ROOT
from tests.onboarding.pages import blocks, follow, query, sections
from tests.project.shop import customers

CUSTOMERS = customers().rename(columns={"id": "customer_id", "churned": "churn"})
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def fitted():
    inputs = CUSTOMERS[["Tenure", "spend"]]
    pipeline = LogisticRegression().fit(inputs, CUSTOMERS.churn)
    return {"pipeline": pipeline, "X": inputs, "X_train": inputs, "X_test": inputs, "insitu": insitu}


def test_the_quick_start(tmp_path):
    follow((ROOT / "docs/quick-start.md").read_text("utf-8"), tmp_path)
    newest = "select version from cultivar__versions where version_number = 2"
    assert query(
        tmp_path, f"select count(*) from cultivar__predictions where model_version = ({newest})"
    ) == [(178,)]
    assert "cultivar" in (tmp_path / "target/insitu_report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "heading", [name for name, text in sections("README.md").items() if "dbt build\n" in text]
)
def test_the_readme(tmp_path, heading):
    text = sections("README.md")[heading]
    CUSTOMERS.to_csv(tmp_path / "customers.csv", index=False)
    if "insitu init customers.csv" not in text:
        files = duckdb_project("shop") | {"models/customers.sql": b"select * from 'customers.csv'"}
        write_all({tmp_path / path: content for path, content in files.items()})
    follow(text, tmp_path, names=fitted())
    assert query(tmp_path, "select count(probability) from churn__predictions") == [(len(CUSTOMERS),)]


def test_the_way_to_production(tmp_path, monkeypatch):
    rows = CUSTOMERS.assign(churn=CUSTOMERS.churn[:150]).rename(columns={"churn": "churned"})
    rows.to_csv(tmp_path / "customers.csv", index=False)
    files = duckdb_project("shop") | {"models/customers.sql": b"select * from 'customers.csv'"}
    write_all({tmp_path / path: content for path, content in files.items()})
    with webhook_server() as webhook:
        monkeypatch.setenv("ALERT_URL", webhook.url)
        follow((ROOT / "docs/production.md").read_text("utf-8"), tmp_path)
        assert query(tmp_path, "select count(probability) from prod.churn__predictions") == [
            (len(CUSTOMERS),)
        ]
        built_in_ci = "select table_name from information_schema.tables where table_schema = 'ci'"
        assert query(tmp_path, built_in_ci) == [("call_list",)]

        rows.head(40).to_csv(tmp_path / "customers.csv", index=False)
        follow(sections("docs/production.md")["5. Schedule it, with an alert"], tmp_path)
    assert webhook.received[-1]["title"].startswith("churn: warning")
    assert "volume" in webhook.received[-1]["message"]


def test_the_python_page(tmp_path, capsys):
    follow((ROOT / "docs/python.md").read_text("utf-8"), tmp_path)
    assert "flower_id" in capsys.readouterr().out and (tmp_path / "ml/iris.json").is_file()


def test_the_replacement_for_orbital(duck):
    _, code = blocks(sections("docs/from-orbital.md")[""])[-1]
    exec(code, names := fitted())
    duck.load("customers", CUSTOMERS)
    scored = duck.query(names["sql"]).sort_by("customer_id")
    assert scored["prediction"].to_pylist() == names["pipeline"].predict(names["X"]).tolist()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text("utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]
