import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from insitu.frames import Table, read_columns
from insitu.ir import Check, Column, Graph, Input, Level, Output, Tree, Trees, op
from insitu.ir.evaluate import evaluate, score
from insitu.ir.functions import linear, lookup, ordered_sum
from insitu.ir.operations import OPERATIONS
from insitu.model.verification import compare
from insitu.sql.dialects import DIALECTS
from insitu.sql.program import lower
from insitu.sql.statement import select
from insitu.sql.trees import arrays
from insitu.sql.trees.split_tests import pivot_of
from tests.compiler.graphs import (
    COLUMNS,
    random_features,
    random_graph,
    random_rows,
    random_tree,
    with_boundaries,
)
from tests.conformance import assert_conforms, run_on_engine


def assert_engine_agrees(graph, table, engine, tolerance=1e-11):
    expected, _ = score(graph, *read_columns(table, graph.inputs))
    check = compare(expected, run_on_engine(graph, table, engine), tolerance)
    assert check.ok, check


FAST = pytest.mark.engines("duckdb", "postgres")


@pytest.mark.parametrize("seed", [0, 1, 2, *(pytest.param(seed, marks=FAST) for seed in range(3, 25))])
def test_random_graphs_give_the_evaluators_answer(seed, engine):
    assert_engine_agrees(*random_graph(seed), engine)


@FAST
@pytest.mark.parametrize("seed", range(3))
def test_sums_carried_over_several_steps_keep_their_order(seed, engine):
    assert_engine_agrees(*random_graph(seed, trees=300, depth=3), engine)


@pytest.mark.engines("postgres", "clickhouse")
def test_blocks_of_trees_are_stored_without_their_shared_tests(engine, monkeypatch):
    budget = replace(
        engine.dialect.budget, block_splits=300, tree_splits=min(engine.dialect.budget.tree_splits, 25_000)
    )
    monkeypatch.setattr(engine, "dialect", replace(engine.dialect, budget=budget))
    graph, rows = random_graph(0, trees=600, depth=4)
    program = lower(graph, engine.dialect)
    assert any("AS is_" in cte.body for stage in program.stages[1:] for cte in stage)
    assert not any(" is_" in stage[-1].body.partition("\n")[0] for stage in program.stages)
    assert_engine_agrees(graph, rows, engine)


def test_every_operation_matches_numpy(engine):
    values = [-700.0, -2.5, -1.0, -1e-5, 0.0, 1e-30, 3e-5, 0.1, 1.0, 2.0, 3.0, 50.5, None]
    rows = pa.table({"x": [x for x in values for _ in values], "y": values * len(values)})
    x, y = Input("x"), Input("y")
    arguments = {1: (x,), 2: (x, y), 3: (x, y, 2), None: (x, y, 0.5)}
    outputs = [
        Output(f"of_{name}", op(name, *arguments[arity]))
        for name, (arity, _) in OPERATIONS.items()
        if name not in ("argmax", "power", "year", "month", "day")
    ]
    outputs.append(Output("largest", op("argmax", op("coalesce", x, 0), op("coalesce", y, 0), 1)))
    outputs += [Output(f"power_{n}", x**exponent) for n, exponent in enumerate((2, 3, 0.5, -1, 1.5))]
    assert_engine_agrees(Graph((Column("x"), Column("y")), tuple(outputs)), Table(rows), engine)


def test_thousands_of_levels_are_looked_up(engine):
    count = 2500
    words = Level((Input("word"),), tuple(f"w{number}" for number in range(count)))
    codes = Level((Input("code"),), tuple(number * 1.5 for number in range(count)))
    tables = [lookup(level, {n: math.sin(n) for n in range(1, count + 2)}, 7) for level in (words, codes)]
    picked = [*range(0, count + 20, 7), 399, 400, 1999, 2000]
    rows = pa.table({"word": [f"w{n}" for n in picked] + [None], "code": [n * 1.5 for n in picked] + [None]})
    graph = Graph((Column("word", "text"), Column("code")), (Output("a", tables[0]), Output("b", tables[1])))
    assert_engine_agrees(graph, Table(rows), engine)


