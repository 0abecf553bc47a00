"""examples/walmart, as its README runs it."""

import json
import shutil
from pathlib import Path

import pytest

from tests.registry.test_lifecycle import served, versions

EXAMPLE = Path(__file__).parents[2] / "examples" / "walmart"


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.extended("postgres")
def test_the_example(engine, project, shared_data):
    project.add_target("prod", engine)
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("profiles.yml"))
    project.write("profiles.yml", json.dumps({"walmart": {"target": "dev", "outputs": project.outputs}}))
    shutil.copy(shared_data / "walmart/Walmart_sales.csv", project.path / "seeds/walmart_sales.csv")
    project.insitu("generate")
    if engine.name == "postgres":
        project.dbt("build", "-s", "+store_history")
        project.insitu("train", "sales")
    project.dbt("build", *["--exclude", "walmart_sales"] * (engine.name == "postgres"))
    (first,) = served(project)
    assert project.table("sales__predictions").num_rows == 45 * 8
    assert project.table("store_sales__forecast").num_rows == 45 * 8

    project.write("insitu.yml", project.read("insitu.yml").replace(":build", ":seasonal"))
    project.insitu("train", "sales")
    plain, seasonal = json.loads(project.insitu("compare", "sales", "--json").stdout)["versions"]
    assert seasonal["metrics"]["rmse"] < plain["metrics"]["rmse"] and plain["metrics"]["r2"] > 0.9

    project.insitu("promote", "sales", "newest")
    project.insitu("copy", "sales", "--to", "prod")
    project.insitu("rollback", "sales")
    project.dbt("build", "-s", "sales__predictions")
    project.dbt("build", "-s", "+sales__predictions", "--target", "prod", "--indirect-selection", "empty")
    assert (served(project), served(project, target="prod")) == ({first}, {seasonal["version"]})
    assert [row["origin"] for row in versions(project, "--target", "prod")] == ["copied"]
