"""The stand-in that traced code gets for a frame, series or array."""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from insitu.frames import is_sparse
from insitu.ir import Node, op
from insitu.readers.tracing import methods, scalars, summaries
from insitu.readers.tracing.accessors import ACCESSORS
from insitu.readers.tracing.blocks import (
    Block,
    StandIn,
    TracedBlock,
    blocks_in,
    real_of,
    typed_like,
    width_of,
)
from insitu.readers.tracing.functions import FUNCTIONS, SUMMARY_FUNCTIONS
from insitu.readers.tracing.indexing import Indexer, get_item, set_item, write_through
from insitu.readers.tracing.state import OTHER_ROWS, Unknown, Untraceable, call_with, current, refuse
from insitu.readers.tracing.values import Value, truth

# These say nothing about the values, so the real object answers.
_DESCRIPTIONS = {"columns", "index", "shape", "ndim", "size", "name", "empty", "keys", "info"}
_TYPES = {"dtype", "dtypes"}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_ALONG_ROWS = (1, -1, "columns")


class Traced(TracedBlock):
    # pandas and NumPy then leave `real + traced` to this class.
    __pandas_priority__ = __array_priority__ = 10_000

    def __init__(self, block: Block) -> None:
        vars(self)["insitu_block"] = block

    def __getattr__(self, name: str) -> Any:
        block = self.insitu_block
        if name.startswith("_"):
            raise AttributeError(name)
        real = getattr(block.real, name)
        if block.is_frame and not hasattr(pd.DataFrame, name):
            return self[name]
        if name in _TYPES:
            current().need_sample("it looks at types")
        if name in _DESCRIPTIONS | _TYPES:
            return real
        if name in ACCESSORS and isinstance(block.real, pd.Series):
            return ACCESSORS[name](block, Traced)
        if name in ("loc", "iloc"):
            return _TracedIndexer(block, "loc" if name == "loc" else "iloc")
        if name in ("values", "array", "A"):
            return Traced(methods.same_values(real, self))
        if name == "T":
            return self if real.ndim == 1 else refuse(f"it transposes the rows, so {OTHER_ROWS}")
        if not callable(real):
            methods.refuse_by_name(name)
        own = _OWN_METHODS.get(name)
        return lambda *given, **options: (own or _call)(self, *[name] * (own is None), *given, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        if self.insitu_block.is_frame and name in self.insitu_real.columns:
            self[name] = value
        else:
            setattr(self.insitu_real, name, real_of(value))

    def __getitem__(self, key: Any) -> "Traced":
        return Traced(get_item(self.insitu_block, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(self.insitu_block, key, value)

    def __delitem__(self, key: Any) -> None:
        self.drop(columns=[key], inplace=True)

    def __len__(self) -> int:
        return int(self.insitu_real.shape[0])

    def __iter__(self) -> Iterator[Any]:
        if not self.insitu_block.is_frame:
            refuse("it loops over the rows. Use `apply`, or operations on whole columns")
        return iter(self.insitu_real)

    def __contains__(self, label: Any) -> bool:
        return any(label == own for own in self)

    def __bool__(self) -> bool:
        refuse("it branches on a whole column. Use `np.where`, or `apply` with a function of one row")

    def __round__(self, digits: int = 0) -> Any:
        return self.round(digits)

    def __matmul__(self, other: Any) -> Any:
        return self.dot(other)

    def __copy__(self, *_: Any) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        refuse("it hands a column to a function that has no SQL form")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            refuse(f"it calls `{ufunc.__name__}` in a way that has no SQL form")
        if ufunc is np.matmul:
            return call_function(np.dot, inputs, {})
        return _operate(ufunc.__name__, ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call_function(function, arguments, options)


@dataclass
class _TracedIndexer:
    block: Block
    indexer: Indexer

    def __getitem__(self, key: Any) -> Traced:
        return Traced(get_item(self.block, key, self.indexer))

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(self.block, key, value, self.indexer)


@dataclass
class TracedTransposed(StandIn):
    """Columns that were stacked as rows, which can only be turned back."""

    T: Traced

    def transpose(self) -> Traced:
        return self.T


@dataclass(eq=False)
class TracedAnyRow(StandIn):
    """Whether, or how often, a condition holds in any row.

    Code tests that to check its input or skip work.
    """

    condition: Node
    columns: int
    is_negated: bool = False

    def __array__(self, *_: Any, **__: Any) -> Any:
        """Code picks the columns in which some row meets the condition. In a large batch, all do."""
        return np.full(self.columns, bool(self))

    def __iter__(self) -> Iterator[bool]:
        return iter(self.__array__().tolist())

    def __len__(self) -> int:
        return self.columns

    def __bool__(self) -> bool:
        return current().some_row_meets(self.condition) != self.is_negated

    def __gt__(self, count: Any) -> "TracedAnyRow":
        return self if count == 0 else self._refuse()

    __ne__ = __gt__  # type: ignore[assignment]

    def __eq__(self, count: Any) -> "TracedAnyRow":  # type: ignore[override]
        return replace(self > count, is_negated=not self.is_negated)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not callable(getattr(pd.Series, name, None)):
            raise AttributeError(name)
        return (lambda: self) if name in (("all",) if self.is_negated else ("any", "sum")) else self._refuse()

    def _refuse(self, *_: Any) -> Any:
        refuse(f"it counts rows, so {OTHER_ROWS}")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __lt__ = __le__ = __ge__ = _refuse


def _operate(name: str, function: Callable[..., Any], *operands: Any) -> Traced:
    blocks = blocks_in(operands)
    if len({block.real.ndim for block in blocks}) > 1:
        refuse(f"it lines a column up with a table's columns, so {OTHER_ROWS}")
    if name == "multiply" and sum(is_sparse(block.real) for block in blocks) > 1:
        refuse("it multiplies sparse matrices")
    return Traced(methods.ufunc_result(name, function(*real_of(operands)), *operands))


def _in_place(short: str) -> Callable[[Traced, Any], Traced]:
    def operate(x: Traced, other: Any) -> Traced:
        def on_copy(real: Any, operand: Any) -> Any:
            return getattr(operator, f"__i{short}__")(real.copy(), operand)

        _become(x, _operate(scalars.BINARY[short], on_copy, x, other).insitu_block)
        return x

    return operate


scalars.define_operators(Traced, _operate)
for _short in scalars.BINARY:
    setattr(Traced, f"__i{_short}__", _in_place(_short))


def _become(x: Traced, changed: Block) -> None:
    block = x.insitu_block
    block.real, block.values = changed.real, changed.values
    write_through(block)


def _call(x: Traced, name: str, /, *arguments: Any, inplace: bool = False, **options: Any) -> Any:
    run = partial(getattr(x.insitu_real, name), *real_of(arguments), **real_of(options))
    if name in summaries.SUMMARIES and not _is_along_rows(x, arguments, options):
        return _over_all_rows(x, name, run)
    if name not in methods.METHODS:
        return methods.refuse_by_name(name) if inplace else _unfollowed(name, run)
    if options.get("method"):
        refuse(f"`{name}` with a method: {OTHER_ROWS}")
    real = run()
    result = call_with(name, methods.METHODS[name], real, x, *arguments, **options)
    return _become(x, result) if inplace else Traced(result)


def _is_along_rows(x: Traced, arguments: Any, options: dict[str, Any]) -> bool:
    return x.insitu_real.ndim == 2 and options.get("axis", arguments[0] if arguments else 0) in _ALONG_ROWS


def _unfollowed(name: str, run: Callable[[], Any]) -> Any:
    """Notes a call that has no SQL, and goes on with its real result, so that one refusal lists them all."""
    try:
        methods.refuse_by_name(name)
    except Untraceable as problem:
        current().problems.append(problem)
    try:
        real = run()
    except Exception:
        raise current().problems[-1] from None
    if isinstance(real, pd.DataFrame | pd.Series | np.ndarray) and real.shape[:1] == (current().rows,):
        return Traced(
            typed_like(real, [Value(Unknown((), current().problems[-1]), "unknown")] * width_of(real))
        )
    return real


def _over_all_rows(x: Traced, name: str, run: Callable[[], Any]) -> Any:
    block = x.insitu_block
    if name not in ("any", "all", "sum") or any(value.dtype.kind != "b" for value in block.values):
        return _unfollowed(name, run)
    tests = [op("not", truth(value)) if name == "all" else truth(value) for value in block.values]
    met = op("or", 0, *tests)
    return TracedAnyRow(
        met if block.rows is None else op("and", block.rows, met), len(tests), is_negated=name == "all"
    )


def call_function(function: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """Calls a function of NumPy or pandas that has a traced object among its arguments."""
    name = getattr(function, "__name__", "c_")
    shown = f"{getattr(function, '__module__', 'numpy').partition('.')[0]}.{name}"
    if function in (np.shape, np.ndim, np.size) or name.startswith("is_"):
        return function(*real_of(arguments), **options)
    run = partial(function, *real_of(arguments), **real_of(options))
    if function in SUMMARY_FUNCTIONS and not _is_along_rows(arguments[0], arguments[1:], options):
        return _over_all_rows(arguments[0], name, run)
    if function not in FUNCTIONS:
        return _unfollowed(shown, run)
    real = run()
    if (
        function in (np.array, np.asarray, np.vstack, np.stack)
        and real.shape[0] != current().rows == real.shape[-1]
    ):
        return TracedTransposed(call_function(np.column_stack, arguments[:1], {}))
    return Traced(call_with(shown, FUNCTIONS[function], real, *arguments, **options))


def _assign(x: Traced, /, **columns: Any) -> Any:
    result = x.copy()
    for label, value in columns.items():
        result[label] = value(result) if callable(value) else value
    return result


def _insert(x: Traced, loc: int, column: Any, value: Any) -> None:
    labels = list(x)
    _become(x, _assign(x, **{column: value})[[*labels[:loc], column, *labels[loc:]]].insitu_block)


def _pop(x: Traced, item: Any) -> Traced:
    column = x[item]
    del x[item]
    return column


def _apply(x: Traced, func: Any, axis: Any = 0, args: Any = (), **options: Any) -> Any:
    """A function of whole columns is traced as any other code is."""
    if isinstance(func, np.ufunc):
        return func(x)
    if not callable(func):
        refuse(f"`apply({func!r})` has no SQL form")
    if not x.insitu_block.is_frame or axis in _ALONG_ROWS:
        by_row: dict[str, Any] = {"axis": 1} if x.insitu_block.is_frame else {}
        return _call(x, "apply", func, args=args, **by_row, **options)
    return call_function(pd.DataFrame, [{label: func(x[label], *args, **options) for label in x}], {})


def _evaluated(x: Traced, expr: str) -> Any:
    """Follows `eval` for plain arithmetic, in which pandas's syntax is Python's."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(id=label):
                return x[label]
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _ARITHMETIC:
                return _ARITHMETIC[type(sign)](value(left), value(right))
        refuse("`eval` has no SQL form for more than + - * / and ** on columns. Write it in Python")

    return value(ast.parse(expr.strip(), mode="eval").body)


_OWN_METHODS: dict[str, Callable[..., Any]] = {
    "apply": _apply,
    "assign": _assign,
    "eval": _evaluated,
    "get": lambda x, key, default=None: x[key] if key in x else default,  # noqa: SIM401
    "insert": _insert,
    "items": lambda x: ((label, x[label]) for label in x),
    "pipe": lambda x, func, *arguments, **options: func(x, *arguments, **options),
    "pop": _pop,
    "transform": _apply,
}
