"""One column of traced code as a node with a type, and what can be asked of a column of any type."""

import datetime
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from insitu.frames import is_gap
from insitu.ir import Choice, Const, Level, Node, Op, TextOp, op
from insitu.ir.functions import MISSING, lookup, lookup_from_table
from insitu.ir.operations import CONDITIONS
from insitu.ir.text_operations import pattern_for_any_of
from insitu.readers.tracing.patterns import ANY_WHITESPACE, WHITESPACE
from insitu.readers.tracing.state import Unknown, current, refuse

Kind = Literal["number", "text", "time", "duration", "unknown"]

FLOAT, BOOLEAN, OBJECT = np.dtype("float64"), np.dtype("bool"), np.dtype("object")
_MICROSECOND = pd.Timedelta(1, "us")
_FEW_KEYS, _PLAIN_KEY = 8, re.compile("[a-z0-9]([a-z0-9 _/-]*[a-z0-9])?")


@dataclass(frozen=True)
class Value:
    """`dtype` is the type that pandas or NumPy holds the column in, and `gap` its missing value there.

    A boolean is a number. A time and a duration are microseconds.
    """

    node: Node
    kind: Kind = "number"
    dtype: Any = FLOAT
    gap: Any = np.nan
    # False for a Python number, which takes on the type of the column that it meets.
    is_typed: bool = True
    # False where the categories of `dtype` are just those that the rows at hand happen to hold.
    has_fixed_categories: bool = True

    @property
    def is_gap(self) -> bool:
        """Whether this is the missing value itself, which suits a column of any kind."""
        return isinstance(self.node, Const) and np.isnan(self.node.value)

    @property
    def categories(self) -> Any:
        return getattr(self.dtype, "categories", None)

    def holding(self, node: Node) -> "Value":
        return replace(self, node=node)


def flag(condition: Node) -> Value:
    return Value(condition, "number", BOOLEAN)


def text(node: Node) -> Value:
    return Value(node, "text", OBJECT)


def text_op(name: str, *arguments: Node | float | str) -> Node:
    """Builds an operation on text from its arguments and then its settings."""
    nodes = tuple(x if isinstance(x, Node) else Const(float(x)) for x in arguments if not isinstance(x, str))
    return TextOp(nodes, name, tuple(x for x in arguments if isinstance(x, str)))


