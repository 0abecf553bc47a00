"""What training asks of a trainer, wherever that trainer does its fitting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from insitu.model.scorer import Scorer
from insitu.training.comparison import Measured
from insitu.training.labels import Precedent
from insitu.training.rows import TrainingRows
from insitu.training.scratch import ScratchTables


@dataclass(frozen=True, kw_only=True)
class Fit:
    """A fitted model, with what the registry records about it.

    `as_fitted` turns an Arrow table of features into what the library takes, where a library did the fit.
    """

    model: Scorer
    parameters: dict[str, Any]
    libraries: dict[str, str]
    training_rows: int
    as_fitted: Callable[[Any], Any] | None


class Trainer(Protocol):
    """Turns rows in the warehouse into a fitted model. It neither splits nor registers anything."""

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Returns the estimator's settings before fitting, as JSON values."""

    @property
    def picked_columns(self) -> Sequence[str] | None:
        """Returns the columns that the estimator names, or None if it takes whatever it is given."""

    def draw(self, rows: TrainingRows, scratch: ScratchTables) -> TrainingRows:
        """Returns the rows to fit, which may be a sample. It comes first, and `scratch` outlasts the fit."""

    def fingerprint(self, rows: TrainingRows) -> str:
        """Returns a digest that changes when any value that fitting reads does."""

    def fit(self, rows: TrainingRows, before: Precedent) -> Fit:
        """Fits a model on the training side. Its classes and clusters mean what those of `before` do.

        A refit is a second call, with a split that `is_whole` and so holds nothing out.
        """

    def measure(self, model: Scorer, rows: TrainingRows, side: int) -> Measured:
        """Measures a model on one side of the split. Of the training side, some rows are enough."""
