"""What a version's plan carries for drift and performance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from insitu.ir import Graph
from insitu.model.plan import planned_inputs, planned_program
from insitu.model.scorer import Scorer
from insitu.monitoring.bins import binned_columns, cells_graph
from insitu.monitoring.histograms import baseline_sql
from insitu.monitoring.judging import plan_target
from insitu.monitoring.reading import monitoring_readers
from insitu.monitoring.targets import PlannedTarget, targets_of
from insitu.sql.dialects import Dialect
from insitu.sql.plan import Plan, PlannedInput, PlannedProgram
from insitu.sql.program import RESERVED_BYTES, lower
from insitu.sql.reading import Reader, kind_reader

# Reading an input as a number takes at most this much SQL.
_READ_BYTES = 400
_CELLS_PER_LIST = 250


@dataclass(frozen=True)
class InputSlice:
    """The name of the program that finds the cells of the plan's `inputs[start:end]`."""

    program: str
    start: int
    end: int


@dataclass(frozen=True)
class MonitoringPlan:
    """`cells` lists the outputs of each slice's program, and of `output_cells`, which reads `scores`.

    `is_large` says that the baseline and those programs do not fit one statement together.
    """

    baseline: str
    cells: Mapping[str, str]
    slices: tuple[InputSlice, ...]
    scores: tuple[PlannedInput, ...]
    readers: Mapping[str, Reader]
    is_large: bool
    targets: Mapping[str, PlannedTarget]


def monitoring_parts(
    model: Scorer, plan: Plan, dialect: Dialect
) -> tuple[MonitoringPlan, dict[str, PlannedProgram]]:
    """Returns the plan's part for monitoring, and its further programs."""
    columns = binned_columns(model)
    inputs, outputs = ([each for each in columns if each.role == role] for role in ("input", "output"))
    slices, of_scores = _slices(len(inputs), dialect.budget.counted_columns), cells_graph(outputs)
    scores = planned_inputs(of_scores, {column.name: column.kind for column in of_scores.inputs})
    programs = {
        each.program: _program(cells_graph(inputs[each.start : each.end]), plan.inputs, dialect)
        for each in slices
    }
    programs["output_cells"] = _program(of_scores, scores, dialect)
    baseline = baseline_sql(columns, dialect)
    size = len(baseline.encode(errors="replace")) + _READ_BYTES * len(plan.inputs)
    size += sum(program.text_bytes for program in programs.values())
    families = {output.name: output.family for output in plan.programs["score"].outputs}
    monitoring = MonitoringPlan(
        baseline=baseline,
        cells={
            name: _listed([output.alias for output in each.outputs], dialect)
            for name, each in programs.items()
        },
        slices=slices,
        scores=scores,
        readers={
            **monitoring_readers(dialect),
            **{each.reader: kind_reader(each.kind, dialect) for each in scores if each.kind != "text"},
        },
        is_large=size > dialect.budget.text_bytes - RESERVED_BYTES,
        targets={
            target.prediction: plan_target(target, families[target.prediction], dialect)
            for target in targets_of(model.task, model.outputs)
        },
    )
    return monitoring, programs


def _slices(inputs: int, width: int) -> tuple[InputSlice, ...]:
    if inputs <= width:
        return (InputSlice("input_cells", 0, inputs),)
    starts = enumerate(range(0, inputs, width), 1)
    return tuple(InputSlice(f"input_cells_{number}", start, start + width) for number, start in starts)


def _program(graph: Graph, inputs: Sequence[PlannedInput], dialect: Dialect) -> PlannedProgram:
    # The passes find nothing to improve in these graphs, and take seconds over a thousand columns.
    return planned_program(lower(graph, dialect, as_is=True), graph, inputs, dialect)


def _listed(cells: Sequence[str], dialect: Dialect) -> str:
    starts = range(0, len(cells), _CELLS_PER_LIST)
    return dialect("list_break").join(", ".join(cells[start : start + _CELLS_PER_LIST]) for start in starts)
