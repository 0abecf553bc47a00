"""Scoring and feature models for a SQLMesh project. The registry and monitoring need dbt."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NoReturn

from insitu.config.document import read_document
from insitu.config.load import CONFIG_FILE, load_config
from insitu.config.schema import ModelConfig
from insitu.errors import ConfigError, InsituError
from insitu.features.cutoffs import Inputs
from insitu.features.definition import Definition
from insitu.features.table import feature_sql
from insitu.integrations.dbt.project import Files, Project
from insitu.integrations.writer import Changes, find_changes
from insitu.model import Model
from insitu.model.plan import core_plan
from insitu.section import Section
from insitu.sql import scoring
from insitu.sql.dialects import Dialect, find_dialect
from insitu.sql.relations import relation_sql

_FOLDER = Path("models", "insitu")
_KINDS = {"table": "FULL", "view": "VIEW"}
_SHARED_KEYS = {"description", "materialized", "config"}

Place = tuple[str, ...]


def sqlmesh_changes(folder: Path | None, dialect: str) -> tuple[Path, Changes]:
    """The project's folder, and what it takes to bring its generated models up to date."""
    root = (folder or Path()).resolve()
    if not (root / CONFIG_FILE).is_file():
        raise ConfigError(f"There is no {CONFIG_FILE} in {root}. Write one beside SQLMesh's config.")
    document = read_document(root / CONFIG_FILE)
    writer = _ModelWriter(Project(root, {}, document, load_config(document)), find_dialect(dialect))
    if writer.project.config.forecasts:
        raise writer.project.error(("forecasts",), "forecasts need dbt, and are not generated for SQLMesh.")
    files: Files = {}
    for name in writer.project.config.features:
        files |= writer.feature_models(name)
    for name in writer.project.config.models:
        files |= writer.scoring_models(name)
    return root, find_changes(root, files, [_FOLDER])


class _ModelWriter:
    def __init__(self, project: Project, dialect: Dialect) -> None:
        self.project, self.dialect = project, dialect

    def feature_models(self, name: str) -> Files:
        table, place = self.project.config.features[name], ("features", name)
        self._refuse_other_keys(place, table, {*Definition.model_fields, "current"})
        for column, feature in table.features.items():
            if feature.agg == "python":
                raise self.project.error(
                    (*place, "columns"), f"{column} is a Python feature, which needs dbt."
                )
        now = self.dialect("utc_timestamp", "@execution_ts")
        inputs = Inputs({each: self._relation(each, place) for each in table.relations}, now)
        definitions = {name: table}
        if table.current:
            definitions[f"{name}__current"] = table.current_table()
        files: Files = {}
        for node, definition in definitions.items():
            query = feature_sql(definition, self.dialect, inputs)
            files |= self._model(place, node, _KINDS[table.materialized], query, table.description)
        return files

    def scoring_models(self, name: str) -> Files:
        config, place = self.project.config.models[name], ("models", name)
        if not config.file:
            raise self.project.error(
                place, "SQLMesh scores a `file`. Write a version to one with `insitu pin`."
            )
        self._refuse_other_keys(place, config, {"key", "input", "file", "keep"})
        model, names = self.project.file_model(name), self._listed
        try:
            query = _scored(model, config, self._relation(config.input, (*place, "input")), self.dialect)
        except ConfigError:
            raise
        except InsituError as error:
            raise self.project.error((*place, "file"), str(error)) from None
        key, scored = names(config.key), self._name(place, f"{name}__scored")
        reason, version = names(["reason"]), names(["model_version"])
        shown = names([*config.key, *config.keep, *(output.name for output in model.outputs)])
        enough = 1 - config.guards.max_rejected
        audits = [
            f"not_null(columns := ({key}))",
            f"unique_combination_of_columns(columns := ({key}))",
            f"not_null_proportion(column := {names(['scored'])}, threshold := {enough})",
        ]
        predictions = f"SELECT {shown}, {version}\nFROM {scored}\nWHERE {reason} IS NULL"
        rejected = f"SELECT {key}, {reason}, {version}\nFROM {scored}\nWHERE {reason} IS NOT NULL"
        kind = "VIEW" if config.materialized == "view" else "FULL"
        return (
            self._model(place, f"{name}__scored", kind, query, model.summary, audits)
            | self._model(place, f"{name}__predictions", "VIEW", predictions, config.description)
            | self._model(place, f"{name}__rejected", "VIEW", rejected, "Rows not scored, and why.")
        )

    def _model(
        self, place: Place, node: str, kind: str, query: str, about: str | None, audits: Sequence[str] = ()
    ) -> Files:
        properties = [f"name {self._name(place, node)}", f"dialect {self.dialect.name}", f"kind {kind}"]
        # SQLMesh's optimiser simplifies arithmetic in ways that change floating-point results.
        properties += ["optimize_query false", "formatting false"]
        properties += [f"description {self.dialect.text(about)}"] if about else []
        properties += ["audits (\n    " + ",\n    ".join(audits) + "\n  )"] if audits else []
        header = ",\n  ".join(properties)
        return {_FOLDER / place[1] / f"{node}.sql": f"MODEL (\n  {header}\n);\n\n{query}\n"}

    def _name(self, place: Place, node: str) -> str:
        config = self.project.config
        entry = config.features[place[1]] if place[0] == "features" else config.models[place[1]]
        return relation_sql(f"{entry.config.get('schema', 'insitu')}.{node}", self.dialect)

    def _relation(self, name: str, place: Place) -> str:
        if (entry := name.removesuffix("__current")) in self.project.config.features:
            return self._name(("features", entry), name)
        if "." not in name:
            raise self.project.error(place, f"SQLMesh names a table with its schema. Write schema.{name}.")
        return relation_sql(name, self.dialect)

    def _listed(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.dialect.identifier, names))

    def _refuse_other_keys(self, place: Place, entry: Section, known: Collection[str]) -> None:
        """A guard or monitor that was silently dropped would look as if it were watching."""
        given = entry.model_dump(exclude_unset=True)
        others = [(key,) for key in given if key not in {*known, *_SHARED_KEYS}]
        others += [("materialized",)] if given.get("materialized", "table") not in _KINDS else []
        for path in [*others, *(("config", key) for key in given.get("config", ()) if key != "schema")]:
            raise self.project.error((*place, *path), "this setting needs dbt. Take it out for SQLMesh.")


def _scored(model: Model, config: ModelConfig, relation: str, dialect: Dialect) -> str:
    """Every input row, with its outputs or else the reason why it has none."""
    keep, quoted = [*config.key, *config.keep], dialect.identifier
    if odd := [name for name in (*keep, *(each.name for each in model.inputs)) if re.search("@[{\\w]", name)]:
        raise InsituError(
            f"SQLMesh would take the @ in the column '{odd[0]}' for a macro. Rename the column."
        )

    def refuse_to_stage(_: str) -> NoReturn:
        raise InsituError(f"this model is too large for one {dialect.name} statement. dbt can split it.")

    plan = core_plan(model.graph, model.profile, model.version, dialect)
    further = [
        f"CASE WHEN {scoring.CAUSE} = 0 THEN 1 END AS {quoted('scored')}",
        f"{dialect('to_text', scoring.case(plan.checks, 'reason', scoring.CAUSE))} AS {quoted('reason')}",
        f"{plan.version_sql} AS {quoted('model_version')}",
    ]
    return scoring.score(
        plan, scoring.TypedTable(relation, config.input, dialect), keep, refuse_to_stage, further
    )
