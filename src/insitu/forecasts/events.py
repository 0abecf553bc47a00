"""Holidays, a user's events and regressors: their tables by period, and their effects.

An effect is a share of what the period would have brought without it.
"""

from insitu.features.durations import DAY
from insitu.forecasts.context import Context, taken_from
from insitu.forecasts.holidays import holiday_dates
from insitu.forecasts.method import EVENT_PRIOR, FAMILY_PRIOR, REGRESSOR_PRIOR
from insitu.forecasts.periods import Calendar
from insitu.forecasts.windows import WindowChain
from insitu.sql.clauses import numbers
from insitu.sql.query import Cte, Query, group_by, select, union

# What a period brought beyond the baseline's forecast, and the amount of which an effect is a share.
_SURPLUS = "_actual - _baseline * _plain_factor - _plain_offset"
_UNIT = "CASE WHEN _is_signed = 1 THEN _size ELSE _baseline * _plain_factor END"


def events_sql(context: Context) -> str:
    """Returns a row for each series, period and event. Events of one `_family` start from a common effect."""
    definition, query = context.definition, Query(context.dialect)
    sources: list[tuple[Cte, list[str]]] = []
    if definition.holidays:
        sources.append((_holidays(context, query, definition.holidays), []))
    if definition.events:
        sources.append((_own_events(context, query), context.keys_in(definition.events)))
    selects = []
    for source, keys in sources:
        columns = [*taken_from("s", context.keys), *taken_from("e", ["_t", "_family", "_name"])]
        same = context.matching("s", "e", keys=keys)
        series = f"{context.table('series')} AS s"
        selects.append(
            select(
                columns,
                f"FROM {source} AS e",
                f"JOIN {context.table('calendar')} AS c ON c._t = e._t",
                f"JOIN {series} ON {same}" if same else f"CROSS JOIN {series}",
                group_by([*(f"s.{key}" for key in context.keys), "e._t", "e._family", "e._name"]),
            )
        )
    return query.write(union(selects))


def _holidays(context: Context, query: Query, region: str) -> Cte:
    dialect, calendar = context.dialect, Calendar(context)
    dates = holiday_dates(region)
    listed = ",".join(f"{day} {number}" for number, days in enumerate(dates.values(), 1) for day in days)
    legend = "".join(f"\n{number}: {name}" for number, name in enumerate(dates, 1))
    pieces = query.define(
        "holiday_list",
        f"The holidays of {region}, each as a date and one of these numbers.{legend}",
        dialect("each_piece", dialect.text(listed), "','"),
    )
    days = query.cte(
        "holiday_days",
        "Their midnights, in microseconds on the zone's clocks.",
        [
            f"{dialect('instant', dialect('to_date', 'SUBSTR(item, 1, 10)'))} AS _midnight",
            "SUBSTR(item, 12) AS _name",
        ],
        f"FROM {pieces}",
    )
    if context.definition.period == "week":
        columns = [f"{calendar.number('_midnight')} AS _t", "'holiday' AS _family", "_name"]
        return query.cte("holidays", "The week of each holiday.", columns, f"FROM {days}")
    first = calendar.number(f"(_midnight + (_side - 1) * {DAY})")
    family = "CASE _side WHEN 0 THEN 'day before' WHEN 1 THEN 'holiday' ELSE 'day after' END"
    hourly = context.definition.period == "hour"
    return query.cte(
        "holidays",
        "Each holiday, and the days before and after it.",
        [f"{first}{' + _hour' * hourly} AS _t", f"{family} AS _family", "_name"],
        f"FROM {days} CROSS JOIN {numbers(3, 'sides', '_side')}",
        f"CROSS JOIN {numbers(24, 'hours', '_hour')}" * hourly,
    )


def _own_events(context: Context, query: Query) -> Cte:
    events, dialect = context.definition.events, context.dialect
    assert events
    name = f"COALESCE({dialect('to_text', dialect.identifier(events.name))}, '')" if events.name else "''"
    period, clauses = _periods_of(context, events.input, events.time)
    columns = [*context.keys_in(events), f"{period} AS _t", "'event' AS _family", f"{name} AS _name"]
    return query.cte("own_events", "The periods of the project's own events.", columns, *clauses)


def _periods_of(context: Context, table: str, time: str) -> tuple[str, list[str]]:
    """Returns the period of a row that is known ahead, and the clauses that read it. A date has 24 hours."""
    calendar, column = Calendar(context), context.dialect.identifier(time)
    period, source = calendar.number(calendar.wall(column)), f"FROM {context.input(table)}"
    if context.definition.period != "hour":
        return period, [source]
    hours = f"CROSS JOIN {numbers(24, 'insitu_hours', '_hour')}"
    return f"{period} + _hour", [source, hours, f"WHERE _hour = 0 OR {context.dialect('is_date', column)}"]


def regressors_sql(context: Context) -> str:
    """Returns the mean of each regressor by period."""
    regressors, dialect, query = context.definition.regressors, context.dialect, Query(context.dialect)
    assert regressors
    keys = context.keys_in(regressors)
    period, clauses = _periods_of(context, regressors.input, regressors.time)
    columns = dict(enumerate(map(dialect.identifier, regressors.columns), 1))
    read = [f"{dialect('read_number', column)} AS _read_{n}" for n, column in columns.items()]
    rows = query.cte("rows", "The regressors as numbers.", [*keys, f"{period} AS _t", *read], *clauses)
    means = [f"AVG(CASE WHEN ABS(_read_{n}) < 1e30 THEN _read_{n} END) AS _given_{n}" for n in columns]
    return query.write(select([*keys, "_t", *means], f"FROM {rows}", group_by([*keys, "_t"])))


