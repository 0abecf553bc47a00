"""What the page shows of a forecast."""

from typing import Any

from insitu.report.charts import Band, Chart, with_bands
from insitu.report.finding import worst
from insitu.report.forecast_tables import ForecastTables
from insitu.report.forecast_verdict import forecast_findings
from insitu.report.tables import Row
from insitu.report.wording import moment, percent

_MOST_PERIODS = 400


def forecast_section(tables: ForecastTables) -> dict[str, Any]:
    found = forecast_findings(tables)
    section = {"name": tables.name, "tables": tables, "findings": found}
    charts = _charts(tables) if tables.is_built and tables.span["first_at"] else []
    return section | {"status": worst([finding.status for finding in found]), "charts": charts}


def _charts(tables: ForecastTables) -> list[tuple[Chart, str]]:
    """Returns a chart and a note for each of the worst series, and then for each of the largest."""
    chosen: dict[str, tuple[Row, str]] = {}
    for row in tables.worst:
        share = percent(row["excess"] / row["naive_error"]) if row["naive_error"] else ""
        chosen[tables.label(row)] = row, f"{share} worse than naive"
    for row in tables.largest:
        chosen.setdefault(tables.label(row), (row, "among the largest" * bool(tables.config.series)))
    return [(_chart(tables, title, row), note) for title, (row, note) in chosen.items()]


def _chart(tables: ForecastTables, title: str, series: Row) -> Chart:
    config = tables.config
    shown = min(max(5 * config.horizon, 2 * config.method.cycle, 20), max(_MOST_PERIODS, config.horizon))
    past, future = tables.past_and_future(series, shown)
    bands = [
        Band(*([row[f"{side}_{level}"] for row in future] for side in ("lower", "upper")))
        for level in config.intervals
    ]
    return with_bands(
        title,
        [moment(row["moment"], config.period) for row in (*past, *future)],
        actual=[float("nan") if row["actual"] is None else row["actual"] for row in past],
        marked=[position for position, row in enumerate(past) if row["is_anomaly"]],
        forecast=[row["forecast"] for row in future],
        bands=bands,
    )
