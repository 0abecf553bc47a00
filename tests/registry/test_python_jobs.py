"""What goes to a warehouse's Python runtime. tests/hosted runs it there, through the real adapters."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from insitu.integrations.dbt.nodes.registry.archives import estimator_code, insitu_archive, pack
from insitu.integrations.dbt.nodes.registry.python_platforms import PLATFORMS, install_cells, packages
from insitu.sql.dialects import DIALECTS
from insitu.training import launcher

# Imports all of training, where insitu's other dependencies cannot be imported.
IMPORT_ALONE = """
import pkgutil, sys
sys.path.insert(0, sys.argv[1])
sys.modules.update(dict.fromkeys("click dbt duckdb jinja2 matplotlib rich ruamel yaml".split()))
import insitu.readers.sklearn, insitu.training
for module in pkgutil.walk_packages(insitu.training.__path__, "insitu.training."):
    __import__(module.name)
print(*{module.__file__ for name, module in sys.modules.items() if name.partition(".")[0] == "insitu"})
"""


@pytest.fixture(autouse=True)
def _unpack_in_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def launch(monkeypatch, session, **job):
    job = {"requires": [], "required": False, "advice": "It cannot, because {}.", **job}
    monkeypatch.setattr(launcher, "INSITU_JOB", json.dumps(job).encode().hex(), raising=False)
    return launcher.model(None, session)


@pytest.mark.slow
def test_the_archive_holds_all_that_training_imports_and_fits_one_statement():
    folder = launcher.unpack(insitu_archive())
    done = subprocess.run([sys.executable, "-I", "-c", IMPORT_ALONE, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {Path(file).is_relative_to(folder) for file in done.stdout.split()} == {True}
    assert len(insitu_archive()) < DIALECTS["snowflake"].budget.text_bytes


def test_every_engine_with_python_models_has_a_platform():
    assert PLATFORMS.keys() == {name for name, each in DIALECTS.items() if "python_models" in each.traits}


def test_the_estimators_own_modules_go_along_and_no_others(tmp_path):
    files = {
        "ml/churn.py": "import os, helpers\nfrom shared.steps import scale\ndef build():\n    import xgboost",
        "ml/helpers.py": "import churn, lightgbm.sklearn",
        "shared/__init__.py": "",
        "shared/steps.py": "from . import names\nfrom .broken import x",
        "shared/names.py": "NAME = 'é {{ x }} $$'",
        "shared/broken.py": "def (",
    }
    for name, text in {**files, "ml/secrets.py": "", "shared/unused.py": "import catboost"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    code = estimator_code(tmp_path, "ml/churn.py")
    assert (code.files, code.libraries) == (files, {"os", "xgboost", "lightgbm"})
    assert (
        Path(launcher.unpack(pack(code.files)), "shared/names.py").read_text("utf-8")
        == files["shared/names.py"]
    )


def test_an_estimator_outside_the_project_is_unpacked_inside_its_folder(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "churn.py").write_text("import helpers")
    (tmp_path / "helpers.py").write_text("")
    code = estimator_code(tmp_path / "project", "../churn.py")
    assert (code.path, set(code.files)) == ("churn.py", {"churn.py", "helpers.py"})


def test_only_known_packages_are_asked_for_and_the_users_own_choice_wins():
    wanted = packages({"xgboost", "insitu", "our_private_module"}, ["Scikit_Learn==1.7.2"])
    assert wanted == ["narwhals", "numpy", "pandas", "pyarrow", "pydantic", "xgboost", "Scikit_Learn==1.7.2"]


def test_a_shell_does_not_take_a_version_for_a_redirection():
    assert "--index-url 'x?a&b' 'numpy>=1.26'\n" in install_cells(["numpy"], "x?a&b")


def test_a_runtime_that_is_too_old_names_what_it_lacks_and_fails_only_a_required_task(duck, monkeypatch):
    requires = [
        ["sys", [3, 99], "python>=3.99"],
        ["numpy", [1, 9], "numpy>=1.9"],
        ["not_there", [], "absent"],
    ]
    (row,) = launch(monkeypatch, duck.connection, requires=requires).fetchall()
    assert row == ("not trained", "It cannot, because its Python runtime lacks python>=3.99, absent.")
    with pytest.raises(RuntimeError, match=r"lacks python>=3\.99"):
        launch(monkeypatch, duck.connection, requires=requires, required=True)


def test_code_that_was_changed_on_its_way_is_not_run(monkeypatch):
    digest = hashlib.sha256(insitu_archive().encode()).hexdigest()
    with pytest.raises(RuntimeError, match="its own code was changed"):
        launch(monkeypatch, None, archive=pack({"insitu/__init__.py": ""}), archive_digest=digest)
