"""The kinds of node. Each gives one value per row.

A value is text if its node `gives_text`, or is an `Input` of that kind. Any other is a double: a boolean is 1
or 0, and a time is the microseconds since 1970 began in UTC. `ir.types` tells which each node is.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from insitu.ir.operations import OPERATIONS
from insitu.ir.text_operations import TEXT_OPERATIONS
from insitu.ir.tree import Tree


@dataclass(frozen=True, eq=False)
class Node:
    """Arithmetic and `<`, `<=`, `>`, `>=` on nodes build new nodes; `==` compares identity."""

    # Left out of the repr, which would otherwise repeat every shared node.
    args: tuple["Node", ...] = field(repr=False)

    # Makes `numpy_scalar * node` call __rmul__.
    __array_ufunc__ = None

    @property
    def gives_text(self) -> bool:
        """Whether the node computes text. An `Input` does not say; its column does."""
        return False

    @property
    def may_be_text(self) -> bool:
        return self.gives_text or isinstance(self, Input)

    def reads_as_text(self, position: int) -> bool:
        """Whether the argument at this position must be text."""
        return False

    def __add__(self, other: "Node | float") -> "Node":
        return op("add", self, other)

    def __radd__(self, other: float) -> "Node":
        return op("add", other, self)

    def __sub__(self, other: "Node | float") -> "Node":
        return op("subtract", self, other)

    def __rsub__(self, other: float) -> "Node":
        return op("subtract", other, self)

    def __mul__(self, other: "Node | float") -> "Node":
        return op("multiply", self, other)

    def __rmul__(self, other: float) -> "Node":
        return op("multiply", other, self)

    def __truediv__(self, other: "Node | float") -> "Node":
        return op("divide", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return op("divide", other, self)

    def __pow__(self, other: "Node | float") -> "Node":
        return op("power", self, other)

    def __neg__(self) -> "Node":
        return op("negative", self)

    def __lt__(self, other: "Node | float") -> "Node":
        return op("less", self, other)

    def __le__(self, other: "Node | float") -> "Node":
        return op("less_equal", self, other)

    def __gt__(self, other: "Node | float") -> "Node":
        return op("less", other, self)

    def __ge__(self, other: "Node | float") -> "Node":
        return op("less_equal", other, self)

    def __bool__(self) -> bool:
        raise TypeError('A node has a value only in the warehouse. Choose with op("if", condition, yes, no).')


@dataclass(frozen=True, eq=False)
class Input(Node):
    """A column of the table being scored."""

    args: tuple[Node, ...] = field(default=(), kw_only=True, repr=False)
    name: str


@dataclass(frozen=True, eq=False)
class Const(Node):
    args: tuple[Node, ...] = field(default=(), kw_only=True, repr=False)
    value: float


@dataclass(frozen=True, eq=False)
class Op(Node):
    """One of `operations.OPERATIONS`."""

    name: str

    def __post_init__(self) -> None:
        if self.name not in OPERATIONS:
            raise ValueError(f"there is no operation {self.name!r}; choose from {', '.join(OPERATIONS)}")
        if not self.args or OPERATIONS[self.name].arity not in (None, len(self.args)):
            raise ValueError(f"{self.name} cannot take {len(self.args)} arguments")


@dataclass(frozen=True, eq=False)
class Linear(Node):
    """`bias` plus a weighted sum, in any order. Chain `+` where the order of additions matters.

    A term with weight 0 is left out, even where it is missing.
    """

    weights: tuple[float, ...]
    bias: float = 0.0

    def __post_init__(self) -> None:
        if len(self.weights) != len(self.args):
            raise ValueError("a weighted sum needs one weight per term")


@dataclass(frozen=True, eq=False)
class Replace(Node):
    """Text with `old` replaced by `new`. `None` is the missing value."""

    old: str | None
    new: str | None

    def __post_init__(self) -> None:
        if len(self.args) != 1 or not self.args[0].may_be_text:
            raise ValueError("only a column of text can have its text replaced")

    @property
    def gives_text(self) -> bool:
        return True

    def reads_as_text(self, position: int) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class TextOp(Node):
    """One of `text_operations.TEXT_OPERATIONS`."""

    name: str
    settings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.name not in TEXT_OPERATIONS:
            raise ValueError(f"there is no operation {self.name!r} on text")
        operation = TEXT_OPERATIONS[self.name]
        if (len(self.args), len(self.settings)) != (len(operation.takes), operation.settings):
            raise ValueError(f"{self.name} cannot take these arguments and settings")

    @property
    def gives_text(self) -> bool:
        return TEXT_OPERATIONS[self.name].gives == "text"

    def reads_as_text(self, position: int) -> bool:
        return TEXT_OPERATIONS[self.name].takes[position] == "t"


@dataclass(frozen=True, eq=False)
class Choice(Node):
    """One of `texts`, by the position that its argument gives, from 0. Any other position gives no text."""

    texts: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.args) != 1:
            raise ValueError("a choice of text reads one position")

    @property
    def gives_text(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Level(Node):
    """A value's position among `keys`, from 1; `other` for any other value and `missing` for none."""

    keys: tuple[str, ...] | tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.args) != 1 or len(set(self.keys)) != len(self.keys):
            raise ValueError("levels need one argument and distinct keys")
        if any(isinstance(key, str) != self.is_text or key != key for key in self.keys):
            raise ValueError("levels must be all text or all numbers")
        if self.is_text and not self.args[0].may_be_text:
            raise ValueError("a computed number cannot have levels of text")

    @property
    def is_text(self) -> bool:
        return self.args[0].gives_text or (bool(self.keys) and isinstance(self.keys[0], str))

    def reads_as_text(self, position: int) -> bool:
        return self.is_text

    @property
    def other(self) -> int:
        return len(self.keys) + 1

    @property
    def missing(self) -> int:
        return len(self.keys) + 2


