"""The default hold-out keeps near copies on one side. All the data is synthetic."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from insitu.errors import InsituError
from insitu.training.estimator import Code
from insitu.training.train import train
from tests.registry.shop import (
    ESTIMATORS,
    REGIONS,
    held_out_by_hash,
    new_registry,
    plan,
    returning,
    sales,
    session_zone,
    source,
    trained,
)
from tests.training.test_training import FAST_ENGINES, dataset

BY_DAY = {"key": ["store", "day"]}
FOREST = returning("RandomForestClassifier(20, random_state=0)", "from sklearn.ensemble import *")


def weekly(**labels):
    """A feature table with weekly cutoffs in the column `day`, and labels with these windows."""
    table = {"events": "orders", "entity": "store", "time": "at", "columns": {"visits": {"agg": "count"}}}
    labels = {name: {"agg": "count", "window": window} for name, window in labels.items()}
    return {
        "weeks": table | {"cutoffs": {"every": "1w", "start": "2020-01-10", "time": "day"}, "labels": labels}
    }


def weeks_of(rows, part):
    return sorted(set(rows.week[rows.weekly_sales.isin(part.weekly_sales)]))


@FAST_ENGINES
@pytest.mark.parametrize(
    ("settings", "last_fitted"),
    [
        ({"model": BY_DAY}, 48),
        ({"model": BY_DAY, "holdout": {"gap": "15d"}}, 46),
        ({"upstream": weekly(weekly_sales="28d", other="70d")}, 45),
        ({"upstream": weekly(renamed="28d", other="70d")}, 39),
        ({"upstream": weekly(weekly_sales="28d"), "holdout": {"gap": 0}}, 48),
        ({"upstream": weekly(weekly_sales="28d"), "holdout": {"time": "day"}}, 45),
        ({"holdout": {"time": "week", "gap": 3}}, 46),
    ],
)
def test_the_latest_rows_are_held_out_after_a_gap_of_the_labels_window(engine, settings, last_fitted):
    rows = sales()
    data = dataset(new_registry(engine), rows, **settings)
    assert weeks_of(rows, data.holdout) == list(range(49, 61))
    assert weeks_of(rows, data.train) == list(range(1, last_fitted + 1))


def test_the_last_of_a_few_cutoffs_is_held_out_and_a_single_one_is_split_by_entity(duck):
    rows = sales(weeks=3)
    assert weeks_of(rows, dataset(new_registry(duck), rows, model=BY_DAY).holdout) == [3]

    rows = sales().assign(store=range(600), day=date(2024, 1, 1))
    data = dataset(new_registry(duck), rows, model=BY_DAY)
    assert sorted(data.holdout.weekly_sales) == sorted(rows.weekly_sales[held_out_by_hash(rows.store)])


def test_near_copies_of_an_entity_do_not_flatter_a_forest(duck):
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(400, 3)), columns=list("abc")).assign(id=range(400))
    people["left"] = random.random(400) < 0.5
    rows = people.merge(pd.DataFrame({"month_number": range(12)}), how="cross")
    rows[list("abc")] += random.normal(0, 0.01, (len(rows), 3))

    outcome = trained(new_registry(duck), rows, FOREST, target="left", model={"key": ["month_number", "id"]})
    assert outcome.metrics["auc"] < 0.65  # The label is noise.
    assert outcome.holdout == "the rows of 20% of the values of id"


@pytest.mark.slow
def test_a_forest_that_only_remembers_each_customers_weeks_does_not_win(duck):
    random = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([range(150), range(40)], names=["store", "week"]).to_frame(index=False)
    rows["day"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * rows.week, "D")).dt.date
    # Features and labels span eight weeks, so a customer's neighbouring rows are nearly the same.
    spell = rows.store * 5 + rows.week // 8
    rows[["visits", "price"]] = random.normal(size=(750, 2))[spell] + random.normal(0, 0.001, (6000, 2))
    rows["left"] = rows.visits + random.normal(0, 1.5, 750)[spell] > 0

    def deep_forest_wins(**settings):
        registry, model = new_registry(duck), BY_DAY | {"promote": {"best": "auc"}}
        for code in (returning("LogisticRegression()"), FOREST):
            outcome = trained(registry, rows, code, target="left", exclude="week", model=model, **settings)
        return outcome.champion

    assert deep_forest_wins(holdout={"by": BY_DAY["key"]})
    assert not deep_forest_wins(upstream=weekly(left="56d"))


@FAST_ENGINES
def test_a_timestamp_with_a_zone_gives_the_same_hold_out_in_any_session(engine):
    rows = sales(weeks=12).drop(columns="day")
    rows["moment"] = pd.Timestamp("2024-03-09", tz="UTC") + pd.to_timedelta(np.arange(len(rows)), "h")
    micros = rows.moment.astype("datetime64[us, UTC]").astype("int64")
    registry = new_registry(engine)
    with session_zone(engine, "America/Los_Angeles"):
        for holdout, expected in [
            ({"by": "moment"}, held_out_by_hash(micros)),
            ({"since": "2024-03-12"}, rows.moment >= "2024-03-12"),
            ({"since": "2024-03-12T05:00:00+02:00"}, rows.moment >= "2024-03-12 03:00"),
        ]:
            data = dataset(registry, rows, holdout=holdout, model={"key": ["store", "moment"]})
            assert sorted(data.holdout.weekly_sales) == sorted(rows.weekly_sales[expected]), holdout


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (None, {"upstream": weekly(weekly_sales="500d")}, "all 480 earlier rows are in that gap"),
        (lambda rows: rows.drop(columns="day"), {"upstream": weekly()}, "no date or timestamp called 'day'"),
        (None, {"holdout": {"gap": "7d"}}, "`gap` needs a split by time"),
        (None, {"holdout": {"time": "week", "gap": "7d"}}, "a number in that column's units"),
        (None, {"holdout": {"time": "day", "gap": 7}}, "such as 14d"),
        (None, {"holdout": {"time": "day", "since": 50}}, "such as 2025-03-01"),
    ],
)
def test_a_split_that_cannot_be_made_names_the_cause(duck, change, settings, message):
    with pytest.raises(InsituError, match=message):
        dataset(new_registry(duck), change(sales()) if change else sales(), **settings)


@pytest.mark.engines("postgres")
def test_fixed_width_text_is_trained_on_as_scoring_reads_it(engine):
    registry = new_registry(engine)
    table = source(registry, sales())
    engine.execute(f"ALTER TABLE {table.relation} ALTER COLUMN region TYPE CHAR(30)")
    model = registry.model(train(registry, table, plan(), Code(ESTIMATORS)).version)
    assert set(model.profile.inputs["region"].levels) == set(REGIONS)
