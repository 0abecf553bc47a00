"""TreeSHAP in SQL: find the codes that occur, compute each one's values once, then join and add."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from insitu.explain.chain import Chain
from insitu.explain.code_values import Batch, values_ctes
from insitu.explain.leaves import Leaves
from insitu.explain.pieces import Piece, pack
from insitu.sql.levels import is_among
from insitu.sql.program import RESERVED_BYTES

# Trino's ARRAY takes 254 items, and a code must stay below 2^53 on engines whose lists hold doubles.
_PIECES_PER_BATCH = 250
# A join for each piece is fastest, until planning them all takes longer than running them.
_MOST_JOINS, _JOINS_PER_STEP = 300, 20
_LEAVES_PER_PIECE = 100
# The most that a leaf's condition and a piece's question take of a statement.
_CONDITION_BYTES, _QUESTION_BYTES, _QUESTION_COST = 45, 25, 2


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


class _ShapWriter:
    def __init__(self, chain: Chain, leaves: Leaves) -> None:
        self._chain, self._dialect, self._bins = chain, chain.dialect, leaves.bins
        self._questions = [
            is_among(f"bin_{each.bin}", each.values, leaves.bins[each.bin].last) for each in leaves.questions
        ]
        self.totals: dict[int, str] = {}

    def join_each(self, pieces: Sequence[Piece]) -> None:
        """Joins the rows with each piece's values in turn."""
        chain, slots = self._chain, [{total: n for n, total in enumerate(each.totals, 1)} for each in pieces]
        batch, dialect = Batch("shap", pieces, slots), self._dialect
        codes, numbers = self._codes(batch), range(len(pieces))
        # Computing the codes twice takes less than storing them. In one SELECT they share their questions.
        listed = f"shap_listed AS (\n  {self._each_code(codes, '', chain.last)}\n),\n"
        coded = {f"code_{number}": code for number, code in enumerate(codes)}
        bins = [f"bin_{number}" for number in range(len(self._bins))]
        chain.add("shap_coded", coded, dropped=bins, helpers=listed + values_ctes(batch, dialect))
        for step, start in enumerate(numbers[::_JOINS_PER_STEP], 1):
            joined = numbers[start : start + _JOINS_PER_STEP]
            joins, added = "", dict[int, list[str]]()
            for number in joined:
                # Every row finds its code. An outer join keeps the planner from changing the order.
                own = f"piece_{number}"
                matching = f"{own}.piece = {number} AND {own}.code = code_{number}"
                joins += f"\n  LEFT JOIN shap_values AS {own} ON {matching}"
                for total, slot in slots[number].items():
                    added.setdefault(total, []).append(f"piece_{number}.slot_{slot}")
            self._add_up(f"shap_sums_{step}", added, [f"code_{number}" for number in joined], joins=joins)

    def join_in_batches(self, pieces: Sequence[Piece]) -> None:
        """Makes a row of each piece of each row, so that a statement needs one join and one GROUP BY.

        Rows that have the same bins have the same values, and are worked out once.
        """
        chain, dialect, keys = self._chain, self._dialect, self._keys()
        chain.add("shap_keys", keys)
        listed = ", ".join(keys)
        for number, own in enumerate(self._batches(pieces), 1):
            slots = {total: total + 1 for total in sorted({total for piece in own for total in piece.totals})}
            batch = Batch(name := f"shap_{number}", own, [slots] * len(own))
            bins = ", ".join(f"bin_{n}" for n in range(len(self._bins)))
            distinct = f"(SELECT DISTINCT {listed}, {bins} FROM {chain.last}) AS different_rows"
            sums = ", ".join(f"SUM(slot_{slot}) AS added_{slot}" for slot in slots.values())
            helpers = f"""{name}_listed AS {dialect("not_stored")}(
  {self._each_code(self._codes(batch), f"{listed}, ", distinct)}
),
{values_ctes(batch, dialect)}\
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

    def _codes(self, batch: Batch) -> list[str]:
        dialect, codes = self._dialect, []
        for number, piece in enumerate(batch.pieces):
            bits = [
                dialect("bit_if", f"({self._questions[question]})", str(1 << place))
                for place, question in enumerate(piece.questions)
            ]
            offset = dialect("to_integer", str(number * batch.codes_per_piece))
            codes.append(f"{offset} + ({dialect('bit_separator').join(bits)})")
        return codes

    def _each_code(self, codes: Sequence[str], kept: str, source: str) -> str:
        """Selects a row for each of the codes of each row, with the columns `kept` and the code as `item`."""
        names = [f"code_{number}" for number in range(len(codes))]
        columns = ",".join(f"\n    {code} AS {name}" for name, code in zip(names, codes, strict=True))
        coded = f"(SELECT {kept}{columns}\n  FROM {source}) AS coded"
        return self._dialect("each_number", kept, ", ".join(names), coded)

    def _keys(self) -> dict[str, str]:
        """Returns a few integers that together tell all the bins."""
        words, stride = [list[str]()], 1
        for number, each in enumerate(self._bins):
            if stride * (each.last + 1) > 2**62:
                words, stride = [*words, []], 1
            words[-1].append(f"{self._dialect('to_integer', f'bin_{number}')} * {stride}")
            stride *= each.last + 1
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
