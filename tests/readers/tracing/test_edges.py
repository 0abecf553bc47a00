"""The rewrites that make traced code fast give pandas's answer on the values where a shortcut could not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import insitu
from insitu.model.verification import compare
from tests.conformance import run_on_engine

pytestmark = pytest.mark.extended("spark")


def assert_exact(prepare, sample, rows, engine, unscored):
    fitted = LinearRegression().fit(prepare(sample), np.arange(len(sample)) ** 2)
    model = insitu.compile(fitted, sample, prepare=prepare)
    check = compare(model.expected(rows)[0], run_on_engine(model.graph, model.table(rows), engine), 1e-9)
    assert check.ok and check.unscored == unscored, check


def test_stripped_lower_case_text_is_compared_with_words(engine):
    def prepare(d):
        known = d.city.str.lower().str.strip().isin(["new york", "a-1"])
        return pd.DataFrame(
            {
                "kent": d.city.str.strip().str.lower() == "kent",
                "known": known,
                "size": d.city.str.strip().str.len().fillna(0),
            }
        )

    sample = pd.DataFrame({"city": ["Kent", "New York", "Oslo", " a-1", None]})
    odd = [
        "\u212aENT\n",
        "\u3000kent\x1f\u2028",
        "kent\nx",
        "x\nkent",
        "kents",
        "NEW  YORK",
        "A-1\x85",
        "",
        " ",
        "Σ",
    ]
    assert_exact(prepare, sample, pd.DataFrame({"city": [*sample.city, *odd]}), engine, unscored=0)


def test_a_row_whose_features_are_not_finite_gets_no_score(engine):
    def prepare(d):
        return pd.DataFrame({"ratio": d.a / d.b, "log": np.log1p(d.a), "capped": d.c.clip(0, 5) * d.b})

    sample = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (20, 3)), columns=list("abc"))
    scored = [(1e-9, 1, 1), (0, 2, -1e9), (-1e-5, -1, 9)]
    refused = [(1, 0, 1), (0, 0, 1), (-1, 1, 1), (-2, 1, 1), (np.nan, 1, 1), (1, np.nan, 1), (1, 1, np.nan)]
    rows = pd.DataFrame([*scored, *refused], columns=list("abc"))
    assert_exact(prepare, sample, rows, engine, unscored=len(refused))


def test_a_local_hour_follows_its_zone(engine):
    def prepare(d):
        return d.seen.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin").dt.hour.to_frame()

    rows = pd.DataFrame({"seen": [*pd.date_range("2024-10-26 23:59:59", periods=6, freq="h"), None]})
    assert_exact(prepare, rows[:6], rows, engine, unscored=1)
