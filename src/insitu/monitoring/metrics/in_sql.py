"""The metrics as SQL, for any batches of rows.

It reads one row per prediction and judged class, with `task`, `class_label`, `_actual`, `_predicted`,
`_score` and `_probability`. For a class, `_actual` and `_predicted` are 1 or 0. For a quantile,
`_probability` is its level. `_centre` is any number near the outcomes, which keeps the digits of their
variance. An interval's metrics also read `_lower_80` and `_upper_80`.
"""

import sys
from collections.abc import Sequence

from insitu.monitoring.batches import flag, ratio
from insitu.monitoring.metrics.catalog import MetricDefinition
from insitu.monitoring.thresholds import Threshold
from insitu.sql.query import Cte, group_by, select, union

OF_NUMBERS = "IN ('regression', 'quantile')"
ERROR = "(_predicted - _actual)"
PINBALL = f"CASE task WHEN 'quantile' THEN {ERROR} * ({flag('_predicted >= _actual')} - _probability) END"


class Totals:
    """Weighted sums for each batch and class, which gain columns as formulas ask for them."""

    def __init__(self, rows: Cte, batch: Sequence[str], *, weighted: bool, key: str | None = None) -> None:
        """A `key` is SQL for one value that stands for the batch and class, and is faster to sort by."""
        query, by_class = rows.query, [*batch, "task", "class_label"]
        self.dialect, self._weight = query.dialect, "_weight * " * weighted
        self._batch, self._by_class, self._identity = batch, by_class, ["_key"] if key else by_class
        self._partition, keyed = f"PARTITION BY {', '.join(self._identity)}", [f"{key} AS _key"] * bool(key)
        comment = "Sums for each batch and class."
        self._sums = query.cte("sums", comment, [*by_class, *keyed], f"FROM {rows}", group_by(by_class))
        comment = "Rows with the same score are summed, so that ties need no further care."
        # An engine that sorts to group has then already put the highest score first.
        scored = ", ".join(["*", *keyed, "-_score AS _negated"])
        scored, by_score = f"FROM (SELECT {scored} FROM {rows}) AS scored", [*self._identity, "_negated"]
        self._tied = query.cte(
            "tied", comment, by_score, scored, "WHERE _score IS NOT NULL", group_by(by_score)
        )
        self._running = query.extend("running", "Sums from the highest score down.", self._tied)
        comment, running = "The sums that need the scores in order.", f"FROM {self._running}"
        self._ranks = query.cte("ranks", comment, self._identity, running, group_by(self._identity))
        classes = query.define("class_totals", "One row for each batch and class.", self._together)
        self._derived = query.cte("class_figures", "What several metrics share.", ["*"], f"FROM {classes}")

    def _together(self) -> str:
        """A union joins the two kinds of sums, since the columns of a batch may be NULL."""
        if not self._ranks.added:
            return f"SELECT * FROM {self._sums}"
        of_sums = [
            *(name for name in self._by_class if name not in self._identity),
            *self._sums.added.values(),
        ]
        of_ranks = list(self._ranks.added.values())
        names = [*of_sums, *of_ranks]
        sides = (
            select(
                [*self._identity, *(name if name in own else f"NULL AS {name}" for name in names)],
                f"FROM {side}",
            )
            for side, own in ((self._sums, of_sums), (self._ranks, of_ranks))
        )
        return select(
            [*self._identity, *(f"MAX(sides.{name}) AS {name}" for name in names)],
            f"FROM ({union(sides)}) AS sides",
            group_by(self._identity),
        )

    def select(self, columns: Sequence[str]) -> str:
        """Returns the SELECT of a row for each batch. Its columns are aggregates over the classes."""
        return select([*self._batch, *columns], f"FROM {self._derived} {group_by([*self._batch, 'task'])}")

    def aggregate(self, name: str, function: str, term: str) -> str:
        """Returns the column that holds the unweighted SUM, MIN or MAX of a term."""
        return self._sums.column(name, f"{function}({term})")

    def derived(self, name: str, formula: str) -> str:
        """Returns a column that holds a formula of one class's totals."""
        return self._derived.column(name, formula)

    def total(self, name: str, term: str) -> str:
        return self.aggregate(name, "SUM", self._weighed(term))

    def mean(self, name: str, term: str) -> str:
        return f"({self.total(name, term)} / {self.weight})"

    @property
    def weight(self) -> str:
        """Returns the weight of the rows that have an outcome, or NULL if there is none."""
        return self.derived("size", f"NULLIF({self.total('weights', self._one)}, 0)")

    @property
    def actuals(self) -> str:
        return self.total("actuals", "_actual")

    @property
    def hits(self) -> str:
        return self.total("hits", "CASE WHEN _actual = 1 THEN _predicted ELSE 0 END")

    @property
    def predictions(self) -> str:
        return self.total("predictions", "_predicted")

    @property
    def is_scored(self) -> str:
        """Returns the condition, over the classes, that every row with an outcome has a score."""
        unscored = self.aggregate("unscored", "SUM", flag("_actual IS NOT NULL AND _score IS NULL"))
        return f"SUM({unscored}) = 0"

    @property
    def variance(self) -> str:
        """Returns the variance of the outcomes, or NULL if they are all the same."""
        lowest, highest = (self.aggregate(f"{end} actual", end, "_actual") for end in ("MIN", "MAX"))
        size, offset = f"NULLIF({self.total('weights', self._one)}, 0)", "(_actual - _centre)"
        mean = f"{self.total('offsets', offset)} / {size}"
        squares = f"{self.total('squared offsets', f'{offset} * {offset}')} / {size}"
        return self.derived(
            "variance", f"CASE WHEN {lowest} < {highest} THEN ABS({squares} - POWER({mean}, 2)) END"
        )

    def over_scores(self, name: str, term: str) -> str:
        """Returns the sum over scores of a term.

        The term may name `{weight}` and `{actuals}` at that score, `{weight_so_far}` and `{actuals_so_far}`
        down to it, and the batch's `{whole}` weight and number of `{rows}`.
        """
        ordered = f"{self._partition} ORDER BY _negated"
        names = {}
        for each, summed in (("weight", self._one), ("actuals", "_actual")):
            names[each] = own = self._tied.column(f"tied {each}", f"SUM({self._weighed(summed)})")
            so_far = f"SUM({own}) OVER ({ordered} ROWS UNBOUNDED PRECEDING)"
            names[f"{each}_so_far"] = self._running.column(f"{each} so far", so_far)
        if "{whole}" in term:
            names["whole"] = self._running.column("whole", f"SUM({names['weight']}) OVER ({self._partition})")
        if "{rows}" in term:
            rows = self._tied.column("tied rows", f"SUM({self._one})")
            names["rows"] = self._running.column("batch rows", f"SUM({rows}) OVER ({self._partition})")
        return self._ranks.column(name, f"SUM({term.format(**names)})")

    @property
    def _one(self) -> str:
        return f"CASE WHEN _actual IS NOT NULL THEN {self.dialect.number(1)} END"

    def _weighed(self, term: str) -> str:
        return self._weight + term


