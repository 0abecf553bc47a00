"""Drift's SQL on real engines, without dbt."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.special import rel_entr
from scipy.stats import ks_2samp
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import insitu
from insitu.config.monitoring import Drift
from insitu.ir.evaluate import evaluate
from insitu.monitoring.batches import period_of, segment_aliases
from insitu.monitoring.bins import CELLS_PER_COLUMN, binned_columns, cells_graph
from insitu.monitoring.drift import (
    DriftRules,
    drift_log_sql,
    drift_sql,
    latest_drift_sql,
    segment_baselines_sql,
)
from insitu.monitoring.growth import RecordedInputs
from insitu.monitoring.histograms import baseline_sql, counts_sql, histograms_sql
from insitu.monitoring.targets import JudgedTarget
from insitu.sql.program import lower
from tests.monitoring.listeners import AWKWARD, INPUTS, fitted, listeners
from tests.monitoring.tables import no_rows, on_quick_engines, store, typed

START = dt.date(2026, 1, 1)


def measure(engine, model, batches, segments=(), ignore=(), trending=None, recencies=()):
    """The histograms and drift of some frames. `batch` is each one's position."""
    dialect, columns = engine.dialect, binned_columns(model)
    rows = pd.concat([frame.assign(day=START + dt.timedelta(n)) for n, frame in enumerate(batches)])
    scores = model.predict(rows)
    values = {
        c.source.name: scores[c.name] if c.role == "output" else rows[c.name].to_numpy() for c in columns
    }
    kept = {"batch_period": rows.day.to_numpy()}
    kept |= {
        alias: rows[name].to_numpy() for alias, name in zip(segment_aliases(segments), segments, strict=True)
    }
    program = lower(cells_graph(columns), dialect, as_is=True)
    engine.load("binned", pd.DataFrame(kept | {alias: values[c.name] for c, alias in program.inputs.items()}))
    carried = "".join(f"{name}, " for name in kept)
    scored = f"WITH insitu_source AS (SELECT * FROM binned),\n{program.ctes(carried)}"
    counts = counts_sql(scored, ", ".join(program.outputs.values()), segments, dialect)
    histograms = histograms_sql(counts, baseline_sql(columns, dialect), "'v1'", segments, dialect)
    store(engine, "histograms", histograms)
    baselines = segments and store(engine, "baselines", segment_baselines_sql("histograms", no_rows, dialect))
    rules = DriftRules(Drift().threshold, Drift().false_alarm_rate, ignore, trending or {}, recencies)
    history = None
    if trending:
        recorded = typed(engine, "recorded", JudgedTarget("regression", "prediction"), rows)
        history = RecordedInputs(recorded, "day", "day")
    drift = drift_sql("histograms", rules, dialect, baselines or None, history)
    found = (engine.query(sql).to_pandas() for sql in ("SELECT * FROM histograms", drift))
    return [frame.assign(batch=[(day - START).days for day in frame.period]) for frame in found]


@pytest.fixture(scope="module")
def model():
    return insitu.compile(*fitted())


PLANTED = {
    "minutes": lambda rows: rows.minutes + 10,
    "Skips": lambda rows: rows.Skips - 1,
    "age": lambda rows: rows.age.mask(rows.id % 3 == 0),
    "plan": lambda rows: rows.plan.mask(rows.id % 4 == 0, "student"),
    "city": lambda rows: rows.city.replace("city 1", "city 4"),
}


@pytest.fixture(scope="module")
def measured(engine, model):
    batches = [
        listeners(400, seed).assign(**{name: change})
        for seed, (name, change) in enumerate(PLANTED.items(), 1)
    ]
    batches.append(listeners(7, 9).assign(minutes=np.nan, age=[np.inf, -np.inf, 0, 16, 79, 79.5, np.nan]))
    return batches, *measure(engine, model, batches, segments=["region"])


def reference_bins(training, now, profile):
    """Each row's bin, worked out from the rows and the profile's edges."""
    if training.dtype.kind != "f":
        common = training.value_counts().loc[lambda counts: counts >= 10].index
        return now.where(now.isin(common), "other").to_numpy(dtype=object)
    edges = np.unique([np.nextafter(profile.low, -np.inf), *profile.edges, profile.high])
    return np.where(now.isna(), -1, np.searchsorted(edges, now))


