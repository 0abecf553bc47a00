"""Arithmetic and conversions, against NumPy."""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np
import pyarrow as pa

from insitu.doctor.functions.case import Case, Load, for_each_row, nan_as_null, select_list
from insitu.doctor.functions.samples import doubles, float32_edges
from insitu.sql.dialects import Dialect
from insitu.sql.dialects.record import literal

# Where EXP overflows, turns subnormal and reaches zero, and where TANH saturates.
_EDGES = [709.782712893384, 709.7827128933841, -708.3, -708.5, -745.1, -745.2, 1000, -1000, 20, -21]


def arithmetic(dialect: Dialect, load: Load) -> Iterator[Case]:
    constants = [*doubles(150), np.nan]
    yield Case("double_literal", f"SELECT {select_list(*map(dialect.number, constants))}", constants)
    block = f"{literal(0.1)} + {literal(0.2)} AS a, {literal(-7)} / {literal(2)} AS b1e5"
    yield Case("literals in a block", f"SELECT {dialect.doubles(block)}", [0.1 + 0.2, -3.5])

    x = np.array([*doubles(200), *_EDGES, *np.linspace(-30, 30, 501), 1 + 1e-12, np.nan])
    rows = load({"x": nan_as_null(x)})
    yield for_each_row("stored doubles", rows, "x", x)
    yield for_each_row("exp", rows, dialect("exp", "x"), np.exp(x), rtol=1e-14, atol=2.3e-308)
    yield for_each_row("ln", rows, dialect("ln", "x"), np.log(x), rtol=1e-14)
    yield for_each_row("tanh", rows, dialect("tanh", "x"), np.tanh(x), rtol=1e-14, atol=1e-15)

    operands = [0, 7, -2, 0.1, 1e150, np.inf, -np.inf, np.nan]
    a, b = (grid.ravel() for grid in np.meshgrid(operands, operands))
    rows = load({"a": nan_as_null(a), "b": nan_as_null(b)})
    yield for_each_row("divide", rows, dialect("divide", "a", "b"), a / b)

    bases, exponents = [0, 1, -1, 0.3, -2.5, 1e200, -1e200, 1e-200, np.inf], [0, 1, 2, 3, -1, -2, 0.5, -1.7]
    a, b = np.array([(a, b) for a in bases for b in exponents if a >= 0 or b == int(b)] + [(np.nan, 2)]).T
    rows = load({"a": nan_as_null(a), "b": b})
    yield for_each_row("power", rows, dialect("power", "a", "b"), np.power(a, b), rtol=1e-14)

    rows = load({"a": [7, -7, 7, 3, None, None], "b": [2, 2, 0, 3, 1, None]})
    quotients = [3, -3, None, 1, None, None]
    yield for_each_row("divide_integers", rows, dialect("divide_integers", "a", "b"), quotients)
    yield for_each_row("floor_divide", rows, dialect("floor_divide", "a", "2"), [3, -4, 3, 1, None, None])

    rows = load({"a": [12, 2**30 + 2], "x": [-2.5, 1e300]})
    yield for_each_row("bit_and", rows, dialect("bit_and", "a", "10"), [8, 2])
    bits = (dialect("bit_if", "(a = 12)", "4"), dialect("bit_if", "(a > 2)", "2"))
    yield for_each_row("bit_if", rows, dialect("to_integer", dialect("bit_separator").join(bits)), [6, 2])
    yield for_each_row("whole", rows, dialect("whole", "x", "FLOOR"), [-3.0, 1e300])


def float32(dialect: Dialect, load: Load) -> Iterator[Case]:
    x = np.array([*float32_edges(), np.nan])
    rows = load({"x": nan_as_null(x)})
    yield for_each_row("round_float32", rows, dialect("round_float32", "x"), x.astype(np.float32))

    terms = np.random.default_rng(0).normal(size=(50, 40))
    columns = {f"t{place}": term for place, term in enumerate(terms)}
    sums = np.cumsum(terms.astype(np.float32), axis=0)[-1]
    yield for_each_row("add_narrow", load(columns), dialect.sum_float32(list(columns)), sums)


def conversions(dialect: Dialect, load: Load) -> Iterator[Case]:
    numbers = {
        "wide": pa.array([0.1 + 0.2, np.nan, -np.inf, None]),
        "single": pa.array([0.1, np.nan, 3e38, None], pa.float32()),
        "small": pa.array([1, -7, 2**31 - 1, None], pa.int32()),
        "big": pa.array([2**53 + 1, 2**63 - 1, 0, None]),
        "money": pa.array([Decimal("29.85"), Decimal("-0.07"), Decimal("99999999.99"), None]),
    }
    columns = {**numbers, "flag": pa.array([True, False, True, None])}
    rows = load(columns)
    readers = {"read_number": [*columns], "read_double": [*numbers], "read_decimal": ["money"]}
    for template, names in (readers | {"read_boolean": ["flag"]}).items():
        read = select_list(*(dialect(template, name) for name in names))
        values = [value for name in names for value in columns[name].to_pylist()]
        yield Case(template, f"SELECT {read} FROM {rows} ORDER BY id", np.array(values, float))
    is_boolean = f"SELECT {dialect('may_be_boolean', 'flag')} AS found FROM {rows} WHERE id = 0"
    yield Case("may_be_boolean", is_boolean, [True])

    texts = {"12": 12.0, "-0.5": -0.5, "1e-3": 0.001, ".5": 0.5}
    texts |= dict.fromkeys(["", "abc", "5d", "2f", "0x10", "1,5"], np.nan)
    rows = load({"a": list(texts)})
    yield for_each_row("parse_number", rows, dialect("parse_number", "a"), texts.values())


def aggregates(dialect: Dialect, load: Load) -> Iterator[Case]:
    x = np.random.default_rng(0).normal(size=41)
    days = 20_000 + np.arange(41) ** 2 % 31
    rows = load({"x": x, "far": x + 1e6, "days": days})
    found = {
        "population_variance": (dialect("population_variance", "far"), np.var(x + 1e6)),
        "sample_deviation": (dialect("sample_deviation", "x"), np.std(x, ddof=1)),
        "quantile": (dialect("quantile", "x", "0.33"), np.quantile(x, 0.33)),
        "count_days": (dialect("count_days", "days"), len(set(days))),
    }
    for name, (aggregate, expected) in found.items():
        yield Case(name, f"SELECT {aggregate} AS found FROM {rows}", [expected], rtol=1e-9)
