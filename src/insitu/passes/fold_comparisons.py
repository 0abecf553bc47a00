"""Tests for a missing or out-of-range value move from a scaled column to the raw one."""

import math
from collections.abc import Iterable

import numpy as np

from insitu.ir import Const, Graph, Input, Node, Op, op, rewrite
from insitu.passes.monotone import Chain, boundaries_of_each, trace


def fold_comparisons(graph: Graph) -> Graph:
    ranges = _on_raw_columns(graph.nodes)
    return rewrite(graph, lambda node: ranges[node] if node in ranges else _fold_missing(node))


def _fold_missing(node: Node) -> Node:
    if not isinstance(node, Op) or node.name != "is_missing" or isinstance(node.args[0], Input):
        return node
    chain = trace(node.args[0])
    if not math.isnan(chain.of_missing):
        return Const(0.0)
    # A logarithm or root has a range check that stays, and one test then does for both.
    is_curve = isinstance(chain.base, Op) and chain.base.name == "if"
    return node if is_curve else op("is_missing", chain.base)


def _on_raw_columns(nodes: Iterable[Node]) -> dict[Node, Node]:
    """Returns what replaces each test of a range that can move."""
    chains: dict[Node, Chain] = {}
    bounds: list[float] = []
    for node in nodes:
        match node:
            case Op(name="outside", args=(value, Const(value=low), Const(value=high))) if math.isfinite(low):
                chain = trace(value)
                if isinstance(chain.base, Input) and chain.links and not _fills_outside(chain, low, high):
                    chains[node] = chain
                    bounds += [math.nextafter(low, -math.inf), high]
    edges = boundaries_of_each([chain for chain in chains.values() for _ in range(2)], np.array(bounds))
    pairs = zip(chains.items(), edges.reshape(-1, 2).tolist(), strict=True)
    return {node: _outside(node, chain, own) for (node, chain), own in pairs}


def _fills_outside(chain: Chain, low: float, high: float) -> bool:
    """Whether a missing value is filled in with one that fails the test."""
    filled = chain.of_missing
    return filled < low or filled > high


def _outside(node: Node, chain: Chain, edges: list[float]) -> Node:
    last_below, last_inside = reversed(edges) if chain.falling else edges
    if math.isnan(last_inside) or last_below == math.inf:
        return node
    first_inside = -math.inf if math.isnan(last_below) else math.nextafter(last_below, math.inf)
    if (first_inside, last_inside) == (-math.inf, math.inf):
        return Const(0.0)
    return op("outside", chain.base, first_inside, last_inside)
