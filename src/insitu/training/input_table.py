"""A warehouse table to read rows from, and its rows as the data frame that an estimator gets."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from insitu.errors import InsituError
from insitu.sql.clauses import hashed
from insitu.sql.reading import FAMILIES, NUMBERS, TIMES, Family, family_of, number_reader, shown_reader
from insitu.sql.row_identity import key_text, row_hash
from insitu.warehouse.connection import Connection

if TYPE_CHECKING:
    import pandas as pd

_FEATURE_FAMILIES = (*NUMBERS, "boolean", "text", "unknown")


class InputTable:
    """A model's input. `name` is the table as `insitu.yml` has it, and `relation` as SQL does."""

    def __init__(self, connection: Connection, name: str, relation: str) -> None:
        self.connection, self.dialect, self.name, self.relation = (
            connection,
            connection.dialect,
            name,
            relation,
        )
        self._types: dict[str, pa.DataType] = {}

    @cached_property
    def _described(self) -> dict[str, pa.Field]:
        """Each column by the name that models use, which is lower case where the engine folds to capitals."""
        schema = self.connection.fetch(f"SELECT * FROM {self.relation} AS insitu_table LIMIT 0").schema
        folds = self.dialect.folds_to_upper_case
        return {
            field.name.lower() if folds and _is_folded(field.name) else field.name: field for field in schema
        }

    @property
    def columns(self) -> list[str]:
        return list(self._described)

    def find(self, name: str) -> str | None:
        """Returns the table's own spelling of a column, which may be asked for in any letter case."""
        if name in self._described:
            return name
        return next((own for own in self._described if own.lower() == name.lower()), None)

    def with_retyped(self, name: str) -> list[str]:
        """Returns a column, and those that a history gained when its type changed, such as `plan__text`."""
        return list(filter(None, map(self.find, [name, *(f"{name}__{family}" for family in FAMILIES)])))

    def require(self, names: Iterable[str], role: str, remedy: str = "Add it there.") -> None:
        """Raises an error that names the first of these columns that the table lacks."""
        for name in names:
            if self.find(name) is None:
                near = get_close_matches(name.lower(), self.columns, 1)
                advice = f"Did you mean '{near[0]}'?" if near else remedy
                raise InsituError(f"{self.name} has no column '{name}', {role}. {advice}")

    def type_of(self, name: str) -> pa.DataType:
        """Returns a column's type. Where the driver does not tell it, one value of the column does."""
        own = self.find(name) or name
        if own not in self._types:
            kind = self._described[own].type
            # ClickHouse sends dates and times as unsigned integers.
            if pa.types.is_null(kind) or kind in (pa.uint16(), pa.uint32()):
                read = (
                    self.column(own) if pa.types.is_null(kind) else self.dialect("to_text", self.column(own))
                )
                value = self.connection.fetch(
                    f"{self.selecting([], read)} WHERE {self.present([own])} LIMIT 1"
                )[0]
                if pa.types.is_null(kind):
                    kind = value.type
                elif not all(text.isdigit() for text in value.to_pylist()):
                    kind = pa.timestamp("us")
            self._types[own] = kind
        return self._types[own]

    def family_of(self, name: str) -> Family:
        return family_of(str(self.type_of(name)))

    def is_time(self, name: str) -> bool:
        return self.family_of(name) in TIMES

    def can_be_feature(self, name: str) -> bool:
        return self.family_of(name) in _FEATURE_FAMILIES

    def column(self, name: str) -> str:
        """Returns a column for use in `selecting`. It is qualified, or ClickHouse would prefer an alias."""
        return f"insitu_table.{self.dialect.identifier(self._described[self.find(name) or name].name)}"

    def text(self, name: str) -> str:
        """Returns a column as the engine prints it."""
        return shown_reader(self.dialect)[self.family_of(name)].format(self.column(name))

    def key_text(self, name: str) -> str:
        """Returns a column as text that is the same on every engine and in every session."""
        return key_text(self.column(name), self.family_of(name), self.dialect)

    def row_hash(self, names: Iterable[str]) -> str:
        return row_hash({name: self.key_text(name) for name in names}, self.dialect)

    def quick_hash(self, names: Iterable[str]) -> str:
        """Returns the engine's own 64-bit hash of some columns, which a new release of it may change."""
        return hashed(map(self.column, distinct_names(names)), self.dialect)

    def number(self, name: str) -> str:
        """Returns a column as a double, which is NULL for NaN and for anything that is no number."""
        no_number = self.dialect("to_double", "NULL")
        return number_reader(self.dialect).get(self.family_of(name), no_number).format(self.column(name))

    def labelled(self, target: Iterable[str]) -> str:
        """Returns the condition that none of these columns is NULL or NaN."""
        values = (self.number(n) if self.family_of(n) == "number" else self.column(n) for n in target)
        return " AND ".join(f"{value} IS NOT NULL" for value in values) or "1 = 1"

    def present(self, names: Iterable[str]) -> str:
        """Returns the condition that none of these columns is NULL."""
        return " AND ".join(f"{self.column(name)} IS NOT NULL" for name in names) or "1 = 1"

    def selecting(self, names: Sequence[str], *further: str) -> str:
        """Returns a SELECT of the columns under the names that the model knows them by, then of `further`.

        Text is cast as scoring casts it, which takes the padding off a fixed-width column.
        """
        read = map(self.as_scored, names)
        named = map("{} AS {}".format, read, map(self.dialect.identifier, names))
        return f"SELECT {', '.join([*named, *further])} FROM {self.relation} AS insitu_table"

    def as_scored(self, name: str) -> str:
        """Returns a column as `selecting` reads it."""
        if self.is_time(name) and pa.types.is_integer(self._described[self.find(name) or name].type):
            return self.dialect("to_timestamp", self.column(name))
        return self.text(name) if self.family_of(name) == "text" else self.column(name)

    def where(self, condition: str) -> "InputTable":
        """Returns the rows that meet a condition, as a table of their own."""
        return InputTable(self.connection, self.name, f"({self.selecting([], '*')} WHERE {condition})")

    def read(self, select: str, names: Sequence[str]) -> pa.Table:
        """Fetches a SELECT of `distinct_names(names)`, as a table that has every one of `names`."""
        rows = self.connection.fetch(select).rename_columns([name.lower() for name in distinct_names(names)])
        return pa.table({name: rows[name.lower()] for name in names})

    def first_row(self, select: str) -> list[Any]:
        return [column[0].as_py() for column in self.connection.fetch(select).columns]

    def count(self, condition: str = "1 = 1") -> int:
        return int(self.first_row(f"{self.selecting([], 'COUNT(*) AS insitu_count')} WHERE {condition}")[0])

    def count_bad_weights(self, name: str) -> int:
        """Returns the number of rows in which a column is NULL, negative, infinite or no number."""
        weight = self.number(name)
        return self.count(f"{weight} IS NULL OR {weight} < 0 OR {weight} = {self.dialect('infinity')}")

    def distinct_counts(self, names: Sequence[str], condition: str = "1 = 1") -> dict[str, int]:
        """Returns how many different values each column has, among the rows that meet the condition."""
        counts = (
            f"COUNT(DISTINCT {self.column(name)}) AS insitu_{number}" for number, name in enumerate(names)
        )
        found = self.first_row(f"{self.selecting([], *counts)} WHERE {condition}")
        return dict(zip(names, map(int, found), strict=True))


