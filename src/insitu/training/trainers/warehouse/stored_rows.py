"""The training rows as a table of their own, and the aggregates of whatever the compiler computes from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from insitu.errors import InsituError, TooLargeError
from insitu.ir import Check, Column, Const, Graph, Input, Node, Output
from insitu.ir.graph import ColumnKind, input_names
from insitu.model.profile import MIN_SHARED_ROWS
from insitu.sql.dialects import Dialect
from insitu.sql.plan import PROBLEM, RESULT
from insitu.sql.program import Program, lower, staged
from insitu.sql.reading import kind_reader
from insitu.training.dataset import order_and_fingerprint, refuse_bad_weights
from insitu.training.holdout import TRAINED_ON
from insitu.training.input_table import InputTable, as_frame, distinct_names
from insitu.training.rows import TrainingRows
from insitu.training.sampling import columns_read
from insitu.training.scratch import ScratchTables
from insitu.training.settings import Recipe

MOST_LEVELS = 100_000


@dataclass(frozen=True)
class Extent:
    """How many values of a number are not NULL, and the least and greatest of them, which are NaN if none."""

    present: int
    low: float
    high: float


class StoredRows:
    """A copy of the training side, so that a fit's many queries see the same rows and run no view again.

    With a number of `batches`, the rows are dealt into so many, which can be read one at a time.
    """

    def __init__(self, rows: TrainingRows, recipe: Recipe, scratch: ScratchTables, batches: int) -> None:
        source, names = rows.table, distinct_names(columns_read(rows, recipe))
        wanted = f"{source.labelled(recipe.target)} AND {rows.split.side} = {TRAINED_ON}"
        identity = [*filter(source.find, recipe.key), *names]
        batch = [f"ABS(MOD({source.quick_hash(identity)}, {batches})) AS insitu_batch"] * bool(batches)
        relation = scratch.store(f"{source.selecting(names, *batch)} WHERE {wanted}")
        self._batches = batches
        self.table, self.scratch = InputTable(source.connection, source.name, relation), scratch
        self.count, self.target, self.weight = self.table.count(), recipe.target[0], recipe.weight
        self.inputs = tuple(Column(name, self._kind(name)) for name in columns_read(rows, recipe))
        self._level_counts: dict[Node, pd.Series] = {}
        if self.weight:
            refuse_bad_weights(self.table.count_bad_weights(self.weight), self.weight)

    def _kind(self, name: str) -> ColumnKind:
        is_text = self.table.family_of(name) == "text" and name != self.weight
        return "text" if is_text else "time" if self.table.is_time(name) else "number"

    def read(self, name: str, kind: ColumnKind) -> str:
        """Returns a column as scoring reads it."""
        reader = kind_reader(kind, self.table.dialect)
        return reader[self.table.family_of(name)].format(self.table.column(name))

    def computing(self, nodes: Sequence[Node], checks: Sequence[Check] = ()) -> tuple[str, Program]:
        """Returns a SELECT of the nodes as `value_0`, `value_1` and so on, and of `failed_check`."""
        outputs = [Output(f"value_{number}", node) for number, node in enumerate(nodes)]
        program = lower(Graph(self.inputs, (), tuple(checks)).giving(outputs), self.table.dialect)
        reads = {column.name: self.read(column.name, column.kind) for column in program.inputs}
        return program_sql(program, reads, self.table.relation, self.table.dialect, self.scratch), program

    def aggregate(self, nodes: Sequence[Node], *templates: str) -> np.ndarray:
        """Returns a row for each template, such as `AVG({0})`, with its result for each of the nodes."""
        results: list[Any] = []
        step = max(1, self.table.dialect.budget.columns // (2 * len(templates)))
        for start in range(0, len(nodes), step):
            some = nodes[start : start + step]
            calls = (each.format(f"value_{number}") for number in range(len(some)) for each in templates)
            listed = ", ".join(f"{call} AS result_{number}" for number, call in enumerate(calls))
            results += self.table.first_row(f"SELECT {listed} FROM ({self.computing(some)[0]}) AS computed")
        return np.array(results, dtype=np.float64).reshape(len(nodes), len(templates)).T

    def extents(self, nodes: Sequence[Node]) -> list[Extent]:
        counts, lows, highs = self.aggregate(nodes, "COUNT({0})", "MIN({0})", "MAX({0})")
        return list(map(Extent, map(int, counts), lows.tolist(), highs.tolist()))

    def quantiles(self, node: Node, levels: Sequence[float]) -> list[float]:
        """Returns the exact quantiles of a number, as NumPy computes them."""
        calls = (self.table.dialect("quantile", "value_0", str(level)) for level in levels)
        listed = ", ".join(f"{call} AS result_{number}" for number, call in enumerate(calls))
        rows = f"({self.computing([node])[0]}) AS computed WHERE value_0 IS NOT NULL"
        return list(np.array(self.table.first_row(f"SELECT {listed} FROM {rows}"), dtype=np.float64))

    def commonest(self, node: Node) -> Any:
        """Returns the value that most rows have, and the least of those that tie, or NaN if all are NULL."""
        if self.is_text(node):  # Engines sort text by their own rules.
            counts = self.level_counts(node)
            counts = counts[counts.index.notna()]
            return min(counts.index[counts == counts.max()], default=np.nan)
        rows = f"({self.computing([node])[0]}) AS computed WHERE value_0 IS NOT NULL"
        select = f"SELECT value_0, COUNT(*) AS size FROM {rows} GROUP BY value_0 ORDER BY size DESC, value_0"
        return next(iter(self.table.connection.fetch(f"{select} LIMIT 1")[0].to_pylist()), np.nan)

    def level_counts(self, node: Node) -> pd.Series:
        """Returns the number of rows by value, with NaN for NULL."""
        if node not in self._level_counts:
            self._level_counts[node] = self._counts(self.computing([node])[0], "value_0", "COUNT(*)")
        return self._level_counts[node]

    def class_totals(self, weighted: bool) -> pd.Series:
        """Returns the rows or the weight of each class, in the order in which the libraries list classes."""
        weight = self.table.number(self.weight) if self.weight and weighted else "1"
        rows = self.table.selecting([], f"{self.table.column(self.target)} AS label", f"{weight} AS size")
        return self._counts(rows, "label", f"SUM({self.table.dialect('to_double', 'size')})").sort_index()

    def group_counts(self, by: str, by_class: bool) -> pd.DataFrame:
        """Returns the rows of each group that is not NULL, in a column for each class or in just one."""
        names = [by, self.target][: 1 + by_class]
        listed = ", ".join(map(self.table.dialect.identifier, names))
        rows = f"({self.table.selecting(names)} WHERE {self.table.present([by])}) AS grouped"
        found = self._fetch_levels(f"SELECT {listed}, COUNT(*) AS size FROM {rows} GROUP BY {listed}")
        return found.pivot_table(2, 0, 1, fill_value=0) if by_class else found.set_index(0)

    def of_group(self, by: str, group: Any) -> InputTable:
        dialect = self.table.dialect
        if isinstance(group, str):
            value, wanted = (
                dialect("exact_text", each) for each in (self.table.text(by), dialect.text(group))
            )
        else:
            value, wanted = self.table.number(by), dialect.number(float(group))
        names = distinct_names(column.name for column in self.inputs)
        relation = self.scratch.store(f"{self.table.selecting(names)} WHERE {value} = {wanted}")
        return InputTable(self.table.connection, self.table.name, relation)

    def _counts(self, rows: str, column: str, total: str) -> pd.Series:
        select = f"SELECT {column}, {total} AS total FROM ({rows}) AS computed GROUP BY {column}"
        found = self._fetch_levels(select)
        return pd.Series(found[1].to_numpy(), found[0].array)

    def _fetch_levels(self, select: str) -> pd.DataFrame:
        """Returns a query's rows, with the columns numbered from 0."""
        found = self.table.connection.fetch(f"{select} LIMIT {MOST_LEVELS + 1}")
        if found.num_rows > MOST_LEVELS:
            raise TooLargeError(
                f"A column has more than {MOST_LEVELS:,} different values, which is too many for levels or "
                "classes. Group them in SQL, or leave the column out."
            )
        return as_frame(found).set_axis(range(found.num_columns), axis=1)

    def is_text(self, node: Node) -> bool:
        return node.gives_text or (isinstance(node, Input) and Column(node.name, "text") in self.inputs)

    def columns_of_common_levels(self) -> list[str]:
        """Returns the encoded columns whose levels are mostly shared by several rows and are no addresses."""
        return [
            name
            for node, counts in self._level_counts.items()
            if 2 * counts[counts < MIN_SHARED_ROWS].sum() <= self.count
            and "@" not in "".join(map(str, counts.index))
            for name in input_names([node])
        ]

    def batches(self) -> Iterator[pd.DataFrame]:
        """Yields all the rows, a batch at a time, in the same order in every run."""
        names = [column.name for column in self.inputs]
        select = self.table.selecting(distinct_names(names))
        for number in range(self._batches):
            batch = as_frame(self.table.read(f"{select} WHERE insitu_batch = {number}", names))
            if len(batch):
                yield batch.take(order_and_fingerprint(batch)[0])

    def refuse_rows_that_fail(self, checks: Sequence[Check]) -> None:
        if checks:
            select, program = self.computing([Const(0.0)], checks)
            self.refuse_failed_checks(f"({select}) AS computed", program)

    def refuse_failed_checks(self, rows: str, program: Program) -> None:
        """Raises an error if the library would, for any of the `rows` that `computing` gave."""
        select = f"SELECT failed_check, COUNT(*) AS size FROM {rows} WHERE failed_check > 0"
        found = self.table.connection.fetch(f"{select} GROUP BY failed_check ORDER BY failed_check LIMIT 1")
        if found.num_rows:
            check, count = program.checks[int(found[0][0].as_py()) - 1], int(found[1][0].as_py())
            remedy = "Add an imputer, or fill it in SQL" if check.kind == "null" else "Correct it in SQL"
            raise InsituError(f"In {count:,} training rows of {self.table.name}, {check.reason}. {remedy}.")


def program_sql(
    program: Program,
    reads: Mapping[str, str],
    relation: str,
    dialect: Dialect,
    scratch: ScratchTables,
    kept: Sequence[str] = (),
) -> str:
    """Returns a SELECT of the `kept` columns and the outputs. `reads` holds the SQL of each input."""
    inputs = [f"{reads[column.name]} AS {alias}" for column, alias in program.inputs.items()]
    listed = ", ".join([*kept, *inputs] or ["1 AS one"])
    source = f"{dialect('step_start')}SELECT {listed} FROM {relation} AS insitu_table"
    clause = staged(source, program.stages, "".join(f"{name}, " for name in kept), scratch.store)
    outputs = [*kept, *(f"{alias} AS {name}" for name, alias in program.outputs.items())]
    return f"{clause}\nSELECT {', '.join(outputs)}, {PROBLEM} AS failed_check FROM {RESULT}"
