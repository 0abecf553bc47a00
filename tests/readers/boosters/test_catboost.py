import catboost
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import insitu
from insitu.errors import UnsupportedError
from insitu.readers.boosters.catboost.counters import AnyLevel, IsAbove, IsLevel
from insitu.readers.boosters.catboost.export import hashes_of
from insitu.readers.boosters.catboost.reader import model_of
from tests.conformance import assert_conforms
from tests.readers.boosters.cases import (
    AMOUNT,
    AS_TEXT,
    CATEGORIES,
    CHURNED,
    MIXED,
    NUMERIC,
    POSITIVE,
    QUIET,
    SHARE,
    THREE_FLAGS,
    TIER,
    TIER_NAME,
    TWO_AMOUNTS,
    assert_close,
    cat,
)

NUMERIC_CASES = {
    "rmse": (cat(), AMOUNT),
    "poisson": (cat(loss_function="Poisson"), POSITIVE),
    "tweedie": (cat(objective="Tweedie:variance_power=1.5"), POSITIVE),
    "uncertainty": (cat(loss_function="RMSEWithUncertainty"), AMOUNT),
    "quantiles": (cat(loss_function="MultiQuantile:alpha=0.2,0.8"), AMOUNT),
    "two targets": (cat(loss_function="MultiRMSE"), TWO_AMOUNTS),
    "cox": (cat(loss_function="Cox"), POSITIVE),
    "no splits": (cat(depth=0), AMOUNT),
    "missing is high": (cat(nan_mode="Max", depth=6), AMOUNT),
    "boolean labels": (cat(True), CHURNED > 0),
    "labels in a given order": (cat(True, class_names=["stay", "leave"]), np.where(CHURNED, "leave", "stay")),
    "cross entropy": (cat(True, loss_function="CrossEntropy"), SHARE),
    "target border": (cat(True, target_border=1), AMOUNT),
    "focal": (cat(True, loss_function="Focal:focal_alpha=0.3;focal_gamma=2"), CHURNED),
    "text labels": (cat(True), TIER_NAME),
    "fractional labels": (cat(True), TIER / 2),
    "classes without rows": (cat(True, classes_count=5), TIER * 2),
    "one against all": (cat(True, loss_function="MultiClassOneVsAll"), TIER),
    "several labels": (cat(True, loss_function="MultiLogloss"), THREE_FLAGS),
    "tied binary": (cat(True, depth=0), np.arange(300) % 2),
    "tied classes": (cat(True, depth=0), np.arange(300) % 3),
}
CATEGORY_CASES = {
    "counters": (cat(True), CHURNED),
    "one-hot": (cat(one_hot_max_size=20), AMOUNT),
    "classes": (cat(True), TIER_NAME),
    "depthwise": (cat(True, grow_policy="Depthwise"), TIER),
    "lossguide": (cat(grow_policy="Lossguide", depth=8, max_leaves=12), AMOUNT),
    "buckets": (cat(simple_ctr="Buckets:TargetBorderCount=3"), AMOUNT),
    "borders": (cat(simple_ctr="Borders:TargetBorderCount=3:Prior=0.3:Prior=2"), AMOUNT),
    "mean": (cat(simple_ctr="BinarizedTargetMeanValue:TargetBorderCount=7"), AMOUNT),
    "frequency": (cat(simple_ctr="Counter"), AMOUNT),
    "capped tables": (cat(ctr_leaf_count_limit=3), AMOUNT),
}


@pytest.mark.parametrize("case", NUMERIC_CASES)
def test_every_loss_conforms(case):
    estimator, target = NUMERIC_CASES[case]
    model = assert_conforms(estimator.fit(NUMERIC, target), NUMERIC)
    first, expected = next(iter(model.predict(NUMERIC).values())), estimator.predict(NUMERIC)
    assert first.tolist() == pytest.approx(expected.reshape(300, -1)[:, 0].tolist())


@pytest.mark.parametrize("case", CATEGORY_CASES)
def test_categories_conform(case):
    estimator, target = CATEGORY_CASES[case]
    assert_conforms(estimator.fit(AS_TEXT, target, cat_features=CATEGORIES), AS_TEXT)


@pytest.fixture(scope="module")
def combining():
    """CatBoost combines features only when it is asked for 200 rounds or more."""
    estimator = cat(True, iterations=200, depth=5, one_hot_max_size=3, nan_mode="Max", model_size_reg=0)
    estimator.fit(MIXED, CHURNED, cat_features=CATEGORIES).shrink(40)
    return estimator


@pytest.mark.slow
def test_combinations_of_levels_and_borders_conform(combining):
    kinds = [list(map(type, counter.elements)) for counter in model_of(combining).counters]
    assert any(kind.count(AnyLevel) > 1 for kind in kinds)
    assert {IsAbove, IsLevel} <= {each for kind in kinds for each in kind}
    assert_conforms(combining, MIXED, awkward=400)