def test_distances_equal_scipys_on_the_same_bins(measured, model):
    batches, _, drift = measured
    training = listeners(2000, 0)
    assert len(drift[drift.batch == 0]) == (len(INPUTS) + 1) * 4
    for row in drift[drift.column_role == "input"].itertuples():
        batch, reference = batches[row.batch], training
        if pd.notna(row.segment_column):
            if pd.isna(row.segment):  # It never has enough rows to be compared with.
                assert (row.row_count, row.drifted) == (batch.region.isna().sum(), False) and pd.isna(row.psi)
                continue
            batch, reference = (rows[rows.region == row.segment] for rows in (batch, batches[0]))
        before, after, first = (rows[row.column_name] for rows in (training, batch, reference))
        profile = model.profile.inputs[row.column_name]
        then, now = (reference_bins(before, rows, profile) for rows in (first, after))
        p, q = (np.array([np.mean(bins == b) for b in {*then, *now}]) for bins in (then, now))
        floored_p, floored_q = np.maximum(p, 1e-4), np.maximum(q, 1e-4)
        numeric = before.dtype.kind == "f"
        expected = {
            "row_count": len(batch),
            "psi": (rel_entr(floored_p, floored_q) + rel_entr(floored_q, floored_p)).sum(),
            "jensen_shannon": jensenshannon(p, q, base=2),
            "ks": ks_2samp(then[then >= 0], now[now >= 0]).statistic if numeric and max(now) >= 0 else np.nan,
            "null_rate": after.isna().mean(),
            "training_null_rate": first.isna().mean(),
            "unseen_share": np.nan if numeric else 1 - after.isin(before).mean(),
            "out_of_range_share": ((after < profile.low) | (after > profile.high)).mean()
            if numeric
            else np.nan,
        }
        assert {name: getattr(row, name) for name in expected} == pytest.approx(
            expected, abs=1e-9, nan_ok=True
        )


def test_a_planted_shift_flags_that_input_alone(measured):
    drift = measured[2].loc[lambda rows: rows.segment_column.isna() & rows.drifted]
    for batch, name in enumerate(PLANTED):
        assert list(drift.query(f"batch == {batch} and column_role == 'input'").column_name) == [name]
    assert "probability" in set(drift.query("batch == 0").column_name)


def flagged(drift):
    rows = drift[drift.drifted].fillna({"segment": ""})
    return set(zip(rows.batch, rows.segment, rows.column_name, strict=True))


def test_a_segment_drifts_only_when_it_leaves_its_own_past(duck):
    def people(rows, seed):
        """A plan's listeners differ from the others."""
        return listeners(rows, seed).assign(minutes=lambda some: some.minutes + 30 * (some.plan == "family"))

    training = people(4000, 0)
    model = insitu.compile(fitted()[0], training[INPUTS])
    changed = people(3000, 3).assign(Skips=lambda rows: rows.Skips + (rows.plan == AWKWARD))
    _, drift = measure(duck, model, [people(3000, 1), people(3000, 2), changed], segments=["plan"])
    assert flagged(drift) - {(2, AWKWARD, "probability")} == {(2, AWKWARD, "Skips")}
    duck.load("all_drift", drift)
    assert set(duck.query(f"{latest_drift_sql('all_drift')} AND drifted")["segment"].to_pylist()) == {AWKWARD}


def test_stored_baselines_are_still_compared_with_the_same_bins(duck):
    rows = pd.DataFrame({"x": [0.0, 1.0] * 60, "plan": "free"})
    measure(duck, insitu.compile(LinearRegression().fit(rows[["x"]], rows.x), rows[["x"]]), [rows], ["plan"])
    stored = json.loads((Path(__file__).parent / "format_1.json").read_text())["segment_baselines"]
    duck.load("stored", pd.DataFrame(stored))
    drift = duck.query(drift_sql("histograms", DriftRules(0.1, 0.001), duck.dialect, "stored")).to_pandas()
    [psi] = drift.query("segment == 'free' and column_name == 'x'").psi
    assert psi == pytest.approx(0.25 * np.log(0.5 / 0.25) - 0.25 * np.log(0.5 / 0.75))


