import json
import subprocess
import sys
import tracemalloc
from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import insitu
from insitu.errors import ModelFileError, TooLargeError, UnsupportedError
from insitu.frames import Table
from insitu.ir import Column
from insitu.readers import register_transformer
from insitu.sql.dialects import DIALECTS
from tests.conformance import assert_conforms

FORMAT_1 = Path(__file__).parent / "saved" / "format_1.json"


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Unit Price": rng.normal(50, 20, 600).round(1),
            "order": rng.integers(0, 40, 600),
            "is.new": rng.random(600) < 0.3,
            "plan": rng.choice(["basic", "it's", "{{x}}"], 600),
        }
    )
    signal = frame["Unit Price"] / 20 + frame["is.new"] - (frame["plan"] == "basic") + rng.normal(size=600)
    return frame, signal


def fit(estimator, frame, target):
    prepare = make_column_transformer((OneHotEncoder(), ["plan"]), remainder=StandardScaler())
    return make_pipeline(prepare, estimator).fit(frame, target)


@pytest.fixture(scope="module")
def forest(rows):
    frame, signal = rows
    return fit(
        RandomForestClassifier(100, max_depth=3, random_state=0), frame, np.where(signal > 2, "Yes", "No")
    )


def test_sql_gives_kept_columns_then_outputs_and_null_for_refused_rows(rows, engine):
    frame, signal = rows
    pipeline = fit(LogisticRegression(), frame, signal > 2)
    scored = frame.head(5).assign(id=range(5))
    scored.loc[1, "Unit Price"], scored.loc[3, "plan"] = np.nan, "unknown"
    engine.load("orders", scored)
    sql = insitu.compile(pipeline).sql("orders", engine.name, keep=["id", "plan"])
    result = engine.query(sql).sort_by("id")
    good = scored.drop(index=[1, 3], columns="id")
    assert [name.lower() for name in result.column_names] == ["id", "plan", "prediction", "probability"]
    assert result["plan"].to_pylist() == scored["plan"].tolist()
    assert result["prediction"].is_null().to_pylist() == [False, True, False, True, False]
    assert result["prediction"].drop_null().to_pylist() == pipeline.predict(good).tolist()
    np.testing.assert_allclose(
        result["probability"].drop_null(), pipeline.predict_proba(good)[:, 1], rtol=1e-12
    )


@pytest.mark.engines("duckdb", "postgres")
def test_decimal_float32_and_nan_columns_are_read_as_the_library_reads_them(rows, engine):
    frame, signal = rows
    frame = frame.assign(order=(frame["order"] / 10).astype(np.float32).astype(float))
    pipeline = fit(RandomForestClassifier(10, random_state=0), frame, signal > 2)
    frame.loc[::7, "order"] = np.nan
    prices = pa.array([Decimal(str(price)) for price in frame["Unit Price"]], pa.decimal128(10, 1))
    table = {**frame, "Unit Price": prices, "order": pa.array(frame["order"].to_numpy(np.float32))}
    engine.load("typed", pa.table({**table, "id": range(len(frame))}))
    result = engine.query(insitu.compile(pipeline, frame).sql("typed", engine.name, "id")).sort_by("id")
    assert result["probability"].to_pylist() == pipeline.predict_proba(frame)[:, 1].tolist()


@pytest.mark.parametrize(("trees", "leaf_rows"), [(2, 3), (6, 3), (10, 1), (140, 2)])
@pytest.mark.engines("duckdb", "postgres")
def test_votes_that_only_rounding_decides_go_the_librarys_way(trees, leaf_rows, engine):
    rng = np.random.default_rng(trees)
    frame = pd.DataFrame(rng.integers(0, 60, (3000, 3)), columns=list("abc")).astype(float)
    train = frame.head(60)
    forest = RandomForestClassifier(trees, min_samples_leaf=leaf_rows, random_state=0)
    forest.fit(train, rng.integers(0, 2, len(train)))
    assert_conforms(forest, frame, engine, awkward=0)


def test_rows_come_back_in_input_order_after_a_sort_for_speed(rows, forest):
    frame, _ = rows
    sql = insitu.compile(forest).sql("frame")
    assert "_sorted AS" in sql
    assert duckdb.sql(sql).df()["probability"].tolist() == forest.predict_proba(frame)[:, 1].tolist()


