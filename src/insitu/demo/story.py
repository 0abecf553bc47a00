"""The demo's steps, each of which a user would do with one dbt or insitu command."""

import os
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from insitu.atomic import write_all
from insitu.config.training_settings import training_of, training_settings
from insitu.integrations.dbt.generate import generate
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target import connect
from insitu.integrations.dbt.target.registry import built_source_in, open_registry, source_in
from insitu.integrations.dbt.target.run_dbt import DbtOptions, DbtRun, find_program, run_dbt
from insitu.report.finding import Finding
from insitu.report.page import render_page
from insitu.report.tables import ModelTables
from insitu.report.verdict import findings
from insitu.training.estimator import Code
from insitu.training.outcome import Outcome
from insitu.training.train import train

MODEL, CHALLENGER = "churn", "ml/churn.py:boosted"
LAUNCH_DAY = "2025-04-15"
REPORT = Path("target", "insitu_report.html")


@contextmanager
def inside(root: Path) -> Iterator[Project]:
    """Works in the folder, without DBT_TARGET, DBT_LOG_PATH and the like, which are another project's."""
    theirs = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("DBT_")}
    try:
        with chdir(root):
            yield Project.open(root)
    finally:
        os.environ.update(theirs)


def launch(project: Project) -> None:
    """Builds the features, trains and scores, as of the launch day."""
    generate(project)
    options = _options(project).with_variables({"insitu_as_of": LAUNCH_DAY})
    if find_program():  # dbt 2 runs no training node.
        run_dbt(["run", "--select", f"+{MODEL}__training"], options, echo=False).check()
        _train(project, training_of(MODEL, project.model_config(MODEL)).estimator, only_if_due=True)
    run_dbt(["run", "--select", f"+{MODEL}__predictions"], options, echo=False).check()


def challenge(project: Project) -> Outcome | None:
    """Does what `insitu train` does once `estimator` in insitu.yml names the other pipeline."""
    return _train(project, CHALLENGER)


def _train(project: Project, estimator: str | None, only_if_due: bool = False) -> Outcome | None:
    config = project.model_config(MODEL)
    training = training_of(MODEL, config).model_copy(update={"estimator": estimator})
    config = config.model_copy(update={"train": training})
    settings = training_settings(MODEL, config, project.config.features, project.root)
    with open_registry(project, MODEL, _options(project), writing=True) as (registry, warehouse):
        source = source_in(warehouse, training.input)
        scored = built_source_in(warehouse, config.input)
        settings = settings.downstream_of(warehouse.upstream(f"{MODEL}__training"))
        code = Code.read(project.root, estimator)
        return train(registry, source, settings, code, scored=scored, only_if_due=only_if_due)


def catch_up(project: Project) -> DbtRun:
    """Builds everything as of today, with the events that came since."""
    return run_dbt(["build"], _options(project), echo=False).check()


def report(project: Project) -> list[Finding]:
    with connect(_options(project)) as warehouse:
        tables = ModelTables(warehouse, project, MODEL)
        write_all({project.root / REPORT: render_page([tables]).encode()})
        return findings(tables)


def _options(project: Project) -> DbtOptions:
    return DbtOptions(project.root, project.root)
