"""The example that opens the manual's page gives the rows that it prints."""

import re
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML

from insitu.features.cutoffs import Inputs
from insitu.features.definition import Definition
from insitu.features.table import feature_sql

OPENING = (Path(__file__).parents[2] / "docs/features.md").read_text("utf-8").partition("\n## ")[0]


def frame(table):
    names, _, *rows = (
        [cell.strip() or None for cell in line.split("|")[1:-1]] for line in table.splitlines()
    )
    cells = pd.DataFrame(rows, columns=names)
    return cells.astype(
        {name: "datetime64[us]" if name in ("listened_at", "as_of") else float for name in names}
    )


def test_the_first_example(duck):
    [settings] = re.findall(r"(?s)```yaml\n(.*?)```", OPENING)
    events, printed = map(frame, re.findall(r"(?m)(?:^\|.*\n)+", OPENING))
    duck.load("fct_listens", events)
    definition = Definition(**YAML(typ="safe").load(settings)["features"]["listener_features"])
    sql = feature_sql(definition, duck.dialect, Inputs({"fct_listens": "fct_listens"}))
    found = duck.query(f"{sql} ORDER BY user_id, as_of").to_pandas().astype(printed.dtypes)
    pd.testing.assert_frame_equal(found, printed)
