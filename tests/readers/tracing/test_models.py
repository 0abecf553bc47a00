"""Whole models with traced code: `prepare`, the saved format, and what a notebook sees."""

import json
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import insitu
from insitu.errors import InsituError, UnsupportedError
from insitu.frames import Table
from insitu.model.verification import compare
from tests.conformance import run_on_engine
from tests.harness import CI_ENGINES
from tests.readers.tracing.customers import churned, customers

FORMAT_2 = Path(__file__).parents[2] / "compiler" / "saved" / "format_2.json"
ROWS = customers()


def features(d):
    d["years"] = (d.signup - pd.to_datetime(d.born)).dt.days // 365 / 50
    d["month"] = d.signup.dt.month
    d["paris"] = d.city.fillna("").str.strip().str.lower() == "paris"
    return pd.get_dummies(d[["years", "month", "paris", "plan"]], drop_first=True)


@pytest.fixture(scope="module")
def fitted():
    return LogisticRegression().fit(features(ROWS.copy()), churned(ROWS))


@pytest.fixture(scope="module")
def model(fitted):
    return insitu.compile(fitted, ROWS, prepare=features)


def test_the_sql_reads_the_raw_table(model, fitted):
    kinds = {column.name: column.kind for column in model.inputs}
    assert kinds == {"plan": "text", "city": "text", "signup": "time", "born": "text"}
    with duckdb.connect() as connection:
        connection.register("customers", ROWS)
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        scores = model.score(connection, "customers")["probability"].to_numpy()
    np.testing.assert_allclose(scores, fitted.predict_proba(features(ROWS.copy()))[:, 1], rtol=1e-9)


def test_rows_that_lack_a_level_keep_the_dummies_of_training(model):
    assert model.verify(ROWS[ROWS.plan == "pro"]) and model.verify(pl.from_pandas(ROWS))


def test_a_sample_that_lacks_a_level_still_gives_its_dummy(model, fitted):
    smaller = insitu.compile(fitted, ROWS[ROWS.plan != "pro"], prepare=features)
    np.testing.assert_array_equal(smaller.predict(ROWS)["probability"], model.predict(ROWS)["probability"])


def test_most_probes_of_a_model_that_parses_dates_are_scored(model):
    scores = model.probes.outputs["probability"]
    assert len(set(scores) - {None}) > len(scores) / 3


def test_prepare_needs_the_raw_rows(fitted):
    with pytest.raises(InsituError, match="raw rows as `sample`"):
        insitu.compile(fitted, prepare=features)
    with pytest.raises(InsituError, match="as they were before `prepare` ran"):
        insitu.compile(fitted, features(ROWS.copy()), prepare=features)


def test_only_a_model_that_needs_it_is_saved_in_format_2(model):
    rows = ROWS[["visits"]]
    plain = make_pipeline(FunctionTransformer(np.log1p), LogisticRegression()).fit(rows, churned(ROWS))
    assert [json.loads(each.to_json())["format"] for each in (insitu.compile(plain, rows), model)] == [1, 2]


@pytest.mark.engines(*CI_ENGINES)  # The file has a text vectorizer.
def test_a_format_2_file_still_gives_its_recorded_answers(engine):
    model = insitu.load(FORMAT_2)
    probes = pd.DataFrame(model.probes.inputs)
    probes["signup"] = pd.to_datetime(probes["signup"], unit="us")
    recorded = {"probability": np.array(model.probes.outputs["probability"], float)}
    assert model.version == json.loads(FORMAT_2.read_text())["version"]
    assert compare(recorded, run_on_engine(model.graph, Table(probes), engine), 1e-12)


def test_a_notebook_shows_a_model_and_gets_its_own_kind_of_frame(model):
    assert all(part in model._repr_html_() for part in ("signup (time)", "probability", "operations"))
    some = ROWS.iloc[[7, 3]]
    frame = model.predict_frame(some)
    assert frame.index.tolist() == [7, 3] and frame.dtypes.tolist() == ["int64", "float64"]
    assert model.predict_frame(pl.from_pandas(some)).equals(pl.from_pandas(frame))


