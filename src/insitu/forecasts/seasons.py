"""Lays every series out period by period, and estimates its seasons.

A value is read as level * `_factor` + `_offset`. Seasons go into the factor. Once a series has been
negative, a ratio to its level means nothing, so they go into the offset instead.
"""

from functools import reduce

from insitu.forecasts.context import Context, at_least, clipped, taken_from
from insitu.forecasts.method import (
    CYCLE_DECAY,
    MOST_TRUST,
    PATTERN_LIMIT,
    RANGE_LIMIT,
    SETTLING_PERIODS,
    Season,
    SeasonalPattern,
)
from insitu.forecasts.windows import WindowChain
from insitu.sql.query import Cte, Query, group_by


def season_tables(context: Context) -> dict[str, str]:
    """Returns each series' periods, past and future, with what was known of their season beforehand."""
    query, method = Query(context.dialect), context.method
    chain = WindowChain(context, query, _grid(context, query))
    _limit_range(chain)
    _add_means(chain)
    if method.seasons:
        _add_deviations(chain)
        _add_patterns(chain)
        _add_evidence(chain)
        _add_trust(chain)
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


def _add_means(chain: WindowChain) -> None:
    method = chain.context.method
    columns = {"_size": chain.before("AVG(ABS(_value))")}
    if method.seasons:
        columns["_change"] = chain.before("AVG(ABS(_value - _cycle_ago))")
    for season in method.seasons:
        columns[f"_mean_{season.name}"] = chain.through("AVG(_value)", season.length)
    for pattern in method.patterns:
        if pattern.smoothing and not pattern.shared:
            columns[f"_smooth_{pattern.name}"] = chain.around("AVG(_value)", pattern.smoothing)
    chain.add(
        "means",
        "The usual size of a value and of its change in a cycle, and the mean of the cycle that ends here.\n"
        "What reads later rows is used only a cycle later, by when they are past.",
        columns,
    )


def _own(season: Season) -> list[SeasonalPattern]:
    return [pattern for pattern in season.patterns if not pattern.shared]


def _deviation(season: Season, pattern: SeasonalPattern) -> str:
    """Returns the column of deviations that a pattern averages."""
    return f"_smooth_deviation_{pattern.name}" if pattern.smoothing else f"_deviation_{season.name}"


def _add_deviations(chain: WindowChain) -> None:
    definition, seasons = chain.context.definition, chain.context.method.seasons
    scales, columns = {}, {}
    for season in seasons:
        name, first = season.name, f"CASE WHEN _age <= {season.length}"
        centre, unit = f"_centre_{name}", f"_unit_{name}"
        mean, size = (chain.overall(f"AVG({first} THEN {value} END)") for value in ("_value", "ABS(_value)"))
        scales[centre] = f"{first} THEN {mean} ELSE _mean_{name} END"
        scales[unit] = (
            f"NULLIF({first} THEN {size}\n"
            f"    WHEN _is_signed = 1 OR _value < 0 THEN _size ELSE _mean_{name} END, 0)"
        )
        deviation = f"(_value - {centre}) / {unit}"
        if definition.has_events and definition.period in ("hour", "day"):
            deviation = f"CASE WHEN _has_event = 0 THEN {deviation} END"
        columns[f"_deviation_{name}"] = deviation
        for pattern in _own(season):
            if pattern.smoothing:
                columns[_deviation(season, pattern)] = f"(_smooth_{pattern.name} - {centre}) / {unit}"
    chain.add("units", "What a deviation is measured from, and in. The first cycle has one mean.", scales)
    columns["_leeway"] = f"{PATTERN_LIMIT} * _change / _unit_{seasons[0].name}"
    chain.add("deviations", "How far each value lies from the mean of its cycle, as a share.", columns)


