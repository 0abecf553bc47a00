"""One prediction as it was made, with its inputs and its reasons, for `insitu explain`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from insitu.errors import InsituError
from insitu.explain.citing import citable, largest
from insitu.explain.explanation import explain
from insitu.explain.program import SETTINGS_COLUMN
from insitu.explain.settings import Reasons
from insitu.explain.shown_values import MISSING, shown_sql
from insitu.integrations.dbt.nodes.monitoring.reasons import EXPLAINED_AT
from insitu.ir.evaluate import Values, evaluate
from insitu.model import Model
from insitu.names import snake_case
from insitu.report.recorded_inputs import recorded_inputs
from insitu.report.tables import ModelTables
from insitu.section import suggestion
from insitu.sql.key_values import equals_sql
from insitu.sql.plan import HISTORY_COLUMNS, VERSION_COLUMNS
from insitu.sql.reading import FAMILIES
from insitu.training.input_table import InputTable

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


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


def whole_key(model: str, key: Sequence[str], typed: Mapping[str, str]) -> dict[str, str]:
    """Returns the typed value of each column of the model's key."""
    values = {name.lower(): value for name, value in typed.items()}
    for name in typed:
        if name.lower() not in map(str.lower, key):
            raise InsituError(f"'{name}' is not in the key of {model}. {suggestion(name, key)}")
    if lacking := [name for name in key if name.lower() not in values]:
        example = " ".join(f"{name}=VALUE" for name in key)
        raise InsituError(f"The key of {model} also has '{lacking[0]}'. Name the row as {example}.")
    return {name: values[name.lower()] for name in key}


def past_prediction(tables: ModelTables, key: Mapping[str, str], at: datetime | None) -> PastPrediction:
    """Returns the prediction that was in force at a time with a zone, or else the latest."""
    if not tables.config.history:
        raise InsituError(f"{tables.name} keeps no history. Remove `history: false`, and run `dbt build`.")
    tables.warehouse.columns(f"{tables.name}__history")  # explains a table that is not built
    history = _Record(tables, "history", key, "predicted_at")
    moment = history.in_force(at)
    if moment is None:
        raise InsituError(_no_prediction(tables, key, at, history))
    row = history.row(moment)
    outputs = {name.lower() for name in _output_columns(tables)}
    hidden = {name.lower() for name in (*key, *HISTORY_COLUMNS, *VERSION_COLUMNS)}
    values = {name: value for name, value in row.items() if value is not None and name.lower() not in hidden}
    found = PastPrediction(
        tables.name,
        dict(key),
        row["model_version"],
        _EPOCH + moment * _MICROSECOND,
        outputs={name: value for name, value in values.items() if name.lower() in outputs},
        inputs={name: value for name, value in values.items() if name.lower() not in outputs},
    )
    model, columns = _version(tables, found.version), None
    if model:
        columns, shown = history.inputs(model, moment)
        named = {output.name.lower() for output in model.outputs}
        others = {name: value for name, value in found.outputs.items() if name not in shown}
        own = {name: value for name, value in values.items() if name.lower() in named}
        found = replace(found, outputs=own | others, inputs=dict(shown))
        if not _gives_recorded_outputs(model, columns, found.outputs):
            found = replace(found, inputs={}).noting(
                "The inputs were not recorded: the row changed between its scoring and the history's build."
            )
            columns = None
    if logged := _with_logged_reasons(tables, found, row["input_hash"], at):
        return logged
    if not model:
        return found.noting(
            f"No reasons were recorded, and version {found.version} cannot give them now: "
            + ("it runs in Python." if tables.registry else "its file was replaced. Restore that file.")
        )
    try:
        return (
            _with_new_reasons(found, model, columns, tables.config.reasons or Reasons()) if columns else found
        )
    except InsituError as error:
        return found.noting(f"No reasons were recorded. {error}")


