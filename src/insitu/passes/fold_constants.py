"""Arithmetic on constants, and on one column's levels, is done now and not for every row."""

import math

import numpy as np

from insitu.ir import Choice, Const, Graph, Level, Lookup, Node, Op, op, rewrite
from insitu.ir.evaluate import positions_of
from insitu.ir.functions import lookup_from_table, table_of
from insitu.ir.lookups import tabulated
from insitu.ir.operations import CONDITIONS

_NEUTRAL = {"add": 0.0, "subtract": 0.0, "multiply": 1.0, "divide": 1.0, "power": 1.0}


def fold_constants(graph: Graph) -> Graph:
    return rewrite(graph, _fold)


def _fold(node: Node) -> Node:
    if isinstance(node, Lookup):
        return _fold_lookup(node)
    if not isinstance(node, Op):
        return node
    return _drop_neutral(node) if (folded := tabulated(node)) is None else folded


def _fold_lookup(node: Lookup) -> Node:
    source = node.level.args[0]
    if isinstance(source, Choice):
        # The text is one of a few, so its position says which level it is.
        level = Level(source.args, tuple(map(float, range(len(source.texts)))))
        positions = positions_of(node.level, np.array([*source.texts, None, None], dtype=object))
        return _fold(lookup_from_table(level, table_of(node)[positions.astype(np.intp) - 1]))
    if isinstance(source, Lookup):
        positions = positions_of(node.level, table_of(source))
        return lookup_from_table(source.level, table_of(node)[positions.astype(np.intp) - 1])
    return node if node.positions else Const(node.default)


def _drop_neutral(node: Op) -> Node:
    first, last = node.args[0], node.args[-1]
    if isinstance(last, Const) and last.value == _NEUTRAL.get(node.name):
        return first
    if node.name == "if" and isinstance(first, Const):
        return node.args[1 if first.value > 0 else 2]
    if node.name == "coalesce" and isinstance(last, Const) and math.isnan(last.value):
        return first
    if node.name == "float32" and isinstance(first, Op) and first.name in (*CONDITIONS, "float32"):
        return first
    if node.name in ("and", "or"):
        decisive = node.name == "or"
        if any(isinstance(term, Const) and (term.value > 0) == decisive for term in node.args):
            return Const(float(decisive))
        return op(node.name, *(term for term in node.args if not isinstance(term, Const)))
    return node
