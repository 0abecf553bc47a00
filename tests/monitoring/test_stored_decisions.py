"""Thresholds and intervals as they were first stored, in format_decisions.json. The data is synthetic.

It holds a DuckDB registry whose plan has a `decision`, a saved model with intervals, and two versions that
run in Python: one with intervals, and one inside `NumberedClasses`.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import insitu
from insitu.registry.artifacts import Artifact
from insitu.scoring.runtimes.python_model import PythonModel
from tests.harness.releases import stored_under_sklearn_1_9
from tests.monitoring.test_thresholds import assert_decided
from tests.registry.test_format import restore

STORED = json.loads(Path(__file__).with_name("format_decisions.json").read_text())


def assert_recorded_answers(model, stored):
    answers = model.predict(pd.DataFrame(stored["input"]))
    assert list(answers) == list(stored["answers"])
    for name, values in stored["answers"].items():
        assert list(answers[name]) == (
            values if isinstance(values[0], str) else pytest.approx(values, rel=1e-9)
        )


def test_a_saved_model_gives_its_recorded_bounds(tmp_path):
    (tmp_path / "model.json").write_text(STORED["saved"]["text"])
    model = insitu.load(tmp_path / "model.json")
    assert model.version == STORED["saved"]["version"]
    assert [output.role for output in model.outputs] == ["prediction", *["lower", "upper"] * 2]
    assert_recorded_answers(model, STORED["saved"])


@stored_under_sklearn_1_9
@pytest.mark.slow
@pytest.mark.parametrize("kind", STORED["in_python"])
def test_a_version_that_runs_in_python_gives_its_recorded_answers(kind):
    stored = STORED["in_python"][kind]
    artifacts = {name: Artifact(**fields) for name, fields in stored["artifacts"].items()}
    assert_recorded_answers(PythonModel.load(stored["version"], artifacts, ()), stored)


def test_a_stored_plan_follows_a_threshold_as_it_is(duck, new_project):
    project, stored = new_project(duck), STORED["decided"]
    project.load("store_weeks", stored["input"])
    keys = "key: store, input: store_weeks, threshold: 0.02, guards: {volume: ignore}"
    project.write("insitu.yml", f"models: {{sales: {{{keys}}}}}")
    project.insitu("generate")
    restore(project.engine, stored, lambda name: f"{project.schema}.sales__{name}")
    project.dbt("run", "-s", "sales__predictions")
    predictions = project.table("sales__predictions", "store")
    assert predictions["probability"].to_pylist() == pytest.approx(stored["probability"], rel=1e-9)
    assert_decided(predictions, pd.Series(stored["probability"]), 0.02)
    assert any(0.02 <= probability < 0.5 for probability in stored["probability"])
