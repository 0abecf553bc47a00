"""What training on each hosted platform is held to."""

import numpy as np
from sklearn.linear_model import LinearRegression

from tests.registry.shop import ESTIMATORS, configure, sales, stock

SCORING = ["--select", "+sales__predictions"]


def write_sales(project, train="", model=""):
    """The estimator's file imports another of the project's, which must go along with it."""
    stock(project)
    project.write("ml/shared/steps.py", ESTIMATORS)
    project.write("ml/sales.py", "from shared.steps import better as build")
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
