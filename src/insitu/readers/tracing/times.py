"""Dates and times, which are microseconds since 1970 began. Their parts are plain arithmetic on those."""

import calendar
import re
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import pandas as pd

from insitu.ir import Choice, Const, Level, Node, op
from insitu.ir.functions import MISSING, lookup
from insitu.readers.tracing.patterns import rewritten
from insitu.readers.tracing.state import current, refuse
from insitu.readers.tracing.texts import extracted, sliced
from insitu.readers.tracing.values import Value, constant, flag, text, text_op
from insitu.readers.tracing.zones import has_zone, wall_clock

SECOND, DAY = 1e6, 86_400e6
# The calendar repeats every 400 years. Every engine has the dates of those that begin with 1900.
_CYCLE_DAYS, _START_OF_1900 = 146_097, -25_567
_DAYS_IN_MONTH = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
# For each directive of a format: the digits when padded, and the pattern when not.
_DIRECTIVES = {"%Y": (4, "[0-9]{4}"), "%y": (2, "[0-9]{2}"), "%b": (3, "[A-Z][a-z]{2}")} | dict.fromkeys(
    ("%m", "%d", "%H", "%M", "%S"), (2, "[0-9]{1,2}")
)
_PADDED = [f"{number:02}" for number in range(60)]
# For each directive that `strftime` may have: the part of the time, and the text for each value of that.
_WRITTEN_PARTS: dict[str, tuple[str, Iterable[str]]] = {
    "%m": ("month", _PADDED[:13]),
    "%d": ("day", _PADDED[:32]),
    "%H": ("hour", _PADDED[:24]),
    "%M": ("minute", _PADDED),
    "%b": ("month", calendar.month_abbr),
    "%B": ("month", calendar.month_name),
    "%a": ("weekday", calendar.day_abbr),
    "%A": ("weekday", calendar.day_name),
}
_EXAMPLES = ("2020-02-29 23:59:59", "2021-01-03 07:05:09", "2024-12-30 12:00:00", "1999-06-15 18:30:00")


def floored(value: Node, unit: float) -> Node:
    """Returns how many whole units there are in a whole number."""
    return op("floor", value / unit)


def _remainder(value: Node, unit: float) -> Node:
    return value - floored(value, unit) * unit


def _calendar_part(days: Node, part: str) -> Node:
    cycles = floored(days - _START_OF_1900, _CYCLE_DAYS)
    found = op(part, days - cycles * _CYCLE_DAYS)
    return found + cycles * 400 if part == "year" else found


def days_since_1970(year: Node, month: Node, day: Node) -> Node:
    # A year that is counted from March ends with its leap day.
    is_early = month <= 2
    years, months = year - is_early, month - 3 + is_early * 12
    leap_days = floored(years, 4) - floored(years, 100) + floored(years, 400)
    return years * 365 + leap_days + floored(months * 153 + 2, 5) + day - 719_469


def _is_leap(year: Node) -> Node:
    by_4, by_100, by_400 = (op("equal", _remainder(year, every), 0) for every in (4, 100, 400))
    return op("or", by_400, op("and", by_4, op("not", by_100)))


def _days_in_month(year: Node, month: Node) -> Node:
    usual = lookup(
        Level((month,), tuple(map(float, range(1, 13)))), dict(enumerate(_DAYS_IN_MONTH, 1)), MISSING.value
    )
    return usual + op("and", op("equal", month, 2), _is_leap(year))


def _day_of_year(days: Node) -> Node:
    return days - days_since_1970(_calendar_part(days, "year"), Const(1.0), Const(1.0)) + 1


def _weekday(days: Node) -> Node:
    return _remainder(days + 3, 7)


def iso_calendar(time: Node) -> list[Value]:
    """Returns the ISO year, week and day. A week belongs to the year of its Thursday."""
    days = floored(time, DAY)
    thursday = days - _weekday(days) + 3
    parts = _calendar_part(thursday, "year"), floored(_day_of_year(thursday) + 6, 7), _weekday(days) + 1
    return list(map(Value, parts))


