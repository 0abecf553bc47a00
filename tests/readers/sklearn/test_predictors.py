import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import insitu
from insitu.ir.evaluate import evaluate
from insitu.readers import packages
from insitu.readers.sklearn import PREDICTORS, TRANSFORMERS
from insitu.readers.sklearn.arrays import library_is_at_least
from insitu.readers.step import class_key
from tests.conformance import assert_conforms
from tests.readers.sklearn import cases
from tests.readers.sklearn.made_up import TEXTS, numbers, prepared, seeded, short_name, table, target


@pytest.mark.parametrize(("estimator", "kind"), cases.PREDICTORS, ids=short_name)
def test_predictor_conforms(estimator, kind):
    data = numbers()
    assert_conforms(seeded(clone(estimator)).fit(data, target(data, kind)), data, awkward=60)


def test_every_class_in_the_tables_has_a_case():
    listed = [case for case, _ in cases.PREDICTORS] + cases.TAKE_GAPS + cases.NEED_VALUES
    inner = [part for case in listed for part in (case, *case.get_params().values())]
    with_tests_of_their_own = {"ColumnTransformer", "FrozenEstimator", "IsotonicRegression", "PerGroup"}
    with_tests_of_their_own |= {"NumberedClasses"}
    with_tests_of_their_own |= {"LabelEncoder", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}
    with_tests_of_their_own |= {"CountVectorizer", "TfidfVectorizer", "TfidfTransformer", "IterativeImputer"}
    untested = (
        {*PREDICTORS, *TRANSFORMERS}
        - {*packages.PREDICTORS, *packages.TRANSFORMERS}
        - set(map(class_key, inner))
    )
    # Later releases of scikit-learn no longer have the passive-aggressive models.
    names = {key.partition(".")[2] for key in untested}
    assert {
        name for name in names if "Aggressive" not in name or hasattr(linear_model, name)
    } == with_tests_of_their_own


@pytest.mark.parametrize(
    "labels",
    [
        [3, -7],
        [False, True],
        [2.0, 5.0, 1e6],
        ["it's", "{{x}}", ""],
        np.array(["2024-01-31", "2025-06-01"], "M8[D]"),
    ],
    ids=str,
)
def test_labels_keep_their_type(labels):
    data = numbers()
    y = np.asarray(labels)[data["visits"] % len(labels)]
    model = assert_conforms(DecisionTreeClassifier(max_depth=4).fit(data, y), data, awkward=0)
    expected = sorted(map(str, labels)) if y.dtype.kind == "M" else sorted(labels)
    assert [(type(label), label) for label in model.outputs[0].labels] == [(type(v), v) for v in expected]


def test_a_forest_that_saw_one_class_predicts_it():
    data = numbers()
    assert_conforms(RandomForestClassifier(2).fit(data, ["only"] * len(data)), data, awkward=20)


@pytest.mark.parametrize("bounds", ["nan", "clip", "raise"])
def test_isotonic_regression(bounds):
    data = numbers()
    fitted = IsotonicRegression(out_of_bounds=bounds).fit(data[["level"]], target(data, "amount"))
    assert_conforms(fitted, pd.DataFrame({"level": np.linspace(-4, 4, 25)}))


@pytest.mark.parametrize("categorical", ["from_dtype", ["visits", "city", "plan"]])
def test_hist_gradient_boosting_with_native_categories(categorical):
    data = table(300, gaps=True).astype({"plan": "category", "city": "category"})
    y = (data["city"].isin(["Lima", "Kiel"]) ^ (data["visits"] % 2 == 0)) | (data["level"] > 1)
    fitted = HistGradientBoostingClassifier(max_iter=6, min_samples_leaf=3, categorical_features=categorical)
    assert_conforms(fitted.fit(data, y), data)


@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), RandomForestClassifier(3), IsolationForest(n_estimators=3), SVC(kernel="linear")],
    ids=short_name,
)
def test_sparse_input(estimator):
    data = table(gaps=True)
    assert_conforms(seeded(prepared(estimator, sparse=True)).fit(data, target(data, "classes")), data)