def test_the_order_is_not_restored_for_a_caller_who_keeps_a_key(rows, forest):
    frame = rows[0].assign(id=range(len(rows[0])))
    sql = insitu.compile(forest).sql("frame", keep="id", in_order=False)
    assert sql.count("ORDER BY") == 1 and "ROW_NUMBER" not in sql
    scored = duckdb.sql(sql).df().sort_values("id")
    assert scored["probability"].tolist() == forest.predict_proba(frame.drop(columns="id"))[:, 1].tolist()


@pytest.mark.engines("spark")
def test_a_filter_on_an_output_does_not_copy_the_trees(rows, forest, engine):
    frame, _ = rows
    engine.load("filtered", frame.assign(id=range(len(frame))))
    scored = insitu.compile(forest).sql("filtered", engine.name, keep="id")
    query = f"SELECT id FROM ({scored}) AS scored WHERE prediction = 'Yes' AND probability > 0.6 AND id < 300"
    plan = engine.query(f"EXPLAIN {query}").column(0)[0].as_py()
    filters = [line for line in plan.splitlines() if "Filter " in line]
    assert filters and max(map(len, filters)) < 2000
    expected = np.flatnonzero(forest.predict_proba(frame)[:300, 1] > 0.6)
    assert sorted(engine.query(query)["id"].to_pylist()) == expected.tolist()


def test_each_tree_is_written_once_for_the_label_and_every_probability(rows):
    frame, signal = rows
    pipeline = fit(
        RandomForestClassifier(7, max_depth=4, random_state=0), frame, pd.qcut(signal, 3, labels=False)
    )
    sql = insitu.compile(pipeline).sql("t")
    assert sql.count(" END AS tree_") == 7
    assert sql.count("WHEN") < 2 * sum(tree.tree_.node_count // 2 for tree in pipeline[-1].estimators_)


def test_the_compact_layout_is_smaller_and_gives_the_same_answers(rows, forest):
    frame, _ = rows  # noqa: RUF059 (DuckDB reads it by name)
    model = insitu.compile(forest)
    readable, compact = model.sql("frame"), model.sql("frame", compact=True)
    assert len(compact) < 0.85 * len(readable)
    assert duckdb.sql(compact).fetchall() == duckdb.sql(readable).fetchall()


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_any_frame_gives_the_same_model(rows, forest, convert):
    frame, _ = rows
    model = insitu.compile(forest, sample=convert(frame))
    assert model.version == insitu.compile(forest, sample=frame).version
    assert model.verify(convert(frame)).ok


def test_verify_reports_the_worst_rows_when_the_library_disagrees(rows):
    frame, signal = rows
    pipeline = fit(LinearRegression(), frame, signal)
    model = insitu.compile(pipeline)
    assert "Exact: DuckDB matches the library on all 600 rows" in repr(model.verify(frame))
    pipeline[-1].intercept_ += 1e-6
    report = model.verify(frame)
    assert (report.ok, report.mismatches, len(report.worst)) == (False, 600, 5)
    assert "NOT exact" in str(report)


def test_verify_runs_a_model_that_needs_several_statements():
    frame = pd.DataFrame({"x": [-1.0, 0.5, 2.0]})
    steps = (FunctionTransformer(lambda x: np.tanh(x) + x) for _ in range(320))
    model = insitu.compile(make_pipeline(*steps).fit(frame))
    with pytest.raises(TooLargeError, match="one duckdb statement"):
        model.sql("t")
    assert model.verify(frame).ok


def test_a_step_that_takes_only_pandas_can_be_checked_on_any_frame(rows):
    frame = rows[0][["Unit Price"]]
    filler = FunctionTransformer(lambda x: x.fillna(0)).fit(frame)
    for other in pl.from_pandas(frame), pa.Table.from_pandas(frame):
        assert insitu.compile(filler, sample=other).verify(other).ok


def test_a_sparse_sample_is_never_made_dense_as_a_whole():
    wide = sparse.csr_matrix(([1.0, 2.0], ([0, 999_999], [0, 1])), shape=(1_000_000, 100_000))
    assert Table(wide).read(Column("x1")).sum() == 2


def test_a_wrong_reader_is_caught_on_the_sample(rows):
    class Halver(StandardScaler):
        def transform(self, values):
            return values / 2

    register_transformer(Halver)(lambda _, frame, step: frame.map(lambda x: x / 3))
    frame = rows[0][["Unit Price"]]
    with pytest.raises(UnsupportedError, match="does not reproduce it"):
        insitu.compile(Halver().fit(frame), sample=frame)


def test_a_saved_model_gives_the_same_sql_with_no_ml_library(rows, forest, tmp_path):
    model, path = insitu.compile(forest, sample=rows[0]), tmp_path / "ml" / "churn.json"
    model.save(path)
    script = (
        "import sys, insitu; print(insitu.load(sys.argv[1]).sql('t'));"
        "assert not {'sklearn', 'pandas', 'duckdb', 'dbt'} & set(sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == model.sql("t")
    assert insitu.load(path).to_json() == path.read_text()


def test_the_version_follows_the_content(rows):
    frame, signal = rows
    versions = [
        insitu.compile(fit(LinearRegression(), frame, y)).version for y in (signal, signal, signal + 1)
    ]
    assert versions[0] == versions[1] != versions[2]


def test_a_format_1_file_still_gives_its_recorded_answers():
    model = insitu.load(FORMAT_1)
    probes = pa.table(model.probes.inputs)  # noqa: F841 (DuckDB reads it by name)
    result = duckdb.sql(model.sql("probes")).to_arrow_table().to_pydict()
    assert model.version == json.loads(FORMAT_1.read_text())["version"]
    assert result["prediction"] == model.probes.outputs["prediction"]
    assert result["probability"] == pytest.approx(model.probes.outputs["probability"], abs=1e-12)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "not a saved insitu model"),
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "[1]", "not a saved insitu model"),
        (lambda text: text.replace('"format": 1', '"format": 99'), "Upgrade insitu"),
        (lambda text: text.replace('"classification"', '"regression"'), "edited or damaged"),
    ],
)
def test_a_damaged_file_is_refused(damage, message, tmp_path):
    (tmp_path / "model.json").write_text(damage(FORMAT_1.read_text()))
    with pytest.raises(ModelFileError, match=message):
        insitu.load(tmp_path / "model.json")


