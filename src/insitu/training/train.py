"""The one training function, which `insitu train` and the dbt Python model both call."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from typing import Any

from insitu.errors import InsituError
from insitu.model.scorer import Scorer
from insitu.registry.history import VersionHistory
from insitu.registry.records import Metric, Version
from insitu.registry.store import Entry, Registry
from insitu.registry.tables import now
from insitu.scoring.runtimes import runtime_named
from insitu.scoring.runtimes.interface import Package, RealRows
from insitu.training.alarms import standing_alarm
from insitu.training.columns import choose_features
from insitu.training.comparison import Measured, measure_on_holdout
from insitu.training.definitions import feature_definitions, require_built, require_new_rows
from insitu.training.estimator import Code
from insitu.training.fitted_rows import fitted_record
from insitu.training.holdout import HELD_OUT, TRAINED_ON, choose_split
from insitu.training.input_table import InputTable
from insitu.training.labels import precedent_of
from insitu.training.memory import explaining_memory
from insitu.training.metrics import chosen
from insitu.training.outcome import Outcome, figure
from insitu.training.parameters import search_summaries
from insitu.training.promotion import PromotionDecision, register
from insitu.training.rows import Progress, TrainingRows
from insitu.training.scratch import ScratchTables
from insitu.training.serving import load_scorer, package, runtime_of
from insitu.training.settings import METRICS, Policy, Serving, TrainingSettings
from insitu.training.trainers import trainer_for
from insitu.training.trainers.interface import Fit, Trainer


def train(
    registry: Registry,
    source: InputTable,
    settings: TrainingSettings,
    code: Code,
    *,
    scored: InputTable | None = None,
    built: Mapping[str, InputTable] = {},
    only_if_due: bool = False,
    note: str | None = None,
    say: Progress = lambda _: None,
) -> Outcome | None:
    """Fits, measures, checks, registers and perhaps promotes a version. Returns None if none was due.

    `scored` is the input that the model will score, where that is built. `built` holds the node
    `<name>__built` of each feature table that has one in this target, and the model's `<name>__alarms`.
    """
    serving, dialect = settings.serving, registry.connection.dialect
    runtime_named(serving.runtime, serving).require(dialect)
    trainer, history = trainer_for(settings, code, say), registry.history()
    code_fingerprint = _code_fingerprint(code, settings, trainer)
    due = not only_if_due or _is_due(history, settings.policy, code=code_fingerprint)
    alarm = None if due else standing_alarm(registry.name, history.champion, built)
    # The same rows would give the same model, so an alarm waits for the data to change.
    policy = replace(settings.policy, on_change=["data"]) if alarm else settings.policy
    if not due and "data" not in policy.on_change:
        return None
    require_built(settings.feature_tables, built, source)
    with explaining_memory(settings.recipe), ScratchTables(registry).scope() as scratch:
        rows = trainer.draw(training_rows(source, settings, trainer, say), scratch)
        data_fingerprint = trainer.fingerprint(rows)
        if not due and not _is_due(history, policy, data=data_fingerprint):
            return None

        require_new_rows(registry, history.champion, settings.feature_tables, data_fingerprint)
        if scored:
            remedy = "Add it there, or keep it out of the features with `exclude` under `train`."
            scored.require(rows.features, "which would be a feature", remedy)
        fit = trainer.fit(rows, precedent_of(registry, serving))
        model = fit.model
        on_holdout, on_training = (trainer.measure(model, rows, side) for side in (HELD_OUT, TRAINED_ON))
        metrics = _metrics(on_holdout, on_training, settings, registry.run.run_id)
        say("Checking the model before it is registered")
        packaged = package(model, dialect, serving)
        version = registry.describe(
            model,
            origin="trained",
            runtime=settings.serving.runtime,
            note=note or alarm,
            features=rows.features,
            target_columns=list(settings.recipe.target),
            parameters=fit.parameters,
            libraries=fit.libraries,
            training_rows=fit.training_rows,
            holdout_rows=on_holdout.rows + on_holdout.refused,
            verified_rows=_check(registry, rows, fit, packaged, serving),
            data_fingerprint=data_fingerprint,
            code_fingerprint=code_fingerprint,
        )
        fitted = fitted_record(
            rows, settings.recipe.key, holdout=rows.split.description, data_fingerprint=data_fingerprint
        )
        definitions = feature_definitions(registry, version, settings.feature_tables)
        entry = Entry(version, packaged.artifacts, metrics, fitted, definitions)
        contest = partial(_contest, registry, source, settings, model, version)
        return replace(
            register(registry, model, entry, settings.policy, contest),
            holdout=rows.split.description,
            sample=fit.parameters.get("sample", {}).get("description"),
            searches=search_summaries(fit.parameters),
            refused_rows=on_holdout.refused,
        )


def training_rows(
    table: InputTable, settings: TrainingSettings, trainer: Trainer, say: Progress
) -> TrainingRows:
    """Chooses the split and the features of a training input, and fetches none of its rows."""
    table.require(settings.recipe.target, "which is the target")
    if not table.count():
        raise InsituError(f"{table.name} has no rows to train on. Build it, without --empty.")
    split = choose_split(table, settings)
    features = choose_features(table, settings, split, trainer.picked_columns, say)
    return TrainingRows(table, split, features, settings.recipe.target)


def _code_fingerprint(code: Code, settings: TrainingSettings, trainer: Trainer) -> str:
    serving = settings.serving
    parts = [
        code.without_comments,
        asdict(settings.recipe),
        serving.runtime,
        serving.positive,
        trainer.parameters,
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _is_due(history: VersionHistory, policy: Policy, **fingerprints: str) -> bool:
    """Compares with the last training, champion or not, so that a version that lost is not trained again."""
    if not history.versions:
        return True
    newest = history.versions[-1]
    added = [event for event in history.events if event.event in ("registered", "reproduced")]
    last = max([newest.registered_at, *(event.occurred_at for event in added)])
    if policy.every_hours and now() - last >= timedelta(hours=policy.every_hours):
        return True
    trained = next((event for event in reversed(added) if event.data_fingerprint), newest)
    before = {"data": trained.data_fingerprint, "code": trained.code_fingerprint}
    return any(kind in policy.on_change and before[kind] != value for kind, value in fingerprints.items())


def _metrics(
    on_holdout: Measured, on_training: Measured, settings: TrainingSettings, run_id: str
) -> list[Metric]:
    if not on_holdout.rows:
        raise InsituError(
            f"The model refuses all {on_holdout.refused:,} held-out rows, for NULLs or levels that training "
            "did not have. Add an imputer, set handle_unknown on the encoder, or change `holdout`."
        )
    names = chosen(on_holdout.metrics, settings.metrics, settings.policy.best)
    return [
        *_records(on_holdout, "holdout", names, run_id),
        *_records(on_training, "train", names, run_id),
    ]


def _records(measured: Measured, split: Any, names: Collection[str], run_id: str) -> list[Metric]:
    return [
        Metric(
            version=measured.version,
            split=split,
            metric=name,
            metric_value=value,
            row_count=measured.rows,
            run_id=run_id,
        )
        for name, value in measured.metrics.items()
        if name in names
    ]


def _check(
    registry: Registry, rows: TrainingRows, fit: Fit, packaged: Package[Any], serving: Serving
) -> int | None:
    """Checks the model on held-out rows, and returns their number if SQL computed its answers."""
    table = rows.table
    held_out = RealRows(table.where(rows.on_side(HELD_OUT)).selecting(rows.features), fit.as_fitted)
    checked = runtime_of(fit.model, serving).check(registry, packaged, held_out)
    # The fitted rows are recorded from the table, so it must still have them.
    if checked == 0 or table.count(rows.on_side(TRAINED_ON)) < fit.training_rows:
        raise InsituError(f"{table.name} lost rows during training. Train again once it is built.")
    return checked


def _contest(
    registry: Registry,
    table: InputTable,
    settings: TrainingSettings,
    model: Scorer,
    version: Version,
    champion: Version,
) -> PromotionDecision:
    metric = str(settings.policy.best)
    try:
        models = [model, load_scorer(registry, champion, settings.serving)]
        ours, theirs = measure_on_holdout(registry, models, [version, champion], table, settings)
    except InsituError as error:
        cause = str(error).partition(". ")[0].rstrip(".")
        return PromotionDecision(False, f"the champion cannot be measured on this hold-out ({cause})")
    if metric not in ours.metrics or metric not in theirs.metrics:
        return PromotionDecision(False, f"{metric} cannot be measured for both it and the champion")
    names = chosen(theirs.metrics, settings.metrics, metric)
    registry.add_metrics(_records(theirs, "holdout", names, registry.run.run_id))
    if ours.refused > theirs.refused:
        return PromotionDecision(
            False, f"it refuses {ours.refused:,} held-out rows, and the champion {theirs.refused:,}"
        )
    gain = (ours.metrics[metric] - theirs.metrics[metric]) * (1 if METRICS[metric] else -1)
    return PromotionDecision(
        gain > settings.policy.margin,
        f"its {metric} is {figure(ours.metrics[metric])} against {figure(theirs.metrics[metric])} "
        f"for {champion.version}, on the same {ours.rows:,} rows",
    )