@FAST
def test_long_sums_stay_within_nesting_limits(engine):
    x = Input("x")
    terms = [op("max", x, number / 100) for number in range(1200)]
    outputs = (
        Output("chain", ordered_sum(x * (n + 2.0) for n in range(3000))),
        Output("wide", linear(terms, range(1200))),
    )
    assert_engine_agrees(
        Graph((Column("x"),), outputs), Table(pa.table({"x": np.linspace(0, 15, 9)})), engine
    )


@pytest.mark.engines("duckdb", "postgres", "clickhouse")
def test_the_first_of_hundreds_of_checks_that_a_row_fails_is_named(engine):
    x = Input("x")
    checks = tuple(Check(op("equal", op("max", x, n), n), "range", ("x",)) for n in range(450))
    graph = Graph((Column("x"),), (Output("y", x),), checks)
    engine.load("checked", pa.table({"x_x": [-1.0, 199.0, 200.0, 420.5, 500.0]}))
    source = "WITH insitu_source AS (SELECT * FROM checked)"
    scored = f"{source}, {lower(graph, engine.dialect).ctes()} SELECT * FROM insitu_scored"
    found = engine.query(f"{scored} WHERE insitu_problem <> 1").sort_by("y_y")
    assert found["insitu_problem"].to_pylist() == [200, 201, 422, 0]
    assert_engine_agrees(graph, Table(pa.table({"x": [-1.0, 420.5, 500.0]})), engine)


def test_a_wide_model_has_no_more_steps_than_a_narrow_one():
    def steps(width):
        inputs = [Input(f"x{n}") for n in range(width)]
        checks = tuple(Check(op("is_missing", x), "null", (x.name,)) for x in inputs)
        outputs = (Output("y", linear(inputs, range(width))), *(Output(x.name, x * 2) for x in inputs))
        return len(
            lower(Graph(tuple(Column(x.name) for x in inputs), outputs, checks), DIALECTS["duckdb"]).stages[0]
        )

    assert steps(2000) == steps(300)


def test_layers_of_a_network_leave_refused_rows_unscored(engine):
    rng = np.random.default_rng(0)
    numbers = [Input(f"n{number}") for number in range(7)]
    words = Level((Input("word"),), ("a", "b", ""))
    unknown = lookup(words, {1: 0.5, 2: 1, 3: 2}, math.nan)
    values = [*numbers, unknown]
    for _ in range(3):
        values = [op("max", linear(values, rng.normal(size=len(values)), 0.3), 0) for _ in range(7)]
    checks = [Check(op("is_missing", value), "null", ()) for value in (*numbers, unknown)]
    checks += [Check(op("outside", number, -1e30, 1e30), "range", ()) for number in numbers]
    columns = {number.name: rng.normal(size=40).tolist() for number in numbers}
    for row, odd in enumerate((None, math.nan, math.inf, -math.inf, 2e30, -2e30, 1e20)):
        columns[f"n{row}"][row] = odd
    rows = pa.table({**columns, "word": ["a", "b", ""] * 12 + ["unseen", None, "a", "b"]})
    inputs = (*(Column(number.name) for number in numbers), Column("word", "text"))
    graph = Graph(inputs, (Output("total", ordered_sum(values)),), tuple(checks))
    assert_engine_agrees(graph, Table(rows), engine)
    scores = run_on_engine(graph, Table(rows), engine)["total"]
    assert [row for row, value in enumerate(scores) if value is None] == [0, 1, 2, 3, 4, 5, 36, 37]


