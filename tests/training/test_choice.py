"""With no `estimator`, insitu chooses a model. All the data is synthetic."""

import json

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from insitu.errors import InsituError
from insitu.training.choice.candidates import Candidate, Problem
from insitu.training.choice.leaderboard import Leaderboard
from tests.registry.shop import new_registry, plan, sales, trained

AUTOMATIC = {"estimator": None, "target": "y", "model": {"key": "id"}}
STORED = json.loads("""{"leaderboard": {
    "problem": {"task": "regression", "numbers": ["a"], "categories": ["kind"], "many_levels": []},
    "metric": "rmse", "trivial": 9.0, "tried": 6, "rows": 100,
    "standings": [
        {"candidate": {"family": "trees", "settings": {"max_iter": 50, "max_leaf_nodes": 4}, "log": null,
                       "calibrated": false}, "value": 1.0, "spread": 0.1, "cost": 100, "within_noise": true},
        {"candidate": {"family": "linear", "settings": {"alpha": 1.0}, "log": "log", "calibrated": false},
         "value": 1.01, "spread": 0.1, "cost": 3, "within_noise": true},
        {"candidate": {"family": "linear", "settings": {"alpha": 9.0}, "log": null, "calibrated": false},
         "value": 2.0, "spread": 0.1, "cost": 2, "within_noise": false}]}}""")


def table(target, size=400):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(size, 2)), columns=["a", "b"])
    rows = rows.assign(id=range(size), kind=random.choice(["x", "y", "z"], size))
    return rows.assign(y=target(rows, random.normal(size=size)))


def chosen(duck, rows, **settings):
    registry = new_registry(duck)
    outcome = trained(registry, rows, **AUTOMATIC | settings)
    return registry, outcome, Leaderboard.among(registry.history().champion.parameters)


@pytest.mark.parametrize(
    ("target", "family", "log", "metric", "floor"),
    [
        (lambda rows, noise: rows.a - rows.b + noise / 2, "linear", None, "r2", 0.8),
        (lambda rows, noise: np.exp((rows.a + rows.b + noise / 5) / 2), "linear", "log", "r2", 0.9),
        (
            lambda rows, noise: np.where(rows.a * rows.b + noise / 9 > 0, "yes", "no"),
            "trees",
            None,
            "auc",
            0.9,
        ),
    ],
)
@pytest.mark.slow
def test_the_model_that_suits_the_rows_is_chosen(duck, target, family, log, metric, floor):
    _, outcome, leaderboard = chosen(duck, table(target))
    assert (leaderboard.winner.candidate.family, leaderboard.winner.candidate.log) == (family, log)
    assert outcome.metrics[metric] > floor and leaderboard.winner.value < leaderboard.trivial
    assert {each.candidate.family for each in leaderboard.standings} == {"linear", "trees"}
    assert f"{leaderboard.winner.candidate.description} " in str(outcome) and "chosen" in str(outcome)


def test_a_stored_leaderboard_opens_and_its_cheapest_model_within_noise_wins():
    leaderboard = Leaderboard.among(STORED)
    assert leaderboard.winner is leaderboard.standings[1]
    assert leaderboard.winner.candidate.build(leaderboard.problem)[-1].func is np.log


@pytest.mark.slow
def test_the_same_rows_choose_the_same_version_and_the_written_file_is_that_model(duck):
    rows = table(lambda rows, noise: np.digitize(rows.a * rows.b + noise / 9, [-0.3, 0.3]), 200)
    registry, first, leaderboard = chosen(duck, rows)
    assert not trained(registry, rows.sample(frac=1, random_state=0), **AUTOMATIC).new
    assert trained(registry, rows, only_if_due=True, retrain="on_change", **AUTOMATIC) is None

    source = leaderboard.winner.candidate.source(leaderboard.problem)
    own = trained(registry, rows, code=source, **AUTOMATIC | {"estimator": "chosen.py:build"})
    assert own.metrics == pytest.approx(first.metrics)


def test_awkward_columns_are_used_or_left_out(duck):
    rows = table(lambda rows, noise: rows.a + rows.b + noise > 0, 300).assign(
        email=lambda rows: rows.id.astype(str) + "@example.com",
        town=lambda rows: np.where(rows.id % 2, "capital", rows.id.astype(str)),
        constant=1,
        nearly_empty=lambda rows: rows.a.where(rows.id == 7),
        endless=lambda rows: rows.b.mask(rows.id % 50 == 0, np.inf),
        flag=lambda rows: rows.id % 3 == 0,
    )
    rows = rows.rename(columns={"a": """it's "a"\\"""})
    registry, outcome, leaderboard = chosen(duck, rows)
    assert not {"email", "constant"} & set(leaderboard.problem.columns)
    assert leaderboard.problem.many_levels == ["town"]
    assert outcome.metrics["auc"] > 0.8 and not outcome.refused_rows
    assert "example.com" not in registry.model(outcome.version).to_json()


def test_a_log_target_survives_a_zero_that_only_the_refit_sees(duck):
    rows = table(lambda rows, noise: np.exp(9 + (rows.a + rows.b + noise / 5) / 2) * (rows.id < 199), 200)
    _, outcome, leaderboard = chosen(duck, rows, holdout={"time": "id"})
    assert (outcome.refitted_rows, leaderboard.winner.candidate.log) == (200, "log1p")


def test_weights_decide_what_is_learned(duck):
    rows = table(lambda rows, noise: (rows.a + rows.b) * np.where(rows.id % 2, 1, -1) + noise / 2, 200)
    _, outcome, _ = chosen(duck, rows.assign(w=rows.id % 2), weight="w")
    assert outcome.metrics["r2"] > 0.8


def test_each_group_gets_the_model_that_was_chosen_for_all(duck):
    rows = table(lambda rows, noise: (rows.a + rows.b) * np.where(rows.kind == "x", 2, 1) + noise / 9, 480)
    _, outcome, _ = chosen(duck, rows, by="kind", refit=True)
    assert outcome.metrics["r2"] > 0.8 and "3 of the 3 values of kind" in str(outcome)


@pytest.mark.parametrize("family", ["linear", "trees"])
def test_a_calibrated_candidate_compiles(duck, family):
    problem = Problem(
        task="classification", numbers=["price", "visits"], categories=["region"], many_levels=[]
    )
    source = Candidate(family=family, settings={"max_iter": 20}, calibrated=True).source(problem)
    outcome = trained(new_registry(duck), sales().eval("y = weekly_sales > 320"), source, target="y")
    assert outcome.metrics["auc"] > 0.9


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        (lambda rows, _: 1, {}, "the same value in every training row"),
        (lambda rows, _: rows.id.astype(str), {}, "which are not classes"),
        (lambda rows, _: rows.kind + "s", {"task": "regression"}, "does not hold finite numbers"),
        (lambda rows, noise: noise, {"features": "constant"}, "No feature can be learned from"),
    ],
)
def test_rows_that_no_model_suits_are_refused(duck, target, settings, message):
    with pytest.raises(InsituError, match=message):
        chosen(duck, table(target).assign(constant=1), **settings)


@pytest.mark.parametrize(
    "settings", [{"target": []}, {"params": {"a": 1}}, {"prepare": "a.py:b"}, {"fit": "warehouse"}]
)
def test_settings_that_need_an_estimator_say_so(settings):
    with pytest.raises(ValidationError, match="`estimator`"):
        plan(estimator=None, **settings)
