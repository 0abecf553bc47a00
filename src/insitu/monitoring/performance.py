"""SQL for metrics and calibration, over predictions that have been matched with their outcomes.

All of it reads the rows that `outcomes.outcomes_sql` gives: one per prediction and class, in which `actual`
and `predicted` are 1 or 0. A regressor and a binary classifier have one row per prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from insitu.monitoring.batches import by_segment, flag, ratio, segment_aliases, subquery
from insitu.monitoring.metrics.catalog import METRICS, MetricDefinition, interval_names, named_metrics
from insitu.monitoring.metrics.in_sql import ERROR, OF_NUMBERS, PINBALL, Totals, class_auc, metric_sql
from insitu.monitoring.thresholds import Threshold
from insitu.sql.clauses import numbers
from insitu.sql.dialects import Dialect
from insitu.sql.query import Cte, Query, aliased, group_by, select, union, where, within
from insitu.sql.row_identity import joined_key

# The value of `main_metric`.
MAIN_VALUE = (
    "CASE main_metric WHEN 'rmse' THEN rmse WHEN 'auc' THEN auc WHEN 'pinball' THEN pinball ELSE accuracy END"
)

_VERSION = ("model_version", "version_role")
_BATCH = (*_VERSION, "period", "segment_column", "segment")
_MEASURED = ("actual", "predicted", "score", "probability")
_COUNTS = ("row_count", "fitted_rows", "unverified_rows", "positive_class")
_YARDSTICKS = ("main_metric", "baseline", "standard_error")


@dataclass(frozen=True)
class Measuring:
    """What a model's settings add to its metrics: further ones by name, a threshold, and intervals."""

    wanted: Sequence[str] = ()
    threshold: Threshold | None = None
    levels: Sequence[int] = ()

    @property
    def metrics(self) -> list[MetricDefinition]:
        """Returns the metrics that have a column."""
        named = named_metrics([*METRICS, *interval_names(self.levels), *self.wanted])
        return [
            metric
            for metric in named
            if metric.needs != "clusters" and (metric.needs != "interval" or metric.number in self.levels)
        ]

    @property
    def bounds(self) -> list[str]:
        return [f"{end}_{level}" for level in self.levels for end in ("lower", "upper")]


USUAL = Measuring()


def measurements_sql(
    outcomes: str, segments: Sequence[str], dialect: Dialect, measuring: Measuring = USUAL
) -> str:
    """Returns the metrics of each version, period and segment. Those that the task does not have are NULL.

    A version is measured on all its rows, and again on those that it shares with the version `compared_with`.
    """
    query, further = Query(dialect), ("compared_with", "_part")
    measured = (*_MEASURED, *measuring.bounds)
    centre = f"(SELECT AVG(actual) AS _centre FROM {subquery(outcomes, 'all_rows')} WHERE task {OF_NUMBERS})"
    rows = f"{_own_and_shared(query, outcomes, segments, measured)} CROSS JOIN {centre} AS centred"
    batched = _batched(query, rows, segments, measured, [*further, "_centre"])
    totals = Totals(batched, (*_BATCH, *further), weighted=False, key=_batch_key(segments, further, dialect))
    fitted, unverified = (
        totals.aggregate(name, "SUM", flag(f"fitted_on = '{answer}'"))
        for name, answer in (("fitted", "yes"), ("unverified", "unknown"))
    )
    counts = [
        dialect("to_integer", f"COALESCE(MAX({sql}), 0)") for sql in (totals.weight, fitted, unverified)
    ]
    names = [dialect.identifier(metric.name) for metric in measuring.metrics]
    columns = [
        *aliased([*counts, "CASE task WHEN 'binary' THEN MAX(class_label) END"], _COUNTS),
        *aliased([metric_sql(totals, each, measuring.threshold) for each in measuring.metrics], names),
        *aliased(_yardsticks(totals), _YARDSTICKS),
    ]
    metrics = query.define("metrics", "One row for each batch.", totals.select(columns))
    kept = [*_BATCH, "compared_with", *_COUNTS, *names, *_YARDSTICKS, "gain", "gain_error"]
    return query.write(select(kept, f"FROM {_gains(query, metrics)} WHERE _part = ''"))


def performance_sql(measurements: str, dialect: Dialect, measuring: Measuring = USUAL) -> str:
    """Selects each version's metrics on all its rows."""
    names = [dialect.identifier(metric.name) for metric in measuring.metrics]
    columns = [*_BATCH, *_COUNTS, *names, *_YARDSTICKS]
    return select(columns, f"FROM {measurements} WHERE compared_with IS NULL")


def comparison_sql(measurements: str) -> str:
    """Selects the metrics of the champion and of each other version on the rows that the two share."""
    return f"SELECT * FROM {measurements} WHERE compared_with IS NOT NULL"


