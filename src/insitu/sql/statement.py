"""A whole model as one SELECT over a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from insitu.errors import InsituError, TooLargeError
from insitu.ir import Column, Graph
from insitu.sql.dialects import Dialect
from insitu.sql.failed_checks import screened_columns
from insitu.sql.program import PROBLEM, Program, lower, read_input
from insitu.sql.steps import RESULT, SOURCE
from insitu.sql.trees.sort_key import worth_sorting


@dataclass(frozen=True)
class Select:
    """`text` holds the program's cut markers, if it has any."""

    text: str
    program: Program
    dialect: Dialect

    def as_one_statement(self) -> str:
        size = self.program.sizes[self.dialect.name]
        if size.statements > 1:
            raise TooLargeError(
                f"This model is {size.text_bytes:,} bytes of SQL with {size.tree_splits:,} splits and terms, "
                f"too much for one {self.dialect.name} statement. Save it and score it with dbt "
                f"(`insitu generate`), which runs it as {size.statements} statements."
            )
        return self.text

    def statements(self, prefix: str) -> list[tuple[str, str]]:
        """A table's name and its SELECT for each statement. The last gives the result, and is named `prefix`.

        Each of the others must be stored under its name, `prefix` and a number, before the next one runs.
        """
        text, *rest = self.text.split(self.program.cut_marker(self.dialect.name))
        stages = []
        for number, piece in enumerate(rest):
            step, _, after = piece.partition("\n")
            stages.append((f"{prefix}_{number}", f"{text} SELECT * FROM {step}"))
            text = f"WITH {step} AS (SELECT * FROM {prefix}_{number}) {after}"
        return [*stages, (prefix, text)]


def select(
    graph: Graph,
    relation: str,
    dialect: Dialect,
    keep: Sequence[str] = (),
    *,
    compact: bool = False,
    read_column: Callable[[Column, str], str] | None = None,
) -> Select:
    """`relation` is SQL. A row that fails a check has NULL outputs. `read_column` replaces `read_input`.

    A model that fits one statement only when it is compact is written so.
    """
    _refuse_repeated_names([*(output.name for output in graph.outputs), *keep])
    kept = {f"kept_{n}": _column(name, dialect) for n, name in enumerate(keep, 1)}
    written = [
        f"{RESULT}.{alias} AS {dialect.identifier(name)}" for alias, name in zip(kept, keep, strict=True)
    ]
    # Users of an engine that keeps rows in order rely on it, so a sort for speed is undone at the end.
    if sorts := worth_sorting(graph, dialect):
        kept["input_order"] = "ROW_NUMBER() OVER ()"
    program = lower(
        graph, dialect, "".join(f"{alias}, " for alias in kept), compact=compact, numbers_problems=False
    )

    read = [f"{value} AS {alias}" for alias, value in kept.items()]
    screened = screened_columns(program.checks)
    for source, alias in program.inputs.items():
        sql = _column(source.name, dialect)
        value = read_column(source, sql) if read_column else read_input(source.kind, sql, dialect)
        if source.name in screened and "carries_nan" in dialect.traits:
            value = dialect("to_double", sql)
        read.append(f"{value} AS {alias}")
    for name, alias in program.outputs.items():
        value = f"{RESULT}.{alias}"
        masked = dialect("unless_failed", value, f"{RESULT}.{PROBLEM}") if program.checks else value
        written.append(f"{masked} AS {dialect.identifier(name)}")
    lines = [
        f"WITH {SOURCE} AS (\n  {dialect('step_start')}SELECT",
        ",\n".join(f"    {item}" for item in read or ["1 AS one"]),
        f"  FROM {relation} AS insitu_input",
        f"),\n{program.ctes}\nSELECT",
        ",\n".join(f"  {item}" for item in written),
        f"FROM {RESULT}" + f"\nORDER BY {RESULT}.input_order" * sorts,
    ]
    statement = Select("\n".join(lines), program, dialect)
    if not compact and program.sizes[dialect.name].statements == 2:
        smaller = select(graph, relation, dialect, keep, compact=True, read_column=read_column)
        if smaller.program.sizes[dialect.name].statements == 1:
            return smaller
    return statement


def _column(name: str, dialect: Dialect) -> str:
    # Qualified, because ClickHouse would otherwise prefer an alias of the same name.
    return f"insitu_input.{dialect.identifier(name)}"


def _refuse_repeated_names(names: Sequence[str]) -> None:
    seen = set()
    for name in names:
        if not isinstance(name, str) or not name:
            raise InsituError(f"`keep` takes the names of columns, and {name!r} is not one.")
        if name.lower() in seen:
            raise InsituError(
                f"The result would have two columns called {name!r}. "
                "Leave it out of `keep`, or rename it first."
            )
        seen.add(name.lower())
