"""The models that are timed: each is scaling and one-hot encoding, then one estimator."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier as Boosting
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.ensemble import RandomForestClassifier as Forest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from benchmarks.scoring.data import HELD_OUT, training_data


@dataclass(frozen=True)
class Case:
    model: str
    data: str
    build: Callable
    family: str = "trees"

    @property
    def name(self):
        return f"{self.data}/{self.model}"

    @property
    def held_out(self):
        return self.data in HELD_OUT

    def fit(self):
        features, target = training_data(self.data)
        numbers = list(features.select_dtypes("number").columns)
        levels = [name for name in features.columns if name not in numbers]
        steps = [(StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), levels)]
        prepare = make_column_transformer(*(step for step in steps if step[1]), sparse_threshold=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return make_pipeline(prepare, self.build()).fit(features, target)


def _xgboost(trees):
    return XGBClassifier(n_estimators=trees, max_depth=6, learning_rate=10 / trees)


def _lightgbm(kind, trees):
    return kind(n_estimators=trees, max_depth=6, learning_rate=10 / trees, verbose=-1)


def _catboost(trees):
    return CatBoostClassifier(iterations=trees, depth=6, verbose=False, allow_writing_files=False)


def _mlp():
    return MLPClassifier((32, 16), max_iter=20, random_state=0)


CASES = (
    Case("forest-100x3", "telco", lambda: Forest(100, max_depth=3, random_state=0)),
    Case("forest-50x10", "adult", lambda: Forest(50, max_depth=10, random_state=0)),
    Case("forest-50x6", "coast", lambda: Forest(50, max_depth=6, random_state=0)),
    Case("forest-100x4", "housing", lambda: RandomForestRegressor(max_depth=4, random_state=0)),
    Case("boosting-100x6", "housing", lambda: GradientBoostingRegressor(max_depth=6, random_state=0)),
    Case("boosting-30x3", "coast", lambda: Boosting(n_estimators=30, random_state=0)),
    Case("xgboost-100x6", "adult", lambda: _xgboost(100)),
    Case("lightgbm-100x6", "housing", lambda: _lightgbm(LGBMRegressor, 100)),
    Case("catboost-100x6", "adult", lambda: _catboost(100)),
    Case("logistic", "adult", lambda: LogisticRegression(max_iter=300), "linear"),
    Case("linear", "housing", LinearRegression, "linear"),
    Case("mlp-32x16", "coast", _mlp, "linear"),
    Case("xgboost-1000x6", "adult", lambda: _xgboost(1000), "large"),
    Case("lightgbm-1000x6", "housing", lambda: _lightgbm(LGBMRegressor, 1000), "large"),
    Case("catboost-1000x6", "adult", lambda: _catboost(1000), "large"),
    Case("forest-100-grown", "adult", lambda: Forest(random_state=0), "large"),
    Case("forest-100x6", "bank", lambda: Forest(100, max_depth=6, random_state=0)),
    Case("xgboost-100x6", "bank", lambda: _xgboost(100)),
    Case("boosting-100x3", "census", lambda: Boosting(random_state=0)),
    Case("lightgbm-100x6", "census", lambda: _lightgbm(LGBMClassifier, 100)),
    Case("logistic", "bank", lambda: LogisticRegression(max_iter=300), "linear"),
    Case("xgboost-100x6", "flights", lambda: _xgboost(100)),
    Case("boosting-100x3", "ames", lambda: GradientBoostingRegressor(random_state=0)),
    Case("forest-100x4", "walmart", lambda: RandomForestRegressor(max_depth=4, random_state=0)),
    Case("lightgbm-100x6", "retail", lambda: _lightgbm(LGBMClassifier, 100)),
    Case("forest-100x3", "titanic", lambda: Forest(100, max_depth=3, random_state=0)),
)
