import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import insitu
from insitu.errors import UnsupportedError
from tests.conformance import assert_conforms
from tests.readers.boosters.cases import (
    AMOUNT,
    AS_TEXT,
    CHURNED,
    MIXED,
    NUMERIC,
    POSITIVE,
    SHARE,
    TIER,
    TIER_NAME,
    assert_close,
    lgbm,
)


def squared_error(target, guess):
    return guess - target, np.ones(len(target))


FOREST = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
CASES = {
    **{name: (lgbm(objective=name), POSITIVE) for name in ("l2", "l1", "huber", "fair", "quantile", "mape")},
    **{name: (lgbm(objective=name), POSITIVE) for name in ("poisson", "gamma", "tweedie")},
    **{name: (lgbm(objective=name), SHARE) for name in ("cross_entropy", "cross_entropy_lambda")},
    **{
        f"{name} with sqrt": (lgbm(objective=name, reg_sqrt=True), AMOUNT)
        for name in ("l2", "huber", "quantile")
    },
    "regressor on a classifying objective": (lgbm(objective="binary"), CHURNED),
    "classifier on a regression objective": (lgbm(True, objective="l2"), CHURNED),
    "own objective": (lgbm(objective=squared_error), AMOUNT),
    "classifier with own objective": (lgbm(True, objective=squared_error), CHURNED),
    "boolean labels": (lgbm(True), CHURNED > 0),
    "steeper sigmoid": (lgbm(True, sigmoid=2), CHURNED),
    "text labels": (lgbm(True), TIER_NAME),
    "one against all": (lgbm(True, objective="multiclassova", sigmoid=0.7), TIER),
    "dart": (lgbm(True, boosting_type="dart", drop_rate=0.5, skip_drop=0), CHURNED),
    "goss": (lgbm(data_sample_strategy="goss", learning_rate=0.5), AMOUNT),
    "forest": (lgbm(**FOREST), AMOUNT),
    "forest of classes": (lgbm(True, **FOREST), TIER),
    "zero as missing": (lgbm(zero_as_missing=True, num_leaves=20), AMOUNT),
    "missing switched off": (lgbm(use_missing=False), AMOUNT),
    "linear leaves": (lgbm(linear_tree=True), AMOUNT),
    "linear leaves for classes": (lgbm(True, linear_tree=True, n_estimators=3), TIER),
    "monotone": (lgbm(monotone_constraints=[1, 0, 0, 0, -1, 0, 0, 0]), AMOUNT),
    "tied binary": (lgbm(True, min_child_samples=999), np.arange(300) % 2),
    "tied classes": (lgbm(True, min_child_samples=999), np.arange(300) % 3),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_every_objective_and_setting_conforms(case):
    estimator, target = CASES[case]
    assert_conforms(estimator.fit(MIXED, target), MIXED)


@pytest.mark.parametrize("objective", ["lambdarank", "rank_xendcg"])
@pytest.mark.slow
def test_rankers_conform(objective):
    ranker = lightgbm.LGBMRanker(objective=objective, n_estimators=4, verbose=-1)
    assert_conforms(ranker.fit(NUMERIC, TIER, group=[30] * 10), NUMERIC)


@pytest.mark.parametrize("case", ["poisson", "steeper sigmoid", "one against all", "linear leaves"])
def test_boosters_and_files_compile_like_their_wrapper(case, tmp_path):
    estimator, target = CASES[case]
    estimator.fit(MIXED, target).booster_.save_model(tmp_path / "model.txt")
    for source in estimator.booster_, tmp_path / "model.txt":
        model = assert_conforms(source, MIXED, awkward=30)
        assert_close(model.predict(MIXED)["prediction"], estimator.predict(MIXED))


def test_the_best_iteration_is_honoured():
    noise = np.random.default_rng(0).normal(size=300)
    booster = lightgbm.train(
        {"verbose": -1},
        lightgbm.Dataset(NUMERIC[:200], noise[:200]),
        valid_sets=lightgbm.Dataset(NUMERIC[200:], noise[200:]),
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    assert_conforms(booster, NUMERIC)


@pytest.mark.parametrize("as_given", [np.asarray, scipy.sparse.csr_matrix], ids=["dense", "sparse"])
@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_null_and_values_next_to_zero_go_where_lightgbm_sends_them(as_given, zero_as_missing):
    visits = NUMERIC[["visits"]].to_numpy()
    estimator = lgbm(zero_as_missing=zero_as_missing).fit(as_given(visits), AMOUNT)
    tiny = float(np.float32(1e-35))
    near = [np.nan, 0, 1e-40, tiny, np.nextafter(tiny, 0), np.nextafter(tiny, 1), np.inf]
    assert_conforms(estimator, as_given(np.append(near, np.negative(near))[:, None]), sample=as_given(visits))


def test_a_split_at_infinity_conforms():
    values = np.where(CHURNED, np.nan, NUMERIC["visits"])[:, None]
    estimator = lgbm().fit(values, CHURNED)
    assert "threshold=inf" in estimator.booster_.model_to_string()
    assert_conforms(estimator, np.vstack([values, [[1e305], [np.inf]]]), sample=values)


@pytest.mark.parametrize("as_given", [np.asarray, pd.DataFrame], ids=["array", "frame"])
def test_large_ids_are_float32_in_an_array_and_exact_in_a_frame(as_given):
    ids = as_given(NUMERIC[["id"]])
    assert_conforms(lgbm(num_leaves=40).fit(ids, AMOUNT), ids)


def test_codes_in_an_array_may_be_fractions_negative_or_huge():
    codes = np.column_stack([MIXED["select"].cat.codes * 9, MIXED["price"]])
    estimator = lgbm().fit(codes, AMOUNT, categorical_feature=[0])
    odd = [(code, 20) for code in (-1, -0.5, 0.5, 8.99999999999, 18.9, 999, 2**31, 1e30, np.nan)]
    assert_conforms(estimator, np.vstack([codes, odd]))


@pytest.mark.parametrize("sample", [None, AS_TEXT], ids=["no sample", "plain columns"])
def test_categories_are_found_without_category_columns(sample):
    names = {"Seen At": "Seen_At"} if sample is None else {}
    frame = MIXED.assign(constant=pd.Categorical(["same"] * 300))
    estimator = lgbm().fit(frame, AMOUNT)
    model = insitu.compile(estimator, None if sample is None else sample.assign(constant="same"))
    plain = AS_TEXT.assign(constant="same").rename(columns=names)
    assert_close(model.predict(plain)["prediction"], estimator.predict(frame))
    assert model.verify(plain).ok


def test_ordered_categories_are_split_as_numbers_and_need_the_sample():
    frame = MIXED.assign(plan=MIXED["plan"].cat.as_ordered())
    estimator = lgbm().fit(frame, AMOUNT)
    assert_conforms(estimator, frame)
    with pytest.raises(UnsupportedError, match=r"which of its columns were categories.*`sample`"):
        insitu.compile(estimator)


def test_stopping_a_prediction_early_is_refused():
    with pytest.raises(UnsupportedError, match="pred_early_stop"):
        insitu.compile(lgbm(True, pred_early_stop=True).fit(NUMERIC, CHURNED))
