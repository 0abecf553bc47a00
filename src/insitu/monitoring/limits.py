"""SQL that holds the champion's latest metrics against their limits. The test and the status both run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from insitu.monitoring.batches import flag, subquery
from insitu.monitoring.metrics.catalog import named_metrics
from insitu.monitoring.performance import MAIN_VALUE
from insitu.sql.dialects import Dialect
from insitu.sql.query import Cte, Query, aliased, select, union, where

# A model may lose this share of its lead over a blind guess, or gain this share of its RMSE.
MARGIN = 0.1
# It may also lose this many standard errors, which noise does in about one period in 700.
NOISE = 3
# A classifier must be this many standard errors above a blind guess to be told from one.
CLEAR = 2
# An interval's coverage may fall short by the noise of the period, and of calibrating on this many rows.
CALIBRATING_ROWS = 500

_COLUMNS = ("model_version", "period", "metric", "metric_value", "expected", "reference", "basis")
_IS_ERROR = "main_metric IN ('rmse', 'pinball')"


@dataclass(frozen=True)
class RecordedMetrics:
    """The registry's tables. With several targets, `suffix` ends the names of one target's metrics."""

    versions: str
    metrics: str
    suffix: str = ""


def limits_sql(
    performance: str,
    limits: Mapping[str, float],
    min_rows: int,
    recorded: RecordedMetrics | None,
    dialect: Dialect,
    *,
    levels: Sequence[int] = (),
    only_missed: bool = False,
) -> str:
    """Returns a row per limit, for the champion's latest period that has enough rows, or else for all time.

    `basis` says where the limit `expected` comes from: `expect`, or else `holdout`, `reported` or
    `first period`, whose figure is `reference`, or `chance`. Each of the intervals' `levels` that `expect`
    does not name adds a row with the basis `interval`.
    """
    query, nothing = Query(dialect), dialect.number(float("nan"))
    periods = query.cte(
        "periods",
        "The champion's periods that have enough rows. `_age` is 1 for the one that is judged.",
        [
            "*",
            f"{MAIN_VALUE} AS _value",
            f"ROW_NUMBER() OVER (ORDER BY {flag('period IS NULL')}, period DESC) AS _age",
        ],
        f"FROM {subquery(performance, 'performance')}",
        where(
            f"version_role = 'champion' AND segment_column IS NULL AND row_count >= {min_rows}",
            "" if limits else f"{MAIN_VALUE} IS NOT NULL",
        ),
    )
    if limits:
        rows = [
            f"SELECT model_version, period, '{name}' AS metric, {dialect.identifier(name)} AS metric_value, "
            f"{dialect.number(limit)} AS expected,\n  {nothing} AS reference, 'expect' AS basis "
            f"FROM {periods} WHERE _age = 1"
            for name, limit in limits.items()
        ]
        judged = query.define("limits", "The limits under `expect` in insitu.yml.", union(rows))
    else:
        judged = _default_limit(query, periods, recorded)
    if unnamed := [level for level in levels if f"coverage_{level}" not in limits]:
        rows = [select(_COLUMNS, f"FROM {judged}"), *(_coverage_limit(periods, level) for level in unnamed)]
        judged = query.define("all_limits", "An interval must also cover its share of outcomes.", union(rows))
    held = named_metrics([*limits, "rmse", "pinball"])
    lower = ", ".join(f"'{metric.name}'" for metric in held if metric.better != "higher")
    shortfall = f"WHEN metric IN ({lower}) THEN ABS(metric_value) - expected ELSE expected - metric_value"
    missed = f"CASE {shortfall} END > 0"
    if only_missed:
        return query.write(f"SELECT * FROM {judged}\nWHERE {missed}")
    return query.write(f"SELECT *, {flag(missed)} AS missed FROM {judged}")


def _coverage_limit(periods: Cte, level: int) -> str:
    dialect, share = periods.query.dialect, level / 100
    sizes = f"1 / {dialect('to_double', 'row_count')} + {dialect.number(1 / CALIBRATING_ROWS)}"
    noise = f"{NOISE} * SQRT({dialect.number(level * (100 - level) / 100**2)} * ({sizes}))"
    name, reference = f"coverage_{level}", dialect.number(share)
    columns = [
        "model_version",
        "period",
        f"'{name}'",
        name,
        f"{reference} - {noise}",
        reference,
        "'interval'",
    ]
    return select(columns, f"FROM {periods} WHERE _age = 1")


def _default_limit(query: Query, periods: Cte, recorded: RecordedMetrics | None) -> Cte:
    references = query.define(
        "references",
        "What the champion can be held to: its hold-out, or else an earlier period that it cannot have seen.",
        union(_references(periods, recorded, query.dialect)),
    )
    # The reference was measured on a sample too. One of unknown size is taken to be as large as this period.
    size = f"{query.dialect('to_double', 'row_count')} / COALESCE(NULLIF(_rows, 0), row_count)"
    compared = query.cte(
        "compared",
        "The judged period beside its best reference, if it has one.",
        ["*", f"{size} AS _size", "ROW_NUMBER() OVER (ORDER BY _rank, _basis) AS _choice"],
        f"FROM (SELECT * FROM {periods} WHERE _age = 1) AS latest",
        f"LEFT JOIN {references} ON _version = model_version AND _metric = main_metric",
    )
    margin, noise = query.dialect.number(MARGIN), f"{NOISE} * standard_error * SQRT(1 + _size)"
    limit = (
        f"CASE WHEN {_IS_ERROR} "
        f"THEN _reference * (1 + {margin} + COALESCE({noise} / NULLIF(_value, 0), 0))"
        f"\n  WHEN _reference > baseline + {CLEAR} * standard_error * SQRT(_size)"
        f" THEN _reference - {margin} * (_reference - baseline) - {noise} END"
    )
    limited = query.cte(
        "limited",
        f"A metric may be worse than its reference by a margin, and by {NOISE} standard errors.",
        ["*", f"{limit} AS _limit"],
        f"FROM {compared} WHERE _choice = 1",
    )
    lead = f"CASE WHEN {_IS_ERROR} THEN COALESCE(baseline - _limit, 1) ELSE _limit - baseline END"
    is_unproven = f"_limit IS NULL AND NOT {_IS_ERROR}"
    guess = f"baseline + {flag(is_unproven)} * {CLEAR} * standard_error"
    applies = f"_limit IS NOT NULL AND {lead} > 0"
    return query.cte(
        "limits",
        "No limit is laxer than a blind guess. A classifier with no better reference must clearly beat one.",
        [
            *("model_version", "period", "main_metric AS metric", "_value AS metric_value"),
            "_reference AS reference",
            f"CASE WHEN {applies} THEN _limit\n  ELSE {guess} END AS expected",
            f"CASE WHEN {applies} THEN _basis ELSE 'chance' END AS basis",
        ],
        f"FROM {limited}",
    )


def _references(periods: Cte, recorded: RecordedMetrics | None, dialect: Dialect) -> list[str]:
    """The reference with the lowest `_rank` is used."""
    names = ("_version", "_metric", "_reference", "_rows", "_basis", "_rank")
    earlier = aliased(
        ("model_version", "main_metric", "_value", "row_count", "'first period'", "-_age"), names
    )
    selects = [
        select(earlier, f"FROM {periods} WHERE _age > 1 AND period IS NOT NULL AND unverified_rows = 0")
    ]
    if recorded:
        metric = f"REPLACE(metric, {dialect.text(recorded.suffix)}, '')" if recorded.suffix else "metric"
        metrics, versions = subquery(recorded.metrics, "metrics"), subquery(recorded.versions, "versions")
        selects.append(
            select(
                ["metrics.version", metric, "metric_value", "row_count", "split", "-1000000"],
                f"FROM {metrics} JOIN {versions}",
                "  ON metrics.version = versions.version AND metrics.run_id = versions.run_id "
                + where("split <> 'train'", f"metric <> {metric}" if recorded.suffix else ""),
            )
        )
    return selects