@pytest.mark.engines("duckdb")
def test_dbt_scores_a_model_with_text_and_times(project):
    model = insitu.load(FORMAT_2)
    rows = ROWS[[column.name for column in model.inputs]].assign(id=range(len(ROWS)))
    rows.loc[:3, "city"] = ["Paris\r", "\nparis", "\u2028PARIS\x85", "paris\x1c"]
    project.load("customers", rows)
    model.save(project.path / "ml" / "churn.json")
    project.write("insitu.yml", "models:\n  churn: {file: ml/churn.json, input: customers, key: id}\n")
    project.insitu("generate")
    project.dbt("build")
    scores = project.table("churn__predictions", "id")["probability"].to_numpy()
    np.testing.assert_allclose(scores, model.predict(rows)["probability"], rtol=1e-9)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.astype({"plan": "category", "city": "string", "visits": "Int64"}),
        ROWS.assign(signup=ROWS.signup.dt.date, balance=ROWS.balance.astype(str).map(Decimal)),
        ROWS.assign(signup=ROWS.signup.dt.tz_localize("UTC")).set_axis(ROWS.index[::-1]),
        pl.from_pandas(ROWS),
    ],
    ids=["extension types", "objects", "zone and index", "polars"],
)
def test_a_sample_may_hold_its_columns_in_other_types(rows):
    def prepare(d):
        paris = d.city.str.contains("aris", na=False) & (d.plan != "pro")
        month, each = pd.to_datetime(d.signup).dt.month, d.balance.astype(float) / (d.visits + 1)
        return pd.DataFrame({"paris": paris, "month": month, "each": each}).astype(float)

    fitted = LogisticRegression().fit(prepare(ROWS), churned(ROWS))
    assert insitu.compile(fitted, rows, prepare=prepare).verify(rows)


def _centred_and_ranked(rows):
    rows["age"] = rows.age - rows.age.mean()
    rows["balance"] = rows.groupby("kids").balance.transform("max")
    return rows.assign(visits=rows.visits.rank()).fillna(0)


def _sorted_within_rows(rows):
    return np.sort(rows, axis=1)


@pytest.mark.parametrize("as_prepare", [False, True])
def test_a_refusal_lists_every_line_and_step_that_has_no_sql(as_prepare):
    rows, first = ROWS[["age", "balance", "visits", "kids"]], FunctionTransformer(_centred_and_ranked)
    members = [("near", KNeighborsClassifier()), ("fine", LogisticRegression()), ("kernel", SVC())]
    steps = [first, StandardScaler(), FunctionTransformer(_sorted_within_rows), VotingClassifier(members)]
    fitted = make_pipeline(*steps).fit(rows.copy(), churned(ROWS))
    with pytest.raises(UnsupportedError) as refusal:
        insitu.compile(fitted[as_prepare:], rows, prepare=_centred_and_ranked if as_prepare else None)
    causes = ["`mean`", "`groupby`", "`rank`", "`numpy.sort`", "KNeighborsClassifier", "kernel' (SVC)"]
    lines = str(refusal.value).splitlines()
    assert len(lines) == len(causes), lines
    assert all(cause in line for cause, line in zip(causes, lines, strict=True)), lines


def test_what_follows_from_a_refused_line_is_not_listed():
    def complete_rows(rows):
        rows = rows.dropna()
        return rows[["age"]] * 2

    with pytest.raises(UnsupportedError, match="`dropna` drops") as refusal:
        insitu.compile(FunctionTransformer(complete_rows).fit(ROWS), ROWS)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_the_parts_of_a_time_are_those_of_its_zone(zone):
    def prepare(d):
        local, berlin = d.at_.dt, d.at_.dt.tz_convert("Europe/Berlin").dt
        parts = [local.hour, local.minute, local.day, local.isocalendar().week, berlin.hour]
        return pd.concat([*parts, d.at_.apply(lambda time: time.weekday())], axis=1).astype(float)

    # Each half hour around the changes of clocks in spring, and the last microsecond before each.
    times = pd.date_range("2024-03-09", "2024-04-08", freq="30min", tz="UTC").as_unit("us")
    rows = pd.DataFrame({"at_": times.append(times - pd.Timedelta(1, "us")).tz_convert(zone)})
    assert insitu.compile(FunctionTransformer(prepare).fit(rows), rows[:50]).verify(rows)
