"""Turns the input into numbered periods, and decides which of them are complete.

A period's number `_t` counts from the one that holds 1 January 1970 on the zone's own clocks.
"""

from typing import get_args

from insitu.features.clock import Clock
from insitu.features.durations import DAY, HOUR
from insitu.forecasts.context import Context
from insitu.forecasts.definition import Weekday
from insitu.sql.clauses import joined
from insitu.sql.query import Cte, Query, group_by, select, where

TOO_NEW = "it has no row in a complete period"

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
# An engine lists at most 10,000 numbers, so a calendar is made of blocks of this many periods.
_BLOCK = 100


class Calendar:
    """Converts between wall time, which is in microseconds, and the numbers of periods."""

    def __init__(self, context: Context) -> None:
        self.dialect, self.period = context.dialect, context.definition.period
        self.clock = Clock(context.dialect, context.definition.timezone)
        self._epoch = self.dialect("to_date", "'1970-01-01'")
        # 1 January 1970 was a Thursday.
        self._week_shift = (3 - get_args(Weekday).index(context.definition.week_starts)) % 7

    def wall(self, column: str) -> str:
        """Returns the wall time of a date or timestamp."""
        return self.clock.wall(f"({self.clock.instant(column)})")

    def number(self, wall: str) -> str:
        """Returns the number of the period that holds a wall time."""
        if self.period in ("hour", "day"):
            return self.clock.block(wall, HOUR if self.period == "hour" else DAY)
        if self.period == "week":
            return self.clock.block(f"({wall} + {self._week_shift * DAY})", 7 * DAY)
        year, month = (self._part(part, self.clock.day(wall)) for part in ("YEAR", "MONTH"))
        return self.clock.block(f"(({year} - 1970) * 12 + {month} - 1)", _MONTHS[self.period])

    def date(self, day: str) -> str:
        """Returns the date of a day's number."""
        return self.dialect("add_days", self._epoch, day)

    def first_date(self, number: str) -> str:
        """Returns the date on which a period of a day or more begins."""
        if self.period in _MONTHS:
            return self.dialect("add_months", self._epoch, f"({number} * {_MONTHS[self.period]})")
        return self.date(number if self.period == "day" else f"({number} * 7 - {self._week_shift})")

    def timestamp(self, instant: str) -> str:
        """Returns the UTC timestamp of an instant on a whole minute."""
        dialect, clock = self.dialect, self.clock
        hour = f"{clock.block(instant, HOUR)} - 24 * {clock.day(instant)}"
        minute = f"{clock.block(instant, HOUR // 60)} - 60 * {clock.block(instant, HOUR)}"
        # A date's own text would follow a setting of the session, such as Snowflake's DATE_OUTPUT_FORMAT.
        year, month, day = (self._part(part, clock.day(instant)) for part in ("YEAR", "MONTH", "DAY"))
        month, day, hour, minute = (
            f"SUBSTR({dialect('to_text', f'(100 + {part})')}, 2, 2)" for part in (month, day, hour, minute)
        )
        date = joined([dialect("to_text", year), month, day], "-", dialect)
        return dialect(
            "utc_timestamp", joined([date, joined([hour, minute, "'00'"], ":", dialect)], " ", dialect)
        )

    def _part(self, part: str, day: str) -> str:
        """Returns the YEAR, MONTH or DAY of a day's number."""
        return self.dialect("to_integer", f"EXTRACT({part} FROM {self.date(day)})")


def observed_sql(context: Context) -> str:
    """Returns the input's value for each series and period. It is the only query that reads the input."""
    definition, dialect, keys = context.definition, context.dialect, context.keys
    query, calendar = Query(dialect), Calendar(context)
    amount = context.double("1")
    if definition.value:
        amount = dialect("read_double", dialect.identifier(definition.value))
    rows = query.cte(
        "rows",
        "The input, with its time in microseconds on the zone's clocks.",
        [*keys, f"{calendar.wall(context.time)} AS _wall", f"{amount} AS _amount"],
        f"FROM {context.input(definition.input)}",
        where(is_read(context)),
    )
    numbered = query.cte(
        "numbered",
        "The number of each row's period.",
        ["*", f"{calendar.number('_wall')} AS _t"],
        f"FROM {rows}",
    )
    total = "AVG" if definition.aggregate == "mean" else "SUM"
    columns = [
        *keys,
        "_t",
        f"{total}(CASE WHEN ABS(_amount) < 1e30 THEN _amount END) AS _observed",
        "SUM(CASE WHEN ABS(_amount) >= 1e30 THEN 1 ELSE 0 END) AS _too_large",
        "COUNT(*) AS _row_count",
        "MIN(_wall) AS _earliest",
        "MAX(_wall) AS _latest",
        f"MAX(_wall - {calendar.clock.day('_wall')} * {DAY}) AS _time_of_day",
    ]
    return query.write(select(columns, f"FROM {numbered}", group_by([*keys, "_t"])))


