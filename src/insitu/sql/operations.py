"""The SQL for each scalar operation. NULL is the missing value."""

import math
from collections.abc import Callable

from insitu.sql.dialects import Dialect
from insitu.sql.dialects.record import literal

# These write each argument once, so an argument may be any expression.
INLINE = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "negative": "(-{0})",
    "abs": "ABS({0})",
    "coalesce": "COALESCE({0}, {1})",
    "if": "CASE WHEN {0} THEN {1} ELSE {2} END",
    "less": "({0} < {1})",
    "less_equal": "({0} <= {1})",
    "equal": "({0} = {1})",
    "is_missing": "({0} IS NULL)",
    "not": "(NOT COALESCE({0}, FALSE))",
}

# These may write an argument several times. Each must then be a column or a constant.
STAGED: dict[str, Callable[..., str]] = {
    "divide": lambda d, x, y: d("divide", x, y),
    "power": lambda d, x, y: f"CASE WHEN {x} >= 0e0 OR {y} = FLOOR({y}) THEN {d('power', x, y)} END",
    "floor": lambda d, x: d("whole", x, "FLOOR"),
    "ceil": lambda d, x: d("whole", x, "CEIL"),
    "sqrt": lambda d, x: f"CASE WHEN {x} >= 0e0 THEN SQRT({x}) END",
    "exp": lambda d, x: d("exp", x),
    "ln": lambda d, x: d("ln", x),
    "tanh": lambda d, x: d("tanh", x),
    "float32": lambda d, x: d("round_float32", x),
    "sigmoid": lambda d, x: f"1e0 / (1e0 + ({d('exp', f'(-{x})')}))",
    "log1p": lambda d, x: _log1p(d, x),
    "expm1": lambda d, x: _near_zero(x, f"1e0 + {x} * (5e-1 + {x} / 6e0)", f"({d('exp', x)}) - 1e0"),
    "outside": lambda d, x, low, high: f"{x} < {low} OR {x} > {high}",
    # Some engines raise an error for the sine of infinity.
    "sin": lambda d, x: f"CASE WHEN ABS({x}) < {d('infinity')} THEN SIN({x}) END",
    "cos": lambda d, x: f"CASE WHEN ABS({x}) < {d('infinity')} THEN COS({x}) END",
    "arcsin": lambda d, x: f"CASE WHEN ABS({x}) <= 1e0 THEN ASIN({x}) END",
    "arccos": lambda d, x: f"CASE WHEN ABS({x}) <= 1e0 THEN ACOS({x}) END",
    "arctan": lambda d, x: f"ATAN({x})",
    "defined": lambda d, x: d("read_double", x),
    "year": lambda d, days: _date_part(d, days, "YEAR"),
    "month": lambda d, days: _date_part(d, days, "MONTH"),
    "day": lambda d, days: _date_part(d, days, "DAY"),
    "within": lambda d, x, low, high: _within(x, low, high),
    "saturating_add": lambda d, x, y: _saturating_sum(d, x, "+", y),
    "saturating_subtract": lambda d, x, y: _saturating_sum(d, x, "-", y),
    "saturating_multiply": lambda d, x, y: _saturating_product(d, x, "+", y, d("read_double", f"{x} * {y}")),
    "saturating_divide": lambda d, x, y: _saturating_product(d, x, "-", y, d("divide", x, y)),
}


def constant(value: float, dialect: Dialect) -> str:
    """For a block that `Dialect.doubles` will type."""
    return literal(value) if math.isfinite(value) else dialect.number(value)


def repeats_arguments(name: str, dialect: Dialect, arity: int) -> bool:
    """Whether one of `STAGED` writes an argument more than once."""
    marks = [f"<{number}>" for number in range(arity)]
    return any(STAGED[name](dialect, *marks).count(mark) > 1 for mark in marks)


def _within(x: str, low: str, high: str) -> str:
    beyond = f"> {high}" if low == literal(0) else f"NOT BETWEEN {low} AND {high}"
    return f"CASE WHEN ABS({x}) {beyond} THEN 0e0 ELSE {x} END"


def _date_part(dialect: Dialect, days: str, part: str) -> str:
    date = dialect("add_days", dialect("first_date"), dialect("to_position", days))
    return dialect("to_double", dialect("date_part", date, part))


def _saturating_sum(dialect: Dialect, x: str, sign: str, y: str) -> str:
    # A term under 1e290 is rounded away beside one that is near the largest double.
    half, result = f"({x} / 2e0 {sign} {y} / 2e0)", f"{x} {sign} {y}"
    overflowed = dialect("read_double", f"{half} * {dialect('infinity')}")
    return (
        f"CASE WHEN ABS({x}) < 1e290 OR ABS({y}) < 1e290 THEN {result} "
        f"WHEN ABS({half}) <= 8.988465674311579e307 THEN {result} ELSE {overflowed} END"
    )


def _saturating_product(dialect: Dialect, x: str, sign: str, y: str, result: str) -> str:
    """`sign` joins the operands' logarithms, so it is + for a product and - for a quotient."""
    infinity, size = dialect("infinity"), f"LN(ABS({x})) {sign} LN(ABS({y}))"
    ordinary = " AND ".join(f"ABS({operand}) BETWEEN 1e-150 AND 1e150" for operand in dict.fromkeys([x, y]))
    return (
        f"CASE WHEN {ordinary} OR {x} = 0e0 OR {y} = 0e0 OR ABS({y}) = {infinity} THEN {result} "
        f"WHEN {size} > 7.09782712893e2 THEN SIGN({x}) * SIGN({y}) * {infinity} "
        f"WHEN {size} < -7.084e2 THEN 0e0 ELSE {result} END"
    )


def _log1p(dialect: Dialect, x: str) -> str:
    # Nearly all rows take the first branch, which spares an engine sorting them into the others.
    others = _near_zero(x, f"1e0 - {x} * (5e-1 - {x} / 3e0)", dialect("ln", f"(1e0 + {x})"))
    return f"CASE WHEN {x} >= 1e-4 OR {x} = 0e0 THEN LN(1e0 + {x}) {others.removeprefix('CASE ')}"


def _near_zero(x: str, series: str, elsewhere: str) -> str:
    # No engine has log1p or expm1 everywhere, and the plain formulas lose their digits near zero.
    return (
        f"CASE WHEN ABS({x}) < 1e-20 THEN {x} WHEN ABS({x}) < 1e-4 THEN {x} * ({series}) ELSE {elsewhere} END"
    )
