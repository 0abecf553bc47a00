"""Functions of single values and rows, as `apply` and `map` take them, traced by following each branch."""

import datetime
import inspect
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from insitu.ir import Level, Node, op
from insitu.ir.functions import lookup
from insitu.readers.tracing import arithmetic, conversions, texts, times
from insitu.readers.tracing.blocks import Block, StandIn, real_of
from insitu.readers.tracing.state import Trace, Unknown, current, refuse
from insitu.readers.tracing.values import (
    FLOAT,
    OBJECT,
    Value,
    constant,
    flag,
    is_missing,
    key_of,
    truth,
    where,
)

# Python's operators, by the name of NumPy's function for each.
COMPARISONS = {
    "lt": "less",
    "le": "less_equal",
    "eq": "equal",
    "ne": "not_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
BINARY = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"}
BINARY |= {"mod": "remainder", "pow": "power", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}

_EXAMPLES = {"text": "a", "time": pd.Timestamp("2020-01-01"), "duration": pd.Timedelta(days=1)}
_SEARCH_DEPTH = 4


def define_operators(target: type, operate: Callable[..., Any]) -> None:
    """Gives a class Python's operators. Each calls `operate(NumPy's name, the operator, *operands)`."""

    def define(method: str, short: str, name: str, order: int) -> None:
        function = getattr(operator, f"__{short}__")
        setattr(target, method, lambda *operands: operate(name, function, *operands[::order]))

    for short, name in (COMPARISONS | BINARY | UNARY).items():
        define(f"__{short}__", short, name, 1)
        if short in BINARY:
            define(f"__r{short}__", short, name, -1)


class TracedScalar(StandIn):
    """One row's value.

    `insitu_real` is some value of the same Python type, which settles the types of results.
    """

    def __init__(self, value: Value, example: Any) -> None:
        if isinstance(value.node, Unknown):
            raise value.node.problem
        is_number = value.kind == "number"
        self.insitu_real = type(example)(1) if is_number else example if example else _EXAMPLES[value.kind]
        dtype = np.asarray(self.insitu_real).dtype if is_number else value.dtype
        self.insitu_value = Value(value.node, value.kind, dtype, is_typed=isinstance(example, np.generic))
        # Once a branch has fixed the value, it is this.
        self._known: list[Any] = []

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            refuse(f"it calls `{ufunc.__name__}` in a way that has no SQL form")
        return _operate(ufunc.__name__, ufunc, *inputs)

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        refuse("it hands one row's value to a function that has no SQL form")

    def __bool__(self) -> bool:
        return current().decide(truth(self.insitu_value))

    def __hash__(self) -> int:
        """A dict or set is about to look for the value, so a branch is followed for each key that it may
        have.
        """
        if not self._known:
            value = self.insitu_value
            keys = {key: item for item in _keys_in_reach() if (key := key_of(value, item)) is not None}
            level = Level((value.node,), tuple(sorted(keys)))
            choice = (
                current().choose([lookup(level, {at: 1}, 0) for at in range(1, level.other)]) if keys else 0
            )
            self._known = [keys[level.keys[choice]] if choice < len(keys) else object()]
        return hash(self._known[0])

    def __contains__(self, part: Any) -> bool:
        return current().decide(texts.contains(self._text(), _plain(part), regex=False).node)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _scalar(texts.sliced(self._text(), *map(_plain, (key.start, key.stop, key.step))))
        return _present(*texts.character(self._text(), _plain(key)))

    def __iter__(self) -> Any:
        refuse("it loops over the characters of text")

    def __round__(self, digits: int | None = None) -> Any:
        if digits and not self.insitu_value.is_typed:
            refuse("Python's `round` to decimals has no exact SQL form. Use `.round` on the column")
        result = conversions.rounded_to(self.insitu_value, digits or 0)
        return (
            whole_number(TracedScalar(result, 1.0))
            if digits is None
            else TracedScalar(result, self.insitu_real)
        )

    def __format__(self, *_: str) -> str:
        refuse("it formats a value as text. Join the parts with + and `str`")

    __str__ = __format__

    def __repr__(self) -> str:
        return "a value of the row"

    def __getattr__(self, name: str) -> Any:
        value = self.insitu_value
        example = getattr(self.insitu_real, name)
        methods: Mapping[str, Callable[..., Any]] = _TEXT_METHODS if value.kind == "text" else {}
        if value.kind in times.METHODS:
            methods = times.METHODS[value.kind]
            if part := times.PROPERTIES[value.kind].get(name):
                compute = partial(TracedScalar, part(times.as_read_by(name, value)))
                return (lambda: compute(example())) if callable(example) else compute(example)
        if name not in methods:
            refuse(f"`{name}` has no SQL form")
        return lambda *given, **options: _scalar(
            methods[name](times.as_read_by(name, value), *map(_plain, given), **options)
        )

    def _text(self) -> Node:
        if self.insitu_value.kind != "text":
            raise TypeError(f"a {type(self.insitu_real).__name__} is no text")
        return self.insitu_value.node


@dataclass
class TracedPieces(StandIn):
    """The list that `str.split` gives."""

    pieces: texts.Pieces
    insitu_real: Any = ("a",)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int):
            refuse("it slices split text")
        return _present(*self.pieces.at(index))

    def __bool__(self) -> bool:
        return current().decide(self.pieces.count > 0)

    def __iter__(self) -> Any:
        refuse("it loops over split text. Take the pieces by their index")


