"""Settings that cannot work with a `file:` model, found before dbt runs."""

from insitu.integrations.dbt.project import Project
from insitu.monitoring.thresholds import NEEDS_PROBABILITY
from insitu.scoring.guards import MAX_LEVELS
from insitu.section import suggestion
from insitu.sql.plan import Plan

ADD_INTERVALS = "Call `with_intervals` on the model, with rows that it was not fitted on"

_NEEDS = {
    "unseen": f"no levels are known for '{{}}'. This guard needs a category of {MAX_LEVELS:,} at most.",
    "range": "no range is known for '{}'. This guard needs a number, and a model compiled with `sample=`.",
}


def check_settings(name: str, plan: Plan, project: Project) -> None:
    config, outputs = project.model_config(name), {output.name for output in plan.programs["score"].outputs}
    for key, columns in (("key", config.key), ("keep", config.keep)):
        if clashes := outputs & {column.lower() for column in columns}:
            message = f"the model writes a column called '{min(clashes)}'. Rename the input's."
            raise project.error(("models", name, key), message)

    if config.threshold and not plan.programs["score"].outputs[0].decision:
        raise project.error(("models", name, "threshold"), f"the model cannot follow it. {NEEDS_PROBABILITY}")
    for level in config.intervals:
        if f"lower_{level}" not in outputs:
            message = f"the model has no {level}% interval. {ADD_INTERVALS}, and save it again."
            raise project.error(("models", name, "intervals"), message)

    inputs = [column.name for column in plan.inputs]
    possible = {(guard.input.lower(), str(guard.rule)) for guard in plan.guards}
    for column, actions in config.guards.columns.items():
        place = ("models", name, "guards", "columns", column)
        if column.lower() not in map(str.lower, inputs):
            raise project.error(place, f"the model has no such input. {suggestion(column, inputs)}")
        for kind, message in _NEEDS.items():
            if getattr(actions, kind) not in (None, "ignore") and (column.lower(), kind) not in possible:
                raise project.error((*place, kind), message.format(column))
    if config.guards.range in ("reject", "block") and not project.file_model(name).profile:
        message = "the model has no training ranges. Compile it with `sample=` and save it again."
        raise project.error(("models", name, "guards", "range"), message)
