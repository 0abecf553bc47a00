"""The nodes of a bag of words. They cost a row as much as it has words, however large the vocabulary is."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from insitu.ir.nodes import Node
from insitu.ir.operations import Floats

# What a term's count becomes: itself, 1, or one more than its logarithm.
Frequency = Literal["count", "binary", "log"]

MAX_TERMS = 5_000
TERM = re.compile(r"\w+( \w+)*")


@dataclass(frozen=True, eq=False)
class Words(Node):
    """A text's n-grams, of `shortest` to `longest` words with spaces between. Only `Terms` reads them.

    A word is a run of at least `least_letters` letters, digits or underscores that is no stop word.
    """

    least_letters: int
    shortest: int
    longest: int
    stop_words: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.args) != 1 or not (
            1 <= self.shortest <= self.longest <= 10 and 1 <= self.least_letters <= 255
        ):
            raise ValueError("words need one text, and n-grams of 1 to 10 words")
        if not all(map(TERM.fullmatch, self.stop_words)):
            raise ValueError("a stop word is no word")

    def reads_as_text(self, position: int) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Terms(Node):
    """How often each term of a vocabulary is among some `Words`. Only `TermSum` reads this.

    A reader makes one of these for each `MAX_TERMS` terms, so that each fits a statement on any engine.
    """

    vocabulary: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.args) != 1 or not isinstance(self.args[0], Words):
            raise ValueError("terms are counted in one set of words")
        is_sound = all(map(TERM.fullmatch, self.vocabulary)) and len(set(self.vocabulary)) == len(
            self.vocabulary
        )
        if not is_sound or not self.vocabulary:
            raise ValueError("a vocabulary holds one or more different terms")


@dataclass(frozen=True, eq=False)
class TermSum(Node):
    """The sum, over the terms at these positions from 0 that a row has, of frequency times weight.

    With `is_squared`, each product is squared.
    """

    positions: tuple[int, ...]
    weights: tuple[float, ...]
    frequency: Frequency = "count"
    is_squared: bool = False

    def __post_init__(self) -> None:
        if (
            len(self.args) != 1
            or not isinstance(self.args[0], Terms)
            or self.frequency not in get_args(Frequency)
        ):
            raise ValueError("a sum of terms reads one set of terms, by a known frequency")
        size = len(self.terms.vocabulary)
        if len(self.positions) != len(self.weights) or not all(0 <= at < size for at in self.positions):
            raise ValueError("a sum's positions do not match its terms")

    @property
    def terms(self) -> Terms:
        assert isinstance(self.args[0], Terms)
        return self.args[0]

    @property
    def table(self) -> Floats:
        """The weight of every term of the vocabulary, in order."""
        table = np.zeros(len(self.terms.vocabulary))
        table[list(self.positions)] = self.weights
        return table


class TermCounts(NamedTuple):
    """The value of `Terms`: an entry for each row and term that it has."""

    rows: NDArray[np.intp]
    positions: NDArray[np.intp]
    counts: NDArray[np.intp]


def words_of(node: Words, texts: Any) -> list[list[str]]:
    pattern, stop_words, found = re.compile(rf"\w{{{node.least_letters},}}"), set(node.stop_words), []
    for text in texts:
        words = [word for word in pattern.findall(text or "") if word not in stop_words]
        sizes = range(node.shortest, node.longest + 1)
        found.append(
            [" ".join(words[at : at + size]) for size in sizes for at in range(len(words) - size + 1)]
        )
    return found


def count_terms(node: Terms, words: list[list[str]]) -> TermCounts:
    positions = {term: position for position, term in enumerate(node.vocabulary)}
    entries = [
        (row, position, count)
        for row, own in enumerate(words)
        for position, count in sorted(Counter(positions[word] for word in own if word in positions).items())
    ]
    return TermCounts(*np.array(entries, dtype=np.intp).reshape(-1, 3).T)


def sum_terms(node: TermSum, found: TermCounts, rows: int) -> Floats:
    counts = found.counts.astype(np.float64)
    frequencies = (
        np.log(counts) + 1 if node.frequency == "log" else counts if node.frequency == "count" else 1.0
    )
    products = frequencies * node.table[found.positions]
    return np.bincount(found.rows, products * products if node.is_squared else products, rows).astype(
        np.float64
    )
