"""The original library's answers, in the shape of a model's outputs."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np

from insitu.errors import InsituError
from insitu.frames import Table, as_pandas, is_gap, take_rows
from insitu.ir import Graph
from insitu.ir.evaluate import Values
from insitu.readers.outputs import Method
from insitu.readers.packages.formulas import RESULTS, formula_answers
from insitu.readers.packages.torch_networks import network_answers
from insitu.readers.sklearn import library_answers
from insitu.readers.sklearn.fitted import PIPELINES, pipeline_steps
from insitu.readers.step import class_key
from insitu.readers.values import Answers

# Each costs a call to the library, which takes milliseconds even for one row.
_REFUSED_ROWS_CHECKED = 25


@dataclass(frozen=True)
class Library:
    """A fitted estimator, the columns that it was fitted on, and where it gives each output."""

    estimator: Any
    columns: list[str]
    methods: dict[str, Method]
    prepare: Callable[[Any], Any] | None = None

    def answers(self, data: Any, graph: Graph, problems: Values) -> dict[str, Values] | None:
        """None where the estimator has no methods to ask. Rows that it refuses have missing answers.

        `problems` marks the rows that the graph expects it to refuse; some of them are tried one by one.
        """
        batches = []
        if len(accepted := np.flatnonzero(problems == 0)):
            data, answers = self._on_accepted(data, accepted)
            if answers is None:
                return None
            batches.append((accepted, answers))
        for row in np.flatnonzero(problems)[:_REFUSED_ROWS_CHECKED, None]:
            with suppress(Exception):  # Refusing the row is the right answer.
                batches.append((row, self._call(take_rows(data, row)) or {}))
        labelled = {output.name for output in graph.outputs if output.labels is not None}
        return _merged(batches, list(self.methods), labelled, len(problems))

    def _on_accepted(self, data: Any, rows: Values) -> tuple[Any, dict[str, Values] | None]:
        """The data in a form that the library takes, and its answers for these rows."""
        try:
            return data, self._call(take_rows(data, rows))
        except InsituError:
            raise
        except Exception as error:
            # Older releases, and steps written for pandas, take no polars or Arrow table.
            if find_spec("pandas") and type(converted := as_pandas(data)) is not type(data):
                return self._on_accepted(converted, rows)
            raise InsituError(
                f"{type(self.estimator).__name__} raised an error on these rows: {error}\n"
                "Pass the data with the columns and types that it was fitted on."
            ) from error

    def _call(self, data: Any) -> dict[str, Values] | None:
        table = Table(data)
        if table.is_frame and table.names != self.columns and set(self.columns) <= set(table.names):
            data = nw.from_native(data).select(self.columns).to_native()
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            rows = self.prepare(data) if self.prepare else data
            callers = _answers(self.estimator, rows)
            if callers is None:
                return None
            wanted = {method.name for method in self.methods.values()}
            results = {name: call() for name, call in callers.items() if name in wanted}
        return {
            name: way.pick(results[way.name]) for name, way in self.methods.items() if way.name in results
        }


def _answers(estimator: Any, rows: Any) -> Answers | None:
    if class_key(estimator) in RESULTS:
        return formula_answers(estimator, rows)
    last = estimator.steps[-1][1] if class_key(estimator) in PIPELINES else estimator
    if class_key(last) != "torch.Module":
        return library_answers(estimator, rows)
    # A network has no `predict`, so a pipeline that ends in one has none either.
    for _, transformer in pipeline_steps(estimator)[:-1] if last is not estimator else ():
        rows = transformer.transform(rows)
    return network_answers(last, rows)


def _merged(
    batches: list[tuple[Values, dict[str, Values]]], names: list[str], labelled: set[str], rows: int
) -> dict[str, Values]:
    merged: dict[str, Values] = {}
    for positions, answers in batches:
        for name, values in answers.items():
            objects = [None if is_gap(value) else value for value in values.tolist()]
            merged.setdefault(name, np.full(rows, None))[positions] = objects
    return {
        name: values
        if name in labelled or any(isinstance(v, str) for v in values)
        else values.astype(np.float64)
        for name, values in (merged or {name: np.full(rows, None) for name in names}).items()
    }
