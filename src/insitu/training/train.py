"""The one training function, which `insitu train` and the dbt Python model both call."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from typing import Any

from insitu.errors import InsituError
from insitu.model.scorer import Scorer
from insitu.registry.figures import Figure
from insitu.registry.history import VersionHistory
from insitu.registry.store import BeforeRefit, Entry, Registry
from insitu.registry.tables import now
from insitu.scoring.runtimes import runtime_named
from insitu.scoring.runtimes.interface import Package, RealRows
from insitu.scoring.runtimes.native import would_pay
from insitu.training.alarms import standing_alarm
from insitu.training.choice.leaderboard import Leaderboard
from insitu.training.clusters import cluster_summaries, described_clusters
from insitu.training.columns import choose_features
from insitu.training.comparison import Measured
from insitu.training.contest import contest
from insitu.training.definitions import feature_definitions, require_built, require_new_rows
from insitu.training.estimator import Code
from insitu.training.fitted_rows import fitted_record
from insitu.training.holdout import HELD_OUT, TRAINED_ON, choose_split
from insitu.training.input_table import InputTable
from insitu.training.intervals import add_intervals
from insitu.training.labels import precedent_of
from insitu.training.memory import explaining_memory
from insitu.training.outcome import Outcome
from insitu.training.parameters import search_summaries
from insitu.training.promotion import register
from insitu.training.recording import metric_rows, recorded_figures, require_scored_rows
from insitu.training.refit import refit, wants_refit
from insitu.training.rows import Progress, TrainingRows
from insitu.training.scratch import ScratchTables
from insitu.training.serving import package, runtime_of
from insitu.training.settings import Policy, Serving, TrainingSettings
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
        about = {
            "note": note or alarm,
            "data_fingerprint": data_fingerprint,
            "code_fingerprint": code_fingerprint,
        }
        model, entry, on_holdout = _new_version(registry, trainer, rows, settings, say, **about)
        judge = partial(contest, registry, source, settings, model, entry.version)
        outcome = register(registry, model, entry, settings.policy, judge)
    parameters, leaderboard = entry.version.parameters, Leaderboard.among(entry.version.parameters)
    return replace(
        outcome,
        holdout=rows.split.description,
        refitted_rows=entry.version.training_rows if wants_refit(settings.recipe, rows.split) else None,
        sample=parameters.get("sample", {}).get("description"),
        groups=parameters.get("groups", {}).get("description"),
        searches=[str(leaderboard)]
        if leaderboard
        else search_summaries(parameters) + cluster_summaries(parameters),
        refused_rows=on_holdout.refused,
        native_would_pay=would_pay(model, registry.connection.dialect, settings.serving.runtime),
    )


def _new_version(
    registry: Registry,
    trainer: Trainer,
    rows: TrainingRows,
    settings: TrainingSettings,
    say: Progress,
    **about: Any,
) -> tuple[Scorer, Entry, Measured]:
    """Returns the model to serve, all that the registry keeps of it, and how it did on the hold-out."""
    recipe, serving, run_id = settings.recipe, settings.serving, registry.run.run_id
    fit = trainer.fit(rows, precedent_of(registry, serving))
    measured, fitted_on = fit.model, rows
    on_holdout, on_training = (trainer.measure(measured, rows, side) for side in (HELD_OUT, TRAINED_ON))
    require_scored_rows(on_holdout)
    described = {"holdout": rows.split.description, "data_fingerprint": about["data_fingerprint"]}
    fitted = fitted_record(rows, recipe.key, **described)
    # Held-out rows that calibrate the intervals are no longer new to the version either.
    if wants_refit(recipe, rows.split) or recipe.intervals:
        before = BeforeRefit(measured.version, runtime_of(measured, serving).store(measured), fitted)
        fitted_on = replace(rows, split=rows.split.whole())
        fitted = fitted_record(fitted_on, recipe.key, **described).refitted(before)
    if wants_refit(recipe, rows.split):
        fit = refit(trainer, fitted_on, measured)
    if recipe.intervals:
        say("Calibrating the intervals")
        bounded, estimates = add_intervals(fit.model, measured, rows, recipe)
        fit, on_holdout = (
            replace(fit, model=bounded),
            replace(on_holdout, estimates=on_holdout.estimates | estimates),
        )
    model, figures = fit.model, recorded_figures(on_holdout, settings)
    say("Checking the model before it is registered")
    packaged = package(model, registry.connection.dialect, serving)
    version = registry.describe(
        model,
        origin="trained",
        runtime=serving.recorded_runtime,
        features=rows.features,
        target_columns=list(recipe.target),
        parameters=fit.parameters | described_clusters(model, rows, recipe),
        libraries=fit.libraries,
        training_rows=fit.training_rows,
        holdout_rows=on_holdout.rows + on_holdout.refused,
        verified_rows=_check(registry, rows, fitted_on, fit, packaged, serving),
        **about,
    )
    training = {
        name: Figure(value, rows=on_training.rows)
        for name, value in on_training.metrics.items()
        if name in figures
    }
    metrics = [
        *metric_rows(model.version, "holdout", figures, run_id),
        *metric_rows(model.version, "train", training, run_id),
    ]
    definitions = feature_definitions(registry, version, settings.feature_tables)
    return model, Entry(version, packaged.artifacts, metrics, fitted, definitions), on_holdout


def training_rows(
    table: InputTable, settings: TrainingSettings, trainer: Trainer, say: Progress
) -> TrainingRows:
    """Chooses the split and the features of a training input, and fetches none of its rows."""
    table.require(settings.recipe.target, "which is the target")
    if not table.count():
        raise InsituError(f"{table.name} has no rows to train on. Build it, without --empty.")
    table.require(settings.recipe.allow_leaks, "which `allow_leaks` lists", "Take it out of `allow_leaks`.")
    split = choose_split(table, settings)
    features = choose_features(table, settings, split, trainer.picked_columns, say)
    return TrainingRows(table, split, features, settings.recipe.target)


def _code_fingerprint(code: Code, settings: TrainingSettings, trainer: Trainer) -> str:
    serving = settings.serving
    parts = [
        code.without_comments,
        asdict(settings.recipe),
        serving.recorded_runtime,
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


def _check(
    registry: Registry,
    rows: TrainingRows,
    fitted_on: TrainingRows,
    fit: Fit,
    packaged: Package[Any],
    serving: Serving,
) -> int | None:
    """Checks the model on held-out rows, and returns their number if SQL computed its answers."""
    table = rows.table
    held_out = RealRows(table.where(rows.on_side(HELD_OUT)).selecting(rows.features), fit.as_fitted)
    checked = runtime_of(fit.model, serving).check(registry, packaged, held_out)
    # The fitted rows are recorded from the table, so it must still have them.
    if checked == 0 or table.count(fitted_on.on_side(TRAINED_ON)) < fit.training_rows:
        raise InsituError(f"{table.name} lost rows during training. Train again once it is built.")
    return checked
