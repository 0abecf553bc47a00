"""Small pieces of SQL that features, monitoring and training all write."""

from collections.abc import Iterable
from functools import reduce

from insitu.sql.dialects import Dialect


def numbers(count: int, table: str, column: str) -> str:
    """A table for FROM, whose one column counts from 0 to below `count`."""
    rest = "".join(f" UNION ALL SELECT {number}" for number in range(1, count))
    return f"(SELECT 0 AS {column}{rest}) AS {table}"


def joined(texts: Iterable[str], separator: str, dialect: Dialect) -> str:
    """Text expressions as one, with a separator between them."""
    between = dialect.text(separator)
    return reduce(lambda left, right: dialect("concat", dialect("concat", left, between), right), texts)


def hashed(values: Iterable[str], dialect: Dialect) -> str:
    """Returns a 64-bit hash of several values, which may differ between engines and their releases."""
    parts = (dialect("hash_part", dialect("hashable_text", each)) for each in values)
    return dialect("hash_row", dialect("hash_separator").join(parts))
