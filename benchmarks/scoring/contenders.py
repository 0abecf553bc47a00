"""The ways to fill a table with scores. Each is timed from the input table to the finished result."""

import warnings

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier
from threadpoolctl import threadpool_limits

from insitu.model.embedded import outputs_in_order
from insitu.model.verification import compare

INPUT, RESULT = "scoring_input", "scoring_result"
# Ten million rows of one-hot columns would not fit in memory.
_BATCH = 1_000_000
ENOUGH_SECONDS = 4


def best_time(engine, work, repeats, clock):
    """The least time of some runs; a slow contender runs once."""
    times = []
    while len(times) < repeats and sum(times) < ENOUGH_SECONDS:
        engine.execute(engine.dialect("drop_table", RESULT))
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def create_result(engine, select, name=RESULT, tuned=True):
    """Postgres's JIT and Spark's whole-stage code slow both tools' trees, so `tuned` turns them off."""
    before, after = (engine.dialect(when) * tuned for when in ("before_scoring", "after_scoring"))
    create = engine.dialect("create_table_as", name, select)
    # Postgres keeps the setting for one transaction; Spark takes one statement at a time.
    for statement in (before, create, after) if after else ("; ".join(filter(None, (before, create))),):
        engine.execute(statement)


def with_insitu(engine, model):
    """What `Model.sql(in_order=False)` gives or, for a large model, the stages that dbt would run."""
    scoring = model._select(INPUT, engine.dialect, ["id"])
    statements = scoring.statements(RESULT)

    def work():
        for name, select in statements:
            create_result(engine, select, name, bool(scoring.settings))
        for name, _ in statements[:-1]:
            engine.execute(engine.dialect("drop_table", name))

    return work


def with_python(engine, pipeline, threads):
    """Fetch through Arrow, predict with the library, write back."""
    final = pipeline[-1]
    if "n_jobs" in final.get_params():
        final.set_params(n_jobs=threads)
    options = {"thread_count": threads} if type(final).__name__.startswith("CatBoost") else {}

    def scored(rows):
        frame = rows.drop_columns("id").to_pandas()
        if is_classifier(pipeline):
            shares = pipeline.predict_proba(frame, **options)
            kept = range(1, 2) if shares.shape[1] == 2 else range(shares.shape[1])
            columns = {f"probability_{n}": shares[:, n] for n in kept}
            columns["prediction"] = pipeline.classes_[shares.argmax(axis=1)]
        else:
            columns = {"prediction": pipeline.predict(frame, **options)}
        return pa.table({"id": rows["id"], **columns})

    def work():
        rows = engine.query(f"SELECT * FROM {INPUT}")
        with threadpool_limits(threads), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            parts = [scored(rows.slice(start, _BATCH)) for start in range(0, len(rows), _BATCH)]
        engine.create(RESULT, pa.concat_tables(parts))

    return work


def check_result(engine, model, rows, count=5000):
    """A speed counts only for the library's own answers."""
    result = engine.query(f"SELECT * FROM {RESULT} WHERE id < {count}")
    actual = outputs_in_order(model.graph, result.rename_columns({"id": "insitu_row"}))
    expected, _ = model.expected(rows.slice(0, count).drop_columns("id").to_pandas())
    check = compare(expected, actual, model.tolerance)
    if not check.ok:
        raise SystemExit(str(check))
    assert np.asarray(engine.query(f"SELECT COUNT(*) AS n FROM {RESULT}")["n"])[0] == len(rows)
