"""TreeSHAP in SQL: find the codes that occur, compute each one's values once, then join and add.

The leaves are data, written as text that the engine splits into rows. The formula is in `shap_values`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from insitu.explain.chain import Chain
from insitu.explain.leaves import Condition, Leaf, Leaves
from insitu.explain.pieces import Piece, pack
from insitu.explain.shap_values import quadrature
from insitu.sql.clauses import numbers
from insitu.sql.dialects import Dialect
from insitu.sql.levels import is_among
from insitu.sql.program import RESERVED_BYTES

# Trino's ARRAY takes 254 items, and a code must stay below 2^53 on engines whose lists hold doubles.
_PIECES_PER_BATCH = 250
# A join for each piece is fastest, until planning them all takes longer than running them.
_MOST_JOINS, _JOINS_PER_STEP = 1500, 20
# Redshift's longest text has 65,535 bytes.
_LITERAL_BYTES = 60_000
_LEAVES_PER_PIECE = 100
# The most that a leaf's condition and a piece's question take of a statement.
_CONDITION_BYTES, _QUESTION_BYTES, _QUESTION_COST = 45, 25, 2
_NO_CONDITION = "0,0,1,0"


def add_shap_totals(chain: Chain, leaves: Leaves, bins: Sequence[str]) -> dict[int, str]:
    """Adds the steps that turn the columns `bins` into TreeSHAP's totals, and returns the column of each."""
    writer, dialect = _ShapWriter(chain, leaves), chain.dialect
    pieces = pack(leaves.leaves, _LEAVES_PER_PIECE)
    whole = {f"bin_{n}": dialect("to_position", f"COALESCE({sql}, 1)") for n, sql in enumerate(bins)}
    chain.add("shap_bins", whole, dropped=bins)
    if "joins_cheaply" in dialect.traits and len(pieces) <= _MOST_JOINS:
        writer.join_each(pieces)
    else:
        writer.join_in_batches(pieces)
    return writer.totals


@dataclass(frozen=True)
class _Batch:
    """Pieces whose values one query computes. `slots` has each piece's column for each of its totals."""

    name: str
    pieces: Sequence[Piece]
    slots: Sequence[Mapping[int, int]]

    @cached_property
    def codes_per_piece(self) -> int:
        return 1 << max(len(piece.questions) for piece in self.pieces)

    @cached_property
    def features(self) -> range:
        """Returns a number for each feature of the longest path."""
        return range(1, 1 + max(len(leaf.conditions) for piece in self.pieces for leaf in piece.leaves))


