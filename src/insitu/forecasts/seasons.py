"""Lays every series out period by period, and estimates its seasons.

A value is read as level * `_factor` + `_offset`. Seasons go into the factor. Once a series has been
negative, a ratio to its level means nothing, so they go into the offset instead.
"""

from functools import reduce

from insitu.forecasts.context import Context, at_least, clipped, taken_from
from insitu.forecasts.method import RANGE_LIMIT, SETTLING_PERIODS, SeasonalPattern
from insitu.forecasts.patterns import add_patterns
from insitu.forecasts.windows import WindowChain
from insitu.sql.query import Cte, Query, group_by


def season_tables(context: Context) -> dict[str, str]:
    """Returns each series' periods, past and future, with what was known of their season beforehand."""
    query, method = Query(context.dialect), context.method
    chain = WindowChain(context, query, _grid(context, query))
    _limit_range(chain)
    add_patterns(chain)
    indexes = add_indexes(chain)
    factor, offset = factor_and_offset(context, indexes)
    chain.add(
        "factor", "The season as a factor or an offset.", {"_plain_factor": factor, "_plain_offset": offset}
    )
    ordinary = "_value IS NOT NULL" + " AND _has_event = 0" * context.definition.has_events

    def recent(aggregate: str, expression: str) -> str:
        return chain.before(f"{aggregate}(CASE WHEN {ordinary} THEN {expression} END)", method.baseline)

    mass, regressors = recent("SUM", "_plain_factor"), context.definition.regressor_numbers
    total = recent("SUM", "(_value - _plain_offset)")
    chain.add(
        "baseline",
        "A plain level from the latest ordinary periods, against which events and outliers are measured.",
        {
            "_baseline": f"CASE WHEN {mass} > 0.05 THEN {total} / {mass} END",
            "_latest": chain.lag("_actual", 1),
            "_naive": chain.lag("_actual", method.cycle),
        }
        | {f"_recent_regressor_{n}": recent("AVG", f"_regressor_{n}") for n in regressors},
    )
    return chain.tables(
        "seasons",
        [
            *("_t", "_step", "_age", "_actual", "_value", "_is_signed", "_size", "_latest", "_naive"),
            *("_plain_factor", "_plain_offset", "_baseline"),
            *(f"_{kind}_{pattern.name}" for pattern in method.patterns for kind in ("pattern", "trust")),
            *(f"_{kind}_{n}" for n in regressors for kind in ("regressor", "recent_regressor")),
        ],
    )


def add_indexes(chain: WindowChain) -> list[str]:
    """Adds each season's index, from its patterns and the trust in them, and returns those columns."""

    def corrected(index: str, pattern: SeasonalPattern) -> str:
        trust, value = f"_trust_{pattern.name}", f"_pattern_{pattern.name}"
        if not index:
            return f"COALESCE({trust} * {value}, 0)"
        return f"COALESCE({trust} * {value} + (1 - {trust}) * {index},\n    {index})"

    columns = {f"_index_{s.name}": reduce(corrected, s.patterns, "") for s in chain.context.method.seasons}
    if columns:
        chain.add("indexes", "Each pattern corrects those before it, as far as it is trusted.", columns)
    return list(columns)


def factor_and_offset(context: Context, indexes: list[str]) -> tuple[str, str]:
    """Returns the SQL for the factor and the offset that seasonal indexes come to."""
    if not indexes:
        return context.double("1"), context.double("0")
    product = " * ".join(at_least(f"1 + {index}", 0) for index in indexes)
    return (
        f"CASE WHEN _is_signed = 1 THEN 1 ELSE {product} END",
        f"CASE WHEN _is_signed = 1 THEN _size * ({' + '.join(indexes)}) ELSE 0 END",
    )


def _grid(context: Context, query: Query) -> Cte:
    definition, keys = context.definition, context.keys
    empty = "WHEN o._row_count IS NULL OR o._row_count = 0 THEN 0 " * definition.fills_zeros
    columns = [
        *taken_from("s", keys),
        *taken_from("c", ["_t", "_step"]),
        f"{context.double('c._t - s._first + 1')} AS _age",
        "CASE WHEN c._t > s._first_negative THEN 1 ELSE 0 END AS _is_signed",
        f"CASE WHEN c._step > 0 OR c._is_regular = 0 THEN NULL {empty}ELSE o._observed END AS _actual",
    ]
    clauses = [
        f"FROM {context.table('series')} AS s",
        f"CROSS JOIN {context.table('calendar')} AS c",
        f"LEFT JOIN {context.table('observed')} AS o ON {context.matching('o', 's', 'o._t = c._t')}",
    ]
    if definition.has_events:
        special = query.cte(
            "special",
            "The periods that have an event.",
            [*keys, "_t", "COUNT(*) AS _event_count"],
            f"FROM {context.table('events')}",
            group_by([*keys, "_t"]),
        )
        columns.append("CASE WHEN e._event_count > 0 THEN 1 ELSE 0 END AS _has_event")
        clauses.append(f"LEFT JOIN {special} AS e ON {context.matching('e', 's', 'e._t = c._t')}")
    if regressors := definition.regressors:
        otherwise = context.dialect.number(
            float("nan") if regressors.otherwise is None else regressors.otherwise
        )
        columns += [
            f"COALESCE(r._given_{n}, {otherwise}) AS _regressor_{n}" for n in definition.regressor_numbers
        ]
        same = context.matching("r", "s", "r._t = c._t", keys=context.keys_in(regressors))
        clauses.append(f"LEFT JOIN {context.table('regressors')} AS r ON {same}")
    filled = "zero" if definition.fills_zeros else "a gap"
    return query.cte(
        "grid",
        f"Every period of every series, up to the end of the horizon. One without rows is {filled}.",
        columns,
        *clauses,
        "WHERE s.reason IS NULL AND c._t >= s._first",
    )


def _limit_range(chain: WindowChain) -> None:
    """Adds `_value`, in which no wild number can upset the averages. A peak that recurs each cycle stays."""
    method = chain.context.method
    length = max(SETTLING_PERIODS, *(season.length + 2 for season in method.seasons), 0)
    chain.add(
        "range",
        "The range of recent values.",
        {
            "_lowest": chain.before("MIN(_actual)", length),
            "_highest": chain.before("MAX(_actual)", length),
            "_cycle_ago": chain.lag("_actual", method.cycle),
        },
    )
    margin = f"{RANGE_LIMIT} * (_highest - _lowest)"
    settled = f"_age > {max(SETTLING_PERIODS, method.cycle)} AND (_lowest <> 0 OR _highest <> 0)"
    limited = clipped("_actual", f"_lowest - {margin}", f"_highest + {margin}")
    chain.add(
        "limits",
        "A value far outside that range is cut back.",
        {
            "_value": f"CASE WHEN {settled} AND _actual IS NOT NULL THEN {limited} ELSE _actual END",
            "_varies": "CASE WHEN _lowest < _highest THEN 1 ELSE 0 END",
        },
    )
