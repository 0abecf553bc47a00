"""Drift over more columns than one scan counts. The data is synthetic.

format_slices.json holds a DuckDB registry as it was first stored with slices. Its model knows `flags`.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.harness.dbt2 import on_dbt
from tests.registry.test_format import restore


def flags(rows):
    """Column n is 1 in the first 10 + n rows, so no two have the same histogram."""
    return pd.DataFrame({f"c{n}": 1.0 * (np.arange(rows) < 10 + n) for n in range(27)})


@pytest.mark.parametrize("major", [1, pytest.param(2, marks=pytest.mark.extended)])
def test_a_stored_plan_counts_every_column_of_every_slice_once(duck, new_project, major):
    project, rows = new_project(duck), flags(50)
    project.load("people", rows.reset_index(names="id"))
    project.write("insitu.yml", "models: {wide: {key: id, input: people}}")
    project.insitu("generate")
    stored = json.loads(Path(__file__).with_name("format_slices.json").read_text())
    restore(project.engine, stored, lambda name: f"{project.schema}.wide__{name}")
    with on_dbt(major):
        project.dbt("run", "--select", "+wide__histograms")
    found = project.query(
        "SELECT column_name, row_count FROM {schema}.wide__histograms "
        "WHERE column_role = 'input' AND row_count > 0 ORDER BY column_number, bin"
    )
    expected = [(name, count) for name in rows for count in rows[name].value_counts().sort_index()]
    assert [tuple(row.values()) for row in found.to_pylist()] == expected
