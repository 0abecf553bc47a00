"""Reads one forecast's nodes, for `insitu status` and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from insitu.config.forecasts import Forecast
from insitu.forecasts.anomalies import latest_anomalies_sql
from insitu.forecasts.context import Context
from insitu.forecasts.periods import is_read
from insitu.forecasts.results import bound_columns
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target import Warehouse
from insitu.report.tables import Row, fetch_rows
from insitu.sql.query import group_by, select, where

# How many of the worst series are drawn, and how many of the largest.
_DRAWN = 6
_NEEDED = ("observed", "calendar", "series", "forecast", "anomalies", "history", "accuracy")


@dataclass
class ForecastTables:
    """The tables of one forecast. Its rows hold the series columns as the texts key_1, key_2..."""

    warehouse: Warehouse
    project: Project
    name: str

    @property
    def config(self) -> Forecast:
        return self.project.config.forecasts[self.name]

    @cached_property
    def is_built(self) -> bool:
        return all(self.warehouse.exists(f"{self.name}__{kind}") for kind in _NEEDED)

    def relation(self, kind: str) -> str:
        return self.warehouse.relation(f"{self.name}__{kind}")

    @cached_property
    def built_at(self) -> datetime | None:
        """Returns when a forecast last changed, in UTC, or None if none has been made."""
        rows = self._rows("history", ["made_at"], "ORDER BY made_at DESC LIMIT 1") if self.is_built else []
        return rows[0]["made_at"].replace(tzinfo=None) if rows else None

    @cached_property
    def _context(self) -> Context:
        dialect = self.warehouse.dialect
        return Context(
            self.config,
            dialect,
            input=self.warehouse.relation,
            table=self.relation,
            now=dialect("present"),
            started_at=dialect("now_utc"),
        )

    def label(self, row: Row) -> str:
        """Returns the name of a row's series."""
        named = (f"{name} {row[f'key_{n}']}" for n, name in enumerate(self.config.series, 1))
        return ", ".join(named) or self.config.value or self.name

    def _rows(self, kind: str, columns: Sequence[str], *clauses: str) -> list[Row]:
        return fetch_rows(self.warehouse, select(columns, f"FROM {self._context.table(kind)} AS a", *clauses))

    @property
    def _keys(self) -> list[str]:
        texts = (self.warehouse.dialect("to_text", f"a.{key}") for key in self._context.keys)
        return [f"{text} AS key_{n}" for n, text in enumerate(texts, 1)]

    @cached_property
    def series(self) -> dict[str | None, int]:
        """Returns how many series are left out for each reason. Those that are forecast are under None."""
        rows = self._rows("series", ["reason", "COUNT(*) AS found"], "GROUP BY reason ORDER BY 2 DESC, 1")
        return {row["reason"]: row["found"] for row in rows}

    @cached_property
    def rows_without_time(self) -> int:
        return int(self._rows("series", ["SUM(rows_without_time) AS found"])[0]["found"] or 0)

    @cached_property
    def span(self) -> Row:
        """Returns the forecast's `first_at` and `last_at` period, and the `due_at` that should be first."""
        time = self._context.time
        (made,) = self._rows("forecast", [f"MIN({time}) AS first_at", f"MAX({time}) AS last_at"])
        return made | self._rows("calendar", ["MIN(_time) AS due_at"], "WHERE _step > 0")[0]

    @cached_property
    def unread_rows(self) -> int:
        """Returns how many more rows the input has now than the last build read."""
        if self.warehouse.node(self.config.input).is_ephemeral:
            return 0
        counting = select(
            ["COUNT(*) AS found"],
            f"FROM {self._context.input(self.config.input)}",
            where(is_read(self._context)),
        )
        read = self._rows("observed", ["SUM(_row_count) AS found"])[0]["found"] or 0
        return int(fetch_rows(self.warehouse, counting)[0]["found"] - read)

    @cached_property
    def accuracy(self) -> list[Row]:
        """Returns the errors and coverage of all series together, by source and step."""
        measures = ["mae", "naive_mae", *(f"coverage_{level}" for level in self.config.intervals)]
        columns = [
            f"SUM(periods * {name}) / SUM(CASE WHEN {name} IS NOT NULL THEN periods END) AS mean_{name}"
            for name in measures
        ]
        order = "GROUP BY source, step ORDER BY source, step"
        return self._rows("accuracy", ["source", "step", "SUM(periods) AS found", *columns], order)

    def latest_anomalies(self, columns: Sequence[str], *clauses: str) -> list[Row]:
        """Returns these columns of the anomalies that the dbt test looks at."""
        return fetch_rows(self.warehouse, latest_anomalies_sql(self._context, columns, *clauses))

    @cached_property
    def anomaly_count(self) -> int:
        return int(self.latest_anomalies(["COUNT(*) AS found"])[0]["found"])

    @cached_property
    def anomalies(self) -> list[Row]:
        """Returns the largest of the latest anomalies."""
        columns = [*self._keys, "c._time AS moment", "actual", "expected", "lower_bound", "upper_bound"]
        return self.latest_anomalies(columns, "ORDER BY ABS(actual - expected) DESC LIMIT 20")

    @cached_property
    def worst(self) -> list[Row]:
        """Returns the series with the most error beyond the seasonal naive forecast's, if any has some."""
        excess = "SUM(periods * (mae - naive_mae))"
        return self._rows(
            "accuracy",
            [*self._keys, f"{excess} AS excess", "SUM(periods * naive_mae) AS naive_error"],
            group_by(self._context.keys),
            f"HAVING {excess} > {self.rounding!r} * SUM(periods) ORDER BY excess DESC LIMIT {_DRAWN}",
        )

    @cached_property
    def largest(self) -> list[Row]:
        columns = [*self._keys, "SUM(ABS(forecast)) AS amount"]
        return self._rows(
            "forecast", columns, group_by(self._context.keys), f"ORDER BY amount DESC LIMIT {_DRAWN}"
        )

    @property
    def rounding(self) -> float:
        """Returns an error so small that it is only the rounding of an exact forecast."""
        return 1e-12 * max((row["amount"] or 0.0 for row in self.largest), default=0.0)

    def past_and_future(self, series: Row, periods: int) -> tuple[list[Row], list[Row]]:
        """Returns a series' last periods and its forecast, each in order."""
        context, dialect = self._context, self.warehouse.dialect
        same = where(
            *(
                f"{dialect('to_text', key)} = {dialect.text(series[f'key_{n}'])}"
                for n, key in enumerate(context.keys, 1)
            )
        )
        moment, order = f"{context.time} AS moment", f"ORDER BY {context.time}"
        past = self._rows(
            "anomalies", [moment, "actual", "is_anomaly"], same, f"{order} DESC LIMIT {periods}"
        )
        bounds = bound_columns(context)
        return past[::-1], self._rows("forecast", [moment, "forecast", *bounds], same, order)
