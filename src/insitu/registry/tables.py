"""Writes records to a table as SQL, and reads them back."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar, get_args, get_origin

from insitu.errors import InsituError
from insitu.registry.records import FORMAT
from insitu.sql.dialects import Dialect
from insitu.warehouse.connection import Connection

Record = TypeVar("Record")

_KINDS: dict[Any, str] = {int: "integer", float: "double", datetime: "timestamp", list: "json", dict: "json"}
_MOST_STATEMENT_BYTES = 4_000_000


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def columns_of(record: Any) -> dict[str, str]:
    """Returns each column's kind: text, json, integer, double or timestamp."""

    def kind(annotation: Any) -> str:
        parts = (annotation, get_origin(annotation), *get_args(annotation))
        return next((_KINDS[part] for part in parts if part in _KINDS), "text")

    return {**{field.name: kind(field.type) for field in fields(record)}, "format_version": "integer"}


def empty_select(record: type, dialect: Dialect) -> str:
    """Returns a SELECT of no rows, which gives a table its columns."""
    columns = (f"{_typed('NULL', kind, dialect)} AS {name}" for name, kind in columns_of(record).items())
    return "SELECT\n  " + ",\n  ".join(columns) + "\nFROM (SELECT 1 AS one) AS no_rows\nWHERE 1 = 0"


@dataclass(frozen=True)
class RecordTable(Generic[Record]):
    """A table of records. `relation` is None while the table is not built, and then it reads as empty."""

    connection: Connection
    relation: str | None
    record: type[Record]

    def read(self, condition: str = "1 = 1") -> list[Record]:
        if self.relation is None:
            return []
        kinds, dialect = columns_of(self.record), self.connection.dialect
        # As text, a time means the same whatever zone the driver or the session is in.
        selected = [dialect("to_text", name) if kinds[name] == "timestamp" else name for name in kinds]
        listed = ", ".join(f"{sql} AS read_{number}" for number, sql in enumerate(selected))
        rows = self.connection.fetch(f"SELECT {listed} FROM {self.relation} WHERE {condition}")
        columns = dict(zip(kinds, (column.to_pylist() for column in rows.columns), strict=True))
        if (found := max(filter(None, columns.pop("format_version")), default=FORMAT)) > FORMAT:
            raise InsituError(
                f"{self.relation} has rows in format {found}, and this insitu reads format {FORMAT}. "
                "Upgrade insitu."
            )
        try:
            parsed = [[_parsed(value, kinds[name]) for value in values] for name, values in columns.items()]
        except ValueError as error:
            raise InsituError(
                f"{self.relation} has a row that was edited or damaged ({error}). Restore the table."
            ) from None
        return [self.record(**dict(zip(columns, row, strict=True))) for row in zip(*parsed, strict=True)]

    def inserts(self, records: Iterable[Record]) -> Iterator[str]:
        """Yields the INSERTs of the records, in as few statements as the engine's size limit allows."""
        room = min(self.connection.dialect.budget.text_bytes, _MOST_STATEMENT_BYTES) - 2_000
        rows: list[str] = []
        used = 0
        for record in records:
            row = f"({', '.join(self._values(record).values())})"
            size = len(row.encode()) + 2
            if rows and used + size > room:
                yield self._insert("VALUES " + ",\n".join(rows))
                rows, used = [], 0
            rows.append(row)
            used += size
        if rows:
            yield self._insert("VALUES " + ",\n".join(rows))

    def numbered_insert(self, record: Record, number: str, unless: str, **computed: str) -> str:
        """Returns an INSERT of a record with the next `number`. It adds nothing if a row meets `unless`."""
        values = self._values(record, {number: "seen.highest + 1", **computed})
        return self._insert(
            f"SELECT {', '.join(values.values())}\nFROM (\n"
            f"  SELECT COALESCE(MAX({number}), 0) AS highest, "
            f"COUNT(CASE WHEN {unless} THEN 1 END) AS clashes\n"
            f"  FROM {self.relation}\n) AS seen\nWHERE seen.clashes = 0"
        )

    def insert_selected(self, record: Record, rows: str, **computed: str) -> str:
        """Returns an INSERT of one record for each row of a SELECT, with its `computed` columns."""
        values = ", ".join(self._values(record, computed).values())
        return self._insert(f"SELECT {values}\nFROM ({rows}) AS selected")

    def write_in_turn(self, statements: Iterable[str]) -> None:
        """Runs the statements once no other writer of this table is at work, where the engine can tell."""
        dialect = self.connection.dialect
        turn = dialect("take_turns", dialect.text(str(self.relation)))
        self.connection.execute(*filter(None, [turn, *statements]))

    def _insert(self, rows: str) -> str:
        return f"INSERT INTO {self.relation} ({', '.join(columns_of(self.record))})\n{rows}"

    def _values(self, record: Record, computed: Mapping[str, str] = {}) -> dict[str, str]:
        given, dialect = {**vars(record), "format_version": FORMAT}, self.connection.dialect
        return {
            name: _typed(computed[name], kind, dialect)
            if name in computed
            else _literal(given[name], kind, dialect)
            for name, kind in columns_of(self.record).items()
        }


def _typed(sql: str, kind: str, dialect: Dialect) -> str:
    return dialect("to_text" if kind == "json" else f"to_{kind}", sql)


def _literal(value: Any, kind: str, dialect: Dialect) -> str:
    if value is None:
        return _typed("NULL", kind, dialect)
    if kind == "timestamp":
        return _typed(dialect.text(value.isoformat(" ", "microseconds")), kind, dialect)
    if kind == "double":
        return dialect.number(value)
    if kind == "integer":
        return str(int(value))
    return dialect.text(json.dumps(value) if kind == "json" else value)


def _parsed(value: Any, kind: str) -> Any:
    if value is None:
        return None
    if kind == "timestamp":
        return datetime.fromisoformat(value).replace(tzinfo=None)
    return json.loads(value) if kind == "json" else int(value) if kind == "integer" else value
