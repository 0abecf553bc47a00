"""Estimates the seasonal patterns of each series, and how far each of them can be trusted."""

from insitu.forecasts.context import clipped
from insitu.forecasts.method import CYCLE_DECAY, MOST_TRUST, PATTERN_LIMIT, Season, SeasonalPattern
from insitu.forecasts.windows import WindowChain


def add_patterns(chain: WindowChain) -> None:
    """Adds `_size`, and `_pattern_NAME` and `_trust_NAME` for each pattern, as they were known beforehand."""
    _add_means(chain)
    if chain.context.method.seasons:
        _add_deviations(chain)
        _add_averages(chain)
        _add_evidence(chain)
        _add_trust(chain)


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


def _add_averages(chain: WindowChain) -> None:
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
