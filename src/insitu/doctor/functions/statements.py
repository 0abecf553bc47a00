"""The pieces of which scoring queries and stored tables are made."""

from collections.abc import Iterator
from datetime import date, datetime

import numpy as np

from insitu.doctor.functions.case import Case, Load, for_each_row, select_list
from insitu.doctor.functions.samples import doubles
from insitu.sql.deletion import UNFINISHED_COPY, WHOLE_COPY, deleting_statements
from insitu.sql.dialects import Dialect
from insitu.sql.dialects.record import literal
from insitu.sql.relations import beside


def lists(dialect: Dialect, load: Load) -> Iterator[Case]:
    values = [value for value in doubles(1024) if np.isfinite(value)]
    rows = load({"place": np.arange(len(values)) + 1})
    element = dialect.doubles(dialect("element", ", ".join(map(literal, values)), "place"))
    yield for_each_row("element", rows, dialect("isolated", element), values)

    rows = load({"a": [0.5, -2.0], "b": [4.0, 0.25]})
    if "walks_arrays" in dialect.traits:
        place = dialect("integer_element", "2, 1", "CAST(id + 1 AS INTEGER)")
        yield for_each_row(
            "item_of", rows, dialect("item_of", dialect("array_of", "a, b"), place), [4.0, -2.0]
        )
    if "packs_layers" in dialect.traits:
        product = dialect("inner_product", "a, b", f"{literal(2)}, {literal(-1)}")
        yield for_each_row("inner_product", rows, product, [-3.0, -4.25])
    extent = select_list("COUNT(DISTINCT n)", "MIN(n)", "MAX(n)")
    yield Case("series", f"SELECT {extent} FROM {dialect('series', '10000', 'steps', 'n')}", [10000, 0, 9999])
    if others := dialect("all_except", "pairs", "id"):
        yield Case("all_except", f"SELECT {others} FROM {rows} AS pairs WHERE id = 0", [0.5, 4.0])
    items = dialect("each_number", "id, ", f"a, b{dialect('list_break')} a + b", "pairs")
    query = f"WITH pairs AS (SELECT * FROM {rows}) SELECT item FROM ({items}) AS items ORDER BY id, item"
    yield Case("each_number", query, [0.5, 4.0, 4.5, -2.0, -1.75, 0.25])


def steps(dialect: Dialect, load: Load) -> Iterator[Case]:
    rows = load({"v0": [1.5, 2.0]})
    yield for_each_row("either", rows, dialect("either", "id = 0", "v0", "(-v0)"), [1.5, -2.0])
    yield for_each_row("unless_failed", rows, dialect("unless_failed", "v0", "id"), [1.5, None])
    if present := dialect("fail_if_null", "v0", "'missing'"):
        yield for_each_row("fail_if_null", rows, present, [1.5, 2.0])

    # Were each step copied into the next, this would take 2^30 additions to plan.
    ending = f"{dialect('from_fence')} {dialect('fence')}"
    chain = [f"s0 AS {dialect('not_stored')}({dialect('step_start')}SELECT id, v0 FROM {rows})"]
    chain += [f"s{n + 1} AS (SELECT id, v{n} + v{n} AS v{n + 1} FROM s{n} {ending})" for n in range(30)]
    yield Case(
        "fence",
        f"WITH {', '.join(chain)} SELECT v30 FROM s30 ORDER BY id",
        [1.5 * 2**30, 2.0**31],
        before=(dialect("before_scoring"), dialect("before_matching")),
        after=(dialect("after_scoring"),),
    )
    asked = (dialect("before_scoring_values"),)
    yield Case("before_scoring_values", f"SELECT MIN(v0) AS found FROM {rows}", [1.5], before=asked)
    fenced = f"{rows} {dialect('from_fence')} {dialect('filter_fence')}"
    yield for_each_row("filter_fence", fenced, dialect("behind_filter_fence", "v0"), [1.5, 2.0])
    yield for_each_row("above_filters", rows, dialect("above_filters", "v0"), [1.5, 2.0])

    join = f"SELECT a.id AS place, b.v0 AS found FROM {rows} a LEFT JOIN {rows} b ON a.id + 1 = b.id"
    query = f"WITH step AS ({join} {dialect('outer_join_nulls')}) SELECT found FROM step ORDER BY place"
    yield Case("outer_join_nulls", query, [2.0, None])


def tables(dialect: Dialect, load: Load) -> Iterator[Case]:
    moment = datetime(2024, 2, 29, 23, 59, 58, 123456)
    written = {
        "boolean": ("(1 = 1)", True),
        "date": ("'1950-02-03'", date(1950, 2, 3)),
        "double": ("3", 3.0),
        "integer": (dialect.number(2.0**40), 2**40),
        "text": ("12", "12"),
        "timestamp": (f"'{moment}'", moment),
    }
    typed = load({"a": [1]})
    values = select_list(*(dialect(f"to_{kind}", sql) for kind, (sql, _) in written.items()))
    nulls = ", ".join(dialect("null_as", dialect(f"{kind}_type")) for kind in written)
    both = f"SELECT 0 AS id, {values} UNION ALL SELECT 1, {nulls}"
    yield Case(
        "types",
        f"SELECT * FROM {typed} ORDER BY id",
        [0, 1, *(each for _, value in written.values() for each in (value, None))],
        before=(dialect("drop_table", typed), dialect("create_table_as", typed, both)),
    )


def changes(dialect: Dialect, load: Load) -> Iterator[Case]:
    rows = load({"a": [1]})
    statements = (
        dialect("take_turns", dialect.text(rows)),
        dialect("add_column", rows, "b", dialect("double_type")),
    )
    yield Case("add_column", f"SELECT a, b FROM {rows}", [1, None], before=statements)
    rows = load({"a": [1, 2, 3, None]})
    names = (rows, *(beside(rows, prefix + "doctor", dialect) for prefix in (WHOLE_COPY, UNFINISHED_COPY)))
    deletion = tuple(
        statement.format(*names, f"a = {value}")
        for value, has_subquery in ((2, False), (3, True))
        for statement in deleting_statements(dialect, has_subquery=has_subquery)
    )
    yield Case("delete_rows", f"SELECT a FROM {rows} ORDER BY id", [1, None], before=deletion)
