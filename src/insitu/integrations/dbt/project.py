"""A dbt project with an `insitu.yml`: its folders, its settings and the names of its inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from insitu.config.document import Document, read_document
from insitu.config.load import CONFIG_FILE, load_config
from insitu.config.schema import Config, ModelConfig
from insitu.errors import ConfigError, InsituError
from insitu.integrations.dbt.inputs import ProjectInputs, find_inputs, read_properties, written_call
from insitu.integrations.dbt.settings import rendered
from insitu.integrations.writer import is_generated
from insitu.section import suggestion

if TYPE_CHECKING:
    from insitu.model import Model
    from insitu.sql.dialects import Dialect
    from insitu.sql.plan import Plan

DBT_FILE = "dbt_project.yml"
FOLDER = "insitu"

Files = dict[Path, str]
"""Text by path from the project's folder."""


@dataclass(frozen=True)
class Project:
    root: Path
    dbt: Mapping[str, Any]
    document: Document
    config: Config
    _models: dict[str, "Model"] = field(default_factory=dict, repr=False)
    _plans: dict[tuple[str, str], "Plan"] = field(default_factory=dict, repr=False)

    @classmethod
    def open(cls, folder: Path | None = None) -> "Project":
        root = find_root(folder)
        if not (root / CONFIG_FILE).is_file():
            raise ConfigError(f"There is no {CONFIG_FILE} in {root}. Run `insitu init` there to start one.")
        document = read_document(root / CONFIG_FILE)
        return cls(root, read_properties(root / DBT_FILE), document, load_config(document))

    def paths(self, kind: str) -> list[Path]:
        """dbt's folders for `model`, `macro`, `test`, `snapshot` or `seed` files."""
        folders = self.dbt.get(f"{kind}-paths") or [f"{kind}s"]
        return [
            Path(rendered(str(folder))) for folder in ([folders] if isinstance(folders, str) else folders)
        ]

    def folder(self, kind: str) -> Path:
        """Where generated files of this kind go, such as models/insitu."""
        return self.paths(kind)[0] / FOLDER

    def error(self, place: Sequence[str | int], message: str) -> ConfigError:
        """An error with the line of a key, such as `("models", "churn", "file")`."""
        return self.document.error(place, message)

    def model_config(self, name: str) -> ModelConfig:
        if name not in self.config.models:
            advice = suggestion(name, self.config.models) or "Add it under `models`."
            raise ConfigError(f"{CONFIG_FILE} has no model called '{name}'. {advice}")
        return self.config.models[name]

    def file_model(self, name: str) -> "Model":
        """The model that a `file:` key names."""
        from insitu.model import compile
        from insitu.model.relabel import with_positive

        config = self.model_config(name)
        if name not in self._models:
            key = "file"
            try:
                model, key = compile(self.root / str(config.file).replace("\\", "/")), "positive"
                self._models[name] = with_positive(model, config.positive)
            except InsituError as error:
                raise self.error(("models", name, key), str(error)) from None
        return self._models[name]

    def file_plan(self, name: str, dialect: "Dialect") -> "Plan":
        """Returns that model's plan for one engine."""
        from insitu.scoring.planning import plan_model
        from insitu.scoring.runtimes.native import native_plan

        if (name, dialect.name) not in self._plans:
            model, config = self.file_model(name), self.model_config(name)
            planned = native_plan if config.runtime == "native" else plan_model
            try:
                self._plans[name, dialect.name] = planned(model, dialect, config.reasons)
            except InsituError as error:
                raise self.error(("models", name, "file"), str(error)) from None
        return self._plans[name, dialect.name]

    @staticmethod
    def table_name(given: str) -> str:
        """Returns the bare name of an input, for messages."""
        return (written_call(given) or given.split("."))[-1]

    def ref(self, name: str, place: Sequence[str | int] = ()) -> str:
        """The `ref(...)` or `source(...)` call, without braces, for an input named at `place`."""
        try:
            return self._inputs.call(name)
        except ConfigError as error:
            raise self.error(place, str(error)) from None

    @cached_property
    def own_inputs(self) -> ProjectInputs:
        """What the user's own files define."""
        return find_inputs(self._node_files())

    @cached_property
    def _inputs(self) -> ProjectInputs:
        packages = self.root / rendered(str(self.dbt.get("packages-install-path", "dbt_packages")))
        declared = any((self.root / name).exists() for name in ("packages.yml", "dependencies.yml"))
        installed = find_inputs(path for path in packages.glob("*/[ms]*/**/*.*") if path.is_file())
        return ProjectInputs(
            nodes=self.own_inputs.nodes | installed.nodes | set(self.config.features),
            sources=self.own_inputs.sources | installed.sources,
            prefixes=tuple(f"{name}__" for name in self.config.names),
            complete=packages.is_dir() or not declared,
        )

    def _node_files(self) -> Iterator[Path]:
        for kind in ("model", "seed", "snapshot"):
            ours = self.root / self.folder(kind)
            for folder in self.paths(kind):
                for path in (self.root / folder).rglob("*.*"):
                    if path.is_file() and not (path.is_relative_to(ours) and is_generated(path)):
                        yield path


def find_root(folder: Path | None) -> Path:
    """The project's folder, found as dbt finds it."""
    candidates = [folder] if folder else [Path.cwd(), *Path.cwd().parents]
    for candidate in candidates:
        if (candidate / DBT_FILE).is_file():
            return candidate.resolve()
    raise ConfigError(
        f"There is no {DBT_FILE} in {candidates[0]}. Run insitu in a dbt project's folder, "
        "pass --project-dir, or start one with `insitu init FILE --key KEY --label LABEL`."
    )
