"""examples/telco, on the real data."""

import hashlib
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "telco"


@pytest.mark.extended("spark")
def test_every_row_equals_scikit_learn_and_the_new_level_is_set_aside(project, shared_data):
    shutil.copytree(EXAMPLE / "models", project.path / "models", ignore=shutil.ignore_patterns("insitu"))
    shutil.copy(EXAMPLE / "insitu.yml", project.path)
    for name in ("serv", "bill", "demo", "chrn"):
        source = shared_data / "telco" / f"{name}.csv"
        if project.engine.name == "duckdb":
            project.write(f"seeds/{name}.csv", source.read_text())
        else:  # seeds go in row by row there
            project.load(name, pd.read_csv(source))
    project.dbt("build")
    customers = project.table("customers", "customer_id").to_pandas()
    pipeline = runpy.run_path(EXAMPLE / "ml" / "train.py")["train"](
        customers, project.path / "ml" / "churn.json"
    )

    project.insitu("generate")
    run = project.dbt("build", "--select", "customers+")

    held_out = [hashlib.md5(key.encode()).hexdigest()[0] in "cdef" for key in customers.customer_id]
    assert len(customers) == 7043 and (customers.split == "test").tolist() == held_out
    fiber, rest = (
        customers.query("internet_service == 'Fiber'"),
        customers.query("internet_service != 'Fiber'"),
    )
    scored, rejected = (
        project.table(f"churn__{name}", "customer_id") for name in ("predictions", "rejected")
    )
    assert scored["customer_id"].to_pylist() == rest.customer_id.tolist()
    assert scored["prediction"].to_pylist() == pipeline.predict(rest).tolist()
    np.testing.assert_allclose(scored["probability"], pipeline.predict_proba(rest)[:, 1], 1e-9, 1e-9)
    assert len(fiber) == run.nodes["churn__accepted_values"].failures == 48
    assert rejected["customer_id"].to_pylist() == fiber.customer_id.tolist()
    assert set(rejected["value"].to_pylist()) == {"Fiber"}
    assert run.statuses["churn__parity"] == "pass"
    assert project.table("churn__history").num_rows == len(rest)
