"""Conformal intervals, from the fit to SQL and to their verdict. The data is synthetic."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import insitu
from insitu.config.schema import ModelConfig
from insitu.errors import InsituError
from insitu.model.intervals import intervals_from
from insitu.monitoring.limits import limits_sql
from insitu.monitoring.performance import Measuring, measurements_sql
from insitu.scoring.planning import plan_model
from insitu.scoring.runtimes.python_model import PythonModel
from insitu.training.serving import load_scorer
from insitu.training.settings import Serving
from insitu.warehouse.runner import fetch_scores, input_table
from tests.harness.releases import is_before
from tests.monitoring.tables import on_quick_engines, store
from tests.monitoring.test_performance import judged
from tests.registry import shop

INPUTS = ["area", "age", "district"]
BOUNDS = ["lower_80", "upper_80", "lower_95", "upper_95"]


def houses(size, seed):
    """Errors grow with the price, and are three times as large in one district."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "id": range(size),
            "area": random.uniform(20, 200, size),
            "age": np.where(random.random(size) < 0.1, np.nan, random.uniform(0, 80, size)),
            "district": random.choice(["north", "south", "it's {wild}"], size),
        }
    )
    noise = 0.05 * rows.area * np.where(rows.district == "it's {wild}", 3, 1)
    return rows.assign(price=50 + 3 * rows.area + random.normal(0, noise))


@cache
def pipeline():
    encode = make_column_transformer((OneHotEncoder(), ["district"]), (SimpleImputer(), ["area", "age"]))
    return make_pipeline(encode, LinearRegression()).fit(houses(500, 0)[INPUTS], houses(500, 0).price)


@cache
def plain():
    return insitu.compile(pipeline(), houses(500, 0)[INPUTS])


@cache
def bounded():
    return plain().with_intervals(houses(4000, 1), houses(4000, 1).price)


def covered(answers, outcomes, level):
    return (answers[f"lower_{level}"] <= outcomes) & (outcomes <= answers[f"upper_{level}"])


@pytest.mark.xfail(is_before("sklearn", "1.7"), reason="at 95%, its trees close only a third of the gap")
@pytest.mark.parametrize("level", [80, 95])
def test_it_widens_for_hard_rows_and_is_narrower_than_one_width_for_all(level):
    rows = houses(30_000, 2)
    answers = bounded().predict(rows)
    inside, errors = covered(answers, rows.price, level), abs(rows.price - answers["prediction"])
    reach = np.quantile(errors, level / 100)
    assert inside.mean() * 100 == pytest.approx(level, abs=2)
    assert np.mean(answers[f"upper_{level}"] - answers[f"lower_{level}"]) < 2 * reach
    for parts in (rows.district, pd.qcut(rows.area, 3)):
        ours, of_one_width = (
            level / 100 - each.groupby(parts).mean().min() for each in (inside, errors <= reach)
        )
        assert ours < of_one_width / 2


def test_bounds_are_nested_around_an_unchanged_prediction_and_survive_saving(tmp_path):
    rows = houses(500, 3).assign(area=np.linspace(-500, 5000, 500))
    bounded().save(tmp_path / "model.json")
    answers = insitu.load(tmp_path / "model.json").predict(rows)
    assert list(answers) == ["prediction", *BOUNDS]
    assert np.array_equal(answers["prediction"], plain().predict(rows)["prediction"])
    ordered = [answers[name] for name in ("lower_95", "lower_80", "prediction", "upper_80", "upper_95")]
    assert (np.diff(ordered, axis=0) >= 0).all()
    assert bounded().verify(rows[INPUTS]).ok
    again = bounded().with_intervals(houses(4000, 1), houses(4000, 1).price)
    assert again.version == bounded().version != plain().version


def test_skewed_errors_move_the_interval_and_outcomes_that_are_never_negative_bound_it():
    rows, random = houses(8000, 4), np.random.default_rng(0)
    delays = random.exponential(10, len(rows)) ** 1.5
    model = insitu.compile(LinearRegression().fit(rows[["area"]], delays))
    answers = model.with_intervals(rows[:4000], delays[:4000]).predict(rows[4000:])
    assert covered(answers, delays[4000:], 95).mean() == pytest.approx(0.95, abs=0.02)
    assert answers["lower_95"].min() == 0 and (answers["upper_95"] > 3 * answers["prediction"]).all()


def test_a_model_fitted_on_an_array_takes_one():
    rows = houses(200, 8)
    inputs = rows[["area", "id"]].to_numpy()
    model = insitu.compile(LinearRegression().fit(inputs[:100], rows.price[:100]))
    answers = model.with_intervals(inputs[100:], rows.price[100:], [90]).predict(inputs)
    assert covered(answers, rows.price, 90).mean() == pytest.approx(0.9, abs=0.06)


def test_a_model_with_no_errors_has_intervals_of_no_width():
    rows = houses(100, 5)
    exact = plain().predict(rows)["prediction"]
    answers = plain().with_intervals(rows, exact, [90]).predict(rows)
    assert np.array_equal(answers["lower_90"], exact) and np.array_equal(answers["upper_90"], exact)


