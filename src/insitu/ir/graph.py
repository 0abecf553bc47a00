"""A whole model, and the ways to travel through its nodes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from insitu.errors import TooLargeError
from insitu.ir.nodes import Input, Node

Label = str | int | float | bool
ColumnKind = Literal["number", "boolean", "text", "time"]
CheckKind = Literal["null", "unseen", "range"]
Task = Literal["regression", "classification", "clustering", "outlier_detection", "transformation"]
# `lower` and `upper` bound an interval. A `value`, such as a transformer's output, is about no target.
Role = Literal["prediction", "probability", "score", "margin", "lower", "upper", "value"]

MAX_TREE_NODES = 5_000_000


@dataclass(frozen=True)
class Column:
    """An input of a model. Only its name and kind bear on the answers.

    `commonest` lists levels in the order to look for them. `has_unlisted_levels` says that training saw
    levels which the model does not name, so that it cannot tell them from new ones. `examples` are made-up
    texts of the form that the model expects, such as dates, for its probes.
    """

    name: str
    kind: ColumnKind = "number"
    commonest: tuple[Label, ...] = field(default=(), compare=False, repr=False)
    has_unlisted_levels: bool = field(default=False, compare=False, repr=False)
    examples: tuple[str, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Output:
    """A named result. With `labels`, the node gives a position among them, from 0.

    `role` says what it means, and `target` which of the model's targets it is about, from 0. A prediction
    with a `quantile`, such as 0.9, estimates that quantile of the outcome.
    """

    name: str
    node: Node
    labels: tuple[Label, ...] | None = None
    role: Role = "value"
    target: int = 0
    quantile: float | None = None


@dataclass(frozen=True)
class Check:
    """A reason to give a row no score: `condition` is 1 where the library would raise an error."""

    condition: Node
    kind: CheckKind
    columns: tuple[str, ...]

    @property
    def reason(self) -> str:
        problem = {
            "null": "is NULL",
            "unseen": "has a level not seen in training",
            "range": "is out of range",
        }[self.kind]
        return f"{' or '.join(self.columns) or 'a value'} {problem}"


@dataclass(frozen=True)
class Graph:
    """`features` are what the last step receives, and `margins` its raw scores before any link.

    Neither is needed for the outputs; they serve inspection and reasons.
    """

    inputs: tuple[Column, ...]
    outputs: tuple[Output, ...]
    checks: tuple[Check, ...] = ()
    features: tuple[Output, ...] = ()
    margins: tuple[Output, ...] = ()

    def roots(self) -> list[Node]:
        named = (*self.outputs, *self.features, *self.margins)
        return [check.condition for check in self.checks] + [output.node for output in named]

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Every node once, each after its arguments."""
        return tuple(walk(self.roots()))

    def giving(self, outputs: Iterable[Output]) -> "Graph":
        """The same inputs and checks, with these outputs and nothing that they do not need."""
        graph = Graph(self.inputs, tuple(outputs), self.checks)
        used = set(input_names(graph.roots()))
        return replace(graph, inputs=tuple(column for column in self.inputs if column.name in used))


def walk(roots: Iterable[Node]) -> list[Node]:
    """Every node once, each after its arguments. It does not recurse, so long chains are safe."""
    order: dict[Node, None] = {}
    parents: list[Node] = []
    unvisited = [iter(roots)]
    while unvisited:
        for node in unvisited[-1]:
            if node.args and node not in order:
                parents.append(node)
                unvisited.append(iter(node.args))
                break
            order[node] = None
        else:
            unvisited.pop()
            if parents:
                order[parents.pop()] = None
    return list(order)


def input_names(roots: Iterable[Node]) -> list[str]:
    return list(dict.fromkeys(node.name for node in walk(roots) if isinstance(node, Input)))


def rewrite(graph: Graph, rule: Callable[[Node], Node]) -> Graph:
    """Apply `rule` to every node, after its arguments have been rewritten."""
    new: dict[Node, Node] = {}
    for node in graph.nodes:
        arguments = tuple(map(new.__getitem__, node.args))
        new[node] = rule(node if arguments == node.args else replace(node, args=arguments))
    if tuple(new.values()) == graph.nodes:
        return graph

    def moved(outputs: tuple[Output, ...]) -> tuple[Output, ...]:
        return tuple(replace(output, node=new[output.node]) for output in outputs)

    checks = tuple(Check(new[check.condition], check.kind, check.columns) for check in graph.checks)
    return Graph(graph.inputs, moved(graph.outputs), checks, moved(graph.features), moved(graph.margins))


def limit_tree_nodes(count: int) -> None:
    """Readers call this with a model's node count before they copy its trees."""
    if count > MAX_TREE_NODES:
        raise TooLargeError(
            f"The model's trees have {count:,} nodes, and insitu takes {MAX_TREE_NODES:,} at most. "
            "Train fewer or shallower trees, for example with max_depth or min_samples_leaf."
        )
