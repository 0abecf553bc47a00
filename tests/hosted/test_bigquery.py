"""The real dbt-bigquery against bqemulator. The service is never reached."""

from unittest.mock import patch

import pytest

from insitu.demo.story import LAUNCH_DAY
from tests.harness.bare_python import BarePython
from tests.harness.bigquery_emulator import PROJECT
from tests.hosted.demo import as_of, live_the_demo, write_demo
from tests.hosted.sales import SCORING, assert_scores_as_the_library_does, write_sales

pytestmark = pytest.mark.hosted

FOR_PYTHON = {"gcs_bucket": "none", "compute_region": "none"}
# BigFrames itself calls services that the emulator lacks. This stands in for what the script uses of it.
BIGFRAMES = """
import sys
from unittest.mock import MagicMock
from google.auth.credentials import AnonymousCredentials
from google.cloud.bigquery import Client

def stored_by(query):
    store = lambda table, **_: client.query(f"CREATE TABLE `{{table}}` AS {{query}}").result()
    return MagicMock(to_gbq=store)

client = Client({project!r}, AnonymousCredentials(), client_options={{"api_endpoint": {endpoint!r}}})
sys.modules["bigframes"] = sys.modules["bigframes.pandas"] = bigframes = MagicMock()
session = bigframes.pandas.get_global_session()
session.bqclient, session.read_gbq_query = client, stored_by
as_query = "SELECT %(outcome)r AS outcome, %(message)r AS message"
session.read_arrow = lambda row: stored_by(as_query % row.to_pylist()[0])
"""


@pytest.fixture
def project(bigquery, new_project):
    return new_project(bigquery)


def submitting_to(bigquery, installs):
    """Runs what dbt would submit in a new environment. Only if it `installs` does that get the packages."""

    def submit(adapter, model, script):
        packages = ["google-cloud-bigquery", *(model["config"]["packages"] if installs else [])]
        start = BIGFRAMES.format(project=PROJECT, endpoint=bigquery.endpoint)
        BarePython(bigquery.folder).run(start + script, packages)
        return adapter.generate_python_submission_response(None)

    return patch("dbt.adapters.bigquery.BigQueryAdapter.submit_python_job", submit)


def test_the_demo(project, duck, new_project):
    run = write_demo(project).dbt("run", "--select", "+churn__versions", *as_of(LAUNCH_DAY))
    assert "the target has no `gcs_bucket`. Run `insitu train churn`" in run.log
    project.insitu("train", "churn")
    live_the_demo(project, new_project(duck), built=["+listener_features"])


def test_dataprocs_default_runtime_is_not_started(project, bigquery):
    project.add_output("dev", project.outputs["dev"] | FOR_PYTHON)
    with patch("dbt.adapters.bigquery.BigQueryAdapter.submit_python_job") as submit:
        assert "has no `submission_method`" in write_sales(project).dbt("run", "-s", "+sales__versions").log
    submit.assert_not_called()


def test_a_runtime_trains_once_it_has_the_packages_and_until_then_names_them(project, bigquery):
    project.add_output("dev", project.outputs["dev"] | FOR_PYTHON)
    write_sales(project, "config: {submission_method: bigframes}")
    with submitting_to(bigquery, installs=False):
        run = project.dbt("run", "--select", "+sales__versions")
    assert run.nodes["sales__training"].message == "NOT TRAINED" and "lacks narwhals>=" in run.log
    with submitting_to(bigquery, installs=True):
        assert project.dbt("run", *SCORING).nodes["sales__training"].message == "TRAINED"
    assert_scores_as_the_library_does(project)
