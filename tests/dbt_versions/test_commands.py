"""The command line, for someone whose dbt is version 2 and who has no dbt-core."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import insitu
from insitu.cli import COMMANDS, main
from insitu.integrations.dbt.target import dbt_core
from insitu.integrations.dbt.target.options import DbtOptions, parse_variables
from insitu.integrations.dbt.target.run_dbt import find_program
from tests.dbt_versions.gym import versions, write_gym
from tests.harness.dbt2 import dbt_2_program, on_dbt

# Runs insitu commands, which have `;` between them, as if dbt-core were not installed.
WITHOUT_DBT_CORE = """
import shlex, sys
sys.modules["dbt"] = sys.modules["dbt_common"] = None
from insitu.integrations.dbt.target import dbt_core
dbt_core.is_supported = lambda: False
from insitu.cli import main
for command in sys.argv[1].split(";"):
    print("$", command, flush=True)
    assert main(shlex.split(command), standalone_mode=False) in (None, 0, 3), command
"""


def test_the_whole_life_cycle_runs_with_dbt_2_alone(duck, new_project, tmp_path):
    gym = new_project(duck)
    gym.add_target("prod", duck)
    with on_dbt(2):
        write_gym(gym)
        gym.dbt("run", "--select", "+past", "+recent")
        assert "No version. Run `insitu train lapse`." in gym.insitu("status", check=False).stdout
        gym.insitu("train", "lapse")
        gym.dbt("build")
    gym.write("ml.py", gym.read("ml.py").replace("C=1.0", "C=0.001"))
    gym.write("models/needs.sql", "select {{ var('required') }} as one")
    commands = [
        *("generate", "verify lapse", "status", "report", "backtest lapse", "train lapse", "compare lapse"),
        *("promote lapse newest", "pin lapse", "rollback lapse", "copy lapse --to prod"),
        *("register lapse ml/lapse.json --target prod", "move lapse", "versions lapse"),
    ]
    (tmp_path / "dbt").write_text(f'#!/bin/sh\nexec "{dbt_2_program()}" "$@"\n')
    (tmp_path / "dbt").chmod(0o755)
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            WITHOUT_DBT_CORE,
            ";".join(f"{each} --vars 'required: 1'" for each in commands),
        ],
        cwd=gym.path,
        env=os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    with on_dbt(2):
        served = versions(gym, "--vars", "required: 1")
        assert len(served) == 2 and versions(gym, "--vars", "required: 1", "--target", "prod") == served
        gym.dbt("build", "--vars", "required: 1")
    assert set(gym.table("lapse__predictions")["model_version"].to_pylist()) == {served[0]}
    assert "lapse" in gym.read("target/insitu_report.html")


@pytest.mark.engines("postgres")
def test_dbt_2_and_the_postgres_driver_train_a_model(project, monkeypatch):
    write_gym(project)
    project.dbt("run", "--select", "+past", "+recent", "lapse__training+1")
    monkeypatch.setenv("DBT_ALLOW_EXPERIMENTAL_ADAPTERS", "true")
    with on_dbt(2):
        project.insitu("train", "lapse")
        project.insitu("promote", "lapse", "newest")
        trained = versions(project)
    assert len(trained) == 1 and project.table("lapse__versions")["version"].to_pylist() == trained


def test_a_duckdb_file_that_is_too_new_for_dbt_2_is_explained(duck, new_project):
    if duckdb.__version__ < "2":
        pytest.skip("this DuckDB writes files that dbt 2 opens")
    project = new_project(duck)
    duckdb.connect(project.path / "new.duckdb", config={"storage_compatibility_version": "latest"}).close()
    project.add_output("dev", {"type": "duckdb", "path": str(project.path / "new.duckdb")})
    project.write("models/one.sql", "select 1 as id")
    with on_dbt(2), pytest.raises(insitu.InsituError, match="older than the DuckDB that created"):
        project.dbt("run", check=False).check()


def test_only_one_file_imports_dbt():
    source = Path(insitu.__file__).parent
    importing = re.compile(r"(?m)^\s*(from|import) dbt(_common)?\b")
    assert [file.name for file in source.rglob("*.py") if importing.search(file.read_text())] == [
        "dbt_core.py"
    ]


def test_no_message_advises_installing_insitu_by_name():
    files = [file for file in Path(insitu.__file__).parent.rglob("*.*") if file.suffix != ".pyc"]
    advice = re.compile(r"(?i)install\s+['\"`]?insitu\b|insitu\[")
    assert [file.name for file in files if advice.search(file.read_text("utf-8"))] == []


def test_an_unknown_release_of_dbt_core_is_run_as_a_program(monkeypatch):
    monkeypatch.setattr(dbt_core.metadata, "version", lambda _: "1.99.0")
    monkeypatch.setattr(dbt_core, "is_supported", dbt_core.is_supported.__wrapped__)
    assert Path(find_program()).name == "dbt"


def test_every_command_that_takes_a_target_takes_variables():
    flags = {
        name: {flag for p in main.get_command(None, name).params for flag in p.opts} for name in COMMANDS
    }
    reaching = {name for name in COMMANDS if "--profiles-dir" in flags[name]}
    assert "train" in reaching and all("--vars" in flags[name] for name in reaching)


def test_variables_reach_dbt_as_they_were_typed():
    typed = ["at: 2025-04-15 10:00:00", "code: '007'", "text: 'a: é'", "plain: no", "quoted: 'no'"]
    options = DbtOptions(variables=parse_variables(f"{{{', '.join(typed)}, n: 1}}"))
    assert options.with_variables({"n": 2}).arguments() == [f"--vars={{{', '.join(typed)}, n: 2}}"]


@pytest.mark.parametrize("text", ["year=2016", "{year: 2016", "[1]", "day: 2025-02-30"])
def test_faulty_variables_are_refused(duck, new_project, text):
    result = new_project(duck).insitu("status", "--vars", text, check=False)
    assert result.exit_code == 1 and "--vars takes a YAML mapping" in result.output


def test_a_project_with_a_required_variable_trains_on_dbt_1(duck, new_project):
    gym = new_project(duck)
    write_gym(gym)
    gym.write("models/past.sql", "{{ config(alias=var('table')) }}" + gym.read("models/past.sql"))
    gym.dbt("run", "--select", "+past", "--vars", "table: bygone")
    assert json.loads(gym.insitu("train", "lapse", "--json", "--vars", "table: bygone").stdout)["version"]


def test_macros_see_whole_types_and_sampling_on_dbt_2(duck, new_project, monkeypatch):
    gym = new_project(duck)
    write_gym(gym)
    gym.write("models/typed.sql", "select now() as zoned, now()::timestamp as plain, 1::float as narrow")
    types = "insitu_table(ref('typed')).columns | map(attribute='type') | join(', ')"
    gym.write(
        "models/seen.sql", f"select '{{{{ {types} }}}}' as types, {{{{ insitu_is_partial() }}}} as partial"
    )
    monkeypatch.setenv("DBT_SAMPLE", "3 days")
    with on_dbt(2):
        gym.dbt("run", "--select", "+seen")
    assert gym.table("seen").to_pylist() == [
        {"types": "TIMESTAMP WITH TIME ZONE, TIMESTAMP, FLOAT", "partial": True}
    ]
