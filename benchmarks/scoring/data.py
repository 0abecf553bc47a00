"""Real data sets, and synthetic enlargements of them."""

from functools import cache, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from insitu.names import snake_case

DATA = Path(__file__).parents[3] / "shared" / "data"

# No choice in the compiler was made by timing these.
HELD_OUT = ("bank", "census", "flights", "ames", "walmart", "retail", "titanic")


@cache
def training_data(name):
    """Features and target, without gaps and with plain names, since orbital takes nothing else."""
    frame, target = _READERS[name]()
    frame = frame.rename(columns=lambda column: f"f_{snake_case(column)}" if column != target else column)
    frame = frame.dropna().reset_index(drop=True)
    features = frame.drop(columns=target)
    numeric = features.select_dtypes("number").columns
    features = features.astype({name: float if name in numeric else str for name in features.columns})
    labels = frame[target]
    return features, labels if labels.dtype == float else pd.factorize(labels, sort=True)[0]


def enlarged(features, rows):
    """Rows drawn again: numbers move by a tenth of their spread, and one level in ten is redrawn."""
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(features), size=rows)
    columns = {"id": np.arange(rows)}
    for name, column in features.items():
        if column.dtype == float:
            columns[name] = column.to_numpy()[drawn] + rng.normal(0, column.std() / 10, rows)
        else:
            other = np.where(rng.random(rows) < 0.1, rng.integers(len(features), size=rows), drawn)
            columns[name] = pa.array(column.tolist()).take(other)
    return pa.table(columns)


def _telco():
    tables = (pd.read_csv(DATA / "telco" / f"{name}.csv") for name in ("serv", "bill", "demo", "chrn"))
    return reduce(pd.merge, tables).drop(columns=["customer_id", "dt_renewal"]), "churn"


def _california(target):
    return pd.read_csv(DATA / "california_housing" / "housing.csv"), target


def _census():
    frame = pd.read_parquet(DATA / "census_employment" / "employment_MA_reference.pq").head(20_000)
    return frame.drop(columns=["id", "year", "prediction", "predicted_probability"]), "employed"


def _calendar(times):
    return {"month": times.dt.month, "weekday": times.dt.weekday, "hour": times.dt.hour}


def _flights():
    frame = pd.read_parquet(DATA / "flights" / "departures.parquet").sample(30_000, random_state=0)
    return frame[["origin", "carrier"]].assign(
        **_calendar(frame.scheduled_at), late=frame.dep_delay > 15
    ), "late"


def _ames():
    frame = pd.read_csv(DATA / "ames" / "housing.csv", index_col=0).drop(columns=["Order", "PID"])
    return frame.loc[:, frame.isna().mean() < 0.01].astype({"SalePrice": float}), "SalePrice"


def _walmart():
    frame = pd.read_csv(DATA / "walmart" / "Walmart_sales.csv")
    return frame.assign(Date=pd.to_datetime(frame.Date, dayfirst=True).dt.dayofyear), "Weekly_Sales"


def _retail():
    frame = pd.read_parquet(DATA / "online_retail" / "lines.parquet").sample(30_000, random_state=0)
    return frame[["UnitPrice", "Country"]].assign(
        **_calendar(frame.InvoiceDate), bulk=frame.Quantity >= 12
    ), "bulk"


def _titanic():
    frame = pd.read_csv(DATA / "titanic" / "train.csv")
    return frame.drop(columns=["PassengerId", "Name", "Ticket", "Cabin"]), "Survived"


_READERS = {
    "telco": _telco,
    "adult": lambda: (pd.read_csv(DATA / "adult" / "adult.csv.gz", index_col=0), "income"),
    "housing": lambda: _california("median_house_value"),
    "coast": lambda: _california("ocean_proximity"),
    "bank": lambda: (pd.read_csv(DATA / "bank_marketing" / "bank-additional.csv", sep=";"), "y"),
    "census": _census,
    "flights": _flights,
    "ames": _ames,
    "walmart": _walmart,
    "retail": _retail,
    "titanic": _titanic,
}
