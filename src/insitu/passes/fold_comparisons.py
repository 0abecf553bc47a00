"""Tests for a missing or out-of-range value move from a scaled column to the raw one."""

import math

import numpy as np

from insitu.ir import Const, Graph, Input, Node, Op, op, rewrite
from insitu.passes.monotone import trace


def fold_comparisons(graph: Graph) -> Graph:
    return rewrite(graph, _fold)


def _fold(node: Node) -> Node:
    match node:
        case Op(name="is_missing", args=(value,)):
            chain = trace(value)
            if not math.isnan(chain.of_missing):
                return Const(0.0)
            # A logarithm or root has a range check that stays, and one test then does for both.
            is_curve = isinstance(chain.base, Op) and chain.base.name == "if"
            return node if is_curve else op("is_missing", chain.base)
        case Op(name="outside", args=(_, Const(value=low), Const(value=high))) if math.isfinite(low):
            return _fold_outside(node, low, high)
    return node


def _fold_outside(node: Op, low: float, high: float) -> Node:
    chain = trace(node.args[0])
    if (
        not isinstance(chain.base, Input)
        or not chain.links
        or chain.of_missing < low
        or chain.of_missing > high
    ):
        return node
    edges = chain.boundaries(np.array([math.nextafter(low, -math.inf), high])).tolist()
    last_below, last_inside = reversed(edges) if chain.falling else edges
    if math.isnan(last_inside) or last_below == math.inf:
        return node
    first_inside = -math.inf if math.isnan(last_below) else math.nextafter(last_below, math.inf)
    if (first_inside, last_inside) == (-math.inf, math.inf):
        return Const(0.0)
    return op("outside", chain.base, first_inside, last_inside)
