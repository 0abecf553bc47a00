"""The reference evaluator: it tells a reader's fault from a fault in the SQL."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.ir.functions import linear, table_of
from insitu.ir.graph import Graph, rewrite, walk
from insitu.ir.lookups import summed_by_level, tabulated
from insitu.ir.nodes import (
    Choice,
    Const,
    Input,
    Level,
    Linear,
    Lookup,
    Node,
    Op,
    Replace,
    TextOp,
    TreeOutput,
    Trees,
)
from insitu.ir.operations import Floats, apply
from insitu.ir.terms import Terms, TermSum, Words, count_terms, sum_terms, words_of
from insitu.ir.text_operations import TEXT_OPERATIONS

# Numbers are float64 with NaN for missing; text is an object array with None.
Values = NDArray[Any]


# A node's arguments are all held at once, so rows are taken in batches of at most this many values.
_BATCH_VALUES = 20_000_000
# From this many lookups on, a model's one-hot columns are not computed one by one.
_MANY_LOOKUPS = 500


def evaluate(roots: Sequence[Node], columns: Mapping[str, Values], rows: int) -> list[Values]:
    nodes = walk(roots)
    size = max(1, _BATCH_VALUES // max([1, *(len(node.args) for node in nodes)]))
    if rows <= size:
        return _evaluate_batch(roots, nodes, columns, rows)
    batches = [
        _evaluate_batch(
            roots, nodes, {n: v[at : at + size] for n, v in columns.items()}, min(size, rows - at)
        )
        for at in range(0, rows, size)
    ]
    return list(map(np.concatenate, zip(*batches, strict=True)))


def _evaluate_batch(
    roots: Sequence[Node], nodes: Sequence[Node], columns: Mapping[str, Values], rows: int
) -> list[Values]:
    uses = Counter([*roots, *(argument for node in nodes for argument in node.args)])
    values: dict[Node, Values] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            if isinstance(node, Input):
                values[node] = columns[node.name]
            else:
                values[node] = _evaluate_node(node, [values[argument] for argument in node.args], rows)
            for argument in node.args:
                uses[argument] -= 1
                if not uses[argument]:
                    del values[argument]
    return [values[root] for root in roots]


def score(graph: Graph, columns: Mapping[str, Values], rows: int) -> tuple[dict[str, Values], Values]:
    """Each output by name, and per row the number of the first check that it fails (from 1), or 0.

    A row that fails a check has missing outputs.
    """
    graph = Graph(graph.inputs, graph.outputs, graph.checks)
    if sum(isinstance(node, Lookup) for node in walk(graph.roots())) >= _MANY_LOOKUPS:
        graph = rewrite(graph, _without_one_hot_columns)
    numbered = enumerate((check.condition for check in graph.checks), 1)
    checks = {number: test for number, test in numbered if not isinstance(test, Const) or test.value > 0}
    results = evaluate([*checks.values(), *(output.node for output in graph.outputs)], columns, rows)
    problems = np.zeros(rows, dtype=np.intp)
    for number, fails in reversed(list(zip(checks, results, strict=False))):
        problems[fails > 0] = number
    outputs = {}
    for output, values in zip(graph.outputs, results[len(checks) :], strict=True):
        if output.labels is not None:
            labels = np.array([*output.labels, None], dtype=object)
            values = labels[np.where(np.isin(values, range(len(output.labels))), values, -1).astype(np.intp)]
        outputs[output.name] = np.where(problems > 0, None if values.dtype == object else np.nan, values)  # type: ignore[arg-type]
    return outputs, problems


def _without_one_hot_columns(node: Node) -> Node:
    match node:
        case Op() if (folded := tabulated(node)) is not None:
            return folded
        case Trees():
            return node.without_unused_features()
        case Linear():
            terms = [(term, weight) for term, weight in zip(node.args, node.weights, strict=True) if weight]
            sums = summed_by_level((term, weight) for term, weight in terms if isinstance(term, Lookup))
            others = [(term, weight) for term, weight in terms if not isinstance(term, Lookup)]
            weights = [weight for _, weight in others] + [1.0] * len(sums)
            return linear([*(term for term, _ in others), *sums.values()], weights, node.bias)
    return node


def positions_of(level: Level, values: Values) -> Floats:
    positions: dict[Any, int] = {None: level.missing} | {key: at for at, key in enumerate(level.keys, 1)}
    found = np.fromiter(map(positions.get, values.tolist(), repeat(level.other)), np.float64, len(values))
    return np.where(values != values, level.missing, found)


def _evaluate_node(node: Node, arguments: list[Any], rows: int) -> Any:
    match node:
        case Const():
            return np.full(rows, node.value)
        case Op():
            return apply(node.name, *arguments)
        case Linear():
            terms = (
                weight * values for weight, values in zip(node.weights, arguments, strict=True) if weight
            )
            return sum(terms, np.full(rows, node.bias))
        case Replace():
            return np.array([node.new if text == node.old else text for text in arguments[0]], dtype=object)
        case TextOp():
            return _apply_to_text(node, arguments)
        case Choice():
            is_listed = np.isin(arguments[0], range(len(node.texts)))
            return np.array([*node.texts, None], dtype=object)[
                np.where(is_listed, arguments[0], -1).astype(np.intp)
            ]
        case Words():
            return words_of(node, arguments[0])
        case Terms():
            return count_terms(node, arguments[0])
        case TermSum():
            return sum_terms(node, arguments[0], rows)
        case Level():
            return positions_of(node, arguments[0])
        case Lookup():
            return table_of(node)[arguments[0].astype(np.intp) - 1]
        case Trees():
            return _add_trees(node, np.array(arguments, dtype=np.float64).reshape(len(arguments), rows))
        case TreeOutput():
            return arguments[0][:, node.index]
    raise TypeError(f"cannot evaluate {node!r}")


def _apply_to_text(node: TextOp, arguments: list[Values]) -> Values:
    operation = TEXT_OPERATIONS[node.name]

    @cache
    def apply_to(*row: Any) -> Any:
        if not operation.takes_missing and any(value is None or value != value for value in row):
            return 0 if operation.gives == "condition" else None
        return operation.apply(*row, *node.settings)

    results = list(map(apply_to, *(values.tolist() for values in arguments)))
    return np.array(results, dtype=object if node.gives_text else np.float64)


def _add_trees(node: Trees, features: Floats) -> Floats:
    dtype = np.float32 if node.float32 else np.float64
    total = np.tile(np.array(node.start, dtype=dtype), (features.shape[1], 1))
    for tree in node.trees:
        total += tree.value[tree.leaves(features)].astype(dtype)
    return total.astype(np.float64)