def _named(position: Node, names: Iterable[str]) -> Value:
    return text(Choice((position,), tuple(names)))


def _of_days(part: Callable[[Node], Node]) -> Callable[[Node], Value]:
    return lambda time: Value(part(floored(time, DAY)))


def _of_date(part: Callable[[Node, Node, Node], Node], as_value: Any = Value) -> Callable[[Node], Value]:
    def compute(time: Node) -> Value:
        days = floored(time, DAY)
        return as_value(part(*(_calendar_part(days, name) for name in ("year", "month", "day"))))

    return compute


def _starts(months: int) -> Callable[[Node], Value]:
    return _of_date(lambda _, m, d: op("and", d <= 1, op("equal", _remainder(m - 1, months), 0)), flag)


def _ends(months: int) -> Callable[[Node], Value]:
    return _of_date(
        lambda y, m, d: op("and", d >= _days_in_month(y, m), op("equal", _remainder(m, months), 0)), flag
    )


def floor_to(time: Node, freq: str = "D") -> Value:
    unit = pd.Timedelta(freq if freq[0].isdigit() else f"1{freq}") / pd.Timedelta(1, "us")
    return Value(floored(time, unit) * unit, "time")


def _formatted(time: Node, date_format: str) -> Value:
    parts = []
    for token in re.findall("%.|[^%]+", date_format):
        if token == "%Y":
            year = PROPERTIES["time"]["year"](time).node
            parts.append(
                current().limit(text_op("digits", year), year < 1000, "systems pad an early year differently")
            )
        elif token in _WRITTEN_PARTS:
            part, names = _WRITTEN_PARTS[token]
            parts.append(Choice((PROPERTIES["time"][part](time).node,), tuple(names)))
        elif token[0] == "%":
            refuse(f"its format has {token}, and insitu writes only %Y, {', '.join(_WRITTEN_PARTS)}")
        else:
            parts.append(constant(token).node)
    return text(reduce(lambda left, right: text_op("concat", left, right), parts))


PROPERTIES: dict[str, dict[str, Callable[[Node], Value]]] = {
    "time": {
        "year": _of_date(lambda year, _, __: year),
        "quarter": _of_date(lambda _, month, __: floored(month + 2, 3)),
        "month": _of_date(lambda _, month, __: month),
        "day": _of_date(lambda _, __, day: day),
        "hour": lambda time: Value(floored(_remainder(time, DAY), 3600 * SECOND)),
        "minute": lambda time: Value(floored(_remainder(time, 3600 * SECOND), 60 * SECOND)),
        "second": lambda time: Value(floored(_remainder(time, 60 * SECOND), SECOND)),
        **dict.fromkeys(("dayofweek", "day_of_week", "weekday"), _of_days(_weekday)),
        **dict.fromkeys(("dayofyear", "day_of_year"), _of_days(_day_of_year)),
        **dict.fromkeys(("days_in_month", "daysinmonth"), _of_date(lambda y, m, _: _days_in_month(y, m))),
        **dict.fromkeys(("week", "weekofyear"), lambda time: iso_calendar(time)[1]),
        **{f"is_{name}_start": _starts(n) for name, n in {"month": 1, "quarter": 3, "year": 12}.items()},
        **{f"is_{name}_end": _ends(n) for name, n in {"month": 1, "quarter": 3, "year": 12}.items()},
        "is_leap_year": _of_date(lambda year, _, __: _is_leap(year), flag),
        "date": floor_to,
    },
    "duration": {
        "days": lambda length: Value(floored(length, DAY)),
        "seconds": lambda length: Value(floored(_remainder(length, DAY), SECOND)),
    },
}

