"""Which inputs matter most, and how each moves the score. Every query gives aggregates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from insitu.errors import InsituError
from insitu.explain.explanation import Explanation, explain
from insitu.explain.importance import made_up_rows, sensitivity
from insitu.ir import Graph, Output, by_target
from insitu.ir.evaluate import evaluate
from insitu.model import Model
from insitu.monitoring.bins import CELLS_PER_COLUMN, MIN_LEVEL_ROWS, BinnedColumn, binned_columns
from insitu.report.records import recorded_inputs
from insitu.report.tables import ModelTables, fetch_rows
from insitu.sql.statement import select
from insitu.training.input_table import InputTable

# NumPy explains this many made-up rows in a few seconds, for up to this many leaves.
_MADE_UP_ROWS, _MOST_LEAVES = 1000, 10_000


@dataclass(frozen=True)
class Importance:
    """`values` has every input, largest first, and `method` is a sentence that says what they are."""

    method: str
    values: dict[str, float]


@dataclass(frozen=True)
class EffectPoint:
    """The contributions of an input in one of its bins. `position` is a numeric bin's mean value."""

    label: str
    rows: int
    mean: float
    deviation: float
    position: float | None


@dataclass(frozen=True)
class Effect:
    """With `is_simulated`, the rows were made up from the profile, and `rows` counts training rows."""

    name: str
    is_numeric: bool
    points: tuple[EffectPoint, ...]
    is_simulated: bool = False


def importance(tables: ModelTables) -> Importance | None:
    """Reads the real rows' reasons where they are built, and otherwise asks the model."""
    model = tables.champion_model
    if model is None:
        return None
    if explanation := _built_explanation(tables, model):
        values = _mean_sizes(tables, explanation)
        method = "Mean size of each input's contribution to the raw score, over the scored rows."
    else:
        values = sensitivity(model)
        method = "Mean change in the score when an input is drawn again, on rows made up from the profile."
    largest = sorted(values.items(), key=lambda item: -item[1])
    return Importance(method, dict(largest)) if any(values.values()) else None


def effects(tables: ModelTables, most: int = 8) -> list[Effect]:
    """Returns the mean contribution in each of the drift bins of the main inputs.

    There are none for a model with several raw scores, where a contribution is to a row's own class.
    """
    model, ranked = tables.champion_model, importance(tables)
    if (
        not model
        or not ranked
        or [len(t.margins) for t in by_target(model.outputs, model.graph.margins)] != [1]
    ):
        return []
    binned = {column.name: column for column in binned_columns(model) if column.role == "input"}
    main = [binned[name] for name, size in ranked.values.items() if size and name in binned][:most]
    if not tables.config.reasons or not tables.has("history"):
        found = _simulated_effects(model, main)
    elif explanation := _built_explanation(tables, model):
        found = _real_effects(tables, model, explanation, main)
    else:
        return []
    return [effect for effect in found if effect.points]


def _built_explanation(tables: ModelTables, model: Model) -> Explanation | None:
    """Returns the champion's explanation, if the table of reasons was built from it with today's settings."""
    reasons = tables.config.reasons
    if not reasons or not tables.has("reasons"):
        return None
    if "reasons_settings" not in map(str.lower, tables.warehouse.columns(f"{tables.name}__reasons")):
        return None
    built = tables.query("reasons", "SELECT model_version, reasons_settings FROM $node LIMIT 1")
    is_current = built == [{"model_version": model.version, "reasons_settings": reasons.digest}]
    return explain(model, reasons.method) if is_current else None


def _mean_sizes(tables: ModelTables, explanation: Explanation) -> dict[str, float]:
    """With several targets, an input's size is its mean over them."""
    contributions, sizes = explanation.contributions, dict[str, float]()
    means = ", ".join(f"AVG(ABS({each.name})) AS mean_{number}" for number, each in enumerate(contributions))
    [row] = tables.query("reasons", f"SELECT {means} FROM $node")
    for each, mean in zip(contributions, row.values(), strict=True):
        sizes[each.label] = sizes.get(each.label, 0.0) + (mean or 0.0) / len(explanation.targets)
    return sizes


