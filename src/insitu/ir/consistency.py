"""Rules that span several nodes: each column is text or a number throughout, and names are distinct."""

import re
from collections.abc import Iterable

from insitu.ir.graph import ColumnKind, Graph, walk
from insitu.ir.nodes import Choice, Const, Input, Level, Node, Replace, TextOp, TreeOutput, Trees
from insitu.ir.terms import Terms, TermSum, Words
from insitu.ir.types import node_types

# NUL, and halves of a surrogate pair, which have no UTF-8 form.
_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")


def text_inputs(roots: Iterable[Node]) -> set[str]:
    """The columns that some node reads as text."""
    sources = (x for node in walk(roots) for n, x in enumerate(node.args) if node.reads_as_text(n))
    return {source.name for source in sources if isinstance(source, Input)}


def is_text(node: Node, graph: Graph) -> bool:
    if isinstance(node, Input):
        return any(column.name == node.name and column.kind == "text" for column in graph.inputs)
    return node.gives_text


def check_consistency(graph: Graph) -> None:
    """Raises ValueError for a graph that has no meaning."""
    kinds = {column.name: column.kind for column in graph.inputs}
    names = [output.name for output in graph.outputs]
    if len(kinds) != len(graph.inputs) or len(set(names)) != len(names) or not names:
        raise ValueError("it needs at least one output, and distinct names for its inputs and its outputs")
    _check_texts(graph)
    types = node_types(graph)
    for node in walk(graph.roots()):
        if isinstance(node, Input | Const) and node.args:
            raise ValueError("a column or constant has arguments")
        if isinstance(node, Input) and node.name not in kinds:
            raise ValueError(f"the column {node.name!r} is not among its inputs")
        for position, argument in enumerate(node.args):
            _check_argument(node, position, types[argument])
    numeric = [check.condition for check in graph.checks] + [margin.node for margin in graph.margins]
    numeric += [output.node for output in graph.outputs if output.labels is not None]
    if any(isinstance(root, Trees | Words | Terms) for root in graph.roots()) or any(
        types[node] == "text" for node in numeric
    ):
        raise ValueError("one of its results is not a number")
    if any(output.labels == () for output in graph.outputs):
        raise ValueError("it has no labels to choose from")
    if any(len({isinstance(label, str) for label in output.labels or [0]}) > 1 for output in graph.outputs):
        raise ValueError("its labels mix text and numbers")


def _check_texts(graph: Graph) -> None:
    outputs = (*graph.outputs, *graph.features, *graph.margins)
    names = [column.name for column in graph.inputs] + [output.name for output in outputs]
    if "" in names:
        raise ValueError("a column has no name")
    texts: list[object] = [*names, *(label for output in outputs for label in output.labels or ())]
    texts += [name for check in graph.checks for name in check.columns]
    for node in walk(graph.roots()):
        texts += constant_texts(node)
    for text in texts:
        if isinstance(text, str) and _UNWRITABLE.search(text):
            raise ValueError(f"the text {text[:40]!r} holds a character that SQL cannot")


def constant_texts(node: Node) -> tuple[str, ...]:
    """Returns the text that a node holds."""
    match node:
        case Level():
            return tuple(key for key in node.keys if isinstance(key, str))
        case Replace():
            return tuple(text for text in (node.old, node.new) if text is not None)
        case TextOp():
            return node.settings
        case Terms():
            return node.vocabulary
        case Choice():
            return node.texts
    return ()


def _check_argument(node: Node, position: int, kind: ColumnKind) -> None:
    argument = node.args[position]
    if isinstance(argument, Trees) and not isinstance(node, TreeOutput):
        raise ValueError("a sum of trees is used as a number")
    if isinstance(argument, Words | Terms) and not isinstance(node, Terms | TermSum):
        raise ValueError("a list of words is used as a number")
    if isinstance(node, Level) and not node.keys:
        return
    if (kind == "text") != node.reads_as_text(position):
        source = next((item.name for item in walk([argument]) if isinstance(item, Input)), "")
        raise ValueError(f"the column {source!r} is used both as text and as a number")
