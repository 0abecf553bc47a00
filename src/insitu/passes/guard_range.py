"""Keeps arithmetic within a double's range, for engines on which one row's overflow fails the statement.

A row is rejected if a column under such arithmetic is huge, which makes most of it safe at little cost. What
may still leave the range gives infinity or zero there, as NumPy does. A weighted sum has too many terms for
that, so a row with a huge term is rejected, and a tiny one counts as zero, which is far within its rounding.
"""

import math
import sys
from dataclasses import replace

from insitu.ir import Check, Const, Graph, Input, Linear, Node, Op, op, rewrite
from insitu.ir.graph import input_names
from insitu.ir.magnitudes import LARGEST, Magnitudes, magnitudes, of_values, product
from insitu.ir.operations import CONDITIONS
from insitu.passes.merge_checks import merge_checks
from insitu.passes.merge_duplicates import merge_duplicates

# Times any weight that `fold_linear` keeps, a value between these is a double.
_TINY, _HUGE = 1e-150, 1e150
# Six such values can be multiplied.
_HUGE_COLUMN = 1e50
# The powers of ten left free, so that a million terms can be added up.
_HEADROOM = 6


def guard_range(graph: Graph) -> Graph:
    return merge_checks(merge_duplicates(_guard_arithmetic(_limit_columns(graph))))


def _limit_columns(graph: Graph) -> Graph:
    bounds: dict[Node, Magnitudes] = {}
    overflowing: list[Node] = []
    for node in graph.nodes:
        exact = magnitudes(node, [bounds[argument] for argument in node.args])
        bounds[node] = exact.held()
        if isinstance(node, Op) and exact.high > LARGEST:
            overflowing.append(node)
    # Arithmetic on the scores of trees and weighted sums does not depend on their columns' size.
    under, pending = dict.fromkeys(overflowing), overflowing
    while pending:
        arguments = [x for x in pending.pop().args if isinstance(x, Op | Input) and x not in under]
        under |= dict.fromkeys(arguments)
        pending += arguments
    limited: dict[Node, Node] = {x: op("within", x, 0, _HUGE_COLUMN) for x in under if isinstance(x, Input)}

    def limit(node: Node) -> Node:
        if isinstance(node, Linear) or (isinstance(node, Op) and node.name not in CONDITIONS):
            return replace(node, args=tuple(limited.get(argument, argument) for argument in node.args))
        return node

    graph = rewrite(graph, limit)
    return replace(graph, checks=(*graph.checks, *(_at_most(x, _HUGE_COLUMN) for x in limited)))


def _at_most(value: Node, size: float) -> Check:
    return Check(op("outside", value, -size, size), "range", tuple(input_names([value])))


def _guard_arithmetic(graph: Graph) -> Graph:
    bounds: dict[Node, Magnitudes] = {}
    rejected: dict[Node, Check] = {}

    def measured(node: Node) -> Node:
        if node not in bounds:
            bounds[node] = magnitudes(node, [bounds[measured(argument)] for argument in node.args]).held()
        return node

    def limited(value: Node, tiny: float = _TINY) -> Node:
        match value:
            # Limiting the column itself costs no further step, and its check merges with the column's own.
            case Op(name="subtract" | "add" | "coalesce", args=(inner, Const() as by)) if (
                abs(by.value) < _HUGE and not 0 < abs(by.value) < 1e-100
            ):
                # What a sum with such a constant leaves is zero or far from tiny.
                is_shifted = value.name != "coalesce" and by.value != 0
                return measured(replace(value, args=(limited(inner, 0 if is_shifted else tiny), by)))
        if bounds[value].high > of_values([_HUGE]).high and value not in rejected:
            rejected[value] = _at_most(value, _HUGE)
        return measured(op("within", value, tiny, _HUGE))

    def guard(node: Node) -> Node:
        if isinstance(node, Linear):
            terms = zip(node.args, node.weights, strict=True)
            node = replace(
                node, args=tuple(x if _is_safe_term(bounds[x], w) else limited(x) for x, w in terms)
            )
        elif isinstance(node, Op) and not magnitudes(node, [bounds[argument] for argument in node.args]).fits:
            if node.name == "power":
                node = op("saturating_multiply", node.args[0], node.args[0])
            elif node.name in ("multiply", "divide") and isinstance(node.args[1], Const):
                node = _guarded_scaling(node, node.args[1].value)
            elif node.name in ("add", "subtract", "multiply", "divide"):
                node = replace(node, name=f"saturating_{node.name}")
        return measured(node)

    guarded = rewrite(graph, guard)
    return replace(guarded, checks=(*guarded.checks, *rejected.values()))


def _guarded_scaling(node: Op, by: float) -> Node:
    """A constant factor can leave the range at one end only, so one comparison will do."""
    value, factor = node.args[0], abs(by if node.name == "multiply" else 1 / by)
    if factor < 1:
        return op("if", op("abs", value) < sys.float_info.min / factor, 0, node)
    overflows = op("abs", value) > sys.float_info.max / factor * (1 - 1e-15)
    return op("if", overflows, value * math.copysign(math.inf, by), node)


def _is_safe_term(value: Magnitudes, weight: float) -> bool:
    term = product(value, of_values([weight]))
    return term.fits and term.high < LARGEST - _HEADROOM