def _real_effects(
    tables: ModelTables, model: Model, explanation: Explanation, main: Sequence[BinnedColumn]
) -> Iterator[Effect]:
    history = InputTable(tables.warehouse, f"{tables.name}__history", tables.relation("history"))
    dialect, inputs = history.dialect, recorded_inputs(history, model)
    names = {each.source: each.name for each in explanation.contributions}
    for column in main:
        # The same hash means the same inputs, whichever key they belonged to.
        rows = f"""(
  SELECT insitu_value AS {dialect.identifier(column.name)}, {names[(column.name,)]} AS insitu_part,
    {"insitu_value" if _is_numeric(column) else dialect("to_double", "NULL")} AS insitu_position
  FROM {tables.relation("reasons")} JOIN (
    SELECT input_hash AS insitu_hash, MAX({inputs[column.name]}) AS insitu_value
    FROM {history.relation} AS insitu_table WHERE model_version = {dialect.text(model.version)}
    GROUP BY input_hash
  ) AS insitu_recorded ON input_hash = insitu_hash)"""
        graph = Graph((column.source,), (Output("cell", column.cell),))
        kept, as_read = ["insitu_part", "insitu_position"], {column.name: "{0}"}
        cells = select(graph, rows, dialect, kept, reads=as_read).as_one_statement()
        sql = f"""SELECT cell, COUNT(*) AS found, AVG(insitu_part) AS mean_part,
  {dialect("population_variance", "insitu_part")} AS variance_part, AVG(insitu_position) AS mean_position
FROM ({cells}) AS insitu_cells GROUP BY cell HAVING COUNT(*) >= {MIN_LEVEL_ROWS} ORDER BY cell"""
        points = (_point(column, *row.values()) for row in fetch_rows(tables.warehouse, sql))
        yield Effect(column.name, _is_numeric(column), tuple(points))


def _simulated_effects(model: Model, main: Sequence[BinnedColumn]) -> Iterator[Effect]:
    try:
        explanation = explain(model)
    except InsituError:
        return
    if not main or len(explanation.leaves.leaves) > _MOST_LEAVES:
        return
    rows = made_up_rows(model, _MADE_UP_ROWS)
    found = explanation.evaluate(rows, _MADE_UP_ROWS)
    parts = {each.source: found[each.name] for each in explanation.contributions}
    for column, cells in zip(main, evaluate([each.cell for each in main], rows, _MADE_UP_ROWS), strict=True):
        part, points = parts[(column.name,)], []
        for cell in np.unique(cells[np.isfinite(part)]).tolist():
            own = (cells == cell) & np.isfinite(part)
            position = float(np.mean(rows[column.name][own])) if _is_numeric(column) else None
            trained = column.bins[int(cell) % CELLS_PER_COLUMN].training_rows
            if trained >= MIN_LEVEL_ROWS:
                points.append(_point(column, cell, trained, part[own].mean(), part[own].var(), position))
        yield Effect(column.name, _is_numeric(column), tuple(points), is_simulated=True)


def _is_numeric(column: BinnedColumn) -> bool:
    return any(each.kind == "range" for each in column.bins)


def _point(
    column: BinnedColumn, cell: float, rows: int, mean: float, variance: float, position: float | None
) -> EffectPoint:
    own = column.bins[int(cell) % CELLS_PER_COLUMN]
    label = own.label or {"null": "missing", "rare": "rare levels", "unseen": "unseen levels"}.get(
        own.kind, ""
    )
    is_placed = position is not None and own.kind != "null" and np.isfinite(position)
    return EffectPoint(
        label, int(rows), float(mean), max(float(variance), 0) ** 0.5, position if is_placed else None
    )
