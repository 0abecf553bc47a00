import json
import sys

import numpy as np
import pandas as pd
import pytest

import insitu
from insitu.errors import TooLargeError
from insitu.ir import Tree, graph
from tests.readers.boosters.cases import AMOUNT, NUMERIC, cat, lgbm, xgb


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1000, 10))).add_prefix("x")
    estimator = xgb(n_estimators=2000, max_depth=6, learning_rate=0.002, max_bin=32)
    return estimator.fit(frame, random.normal(size=1000)), frame


@pytest.mark.slow
@pytest.mark.extended
def test_two_thousand_trees_of_depth_six_run_on_duckdb(large):
    estimator, frame = large
    assert insitu.compile(estimator).verify(frame[:200]).ok


def calls_to_compile(booster):
    """Calls made, which unlike seconds are the same on every machine."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        insitu.compile(booster).sql("t")
    finally:
        sys.setprofile(None)
    return calls / sum(dump.count("\n") for dump in booster.get_dump())


def test_work_per_node_does_not_grow_with_the_number_of_trees(large):
    booster = large[0].get_booster()
    assert calls_to_compile(booster[:200]) < 1.2 * calls_to_compile(booster[:25])


@pytest.mark.parametrize("make", [xgb, lgbm, cat])
def test_too_many_nodes_are_refused_before_any_tree_is_copied(make, monkeypatch):
    estimator = make().fit(NUMERIC, AMOUNT)
    monkeypatch.setattr(graph, "MAX_TREE_NODES", 20)
    monkeypatch.setattr(Tree, "__post_init__", lambda _: pytest.fail("a tree was copied"))
    with pytest.raises(TooLargeError, match="20 at most"):
        insitu.compile(estimator)


def test_a_json_file_with_too_many_nodes_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    xgb().fit(NUMERIC, AMOUNT).save_model(tmp_path / "model.json")
    monkeypatch.setattr(graph, "MAX_TREE_NODES", 20)
    monkeypatch.setattr(json, "loads", lambda _: pytest.fail("the file was parsed"))
    with pytest.raises(TooLargeError, match="20 at most"):
        insitu.compile(tmp_path / "model.json")
