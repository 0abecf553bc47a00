"""Estimates each series' level and trend, and the size of their errors, as known before each period."""

from insitu.forecasts import method as constants
from insitu.forecasts.context import Context, at_least, clipped
from insitu.forecasts.events import add_regressors, total_effect, with_event_effects
from insitu.forecasts.windows import WindowChain
from insitu.sql.query import Query

# What a forecast needs to know of its origin, beside the season.
ORIGIN_COLUMNS = ("_near", "_far", "_slope", "_momentum", "_near_variance", "_far_variance", "_error_count")


def fit_tables(context: Context) -> dict[str, str]:
    """Returns each period with all that a forecast needs if that period is its first step."""
    definition, query = context.definition, Query(context.dialect)
    chain = WindowChain(context, query, with_event_effects(context, query))
    add_regressors(chain)
    factor, offset = with_effect("_plain_factor", "_plain_offset", total_effect(context))
    chain.add("effects", "All that is known of a period ahead.", {"_factor": factor, "_offset": offset})
    _cut_outliers(chain)
    _add_trend(chain)
    _add_levels(chain)
    _add_losses(chain)
    _blend_levels(chain)
    expected = f"{floored('_near + _momentum')} * _factor"
    return chain.tables(
        "fit",
        [
            *("_t", "_step", "_age", "_actual", "_is_signed", "_factor", "_clean"),
            f"{expected} + _offset AS _expected",
            f"_clean - {expected} AS _error",
            *ORIGIN_COLUMNS,
            *["_event_effect"] * definition.has_events,
            *(f"_{kind}_{n}" for n in definition.regressor_numbers for kind in ("coefficient", "centre")),
        ],
    )


def with_effect(factor: str, offset: str, effect: str | None) -> tuple[str, str]:
    """Returns a seasonal factor and offset, with the effect of events and regressors in them."""
    if not effect:
        return factor, offset
    return (
        f"CASE WHEN _is_signed = 1 THEN 1 ELSE {factor} * {at_least(f'1 + {effect}', 0)} END",
        f"CASE WHEN _is_signed = 1 THEN {offset} + _size * {effect} ELSE 0 END",
    )


def spread(factor: str) -> str:
    """Returns how many times the series' usual error is to be expected in a period with this factor."""
    return f"SQRT({at_least(factor, constants.LEAST_FACTOR)})"


def error_weight(chain: WindowChain) -> str:
    """Returns a period's weight among past errors. Those from a series' youth count far less."""
    method = chain.context.method
    early = f"CASE WHEN _age <= {method.cycle + 1} THEN {constants.FIRST_CYCLE_WEIGHT} ELSE 1 END"
    return f"{chain.weight(method.error_memory)} * _age * _age * {early}"


def floored(level: str) -> str:
    """Returns a level that is not negative, unless the series has been."""
    return f"CASE WHEN _is_signed = 0 AND {level} < 0 THEN 0 ELSE {level} END"


def _cut_outliers(chain: WindowChain) -> None:
    """Adds `_clean`, the value without its offset or any outlier, and `_mass`, its factor."""
    weight = chain.weight(chain.context.method.error_memory)
    surprise = f"(_value - _baseline * _factor - _offset) / {spread('_factor')}"
    chain.add("surprises", "The baseline's error.", {"_surprise": surprise})
    squares = chain.total("_surprise * _surprise", weight)
    count = chain.total("1", weight, "_surprise IS NOT NULL AND _value <> 0")
    chain.add(
        "surprise_limits",
        "The largest error that is still ordinary. Counting only the values that are not zero\n"
        "lets the rare sales of an intermittent series pass.",
        {
            "_limit": f"{constants.OUTLIER_LIMIT} * SQRT({squares}\n    / {count})",
            "_last_surprise": chain.lag("_surprise", 1),
        },
    )
    alone = (
        f"_age > {constants.SETTLING_PERIODS} AND ABS(_surprise) > _limit"
        " AND COALESCE(SIGN(_surprise) * _last_surprise, 0) <= _limit"
    )
    cut = f"(_surprise - SIGN(_surprise) * _limit) * {spread('_factor')}"
    chain.add(
        "clean_values",
        "An outlier is cut back. A second one on the same side is believed, as the level may have shifted.",
        {
            "_clean": f"_value - _offset - CASE WHEN {alone}\n    THEN {cut} ELSE 0 END",
            "_mass": "CASE WHEN _value IS NOT NULL THEN _factor END",
            "_trend_weight": chain.weight(chain.context.method.trend_memory),
        },
    )


def _add_trend(chain: WindowChain) -> None:
    terms = {
        "_total_mass": "_mass",
        "_total": "_clean",
        "_total_age": "_mass * _age",
        "_total_age_squared": "_mass * _age * _age",
        "_total_squared": f"_clean * _clean / {at_least('_factor', constants.LEAST_FACTOR)}",
        "_total_product": "_clean * _age",
    }
    chain.add(
        "totals",
        "The sums that a straight line through the past needs. Old periods fade slowly.",
        {name: chain.total(term, "_trend_weight") for name, term in terms.items()},
    )
    chain.add(
        "moments",
        "The same as means.",
        {name.replace("total", "mean"): f"{name} / NULLIF(_total_mass, 0)" for name in list(terms)[1:]},
    )
    covariance = "(_mean_product - _mean * _mean_age)"
    ages, values = "(_mean_age_squared - _mean_age * _mean_age)", "(_mean_squared - _mean * _mean)"
    varies = f"{ages} > 1e-4 AND {values} > 1e-12 * _mean_squared"
    correlation = clipped(f"ABS({covariance}) / SQRT({ages} * {values})", 0, 1)
    chain.add(
        "line",
        "The line's slope and correlation.",
        {
            "_line_slope": f"CASE WHEN {varies} THEN {covariance} / {ages} ELSE 0 END",
            "_correlation": f"CASE WHEN {varies} THEN {correlation} ELSE 0 END",
        },
    )


