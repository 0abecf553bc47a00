"""The person to forget, and the conditions that find their rows in a table by its columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from insitu.sql.dialects import Dialect
from insitu.sql.key_values import equals_sql, typed_key_text
from insitu.training.input_table import InputTable

# So many digests fit the smallest limit on a statement's size, which is ClickHouse's.
_DIGESTS_PER_STATEMENT = 5_000


class SearchedTable(InputTable):
    """A table whose columns are written bare, since a DELETE gives its table no alias."""

    def column(self, name: str) -> str:
        return super().column(name).removeprefix("insitu_table.")

    def has(self, *names: str) -> bool:
        return all(map(self.find, names))

    def distinct(self, expression: str, condition: str) -> set[str]:
        sql = f"{self.selecting([], f'DISTINCT {expression} AS insitu_found')} WHERE {condition}"
        return set(self.connection.fetch(sql)[0].to_pylist())


@dataclass(frozen=True)
class Subject:
    """The typed value of each column, and the other names that an entry's settings give a column."""

    values: Mapping[str, str]
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def names_among(self, columns: Iterable[str]) -> dict[str, str] | None:
        """Returns the column that stands for each typed one, or None unless they are all there."""
        present, found = {column.lower(): column for column in columns}, {}
        for typed in self.values:
            names = [name.lower() for name in (typed, *self.aliases.get(typed, ()))]
            if not (own := next((present[name] for name in names if name in present), None)):
                return None
            found[typed] = own
        return found

    def in_columns(self, table: SearchedTable) -> str | None:
        """Returns the condition for the person's rows, or None if the table lacks one of the columns."""
        if (names := self.names_among(table.columns)) is None:
            return None
        return " AND ".join(
            any_of(self.equals(table, column, typed) for column in table.with_retyped(own))
            for typed, own in names.items()
        )

    def in_values(self, table: SearchedTable) -> str | None:
        """Returns the condition for rows that name the column in one cell, and hold its value in another."""
        forms = [
            form for form in (("segment_column", "segment"), ("column_name", "value")) if table.has(*form)
        ]
        if not forms or len(self.values) > 1:
            return None
        ((typed, value),), (name, cell), text = self.values.items(), forms[0], table.dialect.text
        # A model reads a whole number as a double, which some engines print with a fraction.
        texts = [value, *[f"{value}.0"] * (cell == "value" and typed_key_text(value, "integer") == value)]
        return (
            f"LOWER({table.column(name)}) = {text(typed.lower())} "
            f"AND {table.column(cell)} IN ({', '.join(map(text, texts))})"
        )

    def equals(self, table: SearchedTable, column: str, typed: str) -> str:
        return equals_sql(table.column(column), table.family_of(column), self.values[typed], table.dialect)


def any_of(conditions: Iterable[str]) -> str:
    return f"({' OR '.join(conditions)})"


def among(expression: str, digests: Iterable[str], dialect: Dialect) -> Iterator[str]:
    """Yields conditions that each fit a statement, and that together find all of these digests."""
    listed = sorted(map(dialect.text, digests))
    for start in range(0, len(listed), _DIGESTS_PER_STATEMENT):
        yield f"{expression} IN ({', '.join(listed[start : start + _DIGESTS_PER_STATEMENT])})"
