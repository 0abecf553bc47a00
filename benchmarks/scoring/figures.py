"""The files that hold every figure. A run replaces the rows that it measured again."""

import csv
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
SCORING, COMPILING = "scoring.csv", "compiling.csv"


def read(path):
    if not path.exists():
        return []
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def record(path, figure):
    """An empty field is a peer that gave no answer, or was not run."""
    written = {name: f"{value:.3g}" if isinstance(value, float) else value for name, value in figure.items()}
    rows = {_key(row): row for row in [*read(path), written]}
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(written), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows[key] for key in sorted(rows))


def _key(row):
    return row["case"], row.get("engine"), int(row.get("rows", 0))