@pytest.mark.parametrize("outputs", [1, 3])
def test_trees_that_ask_one_question_a_level_give_the_same_leaves(outputs, engine):
    rng = np.random.default_rng(outputs)
    features, rows = random_features(rng), random_rows(rng)
    values = evaluate(features, rows, len(rows["word"]))
    first_of_level = 2 ** np.log2(np.arange(63) + 1).astype(int) - 1
    trees = []
    for _ in range(8):
        tree = random_tree(rng, values, 5, outputs)
        same = {
            name: getattr(tree, name)[first_of_level] for name in ("feature", "threshold", "missing_left")
        }
        trees.append(replace(tree, categories={}, **same))
    sums = Trees(tuple(features), tuple(trees), (0.0,) * outputs).outputs()
    graph = Graph(COLUMNS, tuple(Output(f"sum_{number}", node) for number, node in enumerate(sums)))
    assert_engine_agrees(graph, with_boundaries(graph, rows), engine)


# Trino takes minutes, at least, over this CASE of 600 branches.
@pytest.mark.engines("duckdb", "postgres", "clickhouse", "spark")
def test_a_tree_that_is_one_long_chain_stays_within_nesting_limits(engine):
    nodes = np.arange(1201)
    is_split = (nodes % 2 == 0) & (nodes < 1200)
    splits = np.where(is_split, 0, -1), nodes / 2, nodes < 0
    tree = Tree(*splits, nodes + 1, nodes + 2, nodes / 7, 1200.0 - nodes * is_split)
    graph = Graph((Column("x"),), (Output("leaf", Trees((Input("x"),), (tree,)).outputs()[0]),))
    assert_engine_agrees(graph, Table(pa.table({"x": [*np.linspace(-1, 601, 40), None]})), engine)


WALKERS = pytest.mark.engines("duckdb", "clickhouse", "spark")


@pytest.fixture
def small_trees_in_arrays(monkeypatch):
    limits = {"_FEWEST_SPLITS": 0, "_FEWEST_SPLITS_A_TREE": 0, "_MOST_LEVELS": 4, "_RARE_SHARE": 1}
    limits |= {"_FEWEST_SAVED": 0, "_LEAST_SHARE_SAVED": 0}
    for name, value in limits.items():
        monkeypatch.setattr(arrays, name, value)
    for dialect in DIALECTS.values():
        monkeypatch.setitem(vars(dialect.budget), "splits_per_array_step", 1)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(seed, marks=WALKERS if seed in (2, 3) else pytest.mark.engines("duckdb", "clickhouse"))
        for seed in range(8)
    ],
)
def test_deep_trees_walked_as_arrays_give_the_same_leaves(seed, engine, small_trees_in_arrays):
    graph, table = random_graph(seed, trees=(3, 140)[seed == 0], depth=(7, 3)[seed < 2])
    assert "place_" in lower(graph, engine.dialect).ctes()
    assert_engine_agrees(graph, table, engine)


def test_a_pivot_sends_every_level_the_way_that_its_set_does():
    level = Level((Input("word"),), ("a", "b", "c"))
    positions, found = range(1, level.missing + 1), 0
    for chosen in (each for size in range(6) for each in combinations(positions, size)):
        if pivot := pivot_of((0, chosen, False), [level]):
            at, go_left = pivot
            assert tuple(n for n in positions if go_left[int(np.sign(n - at)) + 1]) == chosen
            found += 1
    # Either side of each of four gaps, and each of three inner levels alone or left out.
    assert found == 2 * 4 + 2 * 3


