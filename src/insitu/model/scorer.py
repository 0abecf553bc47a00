"""What every fitted model offers, whether it is compiled to SQL or scored by its library."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from insitu.ir import Column, Graph, Output
from insitu.ir.evaluate import Values
from insitu.ir.graph import Task
from insitu.model.profile import Profile


class Scorer(Protocol):
    """A `Model`, or a model that runs in Python."""

    @property
    def task(self) -> Task: ...

    @property
    def description(self) -> str: ...

    @property
    def version(self) -> str: ...

    @property
    def graph(self) -> Graph:
        """Returns what SQL computes. For a model that runs in Python, that is only its inputs."""

    @property
    def inputs(self) -> tuple[Column, ...]: ...

    @property
    def outputs(self) -> tuple[Output, ...]: ...

    @property
    def profile(self) -> Profile | None: ...

    @property
    def tolerance(self) -> float: ...

    def predict(self, data: Any) -> dict[str, Values]:
        """Returns the outputs by name. A row that the library refuses has none."""

    def with_bounds(self, bounds: Graph) -> "Scorer":
        """Returns the regression with the outputs of a graph that `model.intervals` made."""


def scored_rows(outputs: Sequence[Output], answers: Mapping[str, Values]) -> Values:
    """Marks the rows that have an answer."""
    first = answers[outputs[0].name]
    return np.not_equal(first, np.array(None)) if first.dtype == object else ~np.isnan(first)