class _ShapWriter:
    def __init__(self, chain: Chain, leaves: Leaves) -> None:
        self._chain, self._dialect, self._bins = chain, chain.dialect, leaves.bins
        self._questions = [
            is_among(f"bin_{each.bin}", each.values, leaves.bins[each.bin].count) for each in leaves.questions
        ]
        self.totals: dict[int, str] = {}

    def join_each(self, pieces: Sequence[Piece]) -> None:
        """Joins the rows with each piece's values in turn."""
        chain, slots = self._chain, [{total: n for n, total in enumerate(each.totals, 1)} for each in pieces]
        batch = _Batch("shap", pieces, slots)
        codes = self._codes(batch)
        helpers = self._listed(batch, "", chain.last) + _values_ctes(batch, self._dialect)
        for step, start in enumerate(range(0, len(pieces), _JOINS_PER_STEP), 1):
            joined = range(start, min(start + _JOINS_PER_STEP, len(pieces)))
            coded = {f"code_{number}": codes[number] for number in joined}
            chain.add(f"shap_codes_{step}", coded, helpers=helpers * (step == 1))
            joins, added = "", dict[int, list[str]]()
            for number in joined:
                # Every row finds its code. An outer join keeps the planner from changing the order.
                own = f"piece_{number}"
                matching = f"{own}.piece = {number} AND {own}.code = code_{number}"
                joins += f"\n  LEFT JOIN shap_values AS {own} ON {matching}"
                for total, slot in slots[number].items():
                    added.setdefault(total, []).append(f"piece_{number}.slot_{slot}")
            self._add_up(f"shap_sums_{step}", added, list(coded), joins=joins)

    def join_in_batches(self, pieces: Sequence[Piece]) -> None:
        """Makes a row of each piece of each row, so that a statement needs one join and one GROUP BY.

        Rows that have the same bins have the same values, and are worked out once.
        """
        chain, dialect, keys = self._chain, self._dialect, self._keys()
        chain.add("shap_keys", keys)
        listed = ", ".join(keys)
        for number, own in enumerate(self._batches(pieces), 1):
            slots = {total: total + 1 for total in sorted({total for piece in own for total in piece.totals})}
            batch = _Batch(name := f"shap_{number}", own, [slots] * len(own))
            bins = ", ".join(f"bin_{n}" for n in range(len(self._bins)))
            distinct = f"(SELECT DISTINCT {listed}, {bins} FROM {chain.last}) AS different_rows"
            sums = ", ".join(f"SUM(slot_{slot}) AS added_{slot}" for slot in slots.values())
            helpers = f"""{self._listed(batch, f"{listed}, ", distinct)}{_values_ctes(batch, dialect)}\
{name}_added AS (
  SELECT {", ".join(f"{key} AS added_{key}" for key in keys)}, {sums}
  FROM {name}_listed JOIN {name}_values ON {dialect("to_integer", "item")} = code
  GROUP BY {listed}
),
"""
            joins = f"JOIN {name}_added ON {' AND '.join(f'{key} = added_{key}' for key in keys)}"
            added = {total: [f"added_{slot}"] for total, slot in slots.items()}
            cost = _QUESTION_COST * sum(len(piece.questions) for piece in own)
            self._add_up(
                f"{name}_sums", added, [], joins=joins, helpers=helpers, cost=cost, reads_a_table=True
            )

    def _add_up(self, name: str, added: Mapping[int, list[str]], spent: list[str], **step: Any) -> None:
        """Adds a step whose `joins` bring further terms for some totals."""
        earlier = {total: self.totals[total] for total in added if total in self.totals}
        # An alias is never used twice, since on ClickHouse it would hide the column that it is made from.
        self.totals |= {total: f"{name}_{total}" for total in added}
        sums = {
            self.totals[total]: " + ".join([earlier[total], *terms] if total in earlier else terms)
            for total, terms in added.items()
        }
        self._chain.add(name, sums, dropped=[*spent, *earlier.values()], **step)

    def _codes(self, batch: _Batch) -> list[str]:
        dialect, codes = self._dialect, []
        for number, piece in enumerate(batch.pieces):
            bits = [
                dialect("bit_if", f"({self._questions[question]})", str(1 << place))
                for place, question in enumerate(piece.questions)
            ]
            offset = dialect("to_integer", str(number * batch.codes_per_piece))
            codes.append(f"{offset} + ({dialect('bit_separator').join(bits)})")
        return codes

    def _listed(self, batch: _Batch, kept: str, source: str) -> str:
        """Returns CTEs that end in a row for each piece of each row, and then in the different codes."""
        name, dialect, codes = batch.name, self._dialect, self._codes(batch)
        columns = ",".join(f"\n    {code} AS code_{number}" for number, code in enumerate(codes))
        listed = ", ".join(f"code_{number}" for number in range(len(codes)))
        code = dialect("to_integer", "item")
        return f"""\
-- A code is the number of a piece of the trees, then a bit for each of its splits.
{name}_coded AS (
  SELECT {kept}{columns}
  FROM {source}
),
{name}_listed AS {dialect("not_stored")}({dialect("each_number", kept, listed, f"{name}_coded")}),
{name}_codes AS (SELECT DISTINCT {code} AS seen FROM {name}_listed),
"""

    def _keys(self) -> dict[str, str]:
        """Returns a few integers that together tell all the bins."""
        words, stride = [list[str]()], 1
        for number, each in enumerate(self._bins):
            if stride * (each.count + 1) > 2**62:
                words, stride = [*words, []], 1
            words[-1].append(f"{self._dialect('to_integer', f'bin_{number}')} * {stride}")
            stride *= each.count + 1
        return {f"bins_key_{number}": " + ".join(word) for number, word in enumerate(words, 1)}

    def _batches(self, pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
        """Yields runs of pieces that fit one statement, with room to spare for the formula."""
        budget, batch, filled = self._dialect.budget, list[Piece](), 0.0
        for piece in pieces:
            size = _CONDITION_BYTES * sum(len(leaf.conditions) + 1 for leaf in piece.leaves)
            size += sum(_QUESTION_BYTES + len(self._questions[asked]) for asked in piece.questions)
            share = max(
                size / (0.7 * budget.text_bytes - RESERVED_BYTES),
                _QUESTION_COST * len(piece.questions) / (0.8 * budget.tree_splits),
            )
            if batch and (filled + share > 1 or len(batch) == _PIECES_PER_BATCH):
                yield batch
                batch, filled = [], 0.0
            batch.append(piece)
            filled += share
        yield batch


def _values_ctes(batch: _Batch, dialect: Dialect) -> str:
    """Returns CTEs that end in a row for each code that occurs, with a column for each slot."""
    name, features, number = batch.name, batch.features, dialect.number
    points = list(enumerate(zip(*quadrature(len(features)), strict=True), 1))

    def holds(mask: str, wanted: str) -> str:
        return (
            f"CASE WHEN {dialect('bit_and', 'seen', mask)} = {wanted} THEN {number(1)} ELSE {number(0)} END"
        )

    def factor(feature: int | str, point: float) -> str:
        return f"(share_{feature} * {number(1 - point)} + follows_{feature} * {number(point)})"

    def of_feature(column: str) -> str:
        return (
            f"CASE feature {' '.join(f'WHEN {n - 1} THEN {column}_{n}' for n in features)} END AS {column}_of"
        )

    passed = "".join(f", share_{n}, place_{n}" for n in features)
    follows = "".join(f",\n    {holds(f'mask_{n}', f'wanted_{n}')} AS follows_{n}" for n in features)
    products = "".join(
        f",\n    counted * {number(weight)} * "
        f"{' * '.join(factor(n, point) for n in features)} AS product_{at}"
        for at, (point, weight) in points
    )
    integral = " + ".join(f"product_{at} / {factor('of', point)}" for at, (point, _) in points)
    slots = "".join(
        f",\n    SUM(CASE WHEN place_of = {slot} THEN part ELSE {number(0)} END) AS slot_{slot}"
        for slot in sorted({slot for own in batch.slots for slot in own.values()})
    )
    piece = dialect("divide_integers", "seen", str(batch.codes_per_piece))
    return f"""{_leaves_cte(batch, dialect)}\
{name}_follows AS (
  SELECT seen, leaf_value * {holds("gate", "gate")} AS counted{passed}{follows}
  FROM {name}_codes JOIN {name}_leaves ON {piece} = leaf_piece {dialect("fence")}
),
-- The Shapley weights are an integral, which these points of Gauss-Legendre quadrature give exactly.
{name}_products AS (
  SELECT seen{passed}{"".join(f", follows_{n}" for n in features)}{products}
  FROM {name}_follows {dialect("fence")}
),
{name}_features AS (
  SELECT seen{"".join(f", product_{at}" for at, _ in points)},
    {of_feature("place")},
    {of_feature("share")},
    {of_feature("follows")}
  FROM {name}_products CROSS JOIN {numbers(len(features), "features", "feature")} {dialect("fence")}
),
{name}_parts AS (
  SELECT seen, place_of, SUM((follows_of - share_of) * ({integral})) AS part
  FROM {name}_features WHERE place_of > 0 GROUP BY seen, place_of
),
{name}_values AS (
  SELECT {piece} AS piece, seen AS code{slots}
  FROM {name}_parts GROUP BY seen
),
"""


def _leaves_cte(batch: _Batch, dialect: Dialect) -> str:
    fields = {"leaf_piece": "to_integer", "gate": "to_integer", "leaf_value": "to_double"}
    for n in batch.features:
        fields |= {f"mask_{n}": "to_integer", f"wanted_{n}": "to_integer"}
        fields |= {f"share_{n}": "to_double", f"place_{n}": "to_position"}
    comma = dialect.text(",")
    columns = ",\n    ".join(
        f"{dialect(cast, dialect('text_piece', 'padded', str(position), comma))} AS {name}"
        for position, (name, cast) in enumerate(fields.items(), 1)
    )
    texts = [""]
    for number, (piece, slots) in enumerate(zip(batch.pieces, batch.slots, strict=True)):
        bits = {question: 1 << place for place, question in enumerate(piece.questions)}
        for leaf in piece.leaves:
            row = _leaf_text(number, leaf, bits, slots)
            if len(texts[-1]) + len(row) > _LITERAL_BYTES:
                texts.append("")
            texts[-1] += f";{row}"
    rows = "\n    UNION ALL ".join(dialect("each_piece", f"'{text[1:]}'", "';'") for text in texts)
    padded = dialect("concat", "item", dialect.text(f",{_NO_CONDITION}" * len(batch.features)))
    return f"""\
-- For each feature on a leaf's path: its bits, what they must be, its share of training rows, and its slot.
{batch.name}_leaves AS (
  SELECT
    {columns}
  FROM (SELECT {padded} AS padded FROM ({rows}) AS leaf_texts) AS padded_texts {dialect("fence")}
),
"""


def _leaf_text(piece: int, leaf: Leaf, bits: Mapping[int, int], slots: Mapping[int, int]) -> str:
    def written(condition: Condition) -> str:
        yes, no = (
            sum({bits[q] for q, own in condition.answers if own == answer}) for answer in (True, False)
        )
        return f"{yes | no},{-1 if yes & no else yes},{condition.share!r},{slots[condition.total]}"

    gate = 0 if leaf.gate is None else bits[leaf.gate]
    return ",".join([f"{piece},{gate},{leaf.value!r}", *map(written, leaf.conditions)])
