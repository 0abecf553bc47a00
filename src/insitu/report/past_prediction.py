"""One prediction as it was made, with its inputs and its reasons, for `insitu explain`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from insitu.config.schema import ModelConfig
from insitu.errors import InsituError
from insitu.explain.citing import citable, largest
from insitu.explain.explanation import explain
from insitu.explain.program import SETTINGS_COLUMN
from insitu.explain.settings import Reasons
from insitu.integrations.dbt.nodes.monitoring.reasons import EXPLAINED_AT
from insitu.ir.evaluate import evaluate
from insitu.model import Model
from insitu.names import snake_case
from insitu.report.records import KeyRecord, RecordedInputs
from insitu.report.tables import ModelTables
from insitu.section import suggestion
from insitu.sql.plan import HISTORY_COLUMNS, VERSION_COLUMNS


@dataclass(frozen=True)
class CitedReason:
    name: str
    text: str
    contribution: float
    code: str | None = None


@dataclass(frozen=True)
class PastPrediction:
    """`explained_at` is when the reasons were recorded, or None if they were worked out just now.

    `reasons` are by the prefix of their columns, such as `reason_1`. `contributions` has each raw score,
    base value and contribution under the name of its column. `notes` say what is lacking, and why.
    """

    model: str
    key: dict[str, str]
    version: str
    predicted_at: datetime
    outputs: dict[str, Any]
    inputs: dict[str, Any]
    reasons: dict[str, CitedReason] = field(default_factory=dict)
    contributions: dict[str, float] = field(default_factory=dict)
    method: str | None = None
    explained_at: datetime | None = None
    notes: tuple[str, ...] = ()

    def noting(self, note: str) -> "PastPrediction":
        return replace(self, notes=(*self.notes, note))

    def contribution_of(self, name: str) -> float | None:
        """Returns an input's contribution, unless another input's name has the same plain form."""
        alike = [own for own in self.inputs if snake_case(own) == snake_case(name)]
        return None if alike[1:] else self.contributions.get(snake_case(f"contribution_{name}"))


def typed_key(model: str, config: ModelConfig, typed: Mapping[str, str]) -> dict[str, str]:
    """Returns the typed value of each column of the key. The column `monitor.time` may be left out."""
    key, values = config.key, {name.lower(): value for name, value in typed.items()}
    for name in typed:
        if name.lower() not in map(str.lower, key):
            raise InsituError(f"'{name}' is not in the key of {model}. {suggestion(name, key)}")
    if lacking := [
        name for name in key if name.lower() not in (*values, (config.monitor.time or "").lower())
    ]:
        example = " ".join(f"{name}=VALUE" for name in key)
        raise InsituError(f"The key of {model} also has '{lacking[0]}'. Name the row as {example}.")
    return {name: values[name.lower()] for name in key if name.lower() in values}


def past_prediction(tables: ModelTables, key: Mapping[str, str], at: datetime | None) -> PastPrediction:
    """Returns the prediction that was in force at a time with a zone, or else the latest."""
    if not tables.config.history:
        raise InsituError(f"{tables.name} keeps no history. Remove `history: false`, and run `dbt build`.")
    tables.warehouse.columns(f"{tables.name}__history")  # explains a table that is not built
    history = KeyRecord(tables, "history", key, "predicted_at")
    for time in (name for name in tables.config.key if name not in key):
        if latest := history.latest(time, at):
            key = {**key, time: latest}
            history = KeyRecord(tables, "history", key, "predicted_at")
    moment = history.in_force(at)
    if moment is None:
        raise InsituError(_no_prediction(tables, key, at, history))
    row = history.row(moment)
    model = _version(tables, row["model_version"])
    found = _as_recorded(tables, key, row, history.time_of(moment), model)
    keep = tables.config.history
    if at and keep.keep and at < datetime.now(UTC) - timedelta(microseconds=keep.keep_micros):
        found = found.noting("That time is older than `history.keep`, so a later prediction may be gone.")
    inputs = history.inputs(model, moment) if model else None
    if model and inputs and _gives_recorded_outputs(model, inputs, found.outputs):
        found = replace(found, inputs=inputs.whole)
    elif model:
        inputs = None
        found = found.noting("The inputs were not recorded: the row changed just after it was scored.")
    if logged := _with_logged_reasons(tables, found, row["input_hash"], at):
        return logged
    if not model:
        cause = "it runs in Python" if tables.registry else "its file was replaced. Restore that file"
        return found.noting(f"No reasons were recorded, and version {found.version} gives none: {cause}.")
    try:
        return (
            _with_new_reasons(found, model, inputs, tables.config.reasons or Reasons()) if inputs else found
        )
    except InsituError as error:
        return found.noting(f"No reasons were recorded. {error}")


def _as_recorded(
    tables: ModelTables, key: Mapping[str, str], row: Mapping[str, Any], time: datetime, model: Model | None
) -> PastPrediction:
    """Without the version to say which columns are its inputs, they are those that the predictions lack."""
    hidden = {name.lower() for name in (*key, *HISTORY_COLUMNS, *VERSION_COLUMNS)}
    values = {name: value for name, value in row.items() if value is not None and name.lower() not in hidden}
    scored = {name.lower() for name in _output_columns(tables)}
    if model:
        scored -= {column.name.lower() for column in model.inputs}
        scored |= {output.name.lower() for output in model.outputs}
    outputs = {name: value for name, value in values.items() if name.lower() in scored}
    inputs = {} if model else {name: value for name, value in values.items() if name not in outputs}
    return PastPrediction(tables.name, dict(key), row["model_version"], time, outputs, inputs)


def _no_prediction(
    tables: ModelTables, key: Mapping[str, str], at: datetime | None, history: KeyRecord
) -> str:
    named = f"{tables.name} has no prediction for {', '.join(f'{n} = {v}' for n, v in key.items())}"
    if not at or (first := history.first()) is None:
        return f"{named}. Check the value, and look in {tables.name}__rejected for a row that was not scored."
    is_pruned = bool(tables.config.history and tables.config.history.keep)
    return (
        f"{named} up to {at:%Y-%m-%d %H:%M:%S} UTC. "
        f"The first on record is from {history.time_of(first):%Y-%m-%d %H:%M:%S} UTC."
    ) + " `history.keep` may have removed earlier ones." * is_pruned


def _output_columns(tables: ModelTables) -> list[str]:
    return list(tables.warehouse.columns(f"{tables.name}__predictions")) if tables.has("predictions") else []


def _version(tables: ModelTables, version: str) -> Model | None:
    """Returns a version, unless it runs in Python or was a file that has been replaced."""
    if not tables.registry:
        model = tables.project.file_model(tables.name)
        return model if model.version == version else None
    known = {each.version: each for each in tables.registry.history().versions}
    return tables.registry.model(version) if version in known and known[version].runtime == "sql" else None


def _gives_recorded_outputs(model: Model, inputs: RecordedInputs, recorded: Mapping[str, Any]) -> bool:
    """The history holds only NULLs where it could not get a row's inputs, and real inputs may all be NULL."""
    if any(value is not None for value in inputs.whole.values()):
        return True
    numbers = [output for output in model.outputs if output.labels is None and output.name in recorded]
    scores = np.ravel(evaluate([output.node for output in numbers], inputs.columns, 1))
    wanted = [recorded[output.name] for output in numbers]
    return bool(numbers) and np.allclose(scores, wanted, rtol=model.tolerance, atol=model.tolerance)


