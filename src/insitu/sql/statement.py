"""A graph as one bare SELECT over a table of unknown types, with no guards. It is what `Model.sql` gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from insitu.errors import TooLargeError
from insitu.ir import Graph
from insitu.sql.dialects import Dialect
from insitu.sql.plan import PROBLEM, RESULT
from insitu.sql.program import Program, fewest_stages, lower, staged
from insitu.sql.reading import kind_reader
from insitu.sql.scoring import TypedTable, refuse_repeated_names
from insitu.sql.trees.sort_key import worth_sorting

_FEW_TERMS = 80


@dataclass(frozen=True)
class Select:
    """A program between the query of its `source` and the `last` SELECT, which reads its result."""

    source: str
    program: Program
    carried: str
    last: str
    dialect: Dialect

    @property
    def settings(self) -> str:
        """The statement to run first, or nothing. A small model gains by the compiling that it turns off."""
        return self.dialect("before_scoring") if self.program.tree_splits > _FEW_TERMS else ""

    def as_one_statement(self) -> str:
        program = self.program
        stages = fewest_stages(program.stages, program.optional_cuts)
        if len(stages) > 1:
            raise TooLargeError(
                f"This model is {program.text_bytes:,} bytes of SQL with {program.tree_splits:,} splits and "
                f"terms, too much for one {self.dialect.name} statement. Score it with `model.score` or with "
                f"dbt (`insitu generate`), which run it as {len(program.stages)} statements."
            )
        return f"{staged(self.source, stages, self.carried, str)}\n{self.last}"

    def statements(self, prefix: str) -> list[tuple[str, str]]:
        """Returns a table's name and its SELECT for each statement. The last is the result, named `prefix`.

        Each of the others must be stored under its name, `prefix` and a number, before the next one runs.
        """
        stored: list[tuple[str, str]] = []

        def store(sql: str) -> str:
            stored.append((f"{prefix}_{len(stored)}", sql))
            return stored[-1][0]

        clause = staged(self.source, self.program.stages, self.carried, store)
        return [*stored, (prefix, f"{clause}\n{self.last}")]


def select(
    graph: Graph,
    relation: str,
    dialect: Dialect,
    keep: Sequence[str] = (),
    *,
    compact: bool = False,
    in_order: bool = False,
    reads: Mapping[str, str] | None = None,
) -> Select:
    """`relation` is SQL, and `reads` may hold the SQL that reads an input, with `{0}` for its column.

    A row that fails a check has NULL outputs. A model that fits one statement only when it is compact is
    written so. `in_order` undoes a sort for speed, on an engine that otherwise keeps rows in order.
    """
    refuse_repeated_names([*(output.name for output in graph.outputs), *keep])
    table = TypedTable(relation, relation, dialect)
    kept = {f"kept_{number}": table.find(name)[0] for number, name in enumerate(keep, 1)}
    written = [
        f"{RESULT}.{alias} AS {dialect.identifier(name)}" for alias, name in zip(kept, keep, strict=True)
    ]
    if sorts := in_order and worth_sorting(graph, dialect):
        kept["input_order"] = "ROW_NUMBER() OVER ()"
    program = lower(graph, dialect, compact=compact, numbers_problems=False)
    if not compact and len(program.stages) == 2 and not program.optional_cuts:
        smaller = select(graph, relation, dialect, keep, compact=True, in_order=in_order, reads=reads)
        if len(smaller.program.stages) == 1:
            return smaller

    numbers = (
        each.name for each in program.inputs if each.name in program.left_as_nan and each.kind != "time"
    )
    reads = {**(reads or {}), **dict.fromkeys(numbers, dialect("to_double", "{0}"))}
    read = [f"{value} AS {alias}" for alias, value in kept.items()]
    for column, alias in program.inputs.items():
        template = reads.get(column.name) or kind_reader(column.kind, dialect)["unknown"]
        read.append(f"{template.format(table.find(column.name)[0])} AS {alias}")
    for name, alias in program.outputs.items():
        value = f"{RESULT}.{alias}"
        masked = dialect("unless_failed", value, f"{RESULT}.{PROBLEM}") if program.checks else value
        written.append(f"{masked} AS {dialect.identifier(name)}")
    source = ",\n    ".join(read or ["1 AS one"])
    return Select(
        f"{dialect('step_start')}SELECT\n    {source}\n  FROM {relation} AS insitu_input",
        program,
        "".join(f"{alias}, " for alias in kept),
        "SELECT\n  "
        + ",\n  ".join(written)
        + f"\nFROM {RESULT}"
        + f"\nORDER BY {RESULT}.input_order" * sorts,
        dialect,
    )
