"""The ways to fit a model. `interface.Trainer` says what each of them offers."""

from insitu.training.estimator import Code
from insitu.training.rows import Progress
from insitu.training.settings import TrainingSettings
from insitu.training.trainers.in_memory import InMemoryTrainer
from insitu.training.trainers.interface import Trainer


def trainer_for(settings: TrainingSettings, code: Code, say: Progress) -> Trainer:
    """Returns the trainer that the settings ask for."""
    if settings.recipe.fit == "warehouse":
        from insitu.training.trainers.warehouse.trainer import WarehouseTrainer  # It needs scikit-learn.

        return WarehouseTrainer(settings, code, say)
    return InMemoryTrainer(settings, code, say)