def calendar_sql(context: Context) -> str:
    """Returns a row for each complete period and each period to forecast, whose `_step` is above 0."""
    definition, query, calendar = context.definition, Query(context.dialect), Calendar(context)
    count = context.method.longest_history + definition.horizon
    back = f"{_BLOCK} * _block + _place"
    steps = query.cte(
        "steps",
        "Steps from the end of the horizon back into the past.",
        [f"{definition.horizon} - ({back}) AS _step"],
        f"FROM {context.dialect('series', str(count // _BLOCK + 1), 'blocks', '_block')}",
        f"CROSS JOIN {context.dialect('series', str(_BLOCK), 'places', '_place')}",
        f"WHERE {back} < {count}",
    )
    periods = query.cte(
        "periods",
        "The periods from the first one with data.",
        ["_last + _step AS _t", "_step"],
        f"FROM {steps} CROSS JOIN {_extent(context, query, calendar)}",
        "WHERE _last + _step >= _first AND _last >= _first",
    )
    if definition.period != "hour":
        columns = ["_t", "_step", f"{calendar.first_date('_t')} AS _time", "1 AS _is_regular"]
        return query.write(select(columns, f"FROM {periods}"))
    return query.write(_hours(query, calendar, periods))


def is_read(context: Context) -> str:
    """Returns the condition on the input's rows, which leaves out those that are dated in the future."""
    return f"({context.time} IS NULL OR {Calendar(context).clock.instant(context.time)} < {_now(context)})"


def _now(context: Context) -> str:
    return f"({Calendar(context).clock.instant(context.now)})"


def _extent(context: Context, query: Query, calendar: Calendar) -> Cte:
    """Adds a CTE of one row, with the `_first` and `_last` complete period."""
    definition, day = context.definition, calendar.clock.day
    spans = query.cte(
        "spans",
        "The times of each period's rows.",
        ["_t", "MIN(_earliest) AS _from", "MAX(_latest) AS _until", "MAX(_time_of_day) AS _clock_time"],
        f"FROM {context.table('observed')}",
        "WHERE _t IS NOT NULL",
        "GROUP BY _t",
    )
    whole = query.cte(
        "whole",
        "The times of all rows. The input is by period already if the rows of each period share one time.",
        [
            "MIN(_from) AS _begin",
            "MAX(_until) AS _end",
            "MAX(_until - _from) = 0 AS _is_by_period",
            "MAX(_clock_time) = 0 AS _has_dates",
        ],
        f"FROM {spans}",
    )
    # Events are complete up to the latest one, or to the end of its day if they have only dates.
    after_last_row = calendar.number(f"(_end + CASE WHEN _has_dates THEN {DAY} ELSE 0 END)")
    unfinished = f"CASE WHEN _is_by_period THEN {calendar.number('_end')} + 1 ELSE {after_last_row} END"
    current = calendar.number(calendar.clock.wall(_now(context)))
    if definition.complete_until == "now":
        unfinished = current
    elif definition.complete_until != "latest_event":
        unfinished = calendar.number(
            calendar.wall(context.dialect("to_date", f"'{definition.complete_until}'"))
        )
    first = calendar.number("_begin")
    if definition.period not in ("hour", "day"):
        day_before = calendar.number(f"(({day('_begin')} - 1) * {DAY})")
        first = f"CASE WHEN _is_by_period THEN {first} ELSE {day_before} + 1 END"
    return query.cte(
        "extent",
        "A period that the events cover only in part would look like a collapse, so it is left out.",
        [f"{first} AS _first", f"LEAST({unfinished}, {current}) - 1 AS _last"],
        f"FROM {whole}",
    )