def distinct_names(names: Iterable[str]) -> list[str]:
    """Returns each column once, though it may be written in several letter cases."""
    return list({name.lower(): name for name in names}.values())


def as_frame(rows: pa.Table) -> "pd.DataFrame":
    """Returns the rows with values as SQL reads them: decimals and float32 as doubles, and times in UTC."""
    import pandas as pd

    return pd.DataFrame({name: _as_series(rows[name]) for name in rows.column_names}, copy=False)


def _as_series(column: pa.ChunkedArray) -> Any:
    kind, family = column.type, family_of(str(column.type))
    if family == "text":
        series = column.cast(pa.large_string()).to_pandas()
        return series.where(series.notna(), np.nan)
    if pa.types.is_decimal(kind):
        # Through text, which rounds once. Whole numbers are decimals on Snowflake, and may be labels.
        series = column.cast(pa.string()).cast(pa.float64()).to_pandas()
        return series.astype("int64") if kind.scale == 0 and (series.abs() < 2**53).all() else series
    if family in TIMES:  # Arrow holds a time with a zone in UTC, so dropping the zone converts nothing.
        return column.cast(pa.timestamp("us"), safe=False).to_pandas()
    if family not in _FEATURE_FAMILIES:
        return column.to_pandas()
    if column.null_count or not (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return column.cast(pa.float64(), safe=False).to_pandas()
    return (
        column if pa.types.is_boolean(kind) or kind == pa.uint64() else column.cast(pa.int64())
    ).to_pandas()


def _is_folded(name: str) -> bool:
    return name.isupper() and name.isascii() and name.isidentifier()
