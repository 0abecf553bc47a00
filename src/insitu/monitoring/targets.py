"""The predictions of a model that can be compared with a true outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from insitu.ir import Label, Output, by_target
from insitu.ir.graph import ColumnKind
from insitu.sql.reading import Reader

Task = Literal["regression", "quantile", "binary", "multiclass"]


@dataclass(frozen=True)
class JudgedTarget:
    """`scores` are output columns: one for the second of two classes, one per class of more, or none.

    `column` is the position of its outcome among the model's targets.
    """

    task: Task
    prediction: str
    classes: tuple[Label, ...] = ()
    scores: tuple[str, ...] = ()
    quantile: float | None = None
    column: int = 0

    @property
    def kind(self) -> ColumnKind:
        """Says how to read an outcome. For the classes 0 and 1, words such as `true` and `yes` will do."""
        if any(isinstance(label, str) for label in self.classes):
            return "text"
        return "boolean" if set(self.classes) == {0, 1} else "number"

    @property
    def has_probabilities(self) -> bool:
        return any(name.startswith("probability") for name in self.scores)


@dataclass(frozen=True)
class Answer:
    """A column of recorded predictions: the first of `names` that is there, or else the SQL `nothing`."""

    alias: str
    names: tuple[str, ...]
    reader: Reader
    nothing: str


@dataclass(frozen=True)
class Judging:
    """A select list that compares the label `_agreed` with the answers, and a join for a row per class."""

    columns: str
    join: str


@dataclass(frozen=True)
class PlannedTarget:
    """What a plan holds to judge one prediction by. `reader` reads a column of labels."""

    reader: Reader
    answers: tuple[Answer, ...]
    judging: Judging


def targets_of(model_task: str, outputs: Sequence[Output]) -> list[JudgedTarget]:
    """Returns none for a clusterer or a transformer. An outlier detector's labels are its classes."""
    if model_task in ("clustering", "transformation"):
        return []
    targets = []
    for own in by_target(outputs):
        prediction, scores = own.prediction, tuple(each.name for each in own.probabilities or own.scores)
        task: Task = "regression" if prediction.quantile is None else "quantile"
        if classes := prediction.labels or ():
            task = "binary" if len(classes) == 2 else "multiclass"
        scores = scores if len(scores) == (1 if task == "binary" else len(classes)) else ()
        targets.append(
            JudgedTarget(task, prediction.name, classes, scores, prediction.quantile, prediction.target)
        )
    return targets
