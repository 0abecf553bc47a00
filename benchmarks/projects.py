"""What the benchmarks of commands share. dbt and DuckDB run in this process, so their CPU time is in ours."""

import tempfile
import time
from pathlib import Path

import psutil

from tests.harness import ENGINES
from tests.harness.dbt_project import DbtProject


def new_project(cleanup, engine="duckdb"):
    """Returns an empty dbt project. DuckDB gets one thread."""
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    project = DbtProject(folder, ENGINES[engine](cleanup))
    if engine == "duckdb":
        project.add_output("dev", project.outputs["dev"] | {"settings": {"threads": 1}})
    return project


def server_seconds(engine):
    """Returns the CPU seconds so far of this process, its children, and the engine's server."""
    roots = [psutil.Process()]
    if (pid_file := engine.folder / "data" / "postmaster.pid").exists():
        roots.append(psutil.Process(int(pid_file.read_text().split()[0])))
    processes = [each for root in roots for each in (root, *root.children(recursive=True))]
    # A process that has ended is counted with its parent.
    return sum(sum((each.as_dict(["cpu_times"])["cpu_times"] or ())[:4]) for each in processes)


def cpu_seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start
