"""Arithmetic on one column's levels, at a cost that follows the entries and not the number of levels.

A one-hot encoding is a lookup of one entry for each level, so a whole table for each would be quadratic.
"""

from collections.abc import Iterable

import numpy as np

from insitu.ir.functions import lookup, lookup_from_table, table_of
from insitu.ir.nodes import Const, Level, Lookup, Node, Op
from insitu.ir.operations import Floats, apply


def tabulated(node: Op) -> Node | None:
    """Returns an operation as one lookup or constant, if it reads only constants and one set of levels."""
    lookups = [argument for argument in node.args if isinstance(argument, Lookup)]
    constants = sum(isinstance(argument, Const) for argument in node.args)
    if len(lookups) + constants < len(node.args) or len({each.level for each in lookups}) > 1:
        return None
    # No level is at position 0, which therefore gives the default.
    positions = [*sorted({position for each in lookups for position in each.positions}), 0]
    values = apply(node.name, *(_values_at(argument, positions) for argument in node.args))
    if not lookups:
        return Const(float(values[-1]))
    level, default = lookups[0].level, float(values[-1])
    if 2 * len(positions) > level.missing:
        table = np.full(level.missing + 1, default)
        table[positions] = values
        return lookup_from_table(level, table[1:])
    pairs = zip(positions, values.tolist(), strict=True)
    entries = {position: value for position, value in pairs if _differ(value, default)}
    return lookup(level, entries, default) if entries else Const(default)


def summed_by_level(terms: Iterable[tuple[Lookup, float]]) -> dict[Level, Node]:
    """Returns the weighted sum of the lookups of each set of levels."""
    tables: dict[Level, Floats] = {}
    for term, weight in terms:
        if term.level not in tables:
            tables[term.level] = np.zeros(term.level.missing)
        with np.errstate(all="ignore"):
            if term.default == 0:
                tables[term.level][np.array(term.positions, np.intp) - 1] += weight * np.array(term.values)
            else:
                tables[term.level] += weight * table_of(term)
    return {level: lookup_from_table(level, table) for level, table in tables.items()}


def _values_at(node: Node, positions: list[int]) -> Floats:
    if not isinstance(node, Lookup):
        return np.full(len(positions), vars(node)["value"])
    entries = dict(zip(node.positions, node.values, strict=True))
    return np.array([entries.get(position, node.default) for position in positions])


def _differ(one: float, other: float) -> bool:
    return one != other and (one == one or other == other)
