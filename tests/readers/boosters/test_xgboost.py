import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost

import insitu
from insitu.errors import UnsupportedError
from insitu.frames import read_columns
from insitu.ir import Trees, walk
from insitu.ir.evaluate import evaluate
from tests.conformance import assert_conforms
from tests.readers.boosters.cases import (
    AMOUNT,
    AS_TEXT,
    CHURNED,
    MIXED,
    NUMERIC,
    POSITIVE,
    QUICK_ENGINES,
    SHARE,
    STORES_CATEGORIES,
    THREE_FLAGS,
    TIER,
    TWO_AMOUNTS,
    XGBOOST_RELEASE,
    assert_close,
    xgb,
)

FOREST = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
CASES = {
    "estimated starting score": (xgb(), AMOUNT + 100),
    "given starting score": (xgb(True, base_score=0.2), CHURNED),
    "starting score past the clip": (xgb(True, base_score=1e-8), CHURNED),
    "absolute error": (xgb(objective="reg:absoluteerror"), AMOUNT),
    "huber": (xgb(objective="reg:pseudohubererror"), SHARE),
    "squared log": (xgb(objective="reg:squaredlogerror"), POSITIVE),
    "quantiles": (xgb(objective="reg:quantileerror", quantile_alpha=[0.49, 0.5, 0.51]), AMOUNT),
    "logistic regression": (xgb(objective="reg:logistic"), SHARE),
    "regressor on a classifying objective": (xgb(objective="binary:logistic"), CHURNED),
    "poisson": (xgb(objective="count:poisson"), POSITIVE),
    "gamma": (xgb(objective="reg:gamma"), POSITIVE),
    "tweedie": (xgb(objective="reg:tweedie"), POSITIVE),
    "cox": (xgb(objective="survival:cox"), POSITIVE),
    "raw logit": (xgb(True, objective="binary:logitraw"), CHURNED),
    "hinge": (xgb(True, objective="binary:hinge"), CHURNED),
    "softprob": (xgb(True), TIER),
    "softmax": (xgb(True, objective="multi:softmax"), TIER),
    "softmax of two": (xgb(True, objective="multi:softmax", num_class=2), CHURNED),
    "softmax regressor": (xgb(objective="multi:softmax", num_class=3), TIER),
    "own objective": (xgb(objective=lambda y, guess: (guess - y, np.ones(len(y)))), AMOUNT),
    "dart": (xgb(True, booster="dart", rate_drop=0.4), TIER),
    "forest regressor": (xgboost.XGBRFRegressor(**FOREST), AMOUNT),
    "forest classifier": (xgboost.XGBRFClassifier(**FOREST), TIER),
    "boosted forest": (xgb(True, num_parallel_tree=2, subsample=0.7, n_estimators=3), TIER),
    "pruned nodes": (xgb(tree_method="exact", gamma=60, max_depth=6, enable_categorical=False), AMOUNT),
    "no splits": (xgb(gamma=1e9), AMOUNT),
    "two targets": (xgb(), TWO_AMOUNTS),
    "vector leaves": (xgb(multi_strategy="multi_output_tree"), TWO_AMOUNTS),
    "vector leaves for classes": (xgb(True, multi_strategy="multi_output_tree"), TIER),
    "several labels": (xgb(True), THREE_FLAGS),
    "linear": (xgb(booster="gblinear", max_depth=None), TWO_AMOUNTS),
    "linear classes": (xgb(True, booster="gblinear", max_depth=None), TIER),
    "zero is missing": (xgb(missing=0), AMOUNT),
    "a marker is missing": (xgb(missing=20.1), AMOUNT),
}


