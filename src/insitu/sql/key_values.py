"""Keys as a user types them on the command line, such as `customer_id=42`, and SQL that finds their rows."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from uuid import UUID

from insitu.errors import InsituError
from insitu.sql.dialects import Dialect
from insitu.sql.reading import NUMBERS, TIMES, Family
from insitu.sql.row_identity import key_text

# No engine's decimal has more digits than this, and an exponent such as 1e999999 must not be written out.
_MOST_DIGITS = 76


def parse_pairs(typed: Iterable[str]) -> dict[str, str]:
    """Returns each column's value. A value is all that follows the first `=`, exactly as it was typed.

    >>> parse_pairs(["customer_id=007", "token=a=b"])
    {'customer_id': '007', 'token': 'a=b'}
    """
    pairs: dict[str, str] = {}
    for pair in typed:
        column, _, value = pair.partition("=")
        if not (column := column.strip()) or not value.strip():
            raise InsituError(
                f"Write a column and its value with no spaces between, as in customer_id=42, not {pair!r}."
            )
        if not pair.isprintable():
            raise InsituError(f"{pair!r} holds a character that cannot be printed. Type it again.")
        if column.lower() in map(str.lower, pairs):
            raise InsituError(f"'{column}' is given twice. Name one value for each column.")
        pairs[column] = value
    return pairs


def typed_key_text(typed: str, family: Family) -> str | None:
    """Returns what `key_text` gives for this value in a column of the family, or None if none can hold it.

    >>> [typed_key_text("042", family) for family in ("integer", "text", "date")]
    ['42', '042', None]
    """
    if family in NUMBERS:
        with suppress(InvalidOperation):
            if (number := Decimal(typed)).is_finite() and abs(number.adjusted()) < _MOST_DIGITS:
                return str(int(number)) if number == int(number) else repr(float(number))
        return None
    if family in TIMES:
        with suppress(ValueError):
            moment = datetime.fromisoformat(typed.strip())
            elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
            return str(elapsed // timedelta(microseconds=1))
        return None
    if family == "boolean":
        return word if (word := typed.strip().lower()) in ("true", "false") else None
    if family == "other":
        with suppress(ValueError):
            return str(UUID(typed))
    return typed


def equals_sql(column: str, family: Family, typed: str, dialect: Dialect) -> str:
    """Returns a condition that a column holds the typed value. A time without a zone is in UTC.

    The value is never cast by the engine, so one that does not fit the column matches nothing.
    """
    if (text := typed_key_text(typed, family)) is None:
        return "1 = 0"
    if family in NUMBERS and not text.lstrip("-").isdigit():
        return f"{dialect('to_double', column)} = {dialect.number(float(text))}"
    ours, theirs = key_text(column, family, dialect), dialect.text(text)
    return f"{dialect('exact_text', ours)} = {dialect('exact_text', theirs)}"