def test_the_profile_and_probes_hold_no_training_row(rows, forest):
    frame, _ = rows
    model = insitu.compile(forest, sample=frame)
    made_up = set(zip(*(model.probes.inputs[name] for name in frame), strict=True))
    assert not made_up & set(frame.itertuples(index=False, name=None))
    prices = model.profile.inputs["Unit Price"]
    assert (sum(prices.counts), len(prices.edges)) == (600, 19)
    assert dict(
        zip(model.profile.inputs["plan"].levels, model.profile.inputs["plan"].counts, strict=True)
    ) == dict(frame["plan"].value_counts())


@pytest.mark.parametrize("table", ["my table", "select", 'main."a.b"', "x; DROP TABLE y --"])
def test_a_tables_name_is_never_sql(rows, forest, table):
    with duckdb.connect() as connection:
        connection.register("rows", rows[0])
        name = table.removeprefix("main.").strip('"')
        connection.execute(f'CREATE TABLE "{name}" AS FROM rows')
        assert len(connection.sql(insitu.compile(forest).sql(table)).fetchall()) == 600


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, frame: model.sql("t", dialect="oracle"), "Choose one of: duckdb"),
        (lambda model, frame: model.sql("a..b"), "not a table's name"),
        (lambda model, frame: model.sql("t", keep=["Prediction"]), "two columns called"),
        (lambda model, frame: model.verify(frame.rename(columns={"plan": "plans"})), "Rename 'plans'"),
        (lambda model, frame: model.verify(frame.assign(order="many")), "'order' as a number"),
        (lambda model, frame: model.sql("t", keep=[0]), "0 is not one"),
        (lambda model, frame: model.verify(frame[["plan", "plan"]]), "its own name"),
        (lambda model, frame: model.verify(duckdb.from_df(frame)), "in memory"),
        (lambda model, frame: model.verify(None), "Cannot read a NoneType"),
        (lambda model, frame: model.save("/dev/null/model.json"), "Cannot write"),
        (lambda model, frame: insitu.load("nowhere.json"), "Cannot read the model"),
        (lambda model, frame: insitu.compile(model, sample=frame.head(0)), "no rows"),
        (lambda model, frame: insitu.compile(42), "Cannot compile int"),
        (lambda model, frame: insitu.compile(LinearRegression()), "fit"),
    ],
)
def test_mistakes_get_a_message_with_the_remedy(rows, forest, call, message):
    with pytest.raises(insitu.InsituError, match=message):
        call(insitu.compile(forest), rows[0])


