"""A refitted version is never judged on rows that it has seen, and a promotion needs more than noise."""

import numpy as np
import pandas as pd
import pytest

from insitu.training.adopt import adopt, from_registry
from insitu.training.comparison import measure_on_holdout
from insitu.training.estimator import Code, build_estimator
from insitu.training.settings import Policy, Serving
from tests.registry.shop import ESTIMATORS, new_registry, plan, sales, source, trained

BY_TIME = {"holdout": {"time": "day", "gap": "14d"}}
BEST = {"model": {"promote": {"best": "rmse"}}}


def fitted_on(rows, function="better"):
    return build_estimator(Code(ESTIMATORS), plan(function).recipe).fit(rows, rows.weekly_sales)


@pytest.mark.engines("duckdb", "postgres", "clickhouse")
def test_the_served_model_saw_every_row_and_its_figures_are_of_one_that_did_not(engine):
    registry, rows = new_registry(engine), sales()
    outcome = trained(registry, rows, function="better", **BY_TIME)
    served = registry.model(outcome.version).predict(rows)["prediction"]
    assert served == pytest.approx(fitted_on(rows).predict(rows))
    assert len(registry.fitted_rows(outcome.version).copied) == outcome.refitted_rows == len(rows)

    later = rows[rows.week >= 49]
    errors = fitted_on(rows[rows.week <= 47]).predict(later) - later.weekly_sales
    rmse = registry.figures()[outcome.version]["rmse"]
    assert rmse.value == pytest.approx(np.sqrt(np.mean(errors**2))) and rmse.rows == len(later)
    assert rmse.low < rmse.value < rmse.high and rmse.baseline == pytest.approx(
        later.weekly_sales.std(ddof=0)
    )
    assert not trained(registry, rows, function="better", **BY_TIME).new


@pytest.mark.parametrize(
    ("settings", "is_whole"), [({}, False), ({"refit": True}, True), (BY_TIME | {"refit": False}, False)]
)
def test_refit_is_set_for_any_split(duck, settings, is_whole):
    trained(registry := new_registry(duck), **settings)
    assert (registry.history().champion.training_rows == len(sales())) == is_whole


def test_a_forest_that_memorised_the_holdout_in_its_refit_gains_nothing_by_it(duck):
    registry, rows = new_registry(duck), sales()
    forest = trained(registry, rows, function="forest", params={"depth": 30}, **BY_TIME, **BEST)
    model = registry.model(forest.version)
    assert model.profile.rows == len(rows)
    assert model.profile.outputs == registry.model(registry.measured_version(forest.version)).profile.outputs

    linear = trained(registry, rows, function="better", **BY_TIME, **BEST)
    result = registry.last_contest(linear.version)
    assert linear.champion and (result.champion, result.metric) == (forest.version, "rmse")
    assert result.gain.value == pytest.approx(forest.metrics["rmse"] - linear.metrics["rmse"])
    assert result.gain.low > 0 and registry.last_contest(forest.version) is None


def test_a_copy_takes_the_measured_model_along(duck):
    registry, other, rows = new_registry(duck), new_registry(duck), sales()
    outcome = trained(registry, rows, function="forest", **BY_TIME)
    adopt(other, from_registry(registry, "champion", Serving(), None), None, Serving(), Policy())
    models, versions = [other.model(outcome.version)], other.history().versions
    (measured,) = measure_on_holdout(other, models, versions, source(other, rows), plan(**BY_TIME))
    assert measured.metrics == pytest.approx(outcome.metrics) and other.figures() == registry.figures()


def test_a_gain_within_noise_promotes_nothing(duck):
    registry, rows = new_registry(duck), sales()
    rows["luck"] = np.random.default_rng(1).normal(size=len(rows))
    outcomes = [
        trained(registry, rows, params={"numbers": ["price", "visits", *extra]}, **BEST)
        for extra in (["luck"], [])
    ]
    assert outcomes[1].metrics["rmse"] < outcomes[0].metrics["rmse"]
    assert not outcomes[1].champion and "which may be noise" in outcomes[1].reason


def test_figures_are_weighted(duck):
    registry, rows = new_registry(duck), sales().assign(w=lambda rows: rows.store**2)
    outcome = trained(registry, rows, weight="w", refit=False, **BY_TIME)
    later = rows[rows.week >= 49]
    errors = pd.Series(registry.model(outcome.version).predict(later)["prediction"] - later.weekly_sales)
    assert outcome.metrics["mae"] == pytest.approx(np.average(errors.abs(), weights=later.w))
