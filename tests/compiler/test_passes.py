import math

import numpy as np
import pytest

from insitu.frames import read_columns
from insitu.ir import Check, Column, Graph, Input, Level, Linear, Lookup, Output, Tree, Trees, op, walk
from insitu.ir.evaluate import evaluate, score
from insitu.ir.functions import linear, lookup
from insitu.model.verification import compare
from insitu.passes import PASSES, optimize
from insitu.passes.monotone import trace
from insitu.passes.split_large_trees import MAX_SPLITS, split_large_trees
from tests.compiler.graphs import random_chain, random_graph, random_tree


def answers(graph, table):
    return score(graph, *read_columns(table, graph.inputs))[0]


def ensembles(graph):
    return [node for node in walk(graph.roots()) if isinstance(node, Trees)]


@pytest.mark.parametrize("seed", range(40))
def test_no_pass_changes_an_answer(seed):
    graph, table = random_graph(seed)
    expected = answers(graph, table)
    for apply in PASSES:
        graph = apply(graph)
        check = compare(expected, answers(graph, table), 1e-13)
        assert check.ok, f"{apply.__name__}: {check}"


@pytest.mark.parametrize("seed", range(60))
def test_a_boundary_is_the_last_double_on_its_side(seed):
    rng = np.random.default_rng(seed)
    chain = trace(random_chain(rng, op("float32", (Input("x") - 1.7e9) / 3e4)))
    thresholds = np.concatenate([rng.normal(size=30) * 5, [0.0, 1e-40, 3e38, -3e38]])
    edges = chain.boundaries(thresholds)
    with np.errstate(all="ignore"):

        def low_side(values):
            return (chain(values) <= thresholds) != chain.falling

        assert low_side(edges)[~np.isnan(edges)].all()
        assert not low_side(np.nextafter(edges, np.inf))[edges < np.inf].any()
        assert not low_side(np.full(len(edges), -np.inf))[np.isnan(edges)].any()


def test_splits_end_up_on_raw_columns_and_dead_branches_go():
    scaled = op("float32", (op("coalesce", Input("x"), 0) - 3) / 2)
    # The root's left child tests a looser threshold again, so node 4, and its column, can never be reached.
    tree = Tree(
        feature=[0, 0, -1, -1, 1, -1, -1],
        threshold=[1, 5, 0, 0, 0, 0, 0],
        missing_left=[False] * 7,
        left=[1, 3, 0, 0, 5, 0, 0],
        right=[2, 4, 0, 0, 6, 0, 0],
        value=np.arange(7.0),
        cover=np.ones(7),
    )
    total = Trees((scaled, Input("unused")), (tree,)).outputs()[0]
    graph = optimize(Graph((Column("x"), Column("unused")), (Output("y", total),)))
    [ensemble] = ensembles(graph)
    [folded] = ensemble.trees
    assert graph.inputs == (Column("x"),)
    assert [feature.name for feature in ensemble.args] == ["x"]
    assert folded.splits == 1
    assert folded.missing_left[0]
    assert folded.threshold[0] == 5 + 2**-23


def test_one_hot_columns_into_a_linear_model_become_one_lookup():
    level = Level((Input("city"),), tuple("abcdef"))
    total = linear([lookup(level, {position: 1}, 0) / 2 for position in range(1, 7)], range(1, 7), 1)
    nodes = walk(optimize(Graph((Column("city", "text"),), (Output("y", total),))).roots())
    [table] = [node for node in nodes if isinstance(node, Lookup)]
    assert table.values == (0.5, 1, 1.5, 2, 2.5, 3)
    assert [len(node.args) for node in nodes if isinstance(node, Linear)] == [1]


def test_a_columns_checks_are_merged_and_moved_before_its_scaler():
    x = Input("x")
    checks = (
        Check(op("is_missing", x), "null", ("x",)),
        Check(op("outside", x, -1e300, 1e300), "range", ("x",)),
        Check(op("is_missing", x / 2), "null", ("x",)),
        Check(op("outside", x / 2, -4, 8), "range", ("x",)),
        Check(op("is_missing", op("coalesce", x, 1)), "null", ("x",)),
    )
    null, outside = optimize(Graph((Column("x"),), (Output("y", x),), checks)).checks
    assert (null.reason, outside.reason) == ("x is NULL", "x is out of range")
    assert [bound.value for bound in outside.condition.args[1:]] == [-8, 16]


def test_a_large_tree_is_split_without_changing_a_bit():
    rng = np.random.default_rng(0)
    columns = {f"x{number}": rng.normal(size=3000) for number in range(20)}
    columns["x19"] = columns["x19"].round()
    forest = tuple(random_tree(rng, list(columns.values()), 12, 1) for _ in range(2))
    total = Trees(tuple(map(Input, columns)), forest, (math.pi,)).outputs()[0]
    split = split_large_trees(total.trees)
    assert max(tree.splits for tree in split.trees) <= MAX_SPLITS
    before, after = evaluate([total, split.outputs()[0]], columns, 3000)
    assert before.tolist() == after.tolist()
