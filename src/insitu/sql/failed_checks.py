"""A model's checks as one column, which is 0 for a row that passes them all."""

from collections.abc import Callable, Sequence

from insitu.ir import Check, Const, Input, Node, Op
from insitu.ir.missing import required_by
from insitu.sql.dialects import Dialect
from insitu.sql.dialects.record import literal
from insitu.sql.operations import constant
from insitu.sql.steps import Sql, Steps, column_sized, combine

# A range this wide is the range of a number type, and almost every row is far inside it.
_WIDE = 1e15
_FEWEST_TO_SKIP = 4
_MOST_COLUMNS = 100  # the sum nests once per column


def first_failed(
    checks: Sequence[Check], condition_of: Callable[[Node], Sql], steps: Steps, dialect: Dialect
) -> Sql:
    """The number of the first check that a row fails, from 1."""
    tests = [condition_of(check.condition) for check in checks]
    cases = [combine(f"\n      WHEN {test} THEN {number}", test) for number, test in enumerate(tests, 1)]
    groups = column_sized(cases)
    shortcut = _shortcut(checks, tests, dialect) if len(groups) == 1 else ""
    failed = Sql("0")
    for group in reversed(groups):
        text = f"CASE{shortcut}{''.join(map(str, group))}\n      ELSE {failed} END"
        failed = steps.store(combine(text, failed, *group), "failed_check", "checks")
    return failed


def any_failed(
    checks: Sequence[Check], condition_of: Callable[[Node], Sql], steps: Steps, dialect: Dialect
) -> Sql:
    """1 for a row that fails a check. It takes a third of the tests that naming the check does."""
    screened, passes = screened_columns(checks), []
    for check in checks:
        match check.condition:
            case Op(name="is_missing", args=(Input(name=name),)) if name in screened:
                continue
            case Op(name="outside", args=(Input(name=name), Const(value=low), Const(value=high))) if (
                name in screened
            ):
                (column,) = reads = condition_of(check.condition).reads
                bounds = f"{constant(low, dialect)} AND {constant(high, dialect)}"
                passes.append(Sql(f"{column} BETWEEN {bounds}", reads, cost=1))
            case condition:
                fails = condition_of(condition)
                passes.append(combine(f"NOT COALESCE({fails}, FALSE)", fails))
    failed = Sql("0")
    for group in column_sized(passes):
        tests = "\n      AND ".join(map(str, group))
        text = f"CASE WHEN {tests}\n      THEN {failed} ELSE 1 END"
        failed = steps.store(combine(text, failed, *group), "failed_check", "checks")
    return failed


def screened_columns(checks: Sequence[Check]) -> set[str]:
    """Columns that must be present and within a range. One BETWEEN tests both, and NaN fails it too."""
    required, bounded = required_by(checks), set()
    for check in checks:
        match check.condition:
            case Op(name="outside", args=(Input(name=name) as column, Const(), Const())) if (
                column in required
            ):
                bounded.add(name)
    return bounded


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
