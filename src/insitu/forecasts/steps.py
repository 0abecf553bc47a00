"""Forecasts every step from the latest origin and from past ones, and sizes the intervals by the errors."""

import math

from insitu.forecasts import method as constants
from insitu.forecasts.context import Context, taken_from
from insitu.forecasts.definition import ForecastDefinition
from insitu.forecasts.events import total_effect
from insitu.forecasts.fit import ORIGIN_COLUMNS, floored, spread, with_effect
from insitu.forecasts.seasons import add_indexes, factor_and_offset
from insitu.forecasts.windows import WindowChain
from insitu.sql.query import Cte, Query, where

# Errors are counted in bins of a hundredth of their scale, up to this many scales.
_BINS_A_SCALE = 100
_LARGEST_ERROR = 50
# A series of fewer periods has too few errors to size its intervals by.
_FEW_PERIODS = 4


def backtest_spacing(definition: ForecastDefinition) -> int:
    """Returns the periods between origins. They span two horizons, and fall on every weekday and hour."""
    spacing = max(
        definition.method.least_backtest_spacing, math.ceil(2 * definition.horizon / definition.backtests)
    )
    while definition.period in ("hour", "day") and math.gcd(spacing, definition.method.cycle) > 1:
        spacing += 1
    return spacing


def backtest_tables(context: Context) -> dict[str, str]:
    """Returns a row for each series, origin and step. `_back` is 0 for the forecast itself."""
    query, method = Query(context.dialect), context.method
    chain = WindowChain(context, query, _pairs(context, query))
    factor, offset = factor_and_offset(context, add_indexes(chain))
    level = "_far + (_near - _far) * _near_share + _slope * _slope_steps + _momentum * _momentum_steps"
    chain.add(
        "parts",
        "The level and the season at each step. The variance grows as the errors did.",
        {
            "_trend": floored(f"({level})"),
            "_plain_factor": factor,
            "_plain_offset": offset,
            "_variance": _variance(method.far),
        },
    )
    factor, offset = with_effect("_plain_factor", "_plain_offset", total_effect(context))
    return chain.tables(
        "backtest",
        [
            *("_back", "_ahead", "_t", "_age", "_is_signed", "_actual", "_naive", "_trend"),
            "_trend * (_plain_factor - 1) + _plain_offset AS _season",
            f"_trend * {factor} + {offset} AS _forecast",
            f"SQRT(_variance) * {spread(factor)} AS _scale",
        ],
    )


def _variance(far: int) -> str:
    """Returns a step's variance, on the line through those of the first step and of the step `far`."""
    rise = f"CASE WHEN _far_variance > _near_variance THEN (_far_variance - _near_variance) / {far - 1}"
    # Until the far errors are known, the variance grows as a random walk's does.
    growth = f"COALESCE({rise}\n    WHEN _far_variance IS NOT NULL THEN 0 END, _near_variance, 0)"
    doubt = f"(1 + {constants.FEW_ERRORS} / (_error_count + 1))"
    measured = f"(COALESCE(_near_variance, 0) + (_ahead - 1) * {growth}) * {doubt}"
    guessed = f"CASE WHEN _age <= {_FEW_PERIODS} THEN POWER(_near / (2 * (_age - 1)), 2) ELSE 0 END"
    return f"{measured}\n    + {guessed}"


def _steps(context: Context, query: Query) -> Cte:
    """Adds a CTE of the steps."""
    ahead = context.double("_step")
    near, trend, momentum = map(
        context.dialect.number, (constants.NEAR_LEFT, constants.TREND_DAMPING, constants.MOMENTUM_DAMPING)
    )
    return query.cte(
        "steps",
        "Each step, with how much of the near level, the damped trend and the fading drift it gets.",
        [
            "_step AS _ahead",
            f"POWER({near}, ({ahead} - 1) / {context.method.far}) AS _near_share",
            f"({trend} - POWER({trend}, {ahead})) / (1 - {trend}) AS _slope_steps",
            f"(1 - POWER({momentum}, {ahead})) / (1 - {momentum}) AS _momentum_steps",
        ],
        f"FROM {context.table('calendar')}",
        "WHERE _step > 0",
    )