def metric_sql(
    totals: Totals, metric: MetricDefinition, threshold: Threshold | None = None, portion: str = "1"
) -> str:
    """Returns a metric as an aggregate over the classes. It is NULL for a task that does not have it.

    `portion` is SQL for the share of all rows that a batch holds, by which the k of "top k" is scaled.
    """
    if metric.needs in ("number", "quantile", "interval"):
        tasks = {"number": "= 'regression'", "quantile": "= 'quantile'"}.get(metric.needs, OF_NUMBERS)
        return f"CASE WHEN task {tasks} THEN MAX({_of_numbers(totals, metric)}) END"
    if metric.needs == "class":
        return _of_classes(totals, metric.name)
    if metric.needs == "costs" and threshold and threshold.costs:
        false_positive, false_negative = map(totals.dialect.number, threshold.costs)
        wrong = f"{false_positive} * ({totals.predictions} - {totals.hits})"
        missed = f"{false_negative} * ({totals.actuals} - {totals.hits})"
        return f"CASE task WHEN 'binary' THEN MAX(({wrong} + {missed}) / {totals.weight}) END"
    if metric.needs == "ranking":
        return (
            f"CASE WHEN task <> 'multiclass' AND {totals.is_scored} THEN {_top(totals, metric, portion)} END"
        )
    if metric.needs in ("scores", "probabilities"):
        return f"CASE WHEN task NOT {OF_NUMBERS} AND {totals.is_scored} THEN {_of_scores(totals, metric)} END"
    return totals.dialect.number(float("nan"))


def class_auc(totals: Totals) -> str:
    """Returns one class's AUC against the rest. Tied scores count a half."""
    ordered = totals.over_scores(
        "ordered pairs", "({weight} - {actuals}) * ({actuals_so_far} - {actuals} / 2)"
    )
    negatives = totals.total("negatives", "(1 - _actual)")
    pairs = f"NULLIF({totals.actuals} * {negatives}, 0)"
    return totals.derived("auc", f"CASE WHEN task NOT {OF_NUMBERS} THEN {ordered} / {pairs} END")


