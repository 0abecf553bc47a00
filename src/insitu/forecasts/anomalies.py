"""Judges each past period by the forecast that was made for it one step earlier."""

from collections.abc import Sequence
from statistics import NormalDist

from insitu.forecasts import method as constants
from insitu.forecasts.context import Context, at_least, clipped, taken_from
from insitu.forecasts.fit import error_weight, floored, spread
from insitu.forecasts.results import with_times
from insitu.forecasts.windows import WindowChain
from insitu.sql.query import Cte, Query, select


def anomalies_sql(context: Context) -> str:
    """Returns each past period with its expected value, its bounds and whether it lies outside them."""
    query, keys = Query(context.dialect), context.keys
    margins = _margins(context, query)
    bounds = query.cte(
        "bounds",
        "The bounds of an ordinary period.",
        [
            *taken_from("m", [*keys, "_t"]),
            *("_actual", "_expected"),
            f"{floored('_expected - _widening * _below')} AS _lower",
            "_expected + _widening * _above AS _upper",
        ],
        f"FROM {margins} AS m",
        f"JOIN {_widening(context, query, margins)} AS w ON w._t = m._t",
    )
    columns = [
        *taken_from("r", keys),
        f"c._time AS {context.time}",
        *("_actual AS actual", "_expected AS expected", "_lower AS lower_bound", "_upper AS upper_bound"),
        f"{context.dialect('to_boolean', '(_actual < _lower OR _actual > _upper)')} AS is_anomaly",
    ]
    return query.write(select(columns, *with_times(context, bounds)))


def _margins(context: Context, query: Query) -> Cte:
    """Adds a CTE with how far `_below` and `_above` its forecast a period may be, if tails are light."""
    past = query.cte(
        "past", "The complete periods.", ["*"], f"FROM {context.table('fit')}", "WHERE _step <= 0"
    )
    chain = WindowChain(context, query, past)
    _add_scales(chain)
    squared = NormalDist().inv_cdf(context.definition.anomalies.false_alarm_rate / 2) ** 2
    share = constants.INTERMITTENT_SHARE
    rare = (
        f"_is_signed = 0 AND _sold < {share} * _known AND _expected < {share} * _size"
        f" AND _sale_count >= {constants.LEAST_ERRORS}"
    )
    # Only a sale can be too large, so all false alarms fall to one tail of these few periods.
    rarer = at_least(f"{squared:.6f} + 2 * LN({at_least('_sold / _known', '1e-6')} / 2)", 1)
    chain.add(
        "quantiles",
        "Where sales are rare, one is judged by the sizes of the others, at this squared normal quantile.",
        {"_sale_quantile": f"CASE WHEN {rare}\n    THEN {rarer} END"},
    )
    skew = "CASE WHEN _is_signed = 1 THEN 0 WHEN _expected > _scale THEN _scale / _expected ELSE 1 END"
    width, dense = _student(f"{squared:.6f}", "_count"), "CASE WHEN _sale_quantile IS NULL THEN"
    sale = (
        f"{_student('_sale_quantile', '_sale_count')}\n      + (_sale_quantile - 1) / 6 * _size_scale / _size"
    )
    chain.add(
        "margins",
        "Student's t allows for few errors. Values near zero stray further up than down, as counts do.",
        {
            "_below": f"{dense} {width} * _scale\n    ELSE _expected END",
            "_above": f"{dense} ({width}\n      + {(squared - 1) / 6:.6f} * {skew}) * _scale\n"
            f"    ELSE _size - _expected + ({sale}) * _size_scale END",
        },
    )
    columns = [
        *("_t", "_is_signed", "_actual", "_expected", "_below", "_above"),
        "CASE WHEN _actual < _expected - _below OR _actual > _expected + _above THEN 1\n"
        "    WHEN _actual + _above IS NOT NULL THEN 0 END AS _is_beyond",
    ]
    source = f"FROM {chain.cte()}"
    return query.cte("judged", "Whether each period lies beyond them.", [*context.keys, *columns], source)


