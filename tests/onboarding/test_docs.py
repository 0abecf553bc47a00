"""The examples in the README and the manual run as printed."""

import re
import shlex
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import insitu
from insitu.atomic import write_all
from insitu.integrations.dbt.target.run_dbt import run_dbt
from insitu.starter.files import duckdb_project
from tests.harness.webhook import webhook_server
from tests.onboarding.environments import ROOT
from tests.onboarding.pages import blocks, follow, query, sections
from tests.onboarding.pages import insitu as run_insitu
from tests.project.shop import customers

CUSTOMERS = customers().rename(columns={"id": "customer_id", "churned": "churn"})
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])


def fitted():
    inputs = CUSTOMERS[["Tenure", "spend"]]
    pipeline = LogisticRegression().fit(inputs, CUSTOMERS.churn)
    return {"pipeline": pipeline, "X": inputs, "insitu": insitu}


def test_the_quick_start(tmp_path):
    follow((ROOT / "docs/quick-start.md").read_text("utf-8"), tmp_path)
    newest = "select version from cultivar__versions where version_number = 2"
    assert query(
        tmp_path, f"select count(*) from cultivar__predictions where model_version = ({newest})"
    ) == [(178,)]
    assert "cultivar" in (tmp_path / "target/insitu_report.html").read_text("utf-8")


def write_shop(folder, **tables):
    """Writes a dbt project with a model for each table, which reads it from a file."""
    files = duckdb_project("shop")
    for name, rows in tables.items():
        files |= {f"{name}.csv": rows.to_csv(index=False).encode()}
        files |= {f"models/{name}.sql": f"select * from '{name}.csv'".encode()}
    write_all({folder / path: content for path, content in files.items()})


def test_the_readme(tmp_path):
    rows = CUSTOMERS.rename(columns={"Tenure": "tenure", "region": "contract"})
    rows["payment"] = np.where(rows.is_new, "Mailed check", "Credit card")
    weeks = pd.date_range("2024-01-01", periods=30, freq="7D")
    write_shop(tmp_path, customers=rows, orders=pd.DataFrame({"store": 1, "ordered_at": weeks, "amount": 50}))
    names = {"customers": rows.drop(columns="churn"), "churned": rows.churn}
    follow(sections("README.md")["In one build"], tmp_path, names=names)
    expected = names["forest"].predict_proba(names["make_features"](rows.copy()))[:, 1]
    scored = query(tmp_path, "select probability from churn__predictions order by customer_id")
    np.testing.assert_allclose(np.ravel(scored), expected, 1e-9, 1e-9)
    assert query(tmp_path, "select round(forecast, 6) from sales__forecast") == [(50,)] * 8


def test_the_way_to_production(tmp_path, monkeypatch):
    rows = CUSTOMERS.assign(churn=CUSTOMERS.churn[:150]).rename(columns={"churn": "churned"})
    write_shop(tmp_path, customers=rows)
    with webhook_server() as webhook:
        monkeypatch.setenv("ALERT_URL", webhook.url)
        follow((ROOT / "docs/production.md").read_text("utf-8"), tmp_path)
        assert query(tmp_path, "select count(probability) from prod.churn__predictions") == [
            (len(CUSTOMERS),)
        ]
        built_in_ci = "select table_name from information_schema.tables where table_schema = 'ci'"
        assert query(tmp_path, built_in_ci) == [("call_list",)]

        nightly = sections("docs/production.md")["5. Schedule it, with an alert"]
        (_, commands), (_, alert) = blocks(nightly)
        build, status = (shlex.split(line)[1:] for line in commands.splitlines())
        (tmp_path / "models/customers.sql").write_text("select * from no_such_table")
        with chdir(tmp_path):
            assert not run_dbt(build, echo=False).success
        assert run_insitu(tmp_path, *status).exit_code == 4
    title, _, _, finding, *_ = alert.splitlines()
    assert webhook.received[-1]["title"] == title and finding in webhook.received[-1]["message"]


def test_the_python_page(tmp_path, capsys):
    follow((ROOT / "docs/python.md").read_text("utf-8"), tmp_path)
    assert "Exact: DuckDB matches the library on all 150 rows" in capsys.readouterr().out
    assert (tmp_path / "ml/iris.json").is_file()


def test_the_replacement_for_orbital(duck):
    _, code = blocks(sections("docs/from-orbital.md")[""])[-1]
    exec(code, names := fitted())
    duck.load("customers", CUSTOMERS)
    scored = duck.query(names["sql"]).sort_by("customer_id")
    assert scored["prediction"].to_pylist() == names["pipeline"].predict(names["X"]).tolist()


def links(page):
    """Returns the path and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8"))
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, anchor in found]


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    assert not [path for path, _ in links(page) if not path.exists()]
    assert not [(path.name, anchor) for path, anchor in links(page) if anchor and anchor not in anchors(path)]


def test_the_readme_lists_every_page():
    assert not set(ROOT.glob("docs/*.md")) - {path for path, _ in links(ROOT / "README.md")}
