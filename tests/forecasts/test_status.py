"""What `insitu status` and the report say of a forecast."""

import json

import pandas as pd
import pytest

from tests.forecasts.test_dbt import configure, orders


def findings(project):
    result = project.insitu("status", "--json", check=False)
    (forecast,) = json.loads(result.stdout)
    return result.exit_code, {check["check"]: check for check in forecast["checks"]}


@pytest.mark.engines("duckdb", "postgres")
def test_status_and_the_report_follow_the_forecast(project):
    project.load("orders", orders(48))
    configure(project, horizon=6)
    assert findings(project)[1]["forecast"]["headline"] == "Not built"
    project.dbt("run")
    code, found = findings(project)
    assert code == 0 and found["forecast"]["detail"] == "From Jan 2022 to Jun 2022."
    assert "in the backtest" in found["accuracy"]["detail"]

    # The next half year repeats the last exactly, so the seasonal naive forecast wins, but for one spike.
    again = orders(48).groupby("Store Name").nth(list(range(36, 42)))
    again["month"] = [month.replace(year=2022) for month in again.month]
    again.iloc[-1, -1] *= 1.15
    nameless = orders(1).iloc[:1].assign(**{"Store Name": None})
    project.load("orders", pd.concat([orders(48), again, nameless]))
    assert "orders has gained 13 rows" in findings(project)[1]["forecast"]["detail"]
    project.dbt("run")
    code, found = findings(project)
    assert code == 3 and "worse than the seasonal naive" in found["accuracy"]["headline"]
    assert "12 periods in the forecasts made" in found["accuracy"]["detail"]
    assert "1 because its Store Name is missing" in found["series"]["detail"]
    assert found["anomalies"]["detail"] == "Largest: Store Name {{ south }}."

    project.insitu("report", "sales")
    page = project.read("target/insitu_report.html")
    assert page.count("<svg") == 2 and "Latest anomalies" in page and "worse than naive" in page
    assert "2 of 2 series" in page

    # The rows stay as many, so only dbt's own results can tell.
    project.write(
        "models/insitu/sales/sales__fit.sql", "SELECT no_such_column FROM {{ ref('sales__seasons') }}"
    )
    project.dbt("run", "--select", "sales__fit+", check=False)
    code, found = findings(project)
    assert code == 4 and "sales__fit failed" in found["forecast"]["detail"]
