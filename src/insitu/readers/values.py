"""What flows between readers: a frame of features into each step, and a prediction out of the last."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from insitu.ir import Label, Node
from insitu.ir.graph import Task

# A library's own methods by name, each ready to be called on some rows.
Answers = dict[str, Callable[[], Any]]


@dataclass(frozen=True)
class Feature:
    """`dtype` is NumPy's name for the type that the library holds here, or "object" or "category".

    Traced code also gives pandas's own type, which tells times from text and lists a column's categories.
    """

    name: str
    node: Node
    dtype: str = "float64"
    pandas_dtype: Any = None


@dataclass(frozen=True)
class Frame:
    """The columns that a step receives, in the form that the library would hand them over.

    `named` is true for a data frame, whose columns can be picked by name, and false for an array.
    `is_column` is true for a series or an array of one dimension.
    """

    features: tuple[Feature, ...]
    named: bool = False
    sparse: bool = False
    is_column: bool = False

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def nodes(self) -> list[Node]:
        return [feature.node for feature in self.features]

    def holding(self, features: Iterable[Feature]) -> "Frame":
        return replace(self, features=tuple(features))

    def map(self, change: Callable[..., Node], *parameters: Iterable[object]) -> "Frame":
        """Change each column alone: `frame.map(lambda x, mean: x - mean, scaler.mean_)`."""
        rows = zip(self.features, *parameters, strict=True)
        return self.holding(replace(feature, node=change(feature.node, *rest)) for feature, *rest in rows)


@dataclass(frozen=True)
class Target:
    """The answers for one target.

    `value` is the number that `predict` gives or, with `labels`, its position among them, from 0.
    `probabilities` has a node per class, also for two classes. `scores` is `decision_function`, or an
    outlier detector's `score_samples`. `margins` are raw scores before any link, which reasons add up to.
    `quantile` is the level that a quantile loss aimed `value` at.
    """

    value: Node
    labels: tuple[Label, ...] | None = None
    probabilities: tuple[Node, ...] = ()
    scores: tuple[Node, ...] = ()
    margins: tuple[Node, ...] = ()
    quantile: float | None = None


@dataclass(frozen=True)
class Prediction:
    task: Task
    targets: tuple[Target, ...]


def regression(
    values: Iterable[Node], margins: Iterable[Node] | None = None, quantiles: Sequence[float] = ()
) -> Prediction:
    values = list(values)
    levels = [float(quantiles[at]) if len(quantiles) == len(values) else None for at in range(len(values))]
    rows = zip(values, values if margins is None else margins, levels, strict=True)
    targets = (Target(value, margins=(margin,), quantile=level) for value, margin, level in rows)
    return Prediction("regression", tuple(targets))


def classification(*targets: Target) -> Prediction:
    return Prediction("classification", targets)
