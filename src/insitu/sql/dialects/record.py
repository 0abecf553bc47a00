"""What insitu knows about an engine."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

# A double as `literal` writes it, unless it is part of a name or has its cast already.
DOUBLE_PATTERN = r"(?<![\w.])(\d(?:\.\d+)?e-?\d+)(?![\w:])"
# Text, names and comments, on the engines whose doubles need a cast. Those escape a quote by doubling it.
QUOTED_PATTERN = r"""('[^']*'|"[^"]*"|--.*)"""
PLAIN_NAME_PATTERN = "[a-z_][a-z0-9_]*"

# Pairs of what is found and what is written for it, applied in order.
Escapes = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Budget:
    """The most that one statement may hold under an engine's default settings."""

    text_bytes: int
    tree_splits: int
    steps: int
    columns: int
    # How many SELECTs a statement may have once each CTE is written out for each of its readers
    inlined_selects: int = 200
    # How many of an array's numbers count as one split.
    array_values_per_split: int = 4
    # With the trait `pays_per_split`, how many splits take as long as one step through arrays.
    splits_per_array_step: int = 10
    # A large ensemble is scored in blocks of about this many splits. Each computes its own shared tests, so
    # that no table between two statements holds those. 0 is for no blocks.
    block_splits: int = 0
    # How many columns drift counts in one scan. A vectorised engine slows once they outgrow the CPU's cache.
    counted_columns: int = 250


@dataclass(frozen=True)
class Dialect:
    """One engine's way of writing SQL.

    Code that builds SQL goes through these methods and traits and never tests `name`, so that a new engine
    needs only a record.
    """

    name: str
    adapters: tuple[str, ...]
    templates: Mapping[str, str]
    traits: frozenset[str]
    budget: Budget
    text_escapes: Escapes = (("'", "''"),)
    name_escapes: Escapes = (('"', '""'),)
    name_quote: str = '"'
    folds_to_upper_case: bool = False

    def __call__(self, template: str, *arguments: str) -> str:
        """Spell one operation of `standard.TEMPLATES`, such as `dialect("exp", "x")`."""
        return self.templates[template].format(*arguments)

    def when(self, trait: str, with_it: str, without_it: str = "") -> str:
        """Choose between two pieces of SQL by one of `standard.TRAITS`."""
        return with_it if trait in self.traits else without_it

    def identifier(self, name: str) -> str:
        """Quote a user's column name. A plain lower-case name means what it would mean unquoted."""
        if self.folds_to_upper_case and re.fullmatch(PLAIN_NAME_PATTERN, name):
            name = name.upper()
        return self.quoted(name)

    def quoted(self, name: str) -> str:
        """Quote a name exactly as the engine's catalog spells it."""
        return self.name_quote + _escape(name, self.name_escapes) + self.name_quote

    def text(self, value: str) -> str:
        """Quote a user's text as a string literal."""
        return "'" + _escape(value, self.text_escapes) + "'"

    def verbatim(self, sql: str) -> str:
        """Pass on SQL or a comment that a user wrote."""
        return sql

    def number(self, value: float) -> str:
        """Write one constant of type double. NaN stands for a missing value."""
        if math.isnan(value):
            return self("to_double", "NULL")
        if math.isinf(value):
            return self("infinity") if value > 0 else f"(-{self('infinity')})"
        typed = self("double_literal", literal(abs(value)))
        return f"(-{typed})" if value < 0 else typed

    def doubles(self, sql: str) -> str:
        """Make every `literal` in a block of SQL a double."""
        template = self.templates["double_literal"]
        if template == "{0}":
            return sql
        pieces = re.split(QUOTED_PATTERN, sql)
        pieces[::2] = [re.sub(DOUBLE_PATTERN, template.format(r"\1"), piece) for piece in pieces[::2]]
        return "".join(pieces)

    def sum_float32(self, terms: Sequence[str]) -> str:
        """Add doubles from left to right, rounding each term and each partial sum to float32."""
        rounded = [self("narrow", term) for term in terms]
        if "reduces_lists" in self.traits:
            rounded[1:] = [", ".join(rounded[1:])]
        return self("to_double", reduce(lambda total, term: self("add_narrow", total, term), rounded))


def literal(value: float) -> str:
    """The shortest exponent form of a finite double. Plain digits would be decimals on most engines."""
    digits, _, exponent = repr(float(value)).partition("e")
    if exponent:
        return f"{digits}e{int(exponent)}"
    sign, (whole, _, fraction) = "-" * digits.startswith("-"), digits.lstrip("-").partition(".")
    significant = (whole + fraction).lstrip("0")
    power = len(significant) - len(fraction) - 1
    significant = significant.rstrip("0")
    if not significant:
        return "0e0"
    return f"{sign}{significant[0]}{'.' * (len(significant) > 1)}{significant[1:]}e{power}"


def _escape(text: str, escapes: Escapes) -> str:
    for found, written in escapes:
        text = text.replace(found, written)
    return text
