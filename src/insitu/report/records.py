"""Reads the history and the log of reasons back."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from insitu.explain.shown_values import shown_sql
from insitu.ir.evaluate import Values
from insitu.model import Model
from insitu.model.columns import input_readers
from insitu.model.plan import planned_inputs
from insitu.report.tables import ModelTables
from insitu.sql.key_values import equals_sql
from insitu.sql.reading import FAMILIES
from insitu.training.input_table import InputTable

# Every driver returns these as they are. Other values are read as text.
_PLAIN_FAMILIES = ("small_integer", "integer", "number", "boolean")


def recorded_inputs(history: InputTable, model: Model) -> dict[str, str]:
    """Returns SQL for each input as the model reads it. An input that was never recorded is NULL."""
    dialect, found = history.dialect, {}
    names, readers = input_readers(model.graph, model.profile, dialect)
    for each in planned_inputs(model.graph, names):
        reader = readers[each.reader]
        # An input that is also a key or kept is under its own name.
        columns = history.with_retyped(each.recorded_as) or history.with_retyped(each.name)
        reads = [
            reader[history.family_of(column)].format(history.column(column))
            for column in columns
            if history.family_of(column) in reader
        ]
        nothing = dialect("to_text" if each.kind == "text" else "to_double", "NULL")
        found[each.name] = f"COALESCE({', '.join([*reads, nothing])})" if reads else nothing
    return found


class RecordedInputs(NamedTuple):
    """One row's inputs: as `columns` for the evaluator, as a reason has them `shown`, and `whole`."""

    columns: dict[str, Values]
    shown: dict[str, str]
    whole: dict[str, str | float | None]


class KeyRecord:
    """One key's rows in a table that only grows. A row's moment is a number that orders and finds it."""

    def __init__(self, tables: ModelTables, node: str, key: Mapping[str, str], time: str) -> None:
        self.table = table = InputTable(tables.warehouse, f"{tables.name}__{node}", tables.relation(node))
        table.require(key, "which is in the model's key", "Run `dbt build` first.")
        self._time, self._dialect = table.column(time), table.dialect
        self._moment = table.dialect("instant", self._time)
        self.conditions = [
            equals_sql(table.column(name), table.family_of(name), value, table.dialect)
            for name, value in key.items()
        ]

    def in_force(self, at: datetime | None) -> int | None:
        """Returns the moment of the last row up to a time in UTC."""
        moment = self._aggregate(f"MAX({self._moment})", *self._up_to(at))
        return None if moment is None else int(moment)

    def first(self) -> int | None:
        moment = self._aggregate(f"MIN({self._moment})")
        return None if moment is None else int(moment)

    def latest(self, column: str, at: datetime | None) -> Any:
        """Returns the latest value of a column of times among the rows up to a time, as text, or None."""
        return self._aggregate(f"MAX({self.table.text(column)})", *self._up_to(at))

    def time_of(self, moment: int) -> datetime:
        [text] = self._fetch([self._dialect("to_text", self._time)], f"{self._moment} = {moment}")
        return datetime.fromisoformat(text).replace(tzinfo=UTC)

    def row(self, moment: int) -> dict[str, Any]:
        """Returns a row's values by column, where `plan__text` counts as `plan`."""
        table, found = self.table, dict[str, Any]()
        read = [
            table.column(name) if table.family_of(name) in _PLAIN_FAMILIES else table.text(name)
            for name in table.columns
        ]
        for column, value in zip(table.columns, self._fetch(read, f"{self._moment} = {moment}"), strict=True):
            stem, _, family = column.rpartition("__")
            name = (table.find(stem) if family in FAMILIES else None) or column
            found[name] = found.get(name) if value is None else value
        return found

    def inputs(self, model: Model, moment: int) -> RecordedInputs:
        read, found = recorded_inputs(self.table, model), RecordedInputs({}, {}, {})
        shown = [shown_sql(read[column.name], column.kind, self._dialect) for column in model.inputs]
        values = self._fetch([*read.values(), *shown, "1"], f"{self._moment} = {moment}")
        for column, value, text in zip(model.inputs, values, values[len(read) :], strict=False):
            found.columns[column.name] = np.array([value], dtype=object if column.kind == "text" else float)
            found.shown[column.name] = text
            is_plain = value is None or column.kind in ("number", "text")
            found.whole[column.name] = value if is_plain else text
        return found

    def _up_to(self, at: datetime | None) -> list[str]:
        if at is None:
            return []
        # The time is written as it was when it was recorded, so the session's zone has no effect.
        limit = self._dialect("to_timestamp", self._dialect.text(str(at.replace(tzinfo=None))))
        return [f"{self._time} <= {limit}"]

    def _aggregate(self, sql: str, *conditions: str) -> Any:
        # ClickHouse gives 0, not NULL, for no rows.
        count, value = self._fetch(["COUNT(*)", sql], *conditions)
        return value if count else None

    def _fetch(self, expressions: list[str], *conditions: str) -> list[Any]:
        listed = (f"{sql} AS insitu_{number}" for number, sql in enumerate(expressions))
        where = " AND ".join([*self.conditions, *conditions])
        rows = self.table.connection.fetch(f"{self.table.selecting([], *listed)} WHERE {where} LIMIT 1")
        return list(rows.to_pylist()[0].values())
