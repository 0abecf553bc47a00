"""A graph as plain JSON values, and back. Reading checks every value, since files may be damaged."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from insitu.ir.consistency import check_consistency
from insitu.ir.graph import (
    Check,
    CheckKind,
    Column,
    ColumnKind,
    Graph,
    Label,
    Output,
    Role,
    Task,
    limit_tree_nodes,
    walk,
)
from insitu.ir.nodes import (
    Choice,
    Const,
    Input,
    Level,
    Linear,
    Lookup,
    Node,
    Op,
    Replace,
    TextOp,
    TreeOutput,
    Trees,
)
from insitu.ir.roles import with_implied_roles
from insitu.ir.terms import Terms, TermSum, Words
from insitu.ir.tree import Tree

Json = dict[str, Any]


def write_number(value: float) -> float | str:
    """JSON has no infinity or NaN, so they are written as text."""
    return float(value) if math.isfinite(value) else repr(float(value))


def _write_numbers(values: Any) -> list[Any]:
    array = np.asarray(values, dtype=np.float64)
    return array.tolist() if np.isfinite(array).all() else list(map(write_number, array.tolist()))


def _read_numbers(values: list[Any]) -> tuple[float, ...]:
    return tuple(map(float, _of_type(values, list)))


def _of_type(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{str(value)[:40]!r} is of the wrong type")
    return value


def _one_of(value: Any, choices: Any) -> Any:
    if value not in get_args(choices):
        raise ValueError(f"{str(value)[:40]!r} is not one of {', '.join(get_args(choices))}")
    return value


def _write_tree(tree: Tree) -> Json:
    splits = tree.feature >= 0
    by_threshold = splits.copy()
    by_threshold[list(tree.categories)] = False
    return {
        "feature": np.where(splits, tree.feature, -1).tolist(),
        "threshold": _write_numbers(np.where(by_threshold, tree.threshold, 0)[splits]),
        "missing_left": tree.missing_left[splits].astype(int).tolist(),
        "left": tree.left[splits].tolist(),
        "right": tree.right[splits].tolist(),
        "leaves": tree.value[~splits].tolist(),
        "cover": _write_numbers(tree.cover),
        "categories": [
            [int(node), _write_numbers(list(codes))] for node, codes in sorted(tree.categories.items())
        ],
    }


def _read_tree(data: Json) -> Tree:
    feature = np.array(data["feature"], dtype=np.intp)
    splits = feature >= 0

    def spread(values: Any, where: Any, dtype: Any) -> Any:
        listed = np.array(values, dtype=dtype)
        if len(listed) != np.count_nonzero(where):
            raise ValueError("a tree's arrays differ in length")
        whole = np.zeros((len(feature), *listed.shape[1:]), dtype=dtype)
        whole[where] = listed
        return whole

    return Tree(
        feature,
        spread(data["threshold"], splits, np.float64),
        spread(data["missing_left"], splits, np.bool_),
        spread(data["left"], splits, np.intp),
        spread(data["right"], splits, np.intp),
        spread(data["leaves"], ~splits, np.float64),
        np.array(data["cover"], dtype=np.float64),
        {_of_type(node, int): _read_numbers(codes) for node, codes in data["categories"]},
    )


def _write_keys(keys: tuple[Any, ...]) -> Json:
    return {"text": list(keys)} if keys and isinstance(keys[0], str) else {"numbers": _write_numbers(keys)}


def _read_keys(data: Json) -> tuple[Any, ...]:
    return (
        tuple(_of_type(key, str) for key in data["text"])
        if "text" in data
        else _read_numbers(data["numbers"])
    )


_Codec = tuple[Callable[[Any], Any], Callable[[Any], Any]]
_TEXT: _Codec = (str, lambda value: _of_type(value, str))
_TEXT_OR_NONE: _Codec = (lambda value: value, lambda value: _of_type(value, str | None))
_TEXTS: _Codec = (list, lambda texts: tuple(_of_type(text, str) for text in _of_type(texts, list)))
_INTEGER: _Codec = (int, lambda value: _of_type(value, int))
_NUMBER: _Codec = (write_number, float)
_NUMBERS: _Codec = (_write_numbers, _read_numbers)
_POSITIONS: _Codec = (lambda ats: list(map(int, ats)), lambda ats: tuple(_of_type(at, int) for at in ats))
_TREES: _Codec = (lambda trees: list(map(_write_tree, trees)), lambda trees: tuple(map(_read_tree, trees)))

# These names are the stored format. Renaming a class or field must not change them.
_KINDS: dict[str, tuple[type[Node], dict[str, _Codec]]] = {
    "input": (Input, {"name": _TEXT}),
    "const": (Const, {"value": _NUMBER}),
    "op": (Op, {"name": _TEXT}),
    "linear": (Linear, {"weights": _NUMBERS, "bias": _NUMBER}),
    "replace": (Replace, {"old": _TEXT_OR_NONE, "new": _TEXT_OR_NONE}),
    "level": (Level, {"keys": (_write_keys, _read_keys)}),
    "lookup": (Lookup, {"positions": _POSITIONS, "values": _NUMBERS, "default": _NUMBER}),
    "trees": (Trees, {"start": _NUMBERS, "float32": (bool, bool), "trees": _TREES}),
    "tree_output": (TreeOutput, {"index": _INTEGER}),
    "text_op": (TextOp, {"name": _TEXT, "settings": _TEXTS}),
    "choice": (Choice, {"texts": _TEXTS}),
    "words": (
        Words,
        {"least_letters": _INTEGER, "shortest": _INTEGER, "longest": _INTEGER, "stop_words": _TEXTS},
    ),
    "terms": (Terms, {"vocabulary": _TEXTS}),
    "term_sum": (
        TermSum,
        {"positions": _POSITIONS, "weights": _NUMBERS, "frequency": _TEXT, "is_squared": (bool, bool)},
    ),
}
# The kinds of column and node, and the operations, that format 1 lacks.
_SINCE_FORMAT_2 = {"time", "text_op", "choice", "words", "defined", "year", "month", "day"}
_SINCE_FORMAT_2 |= {"arcsin", "arccos", "arctan"}
_KIND_OF = {node_class: kind for kind, (node_class, _) in _KINDS.items()}


def _write_column(column: Column) -> Json:
    unlisted = {"has_unlisted_levels": True} if column.has_unlisted_levels else {}
    return {"name": column.name, "kind": column.kind, **unlisted}


def _read_column(data: Json) -> Column:
    name, kind = _of_type(data["name"], str), _one_of(data["kind"], ColumnKind)
    return Column(name, kind, has_unlisted_levels=_of_type(data.get("has_unlisted_levels", False), bool))


def _write_roles(graph: Graph) -> Json:
    return {
        part: [{"role": each.role, "target": each.target, "quantile": each.quantile} for each in outputs]
        for part, outputs in (("outputs", graph.outputs), ("margins", graph.margins))
    }


def _read_roles(outputs: tuple[Output, ...], roles: list[Json]) -> tuple[Output, ...]:
    return tuple(
        replace(
            output,
            role=_one_of(data["role"], Role),
            target=_of_type(data["target"], int),
            quantile=_of_type(data["quantile"], float | None),
        )
        for output, data in zip(outputs, roles, strict=True)
    )


def write_graph(graph: Graph, task: Task) -> Json:
    """Roles are written only where the names do not imply them, so that other models keep their version."""
    roles = _write_roles(graph)
    numbers = {node: number for number, node in enumerate(walk(graph.roots()))}

    def write_node(node: Node) -> Json:
        kind = _KIND_OF[type(node)]
        fields = {name: write(getattr(node, name)) for name, (write, _) in _KINDS[kind][1].items()}
        return {"kind": kind, "args": [numbers[argument] for argument in node.args], **fields}

    def write_outputs(outputs: tuple[Output, ...]) -> list[Json]:
        return [
            {
                "name": output.name,
                "node": numbers[output.node],
                "labels": output.labels and list(output.labels),
            }
            for output in outputs
        ]

    return {
        "inputs": list(map(_write_column, graph.inputs)),
        "outputs": write_outputs(graph.outputs),
        "checks": [
            {"kind": check.kind, "columns": list(check.columns), "node": numbers[check.condition]}
            for check in graph.checks
        ],
        "features": write_outputs(graph.features),
        "margins": write_outputs(graph.margins),
        **({} if roles == _write_roles(with_implied_roles(graph, task)) else {"roles": roles}),
        "nodes": list(map(write_node, numbers)),
    }


def oldest_format(data: Json) -> int:
    """Returns the first format that can hold a written graph, so that older releases can open it."""
    if "roles" in data:
        return 3
    used = {node["name" if node["kind"] == "op" else "kind"] for node in data["nodes"]}
    return 2 if _SINCE_FORMAT_2 & {*used, *(column["kind"] for column in data["inputs"])} else 1


def read_graph(data: Json, task: Task) -> Graph:
    """Raises KeyError, TypeError or ValueError for data that `write_graph` could not have written."""
    trees = (tree for node in data["nodes"] if node["kind"] == "trees" for tree in node["trees"])
    limit_tree_nodes(sum(len(tree["feature"]) for tree in trees))
    # A node can name only earlier nodes, so there are no cycles.
    nodes: dict[int, Node] = {}
    for number, node in enumerate(data["nodes"]):
        node_class, codecs = _KINDS[node["kind"]]
        fields = {name: read(node[name]) for name, (_, read) in codecs.items()}
        nodes[number] = node_class(args=tuple(nodes[argument] for argument in node["args"]), **fields)

    def read_outputs(outputs: list[Json]) -> tuple[Output, ...]:
        return tuple(
            Output(_of_type(output["name"], str), nodes[output["node"]], _read_labels(output["labels"]))
            for output in outputs
        )

    graph = Graph(
        tuple(map(_read_column, data["inputs"])),
        read_outputs(data["outputs"]),
        tuple(
            Check(
                nodes[c["node"]], _one_of(c["kind"], CheckKind), tuple(_of_type(n, str) for n in c["columns"])
            )
            for c in data["checks"]
        ),
        read_outputs(data["features"]),
        read_outputs(data["margins"]),
    )
    check_consistency(graph)
    if "roles" not in data:
        return with_implied_roles(graph, task)
    return replace(
        graph,
        outputs=_read_roles(graph.outputs, data["roles"]["outputs"]),
        margins=_read_roles(graph.margins, data["roles"]["margins"]),
    )


def _read_labels(labels: list[Any] | None) -> tuple[Label, ...] | None:
    return None if labels is None else tuple(_of_type(label, Label) for label in _of_type(labels, list))