@WALKERS
def test_a_fully_grown_forest_is_exact_and_mostly_arrays(engine):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(10_000, 5)).round(2), columns=list("abcde")).mask(lambda x: x > 2)
    forest = ExtraTreesClassifier(4, random_state=0).fit(rows, rng.integers(2, size=len(rows)))
    model = assert_conforms(forest, rows.head(500) + 0.01, engine)
    splits = sum(tree.tree_.node_count // 2 for tree in forest.estimators_)
    text = select(model.graph, "rows", engine.dialect).program.ctes()
    assert text.count("WHEN") + text.count("if(") < splits / 3


@WALKERS
def test_a_refused_row_whose_infinities_cancel_stops_no_walk(engine, small_trees_in_arrays):
    rng, x, y = np.random.default_rng(0), Input("x"), Input("y")
    features = tuple(x * weight - y for weight in (1, 2, 3, 4, 5))
    tree = replace(random_tree(rng, rng.normal(size=(5, 50)), 4, 1), categories={})
    output = Output("leaf", Trees(features, (tree,)).outputs()[0])
    graph = Graph((Column("x"), Column("y")), (output,), (Check(op("outside", x, -9, 9), "range", ()),))
    assert "place_" in lower(graph, engine.dialect).ctes()
    assert_engine_agrees(graph, Table(pa.table({"x": [0.1, math.inf], "y": [0.2, math.inf]})), engine)


@pytest.mark.parametrize("steps", [4, 12])
@pytest.mark.slow
def test_a_statement_ends_inside_a_walk_only_where_it_must(steps, duck, small_trees_in_arrays, monkeypatch):
    dialect = replace(duck.dialect, budget=replace(duck.dialect.budget, steps=steps, tree_splits=100_000))
    monkeypatch.setattr(duck, "dialect", dialect)
    graph, table = random_graph(1, trees=300, depth=4)
    *stages, _ = select(graph, "rows", dialect).statements("scored")
    carried = ["values_" in text.rpartition(" AS (\n")[2].splitlines()[0] for _, text in stages]
    assert stages
    assert any(carried) == (steps == 4)
    assert_engine_agrees(graph, table, duck)


@pytest.mark.engines("postgres")
def test_postgres_scores_in_parallel_and_copies_no_step_into_a_filter(engine):
    value = Input("x")
    for _ in range(40):
        value = value + value
    engine.load("doubled", {"x": np.arange(1000.0)})
    scored = select(
        Graph((Column("x"),), (Output("y", value),)), "doubled", engine.dialect
    ).as_one_statement()
    assert engine.query(f"SELECT y FROM ({scored}) AS scored WHERE y = {2**40}")["y"].to_pylist() == [2**40]
    with engine.connection, engine.connection.cursor() as cursor:
        for cost in ("parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size"):
            cursor.execute(f"SET LOCAL {cost} = 0")
        cursor.execute(f"EXPLAIN {scored}")
        assert any("Parallel Seq Scan" in line for (line,) in cursor.fetchall())


def test_a_model_that_fits_one_statement_only_when_compact_is_written_so():
    graph, _ = random_graph(0, trees=40)
    duckdb = DIALECTS["duckdb"]
    readable, compact = (select(graph, "rows", duckdb, compact=compact) for compact in (False, True))
    room = compact.program.text_bytes + 20_001
    narrow = replace(duckdb, budget=replace(duckdb.budget, text_bytes=room))
    assert (
        select(graph, "rows", narrow).as_one_statement()
        == compact.as_one_statement()
        != readable.as_one_statement()
    )


@pytest.mark.engines("duckdb", "clickhouse")
def test_a_refused_row_passes_from_arrays_into_a_layer(engine, small_trees_in_arrays):
    rng, inputs = np.random.default_rng(0), tuple(map(Input, "abcde"))
    tree = replace(random_tree(rng, rng.normal(size=(5, 50)), 4, 6), categories={})
    shares = Trees(inputs, (tree,), (0.0,) * 6).outputs()
    total = ordered_sum(linear(shares, rng.normal(size=6)) ** 2 for _ in range(6))
    tests = [test for x in inputs for test in (op("is_missing", x), op("outside", x, -9, 9))]
    checks = tuple(Check(test, "null", ()) for test in tests)
    graph = Graph(tuple(map(Column, "abcde")), (Output("total", total),), checks)
    assert all(word in lower(graph, engine.dialect).ctes().lower() for word in ("place_", "product("))
    rows = pa.table(dict.fromkeys("abcde", (0.1, None, math.nan, math.inf, -1.0)))
    assert_engine_agrees(graph, Table(rows), engine)
