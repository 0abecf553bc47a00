"""Finds the exact raw value at which a chain of one-column steps crosses a threshold.

Every step rounds, so undoing it by algebra misses the boundary by a few doubles, and rows there take the
wrong branch. Each rounded step is still monotone, so a search over the doubles finds the boundary itself.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.ir import Const, Node, Op, op
from insitu.ir.functions import MISSING
from insitu.ir.operations import OPERATIONS, Floats

_RISING = {"float32", "floor", "ceil", "exp", "expm1", "tanh", "sigmoid"}
_DEFINED_FROM = {"ln": 0.0, "sqrt": 0.0, "log1p": -1.0}
_INFINITY_RANK = int(np.array(np.inf).view(np.int64))


@dataclass(frozen=True)
class _Link:
    """An operation with its constants, among which the variable goes at `position`."""

    name: str
    position: int
    constants: tuple[Any, ...]

    def __call__(self, values: Floats) -> Floats:
        before, after = self.constants[: self.position], self.constants[self.position :]
        return np.asarray(OPERATIONS[self.name].apply(*before, values, *after), dtype=np.float64)


@dataclass(frozen=True)
class Chain:
    """A node as a monotone function of `base`. Only a missing `base` can give a missing value."""

    base: Node
    links: tuple[_Link, ...]
    falling: bool

    def __call__(self, values: Floats) -> Floats:
        for link in self.links:
            values = link(values)
        return values

    @property
    def of_missing(self) -> float:
        with np.errstate(all="ignore"):
            return float(self(np.array([np.nan]))[0])

    def boundaries(self, thresholds: Floats) -> Floats:
        """Per threshold, the largest base on the low side of it, or NaN where no base is.

        The low side is `chain(base) <= threshold` for a rising chain, and the opposite for a falling one.
        """
        if not self.links:
            return thresholds
        low = np.full(len(thresholds), -_INFINITY_RANK - 1)
        high = np.full(len(thresholds), _INFINITY_RANK + 1)
        with np.errstate(all="ignore"):
            for _ in range(64):
                # Rounds up, and cannot overflow. `low` is then never probed, and `high` is NaN or false.
                middle = (low | high) - ((low ^ high) >> 1)
                values = self(_double_of_rank(middle))
                below = values > thresholds if self.falling else values <= thresholds
                np.copyto(low, middle, where=below & (middle < high))
                np.copyto(high, middle, where=~below)
        return _double_of_rank(low)


def boundaries_of_each(chains: Sequence[Chain], thresholds: Floats) -> Floats:
    """Returns the boundary of each chain at its own threshold.

    A wide model has thousands of chains that differ only in their constants, and one search does for those.
    """
    alike = defaultdict(list)
    for number, chain in enumerate(chains):
        alike[chain.falling, *((link.name, link.position) for link in chain.links)].append(number)
    found = np.empty(len(chains))
    for numbers in alike.values():
        links = (
            replace(same[0], constants=tuple(np.array([link.constants for link in same]).T))
            for same in zip(*(chains[number].links for number in numbers), strict=True)
        )
        found[numbers] = replace(chains[numbers[0]], links=tuple(links)).boundaries(thresholds[numbers])
    return found


def trace(node: Node) -> Chain:
    """Follow a node back through every monotone step."""
    links: list[_Link] = []
    falling = False
    while isinstance(node, Op):
        if node.name in _DEFINED_FROM:
            least, inner = _DEFINED_FROM[node.name], node.args[0]
            links += [_link(node, 0), _link(Op((inner, Const(least)), "max"), 0)]
            node = op("if", inner >= least, inner, MISSING)
            break
        variable = [index for index, argument in enumerate(node.args) if not isinstance(argument, Const)]
        direction = _direction(node, variable[0]) if len(variable) == 1 else 0
        if not direction:
            break
        links.append(_link(node, variable[0]))
        falling ^= direction < 0
        node = node.args[variable[0]]
    return Chain(node, tuple(reversed(links)), falling)


def _direction(node: Op, position: int) -> float:
    """Positive where the operation rises with its variable, negative where it falls, else 0."""
    constants = [argument.value for argument in node.args if isinstance(argument, Const)]
    if not all(map(math.isfinite, constants)):
        return 0
    match node.name, position:
        case ("add" | "min" | "max", _) | ("subtract" | "coalesce", 0):
            return 1
        case ("subtract", 1) | ("negative", 0):
            return -1
        case ("multiply", _) | ("divide", 0):
            return constants[0]
    return node.name in _RISING


def _link(node: Op, position: int) -> _Link:
    return _Link(node.name, position, tuple(each.value for each in node.args if isinstance(each, Const)))


def _double_of_rank(ranks: NDArray[np.int64]) -> Floats:
    """The doubles in order: rank 0 is zero, and ranks past infinity are NaN."""
    return np.copysign(np.abs(ranks).view(np.float64), ranks)
