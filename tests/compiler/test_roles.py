"""Each output says what it means, in a new model and in a file of any format."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.cluster import KMeans
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor, RidgeClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBRegressor

import insitu
from insitu.ir import by_target
from insitu.ir.types import node_types
from insitu.readers.whole_model import read_model

SAVED = Path(__file__).parent / "saved"
X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=["prediction", "score"])
TWO, THREE = np.arange(90) % 2, np.arange(90) % 3


def roles(model):
    return [
        (each.name, each.role, each.target, each.quantile) for each in model.outputs + model.graph.margins
    ]


@pytest.mark.parametrize(
    ("estimator", "y", "counts"),
    [
        (LinearRegression(), np.c_[TWO, THREE], [(0, 0, 1), (0, 0, 1)]),
        (LogisticRegression(), TWO, [(1, 0, 1)]),
        (RidgeClassifier(), THREE, [(0, 3, 3)]),
        (MultiOutputClassifier(LogisticRegression()), np.c_[THREE, TWO], [(3, 0, 3), (1, 0, 1)]),
        (KMeans(2, random_state=0), None, [(0, 0, 2)]),
        (IsolationForest(n_estimators=2, random_state=0), None, [(0, 1, 1)]),
        (StandardScaler(), None, []),
    ],
)
def test_usual_models_have_roles_and_stay_in_format_1(estimator, y, counts):
    model = insitu.compile(estimator.fit(X, y))
    targets = by_target(model.outputs, model.graph.margins)
    assert [(len(t.probabilities), len(t.scores), len(t.margins)) for t in targets] == counts
    assert json.loads(model.to_json())["format"] == 1
    assert roles(insitu.Model.from_json(model.to_json())) == roles(model)


def cat(loss):
    return CatBoostRegressor(loss_function=loss, iterations=2, verbose=0, allow_writing_files=False)


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (make_pipeline(StandardScaler(), QuantileRegressor(quantile=0.8)), {"prediction": 0.8}),
        (GradientBoostingRegressor(loss="quantile", alpha=0.3, n_estimators=2), {"prediction": 0.3}),
        (GradientBoostingRegressor(loss="huber", n_estimators=2), {"prediction": None}),
        (HistGradientBoostingRegressor(loss="quantile", quantile=0.1, max_iter=2), {"prediction": 0.1}),
        (LGBMRegressor(objective="quantile", alpha=0.2, n_estimators=2, verbose=-1), {"prediction": 0.2}),
        (cat("Quantile"), {"prediction": 0.5}),
        (cat("MultiQuantile:alpha=0.025,0.8"), {"prediction_q2_5": 0.025, "prediction_q80": 0.8}),
        (
            XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9], n_estimators=2),
            {"prediction_q10": 0.1, "prediction_q90": 0.9},
        ),
    ],
)
def test_a_quantile_model_keeps_its_levels(estimator, expected):
    model = insitu.compile(estimator.fit(X, X.sum(axis=1)), X)
    loaded = insitu.Model.from_json(model.to_json())
    assert {output.name: output.quantile for output in loaded.outputs} == expected
    assert roles(loaded) == roles(model)
    targets = by_target(loaded.outputs, loaded.graph.margins)
    assert [(each.prediction.target, len(each.margins)) for each in targets] == [(0, 1)] * len(expected)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_stored_file_gets_roles_and_is_written_back_unchanged(number):
    text = (SAVED / f"format_{number}.json").read_text()
    model = insitu.Model.from_json(text)
    assert model.outputs[0].role == "prediction"
    assert all(output.role != "value" for output in model.outputs + model.graph.margins)
    assert [output.quantile for output in model.outputs if output.quantile] == [0.1, 0.9] * (number == 3)
    assert model.to_json() == text


def test_each_node_has_a_type():
    def derived(d):
        moved, days = d.seen + pd.Timedelta(days=1), (d.seen - pd.Timestamp(0)).dt.days
        return pd.DataFrame({"moved": moved, "days": days, "late": days > 9, "name": d.name.str.upper()})

    rows = pd.DataFrame({"seen": pd.date_range("2024-01-01", periods=9), "name": "a"})
    graph = read_model(FunctionTransformer(derived).fit(rows), rows).graph
    types = node_types(graph)
    assert [types[output.node] for output in graph.outputs] == ["time", "number", "boolean", "text"]
    model = insitu.compile(LogisticRegression().fit(X, TWO == 1))
    assert "prediction (boolean), probability (number)" in repr(model)
