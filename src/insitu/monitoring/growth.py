"""Which columns move one way with time alone, and when a rise is too sudden for time to explain."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from insitu.features.definition import Definition
from insitu.monitoring.batches import ENOUGH_ROWS, period_of, subquery
from insitu.monitoring.reading import Readable
from insitu.sql.clauses import numbers
from insitu.sql.query import Cte, Query, select, where

Direction = Literal[1, -1, 0]
"""1 for a column that rises, -1 for one that falls, and 0 where that cannot be told, as for a sum."""

# A column that insitu did not compute is taken to rise if its name holds one of these.
RISING_NAMES = ("tenure", "lifetime", "cumulative", "account_age")

# A surge is a rise this many times as fast as the one before it, by at least this many standard deviations.
SURGE_FACTOR, SURGE_SIZE = 3, 0.3

_OVER_ALL_HISTORY: dict[str, Direction] = {
    **dict.fromkeys(("count", "count_distinct", "active_days", "longest_streak"), 1),
    **dict.fromkeys(("tenure", "recency", "max", "gap_max"), 1),
    **dict.fromkeys(("min", "gap_min"), -1),
    **dict.fromkeys(("sum", "any", "none"), 0),
}


def trending_features(definitions: Iterable[Definition]) -> dict[str, Direction]:
    """Returns the direction of each feature that accumulates over all history, by its lower-case name.

    >>> columns = {"plays": {"agg": "count"}, "plays_7d": {"agg": "count", "window": "7d"}}
    >>> trending_features([Definition(events="plays", entity="id", time="at", columns=columns)])
    {'plays': 1}
    """
    found: dict[str, Direction] = {}
    for definition in definitions:
        for name, feature in definition.features.items():
            if feature.numerator and feature.denominator:
                # A ratio of two columns that accumulate is a rate, which holds steady.
                if (feature.numerator.lower() in found) != (feature.denominator.lower() in found):
                    found[name.lower()] = 0
            elif not feature.window and feature.agg in _OVER_ALL_HISTORY:
                found[name.lower()] = _OVER_ALL_HISTORY[feature.agg]
    return found


def recency_features(definitions: Iterable[Definition]) -> list[str]:
    """Returns the lower-case names of the recencies over all history. Each event sets one back to zero."""
    features = (pair for definition in definitions for pair in definition.features.items())
    return [name.lower() for name, feature in features if feature.agg == "recency" and not feature.window]


@dataclass(frozen=True)
class RecordedInputs:
    """The history of predictions, which holds their inputs. `time` is the column that gives their period."""

    table: Readable
    time: str | None
    period: str


def surges(query: Query, history: RecordedInputs, columns: Sequence[str]) -> Cte:
    """Returns a CTE of each `_surge_period` in which the mean of the column `_surge_column` leapt.

    Bins cannot show that, since all values past the training range share one.
    """
    dialect, table = query.dialect, history.table

    def picked(values: Iterable[str]) -> str:
        return f"CASE picks.n {' '.join(f'WHEN {n} THEN {sql}' for n, sql in enumerate(values))} END"

    absent = dialect("to_double", "NULL")
    read = [
        f"{dialect('to_text', picked(map(dialect.text, columns)))} AS _surge_column",
        f"{picked(dialect('read_double', table.read(name, None, absent)) for name in columns)} AS _value",
        f"{table.read(history.time or 'predicted_at', 'time', dialect('to_integer', 'NULL'))} AS _at",
    ]
    rows = select(
        read,
        f"FROM {subquery(table.relation, 'insitu_input')} CROSS JOIN {numbers(len(columns), 'picks', 'n')}",
    )
    means = query.cte(
        "means",
        "The recorded values of each column that rises with time, by period.",
        [
            *("_surge_column", f"{period_of('_at', history.period, dialect)} AS _surge_period"),
            *(f"AVG({dialect('to_double', '_at')}) AS _time", "AVG(_value) AS _mean", "COUNT(*) AS _rows"),
            f"SQRT({dialect('population_variance', '_value')}) AS _deviation",
        ],
        f"FROM ({rows}) AS recorded WHERE _value IS NOT NULL AND _at IS NOT NULL",
        f"GROUP BY 1, 2 HAVING COUNT(*) >= {ENOUGH_ROWS}",
    )
    order = "OVER (PARTITION BY _surge_column ORDER BY _surge_period)"
    steps = query.cte(
        "steps",
        "How far and for how long each mean has risen since the period before.",
        [
            "*",
            f"_mean - LAG(_mean) {order} AS _step",
            f"_time - LAG(_time) {order} AS _span",
            f"LAG(_deviation) {order} AS _usual",
            f"ROW_NUMBER() {order} AS _number",
        ],
        f"FROM {means}",
    )
    expected = f"{SURGE_FACTOR} * GREATEST(LAG(_step / NULLIF(_span, 0)) {order}, 0) * _span"
    return query.cte(
        "surges",
        "Time alone keeps up the pace of the period before.",
        ["_surge_column", "_surge_period", "1 AS _surged"],
        f"FROM (SELECT *, _step - {expected} AS _excess FROM {steps}) AS paced",
        where(
            "_number > 2", f"_excess > {dialect.number(SURGE_SIZE)} * _usual + 3 * _deviation / SQRT(_rows)"
        ),
    )
