"""A model's own macros: its bundle, which is a version's plan with the model's settings, and `__score`."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from insitu.config.schema import ModelConfig
from insitu.integrations.dbt.nodes.jinja import (
    BlockFile,
    Expression,
    assigned,
    call,
    either,
    json_template,
    literal,
    macro,
    named_block,
    plain_text,
    printed,
    returning,
)
from insitu.integrations.dbt.nodes.scoring.settings import ADD_INTERVALS
from insitu.integrations.dbt.project import Files, Project
from insitu.monitoring.thresholds import NEEDS_PROBABILITY
from insitu.scoring.planning import placeholder_plan
from insitu.sql.dialects import Dialect
from insitu.sql.plan import Plan, PlannedCte, PlannedProgram

REGISTRY_TABLES = ("versions", "events", "artifacts")

_PURPOSES = {
    "score": "The model.",
    "checks": "The rows for which the library would raise an error.",
    "prepared": "The features that the last step receives.",
}


def model_macros(name: str, config: ModelConfig, project: Project, dialect: Dialect) -> Files:
    """`dialect` is a plain one, since all the SQL here is escaped as it is written."""
    folder, settings = (
        project.folder("macro"),
        asdict(config.plan_settings(name, dialect, project.config.features)),
    )
    table = call("insitu_table", Expression("relation"))
    scored = call("insitu_score", Expression(f"bundle or {name}__bundle()"), table, Expression("keep"))
    macros = {
        "score": macro(
            f"{name}__score(relation, keep={literal(config.key + config.keep)}, bundle=none)",
            "Scores any relation or CTE: the `keep` columns, the outputs and model_version.",
            f"    {{%- do insitu_require_engine() %}}\n{returning(scored)}",
        )
    }
    if config.file:
        plan, summary = project.file_plan(name, dialect), project.file_model(name).summary
        macros |= {
            f"{purpose}_sql": _program_macro(f"{name}__{purpose}_sql", purpose, summary, program)
            for purpose, program in plan.programs.items()
        }
        macros["bundle"] = _file_bundle(name, summary, plan, settings, _computed(name, config))
    else:
        macros["bundle"] = _stored_bundle(name, config, settings)
    files: dict[Path, str] = {
        folder / "models" / f"{name}__{part}.sql": text for part, text in macros.items()
    }
    return files | {folder / "placeholder.sql": _placeholder(dialect)}


def registry_refs(name: str) -> dict[str, Expression]:
    return {table: call("ref", f"{name}__{table}") for table in REGISTRY_TABLES}


def _stored_bundle(name: str, config: ModelConfig, settings: dict[str, Any]) -> BlockFile:
    wanted = "version"
    if isinstance(config.shadow, str):
        wanted = f"{literal(config.shadow)} if version == 'challenger' else version"
    optional = Expression("version == 'challenger'")
    plan = call(
        "insitu_stored_plan", name, registry_refs(name), Expression(wanted), optional, _computed(name, config)
    )
    about = "The plan of the champion, the challenger or any version, read from the registry when dbt runs."
    lines = [
        assigned(plan=plan),
        *_checks(name, config),
        returning(f"dict(plan, settings={literal(settings, '    ')})"),
    ]
    return macro(f"{name}__bundle(version='champion', computed=none)", about, "\n".join(lines))


def _computed(name: str, config: ModelConfig) -> Expression | None:
    """`__computed` and the nodes before it name a table themselves, since a ref to it would make a cycle."""
    return None if config.runtime == "sql" else Expression(f"computed or ref('{name}__computed')")


def _checks(name: str, config: ModelConfig) -> list[str]:
    """Returns the lines that stop a build whose version cannot follow `threshold` or `intervals`."""
    outputs, failures = "plan.programs.score.outputs", {}
    if config.threshold:
        failures[f"'decision' not in {outputs}[0]"] = (
            f"has stored SQL that is older than `threshold`. Run `insitu recompile {name}`, which keeps the "
            "version, then build again."
        )
        failures[f"not {outputs}[0].decision"] = f"cannot follow `threshold`. {NEEDS_PROBABILITY}"
    for level in config.intervals:
        lacks = f"version == 'champion' and 'lower_{level}' not in {outputs} | map(attribute='name') | list"
        remedy = f"Run `insitu train {name}`" if config.train else f"{ADD_INTERVALS}, register it"
        failures[lacks] = (
            f"has no {level}% interval. {remedy} and promote the new version, or change `intervals`."
        )
    return [
        "    "
        + either(
            f"plan.version and insitu_running() and {condition}",
            printed(f"insitu_fail({literal(name + ' ')} ~ plan.version ~ {literal(' ' + message)})"),
        )
        for condition, message in failures.items()
    ]


def _file_bundle(
    name: str, summary: str, plan: Plan, settings: dict[str, Any], computed: Expression | None
) -> BlockFile:
    """The programs are macros of their own, which are rendered only where they run."""
    data = asdict(plan) | {"settings": settings}
    for program in data["programs"].values():
        program["stages"] = [[{"name": stage[-1]["name"]}] for stage in program["stages"]]
    lines = [
        *([assigned(computed=computed)] if computed else []),
        # dbt needs nothing of the model to parse.
        "    "
        + either(
            "not execute", returning(f"dict(insitu_placeholder(), settings={literal(settings, '    ')})")
        ),
        named_block("data", json_template(data)),
        assigned(plan="fromjson(data)"),
        *(
            f"    {{% do plan.programs.{each}.update({{'macro': {name}__{each}_sql}}) %}}"
            for each in plan.programs
        ),
        returning("dict(plan, computed=computed.render())" if computed else "plan"),
    ]
    return macro(f"{name}__bundle(computed=none)", f"The plan of {summary}.", "\n".join(lines))


def _placeholder(dialect: Dialect) -> BlockFile:
    about = "The plan that stands in while dbt parses, and while a model has no version. It reads no rows."
    data = named_block("data", json_template(asdict(placeholder_plan(dialect)), width=math.inf))
    return macro("insitu_placeholder()", about, f"{data}\n{returning('fromjson(data)')}")


def _program_macro(name: str, purpose: str, summary: str, program: PlannedProgram) -> BlockFile:
    stages = {
        f"stage_{number}": ",\n".join(map(_cte, stage)) for number, stage in enumerate(program.stages, 1)
    }
    blocks = [named_block(stage, sql) for stage, sql in stages.items()]
    about = _PURPOSES.get(purpose, f"The model's {purpose}.")
    about += f" {summary}. It reads insitu_source, and ends in insitu_scored."
    return macro(f"{name}(carried, sorts)", about, "\n".join([*blocks, returning(f"[{', '.join(stages)}]")]))


def _cte(cte: PlannedCte) -> str:
    order_by = either("sorts", plain_text(cte.order_by)) if cte.order_by else ""
    return PlannedCte(cte.name, cte.head, plain_text(cte.body), order_by).sql("{{ carried }}")
