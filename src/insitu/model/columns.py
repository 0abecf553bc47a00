"""What is known of a model's input columns, and how SQL reads them."""

import math
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from insitu.ir import Column, Graph, Input, Label, Level, Node, Op, Replace, walk
from insitu.model.profile import Profile
from insitu.readers.whole_model import columns_read_by
from insitu.sql.dialects import Dialect
from insitu.sql.reading import Reader, kind_reader

_BOOLEAN_WORDS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"))


def input_readers(
    graph: Graph, profile: Profile | None, dialect: Dialect
) -> tuple[dict[str, str], dict[str, Reader]]:
    """Returns the name of each input's reader, and the readers by name."""
    names, readers = {}, {}
    for column, levels in known_levels(graph, profile).items():
        words = boolean_levels(levels) if column.kind == "text" else None
        names[column.name] = name = " ".join([column.kind, *(words or ())])
        if name not in readers:
            readers[name] = kind_reader(column.kind, dialect, words)
    return names, readers


def untyped_reads(graph: Graph, profile: Profile | None, dialect: Dialect) -> dict[str, str]:
    """Returns the SQL that reads each input from a column of unknown type, with `{0}` for the column."""
    (names, readers), computed_on = (
        input_readers(graph, profile, dialect),
        columns_read_by(walk(graph.roots())),
    )
    reads = {}
    for column in graph.inputs:
        summary = profile.inputs.get(column.name) if profile else None
        if summary is None and column.name not in computed_on:
            reads[column.name] = "{0}"  # It is only passed through, and may be of any type.
        elif column.kind == "number" and summary and not summary.could_be_boolean:
            reads[column.name] = readers[names[column.name]]["number"]
        else:
            reads[column.name] = readers[names[column.name]]["unknown"]
    return reads


def known_levels(graph: Graph, profile: Profile | None) -> dict[Column, list[Label]]:
    """Every level of each categorical column, or none where they are not all known."""
    encoded = encoded_levels(graph)
    levels: dict[Column, list[Label]] = {}
    for column in graph.inputs:
        summary = profile.inputs.get(column.name) if profile else None
        seen = set(encoded.get(column.name, ()))
        if summary and summary.levels and (seen or not summary.others):
            seen = seen | set(summary.levels)
        usable = (level for level in seen if isinstance(level, str) or math.isfinite(level))
        levels[column] = [] if column.kind == "boolean" or column.has_unlisted_levels else sorted(usable)
    return levels


def encoded_levels(graph: Graph, *, rounded_too: bool = False) -> dict[str, list[Label]]:
    """The levels that encoders look for in each column.

    A level that is matched after rounding to float32 is a value that the column may hold, but not the only
    one that matches. So `rounded_too` suits making rows up, and not telling known values from new ones.
    """
    levels: dict[str, list[Label]] = defaultdict(list)
    for node in walk(graph.roots()):
        if isinstance(node, Level) and (name := source_column(node.args[0], rounded_too)) is not None:
            levels[name] += node.keys
    return dict(levels)


def source_column(node: Node, rounded_too: bool = False) -> str | None:
    """The column whose own values reach a node, gaps aside."""
    unchanging = ("coalesce", "float32") if rounded_too else ("coalesce",)
    while isinstance(node, Replace) or (isinstance(node, Op) and node.name in unchanging):
        node = node.args[0]
    return node.name if isinstance(node, Input) else None


def boolean_levels(levels: Sequence[Label]) -> list[str] | None:
    """A text column's words for false and true. Loaders often turn a column of Yes and No into booleans."""
    words = {str(level).lower(): str(level) for level in levels}
    pairs = [[words[no], words[yes]] for no, yes in _BOOLEAN_WORDS if no in words and yes in words]
    return pairs[0] if len(pairs) == 1 and len(words) == len(levels) else None


def model_rows(inputs: Sequence[Column], read: pa.Table) -> pa.Table:
    """Returns rows for `predict`. `read` has the inputs as SQL reads them, so a time is its microseconds."""
    return pa.table(
        {
            column.name: values.cast(pa.int64()).cast(pa.timestamp("us")) if column.kind == "time" else values
            for column, values in zip(inputs, read.columns, strict=True)
        }
    )
