"""The tables that users read: the forecast, its totals, its history and its accuracy."""

from statistics import NormalDist

from insitu.forecasts.context import Context, taken_from
from insitu.forecasts.fit import floored
from insitu.forecasts.steps import widths
from insitu.sql.query import Cte, Query, group_by, select, union, where


def bound_columns(context: Context) -> list[str]:
    return [f"{side}_{level}" for level in context.definition.intervals for side in ("lower", "upper")]


def forecast_columns(context: Context) -> list[str]:
    """Returns the quoted columns of the forecast's table."""
    parts = ["trend", "season", *["events"] * context.definition.has_effects]
    return [
        *context.keys,
        context.time,
        "step",
        "forecast",
        *bound_columns(context),
        *parts,
        "seasonal_naive",
    ]


def _interval(level: int, centre: str, margin: str) -> list[str]:
    return [f"{floored(f'{centre} - {margin}')} AS lower_{level}", f"{centre} + {margin} AS upper_{level}"]


def _bounded(context: Context, query: Query) -> Cte:
    """Adds a CTE of the backtest's rows with their intervals."""
    bounds = [
        bound
        for level in context.definition.intervals
        for bound in _interval(level, "_forecast", f"_width_{level} * _scale")
    ]
    kept = ["_back", "_ahead", "_t", "_actual", "_forecast", "_naive", "_trend", "_season"]
    return query.cte(
        "bounded",
        "Each forecast with its intervals.",
        [*taken_from("b", [*context.keys, *kept]), *bounds],
        f"FROM {context.table('backtest')} AS b",
        f"JOIN {widths(context, query)} AS w ON w._ahead = b._ahead",
    )


def with_times(context: Context, rows: Cte | str, *conditions: str) -> list[str]:
    """Returns the clauses that give rows their period's `_time`. An hour that the clocks skip has none."""
    calendar = f"JOIN {context.table('calendar')} AS c ON c._t = r._t"
    return [f"FROM {rows} AS r", calendar, where("c._time IS NOT NULL", *conditions)]


def forecast_sql(context: Context) -> str:
    """Returns the forecast of each series and step, with its intervals and its parts."""
    query = Query(context.dialect)
    columns = [
        *context.keys,
        f"c._time AS {context.time}",
        f"{context.dialect('to_integer', '_ahead')} AS step",
        "_forecast AS forecast",
        *bound_columns(context),
        "_trend AS trend",
        "_season AS season",
        *["_forecast - (_trend + _season) AS events"] * context.definition.has_effects,
        "_naive AS seasonal_naive",
    ]
    return query.write(select(columns, *with_times(context, _bounded(context, query), "_back = 0")))


def totals_sql(context: Context) -> str:
    """Returns the forecasts added up over the last series column, then the last two, and so on."""
    query, keys, selects = Query(context.dialect), context.keys, []
    for count in reversed(range(len(keys))):
        kept = keys[:count]
        sums = query.cte(
            "sums",
            "The forecasts from each origin, added up.",
            [
                *(*kept, "_back", "_ahead", "_t"),
                "SUM(_forecast) AS _total",
                "SUM(_actual - _forecast) AS _error",
                "SUM(_scale) AS _summed_scale",
                "MAX(_is_signed) AS _any_signed",
            ],
            f"FROM {context.table('backtest')}",
            group_by([*kept, "_back", "_ahead", "_t"]),
        )
        squares = f"AVG(_error * _error) OVER (PARTITION BY {', '.join([*kept, '_ahead'])})"
        errors = f"COUNT(_error) OVER (PARTITION BY {', '.join([*kept, '_ahead'])})"
        variance = f"{squares} * (1 + 3 / ({context.double(errors)} + 1))"
        scaled = query.cte(
            "scaled",
            "Errors partly cancel in a total, so its intervals come from the total's own backtest errors.",
            [
                "*",
                "_any_signed AS _is_signed",
                f"COALESCE(SQRT({variance}), _summed_scale) AS _total_scale",
            ],
            f"FROM {sums}",
        )
        columns = [
            *kept,
            *(f"NULL AS {key}" for key in keys[count:-1]),
            f"c._time AS {context.time}",
            f"{context.dialect('to_integer', '_ahead')} AS step",
            "_total AS forecast",
        ]
        for level in context.definition.intervals:
            margin = f"{NormalDist().inv_cdf(0.5 + level / 200):.4f} * _total_scale"
            columns += _interval(level, "_total", margin)
        selects.append(select(columns, *with_times(context, scaled, "_back = 0")))
    return query.write(union(selects))


