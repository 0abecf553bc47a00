"""The user's function that returns an unfitted estimator, and what can be read from its result."""

import ast
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from insitu.errors import InsituError
from insitu.model.project_code import ProjectCode
from insitu.training.parameters import settings_of
from insitu.training.settings import Recipe


@dataclass(frozen=True)
class Code:
    """The estimator's file. `root` is the project's folder, where that is on this machine."""

    source: str
    root: Path | None = None

    @staticmethod
    def read(root: Path, place: str | None) -> "Code":
        """Reads the file of a setting such as `ml/sales.py:build`. With no estimator, there is no code."""
        if place is None:
            return Code("")
        path = root / place.rpartition(":")[0]
        try:
            return Code(path.read_text("utf-8-sig"), root)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "it is not UTF-8"
            raise InsituError(
                f"Cannot read {path}: {cause}. Write the file, or correct `estimator`."
            ) from None

    @property
    def without_comments(self) -> str:
        return ast.unparse(ast.parse(self.source))


def build_estimator(code: Code, recipe: Recipe) -> Any:
    assert recipe.estimator
    estimator = _use_function(code, recipe.estimator, "estimator", lambda build: build(**recipe.params))
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise InsituError(
            f"{recipe.estimator} returned {estimator!r:.80}. Return an unfitted estimator or pipeline, "
            "such as LinearRegression()."
        )
    return estimator


def load_prepare(code: Code, recipe: Recipe) -> Callable[[Any], Any] | None:
    """Returns the function that `prepare` names, if there is one."""
    return (
        _use_function(code, recipe.prepare, "prepare", lambda function: function) if recipe.prepare else None
    )


def _use_function(code: Code, place: str, key: str, use: Callable[[Any], Any]) -> Any:
    """Runs the user's file, and returns what `use` makes of the function that the setting `key` names."""
    file, _, name = place.rpartition(":")
    project = ProjectCode(code.root, file)
    try:
        with project.running(code.source) as (module, _):
            if not callable(function := getattr(module, name, None)):
                raise InsituError(f"{file} has no function called '{name}'. Add it, or correct `{key}`.")
            return use(function)
    except InsituError:
        raise
    except (Exception, SystemExit) as error:
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == project.path
        ]
        line = f" at line {frames[-1].lineno}" if frames else ""
        raise InsituError(f"{place} failed{line}: {type(error).__name__}: {error}. Correct it.") from None


def fit_failure(recipe: Recipe, error: Exception, remedy: str) -> InsituError:
    """Returns the error to show where the library has raised one of its own."""
    name, cause = recipe.estimator or "The chosen model", str(error).strip().partition("\n")[0]
    return InsituError(f"{name} could not be fitted: {type(error).__name__}: {cause}\n{remedy}")


def named_columns(estimator: Any) -> list[str] | None:
    """Returns the columns that a pipeline picks by name, or None unless it drops all the others."""
    if hasattr(estimator, "steps"):
        return named_columns(estimator.steps[0][1])
    if not hasattr(estimator, "transformers"):
        inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
        return None if inner is None else named_columns(inner)
    chosen = [columns for _, step, columns in estimator.transformers if step != "drop"]
    names = [
        name for columns in chosen for name in (columns if isinstance(columns, list | tuple) else [columns])
    ]
    by_name = estimator.remainder == "drop" and all(isinstance(name, str) for name in names)
    return list(dict.fromkeys(names)) if by_name else None


def is_pipeline(estimator: Any) -> bool:
    """Returns whether anything in the estimator could encode text before the last step sees it."""
    return any(hasattr(part, "steps") for part in (estimator, *settings_of(estimator).values()))


def is_classifier(estimator: Any) -> bool:
    """Returns whether an estimator predicts classes. One without scikit-learn's tags is asked by its name."""
    from sklearn import base

    try:
        return bool(base.is_classifier(estimator))
    except AttributeError:
        return type(estimator).__name__.endswith("Classifier")


def held_by(value: Any, seen: set[int]) -> Iterator[Any]:
    """Yields every estimator that a fitted one holds, at any depth."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, dict):
        parts = list(value.values())
    elif isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        parts = list(value)
    elif hasattr(value, "__dict__") and (hasattr(value, "fit") or hasattr(value, "predict_proba")):
        yield value
        parts = list(vars(value).values())
    else:
        return
    for part in parts:
        yield from held_by(part, seen)
