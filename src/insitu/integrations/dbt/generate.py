"""Every file that `insitu generate` writes."""

from collections.abc import Sequence
from pathlib import Path

from insitu.config.load import CONFIG_FILE
from insitu.integrations.dbt.engines import engines_of, merged, with_engines_line
from insitu.integrations.dbt.macro_library import called_macros
from insitu.integrations.dbt.nodes.engine import REQUIRE_ENGINE, engine_macro, require_engine_macro
from insitu.integrations.dbt.nodes.features import feature_files
from insitu.integrations.dbt.nodes.forecasts import forecast_files
from insitu.integrations.dbt.nodes.jinja import BlockFile, TemplateDialect
from insitu.integrations.dbt.nodes.locations import location_rules_macro
from insitu.integrations.dbt.nodes.monitoring import monitoring_files
from insitu.integrations.dbt.nodes.registry import registry_files
from insitu.integrations.dbt.nodes.scoring import scoring_files
from insitu.integrations.dbt.nodes.upkeep import upkeep_files
from insitu.integrations.dbt.project import Files, Project
from insitu.integrations.writer import Changes, apply_changes, find_changes, is_generated
from insitu.sql.dialects import Dialect


def project_files(project: Project, engines: Sequence[Dialect]) -> Files:
    files = merged([(engine, _engine_files(project, engine)) for engine in engines])
    _refuse_taken_names(project, files)
    macros = project.folder("macro")
    files |= {macros / "require_engine.sql": require_engine_macro(engines)}
    files |= {macros / "location_rules.sql": location_rules_macro(project.config)}
    # `insitu move` runs this macro, which no node calls.
    operations = ["insitu_print_locations()"] if project.config.models or project.config.forecasts else []
    called = called_macros([*files.values(), *operations])
    return files | {macros / name: text for name, text in called.items()}


def _engine_files(project: Project, engine: Dialect) -> Files:
    dialect, macros = TemplateDialect.of(engine), project.folder("macro")
    files: Files = {macros / "engine.sql": engine_macro(engine)}
    for name, table in project.config.features.items():
        files |= feature_files(name, table, project, dialect)
    for name, config in project.config.models.items():
        files |= scoring_files(name, config, project, dialect)
        files |= registry_files(name, config, project, dialect)
        files |= monitoring_files(name, config, project, dialect)
        files |= upkeep_files(name, config, project, dialect, files)
    for name, forecast in project.config.forecasts.items():
        files |= forecast_files(name, forecast, project, dialect)
    is_node = {path: path.suffix == ".sql" and not path.is_relative_to(macros) for path in files}
    return {path: _requiring_engine(text) if is_node[path] else text for path, text in files.items()}


def _requiring_engine(node: str) -> str:
    if isinstance(node, BlockFile):
        return BlockFile(node.opening, REQUIRE_ENGINE + node.body, node.closing)
    return REQUIRE_ENGINE + "\n" * (not node.startswith("{")) + node


def _refuse_taken_names(project: Project, files: Files) -> None:
    """dbt could parse nothing at all with two nodes of one name."""
    for path in files:
        is_node = path.is_relative_to(project.folder("model")) and path.suffix != ".yml"
        if is_node and path.stem in project.own_inputs.nodes and not _is_users(project.root / path):
            name = path.stem.partition("__")[0]
            sections = {"features": set(project.config.features), "forecasts": set(project.config.forecasts)}
            place = (next((key for key, entries in sections.items() if name in entries), "models"), name)
            raise project.error(place, f"the project already has a node called '{path.stem}'. Rename one.")


def _is_users(path: Path) -> bool:
    return path.exists() and not is_generated(path)


def pending_changes(project: Project, profiles_dir: Path | None = None) -> Changes:
    """Returns what it takes to bring the generated files, and `engines` in insitu.yml, up to date."""
    folders = [project.folder(kind) for kind in ("model", "macro", "test", "snapshot")]
    if not project.config.names:
        return find_changes(project.root, {}, folders)
    engines = engines_of(project, profiles_dir)
    changes = find_changes(project.root, project_files(project, engines), folders)
    if not project.config.engines:
        changes.write[Path(CONFIG_FILE)] = with_engines_line(project, engines)
    return changes


def generate(project: Project, *, force: bool = False) -> Changes:
    """Brings the project's generated files up to date."""
    changes = pending_changes(project)
    apply_changes(project.root, changes, force=force)
    return changes
