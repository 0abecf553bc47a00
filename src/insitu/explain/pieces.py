"""Packs leaves into pieces that ask few questions between them.

A row's answers to a piece's questions are one integer, its code. Few different codes occur however many
rows there are, so SHAP values are computed once for each code, and rows only look them up.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from insitu.explain.leaves import Leaf

# More questions make fewer pieces for each row to look up, and more codes to compute.
QUESTIONS_PER_PIECE = 20
# A longer path still shares its piece with the leaves beside it.
_SPARE_QUESTIONS = 4
# Leaves are packed among so many neighbours, which keeps the time linear.
_WINDOW = 8192


@dataclass(frozen=True)
class Piece:
    """The answer to `questions[n]` is bit n of the code."""

    questions: tuple[int, ...]
    leaves: tuple[Leaf, ...]

    @cached_property
    def totals(self) -> list[int]:
        """Returns the totals that the piece adds to."""
        return sorted({condition.total for leaf in self.leaves for condition in leaf.conditions})


def pack(leaves: Sequence[Leaf], most_leaves: int) -> list[Piece]:
    pieces: list[Piece] = []
    for _, group in groupby(leaves, lambda leaf: leaf.gate):
        own = list(group)
        for start in range(0, len(own), _WINDOW):
            pieces += _packed(own[start : start + _WINDOW], most_leaves)
    return pieces


def _packed(leaves: Sequence[Leaf], most_leaves: int) -> Iterator[Piece]:
    """Starts a piece with the longest path left, and keeps adding the leaf with fewest new questions."""
    asked = [leaf.questions for leaf in leaves]
    askers = defaultdict(list)
    for number, own in enumerate(asked):
        for question in own:
            askers[question].append(number)
    by_question = {question: np.array(numbers) for question, numbers in askers.items()}
    # A leaf that has its piece counts as infinitely long, so that it is never chosen again.
    lengths = np.array([len(own) for own in asked], dtype=np.float32)
    for chosen in np.argsort(-lengths, kind="stable").tolist():
        if np.isinf(lengths[chosen]):
            continue
        room = max(QUESTIONS_PER_PIECE, len(asked[chosen]) + _SPARE_QUESTIONS)
        lacking, questions, members = lengths.copy(), list[int](), list[Leaf]()
        while len(questions) + lacking[chosen] <= room and len(members) < most_leaves:
            for question in sorted(asked[chosen].difference(questions)):
                questions.append(question)
                lacking[by_question[question]] -= 1
            members.append(leaves[chosen])
            lacking[chosen] = lengths[chosen] = np.inf
            chosen = int(lacking.argmin())
        # With the commonest first, many codes begin alike, and an engine computes that part once.
        questions.sort(key=lambda question: (-len(askers[question]), question))
        yield Piece(tuple(questions), tuple(members))