def margins_of(model, data):
    nodes = [margin.node for margin in model.graph.margins]
    return np.column_stack(evaluate(nodes, *read_columns(data, model.inputs))).squeeze()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_every_objective_and_booster_conforms(case):
    estimator, target = CASES[case]
    model = assert_conforms(estimator.fit(NUMERIC, target), NUMERIC)
    assert_close(
        next(iter(model.predict(NUMERIC).values())), estimator.predict(NUMERIC).reshape(300, -1)[:, 0], 1e-5
    )
    if estimator.booster != "gblinear" and case != "softmax regressor":
        np.testing.assert_array_equal(
            margins_of(model, NUMERIC), estimator.predict(NUMERIC, output_margin=True)
        )


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:map", "rank:pairwise"])
def test_rankers_conform(objective):
    ranker = xgboost.XGBRanker(
        objective=objective, lambdarank_unbiased=True, lambdarank_pair_method="topk", **FOREST
    )
    assert_conforms(ranker.fit(NUMERIC, CHURNED, qid=np.arange(300) // 30), NUMERIC)


def test_native_survival_booster_conforms():
    matrix = xgboost.DMatrix(NUMERIC, label_lower_bound=POSITIVE, label_upper_bound=POSITIVE * 2)
    booster = xgboost.train({"objective": "survival:aft"}, matrix, 4)
    assert_close(
        assert_conforms(booster, NUMERIC).predict(NUMERIC)["prediction"], booster.predict(matrix), 1e-5
    )


@pytest.mark.parametrize("form", ["booster", "json", "ubj"])
@pytest.mark.parametrize("target", [CHURNED, TIER, THREE_FLAGS], ids=["binary", "classes", "labels"])
def test_boosters_and_files_compile_like_their_wrapper(form, target, tmp_path):
    estimator = xgb(True).fit(MIXED, target)
    source = estimator.get_booster()
    if form != "booster":
        estimator.save_model(source := tmp_path / f"model.{form}")
    model = assert_conforms(source, MIXED, awkward=30)
    for name, values in insitu.compile(estimator, MIXED).predict(MIXED).items():
        np.testing.assert_array_equal(model.predict(MIXED)[name], values)


def test_leaves_of_both_kinds_in_one_model_conform():
    matrix = xgboost.DMatrix(NUMERIC, TWO_AMOUNTS)
    first = xgboost.train({"max_depth": 2}, matrix, 2)
    assert_conforms(
        xgboost.train({"multi_strategy": "multi_output_tree"}, matrix, 2, xgb_model=first), NUMERIC
    )


@pytest.mark.parametrize("settings", [{}, {"booster": "dart", "rate_drop": 0.2}, {"num_parallel_tree": 2}])
def test_the_best_iteration_is_honoured_in_every_form(settings, tmp_path):
    noise = np.random.default_rng(0).integers(3, size=300)
    estimator = xgb(True, n_estimators=30, early_stopping_rounds=3, **settings)
    estimator.fit(NUMERIC[:200], noise[:200], eval_set=[(NUMERIC[200:], noise[200:])], verbose=False)
    assert estimator.best_iteration + 1 < estimator.get_booster().num_boosted_rounds()
    estimator.save_model(tmp_path / "model.json")
    for source in estimator, estimator.get_booster(), tmp_path / "model.json":
        scored = insitu.compile(source).predict(NUMERIC)
        assert_close(scored["probability_2"], estimator.predict_proba(NUMERIC)[:, 2], 1e-6)


def with_leaves(estimator, leaves):
    """The same trees, with a starting margin of zero and each tree's leaves drawn from `leaves`."""
    document = json.loads(estimator.get_booster().save_raw("json"))
    random = np.random.default_rng(0)
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        for node in np.flatnonzero(np.array(tree["left_children"]) < 0):
            tree["split_conditions"][node] = float(random.choice(leaves))
    estimator.load_model(bytearray(json.dumps(document).encode()))
    return estimator


@QUICK_ENGINES
def test_a_margin_too_small_to_move_the_float32_probability_gives_the_first_class(engine):
    last_tie = np.float32(1.5 * 2**-24)
    leaves = [0, 1e-8, -1e-8, np.nextafter(last_tie, 0), last_tie, np.nextafter(last_tie, 1), 2e-7]
    estimator = with_leaves(
        xgb(True, n_estimators=1, max_depth=7, base_score=0.5).fit(NUMERIC, CHURNED), leaves
    )
    assert set(estimator.predict(NUMERIC, output_margin=True)) == set(np.float32(leaves))
    assert_conforms(estimator, NUMERIC, engine)


@QUICK_ENGINES
def test_classes_whose_float32_probabilities_tie_give_the_first(engine):
    estimator = xgb(True, n_estimators=1, max_depth=6, base_score=0).fit(NUMERIC, TIER)
    estimator = with_leaves(estimator, [0, 1e-8, 3e-8, 6e-8, 1e-7, -200])
    assert (estimator.predict(NUMERIC) != estimator.predict(NUMERIC, output_margin=True).argmax(axis=1)).any()
    assert_conforms(estimator, NUMERIC, engine)


@pytest.mark.parametrize("settings", [{"max_cat_to_onehot": 1}, {"max_cat_to_onehot": 99}, {"missing": 0}])
def test_native_categories_conform(settings):
    gappy = MIXED.assign(plan=MIXED["plan"].where(np.arange(300) % 7 > 0))
    assert_conforms(xgb(max_depth=5, **settings).fit(gappy, AMOUNT), gappy, unseen=STORES_CATEGORIES)


@pytest.mark.skipif(not STORES_CATEGORIES, reason="XGBoost stores categories from 3.1")
def test_categories_are_matched_by_name_and_an_unseen_one_gets_no_score():
    columns = ["price", "plan", "store"]
    estimator = xgb().fit(MIXED[columns], AMOUNT)
    model = insitu.compile(estimator)
    assert_close(model.predict(AS_TEXT)["prediction"], estimator.predict(MIXED[columns]), 1e-7)
    assert model.verify(AS_TEXT).ok
    assert np.isnan(model.predict(AS_TEXT.assign(plan="gold"))["prediction"]).all()


@pytest.mark.skipif(not (3, 1) <= XGBOOST_RELEASE < (3, 4), reason="only XGBoost 3.1 to 3.3 damage names")
def test_names_that_xgboost_stores_damaged_come_from_the_sample():
    estimator = xgb().fit(MIXED, AMOUNT)
    for wrong_sample in None, AS_TEXT:
        with pytest.raises(UnsupportedError, match=r"categories of 'select'.*not ASCII.*`sample`"):
            insitu.compile(estimator, wrong_sample)
    assert_close(
        insitu.compile(estimator, MIXED).predict(AS_TEXT)["prediction"], estimator.predict(MIXED), 1e-7
    )


def test_codes_in_an_array_may_be_fractions_negative_or_huge():
    codes = np.column_stack([MIXED["select"].cat.codes, MIXED["price"]])
    estimator = xgb(feature_types=["c", "q"], max_cat_to_onehot=1).fit(codes, AMOUNT)
    odd = [(code, 20) for code in (-1, -0.5, 0.5, 1.99999999999, 2.9, 99, 2**24, 1e30, np.nan)]
    assert_conforms(estimator, np.vstack([codes, odd]))
    assert insitu.compile(estimator).verify(codes).ok


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
def test_a_zero_in_a_sparse_matrix_is_missing(booster):
    matrix = scipy.sparse.csr_matrix(NUMERIC[["price", "visits"]])
    assert_conforms(xgb(booster=booster, max_depth=None).fit(matrix, AMOUNT), matrix)


def test_cover_reproduces_approximate_contributions():
    estimator = xgb().fit(NUMERIC, AMOUNT)
    (trees,) = (node for node in walk(insitu.compile(estimator).graph.roots()) if isinstance(node, Trees))
    expected = estimator.get_booster().predict(
        xgboost.DMatrix(NUMERIC), pred_contribs=True, approx_contribs=True
    )
    means = [
        np.average(tree.value[tree.feature < 0, 0], weights=tree.cover[tree.feature < 0])
        for tree in trees.trees
    ]
    assert_close(trees.start[0] + sum(means), expected[0, -1], 1e-5)


def test_each_tree_is_written_once_for_the_label_and_all_probabilities():
    estimator = xgb(True, n_estimators=2).fit(NUMERIC, TIER)
    one_output = xgb(n_estimators=6).fit(NUMERIC, AMOUNT)
    assert len(insitu.compile(estimator).sql("t")) < 2 * len(insitu.compile(one_output).sql("t"))


def test_boolean_and_nullable_columns_conform():
    frame = pd.DataFrame(
        {"flag": MIXED["plan"] == "pro", "count": MIXED["gappy.value"].round().astype("Int64")}
    )
    assert_conforms(xgb().fit(frame, AMOUNT), frame, awkward=0)
