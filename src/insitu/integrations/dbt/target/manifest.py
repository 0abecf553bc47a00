"""The nodes of a dbt project, read from the manifest format that dbt 1 and dbt 2 share."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from string import Template
from typing import Any

from insitu.errors import ConfigError
from insitu.integrations.dbt.inputs import written_call
from insitu.section import suggestion


@dataclass(frozen=True)
class ManifestNode:
    """A model, seed, snapshot, test or source. `relation_name` is what to write after FROM to read it."""

    unique_id: str
    resource_type: str
    package: str
    name: str
    source_name: str | None
    database: str | None
    schema: str
    identifier: str
    relation_name: str
    path: str
    is_file: bool
    is_latest_version: bool
    parents: tuple[str, ...]
    config: Mapping[str, Any]
    compiled_code: str | None

    @classmethod
    def read(cls, entry: Mapping[str, Any], adapter_type: str) -> "ManifestNode":
        """Reads one entry of the manifest's `nodes` or `sources`."""
        may_be_file = adapter_type == "duckdb" and entry["resource_type"] == "source"
        file = _external_location(entry) if may_be_file else None
        return cls(
            unique_id=entry["unique_id"],
            resource_type=entry["resource_type"],
            package=entry["package_name"],
            name=entry["name"],
            source_name=entry.get("source_name"),
            database=entry.get("database"),
            schema=entry["schema"],
            identifier=entry.get("identifier") or entry.get("alias") or entry["name"],
            relation_name=file or entry.get("relation_name") or "",
            path=entry.get("original_file_path") or "",
            is_file=bool(file),
            is_latest_version=str(entry.get("version")) == str(entry.get("latest_version")),
            parents=tuple(entry.get("depends_on", {}).get("nodes", ())),
            config=entry.get("config", {}),
            compiled_code=entry.get("compiled_code"),
        )

    @property
    def is_ephemeral(self) -> bool:
        return self.config.get("materialized") == "ephemeral"

    def at(self, database: str | None, schema: str, identifier: str) -> "ManifestNode":
        """Returns this node as if its table were elsewhere, with the name quoted in the same way."""
        parts = zip(name_parts(self.relation_name)[::-1], (identifier, schema, database or ""), strict=False)
        quoted = [f"{old[0]}{new}{old[0]}" if old[0] in '"`' else new for old, new in parts]
        relation_name = ".".join(quoted[::-1])
        return replace(
            self, database=database or None, schema=schema, identifier=identifier, relation_name=relation_name
        )

    @property
    def full_name(self) -> str:
        """The name, after that of its source if it has one."""
        return f"{self.source_name}.{self.name}" if self.source_name else self.name


class Manifest:
    """The enabled nodes of a project and its packages, by their unique ids."""

    def __init__(self, project_name: str, adapter_type: str, entries: Iterable[Mapping[str, Any]]) -> None:
        self.project_name, self.adapter_type = project_name, adapter_type
        self.nodes = {entry["unique_id"]: ManifestNode.read(entry, adapter_type) for entry in entries}

    def node(self, name: str) -> ManifestNode:
        """Returns a model, seed, snapshot or source, named as `input` in insitu.yml would name it."""
        found = self.matches(name)
        if len(found) > 1:
            choices = ", ".join(sorted(node.full_name for node in found))
            raise ConfigError(f"Several sources are called {name!r}. Write one of: {choices}.")
        if not found:
            known = [node.full_name for node in self._of_type("model", "seed", "snapshot", "source")]
            raise ConfigError(
                f"The dbt project has no model, seed or source called {name!r}. {suggestion(name, known)}"
            )
        return found[0]

    def matches(self, name: str) -> list[ManifestNode]:
        """Returns the node that `ref` would find, or a test, or else every source of that name."""
        function, *names = written_call(name) or ["", name]
        referable = self._of_type("model", "seed", "snapshot", "test") if function != "source" else []
        named = [node for node in referable if node.name == names[-1] and node.is_latest_version]
        if len(names) > 1:
            named = [node for node in named if node.package == names[0]]
        if named:
            return [min(named, key=self._precedence)]
        sources = self._of_type("source") if function != "ref" else []
        return [source for source in sources if ".".join(names) in (source.name, source.full_name)]

    def upstream(self, name: str) -> set[str]:
        """Returns the names of the models, seeds and snapshots that a node reads, directly or not."""
        waiting, found = [self.node(name)], set[str]()
        while waiting:
            parents = (self.nodes.keys() & waiting.pop().parents) - found
            found |= parents
            waiting += [self.nodes[parent] for parent in parents]
        return {self.nodes[parent].name for parent in found if not self.nodes[parent].source_name}

    def _precedence(self, node: ManifestNode) -> tuple[bool, bool]:
        return node.resource_type == "test", node.package != self.project_name

    def _of_type(self, *resource_types: str) -> list[ManifestNode]:
        return [node for node in self.nodes.values() if node.resource_type in resource_types]


def name_parts(relation_name: str) -> list[str]:
    """Returns the database if there is one, the schema and the table, each quoted as dbt quoted it."""
    return re.findall(r'"(?:[^"]|"")+"|`[^`]+`|[^."`]+', relation_name)


def _external_location(entry: Mapping[str, Any]) -> str | None:
    """Returns the file or table function that dbt reads in place of a source's table on DuckDB."""
    config = entry.get("config", {})
    settings = {key: entry.get(key) for key in ("name", "identifier", "schema", "database")}
    for given in (entry.get("source_meta"), entry.get("meta"), config.get("meta"), config):
        settings |= {key: value for key, value in (given or {}).items() if value is not None}
    if not (template := settings.get("external_location")):
        return None
    match settings.get("formatter"):
        case "oldstyle":
            location = template % settings
        case "template":
            location = Template(template).substitute(settings)
        case _:
            location = template.format_map(settings)
    is_sql = "(" in location or location.startswith("'")
    return location if is_sql else "'{}'".format(location.replace("'", "''"))
