"""A model's checks as one column, which is 0 for a row that passes them all."""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest

from insitu.ir import Check, Const, Graph, Input, Node, Op, TextOp, walk
from insitu.sql.dialects import Dialect
from insitu.sql.dialects.record import literal
from insitu.sql.operations import constant
from insitu.sql.steps import Sql, Steps, column_sized, combine

# A range this wide is the range of a number type, and almost every row is far inside it.
_WIDE = 1e15
_FEWEST_TO_SKIP = 4
_MOST_COLUMNS = 100  # the sum nests once per column
_CAST_TO_INTEGERS = ("year", "month", "day", "substring", "piece")

Screened = dict[Node, tuple[float, float]]


def first_failed(
    checks: Sequence[Check], condition_of: Callable[[Node], Sql], steps: Steps, dialect: Dialect
) -> Sql:
    """The number of the first check that a row fails, from 1."""
    tests = [condition_of(check.condition) for check in checks]
    cases = [combine(f"\n      WHEN {test} THEN {number}", test) for number, test in enumerate(tests, 1)]
    groups = column_sized(cases)
    shortcut = _shortcut(checks, tests, dialect) if len(groups) == 1 else ""
    texts = (f"CASE{shortcut}{''.join(map(str, group))}\n      ELSE 0 END" for group in groups)
    return _first_of(
        [combine(text, *group) for text, group in zip(texts, groups, strict=True)], steps, dialect
    )


def any_failed(
    checks: Sequence[Check],
    screened: Screened,
    condition_of: Callable[[Node], Sql],
    column_of: Callable[[Node], Sql],
    steps: Steps,
    dialect: Dialect,
) -> Sql:
    """1 for a row that fails a check. It takes a third of the tests that naming the check does."""
    passes, fails = [], []
    for value, (low, high) in screened.items():
        column, least, most = column_of(value), constant(low, dialect), constant(high, dialect)
        test = f"ABS({column}) <= {most}" if low == -high else f"{column} BETWEEN {least} AND {most}"
        passes.append(combine(test, column))
    for check in checks:
        match check.condition:
            case (
                Op(name="is_missing", args=(value,)) | Op(name="outside", args=(value, Const(), Const()))
            ) if value in screened:
                continue
            case condition:
                fails.append(condition_of(condition))
    groups = []
    for passing, failing in zip_longest(column_sized(passes), column_sized(fails), fillvalue=()):
        text = "CASE"
        if failing:
            text += " WHEN " + "\n      OR ".join(map(str, failing)) + " THEN 1\n     "
        if passing:
            text += " WHEN " + "\n      AND ".join(map(str, passing)) + "\n      THEN 0"
        text += f" ELSE {1 if passing else 0} END"
        groups.append(combine(text, *passing, *failing))
    return _first_of(groups, steps, dialect)


def _first_of(groups: Sequence[Sql], steps: Steps, dialect: Dialect) -> Sql:
    """Returns the first that is not 0. No group reads another, so that a wide model's can share a step."""
    columns = [steps.store(group, "failed_check", "checks") for group in groups]
    if len(columns) < 2:
        return columns[0] if columns else Sql("0")
    cases = " ".join(f"WHEN {column} > 0 THEN {column}" for column in columns)
    return steps.store(
        combine(dialect("above_filters", f"CASE {cases} ELSE 0 END"), *columns), "failed_check", "checks"
    )


def screened_values(graph: Graph, nullable: set[Node], dialect: Dialect) -> Screened:
    """Returns the range of each number that must be present. One test does for both, and NaN fails it too.

    Where an engine carries NaN, that is cheaper than turning it into NULL even for a column with no range.
    """
    numeric = {column.name for column in graph.inputs if column.kind in ("number", "boolean")}
    screened: Screened = {}
    for check in graph.checks:
        match check.condition:
            case Op(name="is_missing", args=(Input(name=name) as value,)) if name in numeric:
                if "carries_nan" in dialect.traits:
                    screened.setdefault(value, (-math.inf, math.inf))
            case Op(name="outside", args=(value, Const(value=low), Const(value=high))) if (
                value not in nullable
            ):
                least, most = screened.get(value, (low, high))
                screened[value] = max(low, least), min(high, most)
    return screened


def left_as_nan(screened: Screened, nodes: Sequence[Node], dialect: Dialect) -> set[Node]:
    """Returns the screened numbers whose NaN need not become NULL, since no cast to an integer meets it."""
    if "carries_nan" not in dialect.traits:
        return set()
    casting = (node for node in nodes if isinstance(node, Op | TextOp) and node.name in _CAST_TO_INTEGERS)
    return screened.keys() - walk(casting)


def _shortcut(checks: Sequence[Check], tests: Sequence[Sql], dialect: Dialect) -> str:
    """A first WHEN that passes most rows with one comparison.

    A sum of magnitudes is small only if no column in it is NULL or huge.
    """
    columns, others = set[str](), []
    for check, test in zip(checks, tests, strict=True):
        match check.condition:
            case Op(name="outside", args=(Input(), Const(value=low), Const(value=high))) if (
                min(-low, high) >= _WIDE
            ):
                columns |= test.reads
            case _:
                others.append((check.condition, test))
    remaining = [
        f" AND NOT COALESCE({test}, FALSE)"
        for condition, test in others
        if not (_tests_for_null(condition) and test.reads <= columns)
    ]
    if len(checks) - 2 * len(remaining) < _FEWEST_TO_SKIP or len(columns) > _MOST_COLUMNS:
        return ""
    magnitude = " + ".join(f"ABS({column})" for column in sorted(columns))
    passes = f"\n      WHEN {magnitude} <= {literal(_WIDE)}{''.join(remaining)} THEN 0"
    return dialect.when("pays_per_branch", passes)


def _tests_for_null(node: Node) -> bool:
    return isinstance(node, Op) and node.name == "is_missing" and isinstance(node.args[0], Input)