def test_a_model_too_large_for_one_statement_points_to_dbt(rows):
    frame, signal = rows
    model = insitu.compile(fit(GradientBoostingRegressor(n_estimators=200, max_depth=7), frame, signal))
    with pytest.raises(TooLargeError, match="insitu generate"):
        model.sql("t", "clickhouse")
    assert len(model.sql("t", "duckdb")) > DIALECTS["clickhouse"].budget.text_bytes


def test_yes_and_no_loaded_as_booleans_score_as_the_words(engine):
    frame = pd.DataFrame({"partner": ["Yes", "No"] * 10})
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(
        frame, [1, 0] * 10
    )
    model = insitu.compile(pipeline)
    for stored, meant in (([True, False], ["Yes", "No"]), (["true", "No"], ["true", "No"])):
        engine.load("partners", {"id": [0, 1], "partner": stored})
        result = engine.query(model.sql("partners", engine.name, "id")).sort_by("id")
        expected = pipeline.predict_proba(pd.DataFrame({"partner": meant}))[:, 1]
        np.testing.assert_allclose(result["probability"], expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["-1", "0", "1"], ["minus_1", "0", "1"]),
        ([-1.0, 0.0, 1.0], ["minus_1", "0", "1"]),
        (["A", "A+", "A-"], ["a", "a_plus", "a_minus"]),
        (["A", "a", "猫"], ["a_2", "a", "2"]),
        (["10-20", "<10", ">20"], ["10_20", "lt_10", "gt_20"]),
    ],
)
def test_a_probability_is_named_for_its_own_class(labels, names):
    model = insitu.compile(LogisticRegression().fit([[0], [1], [2]], labels))
    assert [output.name for output in model.outputs[1:]] == [f"probability_{name}" for name in names]


def test_long_one_hot_names_keep_their_level():
    frame = pd.DataFrame({"customer_preferred_payment_method": ["card", "cash"]})
    encoder = make_column_transformer((OneHotEncoder(), list(frame))).fit(frame)
    assert [output.name[-11:] for output in insitu.compile(encoder).outputs] == ["method_card", "method_cash"]


@pytest.mark.parametrize("values", [["00123", "7"], [2**60 + 1, 2], [date(2020, 1, 1), date(2021, 1, 1)]])
def test_a_passed_through_column_is_unchanged_or_refused(values):
    frame = pd.DataFrame({"x": [1.0, 2.0], "code": values})
    scaler = make_column_transformer((StandardScaler(), ["x"]), remainder="passthrough").fit(frame)
    assert [code for _, code in duckdb.sql(insitu.compile(scaler).sql("frame")).fetchall()] == values
    if not isinstance(values[0], str):
        with pytest.raises(UnsupportedError, match="name it in `keep`"):
            insitu.compile(scaler, sample=frame)


def test_columns_that_differ_only_in_case_are_refused():
    with pytest.raises(UnsupportedError, match="'a' and 'A'"):
        insitu.compile(LinearRegression().fit(pd.DataFrame({"a": [1, 2], "A": [3, 5]}), [0, 1]))


def test_importing_insitu_loads_nothing_heavy():
    script = (
        "import sys, insitu; assert not {'numpy', 'sklearn', 'duckdb', 'dbt', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [LinearRegression(), DecisionTreeRegressor(max_depth=12)], ids=repr)
def test_memory_does_not_grow_with_levels_times_rows(estimator):
    """One column of doubles for each level would take 360 MB."""
    rows = pd.DataFrame({"shop": [f"s{number % 3000}" for number in range(15_000)]})
    pipeline = make_pipeline(OneHotEncoder(), estimator).fit(rows, np.arange(len(rows)) % 3000 % 7)
    tracemalloc.start()
    try:
        model = insitu.compile(pipeline, rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6 and model.verify(rows[:3000])


def test_running_out_of_memory_is_an_error_with_a_remedy(monkeypatch):
    monkeypatch.setattr("insitu.model.compiler.read_model", lambda *_, **__: np.empty(2**60, np.uint8))
    with pytest.raises(insitu.InsituError, match="too little memory to compile LinearRegression"):
        insitu.compile(LinearRegression())