def _pairs(context: Context, query: Query) -> Cte:
    """Adds a CTE that joins what was known at each origin to what is known of each period after it."""
    definition, method, keys = context.definition, context.method, context.keys
    spacing, regressors = backtest_spacing(definition), definition.regressor_numbers
    since = f"_step >= {1 - spacing * definition.backtests}"
    fitted = [*ORIGIN_COLUMNS, *(f"_{kind}_{n}" for n in regressors for kind in ("coefficient", "centre"))]
    seasonal = ["_age", "_is_signed", "_size", *(f"_trust_{pattern.name}" for pattern in method.patterns)]
    state, shares = [*seasonal, *fitted], ["_ahead", "_near_share", "_slope_steps", "_momentum_steps"]
    origins = query.cte(
        "origins",
        f"The first step of the forecast and of {definition.backtests} earlier ones, paired with every step.",
        [
            *taken_from("s", [*keys, "_latest", *seasonal]),
            *("s._t AS _first", "1 - s._step AS _back", *fitted, *shares),
        ],
        f"FROM {context.table('seasons')} AS s",
        f"JOIN {context.table('fit')} AS f ON {context.matching('f', 's', 'f._t = s._t')}",
        f"CROSS JOIN {_steps(context, query)}",
        where(
            f"s.{since} AND f.{since} AND s._step <= 1",
            f"MOD(1 - s._step, {spacing}) = 0" * (spacing > 1),
            "_near IS NOT NULL",
            "(s._step = 1 OR s._step + _ahead <= 1)",
        ),
    )
    rows = {"o._ahead - 1": "target"}

    def known_row(cycle: int, reach: int) -> str:
        """Returns the alias of the row at the same point of the cycle that was known at the origin."""
        ahead = "o._ahead - 1" if definition.horizon <= cycle else f"MOD(o._ahead - 1, {cycle})"
        if reach < min(cycle, definition.horizon):
            ahead = f"LEAST({ahead}, {reach - 1})"
        return rows.setdefault(ahead, f"within_{reach}")

    naive = (
        f"COALESCE({known_row(method.cycle, method.cycle)}._naive, o._latest)"
        if method.seasons
        else "o._latest"
    )
    columns = [
        *taken_from("o", [*context.keys, "_back", *state, *shares]),
        *taken_from("target", ["_t", "_actual"]),
        *taken_from("target", (f"_regressor_{n}" for n in regressors)),
        f"{naive} AS _naive",
    ]
    for pattern in method.patterns:
        columns += taken_from(known_row(pattern.cycle, pattern.reach), [f"_pattern_{pattern.name}"])
    read = [("seasons", alias, ahead) for ahead, alias in rows.items()]
    if definition.has_events:
        read.append(("fit", "effects", "o._ahead - 1"))
        columns += taken_from("effects", ["_event_effect"])
    joins = [
        f"JOIN {context.table(kind)} AS {alias} ON "
        + context.matching(alias, "o", f"{alias}._t = o._first + {ahead}")
        for kind, alias, ahead in read
    ]
    return query.cte(
        "pairs",
        "The period of each step. Beyond one cycle, a pattern repeats what was known at the origin.",
        columns,
        f"FROM {origins} AS o",
        *joins,
        where(*(f"{alias}.{since}" for _, alias, _ in read)),
    )


def widths(context: Context, query: Query) -> Cte:
    """Adds a CTE with, for each step, how many scales wide each interval is on either side."""
    size = f"LEAST(ABS(_actual - _forecast) / _scale, {_LARGEST_ERROR})"
    usable = f"_actual IS NOT NULL AND _age > {_FEW_PERIODS} AND _scale > 1e-6 * ABS(_forecast) + 1e-20"
    sized = query.cte(
        "sized",
        "Each backtest error in hundredths of its scale, so that all series can be counted together.",
        ["_ahead", f"CASE WHEN {usable} THEN FLOOR({_BINS_A_SCALE} * {size}) + 1 END AS _bin"],
        f"FROM {context.table('backtest')}",
    )
    bins = query.cte(
        "bins",
        "How many errors have each size.",
        ["_ahead", "_bin", f"{context.double('COUNT(_bin)')} AS _errors"],
        f"FROM {sized}",
        "GROUP BY _ahead, _bin",
    )
    running = "ORDER BY _bin ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
    ranked = query.cte(
        "ranked",
        "How many errors are that size or smaller.",
        [
            *("_ahead", "_bin"),
            f"SUM(_errors) OVER (PARTITION BY _ahead {running}) AS _within",
            "SUM(_errors) OVER (PARTITION BY _ahead) AS _all",
        ],
        f"FROM {bins}",
    )
    columns, prior = ["_ahead"], constants.INTERVAL_PRIOR
    for level in context.definition.intervals:
        enough = f"100 * _within >= {level} * _all"
        quantile = f"COALESCE(MIN(CASE WHEN {enough} THEN _bin END), 0) / {_BINS_A_SCALE}"
        laplace = -math.log(1 - level / 100) / math.sqrt(2)
        blend = f"(MAX(_all) * {quantile} + {prior * laplace:.4f}) / (MAX(_all) + {prior})"
        columns.append(f"{blend} AS _width_{level}")
    return query.cte(
        "widths",
        "The size within which each share of errors stays. With few, it is near a Laplace distribution's.",
        columns,
        f"FROM {ranked}",
        "GROUP BY _ahead",
    )