@dataclass
class TracedMatch(StandIn):
    """What `re.search` gives where it finds something."""

    source: Node
    pattern: Any
    flags: int
    insitu_real: Any = True

    def group(self, number: int = 0) -> Any:
        return _scalar(texts.extracted(self.source, self.pattern, self.flags, number))

    __getitem__ = group


class TracedRow(StandIn):
    """One row of a frame, whose values are made when they are first asked for."""

    def __init__(self, block: Block) -> None:
        self.insitu_real, self._block = pd.Series(index=block.real.columns, dtype=OBJECT), block
        self._read: dict[Any, Any] = {}

    def __getitem__(self, label: Any) -> Any:
        if not isinstance(label, str | int):
            refuse("it takes several of a row's values at once")
        if label not in self._read:
            # A row holds all its values in one type, which is `object` unless they are all numbers.
            dtype, position = (
                self._block.real.iloc[:0].to_numpy().dtype,
                self._block.real.columns.get_loc(label),
            )
            self._read[label] = one_value(self._block, position, None if dtype == OBJECT else dtype)
        return self._read[label]

    def __getattr__(self, name: str) -> Any:
        if name not in self._block.real.columns:
            refuse(f"a row's `{name}` has no SQL form")
        return self[name]

    def get(self, label: Any, default: Any = None) -> Any:
        return self[label] if label in self._block.real.columns else default


def one_value(block: Block, position: int, dtype: Any = None) -> Any:
    """Returns what a function of single values gets for a column. Any gap but NaN is a branch of its own."""
    value = block.values[position]
    if isinstance(value.node, Unknown):
        raise value.node.problem
    if (
        value.kind != "number" or not isinstance(value.dtype, np.dtype) or value.dtype == OBJECT
    ) and current().decide(is_missing(value)):
        return value.gap
    present = block.column(position).dropna().head(1).astype(object).tolist()
    if present and isinstance(present[0], pd.Interval):
        refuse("it applies a function to intervals. Give `cut` labels")
    example = present[0] if present else _EXAMPLES.get(value.kind, 1.0)
    (node,) = arithmetic.in_working_type([value], False)
    return TracedScalar(value.holding(node), dtype.type(1) if dtype and value.kind == "number" else example)


def for_each_row(run: Callable[[], Any]) -> Value:
    """Returns the column that a function of one row's values gives."""
    branches = current().branches(run)
    results = [constant(np.nan) if branch.raised else value_of(branch.result) for branch in branches]
    column = results[-1]
    for branch, result in zip(branches[-2::-1], results[-2::-1], strict=True):
        column = where(branch.condition, result, column)
    return column


def value_of(item: Any) -> Value:
    if isinstance(item, TracedScalar):
        return item.insitu_value
    if isinstance(item, StandIn) or np.ndim(real_of(item)):
        refuse("its function gives several values for a row. Apply one function for each column")
    return constant(item)


def _operate(name: str, function: Callable[..., Any], *operands: Any) -> Any:
    if name == "equal" and (known := [x for x in operands if isinstance(x, TracedScalar) and x._known]):
        others = [x for x in operands if x is not known[0]]
        if others and not isinstance(others[0], StandIn) and hash(others[0]) == hash(known[0]):
            return known[0]._known[0] == others[0]
    example, values = function(*real_of(operands)), list(map(value_of, operands))
    if name in ("divide", "floor_divide", "remainder") and type(example) in (int, float):
        current().raises(op("equal", values[1].node, 0), "range", ZeroDivisionError("division by zero"))
    dtype = np.asarray(example).dtype if isinstance(example, int | float | np.generic) else FLOAT
    return TracedScalar(arithmetic.apply(name, values, dtype), example)


define_operators(TracedScalar, _operate)


def _plain(argument: Any) -> Any:
    if isinstance(argument, StandIn):
        refuse("a method of text takes a value that differs from row to row")
    return argument


def _scalar(result: Value | texts.Pieces) -> Any:
    if isinstance(result, texts.Pieces):
        return TracedPieces(result)
    example = _EXAMPLES.get(result.kind) or (True if result.dtype.kind == "b" else 1)
    return TracedScalar(result, example)


