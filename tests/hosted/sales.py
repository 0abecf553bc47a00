"""What training on each hosted platform is held to."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from tests.registry.shop import ESTIMATORS, configure, sales, stock

SCORING = ["--select", "+sales__predictions"]


# A stored estimator names this class, so a worker needs the project's code to load it.
OWN_CLASS = """\
from shared.steps import LinearRegression, columns, make_pipeline

class Own(LinearRegression):
    pass

def build():
    return make_pipeline(columns("price", "visits"), Own())
"""
# It takes no sample of the rows, so their order does not matter.
BOOSTED = """\
from sklearn.ensemble import GradientBoostingRegressor
from shared.steps import columns, make_pipeline

def build():
    trees = GradientBoostingRegressor(n_estimators=5, random_state=0)
    return make_pipeline(columns("price", "visits"), trees)
"""


def write_sales(project, train="", model="", code="from shared.steps import better as build"):
    """The estimator's file imports another of the project's, which must go along with it."""
    stock(project)
    project.write("ml/shared/steps.py", ESTIMATORS)
    project.write("ml/sales.py", code)
    configure(project, f"holdout: {{time: week, since: 50}}\n{train}", model)
    return project


def assert_scores_as_the_library_does(project):
    """The model is linear, so least squares on the same rows is an independent answer."""

    def terms(rows):
        return np.column_stack([rows.price, rows.visits, rows.store % 3 == 1, rows.store % 3 == 2])

    fitted_on = sales()  # The split is by time, so the served model is refitted on every row.
    expected = (
        LinearRegression().fit(terms(fitted_on), fitted_on.weekly_sales).predict(terms(sales(4, seed=1)))
    )
    found = project.query("SELECT prediction FROM {schema}.sales__predictions ORDER BY store, week")
    np.testing.assert_allclose(found.column(0), expected, rtol=1e-9)


def assert_native_scores_as_the_library_does(project, train=""):
    """The second build uses the stored answers again, and scores the new weeks."""
    nodes = write_sales(project, train, "runtime: native", BOOSTED).dbt("build", *SCORING).nodes
    assert (nodes["sales__computed"].message, nodes["sales__parity"].status) == ("COMPUTED", "pass")
    project.load("store_weeks", rows := pd.concat([sales(4, seed=1), sales(6, seed=3).query("week > 4")]))
    assert "has no answer in" in project.dbt("run", "--select", "sales__predictions", check=False).log
    project.dbt("run", *SCORING)
    code = {}
    exec(ESTIMATORS + BOOSTED.replace("from shared", "# "), code)
    expected = code["build"]().fit(sales(), sales().weekly_sales).predict(rows.sort_values(["store", "week"]))
    found = project.query("SELECT prediction FROM {schema}.sales__predictions ORDER BY store, week")
    np.testing.assert_allclose(found.column(0), expected, rtol=1e-9)
