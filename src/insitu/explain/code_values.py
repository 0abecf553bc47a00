"""SQL for the SHAP values of each code that occurs. The formula is in `shap_values`.

The leaves are data, written as text that the engine splits into rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from insitu.explain.leaves import Condition
from insitu.explain.pieces import Piece
from insitu.explain.shap_values import quadrature
from insitu.sql.clauses import numbers
from insitu.sql.dialects import Dialect

# Redshift's longest text has 65,535 bytes.
_LITERAL_BYTES = 60_000
# Fills out a short path. Every row follows it, as did all training rows, so it changes no value.
_NO_CONDITION = "0,0,1,0"


@dataclass(frozen=True)
class Batch:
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

    @cached_property
    def used_slots(self) -> list[int]:
        return sorted({slot for own in self.slots for slot in own.values()})


def values_ctes(batch: Batch, dialect: Dialect) -> str:
    """Returns CTEs that read the codes in `<name>_listed`, and end in a row for each in `<name>_values`."""
    name, piece = batch.name, dialect("divide_integers", "seen", str(batch.codes_per_piece))
    tests = [("gate", "gate"), *((f"mask_{n}", f"wanted_{n}") for n in batch.features)]
    pattern = f"\n    {dialect('bit_separator').strip()} ".join(
        dialect("bit_if", f"({dialect('bit_and', 'seen', mask)} = {wanted})", str(1 << place))
        for place, (mask, wanted) in enumerate(tests)
    )
    sums = ", ".join(f"SUM(part_{slot}) AS slot_{slot}" for slot in batch.used_slots)
    return f"""\
-- A code is the number of a piece of the trees, then a bit for each of its splits.
{name}_codes AS (SELECT DISTINCT {dialect("to_integer", "item")} AS seen FROM {name}_listed),
{_leaves_cte(batch, dialect)}
-- A pattern has a bit for the leaf's class or group, then one for each feature whose splits lead to it.
{name}_patterns AS (
  SELECT seen, leaf AS own_leaf, {pattern} AS own_pattern
  FROM {name}_codes JOIN {name}_leaves ON {piece} = leaf_piece
),
{_formula_ctes(batch, dialect)}
{name}_values AS (
  SELECT {piece} AS piece, seen AS code, {sums}
  FROM {name}_patterns JOIN {name}_parts ON own_leaf = leaf AND own_pattern = pattern
  GROUP BY seen
),
"""


def _formula_ctes(batch: Batch, dialect: Dialect) -> str:
    """Returns CTEs that end in what each leaf gives each slot, for each of its patterns that occurs."""
    name, features, number, fence = batch.name, batch.features, dialect.number, dialect("fence")
    points = list(enumerate(zip(*quadrature(len(features)), strict=True), 1))

    def bit(place: int) -> str:
        is_set = f"{dialect('bit_and', 'pattern', str(1 << place))} > 0"
        return f"CASE WHEN {is_set} THEN {number(1)} ELSE {number(0)} END"

    def factor(feature: int | str, point: float) -> str:
        return f"(share_{feature} * {number(1 - point)} + follows_{feature} * {number(point)})"

    def product(point: float, weight: float) -> str:
        return " * ".join(["counted", number(weight), *(factor(n, point) for n in features)])

    def own(column: str) -> str:
        cases = " ".join(f"WHEN {n - 1} THEN {column}_{n}" for n in features)
        return f"CASE feature {cases} END AS {column}_own"

    passed = "".join(f", share_{n}, place_{n}" for n in features)
    follows = "".join(f",\n    {bit(n)} AS follows_{n}" for n in features)
    products = "".join(f",\n    {product(point, weight)} AS product_{at}" for at, (point, weight) in points)
    integral = " + ".join(f"product_{at} / {factor('own', point)}" for at, (point, _) in points)
    parts = "".join(
        f",\n    SUM(CASE WHEN place_own = {slot} THEN part ELSE {number(0)} END) AS part_{slot}"
        for slot in batch.used_slots
    )
    return f"""{name}_follows AS (
  SELECT leaf, pattern, leaf_value * {bit(0)} AS counted{passed}{follows}
  FROM (SELECT DISTINCT own_leaf, own_pattern AS pattern FROM {name}_patterns) AS different_patterns
  JOIN {name}_leaves ON own_leaf = leaf {fence}
),
-- The Shapley weights are an integral, which these points of Gauss-Legendre quadrature give exactly.
{name}_products AS (
  SELECT leaf, pattern{passed}{"".join(f", follows_{n}" for n in features)}{products}
  FROM {name}_follows {fence}
),
{name}_features AS (
  SELECT leaf, pattern{"".join(f", product_{at}" for at, _ in points)},
    {own("place")},
    {own("share")},
    {own("follows")}
  FROM {name}_products CROSS JOIN {numbers(len(features), "features", "feature")} {fence}
),
{name}_parts AS (
  SELECT leaf, pattern{parts}
  FROM (
    SELECT leaf, pattern, place_own, (follows_own - share_own) * ({integral}) AS part
    FROM {name}_features WHERE place_own > 0
  ) AS feature_parts
  GROUP BY leaf, pattern
),"""


def _leaves_cte(batch: Batch, dialect: Dialect) -> str:
    fields = {"leaf": "to_position", "leaf_piece": "to_integer", "gate": "to_integer"}
    fields["leaf_value"] = "to_double"
    for n in batch.features:
        fields |= {f"mask_{n}": "to_integer", f"wanted_{n}": "to_integer"}
        fields |= {f"share_{n}": "to_double", f"place_{n}": "to_position"}
    columns = ",\n    ".join(
        f"{dialect(cast, dialect('text_piece', 'padded', str(position), dialect.text(',')))} AS {name}"
        for position, (name, cast) in enumerate(fields.items(), 1)
    )
    texts = [""]
    for number, leaf in enumerate(_leaf_texts(batch)):
        if len(texts[-1]) + len(leaf) > _LITERAL_BYTES:
            texts.append("")
        texts[-1] += f";{number},{leaf}"
    rows = "\n    UNION ALL ".join(dialect("each_piece", f"'{text[1:]}'", "';'") for text in texts)
    padded = dialect("concat", "item", dialect.text(f",{_NO_CONDITION}" * len(batch.features)))
    return f"""\
-- For each feature on a leaf's path: its bits, what they must be, its share of training rows, and its slot.
{batch.name}_leaves AS (
  SELECT
    {columns}
  FROM (SELECT {padded} AS padded FROM ({rows}) AS leaf_texts) AS padded_texts {dialect("fence")}
),"""


def _leaf_texts(batch: Batch) -> Iterator[str]:
    for number, (piece, slots) in enumerate(zip(batch.pieces, batch.slots, strict=True)):
        bits = {question: 1 << place for place, question in enumerate(piece.questions)}
        for leaf in piece.leaves:
            conditions = (
                f"{_masks(each, bits)},{each.share!r},{slots[each.total]}" for each in leaf.conditions
            )
            gate = 0 if leaf.gate is None else bits[leaf.gate]
            yield ",".join([f"{number},{gate},{leaf.value!r}", *conditions])


def _masks(condition: Condition, bits: Mapping[int, int]) -> str:
    """Returns the bits of a code that a condition reads, and what they must be. No code gives -1."""
    yes = sum({bits[question] for question, answer in condition.answers if answer})
    no = sum({bits[question] for question, answer in condition.answers if not answer})
    return f"{yes | no},{-1 if yes & no else yes}"