def with_event_effects(context: Context, query: Query) -> Cte | str:
    """Returns the seasons' table, with `_event_effect` if the forecast has events."""
    definition, keys, seasons = context.definition, context.keys, context.table("seasons")
    if not definition.has_events:
        return seasons
    # Until a weekly series has a yearly pattern, a holiday's surplus holds what that pattern will explain.
    known = f"_role = 0 AND _age > {context.method.cycle} AND {_SURPLUS} IS NOT NULL"
    occurrences = query.cte(
        "occurrences",
        "Each event twice: as a lesson (role 0), and as a period that asks for its effect (role 1).\n"
        "A lesson counts from one horizon later, so that no forecast learns from beyond its origin.",
        [
            *taken_from("s", [*keys, "_t"]),
            *("_family", "_name", "_role"),
            f"s._t + (1 - _role) * {definition.horizon} AS _known_at",
            f"CASE WHEN {known} THEN {_SURPLUS} END AS _surplus",
            f"CASE WHEN {known} THEN {_UNIT} END AS _unit",
        ],
        f"FROM {seasons} AS s",
        f"JOIN {context.table('events')} AS e ON {context.matching('e', 's', 'e._t = s._t')}",
        f"CROSS JOIN {numbers(2, 'roles', '_role')}",
    )

    def so_far(aggregate: str, *group: str) -> str:
        order = "ORDER BY _known_at, _role ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
        return f"{aggregate} OVER (PARTITION BY {', '.join([*keys, *group])} {order})"

    periods_a_day = 24 if definition.period == "hour" else 1
    lessons = query.cte(
        "lessons",
        "The totals of the lessons so far, for the event's family and for the event itself.",
        [
            *(*keys, "_t", "_role"),
            f"{periods_a_day} * {so_far('AVG(_unit)', '_family')} AS _one",
            f"{so_far('SUM(_surplus)', '_family')} AS _family_surplus",
            f"{so_far('SUM(_unit)', '_family')} AS _family_units",
            f"COALESCE({so_far('SUM(_surplus)', '_family', '_name')}, 0) AS _own_surplus",
            f"COALESCE({so_far('SUM(_unit)', '_family', '_name')}, 0) AS _own_units",
        ],
        f"FROM {occurrences}",
    )
    family = f"_family_surplus / (_family_units + {FAMILY_PRIOR} * _one)"
    effect = f"(_own_surplus + {EVENT_PRIOR} * _one * {family}) / (_own_units + {EVENT_PRIOR} * _one)"
    effects = query.cte(
        "effects",
        "An event starts from its family's effect. Events of one period have each learned the whole of it,\n"
        "so their effects are averaged.",
        [*keys, "_t", f"AVG(CASE WHEN _one > 0 THEN {effect} END) AS _effect"],
        f"FROM {lessons}",
        "WHERE _role = 1",
        group_by([*keys, "_t"]),
    )
    return query.cte(
        "with_events",
        "Every period, with the effect of its events.",
        ["s.*", "COALESCE(e._effect, 0) AS _event_effect"],
        f"FROM {seasons} AS s",
        f"LEFT JOIN {effects} AS e ON {context.matching('e', 's', 'e._t = s._t')}",
    )


def add_regressors(chain: WindowChain) -> None:
    """Adds each regressor's coefficient, fitted on what events and the regressors before it leave over."""
    definition, weight = chain.context.definition, chain.weight(chain.context.method.trend_memory)
    left = f"_value - _actual + {_SURPLUS}" + f" - {_UNIT} * _event_effect" * definition.has_events
    for n in definition.regressor_numbers:
        push, rest = f"_push_{n}", f"_unexplained_{n}"
        chain.add(
            f"regressor_{n}",
            f"How far regressor {n} lies from its recent mean, and what is still unexplained.",
            {push: f"{_UNIT} * (_regressor_{n} - _recent_regressor_{n})", rest: left},
        )
        both = f"{push} + {rest} IS NOT NULL"
        products, squares = (
            chain.total(f"{push} * {rest}", weight),
            chain.total(f"{push} * {push}", weight, both),
        )
        # A mean of equal numbers may differ from them in its last digit, which is no change to learn from.
        changed = f"{both} AND ABS(_regressor_{n} - _recent_regressor_{n}) > 1e-9 * ABS(_regressor_{n})"
        moved = f"{chain.total('1', weight, changed)} / {weight}"
        shrunk = f"{products} / NULLIF({squares}, 0) * {moved} / ({moved} + {REGRESSOR_PRIOR})"
        chain.add(
            f"coefficient_{n}",
            "The least-squares slope so far, shrunk while there are few periods to go by.",
            {
                f"_coefficient_{n}": f"COALESCE({shrunk}, 0)",
                f"_centre_{n}": chain.before(f"AVG(_regressor_{n})"),
            },
        )
        left = f"{rest} - COALESCE(_coefficient_{n} * {push}, 0)"


def total_effect(context: Context) -> str | None:
    """Returns the SQL for the effect of a period's events and regressors, or None if there are none."""
    definition = context.definition
    terms = ["_event_effect"] * definition.has_events + [
        f"COALESCE(_coefficient_{n} * (_regressor_{n} - _centre_{n}), 0)"
        for n in definition.regressor_numbers
    ]
    return f"({' + '.join(terms)})" if terms else None
