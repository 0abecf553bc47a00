"""Boosted trees with `fit: warehouse`, against the library's own fit in memory. The data is synthetic."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from insitu.errors import TooLargeError, UnsupportedError
from insitu.training.estimator import Code, build_estimator
from insitu.training.weights import fit_weighted
from tests.registry.shop import REGIONS, held_out_by_hash, new_registry, plan, trained

HEAD = """\
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier, XGBRegressor

SMALL = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}
QUIET = {**SMALL, "verbose": -1}

def sparse(model):
    encoder = OneHotEncoder(handle_unknown="ignore"), ["region"]
    return make_pipeline(make_column_transformer(encoder, remainder="passthrough", sparse_threshold=1), model)

def build():
    return """
FEATURES = ["age", "visits", "region"]


def visitors(count=4_000):
    """Every column has few values, so that the bins are the same however the rows arrive."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(count), "age": random.integers(18, 80, count)})
    rows["visits"], rows["region"] = random.poisson(2, count), random.choice(REGIONS, count)
    rows["spend"] = (rows.age - 50) / 20 + (rows.region == "north") * rows.visits + random.normal(size=count)
    rows["bought"] = np.where(rows.spend > 1.5, "yes", "no")
    rows["tier"], rows["size"] = np.digitize(rows.spend, [0, 1]), random.integers(1, 4, count)
    rows["age"] = rows.age.mask(rows.id % 17 == 0)
    rows["region"] = rows.region.mask(rows.id % 19 == 0).mask(rows.id == 1, "a rare one")
    return rows


ROWS = visitors()
MODELS = {
    "XGBClassifier(enable_categorical=True, **SMALL)": "bought",
    "sparse(XGBRegressor(**SMALL))": "spend",
    "XGBClassifier(enable_categorical=True, subsample=1, **SMALL)": "tier",
    "LGBMClassifier(class_weight='balanced', **QUIET)": "bought",
    "sparse(LGBMRegressor(objective='huber', **QUIET))": "spend",
    "LGBMClassifier(**QUIET)": "tier",
}


def streamed(registry, expression, target, **train):
    settings = {"fit": "warehouse", "max_rows": 1_500, "features": FEATURES, "weight": "size", **train}
    return trained(registry, ROWS, HEAD + expression, target=target, model={"key": "id"}, **settings)


def assert_as_in_memory(registry, expression, target):
    ours = list(registry.model(streamed(registry, expression, target).version).predict(ROWS).values())[-1]
    features, kept = ROWS[FEATURES], ~held_out_by_hash(ROWS.id)
    features = features if "sparse" in expression else features.astype({"region": "category"})
    truth = ROWS[target] == "yes" if target == "bought" else ROWS[target]
    library = build_estimator(Code(HEAD + expression), plan().recipe)
    fit_weighted(library, ROWS["size"][kept].to_numpy(float), features[kept], truth[kept])
    theirs = library.predict(features) if target == "spend" else library.predict_proba(features)[:, -1]
    assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.engines("duckdb", "postgres", "clickhouse")
@pytest.mark.extended("postgres", "clickhouse")
@pytest.mark.parametrize(("expression", "target"), MODELS.items())
def test_batches_give_the_trees_that_all_rows_in_memory_would(engine, expression, target):
    registry = new_registry(engine)
    assert_as_in_memory(registry, expression, target)
    assert sum("insitu_batch =" in sql for sql in registry.connection.queries) > 10


@pytest.mark.extended
def test_two_spark_workers_train_xgboost_with_no_rows_collected():
    apart = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*apart, "true"], check=False).returncode:
        pytest.skip("this machine cannot give a process a network of its own")
    command = [*apart, sys.executable, "-m", "tests.training.spark_cluster"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr[-4_000:]
    assert run.stdout.count("Trained") == (run.stdout + run.stderr).count("on 2 workers") == 2


def test_a_matrix_past_the_budget_is_refused_with_its_size(duck):
    with pytest.raises(TooLargeError, match=r"need about 1MB, and `memory` is 0MB"):
        streamed(new_registry(duck), "LGBMRegressor(**QUIET)", "spend", memory="100KB")


@pytest.mark.slow
def test_early_stopping_is_refused_by_name(duck):
    with pytest.raises(UnsupportedError, match=r"'xgbregressor' .* early_stopping_rounds=5"):
        streamed(new_registry(duck), "sparse(XGBRegressor(early_stopping_rounds=5))", "spend")