@pytest.mark.parametrize(
    "estimator", [RandomForestClassifier(3), IsolationForest(n_estimators=3)], ids=short_name
)
def test_gaps_in_sparse_input(estimator):
    data = table()
    columns = make_column_transformer((OneHotEncoder(), TEXTS), remainder="passthrough", sparse_threshold=1)
    assert_conforms(seeded(make_pipeline(columns, estimator)).fit(data, target(data, "binary")), data)


@pytest.mark.skipif(not library_is_at_least(1, 10), reason="trees take categories from scikit-learn 1.10")
@pytest.mark.parametrize("make", [DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier])
def test_trees_with_native_categories(make):
    data = table(gaps=True)
    estimator = make(categorical_features=["city", "visits", "plan"], max_depth=5, random_state=0)
    assert_conforms(estimator.fit(data, target(data, "binary")), data)


def test_sparsified_coefficients():
    data = numbers()
    assert_conforms(
        SGDClassifier(penalty="l1", random_state=0).fit(data, target(data, "binary")).sparsify(), data
    )


def test_a_float32_linear_model_says_that_it_holds_to_float32():
    data = numbers().astype("float32")
    assert assert_conforms(Ridge().fit(data, target(data, "amount")), data).tolerance == 1e-5
    assert insitu.compile(RandomForestClassifier(2).fit(data, target(data, "binary")), data).tolerance == 1e-9


def test_models_fitted_earlier_can_be_wrapped():
    data = table(gaps=True)
    y = target(data, "binary")
    fitted = prepared(LogisticRegression()).fit(data, y)
    assert_conforms(CalibratedClassifierCV(FrozenEstimator(fitted)).fit(data, y), data)
    assert_conforms(FixedThresholdClassifier(FrozenEstimator(fitted), threshold=0.7).fit(data, y), data)
    assert_conforms(StackingClassifier([("one", fitted)], cv="prefit").fit(data, y), data)
    assert_conforms(make_pipeline(FrozenEstimator(fitted[0]), LogisticRegression()).fit(data, y), data)


def test_a_tag_that_every_training_row_has():
    data = numbers()
    tags = np.column_stack([target(data, "tags"), np.ones(len(data), dtype=int)])
    assert_conforms(OneVsRestClassifier(LogisticRegression()).fit(data, tags), data)


@pytest.mark.parametrize("library", ["xgboost.XGBClassifier", "lightgbm.LGBMClassifier"])
@pytest.mark.slow
def test_boosters_inside_ensembles(library):
    module, name = library.split(".")
    booster = getattr(pytest.importorskip(module), name)(
        n_estimators=4, n_jobs=1, verbosity=0 - (module != "xgboost")
    )
    data = numbers().rename(columns={"price": "unit price"})
    y = (target(numbers(), "binary") == "yes").astype(int)
    members = [("booster", booster), ("linear", LogisticRegression())]
    for wrapper in (
        VotingClassifier(members, voting="soft"),
        StackingClassifier(members, cv=2),
        CalibratedClassifierCV(booster, cv=2),
        CalibratedClassifierCV(booster, cv=2, method="isotonic"),
        FixedThresholdClassifier(booster, threshold=0.4),
    ):
        assert_conforms(wrapper.fit(data, y), data, awkward=40)


def test_prepared_features_are_what_an_ensemble_receives():
    data = numbers()
    members = [("inner", make_pipeline(StandardScaler(), LogisticRegression()))]
    fitted = make_pipeline(StandardScaler(with_std=False), StackingClassifier(members, cv=2))
    graph = insitu.compile(fitted.fit(data, target(data, "binary"))).graph
    columns = {name: data[name].to_numpy(float) for name in data}
    values = evaluate([feature.node for feature in graph.features], columns, len(data))
    assert [feature.name for feature in graph.features] == list(data)
    np.testing.assert_array_equal(np.transpose(values), fitted[0].transform(data))


def test_margins_are_the_scores_before_the_link():
    data = numbers()
    fitted = HistGradientBoostingClassifier(max_iter=3).fit(data, target(data, "classes"))
    nodes = [margin.node for margin in insitu.compile(fitted).graph.margins]
    margins = evaluate(nodes, {name: data[name].to_numpy(float) for name in data}, len(data))
    np.testing.assert_array_equal(np.transpose(margins), fitted.decision_function(data))
