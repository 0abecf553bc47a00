import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

import insitu
from insitu.errors import UnsupportedError
from tests.conformance import assert_conforms
from tests.readers.sklearn.made_up import NUMBERS, prepared, table, target


def fit_each(estimator, data, y, by, columns):
    groups = data.groupby(by, dropna=False).indices
    return {key: clone(estimator).fit(data.iloc[rows][columns], y[rows]) for key, rows in groups.items()}


def test_each_row_gets_its_own_groups_model():
    data = table(200, gaps=True)
    models = fit_each(
        RandomForestClassifier(3, random_state=0), data, target(data, "binary"), "plan", NUMBERS
    )
    model = assert_conforms(models, data, by="plan")
    plus = (data["plan"] == "plus").to_numpy()
    own = models["plus"].predict_proba(data[plus][NUMBERS])[:, 1]
    np.testing.assert_array_equal(model.predict(data)["probability"][plus], own)


def test_models_may_differ_in_kind_and_columns_and_reject_only_their_own_rows():
    data = table()
    y = target(data, "amount")
    models = {
        "basic": Ridge().fit(data[["level", "price"]], y),
        "plus": HistGradientBoostingRegressor(max_iter=3).fit(data[["visits", "level"]], y),
    }
    model = assert_conforms(models, data, by="plan", sample=None)
    rows = data[:4].assign(plan=["basic", "plus", "gold", None], level=[np.nan, np.nan, 1, 1])
    assert np.isnan(model.predict(rows)["prediction"]).tolist() == [True, False, True, True]


def test_a_group_for_null_and_groups_that_lack_a_class():
    data = table(200, gaps=True)
    y = np.where((data["city"] == "Oslo") & (data["visits"] > 3), "rare", target(data, "binary"))
    models = fit_each(
        prepared(RandomForestClassifier(2, max_depth=3, random_state=0)), data, y, "city", list(data)
    )
    model = assert_conforms(models, data, by="city")
    assert model.outputs[0].labels == ("no", "rare", "yes")
    assert None not in model.predict(data)["prediction"]


@pytest.mark.parametrize("store", [lambda visits: visits % 3, lambda visits: visits > 2])
def test_groups_by_number_or_boolean_with_models_fitted_on_arrays(store):
    data = table()[NUMBERS].assign(store=lambda frame: store(frame["visits"]))
    models = {
        key: Ridge().fit(own[NUMBERS].to_numpy(), own["level"] ** 2) for key, own in data.groupby("store")
    }
    assert_conforms(models, data, by="store")


@pytest.mark.slow
def test_a_thousand_groups_fit_in_one_query():
    data = pd.DataFrame({"store": np.arange(1000), "size": np.linspace(0, 1, 1000)})
    first = Ridge().fit(data[["size"]], data["size"])
    models = {store: copy.copy(first) for store in range(1000)}
    for store, model in models.items():
        model.intercept_ = store
    assert insitu.compile(models, by="store").verify(data[::20]).ok


def test_boosters_per_group():
    lightgbm = pytest.importorskip("lightgbm")
    data = table(200, gaps=True)
    booster = lightgbm.LGBMRegressor(n_estimators=3, verbosity=-1, n_jobs=1)
    assert_conforms(fit_each(booster, data, target(data, "amount"), "plan", NUMBERS), data, by="plan")


def test_groups_that_do_not_fit_together_are_refused():
    data = table()
    ridge = Ridge().fit(data[NUMBERS], data["level"])
    logistic = LogisticRegression().fit(data[NUMBERS], data["plan"])
    for models, message in [
        ({"basic": ridge, "plus": logistic}, "different kinds of answer"),
        ({"basic": ridge, 2: ridge}, "not all text"),
        ({"basic": ridge, "plus": Ridge()}, "'plus'.*not fitted"),
        ({"basic": StandardScaler().fit(data[NUMBERS])}, "only transforms"),
        ({}, "no models"),
    ]:
        with pytest.raises(UnsupportedError, match=message):
            insitu.compile(models, data, by="plan")
