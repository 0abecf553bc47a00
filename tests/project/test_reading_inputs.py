"""How the macros read the user's columns, on each engine."""

import itertools
from string import ascii_uppercase

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import insitu
from insitu.sql.clauses import hashed
from insitu.sql.reading import number_reader
from tests.project.shop import assert_scored, configure, customers, fitted


def test_text_is_read_as_the_very_double_that_python_reads(engine):
    random = np.random.default_rng(0)
    numbers = [
        repr(value) for value in (random.normal(size=300) * 10.0 ** random.integers(-9, 9, 300)).tolist()
    ]
    numbers += [f"{value:.2f}" for value in random.uniform(0, 9000, 300)] + ["+1", "5.", ".5", "007", "1e3"]
    others = ["", "n/a", "1,5", "1.2.3", "12 kg", "-", ".", "e5", "5d", "2f", "0x1p3", None]
    engine.load("texts", pa.table({"n": range(len(numbers + others)), "word": numbers + others}))
    parsed = engine.query(f"SELECT n, {engine.dialect('parse_number', 'word')} AS x FROM texts").sort_by("n")
    assert dict(zip(numbers + others, parsed[1].to_pylist(), strict=True)) == {
        **{text: float(text) for text in numbers},
        **dict.fromkeys(others),
    }


def test_the_input_hash_tells_gaps_zeros_and_swapped_values_apart(engine):
    numbers, texts = [None, 0.0, 1.0, 0.1, np.nextafter(0.1, 1)], [None, "", "a", "A", "ab", "b"]
    rows = list(itertools.product(numbers, numbers, texts, texts))
    engine.load("hashed", pa.table(dict(zip("abcd", zip(*rows, strict=True), strict=True))))
    counted = f"SELECT COUNT(DISTINCT {hashed('abcd', engine.dialect)}) AS n FROM hashed"
    assert engine.query(counted)[0].to_pylist() == [len(rows)]


@pytest.mark.engines("duckdb", "postgres")
def test_a_change_between_similar_codes_is_scored_and_recorded(project):
    """DuckDB's own hash gives these 676 codes 256 values. Each key moves to a code that shares its hash."""
    codes = [f"segment{first} region{second}" for first in ascii_uppercase for second in ascii_uppercase]
    duck_hashes = duckdb.execute("SELECT HASH(UNNEST(?))", [codes]).fetchall()
    codes = [code for _, code in sorted(zip(duck_hashes, codes, strict=True))]
    rows = pd.DataFrame({"id": range(len(codes)), "code": codes})
    pipeline = make_pipeline(OneHotEncoder(), Ridge()).fit(rows[["code"]], rows.id)
    insitu.compile(pipeline, sample=pd.concat([rows[["code"]]] * 5)).save(project.path / "ml/churn.json")
    moved = rows.assign(code=np.roll(codes, 1))
    for day in (rows, moved):
        project.load("customers", day)
        configure(project)
        project.dbt("build", "--select", "+churn__history")
    assert_scored(project.table("churn__predictions", "id"), pipeline, moved)
    assert len(project.table("churn__history")) == 2 * len(rows)


@pytest.mark.engines("duckdb", "postgres", "clickhouse")
def test_booleans_serve_as_outcomes_and_segments(project):
    rows = customers()
    fitted(project, target=rows.churned == "Yes")
    project.load("customers", rows.assign(churned=rows.churned == "Yes"))
    monitor = "{segments: is_new, labels: {input: customers, column: churned}}"
    entry = f"{{key: id, input: customers, file: ml/churn.json, history: false, monitor: {monitor}}}"
    project.write("insitu.yml", f"models:\n  churn: {entry}\n")
    project.insitu("generate")
    project.dbt("run", "--select", "+churn__performance")
    found = project.query("SELECT segment, row_count FROM {schema}.churn__performance WHERE period IS NULL")
    counts = {None: 200, "true": rows.is_new.sum(), "false": (~rows.is_new).sum()}
    assert dict(zip(*found.to_pydict().values(), strict=True)) == counts


@pytest.mark.engines("postgres")
def test_a_decimal_past_the_range_of_a_double_fails_no_statement(engine):
    cells = "('0.1'), ('1.8e308'), ('-1e400'), ('1e-400'), ('NaN'), (NULL)"
    read = number_reader(engine.dialect)["decimal"].format("CAST(cell AS NUMERIC)")
    found = engine.query(f"SELECT {read} AS x FROM (VALUES {cells}) AS cells (cell)")["x"]
    assert found.to_pylist() == [0.1, np.inf, -np.inf, 0, None, None]
