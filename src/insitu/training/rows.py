"""The rows that a model learns from, before any of them leaves the warehouse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from insitu.training.holdout import RowSplit
from insitu.training.input_table import InputTable

Progress = Callable[[str], None]

# The columns that a sample adds where it keeps more of the rare classes. A typical row is one that a sample
# of the same share of every class would also have.
SAMPLE_WEIGHT, TYPICAL = "insitu_sample_weight", "insitu_typical"


@dataclass(frozen=True)
class Sample:
    """A stored `table` of some rows of the `whole` input. `record` is what a version keeps about it."""

    table: InputTable
    whole: InputTable
    is_weighted: bool
    record: dict[str, Any]


@dataclass(frozen=True)
class TrainingRows:
    """The `table` whose rows are fitted, with its split, its features and its target.

    Where the input is too large to read, only the `sample` is read into memory.
    """

    table: InputTable
    split: RowSplit
    features: list[str]
    target: Sequence[str]
    sample: Sample | None = None

    @property
    def whole(self) -> InputTable:
        """Returns the input with all its rows."""
        return self.sample.whole if self.sample else self.table

    def on_side(self, side: int) -> str:
        """Returns the condition that a row has its labels, and is on this side of the split."""
        return f"{self.table.present(self.target)} AND {self.split.side} = {side}"