def test_the_engine_gives_numpys_bounds_and_none_for_a_refused_row(engine):
    rows = houses(200, 6)
    rows.loc[0, "district"] = "unknown"
    engine.load("to_bound", rows)
    connection = shop.EngineConnection(engine)
    plan, table = plan_model(bounded(), engine.dialect), input_table(connection, "to_bound", "rows")
    scored, expected = fetch_scores(connection, plan, table, ["id"]).sort_by("id"), bounded().predict(rows)
    for name in BOUNDS:
        assert scored[name][0].as_py() is None
        np.testing.assert_allclose(scored[name].to_numpy(), expected[name], rtol=1e-9)


@pytest.mark.slow
def test_a_model_that_runs_in_python_stores_the_same_bounds():
    sample, later, rows = houses(500, 0)[INPUTS], houses(4000, 1), houses(50, 7)
    rows.loc[0, "district"] = "unknown"
    model = PythonModel.of(pipeline(), sample, sample)
    stored = model.with_bounds(intervals_from(model, later, later.price, [80, 95]))
    answers = PythonModel.load(stored.version, stored.artifacts(), ()).predict(rows)
    assert stored.version != model.version
    for name in BOUNDS:
        np.testing.assert_allclose(answers[name], bounded().predict(rows)[name], rtol=1e-6)


@pytest.mark.parametrize(
    ("size", "outcomes", "levels", "message"),
    [
        (30, "price", [95], "needs 40 scored rows .* there are 30"),
        (300, "price", [0.8], "whole percentages"),
        (300, "district", [80], "one number for each of the 300 rows"),
    ],
)
def test_rows_or_levels_that_cannot_work_are_explained(size, outcomes, levels, message):
    with pytest.raises(InsituError, match=message):
        plain().with_intervals(houses(size, 1), houses(size, 1)[outcomes], levels)


def test_a_classifier_has_none():
    rows = houses(100, 0)
    model = insitu.compile(LogisticRegression().fit(rows[["area"]], rows.price > 300))
    with pytest.raises(InsituError, match="is for classification"):
        model.with_intervals(rows, rows.price)


def test_levels_are_percentages():
    def levels(given, **keys):
        return ModelConfig.model_validate(
            {"key": "id", "input": "rows", "intervals": given, **keys}
        ).intervals

    assert [levels(90), levels(["95%", 80, 80])] == [(90,), (80, 95)]
    for given in ([0.8], [100], True, "wide"):
        with pytest.raises(ValueError, match="whole percentages"):
            levels(given)
    with pytest.raises(ValueError, match="needs 95 under `intervals`"):
        levels(80, monitor={"labels": {"input": "a", "column": "b"}, "expect": {"coverage_95": 0.9}})


@on_quick_engines
@pytest.mark.parametrize(
    ("noise", "expect", "basis", "missed"),
    [(1, {}, "interval", 0), (1.4, {"mape": 9}, "interval", 1), (1.4, {"coverage_80": 0.5}, "expect", 0)],
)
def test_coverage_is_measured_and_held_to_its_level(engine, noise, expect, basis, missed):
    random = np.random.default_rng(0)
    predicted = random.normal(50, 9, 1000)
    actual = predicted + random.normal(0, noise, 1000)
    columns = {"actual": actual, "predicted": predicted, "score": predicted, "task": "regression"}
    bounds = {"lower_80": predicted - 1.28, "upper_80": predicted + 1.28}
    engine.load("bounded", judged("champion", 1000, 0, 0, **columns, **bounds))
    store(engine, "covering", measurements_sql("bounded", [], engine.dialect, Measuring(levels=[80])))
    limits = engine.query(limits_sql("covering", expect, 100, None, engine.dialect, levels=[80])).to_pylist()
    [limit] = [row for row in limits if row["metric"] == "coverage_80"]
    assert limit["metric_value"] == pytest.approx(np.mean(abs(actual - predicted) <= 1.28))
    assert (limit["basis"], limit["missed"]) == (basis, missed)


NEIGHBOURS = shop.returning("KNeighborsRegressor(1)", "from sklearn.neighbors import *")
TREE = shop.returning("DecisionTreeRegressor(random_state=0)", "from sklearn.tree import *")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "runtime", "refit"),
    [
        (TREE, "sql", True),
        (TREE, "sql", False),
        pytest.param(NEIGHBOURS, "python", True, marks=pytest.mark.extended),
    ],
    ids=["refitted", "not refitted", "in Python"],
)
def test_a_model_that_memorises_its_rows_is_calibrated_on_others(duck, code, runtime, refit):
    registry, later = shop.new_registry(duck), shop.sales(weeks=500, seed=1)
    outcome = shop.trained(
        registry,
        shop.sales(weeks=300),
        code,
        features=["price", "visits"],
        holdout={"time": "week", "fraction": 0.4},
        refit=refit,
        model={"intervals": [80], "runtime": runtime},
    )
    model = load_scorer(registry, registry.history().champion, Serving(runtime=runtime))
    answers = model.predict(later[["price", "visits"]])
    assert covered(answers, later.weekly_sales, 80).mean() == pytest.approx(0.8, abs=0.035)
    assert outcome.metrics["coverage_80"] == pytest.approx(0.8, abs=0.02)
    # The rows that calibrated it are on record as fitted, so monitoring does not judge it on them.
    record = f"FROM {registry.relations['fitted_rows']} WHERE version = '{outcome.version}' AND unit = 'row'"
    assert duck.query(f"SELECT * {record}").num_rows == 3000
