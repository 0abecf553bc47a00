"""A graph as a chain of CTEs, marked wherever an engine must end a statement and start the next."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from insitu.errors import TooLargeError
from insitu.ir import Check, Column, Graph, Node, Trees, rewrite, walk
from insitu.ir.graph import ColumnKind
from insitu.passes import optimize
from insitu.passes.split_large_trees import split_large_trees
from insitu.sql.dialects import Dialect
from insitu.sql.lowering import Lowering
from insitu.sql.portable import engines_of
from insitu.sql.steps import Cte, combine
from insitu.sql.trees.arrays import most_splits_in_arrays, suits_arrays
from insitu.sql.trees.sort_key import worth_sorting

PROBLEM = "insitu_problem"

# Left free in every statement for the caller's source, final SELECT and dbt's own wrapping.
_RESERVED_BYTES = 20_000
# An engine may copy this many checks into a filter, and still compile it.
_FEW_CHECKS = 100


@dataclass(frozen=True)
class Size:
    text_bytes: int
    tree_splits: int
    statements: int


@dataclass(frozen=True)
class Program:
    """CTEs that read `insitu_source` and end in `insitu_scored`.

    The source has a column per input, under its alias in `inputs` and as `read_input` reads it. The result
    has a column per output, under its alias in `outputs`, and `insitu_problem`: the number, from 1, of the
    first of `checks` that the row fails, or 0. The outputs of a row with a problem mean nothing.
    """

    inputs: dict[Column, str]
    ctes: str
    outputs: dict[str, str]
    checks: tuple[Check, ...]
    cut_prefix: str
    sizes: dict[str, Size]

    def cut_marker(self, dialect_name: str) -> str:
        """Starts a line between two CTEs; the rest of the line names the one before."""
        return f"{self.cut_prefix}{dialect_name} "


def lower(
    graph: Graph, dialect: Dialect, kept: str = "", *, compact: bool = False, numbers_problems: bool = True
) -> Program:
    """`kept` is written at the head of every select list: columns to pass through, each with its comma.

    Without `numbers_problems`, the problem of a row that fails any check is 1.
    """
    sorts = worth_sorting(graph, dialect)
    graph, in_arrays = _with_trees_sized(optimize(graph), dialect)
    lowering = Lowering(graph, dialect, compact, sorts, in_arrays)
    outputs = {output.name: lowering.steps.names.claim(f"y_{output.name}") for output in graph.outputs}
    results = {outputs[output.name]: lowering.output(output) for output in graph.outputs}
    results[PROBLEM], fence = lowering.problem(numbers_problems), dialect("fence")
    is_heavy = len(graph.checks) > _FEW_CHECKS or any(isinstance(node, Trees) for node in walk(graph.roots()))
    if is_heavy and dialect("behind_filter_fence", PROBLEM) != PROBLEM:
        fence += dialect("filter_fence")
        for name, sql in results.items():
            stored = lowering.steps.store(sql, "result_", "results") if sql.cost else sql
            results[name] = combine(dialect("behind_filter_fence", stored.text), stored)
    ctes = lowering.steps.finish(results, dialect, kept, fence)

    # Users' text in the CTEs cannot hold a hash of itself, so it cannot pass for a marker.
    digest = hashlib.sha256("".join(cte.text for cte in ctes).encode(errors="replace")).hexdigest()[:12]
    cut_prefix = f"-- insitu cut {digest} "
    markers, sizes = [""] * len(ctes), {}
    for engine in engines_of(dialect):
        lengths = [_length(cte, engine, estimated=engine is not dialect) for cte in ctes]
        cuts = _cuts(ctes, lengths, engine)
        sizes[engine.name] = Size(sum(lengths), sum(cte.cost for cte in ctes), len(cuts) + 1)
        for index in cuts:
            markers[index] += f"\n{cut_prefix}{engine.name} {ctes[index].name}"
    if (width := max(cte.columns for cte in ctes)) > dialect.budget.columns:
        raise TooLargeError(
            f"The model needs {width:,} columns at once, and {dialect.name} allows "
            f"{dialect.budget.columns:,}. Use fewer features, classes or hidden units."
        )
    text = ",\n".join(
        cte.text + marker + "\n" * bool(marker) for cte, marker in zip(ctes, markers, strict=True)
    )
    inputs = {column: sql.text for column, sql in lowering.inputs.items()}
    return Program(inputs, text, outputs, graph.checks, cut_prefix, sizes)


def read_input(kind: ColumnKind, column: str, dialect: Dialect, may_be_boolean: bool = True) -> str:
    if kind == "text":
        return dialect("to_text", column)
    return dialect("read_number" if may_be_boolean else "read_double", column)


def _with_trees_sized(graph: Graph, dialect: Dialect) -> tuple[Graph, set[Trees]]:
    """A graph in which every tree fits a statement, and those of its ensembles that go in arrays."""
    in_arrays = set()

    def sized(node: Node) -> Node:
        if not isinstance(node, Trees):
            return node
        if not suits_arrays(node, dialect):
            return split_large_trees(node)
        in_arrays.add(node := split_large_trees(node, most_splits_in_arrays(dialect)))
        return node

    return rewrite(graph, sized), in_arrays


def _length(cte: Cte, engine: Dialect, estimated: bool) -> int:
    length = len(cte.text.encode(errors="replace"))
    if not estimated:
        return length
    literals = sum(cte.text.count(f"e{follower}") for follower in "-0123456789")
    typing = len(engine("double_literal", ""))
    rounding = len(engine("add_narrow", "", engine("narrow", ""))) * cte.text.count("', '")
    longest = max(map(len, engine.spellings.values()))
    return length + literals * typing + rounding + cte.text.count("{{") * longest


def _cuts(ctes: Sequence[Cte], lengths: Sequence[int], engine: Dialect) -> list[int]:
    """The CTEs after which a statement must end."""
    cuts: list[int] = []
    budget, start = engine.budget, 0
    for end in range(1, len(ctes)):
        while start < end and (
            sum(lengths[start : end + 1]) > budget.text_bytes - _RESERVED_BYTES
            or sum(cte.cost for cte in ctes[start : end + 1]) > budget.tree_splits
            or end - start >= budget.steps
        ):
            narrow = (index for index in range(start, end) if not ctes[index].holds_array)
            cuts.append(max(narrow, default=end - 1))
            start = cuts[-1] + 1
    return cuts