def test_a_list_of_levels_is_sample_enough(combining):
    levels = pd.concat([AS_TEXT.drop_duplicates(column) for column in CATEGORIES])
    model = insitu.compile(combining, levels)
    assert_close(model.predict(MIXED)["probability"], combining.predict_proba(MIXED)[:, 1])


def test_levels_that_the_model_never_met_stay_out_of_the_sql(combining):
    sample = pd.concat([AS_TEXT, AS_TEXT[:1].assign(select="a private note")])
    assert "a private note" not in insitu.compile(combining, sample).sql("t")


@pytest.mark.parametrize("case", ["counters", "one-hot"])
def test_a_sample_that_lacks_a_known_level_is_refused(case):
    estimator, target = CATEGORY_CASES[case]
    estimator.fit(AS_TEXT, target, cat_features=CATEGORIES)
    with pytest.raises(UnsupportedError, match=r"only hashes of the levels of 'select'.*`sample`"):
        insitu.compile(estimator)
    with pytest.raises(UnsupportedError, match=r"sample lacks \d+ of the levels of 'select'"):
        insitu.compile(estimator, AS_TEXT.assign(select="other"))


def test_boolean_mixed_and_unused_categories_conform():
    frame = AS_TEXT.assign(
        plan=AS_TEXT["plan"] == "pro",
        store=AS_TEXT["store"].astype(object).replace(5, "five"),
        unused="same",
    )
    assert_conforms(cat(depth=5).fit(frame, AMOUNT, cat_features=[*CATEGORIES, "unused"]), frame)


def test_levels_whose_hashes_collide_each_get_one():
    hashes = hashes_of(["level 120161", "level 134746"])
    assert hashes["level 120161"] == hashes["level 134746"]


def test_arrays_and_sparse_matrices_conform():
    objects = AS_TEXT.to_numpy()
    assert_conforms(cat().fit(objects, AMOUNT, cat_features=[5, 6, 7]), objects)
    matrix = scipy.sparse.csr_matrix(NUMERIC[["price", "visits"]])
    assert_conforms(cat().fit(matrix, AMOUNT), matrix)


def test_a_probability_threshold_moves_the_label():
    estimator = cat(True).fit(NUMERIC, CHURNED)
    before = estimator.predict(NUMERIC)
    estimator.set_probability_threshold(0.3)
    assert (estimator.predict(NUMERIC) != before).any()
    assert_conforms(estimator, NUMERIC)


def test_rankers_sums_and_scaled_models_conform():
    assert_conforms(
        catboost.CatBoostRanker(iterations=4, **QUIET).fit(NUMERIC, TIER, group_id=np.arange(300) // 30),
        NUMERIC,
    )
    parts = [cat(True, random_seed=seed).fit(AS_TEXT, CHURNED, cat_features=CATEGORIES) for seed in (1, 2)]
    summed = catboost.sum_models(parts, [0.3, 0.7])
    summed.set_scale_and_bias(1.5, -0.2)
    assert assert_conforms(summed, AS_TEXT).task == "classification"


def test_the_best_iteration_is_honoured():
    noise = np.random.default_rng(0).normal(size=300)
    estimator = cat(iterations=50, learning_rate=0.5, early_stopping_rounds=3)
    assert_conforms(estimator.fit(NUMERIC[:200], noise[:200], eval_set=(NUMERIC[200:], noise[200:])), NUMERIC)


@pytest.mark.parametrize(
    ("format", "case"), [("cbm", "classes"), ("json", "depthwise"), ("json", "counters")]
)
@pytest.mark.slow
def test_files_compile_like_their_model(format, case, tmp_path):
    estimator, target = CATEGORY_CASES[case]
    estimator.fit(AS_TEXT, target, cat_features=CATEGORIES).save_model(tmp_path / "model", format)
    model = assert_conforms(tmp_path / "model", AS_TEXT, awkward=30)
    assert model.predict(AS_TEXT)["prediction"].tolist() == estimator.predict(AS_TEXT).ravel().tolist()


def test_a_model_that_has_dropped_columns_is_refused():
    estimator = cat(iterations=1, depth=1).fit(NUMERIC.assign(price=0), AMOUNT)
    estimator.drop_unused_features()
    with pytest.raises(UnsupportedError, match="before calling drop_unused_features"):
        insitu.compile(estimator)


def test_embedding_features_are_refused():
    frame = NUMERIC.assign(vector=list(np.random.default_rng(0).normal(size=(300, 3))))
    with pytest.raises(UnsupportedError, match="text or embedding features"):
        insitu.compile(cat(True).fit(frame, CHURNED, embedding_features=["vector"]))
