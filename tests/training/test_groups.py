"""`by`, which trains one model for each group. All the data is synthetic."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from insitu.errors import InsituError
from tests.registry.shop import REGIONS, held_out_by_hash, new_registry, returning, trained

ROUTES = [{}, {"fit": "warehouse", "max_rows": 300}]
SETTINGS = {"by": "store", "model": {"key": "id"}, "features": ["price"]}


def stores(names=(*REGIONS, "tiny", None)):
    random = np.random.default_rng(0)
    number = np.repeat(range(5), [600, 300, 200, 12, 40])
    rows = pd.DataFrame({"id": range(len(number)), "price": random.normal(size=len(number))})
    rows["store"] = pd.Series([names[each] for each in number])
    rows["sales"] = number * 10 + (number - 1.5) * rows.price + random.normal(size=len(number))
    # The third store never sells out.
    rows["sold_out"] = (rows.price * (number - 0.5) > random.normal(size=len(number))) & (number != 2)
    return rows


def expected(rows, scored, target, own, library, method):
    fitted = rows[~held_out_by_hash(rows.id)]
    answers = getattr(library().fit(fitted[["price"]], fitted[target]), method)(scored[["price"]])
    for store in own:
        its, here = fitted[fitted.store == store], (scored.store == store).to_numpy()
        answers[here] = getattr(library().fit(its[["price"]], its[target]), method)(scored[here][["price"]])
    return answers


@pytest.mark.extended("spark")
@pytest.mark.parametrize("route", ROUTES)
def test_large_groups_get_their_own_model_and_the_rest_a_shared_one(engine, route):
    registry, rows = new_registry(engine), stores()
    outcome = trained(registry, rows, returning("LinearRegression()"), target="sales", **SETTINGS, **route)

    scored = pd.concat([rows, rows.head(3).assign(store="new")])
    assert registry.model(outcome.version).predict(scored)["prediction"] == pytest.approx(
        expected(rows, scored, "sales", REGIONS, LinearRegression, "predict"), abs=1e-6
    )
    assert outcome.refused_rows == 0
    assert registry.history().versions[0].parameters["groups"]["description"].startswith("3 of the 4 values")


@pytest.mark.parametrize("route", ROUTES)
def test_a_group_with_one_class_is_served_by_the_shared_model(duck, route):
    registry, rows = new_registry(duck), stores(names=(1, 2, 3, 4, 5)).query("store < 5")
    code = returning("LogisticRegression(tol=1e-12)")
    model = registry.model(trained(registry, rows, code, target="sold_out", **SETTINGS, **route).version)

    shares = expected(rows, rows, "sold_out", [1, 2], lambda: LogisticRegression(tol=1e-12), "predict_proba")
    assert model.predict(rows)["probability"] == pytest.approx(shares[:, 1], abs=1e-6)


def test_the_group_may_be_part_of_the_key_and_is_no_feature(duck):
    registry, rows = new_registry(duck), stores().dropna().drop(columns="sold_out")
    settings = {"target": "sales", "by": "Store", "model": {"key": ["store", "id"]}}
    outcome = trained(registry, rows, returning("LinearRegression()"), **settings)
    assert outcome.metrics["rmse"] < 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "stor"}, "Did you mean 'store'"),
        ({"by": "sales"}, "other than the target"),
        ({"by": "price"}, "No value of 'price' has the 30 training rows"),
        ({"holdout": {"by": "store"}}, "no group's own model would be measured"),
    ],
)
def test_groups_that_cannot_work_are_refused(duck, settings, message):
    with pytest.raises(InsituError, match=message):
        trained(new_registry(duck), stores(), returning("Ridge()"), target="sales", **SETTINGS | settings)