def calibration_sql(outcomes: str, segments: Sequence[str], dialect: Dialect) -> str:
    """Returns a row per batch, class and decile of the score, from the highest. Tied scores stay together."""
    query, by_class = Query(dialect), (*_BATCH, "class_label")
    partition, key = "PARTITION BY _key", _batch_key(segments, (), dialect)
    lower = dialect("to_integer", f"RANK() OVER ({partition} ORDER BY _score)")
    batched = _batched(query, subquery(outcomes, "outcomes"), segments)
    ranked = query.cte(
        "ranked",
        "How many rows of the batch have a lower score, and how many it has.",
        ["*", f"{lower} - 1 AS _lower", f"{dialect('to_integer', f'COUNT(*) OVER ({partition})')} AS _n"],
        f"FROM (SELECT *, {key} AS _key FROM {batched}) AS keyed WHERE _score IS NOT NULL",
    )
    from_lowest = dialect("divide_integers", "(10 * _lower - 1)", "(_n - 1)")
    decile = dialect("to_integer", f"CASE WHEN _lower = 0 THEN 10 ELSE 10 - {from_lowest} END")
    deciles = query.cte(
        "deciles",
        "Decile 1 holds the highest scores.",
        [
            *("_key", "decile"),
            *(f"MAX(placed.{name}) AS {name}" for name in by_class),
            "COUNT(*) AS _rows",
            "SUM(_actual) AS _actuals",
            "MIN(_score) AS lowest_score",
            "MAX(_score) AS highest_score",
            f"AVG(CASE WHEN task {OF_NUMBERS} THEN _predicted ELSE _probability END) AS mean_predicted",
        ],
        f"FROM (SELECT *, {decile} AS decile FROM {ranked}) AS placed",
        group_by(["_key", "decile"]),
    )
    whole, so_far = f"OVER ({partition})", f"OVER ({partition} ORDER BY decile ROWS UNBOUNDED PRECEDING)"
    totals = query.cte(
        "totals",
        "Sums over the whole batch, and over this decile and those above it.",
        [
            "*",
            f"{ratio(f'SUM(_actuals) {whole}', f'SUM(_rows) {whole}', dialect)} AS _overall",
            f"{ratio(f'SUM(_actuals) {so_far}', f'SUM(_rows) {so_far}', dialect)} AS _mean_so_far",
            f"{ratio(f'SUM(_actuals) {so_far}', f'SUM(_actuals) {whole}', dialect)} AS gain",
        ],
        f"FROM {deciles}",
    )
    columns = [
        *by_class,
        "decile",
        f"{dialect('to_integer', '_rows')} AS row_count",
        *("lowest_score", "highest_score", "mean_predicted"),
        "_actuals / _rows AS mean_actual",
        "_actuals / _rows / NULLIF(_overall, 0) AS lift",
        "_mean_so_far / NULLIF(_overall, 0) AS cumulative_lift",
        "gain",
    ]
    return query.write(select(columns, f"FROM {totals}"))


def _own_and_shared(query: Query, outcomes: str, segments: Sequence[str], measured: Sequence[str]) -> Cte:
    own, filed = [*_VERSION, "task", "class_label", *measured], ["batch_period", *segment_aliases(segments)]
    alone = [*own, *filed, "fitted_on", f"{query.dialect('to_text', 'NULL')} AS compared_with", "'' AS _part"]

    def of_side(ours: str, theirs: str) -> str:
        return f"CASE WHEN sides.n = 0 THEN {ours} ELSE {theirs} END"

    shared = [
        *(of_side(f"champion.{name}", f"other.{name}") for name in own),
        *within("champion", filed),
        "CASE WHEN champion.fitted_on = 'no' OR other.fitted_on = 'yes' "
        "THEN other.fitted_on ELSE champion.fitted_on END",
        of_side("other.model_version", "champion.model_version"),
        "CASE WHEN parts.n = 1 THEN SUBSTR(champion.judged_row, 1, 1) ELSE '' END",
    ]
    pairs = select(
        shared,
        f"FROM {subquery(outcomes, 'champion')} JOIN {subquery(outcomes, 'other')}",
        "  ON champion.judged_row = other.judged_row "
        "AND COALESCE(champion.class_label, '') = COALESCE(other.class_label, '')",
        f"CROSS JOIN {numbers(2, 'sides', 'n')} CROSS JOIN {numbers(2, 'parts', 'n')}",
        "WHERE champion.version_role = 'champion' AND other.version_role <> 'champion'",
    )
    return query.define(
        "rows",
        "Every row, and again each that the champion and another version share, filed as the champion's is.\n"
        "Shared rows are also dealt into 16 parts by their hash, to measure the noise of a gain.",
        union([f"{select(alone)} FROM {outcomes}", pairs]),
    )