def _of_numbers(totals: Totals, metric: MetricDefinition) -> str:
    name = metric.name
    if metric.needs == "interval":
        lower, upper = f"_lower_{metric.number}", f"_upper_{metric.number}"
        inside = flag(f"_actual BETWEEN {lower} AND {upper}")
        # Predictions from before the model had this interval say nothing about it.
        bounded = totals.total(f"bounded {metric.number}", flag(f"_actual + {lower} IS NOT NULL"))
        summed = totals.total(name, inside if metric.family == "coverage" else f"({upper} - {lower})")
        return ratio(summed, bounded, totals.dialect)
    if name in ("mse", "rmse", "r2"):
        mse = totals.mean("squared errors", f"{ERROR} * {ERROR}")
        if name == "r2":
            return f"1 - {mse} / NULLIF({totals.variance}, 0)"
        return f"SQRT({mse})" if name == "rmse" else mse
    if name == "mape":
        shares = totals.total("relative errors", f"ABS({ERROR} / NULLIF(_actual, 0))")
        return f"{shares} / NULLIF({totals.total('nonzero', flag('_actual <> 0'))}, 0)"
    if name in ("coverage", "coverage_error"):
        coverage = totals.mean("covered", flag("_actual <= _predicted"))
        level = totals.aggregate("level", "MAX", "_probability")
        return coverage if name == "coverage" else f"ABS({coverage} - {level})"
    return totals.mean(f"{name} sum", {"mae": f"ABS{ERROR}", "bias": ERROR, "pinball": PINBALL}[name])


def _of_classes(totals: Totals, name: str) -> str:
    hits, actuals, predictions, weight = totals.hits, totals.actuals, totals.predictions, totals.weight
    if name in ("accuracy", "balanced_accuracy"):
        spared = totals.total("spared", "(1 - _actual) * (1 - _predicted)")
        binary, multiclass = f"MAX(({hits} + {spared}) / {weight})", f"SUM({hits} / {weight})"
        if name == "balanced_accuracy":
            recall = f"{hits} / NULLIF({actuals}, 0)"
            specificity = f"{spared} / NULLIF({totals.total('negatives', '(1 - _actual)')}, 0)"
            binary = f"MAX(COALESCE(({recall} + {specificity}) / 2, {recall}, {specificity}))"
            multiclass = f"AVG({recall})"
        return f"CASE task WHEN 'binary' THEN {binary} WHEN 'multiclass' THEN {multiclass} END"
    among = {"precision": predictions, "recall": actuals, "f1": f"({actuals} + {predictions}) / 2"}[name]
    share = f"{hits} / NULLIF({among}, 0)"
    # With many classes, this is the mean over those that occur or are predicted, as in scikit-learn.
    return (
        f"AVG(CASE WHEN task = 'binary' THEN {share} "
        f"WHEN task = 'multiclass' AND {actuals} + {predictions} > 0 THEN COALESCE({share}, 0) END)"
    )


def _of_scores(totals: Totals, metric: MetricDefinition) -> str:
    number = totals.dialect.number
    if metric.name == "auc":
        return f"AVG({class_auc(totals)})"
    if metric.name == "average_precision":
        summed = totals.over_scores("precisions", "{actuals} * {actuals_so_far} / NULLIF({weight_so_far}, 0)")
        negatives = totals.total("negatives", "(1 - _actual)")
        return f"AVG(CASE WHEN {negatives} > 0 THEN {summed} / NULLIF({totals.actuals}, 0) END)"
    if metric.name == "brier":
        # A tiny miss counts as none, since Postgres cannot square it.
        miss = "(_probability - _actual)"
        squared = f"CASE WHEN ABS{miss} < {number(1e-100)} THEN 0 ELSE {miss} * {miss} END"
        return f"SUM({totals.mean('squared misses', squared)})"
    negative = "WHEN task = 'binary' AND _actual = 0 THEN 1 - _probability"
    given = f"CASE WHEN _actual = 1 THEN _probability {negative} END"
    least = number(sys.float_info.epsilon)
    loss = f"-LN(CASE WHEN {given} < {least}\n  THEN {least} ELSE {given} END)"
    return f"SUM({totals.mean('log losses', loss)})"


def _top(totals: Totals, metric: MetricDefinition, portion: str) -> str:
    """Rows that tie at the cut share the places that are left."""
    number = totals.dialect.number
    share = number(metric.number / 100)
    if not metric.is_percentage:
        share = f"LEAST({number(metric.number)} * {portion} / NULLIF({{rows}}, 0), {number(1)})"
    room = f"({share} * {{whole}} - {{weight_so_far}} + {{weight}})"
    taken = f"CASE WHEN {room} >= {{weight}} THEN 1 WHEN {room} > 0 THEN {room} / {{weight}} ELSE 0 END"
    found = totals.over_scores("top actuals", f"{{actuals}} * {taken}")
    precision = f"{found} / NULLIF({totals.over_scores('top weight', f'{{weight}} * {taken}')}, 0)"
    actuals = f"NULLIF({totals.actuals}, 0)"
    formulas = {"recall_at": f"{found} / {actuals}", "lift_at": f"{precision} * {totals.weight} / {actuals}"}
    return f"MAX({formulas.get(metric.family, precision)})"
