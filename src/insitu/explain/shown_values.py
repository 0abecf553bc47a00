"""An input's value as the text of a reason, written so that every engine gives the same."""

from insitu.ir.graph import ColumnKind
from insitu.sql.clauses import joined
from insitu.sql.dialects import Dialect

MISSING = "missing"
_LONGEST_TEXT = 100
_DAY, _MINUTE = 86_400_000_000, 60_000_000


def shown_sql(value: str, kind: ColumnKind, dialect: Dialect) -> str:
    """`value` is a column that holds an input as the model reads it. The result is never NULL."""
    shown = {"text": _text, "boolean": _boolean, "time": _time, "number": _number}[kind](value, dialect)
    return f"COALESCE({shown}, '{MISSING}')"


def _text(value: str, dialect: Dialect) -> str:
    return dialect("text_substring", value, "1", str(_LONGEST_TEXT))


def _boolean(value: str, dialect: Dialect) -> str:
    return f"CASE WHEN {value} = 0 THEN 'false' WHEN {value} <> 0 THEN 'true' END"


def _number(value: str, dialect: Dialect) -> str:
    """Shows six decimals at most. The digits come from integers, since engines print doubles differently."""
    # ClickHouse may compute a branch that a row does not take, so no branch may overflow.
    millionths = dialect("to_integer", f"FLOOR(LEAST(ABS({value}), 1e12) * 1e6 + 5e-1)")
    whole = dialect("divide_integers", millionths, "1000000")
    padded = dialect("to_text", f"({millionths} - {whole} * 1000000 + 1000000)")
    digits = joined([dialect("to_text", whole), dialect("text_substring", padded, "2", "6")], ".", dialect)
    trimmed = dialect("text_trim_end", dialect("text_trim_end", digits, "'0'", "'0'"), "'.'", "'[.]'")
    signed = dialect("concat", f"CASE WHEN {value} < 0 THEN '-' ELSE '' END", trimmed)
    large = dialect("to_text", dialect("to_integer", f"FLOOR(LEAST(GREATEST({value}, -1e15), 1e15) + 5e-1)"))
    as_it_is = f"{value} IS NULL OR ABS({value}) >= 1e15 OR ABS({value}) < 1e-3 AND {value} <> 0"
    return dialect.doubles(
        f"CASE WHEN {as_it_is} THEN {dialect('to_text', value)} "
        f"WHEN ABS({value}) >= 1e9 THEN {large} ELSE {signed} END"
    )


def _time(value: str, dialect: Dialect) -> str:
    """Shows the date in UTC, and the minute unless it is midnight."""
    days = dialect("floor_divide", value, str(_DAY))
    minutes = f"({dialect('floor_divide', value, str(_MINUTE))} - {days} * 1440)"
    date = dialect("to_text", dialect("add_days", dialect("first_date"), days))
    hours = dialect("floor_divide", minutes, "60")
    digits = dialect("to_text", f"(10000 + {minutes} + {hours} * 40)")
    clock = joined([dialect("text_substring", digits, start, "2") for start in ("2", "4")], ":", dialect)
    return f"CASE WHEN {minutes} = 0 THEN {date} ELSE {joined([date, clock], ' ', dialect)} END"
