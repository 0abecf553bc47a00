"""Faults that other converters show, and a pipeline from each family, on every engine."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import insitu
from insitu.sql.dialects.record import literal
from tests.conformance import assert_conforms
from tests.readers.sklearn.made_up import NUMBERS, numbers, prepared, seeded, table, target


def noise(rows=200):
    return np.random.default_rng(3).normal(size=rows)


def test_values_on_a_split(engine):
    steps = np.arange(200)
    data = pd.DataFrame({"price": steps % 50 / 10, "epoch": 1.7e9 + steps * 37, "id": 10**9 + steps * 32})
    for first in ("passthrough", pre.StandardScaler()):
        fitted = make_pipeline(first, DecisionTreeRegressor(max_features=1, random_state=0))
        assert_conforms(fitted.fit(data[::2], noise(100)), data, engine)


def test_tied_votes(engine):
    forest = RandomForestClassifier(10, random_state=0).fit(numbers(60), noise(60) > 0)
    data = numbers(200, seed=5)
    assert (forest.predict_proba(data)[:, 1] == 0.5).sum() > 5
    assert_conforms(forest, data, engine, awkward=0)


@pytest.mark.parametrize("trained_with_gaps", [False, True])
def test_null_into_a_forest_and_its_infinite_thresholds(engine, trained_with_gaps):
    data = numbers(gaps=trained_with_gaps)
    forest = RandomForestRegressor(3, max_depth=5, random_state=0).fit(
        data, data["price"].isna() * 9 + noise(120)
    )
    assert any(np.isinf(member.tree_.threshold).any() for member in forest) == trained_with_gaps
    assert_conforms(forest, numbers(gaps=True, seed=1), engine)


def test_missing_rare_and_dropped_levels(engine):
    data = table(gaps=True)
    columns = make_column_transformer(
        (pre.OneHotEncoder(min_frequency=10, drop="first", handle_unknown="infrequent_if_exist"), ["city"]),
        (pre.OneHotEncoder(drop="if_binary"), ["plan"]),
        (pre.OrdinalEncoder(min_frequency=10, encoded_missing_value=-1), ["city"]),
        (pre.TargetEncoder(), ["city"]),
    )
    assert_conforms(make_pipeline(columns, Ridge()).fit(data, noise(120)), data, engine)


def test_odd_text_and_odd_names(engine):
    levels = [
        "a b",
        "a b ",
        "it's",
        'say "hi"',
        "back\\slash",
        "Zoë",
        "{{first_name}}",
        "{% raw %}",
        "--",
        "",
        "%s",
    ]
    names = ["Plan Type", "emp.var", "select", "a long name " * 4 + "one", "a long name " * 4 + "two"]
    data = pd.DataFrame({name: np.roll(levels * 3, shift) for shift, name in enumerate(names)})
    fitted = make_pipeline(pre.OneHotEncoder(), LogisticRegression()).fit(
        data, np.array(levels[2:8] * 6)[:33]
    )
    assert_conforms(fitted, data, engine, awkward=40)


def amounts(*steps):
    return prepared(*steps), "amount"


FAMILIES = {
    "binary discriminant": (prepared(LinearDiscriminantAnalysis()), "binary"),
    "boosting": (prepared(GradientBoostingClassifier(n_estimators=3), sparse=True), "classes"),
    "network": (prepared(MLPClassifier(hidden_layer_sizes=(4,), activation="tanh", max_iter=5)), "classes"),
    "bayes": (prepared(GaussianNB()), "classes"),
    "calibrated": (prepared(CalibratedClassifierCV(LogisticRegression(), method="isotonic", cv=2)), "binary"),
    "outliers": amounts(IsolationForest(n_estimators=3, max_samples=16, contamination=0.2)),
    "curves": amounts(
        make_column_transformer(
            (pre.PowerTransformer(), [0]),
            (pre.QuantileTransformer(n_quantiles=20, output_distribution="normal"), [1]),
            (pre.SplineTransformer(n_knots=4, extrapolation="periodic"), [2]),
            (pre.KBinsDiscretizer(3), [1]),
        ),
        TransformedTargetRegressor(Ridge(), func=np.log1p, inverse_func=np.expm1),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_pipeline_from_each_family(engine, family):
    data = table(gaps=True)
    pipeline, kind = FAMILIES[family]
    assert_conforms(seeded(pipeline).fit(data, target(data, kind)), data, engine, awkward=60)


def test_one_model_per_group(engine):
    data = table(gaps=True)
    forest = RandomForestRegressor(2, max_depth=3, random_state=0).fit(data[NUMBERS], noise(120))
    assert_conforms(
        {"basic": forest, "plus": prepared(Ridge()).fit(data, noise(120))}, data, engine, by="plan"
    )


def test_one_stump_gives_probabilities_that_add_up():
    data = numbers()
    stump = GradientBoostingClassifier(n_estimators=1, max_depth=1).fit(data, target(data, "binary"))
    second = assert_conforms(stump, data).predict(data)["probability"]
    np.testing.assert_allclose(stump.predict_proba(data)[:, 0] + second, 1, rtol=1e-15)


def test_a_score_of_zero_goes_to_the_class_that_the_library_picks():
    data = pd.DataFrame({"x": [0.0, 0.0, 1.0, 1.0]})
    for estimator, label in [(GradientBoostingClassifier(n_estimators=2), "b"), (LogisticRegression(), "a")]:
        model = assert_conforms(estimator.fit(data, list("abab")), data, awkward=0)
        assert set(model.predict(data)["prediction"]) == {label}


def test_every_round_counts_after_early_stopping():
    data = numbers(200)
    fitted = HistGradientBoostingRegressor(early_stopping=True, n_iter_no_change=4, random_state=0).fit(
        data, noise()
    )
    assert fitted.validation_score_.argmax() < fitted.n_iter_
    assert_conforms(fitted, data)


def test_the_label_and_all_probabilities_share_one_copy_of_each_tree():
    data = numbers()
    fitted = GradientBoostingClassifier(n_estimators=1, max_depth=1).fit(data, target(data, "classes"))
    sql = insitu.compile(fitted).sql("t")
    leaves = [value * 0.1 for tree in fitted.estimators_[0] for value in tree.tree_.value[1:, 0, 0].tolist()]
    assert [sql.count(literal(leaf)) for leaf in leaves] == [1] * 6


def test_scaling_comes_from_training_and_not_from_the_rows_scored():
    data = numbers()
    assert_conforms(
        make_pipeline(pre.StandardScaler(), Ridge()).fit(data, noise(120)), data * 7 + 100, awkward=0
    )


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow
def test_fifteen_hundred_trees(engine):
    data = numbers()
    fitted = GradientBoostingRegressor(n_estimators=1500, max_depth=2, random_state=0).fit(data, noise(120))
    assert_conforms(fitted, data, engine, awkward=0)


@pytest.mark.engines("duckdb", "postgres")
def test_a_hundred_trees_of_depth_six(engine):
    data = table(400, gaps=True)
    fitted = prepared(RandomForestClassifier(100, max_depth=6, random_state=0)).fit(
        data, target(data, "binary")
    )
    assert_conforms(fitted, data, engine, awkward=0)


@pytest.mark.engines("duckdb", "postgres")
def test_pca_over_hundreds_of_one_hot_columns(engine):
    data = pd.DataFrame(np.random.default_rng(0).integers(100, size=(500, 4)), columns=list("abcd")).astype(
        str
    )
    fitted = make_pipeline(pre.OneHotEncoder(sparse_output=False), PCA(20, random_state=0), Ridge())
    assert_conforms(fitted.fit(data, noise(500)), data, engine, awkward=0)