METHODS: dict[str, dict[str, Callable[..., Value]]] = {
    "time": {
        "normalize": floor_to,
        "floor": floor_to,
        "strftime": _formatted,
        "day_name": lambda time: _named(_weekday(floored(time, DAY)), calendar.day_name),
        "month_name": lambda time: _named(_calendar_part(floored(time, DAY), "month"), calendar.month_name),
    },
    "duration": {"total_seconds": lambda length: Value(length / SECOND)},
}


def as_read_by(name: str, value: Value) -> Node:
    """Returns the time that the property or method of this name reads, which is the local one."""
    if has_zone(value) and name in ("normalize", "floor"):
        refuse(f"`{name}` rounds a time in the zone {value.dtype.tz}. Call `tz_localize(None)` before it")
    return wall_clock(value)


def from_parts(parts: dict[str, Node]) -> tuple[Node, Node]:
    """Returns the time that has these parts, by their directives, and the condition that there is none."""
    year, month, day = (
        parts.get(name, Const(default)) for name, default in {"%Y": 1900, "%m": 1, "%d": 1}.items()
    )
    time, faults = (
        days_since_1970(year, month, day) * DAY,
        [day < 1, op("not", day <= _days_in_month(year, month))],
    )
    for name, seconds, most in (("%H", 3600, 23), ("%M", 60, 59), ("%S", 1, 61)):
        if name in parts:
            time, faults = time + parts[name] * (seconds * SECOND), [*faults, parts[name] > most]
    is_invalid = op("or", *faults)
    time = op("if", is_invalid, MISSING, time)
    return current().limit(
        time, op("outside", year, 1678, 2261), "pandas 2 has no times in such a year"
    ), is_invalid


def parsed_time(x: Node, form: str, is_padded: bool, coerces: bool) -> Value:
    """Reads text of one format. `is_padded` says that every number has its leading zeros."""
    trace, tokens = current(), re.findall("%.|[^%]", form)
    if unknown := [token for token in tokens if token[0] == "%" and token not in _DIRECTIVES]:
        refuse(f"its format {form!r} has {unknown[0]}, and insitu reads only {', '.join(_DIRECTIVES)}")
    trace.examples += [(x, pd.Timestamp(example).strftime(form)) for example in _EXAMPLES]
    widths = [_DIRECTIVES.get(token, (1,))[0] for token in tokens]
    patterns = [_DIRECTIVES[token][1] if token in _DIRECTIVES else re.escape(token) for token in tokens]
    patterns = [pattern.replace("{1,2}", "{2}") for pattern in patterns] if is_padded else patterns
    parts = {}
    for at, token in enumerate(tokens):
        if token in _DIRECTIVES:
            grouped = "^" + "".join([*patterns[:at], f"({patterns[at]})", *patterns[at + 1 :]])
            part = (
                sliced(x, sum(widths[:at]), sum(widths[: at + 1]))
                if is_padded
                else extracted(x, grouped, 0, 1)
            )
            parts[token] = part.node if token == "%b" else text_op("parse_number", part.node)
    time, is_invalid = from_parts(_as_numbers(parts))
    fits = text_op("matches", x, rewritten(f"^{''.join(patterns)}$").text)
    time = op("if", fits, time, MISSING)
    # pandas reads some other forms too, but none without a digit, apart from "now" and "today".
    is_other = op(
        "and", op("not", fits), text_op("matches", x, "[0-9]|^now$|^today$" if coerces else "[^\\n]")
    )
    if not coerces:
        trace.raises(op("and", fits, is_invalid), "range", ValueError("there is no such date"))
    return Value(trace.limit(time, is_other, f"the text is not a time of the form {form!r}"), "time")


def _as_numbers(parts: dict[str, Node]) -> dict[str, Node]:
    if "%y" in parts:
        parts["%Y"] = parts["%y"] + op("if", parts["%y"] < 69, 2000, 1900)
    if "%b" in parts:
        months = Level((parts["%b"],), tuple(calendar.month_abbr[1:]))
        parts["%m"] = lookup(months, {number: number for number in range(1, 13)}, MISSING.value)
    return parts