def constant(item: Any) -> Value:
    """Returns a Python or NumPy scalar as a column that holds it in every row."""
    if item is pd.NaT or (np.ndim(item) == 0 and is_gap(item)):
        return Value(MISSING, gap=item)
    if isinstance(item, str | pd.Interval):
        current().need_sample("it works with text")
        return text(Choice((Const(0.0),), (str(item),)))
    if isinstance(item, datetime.date | np.datetime64):
        moment = pd.Timestamp(item)
        since = (moment.tz_convert(None) if moment.tz else moment) - pd.Timestamp(0).as_unit("s")
        return Value(Const(float(since // _MICROSECOND)), "time", np.dtype("datetime64[us]"), pd.NaT)
    if isinstance(item, datetime.timedelta | np.timedelta64):
        length = float(pd.Timedelta(item) / _MICROSECOND)
        return Value(Const(length), "duration", np.dtype("timedelta64[us]"), pd.NaT)
    if not isinstance(item, Real | np.bool_):
        refuse(f"it puts a value of type {type(item).__name__} in a column")
    return Value(Const(float(item)), "number", np.asarray(item).dtype, is_typed=isinstance(item, np.generic))


def kind_of(column: Any) -> Kind:
    """Returns the kind of a real pandas column's values."""
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    kinds: Mapping[Kind, tuple[str, ...]] = {
        "text": ("string", "interval", "empty"),
        "time": ("datetime64", "datetime", "date"),
        "duration": ("timedelta64", "timedelta"),
        "number": ("floating", "integer", "mixed-integer-float", "boolean", "decimal"),
    }
    found = pd.api.types.infer_dtype(values, skipna=True)
    return next((kind for kind, names in kinds.items() if found in names), "unknown")


def is_missing(value: Value) -> Node:
    return levels_where(value, (), missing=True) if value.kind == "text" else op("is_missing", value.node)


def is_condition(node: Node) -> bool:
    return isinstance(node, Op) and node.name in CONDITIONS


def require_no_gap(value: Value) -> None:
    """Gives no score to a row with a gap in a column of NumPy's integers or booleans.

    Such a gap changes the type of the whole column, so this is for answers that depend on the type.
    """
    if isinstance(value.dtype, np.dtype) and value.dtype.kind in "iub" and not is_condition(value.node):
        current().reject(
            op("is_missing", value.node), "null", "a whole number or boolean is missing", value.node
        )


def levels_where(value: Value, keys: Sequence[Any], *, missing: bool = False) -> Node:
    """Returns the condition that a value is one of some keys, or that it is missing if `missing`."""
    if not missing and (matched := _matched_in_one_pass(value.node, keys)) is not None:
        return matched
    level = Level((value.node,), tuple(dict.fromkeys(keys)))
    return lookup(level, dict.fromkeys([*range(1, level.other), *[level.missing] * missing], 1), default=0)


def _matched_in_one_pass(node: Node, keys: Sequence[Any]) -> Node | None:
    """Returns the test of stripped, lower-case text for a few ASCII words as one pattern on the raw text.

    That spares the engine two new texts, and a search for letters whose case it may change otherwise.
    """
    match node:
        case TextOp(name="lower", args=(TextOp(name="trim", args=(raw,), settings=(spaces,)),)):
            pass
        case TextOp(name="trim", args=(TextOp(name="lower", args=(raw,)),), settings=(spaces,)):
            pass
        case _:
            return None
    if spaces != WHITESPACE or not 0 < len(keys) <= _FEW_KEYS or not all(map(_PLAIN_KEY.fullmatch, keys)):
        return None
    # The Kelvin sign's lower case is `k`.
    words = ("".join(pattern_for_any_of(x + x.upper() + "\u212a" * (x == "k")) for x in key) for key in keys)
    matched = text_op("matches", raw, f"^{ANY_WHITESPACE}*({'|'.join(words)}){ANY_WHITESPACE}*$")
    if not any("i" in key for key in keys):
        return matched
    return current().limit(
        matched, text_op("contains", raw, "\u0130"), "Python and Arrow differ on the lower case of \u0130"
    )


def key_of(value: Value, item: Any) -> Any:
    """Returns a constant as a level of this column, or None if no row can equal it."""
    key = constant(item)
    if key.is_gap or key.kind != value.kind:
        return None
    if isinstance(key.node, Const) and abs(key.node.value) >= 2**53 and isinstance(item, int | np.integer):
        refuse(f"it looks for the number {item}, which a double cannot tell from its neighbours")
    return key.node.value if isinstance(key.node, Const) else str(item)


def by_level(level: Level, results: Sequence[Any]) -> Value:
    """Returns a column that holds a constant for each position of a level."""
    present = [item for item in results if item is not pd.NaT and not is_gap(item)]
    kinds = {constant(item).kind for item in present}
    if len(kinds) > 1:
        refuse("it mixes text, numbers or times in one column")
    if kinds != {"text"}:
        table = np.array([vars(constant(item).node)["value"] for item in results])
        return replace(
            constant(present[0]) if present else Value(MISSING), node=lookup_from_table(level, table)
        )
    places = {label: place for place, label in enumerate(dict.fromkeys(map(str, present)))}
    table = np.array([np.nan if is_gap(item) else places[str(item)] for item in results], dtype=np.float64)
    return text(Choice((lookup_from_table(level, table),), tuple(places)))


def tabulated(value: Value, function: Callable[[str], Any], for_gap: Any) -> Value:
    """Applies any function to text that is a `Choice`, by running it on each text now."""
    assert isinstance(value.node, Choice)
    level = Level(value.node.args, tuple(map(float, range(len(value.node.texts)))))
    return by_level(level, [*map(function, value.node.texts), for_gap, for_gap])


def as_kind(value: Value, kind: Kind) -> Value:
    """Returns a value for a column of some kind. Only the missing value changes its kind."""
    if value.kind == kind:
        return value
    if not value.is_gap:
        refuse("it mixes text, numbers or times in one column")
    return replace(value, node=Choice((Const(0.0),), ()) if kind == "text" else MISSING, kind=kind)


def where(condition: Node, yes: Value, no: Value) -> Value:
    if isinstance(condition, Const):
        return yes if condition.value > 0 else no
    if unknown := next((value for value in (yes, no) if isinstance(value.node, Unknown)), None):
        return unknown
    typed = no if yes.is_gap or (isinstance(yes.node, Const | Choice) and not no.is_gap) else yes
    first, second = as_kind(yes, typed.kind).node, as_kind(no, typed.kind).node
    if typed.kind != "text":
        return typed.holding(op("if", condition, first, second))
    if not (isinstance(first, Choice) and isinstance(second, Choice)):
        return typed.holding(text_op("choose", condition, first, second))
    position = op(
        "if", condition, first.args[0] if first.texts else MISSING, second.args[0] + len(first.texts)
    )
    return typed.holding(Choice((position,), first.texts + second.texts))


def truth(value: Value) -> Node:
    """Returns the condition that Python takes a value for true, as it does NaN."""
    if value.kind == "text":
        return op("not", levels_where(value, [""], missing=value.gap is None))
    if getattr(value.dtype, "kind", "") == "b":
        return value.node
    return op("not", op("equal", value.node, 0))
