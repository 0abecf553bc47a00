"""Feature SQL is small enough to review, and a table past an engine's budget is cut into stages."""

import re
from dataclasses import replace
from importlib import resources

import pandas as pd
import pytest

from insitu.config.document import read_document
from insitu.config.load import load_config
from insitu.features.cutoffs import Inputs
from insitu.features.table import feature_query
from insitu.sql.dialects import DIALECTS
from tests.features.cases import EVERYTHING, LABELS, assert_same, define, random_tables, rows_of
from tests.features.reference import reference


def test_the_demos_sql_is_short_and_every_cte_has_a_comment():
    config = load_config(read_document(resources.files("insitu.demo") / "project" / "insitu.yml"))
    draft = feature_query(
        config.features["listener_features"], DIALECTS["bigquery"], Inputs({"fct_listens": "raw"})
    )
    assert len(draft.sql.splitlines()) < 400
    assert draft.inlined() <= 165 and draft.inlined("FROM raw") <= 16
    assert len(re.findall(r"(?m)^-- .*\n_\w+ AS \($", draft.sql)) == len(re.findall(r"(?m)^\),?$", draft.sql))


@pytest.mark.slow
def test_stages_give_the_same_rows_and_agree_on_the_time(duck):
    tables = random_tables(seed=17, cutoffs=10)
    moments = tables["moments"].assign(place=range(len(tables["moments"])))
    inputs = Inputs({"plays": duck.load("plays", tables["plays"]), "moments": duck.load("moments", moments)})
    small = replace(duck.dialect, budget=replace(duck.dialect.budget, inlined_selects=25))
    definition = define(EVERYTHING, labels=LABELS)
    assert_same(rows_of(duck, feature_query(definition, small, inputs)), reference(definition, tables))

    inputs = Inputs({"plays": duck.load("plays", tables["plays"].rename(columns={"who": "place"}))})
    columns = {name: EVERYTHING[name] for name in ("events_ever", "gap_max", "silence")}
    draft = feature_query(define(columns, entity="place", cutoffs=None), small, inputs)
    assert len(draft.staged(str).stages) > 2
    assert rows_of(duck, draft)[list(columns)].gt(0).all(axis=None)


@pytest.mark.parametrize("name", ["bigquery", "trino", "clickhouse"])
def test_every_statement_of_a_wide_table_fits_the_budget(name):
    windows = [f"{days}d" for days in range(1, 61)]
    columns = EVERYTHING | {
        f"amount_{agg}": {"agg": agg, "of": "amount", "window": windows} for agg in ("sum", "std")
    }
    dialect = DIALECTS[name]
    staged = feature_query(define(columns), dialect, Inputs({"plays": "a", "moments": "b"})).staged(str)
    assert max(len(sql) for _, sql in [*staged.stages, ("", staged.last)]) <= dialect.budget.text_bytes


@pytest.mark.engines("postgres")
def test_hundreds_of_sums_stay_within_the_limit_on_columns(engine):
    columns = {f"sum_{n}": {"agg": "sum", "of": f"amount + {n}", "window": "7d"} for n in range(200)}
    plays = pd.DataFrame({"who": [1], "happened": pd.Timestamp("2024-01-01"), "amount": 0.5})
    moments = pd.DataFrame({"who": [1], "as_of": pd.Timestamp("2024-01-02"), "place": 0})
    inputs = Inputs({"plays": engine.load("plays", plays), "moments": engine.load("moments", moments)})
    found = rows_of(engine, feature_query(define(columns), engine.dialect, inputs))
    assert list(found.loc[0, list(columns)]) == [n + 0.5 for n in range(200)]
