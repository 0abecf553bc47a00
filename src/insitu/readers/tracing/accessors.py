"""`.str`, `.dt` and `.cat` on a traced series."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from insitu.ir import Choice, Node, op
from insitu.readers.tracing import conversions, texts, times
from insitu.readers.tracing.blocks import Block, StandIn, attempt, real_of, typed_like
from insitu.readers.tracing.state import call_with, current, refuse
from insitu.readers.tracing.values import Value, constant, is_missing, tabulated, where
from insitu.readers.tracing.zones import wall_clock

Wrap = Callable[[Block], Any]


class _Accessor:
    def __init__(self, block: Block, wrap: Wrap) -> None:
        self._block, self._wrap = block, wrap

    def _result(self, real: Any, *computes: Callable[[Value], Value]) -> Any:
        with current().only_where(self._block.rows):
            values = [attempt(compute, self._block.only) for compute in computes]
        return self._wrap(typed_like(real, values, self._block.rows))


class TracedText(_Accessor):
    def __getitem__(self, key: Any) -> Any:
        return self.slice(key.start, key.stop, key.step) if isinstance(key, slice) else self.get(key)

    def __getattr__(self, name: str) -> Any:
        getattr(self._block.real.str, name)

        def method(*arguments: Any, **options: Any) -> Any:
            def compute(x: Node) -> Value:
                if name not in texts.METHODS:
                    refuse(f"`str.{name}` has no SQL form")
                return call_with(f"str.{name}", texts.METHODS[name], x, *arguments, **_without(options, "na"))

            return self._derived(lambda column: getattr(column.str, name)(*arguments, **options), compute)

        return method

    def get(self, i: int) -> Any:
        return self._derived(
            lambda column: column.str.get(i), lambda x: conversions.or_missing(*texts.character(x, i))
        )

    def split(
        self, pat: str | None = None, n: int = -1, expand: bool = False, regex: bool | None = None
    ) -> Any:
        if (
            pat is not None
            and (regex or (regex is None and len(pat) > 1))
            and set(pat) & set(r".^$*+?{}[]\|()")
        ):
            refuse("it splits by a pattern. Pass regex=False if the separator is plain text")
        real = self._block.real.str.split(pat, n=n, expand=expand, regex=regex)
        pieces = TracedSplit(self._block, self._wrap, real, pat, n)
        return self._result(real, *map(pieces.piece, range(real.shape[1]))) if expand else pieces

    def extract(self, pat: str, flags: int = 0, expand: bool = True) -> Any:
        groups = range(1, re.compile(pat).groups + 1)
        computes = [lambda value, n=n: texts.extracted(_text_of(value), pat, flags, n) for n in groups]
        return self._result(self._block.real.str.extract(pat, flags, expand), *computes)

    def cat(self, others: Any = None, sep: str | None = None, na_rep: str | None = None) -> Any:
        if others is None:
            refuse("`str.cat` joins the rows into one text")
        real = self._block.real.str.cat(real_of(others), sep, na_rep)
        listed = others if isinstance(others, list) else [others]
        parts = [value for other in listed for value in other.insitu_block.values]

        def joined(first: Value) -> Value:
            whole, *rest = (_text_of(conversions.filled(part, constant(na_rep))) for part in (first, *parts))
            for part in rest:
                whole = texts.concatenated(
                    texts.concatenated(whole, constant(sep or "").node).node, part
                ).node
            return first.holding(whole)

        return self._result(real, joined)

    def _derived(self, on_real: Callable[[Any], Any], compute: Callable[[Node], Value]) -> Any:
        def derive(value: Value) -> Value:
            def real_answer(item: Any) -> Any:
                held = value.dtype if value.categories is None else value.categories.dtype
                return on_real(pd.Series([item, "a"], dtype=held)).iloc[0]

            for_gap = real_answer(value.gap)
            if isinstance(value.node, Choice):
                return tabulated(value, real_answer, for_gap)
            result = compute(_text_of(value))
            # Every operation but a test leaves a missing value missing.
            keeps_gap = pd.isna(for_gap) and result.dtype.kind != "b"
            return result if keeps_gap else where(is_missing(value), constant(for_gap), result)

        return self._result(on_real(self._block.real), derive)


class TracedSplit(_Accessor, StandIn):
    """A series of lists, as `str.split` gives it. It is its own `.str`."""

    def __init__(self, block: Block, wrap: Wrap, real: Any, separator: str | None, most_splits: int) -> None:
        super().__init__(block, wrap)
        self.insitu_real, self._separator, self._most_splits = real, separator, most_splits

    @property
    def str(self) -> "TracedSplit":
        return self

    def piece(self, index: int) -> Callable[[Value], Value]:
        def compute(value: Value) -> Value:
            if self._most_splits > 0 and not 0 <= index < self._most_splits:
                refuse("it takes the rest of text that is split only a few times")
            return conversions.or_missing(*texts.split(_text_of(value), self._separator).at(index))

        return compute

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int):
            refuse("it slices split text")
        return self._result(self.insitu_real.str[index], self.piece(index))

    get = __getitem__

    def len(self) -> Any:
        def count(value: Value) -> Value:
            found = texts.split(_text_of(value), self._separator).count
            return Value(op("min", found, self._most_splits + 1) if self._most_splits > 0 else found)

        return self._result(self.insitu_real.str.len(), count)

    def apply(self, function: Any) -> Any:
        if real_of(function) is not len:
            refuse("it applies a function to split text. Use `.str[n]` or `.str.len()`")
        current().raises(is_missing(self._block.only), "null", TypeError("a missing value has no length"))
        return self.len()

    map = apply


class TracedTimes(_Accessor):
    def __getattr__(self, name: str) -> Any:
        real, kind = getattr(self._block.real.dt, name), self._block.only.kind

        def compute(value: Value, *arguments: Any, **options: Any) -> Value:
            function = (times.METHODS if callable(real) else times.PROPERTIES).get(kind, {}).get(name)
            if function is None:
                refuse(f"`dt.{name}` has no SQL form")
            return call_with(f"dt.{name}", function, times.as_read_by(name, value), *arguments, **options)

        if not callable(real):
            return self._result(real, compute)
        return lambda *given, **options: self._result(
            real(*given, **options), lambda v: compute(v, *given, **options)
        )

    def isocalendar(self) -> Any:
        def part(position: int) -> Callable[[Value], Value]:
            return lambda value: times.iso_calendar(wall_clock(value))[position]

        return self._result(self._block.real.dt.isocalendar(), *map(part, range(3)))

    def tz_localize(self, tz: Any) -> Any:
        def relabelled(value: Value) -> Value:
            if str(tz) not in ("None", "UTC"):
                refuse(f"it reads times as those of the zone {tz}. Read them as UTC, and use `tz_convert`")
            return value.holding(wall_clock(value))

        return self._result(self._block.real.dt.tz_localize(tz), relabelled)

    def tz_convert(self, tz: Any) -> Any:
        return self._result(self._block.real.dt.tz_convert(tz), lambda value: value)


class TracedCategories(_Accessor):
    def __getattr__(self, name: str) -> Any:
        real = getattr(self._block.real.cat, name)
        if name == "codes":
            return self._result(real, conversions.category_codes)
        if name in ("categories", "ordered"):
            return real

        def method(*arguments: Any, **options: Any) -> Any:
            result = real(*arguments, **options)
            if name == "set_categories":
                return self._result(result, lambda value: conversions.converted(value, result.dtype))
            if name not in ("add_categories", "reorder_categories", "as_ordered", "as_unordered"):
                refuse(f"`cat.{name}` has no SQL form")
            return self._result(result, lambda value: value)

        return method


def _text_of(value: Value) -> Node:
    if value.kind != "text":
        refuse("it treats as text a column that holds other values too")
    return value.node


def _without(options: dict[str, Any], unwanted: str) -> dict[str, Any]:
    return {name: option for name, option in options.items() if name != unwanted}


ACCESSORS = {"str": TracedText, "dt": TracedTimes, "cat": TracedCategories}
