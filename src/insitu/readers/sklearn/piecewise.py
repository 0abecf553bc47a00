"""Functions of one number that are given piece by piece. A binary search finds the piece."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from insitu.ir import Const, Node, Trees, op
from insitu.ir.search_tree import search_tree


def stepwise(x: Node, edges: Any, values: Any) -> list[Node]:
    """Row `i` of `values`, where `i` counts the sorted `edges` that are at most `x`. A gap takes the last."""
    values = np.asarray(values, dtype=np.float64).reshape(len(edges) + 1, -1)
    if not len(edges):
        return [Const(float(value)) for value in values[0]]
    tree = search_tree(np.nextafter(np.asarray(edges, dtype=np.float64), -np.inf), values)
    return Trees((x,), (tree,), (0.0,) * values.shape[1]).outputs()


def choose(x: Node, edges: Sequence[float], pieces: Sequence[Node]) -> Node:
    """Like `stepwise`, for a few pieces that are formulas."""
    if all(piece is pieces[0] for piece in pieces):
        return pieces[0]
    middle = len(edges) // 2
    below = choose(x, edges[:middle], pieces[: middle + 1])
    return op("if", x < edges[middle], below, choose(x, edges[middle + 1 :], pieces[middle + 1 :]))


def interpolate(x: Node, knots: Any, heights: Any) -> Node:
    """`numpy.interp` to the last bit, for increasing knots and a finite `x`."""
    knots, heights = np.asarray(knots, dtype=np.float64), np.asarray(heights, dtype=np.float64)
    slopes = np.append(np.diff(heights) / np.diff(knots), 0)
    # Before the first knot the line is flat, as it is after the last.
    pieces = np.vstack([[0, 0, heights[0]], np.column_stack([slopes, np.where(slopes, knots, 0), heights])])
    slope, start, height = stepwise(x, knots, pieces)
    return slope * (x - start) + height


def polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    """By Horner's rule; the constant term comes first."""
    total: Node = Const(float(coefficients[-1]))
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
