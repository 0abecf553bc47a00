"""insitu as a stranger gets it: by plain pip, away from this checkout."""

import shutil
import subprocess
import zipfile

import pytest

from tests.onboarding.environments import ROOT, Environment, installs
from tests.onboarding.pages import follow, query

pytestmark = installs

# Later releases need a parser that has no wheel for every platform.
DBT = "dbt-core<1.12"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the work tree would hold, so that a file that git ignores is missed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in (".gitignore", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "src", folder / "src")
    git = [
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        subprocess.run([*git, *command], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def bare(repository, tmp_path_factory):
    """An environment with the wheel and no extra."""
    environment = Environment(tmp_path_factory.mktemp("bare"))
    environment.run("python", "-m", "ensurepip")
    environment.run(
        "python", "-m", "pip", "wheel", "--no-deps", "--wheel-dir", repository / "dist", repository
    )
    (environment.wheel,) = (repository / "dist").glob("*.whl")
    return environment.pip_install(environment.wheel)


def test_the_wheel_holds_every_file_of_the_package(bare):
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and path.suffix != ".pyc")
    expected = {path.relative_to(ROOT / "src").as_posix() for path in files}
    assert {"insitu/py.typed", "insitu/integrations/dbt/macros/scoring.sql"} <= expected
    assert expected <= set(zipfile.ZipFile(bare.wheel).namelist())


@pytest.mark.parametrize(
    "command", ["demo", "init rows.csv --label y", "versions churn", "train churn", "report"]
)
def test_a_missing_extra_says_what_to_install(bare, tmp_path, command):
    (tmp_path / "rows.csv").write_text("x,y\n")
    (tmp_path / "ml.py").write_text("def build(): pass")
    (tmp_path / "models").mkdir()
    (tmp_path / "models/rows.sql").write_text("select 1")
    (tmp_path / "dbt_project.yml").write_text("name: shop")
    training = "{input: rows, target: y, estimator: 'ml.py:build'}"
    models = f"{{churn: {{key: x, input: rows, train: {training}}}}}"
    (tmp_path / "insitu.yml").write_text(f"engines: [duckdb]\nmodels: {models}")
    bare.run("insitu", "generate", cwd=tmp_path)
    done = bare.run("insitu", *command.split(), cwd=tmp_path, check=False)
    assert done.returncode == 1 and "pip install " in done.stderr and "Traceback" not in done.stderr


def test_bash_completes_a_command(bare):
    typed = "COMP_WORDS=(insitu de); COMP_CWORD=1; _insitu_completion insitu"
    script = f'eval "$(insitu completion bash)"; {typed}; echo "${{COMPREPLY[@]}}"'
    assert bare.run("bash", "-c", script).stdout.split() == ["demo"]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_and_the_quick_start_run(bare, repository, tmp_path, origin):
    address = f"git+file://localhost{repository}"  # Older pip takes a URL without a host for a path.
    wanted = f"{bare.wheel}[duckdb]" if origin == "wheel" else f"insitu[duckdb] @ {address}"
    environment = Environment(tmp_path / "environment").pip_install(wanted, DBT)
    assert "What to look at" in environment.run("insitu", "demo", cwd=tmp_path).stdout
    for no_color in ("", "1"):
        terminal = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": no_color}
        done = environment.run("insitu", "status", cwd=tmp_path / "insitu-demo", check=False, **terminal)
        assert done.returncode == 3 and ("\x1b[33m" in done.stdout) != bool(no_color)
    (folder := tmp_path / "wines").mkdir()
    follow((ROOT / "docs/quick-start.md").read_text("utf-8"), folder, environment)
    assert query(folder, "select count(*) from cultivar__predictions") == [(178,)]
