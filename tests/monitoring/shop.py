"""A synthetic project with one model for each thing that a reader asks of the report."""

import datetime as dt
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import insitu

MARKUP = "<img src=x onerror=alert(1)></svg>$\\frac$ & `{{ 7 * 7 }}`"
COLUMN = "<i>size</i> in m²"
LONG, RECENCY = "a_very_long_column_name_" * 2, "recency_weighted_listens_hl7"
RARE_LEVEL, BAD_STORE, SMALL_STORE = "ada@example.com", "store 69", "kiosk"
CLASSES = [MARKUP, *(f"grade {number}" for number in range(1, 10))]
CHURN_INPUTS = ["spend", RECENCY, "plan"]
CONFIG = f"""
models:
  churn:
    key: id
    input: customers
    shadow: true
    reasons: 2
    threshold: {{costs: {{false_positive: 1, false_negative: 3}}}}
    monitor: {{time: seen_on, segments: store, labels: {{input: truth, column: churned}}}}
  first:
    key: id
    input: past
    train: {{input: past, target: churned, features: [spend, {RECENCY}]}}
  grade:
    description: '{MARKUP}'
    key: id
    input: homes
    file: grade.json
    history: false
    monitor: {{time: listed_on, period: week, segments: kind, labels: {{input: homes, column: grade}}}}
  price:
    key: id
    input: homes
    file: price.json
    monitor:
      time: listed_on
      period: week
      labels: {{input: homes, column: price}}
      expect: {{bias: 9000}}
      max_age_hours: 0.000001
forecasts:
  sales: {{input: orders, time: day, value: amount, period: day, horizon: 7}}
"""


def homes(rows, seed):
    """Has 79 inputs and ten grades."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 78))).add_prefix("x")
    frame = frame.rename(columns={"x0": COLUMN, "x1": LONG})
    price = 3e5 + 5e4 * (frame[COLUMN] + frame.x2 + 0.7 * frame[LONG] + random.normal(size=rows))
    return frame.assign(
        id=range(rows),
        kind=random.choice(["flat", MARKUP], rows),
        listed_on=[dt.date(2026, 3, 2) + dt.timedelta(weeks=n * 3 // rows) for n in range(rows)],
        price=price,
        grade=np.array(CLASSES)[np.digitize(price, np.linspace(2e5, 4e5, 9))],
    )


def customers(rows, month):
    """Of 70 stores, the smallest is one where high spenders stay, and elsewhere they leave."""
    random, sizes = np.random.default_rng(month), np.append(np.ones(69), 0.6)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + month * 10_000,
            "seen_on": dt.date(2026, month, 15),
            "spend": random.normal(size=rows),
            RECENCY: random.normal(size=rows),
            "plan": random.choice(["free", "family"], rows),
            "store": [f"store {number}" for number in random.choice(70, rows, p=sizes / sizes.sum())],
        }
    )
    risk = (2.5 * frame.spend + frame[RECENCY]) * np.where(frame.store == BAD_STORE, -1, 1)
    return frame.assign(churned=(risk + random.logistic(size=rows) > 0) * 1)


def _compiled(estimator, rows, inputs, target, level):
    encode = make_column_transformer((OneHotEncoder(), [level]), remainder="passthrough")
    return insitu.compile(make_pipeline(encode, estimator).fit(rows[inputs], rows[target]), rows[inputs])


def build(project):
    """Scores February and a March that drifts, then July alone. The challenger is the better version."""
    training, now, past = homes(1000, 0), homes(1200, 1), customers(1500, 1)
    inputs = list(training.columns.drop(["id", "listed_on", "price", "grade"]))
    _compiled(LogisticRegression(), training, inputs, "grade", "kind").save(project.path / "grade.json")
    _compiled(LinearRegression(), training, ["kind", COLUMN, LONG, "x2"], "price", "kind").save(
        project.path / "price.json"
    )
    now[COLUMN] += now.id // 400 * 0.6
    now.loc[::100, "x3"] = np.nan
    spring = pd.concat([customers(2500, 2), customers(2500, 3).assign(spend=lambda rows: rows.spend + 1)])
    july = customers(2500, 7)
    july.loc[:35, "plan"], july.loc[36:38, "plan"] = MARKUP, RARE_LEVEL
    july.loc[40:42, "store"] = SMALL_STORE
    truth = pd.concat([spring, july])
    days = pd.date_range("2026-01-01", periods=90)
    project.load(
        "orders", pd.DataFrame({"day": days.date, "amount": 50 + past.spend[:90] + days.day_of_week})
    )
    for name, rows in {"homes": now, "past": past, "customers": spring, "truth": truth}.items():
        project.load(name, rows)
    project.write("insitu.yml", CONFIG)
    project.insitu("generate")
    versions = []
    for columns in (["spend", "plan"], CHURN_INPUTS):
        versions.append(_compiled(LogisticRegression(), past, columns, "churned", "plan"))
        versions[-1].save(project.path / "churn.json")
        project.insitu("register", "churn", "churn.json")
    without_tests = ("build", "--exclude-resource-type", "test")
    project.dbt(*without_tests, "--select", "+churn__history", "+churn__shadow_log", "+churn__drift_log")
    project.load("customers", july)
    project.dbt(*without_tests)
    return SimpleNamespace(project=project, truth=truth, champion=versions[0], challenger=versions[1])
