"""Measures a model on every held-out row of an input that is too large to read, in SQL."""

from insitu.model import Model
from insitu.model.plan import core_plan
from insitu.monitoring.targets import targets_of
from insitu.training.comparison import Measured, measuring
from insitu.training.dataset import refuse_bad_weights
from insitu.training.holdout import HELD_OUT
from insitu.training.input_table import InputTable
from insitu.training.metrics import evaluate_in_sql
from insitu.training.rows import TrainingRows
from insitu.training.scratch import ScratchTables
from insitu.training.settings import TrainingSettings
from insitu.warehouse.runner import input_table, store_scores

_TRUTH, _WEIGHT, _GROUP = "insitu_truth", "insitu_weight", "insitu_group"


def measure_whole_holdout(
    model: Model, rows: TrainingRows, settings: TrainingSettings, scratch: ScratchTables
) -> Measured:
    """Scores the held-out rows into a table, and fetches only the sums that the metrics need."""
    table, recipe = rows.whole, settings.recipe
    connection, inputs = table.connection, [column.name for column in model.inputs]
    # One target may be called what an output is. The metrics of several are named after them.
    truth = list(recipe.target) if recipe.target[1:] else [_TRUTH]
    kept = dict(zip(truth, map(table.as_scored, recipe.target), strict=True))
    kept[_GROUP] = table.quick_hash(
        rows.split.grouped_by or [*filter(table.find, recipe.key), *inputs, *rows.target]
    )
    if recipe.weight:
        kept[_WEIGHT] = table.number(recipe.weight)
    further = (f"{sql} AS {table.dialect.identifier(name)}" for name, sql in kept.items())
    held_out = f"{table.labelled(recipe.target)} AND {rows.split.side} = {HELD_OUT}"
    source = input_table(connection, f"({table.selecting(inputs, *further)} WHERE {held_out})", table.name)
    plan = core_plan(model.graph, model.profile, model.version, table.dialect)
    with scratch.scope():
        scores = InputTable(connection, table.name, scratch.new_table())
        store_scores(connection, plan, source, list(kept), scratch.locate, scores.relation, replace=False)
        if recipe.weight:
            refuse_bad_weights(scores.count_bad_weights(_WEIGHT), recipe.weight)
        scored = scores.where(scores.present([model.outputs[0].name]))
        count = scored.count()
        estimates = {}
        if count:
            estimates = evaluate_in_sql(
                connection,
                scratch.store(scored.selecting([], "*")) if count < scores.count() else scores.relation,
                targets_of(model.task, model.outputs),
                truth,
                groups=[_GROUP],
                weight=_WEIGHT if recipe.weight else None,
                **measuring(settings),
            )
        return Measured(model.version, estimates, count, scores.count() - count)