def test_a_change_among_the_few_rows_beside_a_spike_is_flagged(duck):
    def refunds(seed, scale):
        random = np.random.default_rng(seed)
        return pd.DataFrame(
            {"refund": (random.random(20_000) < 0.04) * random.lognormal(4, 1, 20_000) * scale}
        )

    model = insitu.compile(LinearRegression().fit(refunds(0, 1), refunds(0, 1).refund), refunds(0, 1))
    _, drift = measure(duck, model, [refunds(1, 1), refunds(2, 0.01)])
    assert flagged(drift) == {(1, "", "refund"), (1, "", "prediction")}


@on_quick_engines
def test_a_column_that_grows_with_time_drifts_only_against_its_trend(engine):
    def members(seed, **changes):
        columns = ["Tenure_days", "plays", "rate"]
        return pd.DataFrame(np.random.default_rng(seed).gamma(3, 30, (600, 3)), columns=columns).assign(
            **changes
        )

    pipeline = make_pipeline(SimpleImputer(), LinearRegression()).fit(members(0), members(0).sum(axis=1))
    older = {"Tenure_days": lambda rows: rows.Tenure_days + 200, "plays": lambda rows: rows.plays * 3}
    batches = [
        members(1, **older),
        members(2, **older, rate=lambda rows: rows.rate * 2),
        members(3, plays=lambda rows: rows.plays / 3),
        members(4, Tenure_days=lambda rows: rows.Tenure_days.mask(rows.index % 3 == 0) + 200),
    ]
    _, drift = measure(engine, insitu.compile(pipeline, members(0)), batches, trending={"plays": 1})
    assert flagged(drift) == {
        (batch, "", name)
        for batch, column in enumerate(("rate", "plays", "Tenure_days"), 1)
        for name in (column, "prediction")
    }


@pytest.mark.extended("spark")
def test_a_count_that_leaps_and_a_recency_that_loses_its_low_end_have_drifted(engine):
    def members(month, doubled=1, silent_for=0):
        """Counts grow steadily, far past training. Each month 3% more have left, and their recency grows."""
        random = np.random.default_rng(month)
        gone = random.random(2000) < 0.03 * month
        return pd.DataFrame(
            {
                "plays": random.poisson(random.gamma(20, 1, 2000) * (1 + month)) * doubled,
                "days_since": random.exponential(5, 2000) + gone * 30 * month + silent_for,
            }
        )

    model = insitu.compile(LinearRegression().fit(members(0), members(0).sum(axis=1)), members(0))
    batches = [*map(members, range(1, 6)), members(6, doubled=2), members(7, doubled=2, silent_for=4)]
    trending = {"plays": 1, "days_since": 1, "of_another_model": 1}
    _, drift = measure(engine, model, batches, trending=trending, recencies=["days_since"])
    assert {found for found in flagged(drift) if found[2] != "prediction"} == {
        (5, "", "plays"),
        (6, "", "days_since"),
    }


@on_quick_engines
def test_the_log_takes_a_batch_only_when_it_differs_from_its_last_record(engine, measured):
    drift = measured[2].drop(columns="batch").assign(measured_at=dt.datetime(2026, 3, 2))
    changed = drift.psi + (drift.column_name == "age") * (drift.period == START) * drift.segment_column.isna()
    # The first batch is as it was two builds ago, and the others differ in their last digits at most.
    log = [drift.assign(measured_at=dt.datetime(2026, 2, 1)), drift.assign(psi=changed * (1 + 1e-15))]
    engine.load("logged", pd.concat(log))
    engine.load("drift_now", drift.assign(measured_at=dt.datetime(2026, 3, 3)))
    added = engine.query(drift_log_sql("drift_now", "logged", True, engine.dialect)).to_pandas()
    assert (set(added.period), list(added.segment_column.isna())) == ({START}, [True] * (len(INPUTS) + 1))