def _add_patterns(chain: WindowChain) -> None:
    """Adds each pattern's average, which still holds what a trend adds to every deviation."""
    context, method = chain.context, chain.context.method
    stride = next((pattern.cycle for pattern in method.patterns if pattern.steady), 1)
    finest = method.seasons[0].patterns[-1]
    cycles, averages = {"_last_leeway": chain.lag("_leeway", finest.cycle, stride)}, {}
    for season in method.seasons:
        for pattern in _own(season):
            deviation, average = _deviation(season, pattern), f"_average_{pattern.name}"
            if pattern.steady:
                cycles[average] = chain.before(f"AVG({deviation})", len(pattern.lags), stride)
                continue
            earlier = {
                f"_{pattern.name}_back_{lag}": chain.lag(deviation, lag, stride) for lag in pattern.lags
            }
            cycles |= earlier
            averages["_plain_average" if pattern is finest else average] = _decayed_mean(list(earlier))
    chain.add("cycles", "The deviations at this point of earlier cycles.", cycles)
    three = [f"_{finest.name}_back_{lag}" for lag in finest.lags[:3]]
    averages["_median"] = f"{' + '.join(three)} - LEAST({', '.join(three)}) - GREATEST({', '.join(three)})"
    chain.add(
        "averages", "Their average, in which recent cycles count more, and the median of three.", averages
    )
    unknown = "_median + _last_leeway IS NULL"
    near = clipped("_plain_average", "_median - _last_leeway", "_median + _last_leeway")
    chain.add(
        "robust_average",
        "The average stays near that median, so that an outlier does not return a cycle later.",
        {f"_average_{finest.name}": f"CASE WHEN {unknown} THEN _plain_average ELSE {near} END"},
    )
    shared = {}
    for season in method.seasons:
        for pattern in season.patterns:
            if pattern.shared:
                # A younger series' first cycle had not ended at the origin of every forecast for this period.
                old_enough = f"_age >= {season.length + min(context.definition.horizon, pattern.reach)}"
                own = f"CASE WHEN {old_enough} THEN _average_{season.patterns[-1].name} END"
                shared[f"_average_{pattern.name}"] = f"AVG({own}) OVER (PARTITION BY _t)"
    if shared:
        chain.add("shared_patterns", "The average pattern of all series.", shared)


def _decayed_mean(columns: list[str]) -> str:
    weighted = [(f"{CYCLE_DECAY**back:.3g}", column) for back, column in enumerate(columns)]
    total = "\n    + ".join(f"COALESCE({weight} * {column}, 0)" for weight, column in weighted)
    weights = "\n    + ".join(
        f"CASE WHEN {column} IS NULL THEN 0 ELSE {weight} END" for weight, column in weighted
    )
    return f"({total})\n    / NULLIF({weights}, 0)"


def _add_evidence(chain: WindowChain) -> None:
    """Adds each pattern, what it said of the period, and what was then seen."""
    centres, columns = {}, {}
    for season in chain.context.method.seasons:
        name, length, lag = season.name, season.length, season.change_lag
        deviation = f"_deviation_{name}"
        usual = chain.lag(deviation, lag) if lag else chain.through(f"AVG({deviation})", length)
        centres[f"_seen_{name}"] = f"CASE WHEN _age > {length} THEN {deviation} - {usual} END"
        columns[f"_weight_{name}"] = chain.weight(chain.context.method.season_memory(season))
        explained = ""
        for pattern in season.patterns:
            said = average = f"_average_{pattern.name}"
            if not pattern.shared:
                mean, bias = chain.through(f"AVG({average})", length), f"_bias_{pattern.name}"
                centres[bias] = f"COALESCE(CASE WHEN _age >= {2 * length} THEN {mean} END, 0)"
                said = f"{average} - {bias}"
            columns[f"_pattern_{pattern.name}"] = said
            if lag:
                said = f"_change_{pattern.name}"
                centres[said] = f"{average} - {chain.lag(average, lag)}"
            columns[f"_said_{pattern.name}"] = f"{said}{explained}"
            columns[f"_left_{pattern.name}"] = f"_seen_{name}{explained}"
            explained += f"\n    - COALESCE({pattern.prior} * ({said}{explained}), 0)"
    chain.add(
        "centres",
        "What was seen, and what a trend adds to every average. A long cycle is judged by its changes over\n"
        "a few periods, since a series that merely wanders would otherwise seem to repeat itself.",
        centres,
    )
    chain.add(
        "evidence",
        "Each pattern, and what it said and what was seen beyond the usual share of the patterns before it.",
        columns,
    )


def _add_trust(chain: WindowChain) -> None:
    """Adds the slope of what was seen on what each pattern said."""
    method, columns = chain.context.method, {}
    for season in method.seasons:
        weight, doubt = f"_weight_{season.name}", f"{season.prior_weight:.4g}"
        count = clipped(f"_age - {season.length + 1}", 0, f"{method.season_memory(season):g}")
        for pattern in season.patterns:
            said, left, prior = f"_said_{pattern.name}", f"_left_{pattern.name}", pattern.prior
            products = f"{chain.total(f'{said} * {left}', weight)} + {prior}e-9 * {weight}"
            squares = f"{chain.total(f'{said} * {said}', weight, f'{left} IS NOT NULL')} + 1e-9 * {weight}"
            slope = clipped(f"COALESCE(({products})\n    / ({squares}), {prior})", 0, MOST_TRUST)
            trust = f"{prior} + ({slope} - {prior})\n    * (1 - {doubt} / ({count} + {doubt}))"
            # A constant series borrows nothing.
            usable = "_varies = 1" if pattern.shared else f"_age > {season.length}"
            columns[f"_trust_{pattern.name}"] = f"CASE WHEN {usable} THEN {trust} END"
    chain.add("trust", "The share of each pattern that has come true so far.", columns)
