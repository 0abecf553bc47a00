"""Inputs that are larger than the memory budget. All the data is synthetic."""

import hashlib

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from insitu.errors import TooLargeError
from insitu.training.comparison import measure_on_holdout
from tests.registry.shop import held_out_by_hash, new_registry, plan, returning, source, trained

LOGISTIC = returning("LogisticRegression()")
FRAUD = {"target": "fraud", "features": ["amount"], "model": {"key": "id"}, "code": LOGISTIC}


def payments(count=30_000):
    random = np.random.default_rng(0)
    amount = random.normal(size=count)
    fraud = random.random(count) < 1 / (1 + np.exp(5.5 - 1.5 * amount))
    return pd.DataFrame({"id": range(count), "amount": amount, "fraud": fraud})


def md5(text):
    return hashlib.md5(str(text).encode()).hexdigest()


def only_version(registry):
    (version,) = registry.history().versions
    return version


@pytest.mark.extended("spark")
def test_every_engine_draws_the_same_sample_and_records_its_rows(engine):
    registry, rows = new_registry(engine), payments(12_000)
    outcome = trained(registry, rows, max_rows=2_000, **FRAUD)

    version = only_version(registry)
    record = version.parameters["sample"]
    assert (record["of"], record["class_rates"]) == (12_000, {"true": 1})
    assert record["description"] in str(outcome)
    rate = (2_000 - rows.fraud.sum()) / (~rows.fraud).sum()
    drawn = rows.fraud | held_out_by_hash(["sample"] * len(rows), rows.id, share=rate)
    fitted = rows[drawn & ~held_out_by_hash(rows.id)]
    assert (record["rows"], version.training_rows) == (drawn.sum(), len(fitted))
    assert {row.row_hash for row in registry.fitted_rows(version.version).copied} == set(map(md5, fitted.id))


def test_weights_keep_the_probabilities_and_the_profile_true_to_all_rows(duck):
    registry, rows = new_registry(duck), payments()
    model = registry.model(trained(registry, rows, max_rows=3_000, **FRAUD).version)

    # An eighth of the sample is fraud, against about a hundredth of the input.
    assert model.predict(rows)["probability"].mean() == pytest.approx(rows.fraud.mean(), rel=0.15)
    assert model.profile.inputs["amount"].mean == pytest.approx(rows.amount.mean(), abs=0.06)
    assert not duck.query("SELECT * FROM duckdb_tables() WHERE table_name LIKE 'insitu_stage%'").num_rows


@pytest.mark.parametrize(
    "code",
    [
        returning("LogisticRegression(class_weight='balanced')"),
        returning("LinearDiscriminantAnalysis()", "from sklearn.discriminant_analysis import *"),
    ],
)
def test_an_estimator_that_weights_would_mislead_gets_a_plain_sample(duck, code):
    registry = new_registry(duck)
    trained(registry, payments(), max_rows=3_000, **FRAUD | {"code": code})
    assert only_version(registry).parameters["sample"]["class_rates"] == {}


def test_the_budget_is_in_bytes_so_wider_rows_give_a_smaller_sample(duck):
    rows, drawn = payments().assign(**{f"x{n}": lambda rows: rows.id % 7 for n in range(8)}), []
    for features in (["amount"], ["amount", *(f"x{n}" for n in range(8))]):
        trained(registry := new_registry(duck), rows, memory="2MB", **FRAUD | {"features": features})
        drawn.append(only_version(registry).parameters["sample"]["rows"])
    assert 2 * drawn[1] < drawn[0] < len(rows) / 2

    trained(registry := new_registry(duck), rows, **FRAUD)
    assert "sample" not in only_version(registry).parameters


@pytest.mark.engines("duckdb", "postgres", "clickhouse")
def test_a_key_that_repeats_still_gives_a_fair_sample(engine):
    number = np.arange(12_000)
    rows = pd.DataFrame({"id": number % 3, "amount": number % 4, "y": number % 4 * 2.0 + number % 2})
    rows["part"] = number % 5 == 0
    settings = FRAUD | {"target": "y", "code": returning("LinearRegression()"), "holdout": {"column": "part"}}
    registry = new_registry(engine)
    outcomes = [trained(registry, some, max_rows=2_000, **settings) for some in (rows, rows[::-1])]

    assert outcomes[0].version == outcomes[1].version
    assert only_version(registry).parameters["sample"]["rows"] == pytest.approx(2_000, rel=0.1)
    counts = [count for count in registry.model(outcomes[0].version).profile.inputs["amount"].counts if count]
    assert counts == pytest.approx([400] * 4, rel=0.15)


@pytest.mark.engines("duckdb", "postgres", "clickhouse")
def test_versions_are_compared_on_as_many_rows_as_fit(engine):
    registry, rows = new_registry(engine), payments(12_000)
    model = registry.model(trained(registry, rows, max_rows=2_000, **FRAUD).version)
    settings = plan(target="fraud", model={"key": "id"}, max_rows=1_000)
    one, again = (
        measure_on_holdout(registry, [model], [only_version(registry)], source(registry, some), settings)[0]
        for some in (rows, rows[::-1])
    )
    assert one.rows == 1_000
    assert one.metrics == pytest.approx(again.metrics)


def test_running_out_of_memory_names_the_setting_and_leaves_no_table(duck):
    code = LOGISTIC.replace(
        "def build", "class LogisticRegression(Ridge):\n    def fit(self, *_): raise MemoryError\ndef build"
    )
    with pytest.raises(TooLargeError, match="ran out of memory, with `memory` at 2,000MB"):
        trained(new_registry(duck), payments(), max_rows=2_000, **FRAUD | {"code": code})
    assert not duck.query("SELECT * FROM duckdb_tables() WHERE table_name LIKE 'insitu_stage%'").num_rows


@pytest.mark.extended("spark")
def test_the_figures_are_of_the_whole_holdout(engine):
    registry, rows = new_registry(engine), payments(12_000)
    # No training row has a gap, so the model refuses these.
    held_out = held_out_by_hash(rows.id)
    rows.loc[held_out & (rows.id % 50 == 0), "amount"] = np.nan
    rows["size"] = rows.id % 3
    outcome = trained(registry, rows, max_rows=2_000, weight="size", **FRAUD)

    judged = rows[held_out].dropna()
    shares = registry.model(outcome.version).predict(judged)["probability"]
    for name, metric in {"auc": metrics.roc_auc_score, "log_loss": metrics.log_loss}.items():
        assert outcome.metrics[name] == pytest.approx(
            metric(judged.fraud, shares, sample_weight=judged["size"])
        )
    assert only_version(registry).holdout_rows == held_out.sum()
    assert outcome.refused_rows == held_out.sum() - len(judged)
