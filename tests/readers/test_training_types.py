"""Answers that depend on the types of the training columns: narrow integers, float32 and sparse rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMRegressor
from scipy.sparse import csr_matrix
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from xgboost import XGBRegressor

import insitu
from insitu.errors import ModelFileError, UnsupportedError
from tests.conformance import assert_conforms

RANDOM = np.random.default_rng(0)
NUMBERS = np.c_[RANDOM.normal(-119, 2, 2000).round(2), RANDOM.integers(1, 53, 2000), RANDOM.gamma(2, 2, 2000)]
TARGET = np.sin(NUMBERS).sum(axis=1)
FLAGS = np.eye(6)[RANDOM.integers(6, size=2000)]


def test_booleans_add_up_to_true():
    rows = pd.DataFrame({"age": [70, 70, 20, 20], "hours": [60, 10, 60, 10]})
    step = FunctionTransformer(lambda d: (d["age"] > 60) + (d["hours"] > 55)).fit(rows)
    (answers,) = assert_conforms(step, rows).predict(rows).values()
    assert answers.tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32"])
@pytest.mark.parametrize(
    "function", [lambda x: x * x, lambda x: x**3, lambda x: x + x - 100, lambda x: abs(-x)]
)
def test_narrow_integers_wrap_around(dtype, function):
    limits = np.iinfo(dtype)
    rows = np.r_[limits.min, limits.max, RANDOM.integers(limits.min, limits.max, 200)].astype(dtype)[:, None]
    model = insitu.compile(FunctionTransformer(function).fit(rows), rows)
    assert (model.predict(rows)["x0"] == function(rows)[:, 0]).all() and model.verify(rows)


def test_a_row_that_overflows_64_bits_gets_no_score():
    rows = np.arange(10)[:, None]
    model = insitu.compile(FunctionTransformer(lambda x: x * x).fit(rows), rows)
    np.testing.assert_array_equal(model.predict(np.array([[2**31], [2**32]]))["x0"], [2**62, np.nan])


def test_every_row_of_the_sample_is_checked(monkeypatch):
    scaler, transform = StandardScaler().fit(NUMBERS), StandardScaler.transform
    monkeypatch.setattr(
        StandardScaler, "transform", lambda self, x: transform(self, x) + (x == NUMBERS[3, 2])
    )
    with pytest.raises(UnsupportedError, match="on 1 of 2,000 rows"):
        insitu.compile(scaler, NUMBERS)


@pytest.mark.parametrize(
    ("scaler", "trees"),
    [
        (StandardScaler(), HistGradientBoostingRegressor(max_iter=10)),
        (StandardScaler(), LGBMRegressor(n_estimators=10, verbose=-1)),
        (StandardScaler(), XGBRegressor(n_estimators=10)),
        (MinMaxScaler(), RandomForestRegressor(2, max_depth=5)),
    ],
)
@pytest.mark.slow
def test_trees_after_a_float32_scaler_ask_for_a_sample(scaler, trees):
    pipeline, narrow = make_pipeline(scaler, trees), NUMBERS.astype(np.float32)
    assert insitu.compile(pipeline.fit(NUMBERS, TARGET)).verify(NUMBERS)
    with pytest.raises(UnsupportedError, match="fitted on float32"):
        insitu.compile(pipeline.fit(narrow, TARGET))
    assert insitu.compile(pipeline, narrow[:5]).verify(narrow)


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_xgboost_trained_on_sparse_rows_asks_to_be_told_so(method, tmp_path):
    dense = np.c_[FLAGS, NUMBERS[:, 2]]
    booster = XGBRegressor(n_estimators=5, tree_method=method).fit(csr_matrix(dense), dense @ np.arange(7))
    booster.save_model(tmp_path / "model.json")
    for source in (booster, tmp_path / "model.json"):
        for sample in (None, dense):
            with pytest.raises(UnsupportedError, match=r"sparse matrix.*missing=0"):
                insitu.compile(source, sample)
    expected = booster.predict(csr_matrix(dense))
    for model in (insitu.compile(booster, csr_matrix(dense)), insitu.compile(booster.set_params(missing=0))):
        np.testing.assert_allclose(model.predict(dense)["prediction"], expected, rtol=1e-5)


def test_xgboost_trained_on_flags_with_gaps_is_not_taken_for_sparse():
    gappy = np.where(FLAGS, 1, np.nan)
    assert insitu.compile(XGBRegressor(n_estimators=5).fit(gappy, FLAGS @ np.arange(6)), gappy).verify(gappy)


@pytest.mark.parametrize("booster", [LGBMRegressor(verbose=-1), XGBRegressor(enable_categorical=True)])
def test_category_ids_past_a_doubles_digits_are_refused_by_column(booster):
    rows = pd.DataFrame({"shop": pd.Categorical(2**60 + FLAGS.argmax(axis=1))})
    with pytest.raises(UnsupportedError, match=r"'shop'.*2\^53"):
        insitu.compile(booster.set_params(n_estimators=2).fit(rows, TARGET), rows)


def test_a_pickle_from_another_release_names_both(tmp_path, monkeypatch):
    scaler, path = StandardScaler().fit(NUMBERS), tmp_path / "model.pkl"
    monkeypatch.setattr(sklearn.base, "__version__", "1.0.2")
    whole = pickle.dumps(scaler)
    del scaler.with_mean
    path.write_bytes(pickle.dumps(scaler))
    monkeypatch.undo()
    with pytest.raises(
        ModelFileError, match=rf"scikit-learn 1\.0\.2, and {sklearn.__version__} is installed"
    ):
        insitu.compile(path, trust=True)
    path.write_bytes(whole)
    with pytest.warns(UserWarning, match=rf"1\.0\.2.*{sklearn.__version__}"):
        assert insitu.compile(path, trust=True).verify(NUMBERS)


@pytest.mark.parametrize("labels", [np.arange(2000) % 3, TARGET > 0])
def test_predict_gives_labels_in_their_own_type(labels):
    model = insitu.compile(RidgeClassifier().fit(NUMBERS, labels))
    assert model.predict(NUMBERS)["prediction"].dtype == labels.dtype
    assert model.predict(np.full((1, 3), np.nan))["prediction"].tolist() == [None]
