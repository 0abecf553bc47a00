"""Versions that were not trained here: from a file, or from another target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from insitu.errors import InsituError
from insitu.model.profile import SCORED_ROWS
from insitu.model.scorer import Scorer
from insitu.registry.records import ColumnMeaning, Metric, Version
from insitu.registry.store import Entry, FittedRecord, Registry
from insitu.registry.tables import now
from insitu.scoring.runtimes.interface import RealRows
from insitu.scoring.runtimes.native import would_pay
from insitu.training.definitions import FeatureTables, feature_definitions
from insitu.training.input_table import InputTable, as_frame
from insitu.training.labels import choose_classes, keep_cluster_numbers, precedent_of
from insitu.training.outcome import Outcome
from insitu.training.promotion import PromotionDecision, promote, register
from insitu.training.serving import load_scorer, package, relabelled, runtime_of
from insitu.training.settings import Policy, Serving


@dataclass(frozen=True)
class Candidate:
    """A model that is about to be registered, with the records that it brings along."""

    model: Scorer
    version: Version
    metrics: list[Metric]
    fitted_rows: FittedRecord | None = None
    features: Sequence[ColumnMeaning] = ()


def in_python(estimator: Any, scored: InputTable, fitted_on: InputTable | None, key: Sequence[str]) -> Scorer:
    """Returns a fitted estimator for `runtime: python`. Only its own training rows give it a profile."""
    from insitu.scoring.runtimes.python_model import PythonModel

    rows, keys = fitted_on or scored, {name.lower() for name in key}
    # A first step of the user's own seldom records its columns. It then gets all that could be features.
    shared = [name for name in rows.columns if scored.find(name) and name.lower() not in keys]
    usable = [name for name in shared if rows.can_be_feature(name) or rows.is_time(name)]
    names = [str(name) for name in getattr(estimator, "feature_names_in_", usable)]
    rows.require(names, "which the model reads", "Add it there, and build it.")
    select = f"{rows.selecting(names)} ORDER BY {rows.row_hash(names)} LIMIT {SCORED_ROWS}"
    if (sample := as_frame(rows.read(select, names))).empty:
        raise InsituError(f"{rows.name} has no rows to try the model on. Build it, without --empty.")
    model = PythonModel.of(estimator, sample, sample)
    return model if fitted_on else model.without_profile()


def like_the_champion(registry: Registry, model: Scorer, serving: Serving, rows: InputTable | None) -> Scorer:
    """Returns a model from a file with the positive class and cluster numbers that are being served."""
    before = precedent_of(registry, serving)
    clusters = keep_cluster_numbers(model, before, rows) if rows and rows.count() else {}
    return relabelled(model, {**choose_classes(model, serving.positive, before), **clusters}, serving)


def from_file(
    registry: Registry,
    model: Scorer,
    metrics: Mapping[str, float],
    note: str | None,
    tables: FeatureTables,
    fitted_rows: FittedRecord | None = None,
) -> Candidate:
    """Returns a model as a new version. It is taken to have been trained on today's feature `tables`."""
    version = registry.describe(
        model,
        origin="registered",
        runtime=getattr(model, "runtime", "sql"),
        note=note,
        features=[column.name for column in model.inputs],
        training_rows=model.profile.rows if model.profile else None,
    )
    rows = [
        Metric(
            version=model.version, split="reported", metric=name, metric_value=value, run_id=version.run_id
        )
        for name, value in metrics.items()
    ]
    return Candidate(model, version, rows, fitted_rows, feature_definitions(registry, version, tables))


def from_registry(registry: Registry, wanted: str, serving: Serving, note: str | None) -> Candidate:
    """Returns a version with its own metrics and records, for another target to adopt."""
    version = registry.history().find(wanted)
    metrics = [
        row for row in registry.metrics() if (row.version, row.run_id) == (version.version, version.run_id)
    ]
    features = [row for row in registry.definitions(version.version) if row.kind == "feature"]
    copied = replace(version, origin="copied", note=note or f"copied from {registry.run.target}")
    return Candidate(
        load_scorer(registry, version, serving),
        copied,
        metrics,
        registry.fitted_rows(version.version),
        features,
    )


def adopt(
    registry: Registry,
    candidate: Candidate,
    rows: InputTable | None,
    serving: Serving,
    policy: Policy,
    promoting: bool = False,
) -> Outcome:
    """Compiles a candidate for this engine, checks it on its probe rows and on `rows`, and registers it."""
    model = candidate.model
    packaged = package(model, registry.connection.dialect, serving)
    columns = [column.name for column in model.inputs]
    if rows:
        rows.require(columns, "which the model reads", "Add it there, and build it.")
    real = RealRows(rows.selecting(columns)) if rows and columns else None
    verified = runtime_of(model, serving).check(registry, packaged, real)
    version = replace(
        candidate.version, registered_at=now(), registered_by=registry.run.actor, verified_rows=verified
    )
    entry = Entry(version, packaged.artifacts, candidate.metrics, candidate.fitted_rows, candidate.features)
    # It may have been trained on the rows that are held out here, so no contest would be fair.
    unfair = PromotionDecision(False, "`best` judges only versions that are trained in this target")
    outcome = register(registry, model, entry, policy, lambda _: unfair)
    outcome = replace(
        outcome, native_would_pay=would_pay(model, registry.connection.dialect, serving.runtime)
    )
    if promoting and not outcome.champion:
        promote(registry, version, version.note)
        return replace(outcome, champion=True, reason="--promote asked for it")
    return outcome
