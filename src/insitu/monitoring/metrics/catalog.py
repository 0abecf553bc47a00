"""Each metric's name, title and direction, and the models that have it."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from insitu.monitoring.targets import JudgedTarget
from insitu.monitoring.thresholds import Threshold

Better = Literal["higher", "lower", "nearer_zero"]
# What a metric is computed from. `ranking` is any one number that puts rows in order.
Needs = Literal[
    "number", "quantile", "interval", "class", "scores", "probabilities", "ranking", "costs", "clusters"
]


@dataclass(frozen=True)
class MetricDefinition:
    """A metric with no `better` only describes a model. One that is not `usual` is recorded on request.

    Some names hold a `number`, as `lift_at_100` does. Those of one `family` share their formula.
    """

    name: str
    title: str
    better: Better | None
    needs: Needs
    bounds: tuple[float, float] = (0, math.inf)
    usual: bool = True
    family: str = ""
    number: int = 0

    @property
    def formula(self) -> str:
        """Returns the name under which NumPy's and SQL's formulas are listed."""
        return self.family or self.name

    @property
    def is_percentage(self) -> bool:
        """Says whether a ranking metric takes a share of the rows, and not a count."""
        return self.name.endswith("pct")

    def merit(self, value: float) -> float:
        """Returns a number that is higher for a better value."""
        return {"higher": value, "nearer_zero": -abs(value)}.get(str(self.better), -value)


_SHARE, _ANY = (0, 1), (-math.inf, math.inf)

METRICS = {
    metric.name: metric
    for metric in (
        MetricDefinition("rmse", "RMSE", "lower", "number"),
        MetricDefinition("mse", "MSE", "lower", "number"),
        MetricDefinition("mae", "MAE", "lower", "number"),
        MetricDefinition("mape", "MAPE", "lower", "number"),
        MetricDefinition("r2", "R²", "higher", "number", (-math.inf, 1)),
        MetricDefinition("bias", "Bias", "nearer_zero", "number", _ANY, usual=False),
        MetricDefinition("pinball", "Pinball loss", "lower", "quantile"),
        MetricDefinition("coverage", "Coverage", None, "quantile", _SHARE),
        MetricDefinition("coverage_error", "Coverage error", "lower", "quantile", _SHARE, usual=False),
        MetricDefinition("auc", "AUC", "higher", "scores", _SHARE),
        MetricDefinition("average_precision", "Average precision", "higher", "scores", _SHARE),
        MetricDefinition("log_loss", "Log loss", "lower", "probabilities"),
        MetricDefinition("brier", "Brier score", "lower", "probabilities"),
        MetricDefinition("accuracy", "Accuracy", "higher", "class", _SHARE),
        MetricDefinition("balanced_accuracy", "Balanced accuracy", "higher", "class", _SHARE),
        MetricDefinition("precision", "Precision", "higher", "class", _SHARE),
        MetricDefinition("recall", "Recall", "higher", "class", _SHARE),
        MetricDefinition("f1", "F1", "higher", "class", _SHARE),
        MetricDefinition("cost", "Cost per row", "lower", "costs"),
        MetricDefinition("silhouette", "Silhouette", "higher", "clusters", (-1, 1)),
    )
}

_FAMILIES = {
    metric.name: metric
    for metric in (
        MetricDefinition("precision_at", "Precision in the top {}", "higher", "ranking", _ANY),
        MetricDefinition("recall_at", "Recall in the top {}", "higher", "ranking", _ANY),
        MetricDefinition("lift_at", "Lift in the top {}", "higher", "ranking", _ANY),
        MetricDefinition("coverage", "Coverage of the {}% interval", "higher", "interval", _SHARE),
        MetricDefinition("width", "Width of the {}% interval", "lower", "interval"),
    )
}

# The names to offer for a misspelled one.
EXAMPLE_NAMES = (*METRICS, "precision_at_100", "recall_at_10pct", "lift_at_10pct", "coverage_80", "width_80")


def find_metric(name: str) -> MetricDefinition | None:
    """Returns the metric of a lower-case name, or None if there is none.

    >>> find_metric("lift_at_5pct").title
    'Lift in the top 5%'
    """
    found = re.fullmatch(r"(\w+_at)_([1-9]\d{0,8}|[1-9]\d?pct)|(coverage|width)_([1-9]\d?)", name)
    if not found or not (family := _FAMILIES.get(found[1] or found[3])):
        return METRICS.get(name)
    number = found[2] or found[4]
    title = family.title.format(number.replace("pct", "%"))
    return replace(family, name=name, title=title, family=family.name, number=int(number.removesuffix("pct")))


def named_metrics(names: Iterable[str]) -> list[MetricDefinition]:
    """Returns the metrics of those names that have one, each once."""
    return list(filter(None, map(find_metric, dict.fromkeys(names))))


def interval_names(levels: Iterable[int]) -> list[str]:
    """Returns the names of the metrics of intervals at these levels."""
    return [f"{family}_{level}" for level in levels for family in ("coverage", "width")]


def metrics_of(
    target: JudgedTarget,
    outputs: Collection[str],
    wanted: Iterable[str] = (),
    threshold: Threshold | None = None,
) -> list[MetricDefinition]:
    """Returns the usual and the `wanted` metrics that a prediction has, given the names of all `outputs`."""
    is_binary, has_classes = target.task == "binary", bool(target.classes)
    levels = [int(found[1]) for name in outputs if (found := re.fullmatch(r"lower_(\d+)", name))]
    has: dict[Needs, bool] = {
        "number": target.task == "regression",
        "quantile": target.task == "quantile",
        "class": has_classes,
        "scores": has_classes and bool(target.scores),
        "probabilities": has_classes and target.has_probabilities,
        "ranking": not has_classes or (is_binary and bool(target.scores)),
        "costs": bool(threshold and threshold.costs),
    }
    names = [*(name for name, metric in METRICS.items() if metric.usual), *interval_names(levels), *wanted]
    return [
        metric
        for metric in named_metrics(names)
        if (metric.number in levels if metric.needs == "interval" else has.get(metric.needs))
    ]


def main_metric(target: JudgedTarget) -> str:
    """Returns the name of the metric that a prediction is judged by unless the user names another."""
    if target.classes:
        return "auc" if target.scores else "accuracy"
    return "pinball" if target.task == "quantile" else "rmse"
