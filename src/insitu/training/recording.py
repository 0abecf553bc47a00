"""Turns measurements into the rows that the registry keeps."""

from collections.abc import Mapping
from typing import Any

from insitu.errors import InsituError
from insitu.registry.figures import THRESHOLD, Figure
from insitu.registry.records import Metric
from insitu.training.comparison import Measured, figure_of
from insitu.training.metrics import chosen
from insitu.training.settings import TrainingSettings


def require_scored_rows(measured: Measured) -> None:
    if not measured.rows:
        raise InsituError(
            f"The model refuses all {measured.refused:,} held-out rows, for NULLs or levels that training "
            "did not have. Add an imputer, set handle_unknown on the encoder, or change `holdout`."
        )


def recorded_figures(measured: Measured, settings: TrainingSettings) -> dict[str, Figure]:
    """Returns the figures of a hold-out that the settings ask to record."""
    names = chosen(measured.metrics, settings.metrics, settings.policy.best)
    figures = {name: figure_of(measured.estimates[name], measured.rows) for name in names}
    threshold = settings.serving.threshold
    return figures | ({THRESHOLD: Figure(threshold.value, rows=measured.rows)} if threshold else {})


def metric_rows(version: str, split: Any, figures: Mapping[str, Figure], run_id: str) -> list[Metric]:
    return [
        Metric(
            version=version, split=split, metric=row, metric_value=value, row_count=each.rows, run_id=run_id
        )
        for name, each in figures.items()
        for row, value in each.by_row(name).items()
    ]
