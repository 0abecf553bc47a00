"""The demo and every example build on dbt 2, twice, to the same tables as on dbt 1."""

import json
import runpy
import shutil
from contextlib import chdir
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from insitu.integrations.dbt.target.run_dbt import run_dbt
from tests.harness.dbt2 import on_dbt
from tests.onboarding.pages import insitu

EXAMPLES = Path(__file__).parents[2] / "examples"

# These say when and by which run a row was written. The hashes follow the last digit of each feature, in
# which the two releases of DuckDB may differ.
INCIDENTAL = r"_at$|^dbt_(valid_from|valid_to|scd_id|invocation_id)$|^run_id$"
INCIDENTAL += r"|^(input_hash|insitu_hash|champion_hash|data_fingerprint)$"
EVENT_TIMES = ("listened_at", "invoiced_at")


def dbt(*arguments):
    return run_dbt(arguments, echo=False).check()


def command(*arguments):
    result = insitu(Path.cwd(), *arguments)
    assert result.exit_code == 0, result.output


def tables():
    """Returns every table and view of this folder's database, sorted, with versions by their number."""
    (file,) = Path.cwd().glob("*.duckdb")
    # A training node's own table exists only where dbt trained. Artifacts are compared by their scores.
    listed = "FROM information_schema.tables WHERE NOT regexp_matches(table_name, '__(training|artifacts)$')"
    kept = f"COLUMNS(lambda c: NOT regexp_matches(c, '{INCIDENTAL}') OR c IN {EVENT_TIMES})"
    with duckdb.connect(file) as connection:
        names = connection.sql(f"SELECT table_schema || '.' || table_name {listed}").fetchall()
        found = {name: connection.sql(f"SELECT {kept} FROM {name}").df() for (name,) in names}
        stand_ins = dict(_before_refits(connection, [name for name in found if name.endswith("__versions")]))
    # A figure's interval depends on the order of the rows, which follows their features' last digits.
    for name in [name for name in found if name.endswith("__metrics")]:
        found[name] = found[name][~found[name].metric.str.endswith((".low", ".high"))]
    registries = [rows for name, rows in found.items() if name.endswith("__versions")]
    numbers = {row.version: f"v{row.version_number}" for rows in registries for row in rows.itertuples()}
    numbers |= {measured: f"{numbers[version]} before its refit" for measured, version in stand_ins.items()}
    # dbt 2 folds the names of a seed's columns to lower case.
    return {name: _sorted(rows.rename(columns=str.lower).replace(numbers)) for name, rows in found.items()}


def _before_refits(connection, registries):
    """Yields the name of each model from before a refit, which has no number, with that of its version."""
    for name in registries:
        artifacts = name.removesuffix("versions") + "artifacts"
        manifests = f"{artifacts} WHERE artifact = 'fitted_rows' AND chunk_number = 0"
        for version, content in connection.sql(f"SELECT version, content FROM {manifests}").fetchall():
            if measured := json.loads(content).get("measured_version"):
                yield measured, version


def _sorted(rows):
    floats = list(rows.select_dtypes("float"))
    order = rows.round(dict.fromkeys(floats, 6)).sort_values([*rows.columns.drop(floats), *floats]).index
    return rows.loc[order].reset_index(drop=True)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, rows in expected.items():
        # dbt 2 gives a seed's whole numbers 64 bits, and dbt 1 gives them 32.
        pd.testing.assert_frame_equal(found[name], rows, check_dtype=False, rtol=1e-9, atol=1e-9, obj=name)


def assert_same_after_another_build(expected, comparable=dict):
    first = tables()
    assert_same(comparable(first), comparable(expected))
    dbt("build")
    assert_same(tables(), first)


def without_ranks(found):
    """The demo's Weibull fit has other last digits in each release of DuckDB, which reorder near ties."""
    found = {
        name: rows.drop(columns=["auc", "standard_error"], errors="ignore") for name, rows in found.items()
    }
    metrics = found["main.churn__metrics"]
    return found | {"main.churn__metrics": metrics[~metrics.metric.str.match("auc|average_precision")]}


def census(data):
    """Every twentieth resident, since the rows are not what is under test."""
    Path("data").mkdir()
    for file in (data / "census_employment").glob("*.pq"):
        duckdb.sql(f"FROM read_parquet('{file}') WHERE id % 20 = 0").write_parquet(f"data/{file.name}")
    return "employed"


def retail(data):
    lines = data / "online_retail" / "lines.parquet"
    duckdb.sql(f"FROM '{lines}' WHERE CAST(CustomerID AS INTEGER) % 10 = 0").write_parquet("lines.parquet")
    return "churn"


def walmart(data):
    shutil.copy(data / "walmart/Walmart_sales.csv", "seeds/walmart_sales.csv")
    return "sales"


def telco(data):
    for name in ("serv", "bill", "demo", "chrn"):
        shutil.copy(data / "telco" / f"{name}.csv", "seeds")
    dbt("build")
    runpy.run_path("ml/train.py", run_name="__main__")


PREPARE = (census, retail, telco, walmart)


def test_every_example_is_listed():
    assert {folder.name for folder in EXAMPLES.iterdir()} == {example.__name__ for example in PREPARE}


@pytest.mark.parametrize("prepare", PREPARE)
def test_an_example(prepare, shared_data, tmp_path):
    left = shutil.ignore_patterns("target", "logs", "insitu", "*.duckdb")
    first, second = (
        shutil.copytree(EXAMPLES / prepare.__name__, tmp_path / name, ignore=left) for name in "12"
    )
    with chdir(first), on_dbt(1):
        prepare(shared_data)
        command("generate")
        dbt("build")
        expected = tables()
    with chdir(second), on_dbt(2):
        trained = prepare(shared_data)
        command("generate")
        if trained:
            dbt("build", "--select", f"+{trained}__training")
            command("train", trained)
        dbt("build")
        assert_same_after_another_build(expected)


def test_the_demo(tmp_path):
    with chdir(tmp_path):
        for major in (1, 2):
            with on_dbt(major):
                command("demo", major)
    with chdir(tmp_path / "1"):
        expected = tables()
    with chdir(tmp_path / "2"), on_dbt(2):
        assert_same_after_another_build(expected, without_ranks)