def _present(result: Value, is_absent: Node) -> Any:
    current().raises(is_absent, "range", IndexError("index out of range"))
    return _scalar(result)


_TEXT_METHODS: dict[str, Callable[..., Any]] = texts.METHODS | {
    "split": texts.split,
    "count": lambda x, part: Value(texts.occurrences(x, part)),
}


def _keys_in_reach() -> Iterator[Any]:
    """Yields the keys of the dicts and sets that the running function can see, and its constants."""
    frame, pending = inspect.currentframe(), list[Any]()
    while frame and frame.f_code is not Trace.branches.__code__:
        if frame.f_globals.get("__name__") not in (__name__, Trace.__module__):
            named = [frame.f_globals.get(name) for name in frame.f_code.co_names]
            pending += [*frame.f_locals.values(), *named, frozenset(_constants(frame.f_code.co_consts))]
        frame = frame.f_back
    for _ in range(_SEARCH_DEPTH):
        items, pending = pending, []
        for item in items:
            if isinstance(item, StandIn):
                pending += [item.insitu_real] * ("insitu_watched" in vars(item))
            elif isinstance(item, Mapping | pd.Series | set | frozenset):
                keys = item.index if isinstance(item, pd.Series) else item
                yield from (
                    key for key in keys if isinstance(key, str | int | float | np.number | datetime.date)
                )
                pending += item.values() if isinstance(item, Mapping) else []
            elif isinstance(item, list | tuple):
                pending += item
            elif inspect.isbuiltin(item) or inspect.ismethod(item):
                pending += [item.__self__] * (not inspect.ismodule(item.__self__))
            elif not (inspect.ismodule(item) or callable(item) or isinstance(item, Block | pd.DataFrame)):
                pending += getattr(item, "__dict__", {}).values()


def _constants(items: Any) -> Iterator[Any]:
    for item in items:
        yield from _constants(item) if isinstance(item, tuple | frozenset) else [item]


def whole_number(x: TracedScalar) -> TracedScalar:
    return TracedScalar(conversions.converted(x.insitu_value, np.dtype("int64")), 1)


def _as_text(x: TracedScalar) -> TracedScalar:
    if x.insitu_value.kind == "text":
        return x
    return TracedScalar(conversions.filled(conversions.converted(x.insitu_value, str), constant("nan")), "a")


def _length(x: Any) -> Any:
    return TracedScalar(Value(x.pieces.count if isinstance(x, TracedPieces) else texts.length(x._text())), 1)


def _from_math(name: str, lowest: float = -math.inf) -> Callable[[TracedScalar], TracedScalar]:
    """`lowest` is the highest value that is too low for the function."""

    def function(x: TracedScalar) -> TracedScalar:
        if lowest > -math.inf:
            current().raises(x.insitu_value.node <= lowest, "range", ValueError("math domain error"))
        is_test = name.startswith("is")
        result = arithmetic.apply(name, [x.insitu_value], np.dtype(bool) if is_test else FLOAT)
        return (
            whole_number(TracedScalar(result, 1.0))
            if name in ("floor", "ceil")
            else TracedScalar(result, is_test or 1.0)
        )

    return function


def _search(pattern: Any, string: TracedScalar, flags: int = 0) -> TracedMatch | None:
    is_found = current().decide(texts.contains(string._text(), pattern, flags=flags).node)
    return TracedMatch(string._text(), pattern, flags) if is_found else None


# What stands in for a function when it is given one row's value.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    int: whole_number,
    float: lambda x: TracedScalar(conversions.converted(x.insitu_value, FLOAT), 1.0),
    str: _as_text,
    len: _length,
    **dict.fromkeys((pd.isna, pd.isnull), lambda x: TracedScalar(flag(is_missing(x.insitu_value)), True)),
    **dict.fromkeys(
        (pd.notna, pd.notnull), lambda x: TracedScalar(flag(op("not", is_missing(x.insitu_value))), True)
    ),
    **{getattr(math, name): _from_math(name) for name in ("exp", "sin", "cos", "tanh", "fabs", "radians")},
    **{getattr(math, name): _from_math(name) for name in ("floor", "ceil", "isnan", "isinf", "isfinite")},
    **{getattr(math, name): _from_math(name, 0) for name in ("log", "log2", "log10")},
    math.log1p: _from_math("log1p", -1),
    math.sqrt: lambda x: _from_math("sqrt")(x) if not x < 0 else math.sqrt(-1),
    re.search: _search,
    re.match: lambda pattern, string, flags=0: _search(f"^(?:{pattern})", string, flags),
    re.sub: lambda pattern, repl, string: _scalar(texts.replaced(string._text(), pattern, repl, regex=True)),
}
