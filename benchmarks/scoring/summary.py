"""Writes the table and chart of performance.md from the figures: `python -m benchmarks.scoring.summary`."""

import re
from statistics import geometric_mean

from benchmarks.scoring import chart
from benchmarks.scoring.cases import CASES
from benchmarks.scoring.figures import DOCS, SCORING, read

_ENGINES = {"duckdb:1": "DuckDB", "postgres": "Postgres", "clickhouse": "ClickHouse", "spark": "Spark"}
_TABLE = re.compile(r"(?<=<!-- scoring -->\n).*(?=\n<!-- /scoring -->)", re.DOTALL)


def _named(keep):
    return {case.name for case in CASES if keep(case)}


_ENSEMBLES = _named(lambda case: case.family == "trees")
_HELD_OUT = _named(lambda case: case.held_out)
_LINES = (
    ("Up to 100 trees, tuned on", _ENSEMBLES - _HELD_OUT, 1_000_000),
    ("Up to 100 trees, held out", _ENSEMBLES & _HELD_OUT, 1_000_000),
    ("Up to 100 trees", _ENSEMBLES, 1_000),
    ("Logistic regression", {"adult/logistic", "bank/logistic"}, 1_000_000),
    ("Linear regression, 9 columns", {"housing/linear"}, 1_000_000),
    ("Linear regression, 9 columns", {"housing/linear"}, 10_000_000),
    ("A small network", {"coast/mlp-32x16"}, 1_000_000),
    ("XGBoost, 1,000 trees", {"adult/xgboost-1000x6"}, 1_000_000),
    ("A grown forest", {"adult/forest-100-grown"}, 1_000_000),
)


def table(figures):
    lines = [["Model", "Rows", *_ENGINES.values()], ["---", *["--:"] * (1 + len(_ENGINES))]]
    for label, cases, rows in _LINES:
        own = [figure for figure in figures if figure["case"] in cases and int(figure["rows"]) == rows]
        cells = (_cell([figure for figure in own if figure["engine"] == engine]) for engine in _ENGINES)
        lines.append([label, f"{rows:,}".replace(",000,000", "M"), *cells])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cell(figures):
    ratios = ([float(each[peer]) for each in figures if each[peer]] for peer in chart.PEERS)
    return " / ".join(map(_mean, ratios)) + " †" * any(each["outdated"] for each in figures)


def _mean(ratios):
    if not ratios:
        return "-"
    ratio = geometric_mean(ratios)
    return f"**{ratio:.2f}x**" if round(ratio, 2) < 1 else f"{ratio:.1f}x"


def write():
    figures, page = read(DOCS / SCORING), DOCS / "performance.md"
    page.write_text(_TABLE.sub(table(figures), page.read_text()))
    chart.draw(figures, DOCS / "scoring.svg")


if __name__ == "__main__":
    write()
