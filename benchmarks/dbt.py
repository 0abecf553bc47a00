"""`insitu generate` and `dbt parse` on many models. The data is synthetic.

python -m benchmarks.dbt
"""

from contextlib import ExitStack

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import insitu
from benchmarks.projects import cpu_seconds, new_project

NUMBERS, CATEGORIES = [f"n{n}" for n in range(12)], [f"c{n}" for n in range(6)]


def rows(count):
    random = np.random.default_rng(0)
    numbers = {name: random.normal(size=count) for name in NUMBERS}
    categories = {name: random.choice(list("abcde"), count) for name in CATEGORIES}
    return pd.DataFrame({"id": np.arange(count), **numbers, **categories})


def compiled(estimator, count):
    table = rows(count).drop(columns="id")
    label = (
        table.n0 * table.n1 + table.n2 + (table.c0 == "a") + np.random.default_rng(1).normal(size=count) > 0
    )
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), CATEGORIES), remainder="passthrough"
    )
    return insitu.compile(make_pipeline(encode, estimator).fit(table, label), sample=table)


def generate(project):
    project.write("models/customers.sql", "select 1")
    model, names = compiled(RandomForestClassifier(100, max_depth=3), 2_000), [f"m{n}" for n in range(50)]
    for name in names:
        model.save(project.path / f"{name}.json")
    entries = (f"  {name}: {{key: id, input: customers, file: {name}.json}}\n" for name in names)
    project.write("insitu.yml", f"models:\n{''.join(entries)}")
    ours, parse = cpu_seconds(project.insitu, "generate"), cpu_seconds(project.dbt, "parse")
    again = cpu_seconds(project.dbt, "parse")
    print(f"50 forests of 100 trees: generate {ours:.1f} s; dbt parse {parse:.1f} s, and then {again:.1f} s")


if __name__ == "__main__":
    with ExitStack() as cleanup:
        generate(new_project(cleanup))
