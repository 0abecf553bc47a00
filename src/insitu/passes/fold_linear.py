"""A weighted sum absorbs scaling, and reads all one-hot columns of an input with one lookup."""

import math
from collections import defaultdict

from insitu.ir import Const, Graph, Linear, Lookup, Node, Op, rewrite
from insitu.ir.functions import linear
from insitu.ir.lookups import summed_by_level

# Weight decay leaves weights near 1e-300, and Postgres raises an error when a product underflows.
_NEGLIGIBLE = 1e-150


def fold_linear(graph: Graph) -> Graph:
    return rewrite(graph, lambda node: _fold(node) if isinstance(node, Linear) else node)


def _fold(node: Linear) -> Node:
    bias = node.bias
    weights: dict[Node, float] = defaultdict(float)
    lookups = []
    for term, weight in zip(node.args, node.weights, strict=True):
        if abs(weight) < _NEGLIGIBLE:
            continue
        if isinstance(term, Const):
            bias += weight * term.value
        elif isinstance(term, Lookup):
            lookups.append((term, weight))
        else:
            unscaled, factor = _unscale(term)
            weights[unscaled] += weight * factor
    weights.update(dict.fromkeys(summed_by_level(lookups).values(), 1.0))
    return linear(list(weights), weights.values(), bias) if weights else Const(bias)


def _unscale(node: Node) -> tuple[Node, float]:
    """Offsets stay where they are: moving a large mean into the bias would cancel digits."""
    match node:
        case Op(name="multiply" | "divide", args=(inner, Const(value=scale))) if scale and math.isfinite(
            scale
        ):
            return inner, scale if node.name == "multiply" else 1 / scale
    return node, 1.0