def _add_scales(chain: WindowChain) -> None:
    """Adds the `_scale` of the earlier errors, and the `_size` and `_size_scale` of the earlier sales."""
    chain.add(
        "weights",
        "How much this period's error counts, and its value. Sales may be few, so they fade more slowly.",
        {"_weight": error_weight(chain), "_sale_weight": chain.weight(chain.context.method.trend_memory)},
    )
    known, sold = "_error IS NOT NULL", "_error IS NOT NULL AND _actual <> 0"
    square = f"_error * _error / {at_least('_factor', constants.LEAST_FACTOR)}"
    chain.add(
        "sums",
        "The earlier errors, and the earlier sales, which are the values that were not zero.",
        {
            "_squares": chain.total(square, "_weight"),
            "_known": chain.total("1", "_weight", known),
            "_sold": chain.total("1", "_weight", sold),
            "_sales": chain.total("1", "_sale_weight", sold),
            "_sizes": chain.total("_clean", "_sale_weight", sold),
            "_squared_sizes": chain.total("_clean * _clean", "_sale_weight", sold),
        },
    )
    # At a seasonal peak, errors may grow with the factor itself and not just with its root.
    peak = f"CASE WHEN _factor > 1 THEN _factor ELSE {spread('_factor')} END"
    count = f"{constants.ERROR_WORTH} * _sold / _weight"
    least = f"POWER({constants.LEAST_SIZE_VARIATION} * _sizes / _sales, 2)"
    chain.add(
        "scales",
        "The usual error for each sale, the mean and deviation of the sales, and how many there are of each.",
        {
            "_count": f"CASE WHEN {count} >= {constants.LEAST_ERRORS} THEN {count} END",
            "_scale": f"SQRT(_squares / _sold) * {peak} + 1e-9 * ABS(_expected)",
            "_sale_count": "_sales / _sale_weight",
            "_size": "_sizes / _sales",
            "_size_scale": f"SQRT({at_least('_squared_sizes / _sales - POWER(_sizes / _sales, 2)', least)})",
        },
    )


def _student(squared_normal: str, count: str) -> str:
    """Returns nearly the quantile of Student's t with so many degrees of freedom, from the normal one."""
    return f"SQRT({count} * (EXP({squared_normal} * ({count} - 1.5) / POWER({count} - 1, 2)) - 1))"


def _widening(context: Context, query: Query, margins: Cte) -> Cte:
    """Adds a CTE with the factor by which each period's margins allow for heavy tails."""
    rate = context.dialect.number(context.definition.anomalies.false_alarm_rate)
    counts = query.cte(
        "counts",
        "How many series were beyond their margins in each period, and how many should have been.",
        ["_t", "COALESCE(SUM(_is_beyond), 0) AS _beyond", f"{rate} * COUNT(_is_beyond) AS _allowed"],
        f"FROM {margins}",
        "GROUP BY _t",
    )
    most, prior = constants.MOST_EXCESS, constants.TAIL_PRIOR
    earlier = "OVER (ORDER BY _t ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    beyond = f"SUM(LEAST({context.double('_beyond')}, 1 + {most} * _allowed)) {earlier}"
    excess = f"COALESCE(({beyond} + {prior})\n    / (SUM(_allowed) {earlier} + {prior}), 1)"
    return query.cte(
        "tails",
        "If earlier periods left their margins too often, the errors have heavy tails and the margins widen.",
        ["_t", f"POWER({clipped(excess, 1, most)}, {constants.TAIL_POWER}) AS _widening"],
        f"FROM {counts}",
    )


def latest_anomalies_sql(context: Context, columns: Sequence[str] = ("a.*",), *clauses: str) -> str:
    """Returns the anomalies `a` among the latest periods `c` of the calendar."""
    return select(
        columns,
        f"FROM {context.table('anomalies')} AS a",
        f"JOIN {context.table('calendar')} AS c ON c._time = a.{context.time}",
        f"WHERE a.is_anomaly AND c._step > -{context.definition.anomalies.latest}",
        *clauses,
    )
