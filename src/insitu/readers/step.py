"""A reader's view of the pipeline: where it is, how to read the steps inside, and how to refuse."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, TypeVar

import numpy as np

from insitu.errors import UnsupportedError
from insitu.frames import Table
from insitu.ir import Check, Label, Node, op
from insitu.ir.graph import CheckKind, input_names
from insitu.readers.releases import TESTED, is_tested
from insitu.readers.values import Frame, Prediction

Transformer = Callable[[Any, Frame, "Step"], Frame]
Predictor = Callable[[Any, Frame, "Step"], Prediction]
Reader = TypeVar("Reader")
Result = TypeVar("Result")

# The classes of these libraries are read by their readers, and never traced.
ESTIMATOR_LIBRARIES = frozenset(TESTED)
_TRAINING_METHODS = {
    "__init__",
    "__repr__",
    "fit",
    "partial_fit",
    "fit_transform",
    "get_params",
    "set_params",
    "score",
}

_USER_TRANSFORMERS: dict[type, Transformer] = {}
_USER_PREDICTORS: dict[type, Predictor] = {}


def register_transformer(estimator_class: type) -> Callable[[Transformer], Transformer]:
    """Decorate a function `(transformer, frame, step) -> Frame` to make it that class's reader."""
    return _registrar(_USER_TRANSFORMERS, estimator_class)


def register_predictor(estimator_class: type) -> Callable[[Predictor], Predictor]:
    """Decorate a function `(estimator, frame, step) -> Prediction` to make it that class's reader."""
    return _registrar(_USER_PREDICTORS, estimator_class)


def _registrar(table: dict[type, Reader], estimator_class: type) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        table[estimator_class] = reader
        return reader

    return register


def each_or_refuse(readings: Iterable[Callable[[], Result]]) -> list[Result]:
    """Reads steps that do not depend on each other. A refusal names every one that has no SQL."""
    results, refusals = [], []
    for read in readings:
        try:
            results.append(read())
        except UnsupportedError as refusal:
            refusals.append(refusal)
    if refusals:
        raise UnsupportedError("\n".join(map(str, refusals))) from refusals[0].__cause__
    return results


def class_key(estimator: object) -> str:
    """Returns a name such as "sklearn.StandardScaler".

    A subclass has its own key, since it may predict otherwise, unless it changes only how it is fitted.
    All of PyTorch's networks share one key.
    """
    own = type(estimator)
    if any((_library_of(cls), cls.__name__) == ("torch", "Module") for cls in own.__mro__):
        return "torch.Module"
    at = next((n for n, cls in enumerate(own.__mro__) if _library_of(cls) in ESTIMATOR_LIBRARIES), 0)
    parent = own.__mro__[at]
    changed = {
        name
        for cls in own.__mro__[:at]
        for name, member in vars(cls).items()
        if hasattr(parent, name)
        and (inspect.isfunction(member) or isinstance(member, property | staticmethod))
    }
    is_same = hasattr(parent, "fit") and changed <= _TRAINING_METHODS
    return f"{_library_of(parent)}.{parent.__name__}" if is_same else f"{_library_of(own)}.{own.__name__}"


def _library_of(estimator_class: type) -> str:
    return estimator_class.__module__.partition(".")[0]


