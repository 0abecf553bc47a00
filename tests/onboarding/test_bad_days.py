"""When the machine or the data lets a command down: a clear message, a failing exit, nothing half-written."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import duckdb
import pytest

from insitu.integrations.dbt.target import connect
from insitu.integrations.dbt.target.run_dbt import run_dbt
from tests.onboarding.pages import contents, insitu, query
from tests.project.shop import customers

INIT = ["init", "rows.csv", "--key", "id", "--label", "churned"]
STATE = "select *, (select count(*) from churned__versions) from churned__predictions order by id"
WAITS_IN_FIT = """
import pathlib, time
from sklearn.dummy import DummyClassifier

class Slow(DummyClassifier):
    def fit(self, X, y):
        pathlib.Path("fitting").touch()
        time.sleep(600)

def build():
    return Slow()
"""

# Permissions do not bind root until it gives up these two rights.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


def limit_files():
    os.environ |= {"DBT_LOG_LEVEL_FILE": "none"}
    resource.setrlimit(resource.RLIMIT_FSIZE, (8_000, 8_000))


@contextmanager
def read_only(folder):
    folder.chmod(0o555)
    try:
        yield
    finally:
        folder.chmod(0o755)


@contextmanager
def ctrl_c_soon():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    press = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    press.start()
    try:
        yield
    finally:
        press.cancel()
        signal.signal(signal.SIGINT, previous)


def start(folder, *arguments, before=None):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job inherits it as ignored.
        if before:
            before()

    command = [*AS_A_USER, sys.executable, "-B", "-m", "insitu", *arguments]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=prepare
    )


def assert_failed(process, message, code=1):
    printed = process.communicate(timeout=300)[1]
    assert process.returncode == code and message in printed and "Traceback" not in printed, printed


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    customers().to_csv(folder / "rows.csv", index=False)
    insitu(folder, *INIT)
    with chdir(folder):
        run_dbt(["run", "--select", "+churned__predictions"], echo=False).check()
    return folder


@pytest.fixture
def copy(built, tmp_path):
    """A built project, whose versions and predictions must outlast the test."""
    folder = shutil.copytree(built, tmp_path / "copy")
    yield folder
    assert query(folder, STATE) == query(built, STATE)


@pytest.mark.parametrize("arguments", [INIT, ["demo"]], ids=["init", "demo"])
def test_a_new_project_that_the_disk_refuses_leaves_nothing_behind(tmp_path, arguments):
    customers().to_csv(tmp_path / "rows.csv", index=False)
    before = contents(tmp_path)
    assert_failed(start(tmp_path, *arguments, before=limit_files), "File too large. Raise the limit")
    with read_only(tmp_path):
        assert_failed(start(tmp_path, *arguments), "Permission denied. Check the permissions")
    assert contents(tmp_path) == before


def test_one_read_only_folder_leaves_every_generated_file_as_it_was(copy):
    config = copy / "insitu.yml"
    config.write_text(config.read_text().replace("  churned:", "  leavers:"))
    before = contents(copy)
    with read_only(copy / "tests/insitu"):
        assert_failed(start(copy, "generate"), "Permission denied. Check the permissions")
    assert contents(copy) == before


def test_a_folder_that_dbt_cannot_write_to_is_named(copy):
    shutil.rmtree(copy / "target")
    with read_only(copy):
        assert_failed(start(copy, "status"), "target: Permission denied. Check the permissions")


def test_ctrl_c_stops_the_reading_of_a_large_file(tmp_path):
    rows = "select 0 as id, range % 2 as churned, 'a' as plan from range(20_000_000)"
    duckdb.connect().execute(f"set enable_progress_bar = false; copy ({rows}) to '{tmp_path}/rows.parquet'")
    before = contents(tmp_path)
    with ctrl_c_soon():
        result = insitu(tmp_path, "init", "rows.parquet", "--label", "churned")
    assert result.exit_code == 130 and "Interrupted" in result.stderr and contents(tmp_path) == before


@pytest.mark.engines("duckdb", "postgres")
def test_ctrl_c_cancels_a_query_and_undoes_its_transaction(engine, new_project):
    project = new_project(engine)
    project.load("customers", customers())
    endless = "SELECT MAX(MD5(CONCAT(a.id, b.id, c.id, d.id, e.id))) FROM {0} a, {0} b, {0} c, {0} d, {0} e"
    with connect(project.options) as warehouse:
        table = warehouse.relation("customers")
        with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
            warehouse.execute(f"DELETE FROM {table} WHERE id = 0", endless.format(table))
        with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
            warehouse.fetch(endless.format(table))
        assert warehouse.fetch(f"SELECT id FROM {table}").num_rows == 200


@pytest.mark.parametrize("arguments", [INIT, ["demo"]], ids=["init", "demo"])
def test_ctrl_c_between_two_files_of_a_new_project_leaves_neither(tmp_path, monkeypatch, arguments):
    customers().to_csv(tmp_path / "rows.csv", index=False)
    before, write = contents(tmp_path), Path.write_bytes

    def stop_part_way(path, content):
        if path.is_relative_to(tmp_path) and path.parent.name == "models":
            raise KeyboardInterrupt
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", stop_part_way)
    result = insitu(tmp_path, *arguments)
    assert result.exit_code == 130 and "Interrupted" in result.stderr and contents(tmp_path) == before


def with_estimator(project, source):
    config = project / "insitu.yml"
    config.write_text(config.read_text().replace("# estimator: ml/", "estimator: "))
    (project / "churned.py").write_text(source)
    assert insitu(project, "generate").exit_code == 0


def test_ctrl_c_during_training_adds_no_version(copy):
    with_estimator(copy, WAITS_IN_FIT)
    process = start(copy, "train", "churned")
    while not (copy / "fitting").exists() and process.poll() is None:
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert_failed(process, "Interrupted", 130)


def test_a_warehouse_that_cannot_grow_gains_no_version(copy):
    with_estimator(copy, "from sklearn.dummy import DummyClassifier as build")
    assert_failed(start(copy, "train", "churned", before=limit_files), "File too large")


def test_status_before_the_first_build_says_to_build(tmp_path):
    customers().to_csv(tmp_path / "rows.csv", index=False)
    insitu(tmp_path, *INIT)
    result = insitu(tmp_path, "status")
    assert result.exit_code == 4 and "No version. Run `dbt build`" in result.stdout


def test_a_locked_warehouse_is_named(copy):
    hold = "import duckdb; held = duckdb.connect('warehouse.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=copy, **pipes) as holder:
        holder.stdout.readline()
        results = [insitu(copy, *command) for command in (["train", "churned"], ["status"], ["report"])]
        holder.communicate(b"\n")
    for result in results:
        assert result.exit_code == 1 and "Another program has the DuckDB file open" in result.stderr


@pytest.mark.parametrize(
    ("rows", "message"),
    [(customers()[:0], "has no rows"), (customers().iloc[[0, 1, 2, 1]], "is not unique")],
    ids=["empty", "duplicate keys"],
)
def test_a_bad_export_stops_the_build_and_training(copy, rows, message):
    rows.to_csv(copy / "rows.csv", index=False)
    with chdir(copy):
        run = run_dbt(["run", "--select", "+churned__predictions"], echo=False)
    assert not run.success and message in run.log
    if rows.empty:
        result = insitu(copy, "train", "churned")
        assert result.exit_code == 1 and "no rows to train on" in result.stderr
