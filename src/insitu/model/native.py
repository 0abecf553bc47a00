"""The native runtime's SQL: it prepares the rows, has a loop add up the trees, and finishes the outputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from insitu.errors import InsituError
from insitu.ir import Graph
from insitu.native.division import Division, divide
from insitu.native.sums import EnsembleSums
from insitu.sql import scoring
from insitu.sql.dialects import Dialect
from insitu.sql.plan import PROBLEM, RESULT, Plan, PlannedInput
from insitu.sql.program import lower, staged
from insitu.warehouse.connection import Connection
from insitu.warehouse.drivers import DbApiConnection, DuckDBConnection, SparkConnection
from insitu.warehouse.mapping import MapRows, Work, map_on_duckdb, map_on_spark

Store = Callable[[str], str]

_MAPPERS = {DuckDBConnection: map_on_duckdb, SparkConnection: map_on_spark}


@dataclass(frozen=True)
class NativeScoring:
    division: Division
    dialect: Dialect
    map_rows: MapRows

    def answers(self, inputs: Sequence[PlannedInput], rows: str, carried: Sequence[str], store: Store) -> str:
        """Selects the `carried` columns of `rows`, `insitu_failed`, and the outputs as out_0, out_1...

        `rows` has the `inputs`. `insitu_failed` is above 0 for a row that the library would refuse.
        """
        before, after, sums = self.division.before, self.division.after, self.division.sums
        aliases = {each.name: each.alias for each in inputs} | {name: name for name in sums}
        passed = [*carried, *(aliases[each.name] for each in after.inputs if each.name not in sums)]
        passed = list(dict.fromkeys(passed))
        values = [output.name for output in before.outputs]
        prepared = self._select(before, aliases, rows, passed, values, "insitu_refused", store)
        function = EnsembleSums.of(self.division)
        summed = self.map_rows(prepared, Work(function, values, sums, [*passed, "insitu_refused"]))
        outputs = [f"out_{number}" for number in range(len(after.outputs))]
        finished = self._select(after, aliases, summed, [*carried, "insitu_refused"], outputs, "late", store)
        listed = ", ".join([*carried, "insitu_refused + late AS insitu_failed", *outputs])
        return f"SELECT {listed} FROM ({finished}) AS insitu_finished"

    def score(
        self, plan: Plan, table: scoring.TypedTable, keep: Sequence[str], store: Store, **_: bool
    ) -> str:
        """Returns what `sql.scoring.score` does. Nothing here sorts, so its options have no effect."""
        dialect, names = self.dialect, [output.name for output in self.division.after.outputs]
        scoring.refuse_repeated_names([*names, *keep])
        kept = [f"kept_{number}" for number in range(1, len(keep) + 1)]
        rows = scoring.rows(plan, table, [table.find(name)[0] for name in keep], scoring.guards(plan, table))
        masked = [
            dialect("unless_failed", f"out_{n}", "insitu_guard + insitu_failed") for n in range(len(names))
        ]
        pairs = zip([*kept, *masked], [*keep, *names], strict=True)
        listed = ", ".join(f"{sql} AS {dialect.identifier(name)}" for sql, name in pairs)
        answers = self.answers(plan.inputs, rows, [*kept, "insitu_guard"], store)
        return f"SELECT {listed} FROM ({answers}) AS insitu_answers"

    def _select(
        self,
        graph: Graph,
        aliases: dict[str, str],
        rows: str,
        carried: Sequence[str],
        names: Sequence[str],
        problem: str,
        store: Store,
    ) -> str:
        """Selects the `carried` columns, a graph's outputs under these `names`, and its `problem`."""
        program = lower(graph, self.dialect)
        read = [f"{aliases[column.name]} AS {alias}" for column, alias in program.inputs.items()]
        source = f"SELECT {', '.join([*carried, *read] or ['1 AS one'])}\n  FROM ({rows}) AS insitu_rows"
        clause = staged(source, program.stages, "".join(f"{each}, " for each in carried), store, sorts=False)
        pairs = zip([*program.outputs.values(), PROBLEM], [*names, problem], strict=True)
        listed = ", ".join([*carried, *(f"{alias} AS {name}" for alias, name in pairs)])
        return f"{clause}\nSELECT {listed} FROM {RESULT}"


@contextmanager
def runtime_for(
    name: str, graph: Graph, connection: Connection
) -> Iterator[tuple[Graph, Callable[..., str]]]:
    """Gives the part of a graph that `Model.score` must plan, and the function that writes its query."""
    if name not in ("sql", "native"):
        raise InsituError(f'`runtime` is "sql" or "native", not {name!r}.')
    if name == "native" and type(connection) not in _MAPPERS:
        raise InsituError(
            f'`runtime="native"` needs a DuckDB connection or a SparkSession, and a connection to '
            f"{connection.dialect.name} runs no Python. Leave `runtime` out to score in SQL."
        )
    if name == "sql" or not (division := divide(graph)):
        yield graph, scoring.score
        return
    assert isinstance(connection, DbApiConnection)
    with ExitStack() as cleanup:

        def map_rows(sql: str, work: Work) -> str:
            with connection.explained():
                return _MAPPERS[type(connection)](connection.raw, cleanup, sql, work)

        yield graph.giving([]), NativeScoring(division, connection.dialect, map_rows).score