def _with_logged_reasons(
    tables: ModelTables, found: PastPrediction, input_hash: int, at: datetime | None
) -> PastPrediction | None:
    """Adds the reasons that were in force for this prediction, or else the first that it was given."""
    if not tables.has("reasons_log"):
        return None
    log = KeyRecord(tables, "reasons_log", found.key, EXPLAINED_AT)
    log.conditions += [
        f"model_version = {log.table.dialect.text(found.version)}",
        f"input_hash = {int(input_hash)}",
    ]
    moment = log.in_force(at) or log.first()
    if moment is None:
        return None
    row = {name.lower(): value for name, value in log.row(moment).items() if value is not None}
    reasons = {
        name: CitedReason(
            row[name], row[f"{name}_text"], row[f"{name}_contribution"], row.get(f"{name}_code")
        )
        for name in sorted(row, key=lambda name: (len(name), name))
        if name.startswith("reason_") and f"{name}_text" in row
    }
    parts = {
        n: value for n, value in row.items() if n.startswith(("raw_score", "base_value", "contribution_"))
    }
    method, explained_at = row[SETTINGS_COLUMN].partition("_")[0], log.time_of(moment)
    return replace(found, reasons=reasons, contributions=parts, method=method, explained_at=explained_at)


def _with_new_reasons(
    found: PastPrediction, model: Model, inputs: RecordedInputs, settings: Reasons
) -> PastPrediction:
    explanation, reasons = explain(model, settings.method), {}
    parts = {name: float(values[0]) for name, values in explanation.evaluate(inputs.columns, 1).items()}
    for target in explanation.targets:
        cited = largest(citable(target.contributions, settings), parts, settings)
        for rank, (reason, value) in enumerate(cited, 1):
            text = "".join(p if isinstance(p, str) else inputs.shown[p.column] for p in reason.text)
            reasons[f"reason{target.suffix}_{rank}"] = CitedReason(reason.name, text, value, reason.code)
    return replace(found, reasons=reasons, contributions=parts, method=settings.method)
