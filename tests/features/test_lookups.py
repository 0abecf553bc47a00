"""Looking up rows that are valid for an interval, and dbt's snapshots."""

import time

import numpy as np
import pandas as pd
import pytest

from tests.features.cases import define, run

PLAN = {"plan": {"agg": "lookup", "events": "plans", "of": "plan"}}
# Member 1 moves from A to B on 1 February. Member 2's A ends in the same way, and nothing follows.
CUTOFFS = ["2024-01-31 12:00", "2024-02-01 00:00", "2024-02-01 12:00", "2024-02-02 00:00"]


def looked_up(engine, plans, zone="UTC", **settings):
    cutoffs = pd.to_datetime(CUTOFFS).tz_localize(zone).tz_convert("UTC")
    moments = pd.DataFrame({"who": [1] * 4 + [2] * 4, "as_of": [*cutoffs] * 2})
    definition = define(PLAN, timezone=zone, event_tables={"plans": {"time": "since", **settings}})
    return "".join(run(engine, definition, {"plans": plans, "moments": moments})["plan"].fillna("-"))


def plans_ending(end, dates):
    times = {"since": ["2024-01-01", "2024-02-01", "2024-01-01"], "until": [end, "2299-12-31", end]}
    times = {name: pd.DatetimeIndex(np.array(texts, "datetime64[us]")) for name, texts in times.items()}
    times = {name: each.date if dates else each for name, each in times.items()}
    return pd.DataFrame({"who": [1, 1, 2], "plan": list("ABA"), **times})


def test_a_last_valid_day_leaves_no_gap(engine):
    assert looked_up(engine, plans_ending("2024-01-31", True), "Asia/Tokyo", valid_to="until") == "AABBAA--"


@pytest.mark.parametrize(
    ("end", "dates"),
    [
        ("2024-01-31", True),
        ("2024-02-01", True),
        ("2024-01-31", False),
        ("2024-02-01", False),
        ("2024-01-31 23:59:59", False),
        ("2024-01-31 23:59:59.997", False),
    ],
)
def test_every_way_of_writing_an_end_gives_the_same_rows(duck, end, dates):
    assert looked_up(duck, plans_ending(end, dates), valid_to="until") == "AABBAA--"


def test_a_lone_end_date_is_the_last_valid_day(duck):
    assert looked_up(duck, plans_ending("2024-01-31", True)[2:], valid_to="until") == "----AA--"


def test_a_row_that_records_a_deletion_gives_null(duck):
    plans = plans_ending("2024-02-01", True).assign(gone=[False, True, None])
    assert looked_up(duck, plans, deleted="gone") == "AA--AAAA"


SNAPSHOTS = {
    "checked": "strategy: check, check_cols: [plan], hard_deletes: new_record",
    "dated": "strategy: timestamp, updated_at: changed, hard_deletes: new_record",
    "ended": "strategy: timestamp, updated_at: changed, hard_deletes: invalidate",
}


@pytest.mark.parametrize(
    ("engine_name", "zone"), [("duckdb", "America/Los_Angeles"), ("postgres", "Europe/Berlin")]
)
def test_a_snapshot_is_read_alike_in_any_session_zone(start_engine, new_project, engine_name, zone):
    project = new_project(start_engine(engine_name))
    hook = f"SET TIME ZONE '{zone}'"
    project.write(
        "dbt_project.yml",
        f"name: shop\nprofile: shop\nmodels: {{+pre-hook: {hook}}}\nsnapshots: {{+sql_header: {hook};}}\n",
    )
    entries = [
        f"  - {{name: {name}, relation: ref('plans'), config: {{unique_key: who, {config}}}}}\n"
        for name, config in SNAPSHOTS.items()
    ]
    project.write("snapshots/plans.yml", "snapshots:\n" + "".join(entries))
    project.write("models/viewed.sql", "select * from {{ ref('checked') }}")
    moments = []

    def note_the_time():
        time.sleep(0.01)
        moments.append(pd.Timestamp.now("UTC").tz_localize(None))
        return moments[-1]

    first = note_the_time()
    project.load("plans", pd.DataFrame({"who": [1, 2], "plan": "A", "changed": first}))
    project.dbt("snapshot")
    project.load("plans", pd.DataFrame({"who": [1], "plan": "B", "changed": note_the_time()}))
    project.dbt("snapshot")
    note_the_time()
    stamped = project.table("checked")["dbt_valid_from"][0].as_py()
    assert abs(stamped - first) > pd.Timedelta("30min"), "the snapshot did not run in the zone"

    names = [*SNAPSHOTS, "viewed"]
    project.load("moments", pd.DataFrame({"who": [1, 1, 1, 2, 2, 2], "as_of": moments * 2}))
    columns = {name: {"agg": "lookup", "events": name, "of": "plan"} for name in names}
    table = {"events": "plans", "entity": "who", "time": "changed", "cutoffs": {"input": "moments"}}
    table |= {"columns": columns, "event_tables": {name: {"snapshot": True} for name in names}}
    project.write("insitu.yml", str({"features": {"members": table}}))
    project.insitu("generate")
    project.dbt("run")
    found = project.table("members", ["who", "as_of"]).to_pandas()
    assert {name: "".join(found[name].fillna("-")) for name in names} == dict.fromkeys(names, "-AB-A-")
