"""The public tables, each with an `id`, a target `y` and a fixed hold-out. Only pandas is needed."""

from pathlib import Path

import numpy as np
import pandas as pd

NAMES = ("titanic", "bank", "telco", "ames", "walmart", "california", "adult", "census")
REGRESSIONS = ("ames", "walmart", "california")
NOT_FEATURES = ["id", "y", "held_out"]


def load(name: str, folder: Path) -> pd.DataFrame:
    """Returns a table in the order of `id`. A fifth is held out: the latest of walmart, else at random."""
    rows, target = _read(name, folder)
    rows = rows.rename(columns={target: "y"}).reset_index(drop=True)
    rows.columns = rows.columns.str.lower().str.replace(r"\W", "_", regex=True)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), "str"))
    if name == "walmart":
        return rows.assign(held_out=rows.id >= rows.id.quantile(0.8, interpolation="higher"))
    return rows.assign(id=rows.index, held_out=np.random.default_rng(0).random(len(rows)) < 0.2)


def _read(name: str, folder: Path) -> tuple[pd.DataFrame, str]:
    match name:
        case "titanic":
            return pd.read_csv(folder / "titanic/train.csv").drop(columns="PassengerId"), "Survived"
        case "bank":
            return pd.read_csv(folder / "bank_marketing/bank-additional.csv", sep=";"), "y"
        case "telco":
            rows = pd.read_csv(folder / "telco/Telco-Customer-Churn.csv", na_values=" ")
            return rows.drop(columns="customerID"), "Churn"
        case "ames":
            return pd.read_csv(folder / "ames/housing.csv").iloc[:, 3:], "SalePrice"
        case "california":
            return pd.read_csv(folder / "california_housing/housing.csv"), "median_house_value"
        case "adult":
            return pd.read_csv(folder / "adult/adult.csv.gz", index_col=0, skipinitialspace=True), "income"
        case "census":
            rows = pd.read_parquet(folder / "census_employment/employment_MA_reference.pq")
            return rows.drop(columns=["id", "year", "prediction", "predicted_probability"]), "employed"
    # Here the `id` is the week, which all stores share.
    rows = pd.read_csv(folder / "walmart/Walmart_sales.csv", dtype={"Store": "str"})
    dates = pd.to_datetime(rows.pop("Date"), dayfirst=True)
    rows = rows.assign(id=(dates - dates.min()).dt.days // 7, week=dates.dt.isocalendar().week.astype(int))
    return rows.sort_values(["id", "Store"]), "Weekly_Sales"
