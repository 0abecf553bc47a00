"""How many rows fit in the memory that training may use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from insitu.errors import TooLargeError
from insitu.training.input_table import InputTable, distinct_names
from insitu.training.parameters import settings_of
from insitu.training.settings import Recipe

# At the peak of a fit, a value exists in the fetched table, in the data frame, and in each step's copy.
# Text also becomes a Python object. benchmarks/large_tables.py holds these figures against a real run.
_BYTES_PER_ROW, _BYTES_PER_NUMBER, _BYTES_PER_TEXT, _BYTES_PER_LETTER = 100, 48, 120, 3
_BYTES_PER_DENSE_LEVEL = 24
# However wide a row is, fewer rows would not make a model.
_LEAST_ROWS = 1_000


def row_capacity(table: InputTable, names: Sequence[str], recipe: Recipe, estimator: Any = None) -> int:
    """Returns how many rows of these columns may be read, by `memory` and `max_rows`."""
    texts = [name for name in names if table.family_of(name) == "text"]
    size = _BYTES_PER_ROW + _BYTES_PER_NUMBER * (len(names) - len(texts)) + _BYTES_PER_TEXT * len(texts)
    if texts:
        dialect = table.dialect
        lengths = (dialect("to_double", dialect("text_length", table.text(name))) for name in texts)
        means = (f"AVG({length}) AS insitu_{number}" for number, length in enumerate(lengths))
        size += _BYTES_PER_LETTER * round(sum(filter(None, table.first_row(table.selecting([], *means)))))
        if most := _most_dense_levels(estimator):
            size += _BYTES_PER_DENSE_LEVEL * sum(min(most, n) for n in table.distinct_counts(texts).values())
    capacity = max(recipe.memory // size, _LEAST_ROWS)
    return min(capacity, recipe.max_rows or capacity)


def _most_dense_levels(estimator: Any) -> int:
    """Returns how many columns a one-hot encoder with dense output may make of one, or 0 if there is none."""
    encoders = [part for part in settings_of(estimator).values() if hasattr(part, "max_categories")]
    dense = [each for each in encoders if not getattr(each, "sparse_output", True)]
    return max((each.max_categories or 10**9 for each in dense), default=0)


def read_within_memory(table: InputTable, select: str, names: Sequence[str], recipe: Recipe) -> pa.Table:
    """Is like `InputTable.read`, but past the budget it reads the rows that come first by a hash."""
    columns = distinct_names(names)
    capacity = row_capacity(table, columns, recipe)
    if table.count() > capacity:
        rows = InputTable(table.connection, table.name, f"({select})")
        # Equal rows are numbered, or they would all be taken or all be left.
        hashed = rows.selecting(columns, f"{rows.row_hash(columns)} AS insitu_hash")
        copy = table.dialect("to_text", "ROW_NUMBER() OVER (PARTITION BY insitu_hash ORDER BY insitu_hash)")
        order = table.dialect("md5", table.dialect("concat", "insitu_hash", copy))
        listed = ", ".join(map(table.dialect.identifier, columns))
        select = (
            f"SELECT {listed} FROM (SELECT {listed}, {order} AS insitu_order FROM ({hashed}) AS hashed) "
            f"AS shuffled ORDER BY insitu_order LIMIT {capacity}"
        )
    return table.read(select, names)


@contextmanager
def explaining_memory(recipe: Recipe) -> Iterator[None]:
    """Turns a MemoryError from any library into an error that names the setting to change."""
    try:
        yield
    except MemoryError:
        raise TooLargeError(
            f"Training ran out of memory, with `memory` at {recipe.memory / 10**6:,.0f}MB. Lower that under "
            "`train`, so that a smaller sample is drawn, or use fewer columns or levels."
        ) from None
