"""Fixtures for the whole suite: real engines, dbt projects on them, and the shared data sets."""

import gc
import os
import signal
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest
from dbt_common.tests import enable_test_caching
from hypothesis import HealthCheck, is_hypothesis_test, settings

from tests.harness import CI_ENGINES, ENGINES, unavailable
from tests.harness.dbt_project import DbtProject

FAST_CASES = 2

os.environ.update(
    DO_NOT_TRACK="1",
    DBT_SEND_ANONYMOUS_USAGE_STATS="false",
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true",
    SQLMESH__DISABLE_ANONYMIZED_ANALYTICS="true",
)
os.environ.setdefault("OMP_NUM_THREADS", "1")

# dbt then parses the text of each macro once in a process, and not once for each project.
enable_test_caching()
# dbt makes objects by the million, and the default threshold has the collector walk them too often.
gc.set_threshold(50_000, 20, 20)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.differing_executors],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--engines",
        default=",".join(CI_ENGINES),
        help=f"engines to run on, with commas between, out of {', '.join(ENGINES)} (default: %(default)s)",
    )
    parser.addoption(
        "--fast", action="store_true", help=f"run {FAST_CASES} cases of each quick test, and no dbt"
    )
    parser.addoption("--extended", action="store_true", help="also run the tests that are marked extended")
    parser.addoption("--hosted", action="store_true", help="run the tests that need the hosted dbt adapters")


def pytest_configure(config):
    # A terminated run then stops its servers, as an interrupted one does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    config.addinivalue_line(
        "markers", "hosted: needs the hosted warehouses' dbt adapters; runs with --hosted"
    )
    config.addinivalue_line(
        "markers", "engines(*names): run a test that takes `engine` on these engines only"
    )
    config.addinivalue_line("markers", "slow: takes many seconds without dbt; left out by --fast")
    config.addinivalue_line(
        "markers", "extended(*engines): too long for every run, on these engines or all; runs with --extended"
    )
    if unknown := set(_selected(config)) - set(ENGINES):
        raise pytest.UsageError(f"--engines takes {', '.join(ENGINES)}, not {', '.join(sorted(unknown))}")


def _selected(config):
    return config.getoption("--engines").split(",")


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        # Every test gets the same list, so that pytest runs a module engine by engine.
        metafunc.parametrize("engine", list(ENGINES), indirect=True, scope="module")


def _is_slow(item):
    """Whether a test runs dbt, reads the shared data, draws many examples or is marked slow."""
    return (
        item.path.parent.name in ("dbt_versions", "life_cycle", "onboarding")
        or {"new_project", "shared_data"} & set(item.fixturenames)
        or is_hypothesis_test(item.function)
        or item.get_closest_marker("slow")
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def wanted(item):
        if item.get_closest_marker("hosted") and not config.getoption("--hosted"):
            return False
        if config.getoption("--fast") and _is_slow(item):
            return False
        name = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
        if not config.getoption("--extended") and any(
            not marker.args or name in marker.args for marker in item.iter_markers("extended")
        ):
            return False
        allowed = [_selected(config), *(marker.args for marker in item.iter_markers("engines"))]
        return name is None or all(name in names for names in allowed)

    kept, cases = [], Counter()
    for item in filter(wanted, items):
        cases[item.function] += 1
        if cases[item.function] <= FAST_CASES or not config.getoption("--fast"):
            kept.append(item)
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


@pytest.fixture(scope="session", autouse=True)
def quick_dbt_start():
    """Each dbt run inspects the whole stack to word a warning, which takes seconds in an xdist worker."""
    with patch("dbt_common.behavior_flags.BehaviorFlagRendered._default_source", return_value="dbt"):
        yield


@pytest.fixture(scope="session")
def start_engine(request):
    """`start_engine(name)` gives that engine, started at most once in a process."""
    running = {}
    with ExitStack() as cleanup:

        def start(name):
            if name not in _selected(request.config):
                pytest.skip(f"{name} is not in --engines")
            if name not in running:
                running[name] = ENGINES[name](cleanup)
            return running[name]

        yield start


@pytest.fixture(scope="module")
def engine(request, start_engine):
    return start_engine(request.param)


@pytest.fixture(scope="session")
def duck():
    """DuckDB, whatever `--engines` says, for tests that need just some engine."""
    with ExitStack() as cleanup:
        yield ENGINES["duckdb"](cleanup)


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    """`new_project(engine)` gives an empty dbt project in a fresh schema, for fixtures of any scope."""
    return lambda engine: DbtProject(tmp_path_factory.mktemp("project"), engine)


@pytest.fixture
def project(engine, new_project):
    return new_project(engine)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        unavailable(f"the data sets are not in {folder}")
    return folder