def test_histograms_hold_every_bin_and_users_text(measured):
    batches, histograms, _ = measured
    plan = histograms.query("batch == 3 and column_name == 'plan'").loc[
        lambda rows: rows.segment_column.isna()
    ]
    plan = plan.sort_values("bin")
    assert list(plan.kind) == ["level"] * 3 + ["rare", "unseen", "null"]
    assert list(plan.label[:3]) == ["free", "family", AWKWARD]
    assert list(plan.row_count) == [(batches[3].plan == level).sum() for level in plan.label[:3]] + [
        0,
        100,
        0,
    ]


@pytest.mark.parametrize("training_rows", [60, 2000])
def test_fresh_samples_raise_no_alarm_even_when_the_model_has_memorised_its_rows(duck, training_rows):
    model = insitu.compile(*fitted(RandomForestClassifier(20, random_state=0), rows=training_rows))
    sizes = [1, 2, 5, 10, 20, 30, 50, 100, 300, 1000] * 15 + [20_000]
    _, drift = measure(duck, model, [listeners(size, seed) for seed, size in enumerate(sizes, 1)])
    assert len(drift) == len(sizes) * (len(INPUTS) + 1)
    assert drift.psi.max() > 1
    assert not drift.drifted.any()


@pytest.mark.parametrize("levels", [30, 150, 1000, 10**6])
def test_fresh_samples_of_many_levels_raise_no_alarm(duck, levels):
    def codes(rows, seed):
        return pd.DataFrame({"code": np.random.default_rng(seed).integers(0, levels, rows).astype(str)})

    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression())
    model = insitu.compile(
        pipeline.fit(codes(600, 0), np.arange(600) % 2), codes(600, 0), allow_identifiers="code"
    )
    _, drift = measure(duck, model, [codes(rows, rows) for rows in (10, 100, 1000, 10_000)])
    assert list(drift.drifted) == [False] * 8


def test_a_shift_is_found_in_a_small_batch_and_ignored_on_request(duck, model):
    batch = listeners(50, 3).assign(minutes=lambda rows: rows.minutes + 20, Skips=9.0)
    _, drift = measure(duck, model, [batch], ignore=["SKIPS"])
    assert set(drift[drift.drifted].column_name) - {"probability"} == {"minutes"}
    assert drift.set_index("column_name").significant["Skips"]


@pytest.mark.parametrize(("sizes", "judged"), [((500, 500, 3), 1), ((500, 60), 1), ((3, 3, 3), 2)])
def test_a_few_later_rows_do_not_hide_the_period_before(duck, model, sizes, judged):
    batches = [listeners(size, 1).assign(Skips=9.0) if size == 60 else listeners(size, 1) for size in sizes]
    duck.load("all_drift", measure(duck, model, batches)[1])
    assert set(duck.query(latest_drift_sql("all_drift"))["period"].to_pylist()) == {
        START + dt.timedelta(judged)
    }


@given(st.lists(st.floats(-1e300, 1e300) | st.sampled_from([0.0, 1.0, np.nan]), min_size=1, max_size=60))
def test_training_rows_fall_in_the_bins_that_count_them(values):
    sample = pd.DataFrame({"x": values})
    model = insitu.compile(make_pipeline("passthrough", "passthrough").fit(sample), sample)
    [column] = binned_columns(model)
    [cells] = evaluate([column.cell], {"x": np.array(values)}, len(values))
    found = np.bincount(cells.astype(int) - CELLS_PER_COLUMN, minlength=len(column.bins))
    assert list(found) == [bin.training_rows for bin in column.bins]
    assert len({bin.label for bin in column.bins}) == len(column.bins)


def test_periods_start_on_the_same_day_on_every_engine(engine):
    engine.load("times", {"seen": [dt.datetime(2026, 8, 16, 23, 59, 59, 999_999)]})
    seen = engine.dialect("instant", "seen")
    starts = {"day": (8, 16), "week": (8, 10), "month": (8, 1), "quarter": (7, 1), "year": (1, 1)}
    columns = ", ".join(f"{period_of(seen, name, engine.dialect)} AS start_of_{name}" for name in starts)
    [row] = engine.query(f"SELECT {columns} FROM times").to_pylist()
    assert list(row.values()) == [dt.date(2026, *start) for start in starts.values()]
