"""The data sets, each cut into histories and the periods that follow them."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd

_M3 = {"monthly": ("month", 18, 12), "quarterly": ("quarter", 8, 4), "yearly": ("year", 6, 1)}
_FREQUENCIES = {"hour": "h", "day": "D", "week": "W-MON", "month": "MS", "quarter": "QS", "year": "YS"}
NAMES = (*(f"m3_{name}" for name in _M3), "walmart", "retail", "flights_daily", "flights_hourly")


@dataclass(frozen=True)
class DataSet:
    """Every frame has the columns unique_id, ds and y, which the peers ask for."""

    name: str
    period: str
    horizon: int
    # The lag of the seasonal naive forecast that scales MASE, and the season that the peers are given.
    season: int
    # A history and the periods after it, for each origin.
    folds: list[tuple[pd.DataFrame, pd.DataFrame]]

    @property
    def frequency(self) -> str:
        return _FREQUENCIES[self.period]

    @property
    def settings(self) -> dict[str, object]:
        """Returns the forecast's entry in insitu.yml."""
        columns = {"series": "unique_id", "time": "ds", "value": "y"}
        return {"input": "history", **columns, "period": self.period, "horizon": self.horizon}


def load(name: str, folder: Path, *, tuning: bool = False) -> DataSet:
    """Returns one of NAMES. The method's constants were tuned on M3's odd series, which `tuning` selects."""
    if name.startswith("m3_"):
        return _m3(name, folder, tuning)
    if name == "walmart":
        sales = f"""SELECT Store, DATE_TRUNC('week', Date), Weekly_Sales
            FROM '{folder}/walmart/Walmart_sales.csv'"""
        return _rolling(name, _frame(sales), "week", horizon=8, season=52, origins=6, apart=8)
    if name == "retail":
        # A sample of the products that were on sale by June. The last day of the data is unfinished.
        sold = f"""WITH lines AS (FROM '{folder}/online_retail/lines.parquet' WHERE Quantity > 0)
            SELECT StockCode, CAST(InvoiceDate AS DATE), SUM(Quantity) FROM lines
            WHERE InvoiceDate < '2011-12-09' AND StockCode IN (
                SELECT StockCode FROM lines GROUP BY 1 HAVING MIN(InvoiceDate) < '2011-06-01'
                ORDER BY MD5(StockCode) LIMIT 300)
            GROUP BY ALL"""
        return _rolling(name, _frame(sold), "day", horizon=14, season=7, origins=4, apart=30)
    period = {"flights_daily": "day", "flights_hourly": "hour"}[name]
    flights = _frame(
        f"""SELECT origin, DATE_TRUNC('{period}', scheduled_at), COUNT(*)
        FROM '{folder}/flights/departures.parquet' GROUP BY ALL"""
    )
    if period == "day":
        return _rolling(name, flights, period, horizon=14, season=7, origins=16, apart=15)
    return _rolling(name, flights, period, horizon=48, season=24, origins=12, apart=24 * 23, kept=24 * 84)


def _frame(sql: str) -> pd.DataFrame:
    columns = "CAST(a AS VARCHAR) AS unique_id, CAST(b AS TIMESTAMP_NS) AS ds, CAST(c AS DOUBLE) AS y"
    return duckdb.sql(f"SELECT {columns} FROM ({sql}) AS t(a, b, c) ORDER BY ALL").df()


def _m3(name: str, folder: Path, tuning: bool) -> DataSet:
    frequency = name.removeprefix("m3_")
    rows = f"""SELECT series, day, value FROM '{folder}/m3/series.parquet'
        WHERE frequency = '{frequency}' AND CAST(series[2:] AS INTEGER) % 2 = {int(tuning)}"""
    return DataSet(
        name, *_M3[frequency], [(_frame(f"{rows} AND NOT is_test"), _frame(f"{rows} AND is_test"))]
    )


def _rolling(
    name: str,
    rows: pd.DataFrame,
    period: str,
    *,
    horizon: int,
    season: int,
    origins: int,
    apart: int,
    kept: int = 0,
) -> DataSet:
    """Fills each series with zeros from its first row on, and cuts it at evenly spaced origins."""
    times = pd.date_range(rows.ds.min(), rows.ds.max(), freq=_FREQUENCIES[period], name="ds")
    wide = rows.pivot(index="ds", columns="unique_id", values="y").reindex(times)
    filled = wide.fillna(0).where(wide.ffill().notna()).melt(ignore_index=False, value_name="y").dropna()
    filled = filled.reset_index()[["unique_id", "ds", "y"]]
    folds = []
    for end in sorted(len(times) - horizon - apart * back for back in range(origins)):
        history, future = times[max(0, end - kept) if kept else 0 : end], times[end : end + horizon]
        folds.append((filled[filled.ds.isin(history)], filled[filled.ds.isin(future)]))
    return DataSet(name, period, horizon, season, folds)