def _latest_made(context: Context, query: Query, history: str, columns: list[str]) -> Cte:
    """Adds a CTE of the history, with only the last forecast made from each origin."""
    identity = [*context.keys, context.time, "step"]
    rank = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(identity)} ORDER BY made_at DESC)"
    ranked = query.cte(
        "made",
        "The forecasts made so far. Late rows can lead to a second one from the same origin.",
        ["*", f"{rank} AS _newest"],
        f"FROM {history}",
        f"WHERE period_unit = '{context.definition.period}'",
    )
    return query.cte(
        "last_made", "The last of those.", [*identity, *columns], f"FROM {ranked}", "WHERE _newest = 1"
    )


def history_sql(context: Context, history: str | None, columns: str = "*", condition: str = "") -> str:
    """Returns the rows to add to the history, which is None before its first build.

    `columns` may fit them to that table. It reads `insitu_input`, as does the further `condition`.
    """
    query, time = Query(context.dialect), context.time
    unit = context.dialect("to_text", context.dialect.text(context.definition.period))
    clauses = [f"FROM {context.table('forecast')} AS f"]
    if history:
        same = context.matching("h", "f", f"h.{time} = f.{time}", "h.step = f.step")
        # Parallel sums may differ in their last digits from one build to the next.
        changed = "ABS(f.forecast - h._made) > 1e-9 * (ABS(f.forecast) + ABS(f.trend))"
        made = _latest_made(context, query, history, ["forecast AS _made"])
        clauses += [f"LEFT JOIN {made} AS h ON {same}", f"WHERE h._made IS NULL OR {changed}"]
    added = query.cte(
        "added",
        "The forecasts that are new or have changed.",
        [
            *taken_from("f", forecast_columns(context)),
            f"{unit} AS period_unit",
            f"{context.started_at} AS made_at",
        ],
        *clauses,
    )
    return query.write(select([columns], f"FROM {added} AS insitu_input", where(condition)))


def accuracy_sql(context: Context) -> str:
    """Returns the errors by series and step: of the backtest, and of the forecasts in the history."""
    query, keys, bounds = Query(context.dialect), context.keys, bound_columns(context)
    made = _latest_made(context, query, context.table("history"), ["forecast", "seasonal_naive", *bounds])
    came_true = query.cte(
        "came_true",
        "The forecasts that were really made, beside what then happened.",
        [
            *taken_from("h", [*keys, *bounds]),
            *(
                "h.step AS _ahead",
                "a.actual AS _actual",
                "h.forecast AS _forecast",
                "h.seasonal_naive AS _naive",
            ),
        ],
        f"FROM {made} AS h",
        f"JOIN {context.table('anomalies')} AS a ON "
        + context.matching("a", "h", f"a.{context.time} = h.{context.time}"),
    )
    error, naive_error = "AVG(ABS(_forecast - _actual))", "AVG(ABS(_naive - _actual))"
    measures = [
        "COUNT(*) AS periods",
        f"{error} AS mae",
        f"{naive_error} AS naive_mae",
        f"{error} / NULLIF({naive_error}, 0) AS relative_mae",
        "AVG(_forecast - _actual) AS bias",
    ]
    for level in context.definition.intervals:
        slack = "1e-9 * ABS(_forecast)"
        inside = f"_actual BETWEEN lower_{level} - {slack} AND upper_{level} + {slack}"
        covered = context.double(f"CASE WHEN {inside} THEN 1 WHEN lower_{level} IS NOT NULL THEN 0 END")
        measures.append(f"AVG({covered}) AS coverage_{level}")
    return query.write(
        union(
            select(
                [
                    *keys,
                    f"'{source}' AS source",
                    f"{context.dialect('to_integer', '_ahead')} AS step",
                    *measures,
                ],
                f"FROM {rows}",
                "WHERE _actual IS NOT NULL AND _naive IS NOT NULL",
                group_by([*keys, "_ahead"]),
            )
            for source, rows in (("backtest", _bounded(context, query)), ("history", came_true))
        )
    )
