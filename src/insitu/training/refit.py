"""Fits the model again on all rows, once it has been measured.

No row is new to a refitted model, so it cannot be judged on any. The model from before the refit stands in
for it: that one gives the version's figures, is stored beside it, and is what later comparisons measure.
"""

from dataclasses import replace

from insitu.errors import InsituError
from insitu.model import Model
from insitu.model.relabel import class_pairs
from insitu.model.scorer import Scorer
from insitu.training.holdout import RowSplit
from insitu.training.labels import Precedent
from insitu.training.rows import TrainingRows
from insitu.training.settings import Recipe
from insitu.training.trainers.interface import Fit, Trainer


def wants_refit(recipe: Recipe, split: RowSplit) -> bool:
    """By default only a split by time does, since it holds out the rows that are most like the future."""
    return bool(split.time) if recipe.refit is None else recipe.refit


def refit(trainer: Trainer, rows: TrainingRows, measured: Scorer) -> Fit:
    """Fits on `rows`, whose split is whole. Its classes and clusters mean what the measured model's do."""
    clusters = measured if measured.task == "clustering" else None
    try:
        fit = trainer.fit(rows, Precedent(class_pairs(measured.task, measured.outputs), clusters))
    except InsituError as error:
        raise InsituError(
            f"{error}\nThis happened in the refit, which also takes the held-out rows. "
            "`refit: false` under `train` leaves those out."
        ) from None
    return replace(fit, model=_with_unseen_answers(fit.model, measured))


def _with_unseen_answers(model: Scorer, measured: Scorer) -> Scorer:
    """Gives drift the measured model's held-out answers as its reference, where the outputs are the same.

    Many models are surer of their training rows than of any others, so their own would always seem to drift.
    """
    ours, theirs = ([(output.name, output.labels) for output in each.outputs] for each in (model, measured))
    if not (model.profile and measured.profile) or ours != theirs:
        return model
    profile = replace(model.profile, outputs=measured.profile.outputs)
    if not isinstance(model, Model):
        return replace(model, profile=profile)  # type: ignore[type-var]
    model.profile = profile
    return model