def _batched(
    query: Query,
    rows: str,
    segments: Sequence[str],
    measured: Sequence[str] = _MEASURED,
    further: Sequence[str] = (),
) -> Cte:
    join, segment = by_segment(segments, query.dialect)
    return query.cte(
        "batched",
        "Each row in each of its batches. `period` is NULL for all time. A row that was fitted on is blank.",
        [
            *(*_VERSION, *further, "task", "class_label", "fitted_on"),
            "CASE WHEN spans.n = 1 THEN batch_period END AS period",
            *segment,
            *(f"CASE WHEN fitted_on <> 'yes' THEN {name} END AS _{name}" for name in measured),
        ],
        f"FROM {rows} CROSS JOIN {numbers(2, 'spans', 'n')}{join}",
        where("actual IS NOT NULL", "(spans.n = 0 OR batch_period IS NOT NULL)"),
        large=True,
    )


def _batch_key(segments: Sequence[str], further: Sequence[str], dialect: Dialect) -> str:
    """Returns one text for a row's batch and class. Postgres sorts by it three times as fast as by its parts.

    Users' text follows its length, so that no two batches can spell the same key.
    """
    texts = ["class_label", *["segment_column", "segment"] * bool(segments)]
    sized = [part for name in texts for part in (dialect("to_text", f"LENGTH({name})"), name)]
    return joined_key([dialect("to_text", "period"), "model_version", *further, *sized], dialect)


def _gains(query: Query, metrics: Cte) -> Cte:
    rival = "CASE version_role WHEN 'champion' THEN compared_with ELSE model_version END"
    alone = flag("compared_with IS NULL")
    pair = f"OVER (PARTITION BY {rival}, {alone}, period, segment_column, segment, _part)"
    merit = f"CASE WHEN main_metric IN ('rmse', 'pinball') THEN -1 ELSE 1 END * {MAIN_VALUE}"
    paired = query.cte(
        "paired",
        "`gain` is how much better the main metric is than that of `compared_with`, on the same rows.",
        ["*", f"CASE WHEN COUNT(_merit) {pair} = 2\n  THEN 2 * _merit - SUM(_merit) {pair} END AS gain"],
        f"FROM (SELECT *, {merit} AS _merit FROM {metrics}) AS merits",
    )
    of_part, batch = "CASE WHEN _part <> '' THEN gain END", f"PARTITION BY {', '.join(_BATCH)}, compared_with"
    count, mean, square = (
        f"{aggregate} OVER ({batch})"
        for aggregate in (f"COUNT({of_part})", f"AVG({of_part})", f"AVG(POWER({of_part}, 2))")
    )
    error = f"SQRT(ABS({square}\n  - POWER({mean}, 2))\n  / NULLIF({count} - 1, 0))"
    comment = "The standard error of the gain, from how much it differs between the parts."
    return query.cte("gains", comment, ["*", f"{error} AS gain_error"], f"FROM {paired}")


def _yardsticks(totals: Totals) -> list[str]:
    """Returns the name of the main metric, its value for a guess that uses no input, and its standard error.

    The standard error of AUC is Hanley and McNeil's, and that of RMSE comes from the delta method.
    """

    def by_metric(rmse: str, pinball: str, auc: str, accuracy: str) -> str:
        of_numbers = f"WHEN task = 'regression' THEN {rmse}\n  WHEN task = 'quantile' THEN {pinball}"
        return f"CASE {of_numbers}\n  WHEN {totals.is_scored} THEN {auc}\n  ELSE {accuracy} END"

    def error_of_mean(name: str, term: str) -> str:
        mean, square = totals.mean(name, term), totals.mean(f"squared {name}", f"POWER({term}, 2)")
        return f"SQRT(ABS({square} - POWER({mean}, 2)) / {size})"

    number, size, positives, auc = totals.dialect.number, totals.weight, totals.actuals, class_auc(totals)
    share, negatives = f"MAX({positives} / {size})", f"({size} - {positives})"
    commonest = f"GREATEST({share}, CASE task WHEN 'binary' THEN 1 - {share} ELSE 0 END)"
    auc_variance = (
        f"{auc} * (1 - {auc}) / NULLIF({positives} * {negatives}, 0)\n    "
        f"* (1 + ({positives} - 1) * (1 - {auc}) / (2 - {auc})\n    "
        f"+ ({negatives} - 1) * {auc} / (1 + {auc}))"
    )
    squared = f"{ERROR} * {ERROR}"
    rmse = f"SQRT({totals.mean('squared errors', squared)})"
    errors = (
        f"COALESCE(MAX({error_of_mean('squared errors', squared)} / NULLIF({rmse}, 0)) / 2, 0)",
        f"MAX({error_of_mean('pinball sum', PINBALL)})",
        f"AVG(SQRT(ABS({auc_variance})))",
        f"1 / SQRT(4 * MAX({size}))",
    )
    return [
        totals.dialect("to_text", by_metric("'rmse'", "'pinball'", "'auc'", "'accuracy'")),
        by_metric(f"SQRT(MAX({totals.variance}))", number(float("nan")), number(0.5), commonest),
        by_metric(*errors),
    ]
