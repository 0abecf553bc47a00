"""Finds every table that insitu has made in a target, also those that the project no longer names.

A table is insitu's if a generated node is built as it. One that no node claims is insitu's if its name is
that of a node of a known entry. An entry is known from insitu.yml, from `insitu_locations`, or from a table
whose name and columns only insitu gives.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from insitu.errors import ConfigError
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.connection import Warehouse
from insitu.integrations.dbt.target.manifest import ManifestNode
from insitu.integrations.writer import is_generated
from insitu.registry.records import TABLES
from insitu.sql.deletion import WHOLE_COPY, table_digest
from insitu.training.input_table import InputTable

# What follows `<entry>__` in the name of a table, in this or an earlier release.
KINDS = (
    *TABLES,
    *("training", "retraining", "computed", "alarms", "predictions", "rejected", "prepared", "shadow"),
    "checked",
    *("volume", "history", "rejections", "histograms", "segment_baselines", "drift", "drift_log"),
    *("shadow_log", "labels", "label_log", "measurements", "comparison", "reasons", "reasons_log"),
    *("(recent_|past_)?(outcomes|performance|calibration)", "closed_periods", "closed_labels", "pruned"),
    *("built", "current", "(current__)?cutoffs", r"cache(_\d+)?", "settled", r"\w+__(input|python)"),
    *("observed", "calendar", "series", "regressors", r"(seasons|fit|backtest)(_\w+)?", "forecast"),
    *("totals", "anomalies", "accuracy"),
    *("backtested", "backtest_outcomes"),
    # The stored failures of tests
    *("parity", "unique_key", "no_rejected_rows", "steady_volume", "accepted_values", "not_null", "in_range"),
    *("no_drift", "usable_labels", "meets_limits", "usable_rows", "no_anomalies"),
    r"(\w+__)?(in_bounds|no_duplicates|keys_match|names_are_free)",
)
# The columns by which a table of each kind proves that it has an entry.
TELLING_COLUMNS = {
    "predictions": [{"model_version", "input_hash"}],
    "history": [{"model_version", "input_hash", "predicted_at"}, {"period_unit", "made_at"}],
    "versions": [{"version_number", "format_version"}],
    "fitted_rows": [{"hashed_columns", "row_hash"}],
    "label_log": [{"label_hash", "first_seen_at"}],
    "forecast": [{"step", "forecast"}],
    "built": [{"build_number", "digests"}],
    "settled": [{"_stored_cutoff"}],
}
_OF_FEATURE_TABLES = ("built", "settled")
# What a killed dbt run leaves beside a node's table.
_DBT_COPY = r"__dbt_\w+$"
_MIGRATED_COPY, _STAGE = "insitu_copy_", "insitu_stage_"


@dataclass(frozen=True, eq=False)
class OwnTable:
    """A table or view of insitu's. `kind` is what follows `<entry>__`, and is empty for a feature table.

    A copy that a killed run left has the entry and kind of its original.
    """

    place: ManifestNode
    entry: str
    kind: str
    is_view: bool = False
    is_copy: bool = False

    @property
    def relation(self) -> str:
        return self.place.relation_name

    @property
    def name(self) -> str:
        return shown(self.place)


def shown(place: ManifestNode) -> str:
    return f"{place.schema}.{place.identifier}"


def own_place(warehouse: Warehouse, project: Project, identifier: str) -> ManifestNode:
    """Returns the place of a table that belongs to no entry, such as `insitu_locations`."""
    nodes = [node for node in warehouse.manifest.nodes.values() if node.relation_name]
    if not (built := [node for node in nodes if not node.source_name]):
        raise ConfigError("The dbt project has no model, so insitu cannot tell where its tables would be.")
    node = min(built, key=lambda node: bool(node.config.get("database")))
    declared = project.dbt.get("vars") or {}
    variables = {**declared, **(declared.get(warehouse.manifest.project_name) or {}), **warehouse.variables}
    schema = variables.get("insitu_locations_schema") or warehouse.target_schema
    return node.at(node.database, str(schema), identifier)


class Inventory:
    """What is in the schemas that the target builds insitu's nodes in or once did, and in `schemas`."""

    def __init__(self, warehouse: Warehouse, project: Project, schemas: Sequence[str] = ()) -> None:
        self.warehouse, self.project = warehouse, project
        self._home = own_place(warehouse, project, "insitu_locations")
        nodes = warehouse.manifest.nodes.values()
        self.generated = [node for node in nodes if self._is_generated(node)]
        self._former = self._recorded_places()
        existing = {name.lower() for name in warehouse.schemas_beside(self._home)}
        for schema in schemas:
            if schema.lower() not in existing and not warehouse.tables_beside(self._in_schema(schema)):
                raise ConfigError(f"The target '{warehouse.target}' has no schema '{schema}'.")
        named = [warehouse.target_schema, f"{warehouse.target_schema}_dbt_test__audit", *schemas]
        places = [*self.generated, *(table.place for table in self._former), *map(self._in_schema, named)]
        self._schemas = {_address(place)[:2]: place for place in places}
        self._found: dict[tuple[str, ...], OwnTable] = {}
        for schema_of in self._schemas.values():
            for name, is_view in warehouse.tables_beside(schema_of).items():
                place = self._home.at(schema_of.database, schema_of.schema, name)
                self._found[_address(place)] = OwnTable(place, "", "", is_view)

    @cached_property
    def tables(self) -> list[OwnTable]:
        """Returns the tables and views of every entry."""
        named = {_address(table.place): (table.entry, table.kind) for table in self._former}
        for address in self._unclaimed:
            if known := self._named_like_a_node(address):
                named[address] = known
        named = {address: known for address, known in named.items() if address in self._unclaimed}
        named |= {_address(node): _split(node.name, self._entries) for node in self.generated}
        found = [
            OwnTable(table.place, *named[address], table.is_view)
            for address, table in self._found.items()
            if address in named
        ]
        return sorted([*found, *self._copies(named)], key=lambda table: (table.entry, table.name))

    @property
    def stages(self) -> list[OwnTable]:
        """Returns the tables that a build holds for a moment, and that a killed one leaves behind."""
        return [table for address, table in self._unclaimed.items() if address[2].startswith(_STAGE)]

    @property
    def strangers(self) -> list[OwnTable]:
        """Returns the tables that neither the project nor insitu is known to have made."""
        own = {table.relation for table in self.tables}
        sources = {_address(node) for node in self.warehouse.manifest.nodes.values() if node.source_name}
        return [
            table
            for address, table in self._unclaimed.items()
            if re.fullmatch(r"(?!insitu_)\w+", address[2])
            and not (table.is_view or table.relation in own or address in sources)
        ]

    def other_schemas(self) -> list[str]:
        """Returns the schemas near the target's that seem to hold insitu's tables, and were not searched.

        Such a schema may belong to another target, so only the user can say that it is to be searched.
        """
        in_use = {
            node.schema.lower() for node in self.warehouse.manifest.nodes.values() if not node.source_name
        }
        prefix, endings = f"{self.warehouse.target_schema.lower()}_", tuple(f"__{k}" for k in TELLING_COLUMNS)
        return [
            schema
            for schema in self.warehouse.schemas_beside(self._home)
            if (schema.lower().startswith(prefix) or schema.lower() in in_use)
            and _address(place := self._in_schema(schema))[:2] not in self._schemas
            and any(name.lower().endswith(endings) for name in self.warehouse.tables_beside(place))
        ]

    def generated_for(self, entry: str) -> list[ManifestNode]:
        return [node for node in self.generated if _split(node.name, self._entries)[0] == entry]

    def _in_schema(self, schema: str) -> ManifestNode:
        return self._home.at(self._home.database, schema, self._home.identifier)

    def _is_generated(self, node: ManifestNode) -> bool:
        path = self.project.root / node.path.replace("\\", "/")
        return node.package == self.warehouse.manifest.project_name and path.is_file() and is_generated(path)

    def _recorded_places(self) -> list[OwnTable]:
        """Returns everywhere that `insitu_locations` says this target has had an insert-only table."""
        warehouse, columns = self.warehouse, "model_name, kind, table_database, table_schema, table_name"
        if not warehouse.is_table(self._home):
            return []
        rows = warehouse.fetch(f"SELECT DISTINCT recorded_for, {columns} FROM {self._home.relation_name}")
        return [
            OwnTable(self._home.at(database, schema, name), entry.lower(), kind)
            for owner, entry, kind, database, schema, name in (row.values() for row in rows.to_pylist())
            if owner == f"{warehouse.manifest.project_name}/{warehouse.target}/{self._home.database or ''}"
        ]

    @cached_property
    def _unclaimed(self) -> dict[tuple[str, ...], OwnTable]:
        """Returns what no node is built as. A source does not count, as it may name a table of insitu's."""
        claimed = {_address(node) for node in self.warehouse.manifest.nodes.values() if not node.source_name}
        return {address: table for address, table in self._found.items() if address not in claimed}

    @cached_property
    def _telling(self) -> list[tuple[tuple[str, ...], str]]:
        """Returns the address that each unclaimed table of TELLING_COLUMNS gives its entry, and its kind."""
        found = []
        for address, table in self._unclaimed.items():
            entry, _, kind = address[2].rpartition("__")
            if re.fullmatch(r"\w+", entry) and kind in TELLING_COLUMNS and not table.is_view:
                columns = set(map(str.lower, InputTable(self.warehouse, entry, table.relation).columns))
                if any(telling <= columns for telling in TELLING_COLUMNS[kind]):
                    found.append(((*address[:2], entry), kind))
        return found

    @cached_property
    def _entries(self) -> set[str]:
        # The files of an entry that was just removed are there until the next `insitu generate`.
        folders = (node.path.replace("\\", "/").split("/")[-2] for node in self.generated if _is_model(node))
        names = [*self.project.config.names, *folders, *(table.entry for table in self._former)]
        return {name.lower() for name in (*names, *(address[2] for address, _ in self._telling))}

    def _named_like_a_node(self, address: tuple[str, ...]) -> tuple[str, str] | None:
        entry, kind = _split(address[2], self._entries)
        if entry not in self._entries:
            return None
        if not kind:
            is_feature_table = any((address, telling) in self._telling for telling in _OF_FEATURE_TABLES)
            return (entry, kind) if is_feature_table else None
        return (entry, kind) if re.fullmatch("|".join(KINDS), kind) else None

    def _copies(self, named: dict[tuple[str, ...], tuple[str, str]]) -> Iterator[OwnTable]:
        originals = {node.identifier: _split(node.name, self._entries) for node in self.generated}
        originals |= {table.place.identifier: (table.entry, table.kind) for table in self._former}
        originals |= {address[2]: known for address, known in named.items()}
        by_digest = {table_digest(identifier): known for identifier, known in originals.items()}
        for address, table in self._unclaimed.items():
            if address[2].startswith((_MIGRATED_COPY, WHOLE_COPY)):
                yield OwnTable(table.place, *by_digest.get(address[2][-16:], ("", "copy")), is_copy=True)
            elif (original := (*address[:2], re.sub(_DBT_COPY, "", address[2]))) != address and (
                known := named.get(original) or self._named_like_a_node(original)
            ):
                yield OwnTable(table.place, *known, table.is_view, is_copy=True)


def _is_model(node: ManifestNode) -> bool:
    return node.resource_type == "model"


def _address(node: ManifestNode) -> tuple[str, ...]:
    return (node.database or "").lower(), node.schema.lower(), node.identifier.lower()


def _split(name: str, entries: Iterable[str]) -> tuple[str, str]:
    """Returns a node's entry and kind. An entry's own name may hold two underscores."""
    name = name.lower()
    fitting = [entry for entry in entries if name == entry or name.startswith(f"{entry}__")]
    entry = max(fitting, key=len, default=name.partition("__")[0])
    return entry, name[len(entry) + 2 :]