@dataclass(frozen=True, eq=False)
class Lookup(Node):
    """A number for each of some positions of a `Level`, and `default` for the rest."""

    positions: tuple[int, ...]
    values: tuple[float, ...]
    default: float

    def __post_init__(self) -> None:
        if len(self.args) != 1 or not isinstance(self.args[0], Level):
            raise ValueError("a lookup reads one set of levels")
        last = self.level.missing
        if len(self.positions) != len(self.values) or not all(1 <= at <= last for at in self.positions):
            raise ValueError("a lookup's positions do not match its levels")

    @property
    def level(self) -> Level:
        assert isinstance(self.args[0], Level)
        return self.args[0]


@dataclass(frozen=True, eq=False)
class Trees(Node):
    """`start` plus each tree's leaf, added in order; read through `TreeOutput`.

    The arguments are the trees' features. With `float32`, every partial sum is rounded to float32.
    """

    trees: tuple[Tree, ...] = field(repr=False)
    start: tuple[float, ...] = (0.0,)
    float32: bool = False

    def __post_init__(self) -> None:
        if any(tree.value.shape[1] != len(self.start) for tree in self.trees):
            raise ValueError("trees that are added up need the same number of outputs")
        if any(tree.feature.max() >= len(self.args) for tree in self.trees):
            raise ValueError("a tree splits on a feature that the model does not have")
        largest = np.finfo(np.float32 if self.float32 else np.float64).max
        values = (np.array(self.start), *(tree.value[tree.feature < 0] for tree in self.trees))
        if not all((np.abs(part) <= largest).all() for part in values):
            raise ValueError("a starting score or a leaf is out of range")

    def without_unused_features(self) -> "Trees":
        used, trees = np.zeros(len(self.args) + 1, dtype=bool), self.trees
        for tree in trees:
            used[tree.feature[tree.feature >= 0]] = True
        if used[:-1].all():
            return self
        renumbered = np.cumsum(used) - 1
        trees = tuple(
            replace(t, feature=np.where(t.feature >= 0, renumbered[t.feature.clip(0)], -1)) for t in trees
        )
        return replace(
            self, args=tuple(x for x, tested in zip(self.args, used, strict=False) if tested), trees=trees
        )

    def outputs(self) -> list[Node]:
        return [TreeOutput((self,), index) for index in range(len(self.start))]


@dataclass(frozen=True, eq=False)
class TreeOutput(Node):
    index: int

    def __post_init__(self) -> None:
        if len(self.args) != 1 or not isinstance(self.args[0], Trees):
            raise ValueError("a tree output reads one sum of trees")
        if not 0 <= self.index < len(self.trees.start):
            raise ValueError(f"the trees have no output {self.index}")

    @property
    def trees(self) -> Trees:
        assert isinstance(self.args[0], Trees)
        return self.args[0]


def op(name: str, *arguments: Node | float) -> Node:
    """Build an operation from nodes and plain numbers: `op("max", x, 0)`."""
    return Op(tuple(item if isinstance(item, Node) else Const(float(item)) for item in arguments), name)
