"""A model's keys in `insitu.yml`, as training takes them."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path

from insitu.config.features import FeatureTable
from insitu.config.schema import ModelConfig
from insitu.config.training import Train
from insitu.errors import ConfigError
from insitu.features.digests import column_definitions
from insitu.training.settings import (
    FeatureTableSummary,
    HoldoutRule,
    Policy,
    Recipe,
    Serving,
    TrainingSettings,
)


def training_of(name: str, config: ModelConfig) -> Train:
    if not config.train:
        raise ConfigError(
            f"'{name}' has no `train` in insitu.yml. Add one, or register a model trained elsewhere: "
            f"insitu register {name} FILE"
        )
    return config.train


def serving_of(config: ModelConfig) -> Serving:
    reasons = config.reasons.model_dump() if config.reasons else None
    return Serving(
        runtime=config.runtime,
        reasons=reasons,
        trusted_types=config.trusted_types,
        positive=config.positive,
        threshold=config.decision_threshold,
        shadow=config.shadow if isinstance(config.shadow, str) else None,
    )


def policy_of(config: ModelConfig) -> Policy:
    retrain = config.train.retrain if config.train else None
    return Policy(
        on_change=retrain.on_change if retrain else (),
        every_hours=retrain.hours if retrain else None,
        **config.promote.model_dump(),
    )


def feature_summaries(features: Mapping[str, FeatureTable], root: Path) -> dict[str, FeatureTableSummary]:
    """Returns what training needs to know about each feature table of the project in `root`."""
    summaries = {}
    for name, table in features.items():
        definitions = column_definitions(table, root)
        windows = {label: each.reach.micros for label, each in table.label_features.items() if each.reach}
        summaries[name] = FeatureTableSummary(
            cutoff_time=table.cutoff_time if table.cutoffs else None,
            # A ratio has no window of its own, and is final once its parts are.
            label_windows={
                label: windows.get(label, max(windows.values(), default=0)) for label in table.label_features
            },
            definitions={feature: definitions[feature].digest for feature in table.features},
        )
    return summaries


def training_settings(
    name: str, config: ModelConfig, features: Mapping[str, FeatureTable] = {}, root: Path = Path()
) -> TrainingSettings:
    """Returns a model's settings for training. `features` are the feature tables of the project in `root`."""
    train = training_of(name, config)
    recipe = Recipe(
        key=config.key,
        intervals=config.intervals,
        holdout=HoldoutRule(**train.holdout.model_dump() | {"since": _since(train.holdout.since)}),
        **train.model_dump(
            mode="json",
            include={
                "target",
                "estimator",
                "task",
                "trials",
                "allow_leaks",
                "params",
                "prepare",
                "features",
                "exclude",
                "weight",
                "allow_identifiers",
                "max_rows",
                "fit",
                "by",
                "memory",
                "refit",
            },
        ),
    )
    return TrainingSettings(
        recipe=recipe,
        policy=policy_of(config),
        serving=serving_of(config),
        metrics=train.metrics,
        feature_tables=feature_summaries(features, root),
    )


def _since(given: int | date | None) -> int | str | None:
    if isinstance(given, datetime) and given.tzinfo:
        given = given.astimezone(UTC).replace(tzinfo=None)
    return str(given) if isinstance(given, date) else given
