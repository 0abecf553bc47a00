"""A dbt target: its project's nodes, and a connection to its warehouse."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from insitu.errors import ConfigError, WarehouseError
from insitu.integrations.dbt.target import dbt_core
from insitu.integrations.dbt.target.manifest import Manifest, ManifestNode
from insitu.integrations.dbt.target.profile import default_target
from insitu.integrations.dbt.target.run_dbt import DbtOptions, find_program, run_dbt
from insitu.warehouse.connection import Connection

if TYPE_CHECKING:
    import pyarrow as pa


class TargetConnection(Connection, Protocol):
    """A connection to the target called `target`, made by dbt's adapter or from the profile."""

    target: str
    target_schema: str

    def schemas(self, node: ManifestNode) -> list[str]:
        """Returns the schemas of a node's database. On BigQuery it may give only the node's own."""

    def tables(self, node: ManifestNode) -> dict[str, str]:
        """Returns the name of everything in a node's schema, with the engine's word for its kind."""

    def create_schema(self, node: ManifestNode) -> None:
        """Creates a node's schema if it is missing. IF NOT EXISTS needs a right that many users lack."""


class Warehouse:
    """One dbt target, with the project's nodes. Get one from `connect`."""

    def __init__(self, connection: TargetConnection, manifest: Manifest, options: DbtOptions) -> None:
        self._connection, self.manifest, self._options = connection, manifest, options
        self.dialect, self.target = connection.dialect, connection.target
        self.target_schema, self.variables = connection.target_schema, options.variables

    @property
    def default_target(self) -> str:
        """The target that dbt uses where none is named."""
        return default_target(self._options)

    def node(self, name: str) -> ManifestNode:
        """Returns a model, seed, snapshot or source, named as `input` in insitu.yml would name it."""
        return self.manifest.node(name)

    def upstream(self, name: str) -> set[str]:
        """Returns the names of the nodes that a node reads, directly or not."""
        return self.manifest.upstream(name)

    def relation(self, name: str) -> str:
        """Returns what to write after FROM to read a node."""
        node = self.node(name)
        if node.is_ephemeral:
            raise ConfigError(f"{name!r} is ephemeral, so no query can read it. Materialize it as a view.")
        return node.relation_name

    def exists(self, name: str) -> bool:
        """Returns whether the project has such a node and it is built."""
        if not self.manifest.matches(name):
            return False
        node = self.node(name)
        return node.is_file or bool(node.relation_name and self._kind(node))

    def is_table(self, node: ManifestNode | str) -> bool:
        """Returns whether a node, or the one of this name, is built, and not as a view."""
        kind = self._kind(node if isinstance(node, ManifestNode) else self.node(node))
        return kind is not None and "view" not in kind.lower()

    def schemas_beside(self, node: ManifestNode) -> list[str]:
        return self._connection.schemas(node)

    def tables_beside(self, node: ManifestNode) -> dict[str, bool]:
        """Returns the name of each table and view in a node's schema, and whether it is a view."""
        return {name: "view" in kind.lower() for name, kind in self._connection.tables(node).items()}

    def _kind(self, node: ManifestNode) -> str | None:
        # Not dbt's `get_relation`, which refuses a name that is quoted otherwise than the project's are.
        tables = self._connection.tables(node)
        return next((kind for name, kind in tables.items() if name.lower() == node.identifier.lower()), None)

    def columns(self, name: str) -> dict[str, str]:
        """Returns a built node's columns in order, each with Arrow's name for its type."""
        node, relation = self.node(name), self.relation(name)
        if not self.exists(name):
            remedy = "Load it" if node.source_name else f"Run `dbt build -s +{node.name}`"
            raise WarehouseError(f"{relation} does not exist in target {self.target!r}. {remedy} first.")
        schema = self.fetch(f"SELECT * FROM {relation} AS insitu_input LIMIT 0").schema
        return {column.name: str(column.type) for column in schema}

    def create_schema(self, node: ManifestNode | str) -> None:
        """Makes sure that the schema of a node, or of the one of this name, exists."""
        self._connection.create_schema(node if isinstance(node, ManifestNode) else self.node(node))

    def execute(self, *statements: str) -> None:
        """Runs statements: all or none of them, on engines that have transactions."""
        self._connection.execute(*statements)

    def fetch(self, sql: str) -> "pa.Table":
        """Returns the result of a SELECT."""
        return self._connection.fetch(sql)


@contextmanager
def connect(options: DbtOptions | None = None, *, logged: bool = True) -> Iterator[Warehouse]:
    """Opens the dbt project's target. Do not run dbt meanwhile: it closes or waits for the connection.

    dbt's adapters write each statement to logs/dbt.log, unless `logged` is off.
    """
    options = options or DbtOptions()
    unlogged = [] if logged or find_program() else ["--log-level-file=none", "--no-debug"]
    parsed = run_dbt(["parse", "--no-write-json", *unlogged], options, echo=False).check()
    if parsed.manifest is None:
        raise WarehouseError(
            f"`dbt parse` wrote no manifest, so insitu cannot find the tables.\n{parsed.log}"
        )
    if find_program():
        from insitu.integrations.dbt.target.direct import direct_connection

        with direct_connection(options) as direct:
            yield Warehouse(direct, parsed.manifest, options)
    else:
        with dbt_core.adapter_connection(parsed) as adapter:
            yield Warehouse(adapter, parsed.manifest, options)
