"""The models that insitu chooses among.

Each is written as an estimator file, and built by running that file. So the file that `insitu eject` writes
is the very model that won.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from insitu.training.estimator import Code, build_estimator
from insitu.training.settings import HoldoutRule, Recipe

_MODELS = {
    ("linear", "classification"): "LogisticRegression",
    ("linear", "regression"): "Ridge",
    ("trees", "classification"): "HistGradientBoostingClassifier",
    ("trees", "regression"): "HistGradientBoostingRegressor",
}
_SETTINGS = (
    *("C", "alpha", "max_iter", "learning_rate", "max_leaf_nodes"),
    *("min_samples_leaf", "max_features", "l2_regularization"),
)
_LOGS = {"log": "func=np.log, inverse_func=np.exp", "log1p": "func=np.log1p, inverse_func=np.expm1"}
_COMMONEST = 'min_frequency=20, max_categories=50, handle_unknown="infrequent_if_exist"'
_IMPUTER = 'SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)'
_ENCODERS = {
    "linear": {
        "CATEGORIES": 'OneHotEncoder(handle_unknown="ignore")',
        "NUMBERS": f"make_pipeline({_IMPUTER}, StandardScaler())",
        "MANY_LEVELS": f"OneHotEncoder({_COMMONEST})",
    },
    "trees": {
        "CATEGORIES": 'OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)',
        "NUMBERS": '"passthrough"',
        "MANY_LEVELS": f"OneHotEncoder({_COMMONEST}, sparse_output=False)",
    },
}
_MODULES = {
    "calibration": ["CalibratedClassifierCV"],
    "compose": ["TransformedTargetRegressor", "make_column_transformer"],
    "ensemble": ["HistGradientBoostingClassifier", "HistGradientBoostingRegressor"],
    "impute": ["SimpleImputer"],
    "linear_model": ["LogisticRegression", "Ridge"],
    "pipeline": ["make_pipeline"],
    "preprocessing": ["OneHotEncoder", "OrdinalEncoder", "StandardScaler"],
}


@dataclass(frozen=True, kw_only=True)
class Problem:
    """The task, and the features by how they are encoded. Of `many_levels`, only the commonest are used."""

    task: str
    numbers: Sequence[str]
    categories: Sequence[str]
    many_levels: Sequence[str]

    @property
    def columns(self) -> list[str]:
        return [*self.categories, *self.numbers, *self.many_levels]


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A family of models with its settings. `log` names the NumPy function that transforms the target."""

    family: Literal["linear", "trees"]
    settings: Mapping[str, float]
    log: str | None = None
    calibrated: bool = False

    @property
    def description(self) -> str:
        settings = self.settings
        if self.family == "trees":
            model = f"{settings['max_iter']} boosted trees of {settings['max_leaf_nodes']} leaves"
        else:
            model = f"linear, penalty {settings.get('alpha') or 1 / settings['C']:g}"
        return model + ", log target" * bool(self.log) + ", calibrated" * self.calibrated

    def build(self, problem: Problem) -> Any:
        recipe = Recipe(key=(), estimator="chosen.py:build", holdout=HoldoutRule())
        return build_estimator(Code(self.source(problem)), recipe)

    def source(self, problem: Problem) -> str:
        """Returns an estimator file. It holds stored values only as literals, so they cannot become code."""
        # The categories come first, so that the trees can name them by position.
        lists = {
            "CATEGORIES": problem.categories,
            "NUMBERS": problem.numbers,
            "MANY_LEVELS": problem.many_levels,
        }
        lists = {name: columns for name, columns in lists.items() if columns}
        encoders = [f"({_ENCODERS[self.family][name]}, {name})" for name in lists]
        settings = [f"{name}={self.settings[name]!r}" for name in _SETTINGS if name in self.settings]
        if self.family == "trees":
            settings += ["categorical_features=list(range(len(CATEGORIES)))"] * bool(problem.categories)
            settings += ["early_stopping=False", "random_state=0"]
        lines = [
            *_call("columns = make_column_transformer", encoders),
            *_call(f"model = {_MODELS[self.family, problem.task]}", settings),
        ]
        if self.log:
            lines.append(f"model = TransformedTargetRegressor(model, {_LOGS[self.log]})")
        whole = "make_pipeline(columns, model)"
        lines.append(
            f"return CalibratedClassifierCV({whole}, ensemble=False)"
            if self.calibrated
            else f"return {whole}"
        )
        function = "\n    ".join(["def build():", *lines])
        constants = [
            "\n".join([f"{name} = [", *(f"    {column!r}," for column in columns), "]"])
            for name, columns in lists.items()
        ]
        return "\n\n".join([_imports(function), *constants, f"\n{function}\n"])


def _imports(function: str) -> str:
    lines = ["import numpy as np"] * ("np." in function)
    for module, names in _MODULES.items():
        if used := [name for name in names if f"{name}(" in function]:
            lines.append(f"from sklearn.{module} import {', '.join(used)}")
    return "\n".join(lines)


def _call(function: str, arguments: Sequence[str]) -> list[str]:
    return [f"{function}(", *(f"    {argument}," for argument in arguments), ")"]