def _add_levels(chain: WindowChain) -> None:
    method, fallback = chain.context.method, constants.FALLBACK_MASS
    windows, later = method.windows, method.far - 1

    def recent(total: str, periods: int) -> str:
        return f"({total} - COALESCE({chain.lag(total, periods)}, 0)) / {chain.weight(method.trend_memory)}"

    maturity = f"(_age - 1) / (_age - 1 + {constants.TREND_PRIOR})"
    chain.add(
        "sums",
        "The trend is the slope, shrunk where the line fits badly or is short. A sum of recent periods is\n"
        f"the growth of a total. The period {method.far} steps ahead will judge this row's levels.",
        {"_slope": f"{constants.TREND_SHARE} * _line_slope * _correlation * {maturity}"}
        | {f"_sum_{k}": recent("_total", k) for k in windows}
        | {f"_mass_{k}": recent("_total_mass", k) for k in windows}
        | {"_later_clean": chain.lead("_clean", later), "_later_factor": chain.lead("_factor", later)},
    )
    longest = f"(_sum_{windows[-1]} + {fallback} * _mean) / (_mass_{windows[-1]} + {fallback})"
    chain.add(
        "long_level",
        "The level that fills in for an empty window, and how much this period's errors count.",
        {"_long_level": longest, "_error_weight": error_weight(chain)},
    )
    chain.add(
        "levels",
        "Moving averages, each carried forward along the trend, and how full each one's window is.",
        {
            f"_level_{k}": f"(_sum_{k} + {fallback} * _long_level) / (_mass_{k} + {fallback})"
            f" + _slope * (1 + {constants.LAG_SHARE / 2} * (LEAST({k}, _age - 1) - 1))"
            for k in windows
        }
        | {f"_filled_{k}": clipped(f"_mass_{k} / {clipped('_age - 1', 1, k)}", "1e-6", 1) for k in windows}
        # This keeps rounding from choosing among averages that are all exact.
        | {"_least_loss": f"(1e-18 * _mean_squared + {chain.context.dialect.number(1e-60)}) * _error_weight"},
    )


def _add_losses(chain: WindowChain) -> None:
    method, columns = chain.context.method, {}
    windows = method.windows
    for kind, step, value, factor in (
        ("near", 1, "_clean", "_factor"),
        ("far", method.far, "_later_clean", "_later_factor"),
    ):
        weight = f"_error_weight / {at_least(factor, constants.LEAST_FACTOR)}"
        for k in windows:
            level = f"_level_{k}" if step == 1 else f"(_level_{k} + {step - 1} * _slope)"
            miss = f"({value} - {factor} * {level})"
            squares = chain.long_before(f"SUM({weight}\n    * {miss} * {miss})", step)
            columns[f"_{kind}_loss_{k}"] = f"COALESCE({squares}, 0)"
        judged = f"CASE WHEN {value} + _level_{windows[0]} IS NOT NULL THEN _error_weight END"
        columns[f"_{kind}_judged"] = chain.long_before(f"SUM({judged})", step)
    chain.add(
        "losses", f"Each average's squared errors so far, one step and {method.far} steps ahead.", columns
    )


def _blend_levels(chain: WindowChain) -> None:
    windows = chain.context.method.windows
    priors = {"near": constants.NEAR_PRIOR, "far": constants.FAR_PRIOR}
    chain.add(
        "best_losses",
        "The smallest of them.",
        {
            f"_{kind}_best": f"LEAST({', '.join(f'_{kind}_loss_{k}' for k in windows)}) + _least_loss"
            for kind in priors
        },
    )
    weights = {}
    for kind, prior in priors.items():
        for position, k in enumerate(windows):
            ratio = at_least(f"_{kind}_best / (_{kind}_loss_{k} + _least_loss)", "1e-4")
            merit = f"POWER({ratio}, {constants.SHARPNESS})"
            weights[f"_{kind}_weight_{k}"] = f"{prior**position:.4g} * {merit} * _filled_{k}"
    chain.add(
        "weights", "An average counts more the smaller its errors are, and the fuller its window is.", weights
    )

    def blend(kind: str, column: str) -> str:
        total = "\n    + ".join(f"_{kind}_weight_{k} * {column}_{k}" for k in windows)
        return f"({total})\n    / ({' + '.join(f'_{kind}_weight_{k}' for k in windows)})"

    short, long = windows[-3:-1]
    drift = f"(_level_{short} - _level_{long}) / {(long - short) / 2}"
    chain.add(
        "blends",
        "The levels for the first steps and for later ones, their errors' variances, and the drift.",
        {f"_{kind}": blend(kind, "_level") for kind in priors}
        | {f"_{kind}_variance": f"{blend(kind, f'_{kind}_loss')} / _{kind}_judged" for kind in priors}
        | {
            "_error_count": "COALESCE(_near_judged / _error_weight, 0)",
            "_momentum": f"{constants.MOMENTUM_SHARE} * _correlation * _correlation * {drift}",
        },
    )
