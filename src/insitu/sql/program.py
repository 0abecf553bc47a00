"""A graph as a chain of CTEs, divided into as many statements as the engine's budget needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

from insitu.errors import TooLargeError
from insitu.ir import Check, Column, Graph, Input, Node, Trees, rewrite
from insitu.passes import optimize
from insitu.passes.guard_range import guard_range
from insitu.passes.merge_terms import merge_terms
from insitu.passes.split_large_trees import split_large_trees
from insitu.sql.dialects import Budget, Dialect
from insitu.sql.lowering import Lowering
from insitu.sql.plan import PROBLEM, SOURCE, Stage
from insitu.sql.steps import SizedCte, combine
from insitu.sql.trees.arrays import most_splits_in_arrays, suits_arrays
from insitu.sql.trees.sort_key import worth_sorting

# Left free in every statement for the caller's source, final SELECT and dbt's own wrapping.
RESERVED_BYTES = 20_000
# An engine may copy this many checks into a filter, and still compile it.
_FEW_CHECKS = 100
# Room for a term in the lookup of a vocabulary, or for its weight.
_TERM_BYTES = 48


@dataclass(frozen=True)
class Program:
    """CTEs that read `insitu_source` and end in `insitu_scored`.

    The source has a column per input, under its alias in `inputs`. The result has a column per output, under
    its alias in `outputs`, and `insitu_problem`: the number, from 1, of the first of `checks` that the row
    fails, or 0. The outputs of a row with a problem mean nothing. The inputs in `left_as_nan` may hold
    NaN in place of NULL, since a check fails for both. `optional_cuts` is as in `PlannedProgram`.
    """

    inputs: dict[Column, str]
    stages: tuple[Stage, ...]
    outputs: dict[str, str]
    checks: tuple[Check, ...]
    text_bytes: int
    tree_splits: int
    left_as_nan: frozenset[str]
    optional_cuts: int

    def ctes(self, carried: str = "") -> str:
        """Returns every CTE, as if for one statement."""
        return ",\n".join(cte.sql(carried) for stage in self.stages for cte in stage)


def lower(
    graph: Graph,
    dialect: Dialect,
    *,
    compact: bool = False,
    numbers_problems: bool = True,
    as_is: bool = False,
) -> Program:
    """Without `numbers_problems`, the problem of a row that fails any check is 1. `as_is` runs no pass."""
    sorts = worth_sorting(graph, dialect)
    if not as_is:
        graph = merge_terms(optimize(graph), dialect.budget.text_bytes // _TERM_BYTES)
    if "raises_out_of_range" in dialect.traits:
        graph = guard_range(graph)
    graph, in_arrays = _with_trees_sized(graph, dialect)
    lowering = Lowering(graph, dialect, compact, sorts, in_arrays, numbers_problems)
    outputs = {output.name: lowering.steps.names.claim(f"y_{output.name}") for output in graph.outputs}
    results = {outputs[output.name]: lowering.output(output) for output in graph.outputs}
    results[PROBLEM], fence = lowering.problem(), dialect("fence")
    is_heavy = len(graph.checks) > _FEW_CHECKS or any(isinstance(node, Trees) for node in graph.nodes)
    if is_heavy and dialect("behind_filter_fence", PROBLEM) != PROBLEM:
        fence += dialect("filter_fence")
        for name, sql in results.items():
            stored = lowering.steps.store(sql, "result_", "results") if sql.cost else sql
            results[name] = combine(dialect("behind_filter_fence", stored.text), stored)
    ctes = lowering.steps.finish(results, dialect, fence)
    if (width := max(cte.columns for cte in ctes)) > dialect.budget.columns:
        raise TooLargeError(
            f"The model needs {width:,} columns at once, and {dialect.name} allows "
            f"{dialect.budget.columns:,}. Use fewer features, classes or hidden units."
        )
    inputs = {column: sql.text for column, sql in lowering.inputs.items()}
    text_bytes, tree_splits = sum(cte.text_bytes for cte in ctes), sum(cte.cost for cte in ctes)
    left_as_nan = frozenset(node.name for node in lowering.left_as_nan if isinstance(node, Input))
    stages = _stages(ctes, dialect.budget, by_block="runs_by_row" in dialect.traits)
    optional_cuts = len(stages) - 1 if len(_stages(ctes, dialect.budget)) == 1 else 0
    return Program(inputs, stages, outputs, graph.checks, text_bytes, tree_splits, left_as_nan, optional_cuts)


def fewest_stages(stages: Sequence[Stage], optional_cuts: int) -> Sequence[Stage]:
    """Returns the stages as one if they are apart for speed alone, for a caller that writes no table."""
    return [tuple(chain(*stages))] if len(stages) - optional_cuts == 1 else stages


def staged(
    source: str, stages: Sequence[Stage], carried: str, store: Callable[[str], str], sorts: bool = True
) -> str:
    """Returns the WITH clause of the last stage. `store` saves a query's rows, and returns the table's name.

    `source` is the query of `insitu_source`. An empty first stage stores that query alone.
    """
    name, rows = SOURCE, source
    for number, stage in enumerate(stages, 1):
        clause = ",\n".join([f"WITH {name} AS (\n  {rows}\n)", *(cte.sql(carried, sorts) for cte in stage)])
        if number < len(stages):
            name = stage[-1].name if stage else name
            rows = "SELECT * FROM " + store(f"{clause}\nSELECT * FROM {name}")
    return clause


def _with_trees_sized(graph: Graph, dialect: Dialect) -> tuple[Graph, set[Trees]]:
    """Returns a graph in which every tree fits a statement, and those of its ensembles that go in arrays."""
    in_arrays = set()

    def sized(node: Node) -> Node:
        if not isinstance(node, Trees):
            return node
        if not suits_arrays(node, dialect):
            return split_large_trees(node)
        in_arrays.add(node := split_large_trees(node, most_splits_in_arrays(dialect)))
        return node

    return rewrite(graph, sized), in_arrays


def _stages(ctes: Sequence[SizedCte], budget: Budget, by_block: bool = False) -> tuple[Stage, ...]:
    """Ends a statement where the next CTE would not fit, and if it can, where little has to be stored."""
    starts = [0]
    for end in range(1, len(ctes)):
        while (start := starts[-1]) < end and (
            sum(cte.text_bytes for cte in ctes[start : end + 1]) > budget.text_bytes - RESERVED_BYTES
            or sum(cte.cost for cte in ctes[start : end + 1]) > budget.tree_splits
            or end - start >= budget.steps
        ):
            narrow = (index for index in range(start, end) if not ctes[index].costly_to_store)
            starts.append(max(narrow, default=end - 1) + 1)
        if by_block and ctes[end].starts_block and starts[-1] < end:
            starts.append(end)
    bounds = zip(starts, [*starts[1:], len(ctes)], strict=True)
    return tuple(tuple(sized.cte for sized in ctes[start:end]) for start, end in bounds)
