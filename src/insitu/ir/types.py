"""The type of each node: number, boolean, text or time. It follows from the inputs, so no file stores it."""

from collections.abc import Sequence

from insitu.ir.graph import ColumnKind, Graph, Output, walk
from insitu.ir.nodes import Const, Input, Lookup, Node, Op, TextOp
from insitu.ir.operations import CONDITIONS
from insitu.ir.text_operations import TEXT_OPERATIONS


def node_types(graph: Graph) -> dict[Node, ColumnKind]:
    """Returns the type of every node. A boolean is held as 1 or 0, and a time as its microseconds."""
    columns = {column.name: column.kind for column in graph.inputs}
    types: dict[Node, ColumnKind] = {}
    for node in walk(graph.roots()):
        own = [types[argument] for argument in node.args]
        types[node] = columns.get(node.name, "number") if isinstance(node, Input) else _type_of(node, own)
    return types


def output_type(output: Output, types: dict[Node, ColumnKind]) -> ColumnKind:
    """Returns the type of what users see, which for an output with labels is that of its labels."""
    if not output.labels:
        return types[output.node]
    label = output.labels[0]
    return "text" if isinstance(label, str) else "boolean" if isinstance(label, bool) else "number"


def _type_of(node: Node, arguments: Sequence[ColumnKind]) -> ColumnKind:
    match node:
        case _ if node.gives_text:
            return "text"
        case TextOp() if TEXT_OPERATIONS[node.name].gives == "condition":
            return "boolean"
        case Op() if node.name in CONDITIONS:
            return "boolean"
        case Lookup() if {node.default, *node.values} == {0, 1}:
            return "boolean"
        case Op(name="add" | "subtract"):
            # A length of time is a number, and moving a time by one gives a time.
            is_time = arguments.count("time") == 1 and (node.name == "add" or arguments[0] == "time")
            return "time" if is_time else "number"
        case Op(name="if" | "coalesce" | "min" | "max"):
            choices = list(zip(node.args, arguments, strict=True))[node.name == "if" :]
            kinds = {kind for choice, kind in choices if not isinstance(choice, Const)}
            constants = {choice.value for choice, _ in choices if isinstance(choice, Const)}
            fits = kinds == {"time"} or (kinds == {"boolean"} and constants <= {0, 1})
            return kinds.pop() if fits else "number"
    return "number"