@dataclass
class Reading:
    """What all the steps of one model share."""

    transformers: Mapping[str, Transformer]
    predictors: Mapping[str, Predictor]
    check_fitted: Callable[[Any, "Step"], None]
    own_transformer: Transformer
    sample: Any = None
    # The sample, with the names that the model has for its columns.
    table: Table | None = None
    checks: list[Check] = field(default_factory=list)
    classes: set[type] = field(default_factory=set)
    # Columns that a booster takes as categories, which it tells by their type.
    category_columns: set[str] = field(default_factory=set)
    # By column, the levels that an encoder found too rare for a column of their own.
    rare_levels: dict[str, set[Label]] = field(default_factory=dict)
    # By column, made-up texts that traced code can read, such as dates in its format.
    examples: dict[str, list[str]] = field(default_factory=dict)
    prepared: Frame | None = None
    float32: bool = False
    # A scaler kept what it learned in float32, as it does for float32 columns alone.
    fitted_on_float32: bool = False
    # A sparse step kept zeros as entries, which XGBoost does not take for missing.
    stored_zeros: bool = False

    def transformer_for(self, estimator: object) -> Transformer | None:
        key = class_key(estimator)
        is_own = hasattr(estimator, "transform") and key.partition(".")[0] not in ESTIMATOR_LIBRARIES
        traced = self.own_transformer if is_own else None
        return _USER_TRANSFORMERS.get(type(estimator)) or self.transformers.get(key, traced)

    def predictor_for(self, estimator: object) -> Predictor | None:
        return _USER_PREDICTORS.get(type(estimator)) or self.predictors.get(class_key(estimator))

    @property
    def is_tested(self) -> bool:
        """Whether insitu's own tests cover every reader that was used, with the release that is installed."""
        if self.classes & {*_USER_TRANSFORMERS, *_USER_PREDICTORS}:
            return False
        return all(map(is_tested, TESTED.keys() & map(_library_of, self.classes)))


@dataclass(frozen=True)
class Step:
    reading: Reading
    path: tuple[str, ...] = ()
    class_name: str = ""
    only_when: Node | None = None

    def transform(self, estimator: Any, frame: Frame, name: str | None = None) -> Frame:
        """Read a transformer inside this step."""
        inner = self.entered(estimator, name)
        if (reader := self.reading.transformer_for(estimator)) is None:
            raise inner.no_reader(estimator)
        self.reading.check_fitted(estimator, inner)
        return reader(estimator, frame, inner)

    def predict(self, estimator: Any, frame: Frame, name: str | None = None) -> Prediction:
        """Read a predictor inside this step."""
        inner = self.entered(estimator, name)
        if (reader := self.reading.predictor_for(estimator)) is None:
            raise inner.no_reader(estimator)
        self.reading.check_fitted(estimator, inner)
        self.reading.prepared = frame
        return reader(estimator, frame, inner)

    def refuse(self, cause: str, remedy: str) -> NoReturn:
        raise self._refusal(cause, remedy)

    def _refusal(self, cause: str, remedy: str) -> UnsupportedError:
        place = f"step '{' > '.join(self.path)}' ({self.class_name})" if self.path else self.class_name
        return UnsupportedError(f"Cannot compile {place}: {cause}. {remedy}.")

    def reject(self, condition: Node, kind: CheckKind) -> None:
        """Give no score to rows where `condition` holds, because the library would raise an error."""
        columns = tuple(input_names([condition]))
        if self.only_when is not None:
            condition = op("and", self.only_when, condition)
        self.reading.checks.append(Check(condition, kind, columns))

    def reject_missing(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.reject(op("is_missing", node), "null")

    def reject_infinite(self, nodes: Iterable[Node]) -> None:
        largest = float(np.finfo(np.float64).max)
        for node in nodes:
            self.reject(op("outside", node, -largest, largest), "range")

    def computes_in_float32(self) -> None:
        """Say that the library's own arithmetic is float32 here, so that its answer holds to 1e-5 only."""
        self.reading.float32 = True

    def entered(self, estimator: object, name: str | None) -> "Step":
        path = self.path if name is None else (*self.path, name)
        if len(path) > 50:
            self.refuse("its steps are nested more than 50 deep", "Flatten the pipeline")
        self.reading.classes.add(type(estimator))
        return replace(self, path=path, class_name=type(estimator).__name__)

    def no_reader(self, estimator: object) -> UnsupportedError:
        decorator = "register_predictor" if hasattr(estimator, "predict") else "register_transformer"
        return self._refusal(
            f"insitu has no exact SQL for this class of `{_library_of(type(estimator))}`",
            "Use a step from the table in docs/models.md, "
            f"write a reader for it with insitu.readers.{decorator}, or score it with `runtime: python`",
        )
