"""Builds a chain of CTEs, each of which adds columns to the rows of every series.

A row's estimates use only the rows before it. So every past row holds the forecast that would have been
made for it, and the backtest needs no second fit.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from insitu.forecasts.context import Context
from insitu.sql.query import Cte, Query, aliased, select

# Stands between a table's kind and the number of one of its parts.
PART = "_part_"
# Spark's analyzer gives up on a chain much longer than this, so a longer one is stored part by part.
_MOST_LINKS = 18


@dataclass(frozen=True)
class _Link:
    name: str
    comment: str
    columns: Mapping[str, str]


class WindowChain:
    """The rows have the series columns, the period's number `_t`, and `_age`, which counts from 1.

    An engine sorts the rows again for each CTE that has windows, so whatever can share one should.
    """

    def __init__(self, context: Context, query: Query, start: Cte | str) -> None:
        self.context, self._query, self._start = context, query, start
        self._links: list[_Link] = []
        self._windows: dict[str, str] = {}

    def add(self, name: str, comment: str, columns: Mapping[str, str]) -> None:
        """Adds a CTE with these columns, by their aliases. They may read only those of earlier CTEs."""
        self._links.append(_Link(name, comment, columns))

    def tables(self, kind: str, columns: Sequence[str]) -> dict[str, str]:
        """Returns the SELECT of the table `kind`, after those of any parts that are stored before it.

        The table has the series columns and these.
        """
        count = math.ceil(len(self._links) / _MOST_LINKS)
        size, source, tables = math.ceil(len(self._links) / count), self._start, {}
        for number in range(1, count + 1):
            for link in self._links[(number - 1) * size : number * size]:
                source = self._cte(link, source)
            later = self._links[number * size :]
            name, kept = (
                (f"{kind}{PART}{number}", self._read_by(later, columns)) if later else (kind, columns)
            )
            tables[name] = self._query.write(select([*self.context.keys, *kept], f"FROM {source}"))
            source = self.context.table(name) if later else source
        return tables

    def cte(self) -> Cte | str:
        """Returns the last CTE of a chain that is too short to need parts."""
        return reduce(lambda source, link: self._cte(link, source), self._links, self._start)

    def _cte(self, link: _Link, source: Cte | str) -> Cte:
        expressions = list(link.columns.values())
        text = " ".join(expressions)
        used = [window for window in self._windows if re.search(rf"OVER {window}\b", text)]
        clause = "WINDOW " + ",\n  ".join(f"{window} AS {self._windows[window]}" for window in used)
        # Without a window between them, Postgres would copy an expression into each of its uses.
        ending = clause if used else "" if " OVER " in text else self.context.dialect("fence")
        columns = ["*", *aliased(expressions, list(link.columns))]
        return self._query.cte(f"with_{link.name}", link.comment, columns, f"FROM {source}", ending)

    def _read_by(self, links: Sequence[_Link], columns: Sequence[str]) -> list[str]:
        """Returns the working columns that these links and the last SELECT need from before them."""
        text = " ".join([*columns, *(sql for link in links for sql in link.columns.values())])
        for key in self.context.keys:
            text = text.replace(key, "")
        made = {alias for link in links for alias in link.columns}
        return [
            name for name in dict.fromkeys(re.findall(r"(?<!AS )\b_\w+", f"_t {text}")) if name not in made
        ]

    def lag(self, expression: str, periods: int, stride: int = 1) -> str:
        """Returns an earlier row's value. A `stride` lets it share a sort with `before` of that stride."""
        return f"LAG({expression}, {periods // stride}) {self._over('in_order', '', stride)}"

    def lead(self, expression: str, periods: int) -> str:
        return f"LEAD({expression}, {periods}) {self._over('in_order', '')}"

    def before(self, aggregate: str, rows: int | None = None, stride: int = 1) -> str:
        """Returns an aggregate over so many earlier rows, or all of them, that are `stride` periods apart."""
        over = self._over(f"previous_{rows}" if rows else "earlier", _rows(rows, "1 PRECEDING"), stride)
        return self._sliding(aggregate, over) if rows else f"{aggregate} {over}"

    def long_before(self, aggregate: str, periods: int) -> str:
        """Returns an aggregate over the rows that are at least so many periods back."""
        return f"{aggregate} {self._over(f'from_{periods}_back', _rows(None, f'{periods} PRECEDING'))}"

    def through(self, aggregate: str, periods: int) -> str:
        """Returns an aggregate over so many rows, up to and with this one."""
        return self._sliding(aggregate, self._over(f"last_{periods}", _rows(periods - 1, "CURRENT ROW")))

    def around(self, aggregate: str, periods: int) -> str:
        """Returns an aggregate over this row and so many on either side."""
        over = self._over(f"around_{periods}", _rows(periods, f"{periods} FOLLOWING"))
        return self._sliding(aggregate, over)

    def overall(self, aggregate: str) -> str:
        """Returns an aggregate over the whole series."""
        keys = ", ".join(self.context.keys)
        return f"{aggregate} OVER ({keys and f'PARTITION BY {keys}'})"

    def weight(self, memory: float) -> str:
        """Returns a weight that grows with age, so that a running sum forgets what is old."""
        return f"EXP(_age / {memory:g})"

    def total(self, expression: str, weight: str, condition: str = "") -> str:
        """Returns the weighted sum over the earlier rows that meet a condition."""
        term = weight if expression == "1" else f"{weight} * {expression}"
        return self.before(f"SUM(CASE WHEN {condition} THEN {term} END)" if condition else f"SUM({term})")

    def _sliding(self, aggregate: str, over: str) -> str:
        """Makes a sum or mean of zeros exactly 0, or a later step would divide by its rounding error."""
        function, term = aggregate.removesuffix(")").split("(", 1)
        if function not in ("SUM", "AVG") or "subtracts_in_frames" not in self.context.dialect.traits:
            return f"{aggregate} {over}"
        return f"({aggregate} {over} * SIGN(COUNT(NULLIF({term}, 0)) {over}))"

    def _over(self, name: str, frame: str, stride: int = 1) -> str:
        keys = self.context.keys
        if stride > 1:
            name = f"{name}_by_{stride}"
            keys = [*keys, f"MOD({self.context.dialect('to_integer', '_age')}, {stride})"]
        window = "(" + (f"PARTITION BY {', '.join(keys)} " if keys else "") + f"ORDER BY _t{frame})"
        if "names_windows" not in self.context.dialect.traits:
            return f"OVER {window}"
        self._windows[name] = window
        return f"OVER {name}"


def _rows(start: int | None, end: str) -> str:
    return f" ROWS BETWEEN {'UNBOUNDED' if start is None else start} PRECEDING AND {end}"