def _hours(query: Query, calendar: Calendar, periods: Cte) -> str:
    """Returns the SELECT of a calendar of hours, whose times are in UTC."""
    wall, start = calendar.clock.wall, f"({calendar.dialect('to_integer', '_t')} * {HOUR})"
    if calendar.clock.is_utc:
        columns = ["_t", "_step", f"{calendar.timestamp(start)} AS _time", "1 AS _is_regular"]
        return select(columns, f"FROM {periods}")
    before, after = (f"({start} {sign} {DAY})" for sign in "-+")
    readings = query.cte(
        "readings",
        "When each hour begins, by the zone's offset on the day before and on the day after.",
        [
            "_t",
            "_step",
            f"{start} AS _start",
            f"{start} - ({wall(before)} - {before}) AS _by_old_offset",
            f"{start} - ({wall(after)} - {after}) AS _by_new_offset",
        ],
        f"FROM {periods}",
    )
    old, new = (f"{wall(instant)} = _start" for instant in ("_by_old_offset", "_by_new_offset"))
    once = f"_by_old_offset = _by_new_offset OR ({old}) <> ({new})"
    hours = query.cte(
        "hours",
        "When the clocks change, one hour never happens or happens twice. Such an hour is a gap.",
        [
            "_t",
            "_step",
            f"CASE WHEN {old} THEN _by_old_offset WHEN {new} THEN _by_new_offset END AS _instant",
            f"CASE WHEN {once} THEN 1 ELSE 0 END AS _is_regular",
        ],
        f"FROM {readings}",
    )
    time = f"CASE WHEN _instant IS NOT NULL THEN {calendar.timestamp('COALESCE(_instant, 0)')} END"
    return select(["_t", "_step", f"{time} AS _time", "_is_regular"], f"FROM {hours}")


def series_sql(context: Context) -> str:
    """Returns a row for each series, with the reason where it cannot be forecast."""
    definition, query, keys = context.definition, Query(context.dialect), context.keys
    text = context.dialect.text
    span = query.cte(
        "span",
        "The complete periods.",
        ["MIN(_t) AS _begin", "MAX(_t) AS _end"],
        f"FROM {context.table('calendar')}",
        "WHERE _step <= 0",
    )
    inside = "_t BETWEEN _begin AND _end"
    valued = f"CASE WHEN {inside} AND _observed IS NOT NULL THEN _t END"
    counted = query.cte(
        "counted",
        "What each series has in those periods.",
        [
            *keys,
            f"MIN({valued}) AS _first",
            f"MIN(CASE WHEN {inside} AND _observed < 0 THEN _t END) AS _first_negative",
            f"MAX(_end) - MAX({valued}) AS _idle",
            f"COUNT({valued}) AS _valued",
            f"COUNT(CASE WHEN {inside} THEN 1 END) AS _with_rows",
            f"SUM(CASE WHEN {inside} THEN _too_large ELSE 0 END) AS _too_large_count",
            "SUM(CASE WHEN _t IS NULL THEN _row_count ELSE 0 END) AS _without_time",
        ],
        f"FROM {context.table('observed')} CROSS JOIN {span}",
        group_by(keys),
    )
    named = zip(keys, definition.series, strict=True)
    reasons = {f"{key} IS NULL": f"its {name} is missing" for key, name in named} | {
        "_with_rows = 0": TOO_NEW,
        "_too_large_count > 0": "it has a value that is infinite, or 1e30 or more in size",
        "_valued = 0": "all its values are missing",
    }
    if not definition.fills_zeros:
        recent = context.method.windows[-1]
        reasons[f"_idle >= {recent}"] = f"it has no value in the last {recent} {definition.period}s"
    cases = "".join(f"\n    WHEN {condition} THEN {text(reason)}" for condition, reason in reasons.items())
    columns = [
        *keys,
        "_valued AS periods",
        f"{context.dialect('to_integer', '_without_time')} AS rows_without_time",
        f"CASE{cases}\n  END AS reason",
        "_first",
        "_first_negative",
    ]
    return query.write(select(columns, f"FROM {counted}"))


def defects_sql(context: Context) -> str:
    """Returns the series of which something is left out. One that is merely too new has no defect."""
    defective = f"reason <> {context.dialect.text(TOO_NEW)} OR rows_without_time > 0"
    return select(
        [*context.keys, "rows_without_time", "reason"], f"FROM {context.table('series')}", where(defective)
    )
