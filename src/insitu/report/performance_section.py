"""How good the champion is: on its hold-out, and on labelled rows by period, segment and decile."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from insitu.monitoring.bins import MIN_LEVEL_ROWS
from insitu.monitoring.metrics.catalog import MetricDefinition
from insitu.report.charts import COLOURS, Chart, Line, against, over_time
from insitu.report.scores import Score, holdout_scores, measured_scores
from insitu.report.tables import ModelTables, Row
from insitu.report.wording import moment

_CHARTED = (
    "auc",
    "log_loss",
    "precision",
    "recall",
    "rmse",
    "mae",
    "r2",
    "bias",
    "pinball",
    "coverage",
    "cost",
)
_CHARTED_PERIODS, _SEGMENT_PERIODS = 60, 6
_CLASSES_A_CHART, _CHARTED_CLASSES = 5, 30
# Among many segments some miss a 95% interval by chance, so one must miss it by half again, on enough rows.
_CLEARLY, _ENOUGH_ROWS = 1.5, 30


@dataclass(frozen=True)
class Measured:
    """A row of `__performance` with its scores. `is_worse` if clearly worse than all segments together."""

    row: Row
    scores: dict[str, Score]
    is_worse: bool = False

    @property
    def main(self) -> Score | None:
        return self.scores.get(self.row["main_metric"])


@dataclass(frozen=True)
class Segments:
    """One column's segments, worst first, each over all time and then in each of the `periods`.

    `too_small` counts those left out, whose metrics would tell of single rows.
    """

    column: str
    periods: Sequence[str]
    rows: Sequence[tuple[Measured, Sequence[Measured | None]]]
    too_small: int


@dataclass(frozen=True)
class Performance:
    """`overall` is for all labelled rows. `periods` are newest first. `notes` say what is left out."""

    metrics: Sequence[MetricDefinition]
    holdout: dict[str, Score]
    overall: Measured | None
    periods: Sequence[Measured]
    segments: Sequence[Segments]
    charts: Sequence[Chart]
    notes: Sequence[str]


def performance_section(tables: ModelTables) -> Performance | None:
    holdout = holdout_scores(tables, tables.champion) if tables.champion else {}
    own = [row for row in tables.performance if row["row_count"] and row["model_version"] == tables.champion]
    measured = [
        Measured(row, measured_scores(tables, row)) for row in own if row["row_count"] >= MIN_LEVEL_ROWS
    ]
    if not measured and not holdout:
        return None
    overall = next((each for each in measured if not each.row["period"]), None)
    periods = [each for each in measured if each.row["period"]]
    every = [*(each.scores for each in measured), holdout]
    metrics = {name: score.metric for scores in every for name, score in scores.items()}
    limits = {row["metric"]: row["expected"] for row in tables.limits}
    trends = [
        trend(tables, metric.title, metric, [each.row for each in periods], limits.get(name))
        for name, metric in metrics.items()
        if metric.formula in _CHARTED or name in limits
    ]
    has_deciles = overall is not None and overall.row["row_count"] >= 10 * MIN_LEVEL_ROWS
    classes = list(dict.fromkeys(row["class_label"] for row in tables.calibration if has_deciles))
    omissions = {
        f"Calibration and lift need {10 * MIN_LEVEL_ROWS} labelled rows.": overall and not has_deciles,
        f"A period of under {MIN_LEVEL_ROWS} labelled rows is left out.": overall and own[len(measured) :],
        f"Charts show the latest {_CHARTED_PERIODS} of {len(periods):,} periods.": periods[_CHARTED_PERIODS:],
        f"Charts show {_CHARTED_CLASSES} of {len(classes):,} classes.": classes[_CHARTED_CLASSES:],
    }
    return Performance(
        list(metrics.values()),
        holdout,
        overall,
        periods[::-1],
        _segments(tables, measured) if overall else [],
        [*filter(None, trends), *_decile_charts(tables, classes)],
        [note for note, applies in omissions.items() if applies],
    )


def _segments(tables: ModelTables, wholes: Sequence[Measured]) -> list[Segments]:
    references = {each.row["period"]: each.main for each in wholes}
    periods = sorted(filter(None, references), reverse=True)[:_SEGMENT_PERIODS]
    periods *= len(periods) > 1
    found: dict[str, dict[str | None, dict[object, Measured]]] = defaultdict(lambda: defaultdict(dict))
    for row in tables.segment_performance:
        cells = found[row["segment_column"]][row["segment"]]
        if row["row_count"] >= MIN_LEVEL_ROWS:
            scores = measured_scores(tables, row)
            is_worse = _is_clearly_worse(scores.get(row["main_metric"]), references.get(row["period"]))
            cells[row["period"]] = Measured(row, scores, is_worse and row["row_count"] >= _ENOUGH_ROWS)

    def worst_first(each: Measured) -> tuple[float, str]:
        return each.main.metric.merit(each.main.value) if each.main else float("inf"), str(
            each.row["segment"]
        )

    names, listed = [moment(period, tables.config.monitor.period) for period in periods], []
    for column, values in sorted(found.items()):
        rows = [(cells[None], list(map(cells.get, periods))) for cells in values.values() if None in cells]
        rows.sort(key=lambda row: worst_first(row[0]))
        listed.append(Segments(column, names, rows, len(values) - len(rows)))
    return listed


def _is_clearly_worse(score: Score | None, whole: Score | None) -> bool:
    return bool(score and whole and score.side_of(whole.value, widened=_CLEARLY) < 0)


def trend(
    tables: ModelTables, title: str, metric: MetricDefinition, rows: Sequence[Row], limit: float | None = None
) -> Chart | None:
    """Draws a line for each version among the rows, unless they are all of one period."""
    rows = [row for row in rows if row.get(metric.name) is not None]
    periods = sorted({row["period"] for row in rows})[-_CHARTED_PERIODS:]
    if not periods[1:]:
        return None
    lines, versions = [], list(dict.fromkeys(row["model_version"] for row in rows))
    for version in versions:
        own = [row for row in rows if row["model_version"] == version and row["period"] in periods]
        places, role = [periods.index(row["period"]) for row in own], tables.role(version)
        name = f"{role} {tables.version_name(version)}" if versions[1:] else ""
        lines.append(Line(name, role, places, [row[metric.name] for row in own]))
    limits = [] if limit is None else [limit, -limit] if metric.better == "nearer_zero" else [limit]
    return over_time(
        title, lines, [moment(period, tables.config.monitor.period) for period in periods], limits
    )


def _decile_charts(tables: ModelTables, classes: Sequence[str | None]) -> list[Chart]:
    """Draws the champion's deciles. With more than two classes each has a line, a few to a chart."""

    def lines(some: Sequence[str | None], x: str, y: str) -> list[Line]:
        found = []
        for label, colour in zip(some, COLOURS, strict=False):
            own = [row for row in tables.calibration if row["class_label"] == label]
            if own[0][x] is not None and own[0][y] is not None:
                name = f"class {label}" if classes[1:] else ""
                found.append(Line(name, colour, [row[x] for row in own], [row[y] for row in own]))
        return found

    calibrations, lifts = [], []
    for start in range(0, min(len(classes), _CHARTED_CLASSES), _CLASSES_A_CHART):
        some = classes[start : start + _CLASSES_A_CHART]
        which = f", classes {start + 1} to {start + len(some)} of {len(classes)}" * (len(some) < len(classes))
        if calibration := lines(some, "mean_predicted", "mean_actual"):
            values = [value for line in calibration for value in (*line.x, *line.y)]
            ends, labels = [min(values), max(values)], ("Mean prediction", "Mean outcome")
            of_class = which if tables.positive_class is None else f" for class {tables.positive_class}"
            calibrations.append(against(f"Calibration{of_class}", calibration, labels, (ends, ends)))
        if lift := lines(some, "decile", "lift"):
            labels = ("Decile, from the highest scores", "Lift")
            lifts.append(against(f"Lift by decile{which}", lift, labels, ([1, 10], [1, 1])))
    return calibrations + lifts
