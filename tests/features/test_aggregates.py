import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insitu.features.aggregates import AGGREGATES
from insitu.features.feature import SETTINGS
from tests.features.cases import (
    EVERYTHING,
    LABELS,
    ORDERED,
    SEQUENCES,
    TOTALS,
    assert_same,
    check,
    define,
    random_tables,
    run,
)
from tests.features.reference import reference
from tests.harness import CI_ENGINES

GROUPS = {"totals": TOTALS, "ordered": ORDERED, "sequences": SEQUENCES}


def with_other_futures(tables):
    """Give each cutoff a twin entity that has the same past, and a changed and longer future."""
    plays, moments = tables["plays"], tables["moments"]
    originals = moments.dropna()
    twins, copies = originals.assign(who=100 + originals.index), [plays]
    for twin, who, cutoff in zip(twins["who"], originals["who"], originals["as_of"], strict=True):
        own = plays[plays["who"] == who].assign(who=twin)
        future = own["happened"] >= cutoff
        changed = own[future][::2].assign(amount=1e18, kind="z", done=True)
        added = plays[5:8].assign(
            who=twin, happened=cutoff, arrived=cutoff - pd.Timedelta("1h"), amount=-1e18
        )
        copies += [own[~future], changed, added]
    everyone = {"plays": pd.concat(copies), "moments": pd.concat([moments, twins], ignore_index=True)}
    return everyone, originals.index


@pytest.mark.engines(*CI_ENGINES)  # so many features may pass Trino's limit on stages
@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.slow
def test_aggregates_match_pandas_and_ignore_the_future(engine, group):
    definition, tables = define(GROUPS[group]), random_tables(seed=1)
    everyone, twinned = with_other_futures(tables)
    found, rows = run(engine, definition, everyone), len(tables["moments"])
    assert list(found.columns) == ["who", "as_of", "place", *definition.features]
    assert_same(found[:rows], reference(definition, tables))
    assert_same(found[rows:], found.loc[twinned, list(definition.features)], rtol=1e-12, atol=1e-12)


def test_rows_count_only_after_they_have_arrived(engine):
    chosen = ("events", "days", "faded", "faded_amount", "since_last", "last_amount", "gap_max", "streak")
    definition = define({name: EVERYTHING[name] for name in chosen}, loaded_at="arrived", labels=LABELS)
    found = check(engine, definition, random_tables(seed=2))
    assert set(found["left"].dropna()) == {0, 1} and found["left"].isna().any()


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    events=st.sampled_from([1, 30, 300]),
    zone=st.sampled_from(["UTC", "Europe/London", "America/New_York", "Asia/Kathmandu"]),
    start=st.sampled_from(["2024-10-20", "2024-03-20", "1969-12-20"]),
    loaded_at=st.sampled_from([None, None, "arrived"]),
)
def test_random_tables_match_pandas(duck, seed, events, zone, start, loaded_at):
    definition = define(EVERYTHING, timezone=zone, loaded_at=loaded_at, labels=LABELS)
    check(duck, definition, random_tables(seed, start, entities=3, events=events, cutoffs=12))


def test_a_users_own_aggregate_reads_event_columns(engine):
    own = {"agg": "sql", "sql": "max(amount) - min(amount) -- {{ range }}", "where": "done", "window": "7d"}
    extremes = {name: {**own, "agg": name, "sql": None, "of": "amount"} for name in ("min", "max")}
    tables = random_tables(seed=3)
    expected = reference(define(extremes), tables)
    assert_same(
        run(engine, define({"span": own}), tables), pd.DataFrame({"span": expected.eval("max - min")})
    )


def test_empty_inputs_give_zeros_or_no_rows(duck):
    tables, definition = random_tables(seed=4, cutoffs=3), define(EVERYTHING, labels=LABELS)
    check(duck, definition, tables | {"plays": tables["plays"][:0]})
    assert run(duck, definition, tables | {"moments": tables["moments"][:0]}).empty


def test_every_aggregate_in_the_schema_is_implemented():
    assert set(SETTINGS) == {*AGGREGATES, "ratio", "python"}
