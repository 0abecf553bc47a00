"""The Python runner, which executes a plan on a connection."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from insitu.sql.plan import Plan
from insitu.sql.reading import family_of
from insitu.sql.scoring import TypedTable, score
from insitu.warehouse.connection import Connection

if TYPE_CHECKING:
    import pyarrow as pa

Locate = Callable[[str], str]
"""Gives the SQL name for a new table of this bare name, in a schema that may be written to."""


def input_table(connection: Connection, relation: str, name: str) -> TypedTable:
    """Looks up the types of a relation's columns."""
    schema = connection.fetch(f"SELECT * FROM {relation} AS insitu_input LIMIT 0").schema
    return TypedTable(relation, name, connection.dialect, {f.name: family_of(str(f.type)) for f in schema})


def fetch_scores(
    connection: Connection,
    plan: Plan,
    table: TypedTable,
    keep: Sequence[str] = (),
    locate: Locate = str,
    select: Callable[..., str] = score,
) -> "pa.Table":
    """Returns every row's `keep` columns and outputs, which are NULL for a rejected row.

    `select` writes the query, as `sql.scoring.score` does.
    """
    with _scoring(connection, table, locate) as store:
        return connection.fetch(select(plan, table, keep, store, in_order=True))


def store_scores(
    connection: Connection,
    plan: Plan,
    table: TypedTable,
    keep: Sequence[str],
    locate: Locate,
    into: str,
    replace: bool,
    select: Callable[..., str] = score,
) -> None:
    """Creates the table `into`. One that it replaces is dropped only once every row has been scored."""
    dialect = connection.dialect
    with _scoring(connection, table, locate) as store:
        sql = select(plan, table, keep, store, fills_table=True)
        if replace:
            copy = dialect("create_table_as", into, f"SELECT * FROM {store(sql)}")
            connection.execute(dialect("drop_table", into), copy)
        else:
            connection.execute(dialect("create_table_as", into, sql))


@contextmanager
def _scoring(connection: Connection, table: TypedTable, locate: Locate) -> Iterator[Callable[[str], str]]:
    """Applies the engine's settings, and gives a function that stores a stage. Both are undone afterwards."""
    dialect, stages = connection.dialect, list[str]()

    def drop_stages(keeping: int = 0) -> None:
        while len(stages) > keeping:
            connection.execute(dialect("drop_table", stages.pop(0)))

    def store(sql: str) -> str:
        stages.append(locate(f"insitu_stage_{uuid.uuid4().hex[:16]}"))
        connection.execute(dialect("create_table_as", stages[-1], sql))
        drop_stages(keeping=1)
        return stages[-1]

    with ExitStack() as cleanup:
        if dialect("before_scoring_in_session") and _may_tune(connection, table):
            # The connection is the user's, and so gets back their own values, not the engine's defaults.
            names, values = connection.fetch(dialect("before_scoring_values")).columns
            cleanup.callback(connection.execute, *map("SET {} = {}".format, names, values))
            connection.execute(dialect("before_scoring_in_session"))
        cleanup.callback(drop_stages)
        yield store


def _may_tune(connection: Connection, table: TypedTable) -> bool:
    """A setting that could make the user's own SQL fail, as in a view, is made only over a plain table."""
    if "tuning_reaches_views" not in connection.dialect.traits:
        return True
    if table.relation.startswith("("):
        return False
    return str(connection.fetch(f"SHOW CREATE TABLE {table.relation}")[0][0]).startswith("CREATE TABLE")
