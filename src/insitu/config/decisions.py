"""The `threshold:` and `intervals:` keys of a model."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from insitu.monitoring.metrics.catalog import find_metric
from insitu.monitoring.thresholds import Threshold
from insitu.section import Section
from insitu.sql.plan import THRESHOLD_COLUMN

_MOST_INTERVALS = 5

Cost = Annotated[float, Field(gt=0, le=1e12)]


class Costs(Section):
    """What each kind of mistake costs, in any one unit."""

    false_positive: Cost
    """The cost of predicting the positive class for a row that is not of it."""
    false_negative: Cost
    """The cost of missing a row that is."""


class ThresholdRule(Section):
    """When a two-class model predicts its positive class."""

    probability: Annotated[float, Field(gt=0, lt=1)] | None = None
    """From this probability up. `threshold: 0.3` is short for it."""
    costs: Costs | None = None
    """From the probability at which both mistakes are expected to cost the same, unless one is given."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.probability and not self.costs:
            raise ValueError("write a probability such as 0.3, or `costs`")
        return self


def _rule(given: Any) -> Any:
    if isinstance(given, dict | Section | None):
        return given
    try:
        text = str(given).strip()
        probability = float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        probability = 0
    if not 0 < probability < 1:
        raise ValueError(
            "write a probability between 0 and 1, such as 0.3, or "
            "{costs: {false_positive: 5, false_negative: 80}}"
        )
    return {"probability": probability}


def _levels(given: Any) -> Any:
    """Reads `80` and `80%` alike."""
    levels = [
        str(each).strip().removesuffix("%")
        for each in (given if isinstance(given, list | tuple) else [given])
    ]
    if not all(each.isdigit() and 0 < int(each) < 100 for each in levels):
        raise ValueError("write whole percentages from 1 to 99, such as [80, 95]")
    return levels


class DecisionKeys(Section):
    threshold: Annotated[
        ThresholdRule | None, BeforeValidator(_rule, json_schema_input_type=float | str | ThresholdRule)
    ] = None
    """The probability from which the positive class is predicted, or the costs that give it."""
    intervals: Annotated[
        tuple[int, ...],
        Field(max_length=_MOST_INTERVALS),
        BeforeValidator(_levels, json_schema_input_type=int | list[int]),
        AfterValidator(lambda levels: tuple(sorted(set(levels)))),
    ] = ()
    """For a regression: the percentages of outcomes that `lower_80` and `upper_80` and the like enclose."""

    @property
    def decision_threshold(self) -> Threshold | None:
        """Returns the threshold as a probability, with its costs if it has any."""
        if not self.threshold:
            return None
        costs, probability = self.threshold.costs, self.threshold.probability
        if not costs:
            return Threshold(probability) if probability else None
        by_costs = Threshold.from_costs(costs.false_positive, costs.false_negative)
        return Threshold(probability or by_costs.value, by_costs.costs)

    @model_validator(mode="after")
    def _decision_keys_agree(self) -> Self:
        if self.threshold and self.intervals:
            raise ValueError("`threshold` is for two classes and `intervals` for a regression; take one out")
        train = getattr(self, "train", None)
        if train and len(train.target) != 1 and (self.threshold or self.intervals):
            raise ValueError(f"`{'threshold' if self.threshold else 'intervals'}` needs exactly one `target`")
        best = find_metric(str(getattr(getattr(self, "promote", None), "best", "")))
        if best and best.needs == "interval":
            raise ValueError(
                f"`promote` cannot go by {best.name}, since the hold-out calibrates the intervals"
            )
        kept = (*getattr(self, "key", ()), *getattr(self, "keep", ()))
        if self.threshold and THRESHOLD_COLUMN in map(str.lower, kept):
            raise ValueError(f"insitu writes a column called '{THRESHOLD_COLUMN}'; rename the input's")
        return self