class _Record:
    """One key's rows in a table that only grows. A moment is a count of microseconds since 1970."""

    def __init__(self, tables: ModelTables, node: str, key: Mapping[str, str], time: str) -> None:
        self.table = table = InputTable(tables.warehouse, f"{tables.name}__{node}", tables.relation(node))
        table.require(key, "which is in the model's key", "Run `dbt build` first.")
        self._moment = table.dialect("instant", table.column(time))
        self.conditions = [
            equals_sql(table.column(name), table.family_of(name), value, table.dialect)
            for name, value in key.items()
        ]

    def in_force(self, at: datetime | None) -> int | None:
        """Returns the moment of the last row up to a time."""
        limit = [f"{self._moment} <= {(at - _EPOCH) // _MICROSECOND}"] if at else []
        return self._aggregate("MAX", *limit)

    def first(self) -> int | None:
        return self._aggregate("MIN")

    def row(self, moment: int) -> dict[str, Any]:
        """Returns a row by column, where `plan__text` counts as `plan`. Times and decimals are text."""
        table, found = self.table, dict[str, Any]()
        plain = ("small_integer", "integer", "number", "boolean")
        read = [table.column(n) if table.family_of(n) in plain else table.text(n) for n in table.columns]
        for column, value in zip(table.columns, self._fetch(read, f"{self._moment} = {moment}"), strict=True):
            stem, _, family = column.rpartition("__")
            name = table.find(stem) or column if family in FAMILIES and stem else column
            found[name] = found.get(name) if value is None else value
        return found

    def inputs(self, model: Model, moment: int) -> tuple[dict[str, Values], dict[str, str]]:
        """Returns the inputs as the model reads them, and as a reason shows them."""
        read, dialect = recorded_inputs(self.table, model), self.table.dialect
        shown = [shown_sql(read[column.name], column.kind, dialect) for column in model.inputs]
        values = self._fetch([*read.values(), *shown, "1"], f"{self._moment} = {moment}")
        columns = {
            column.name: np.array([value], dtype=object if column.kind == "text" else np.float64)
            for column, value in zip(model.inputs, values, strict=False)
        }
        return columns, dict(zip(read, values[len(read) :], strict=False))

    def _aggregate(self, function: str, *conditions: str) -> int | None:
        # ClickHouse gives 0, not NULL, for no rows.
        count, moment = self._fetch(["COUNT(*)", f"{function}({self._moment})"], *conditions)
        return int(moment) if count else None

    def _fetch(self, expressions: list[str], *conditions: str) -> list[Any]:
        listed = (f"{sql} AS insitu_{number}" for number, sql in enumerate(expressions))
        where = " AND ".join([*self.conditions, *conditions])
        rows = self.table.connection.fetch(f"{self.table.selecting([], *listed)} WHERE {where} LIMIT 1")
        return list(rows.to_pylist()[0].values())


def _no_prediction(tables: ModelTables, key: Mapping[str, str], at: datetime | None, history: _Record) -> str:
    named = f"{tables.name} has no prediction for {', '.join(f'{n} = {v}' for n, v in key.items())}"
    if at and (first := history.first()) is not None:
        pruned = " `history.keep` may have removed earlier ones." * bool(
            getattr(tables.config.history, "keep", None)
        )
        return (
            f"{named} up to {at:%Y-%m-%d %H:%M:%S} UTC. "
            f"The first on record is from {_EPOCH + first * _MICROSECOND:%Y-%m-%d %H:%M:%S} UTC.{pruned}"
        )
    return f"{named}. Check the value, and look in {tables.name}__rejected for a row that was not scored."


def _output_columns(tables: ModelTables) -> list[str]:
    return list(tables.warehouse.columns(f"{tables.name}__predictions")) if tables.has("predictions") else []


def _version(tables: ModelTables, version: str) -> Model | None:
    """Returns a version, unless it runs in Python or was a file that has been replaced."""
    if not tables.registry:
        model = tables.project.file_model(tables.name)
        return model if model.version == version else None
    known = {each.version: each for each in tables.registry.history().versions}
    return tables.registry.model(version) if version in known and known[version].runtime == "sql" else None


def _gives_recorded_outputs(model: Model, columns: Mapping[str, Values], recorded: Mapping[str, Any]) -> bool:
    """The history holds only NULLs where it could not get a row's inputs, and real inputs may all be NULL."""
    if any(values[0] is not None and values[0] == values[0] for values in columns.values()):
        return True
    numbers = [output for output in model.outputs if output.labels is None and output.name in recorded]
    scores = np.ravel(evaluate([output.node for output in numbers], columns, 1))
    wanted = [recorded[output.name] for output in numbers]
    return bool(numbers) and np.allclose(scores, wanted, rtol=model.tolerance, atol=model.tolerance)


def _with_logged_reasons(
    tables: ModelTables, found: PastPrediction, input_hash: int, at: datetime | None
) -> PastPrediction | None:
    """Adds the reasons that were in force for this prediction, or else the first that it was given."""
    if not tables.has("reasons_log"):
        return None
    log = _Record(tables, "reasons_log", found.key, EXPLAINED_AT)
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
    method, explained_at = row[SETTINGS_COLUMN].partition("_")[0], _EPOCH + moment * _MICROSECOND
    return replace(found, reasons=reasons, contributions=parts, method=method, explained_at=explained_at)


def _with_new_reasons(
    found: PastPrediction, model: Model, columns: Mapping[str, Values], settings: Reasons
) -> PastPrediction:
    explanation, reasons = explain(model, settings.method), {}
    parts = {name: float(values[0]) for name, values in explanation.evaluate(columns, 1).items()}
    for target in explanation.targets:
        cited = largest(citable(target.contributions, settings), parts, settings)
        for rank, (reason, value) in enumerate(cited, 1):
            text = "".join(
                p if isinstance(p, str) else found.inputs.get(p.column, MISSING) for p in reason.text
            )
            reasons[f"reason{target.suffix}_{rank}"] = CitedReason(reason.name, text, value, reason.code)
    return replace(found, reasons=reasons, contributions=parts, method=settings.method)
