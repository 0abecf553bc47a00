"""A linear model's features as a narrow table, and the sums over it that give a loss and its gradient.

The table has one small integer for each categorical column, however many features an encoder makes of it,
and one double for each other feature. Its *basis* has a column of ones, a column for each level, and each
double less its mean. Every feature is a linear combination of that basis.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from insitu.errors import TooLargeError
from insitu.ir import Check, Column, Const, Graph, Input, Lookup, Node, Op, Output
from insitu.ir.evaluate import Values
from insitu.ir.functions import ordered_sum
from insitu.sql.clauses import hashed
from insitu.sql.operations import constant
from insitu.sql.program import Program, lower
from insitu.training.trainers.warehouse.losses import Loss
from insitu.training.trainers.warehouse.stored_rows import StoredRows, program_sql

OUTCOME, WEIGHT = Input("outcome"), Input("weight")
# Spark and ClickHouse take at most 64 columns in GROUPING SETS.
_MOST_SETS = 60
_BYTES_PER_CONSTANT = 24


@dataclass(frozen=True)
class Sums:
    """The loss of all rows. `gradient` has a row for each column of the basis, and a column for each score.

    `curvature` is the sum of the rows' curvatures for each column of the basis, times its square.
    """

    loss: float
    gradient: Values
    curvature: Values


def score_nodes(count: int) -> list[Node]:
    return [Input(f"score_{number}") for number in range(count)]


class Design:
    """The stored table. A feature is `basis @ to_features`."""

    def __init__(
        self, rows: StoredRows, features: Sequence[Node], checks: Sequence[Check], outcome: Node, weight: Node
    ) -> None:
        self._rows, self._dialect, self.row_count = rows, rows.table.dialect, rows.count
        parts = [_affine_part(node) for node in features]
        self.levels = list(dict.fromkeys(core.level for core, _, _ in parts if isinstance(core, Lookup)))
        self.numbers = list(dict.fromkeys(c for c, _, _ in parts if not isinstance(c, Lookup | Const)))
        self.starts = np.cumsum([1, *(level.missing for level in self.levels)])
        self.size = int(self.starts[-1]) + len(self.numbers)
        self.nodes = [*self.levels, *self.numbers, outcome, weight]
        self._codes = [f"code_{number}" for number in range(len(self.levels))]
        self._doubles = [f"double_{number}" for number in range(len(self.numbers))]
        self._columns = [*self._codes, *self._doubles, OUTCOME.name, WEIGHT.name]
        self.relation = self._store(checks)
        self.means, self.reach, self.total_weight = self._summarise()
        self.to_features = self._to_features(parts)
        self._programs: dict[int, Program] = {}

    def _store(self, checks: Sequence[Check]) -> str:
        select, program = self._rows.computing(self.nodes, checks)
        casts = ["to_position"] * len(self.levels) + ["to_double"] * (len(self.numbers) + 2)
        listed = ", ".join(
            f"{self._dialect(cast, f'value_{number}')} AS {name}"
            for number, (cast, name) in enumerate(zip(casts, self._columns, strict=True))
        )
        relation = self._rows.scratch.store(f"SELECT {listed}, failed_check FROM ({select}) AS computed")
        self._rows.refuse_failed_checks(relation, program)
        return relation

    def _summarise(self) -> tuple[Values, Values, float]:
        """Returns the doubles' means, the range of each column of the basis, and the total weight."""
        calls = [
            f"AVG({name}) AS mean_{name}, MAX({name}) - MIN({name}) AS range_{name}" for name in self._doubles
        ]
        select = f"SELECT {', '.join([*calls, 'SUM(weight) AS total'])} FROM {self.relation}"
        found = np.concatenate(_arrays(self._fetch(select)))
        return found[:-1:2], np.concatenate([np.ones(self.starts[-1]), found[1::2]]), float(found[-1])

    def _to_features(self, parts: Sequence[tuple[Node, float, float]]) -> sparse.csr_array:
        starts = dict(zip(self.levels, self.starts.tolist(), strict=False))
        places = {node: number for number, node in enumerate(self.numbers)}
        entries = []
        for feature, (core, factor, offset) in enumerate(parts):
            if isinstance(core, Lookup):
                usual, first = core.default, starts[core.level] - 1
                listed = zip(core.positions, core.values, strict=True)
                entries += [(factor * (value - usual), first + at, feature) for at, value in listed]
            elif isinstance(core, Const):
                usual = core.value
            else:
                usual = self.means[places[core]]
                entries.append((factor, self.starts[-1] + places[core], feature))
            entries.append((factor * usual + offset, 0, feature))
        values, *places_at = zip(*entries, strict=True)
        return sparse.csr_array((values, tuple(places_at)), shape=(self.size, len(parts)))

    def rows_of_levels(self, block: int, is_wanted: Values, each: int) -> list[Values]:
        """Returns the columns of a few rows for each wanted level of one categorical column."""
        dialect, code, listed = self._dialect, self._codes[block], ", ".join(self._columns)
        order = hashed(self._columns, dialect)
        ranked = (
            f"SELECT {listed}, ROW_NUMBER() OVER (PARTITION BY {code} ORDER BY {order}) AS place "
            f"FROM {self.relation} WHERE {self._looked_up(is_wanted.astype(float), code)} > 0"
        )
        return _arrays(self._fetch(f"SELECT {listed} FROM ({ranked}) AS ranked WHERE place <= {each}"))

    def sums(self, loss: Loss, weights: Values, *, in_cells: bool, thorough: bool = False) -> Sums:
        """Runs one pass, in which the scores are `basis @ weights`.

        `in_cells` first sums the rows that share all their levels, which pays where there are few such cells.
        The curvature of the doubles is summed only if `thorough`.
        """
        scores, count = range(weights.shape[1]), len(self._doubles)
        self._refuse_too_wide(len(scores))
        centred = [
            f"({name} - {self._dialect.number(m)})" for name, m in zip(self._doubles, self.means, strict=True)
        ]
        terms = ["loss", "curvature", *(f"slope_{k}" for k in scores)]
        terms += [f"slope_{k} * {double}" for double in centred for k in scores]
        terms += [f"curvature * {double} * {double}" for double in centred] * thorough
        with self._rows.scratch.scope():
            totals, by_level = self._summed(self._row_terms(loss, weights, centred), terms, in_cells)
        slopes, of_doubles = slice(2, 2 + len(scores)), totals[2 + len(scores) :]
        gradient = [totals[None, slopes], by_level[:, slopes], of_doubles[: count * len(scores)]]
        squares = of_doubles[count * len(scores) :] if thorough else np.zeros(count)
        return Sums(
            float(totals[0]),
            np.vstack([part.reshape(-1, len(scores)) for part in gradient]),
            np.concatenate([totals[1:2], by_level[:, 1], squares]),
        )

    def _row_terms(self, loss: Loss, weights: Values, centred: Sequence[str]) -> str:
        """Returns a SELECT of each row's weighted loss, curvature and slopes, with its codes and doubles."""
        dialect, reads = self._dialect, {OUTCOME.name: OUTCOME.name, WEIGHT.name: WEIGHT.name}
        for number, column in enumerate(weights.T):
            _, *tables, factors = np.split(column, self.starts)
            addends = [dialect.number(column[0]), *map(self._looked_up, tables, self._codes)]
            addends += [f"{dialect.number(f)} * {double}" for f, double in zip(factors, centred, strict=True)]
            reads[f"score_{number}"] = _balanced_sum(addends)
        if id(loss) not in self._programs:
            nodes = {"loss": loss.value, "curvature": ordered_sum(loss.curvatures)}
            nodes |= {f"slope_{number}": slope for number, slope in enumerate(loss.slopes)}
            outputs = [Output(name, WEIGHT * node) for name, node in nodes.items()]
            self._programs[id(loss)] = lower(Graph(tuple(map(Column, reads)), ()).giving(outputs), dialect)
        kept = [*self._codes, *self._doubles]
        return program_sql(self._programs[id(loss)], reads, self.relation, dialect, self._rows.scratch, kept)

    def _summed(self, rows: str, terms: Sequence[str], in_cells: bool) -> tuple[Values, Values]:
        """Returns the sum of each term over all rows, and over the rows of each level."""
        if in_cells and self._codes[1:]:
            codes = ", ".join(self._codes)
            cells = ", ".join(f"SUM({term}) AS cell_{number}" for number, term in enumerate(terms))
            rows = f"SELECT {codes}, {cells} FROM ({rows}) AS terms GROUP BY {codes}"
            terms = [f"cell_{number}" for number in range(len(terms))]
        sums = ", ".join(f"SUM({term}) AS sum_{number}" for number, term in enumerate(terms))
        by_level = np.zeros((self.starts[-1] - 1, len(terms)))
        if not self._codes:
            return np.concatenate(_arrays(self._fetch(f"SELECT {sums} FROM ({rows}) AS summed"))), by_level
        for first in range(0, len(self._codes), _MOST_SETS):
            some = self._codes[first : first + _MOST_SETS]
            sets = ", ".join(f"({code})" for code in some)
            select = (
                f"SELECT {', '.join(some)}, {sums} FROM ({rows}) AS summed GROUP BY GROUPING SETS ({sets})"
            )
            found = _arrays(self._fetch(select))
            # The codes of other sets are NULL, or 0 on ClickHouse.
            for start, codes_found in zip(self.starts[first:], found[: len(some)], strict=False):
                own = codes_found > 0
                by_level[start - 2 + codes_found[own].astype(int)] = np.transpose(found[len(some) :])[own]
        return by_level[: self.starts[1] - 1].sum(axis=0), by_level

    def _refuse_too_wide(self, scores: int) -> None:
        budget, name = self._dialect.budget, self._dialect.name
        sums = (len(self._doubles) + 1) * (scores + 1) + len(self._codes)
        if sums > budget.columns or self.size * scores * _BYTES_PER_CONSTANT > budget.text_bytes * 0.9:
            raise TooLargeError(
                f"The model has {self.size * scores:,} coefficients, too many for one {name} query. Use "
                "fewer features, levels or classes, or take `fit: warehouse` out to fit on a sample."
            )

    def _looked_up(self, table: Values, code: str) -> str:
        return self._dialect("element", ",".join(constant(value, self._dialect) for value in table), code)

    def _fetch(self, select: str) -> pa.Table:
        return self._rows.table.connection.fetch(select)


def _arrays(rows: pa.Table) -> list[Values]:
    return [column.cast(pa.float64()).to_numpy() for column in rows.columns]


def _balanced_sum(addends: Sequence[str]) -> str:
    """Engines limit how deeply an expression may nest."""
    if len(addends) <= 16:
        return " + ".join(addends)
    half = len(addends) // 2
    return f"({_balanced_sum(addends[:half])}) + ({_balanced_sum(addends[half:])})"


def _affine_part(node: Node) -> tuple[Node, float, float]:
    """Returns the core, factor and offset for which a feature is `core * factor + offset`."""
    match node:
        case Op(name="add" | "subtract" | "multiply" | "divide" as name, args=(inner, Const(value=value))):
            core, factor, offset = _affine_part(inner)
            if name in ("add", "subtract"):
                return core, factor, offset + (value if name == "add" else -value)
            if name == "multiply" or value:
                scale = value if name == "multiply" else 1 / value
                return core, factor * scale, offset * scale
        case Lookup() if not np.isfinite([*node.values, node.default]).all():
            return Op((node,), "defined"), 1.0, 0.0
    return node, 1.0, 0.0
