"""What a version records of the choice of its model, and how that is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from insitu.training.choice.candidates import Candidate, Problem
from insitu.training.outcome import aligned, figure

LEADERBOARD = "leaderboard"  # The parameter of a version that holds it.


@dataclass(frozen=True, kw_only=True)
class Standing:
    """A finalist's cross-validated `value` with its standard error, and about how many steps score a row."""

    candidate: Candidate
    value: float
    spread: float
    cost: int
    within_noise: bool


@dataclass(frozen=True, kw_only=True)
class Leaderboard:
    """The finalists among the candidates that were `tried`, best first, as validated on the same `rows`.

    `trivial` is the `metric` of always answering with the mean, or with the shares of the classes.
    """

    problem: Problem
    metric: str
    trivial: float
    tried: int
    rows: int
    standings: Sequence[Standing]

    @property
    def winner(self) -> Standing:
        """Returns the cheapest to score among those within noise of the best."""
        return min((each for each in self.standings if each.within_noise), key=lambda each: each.cost)

    def allowing_zeros(self) -> "Leaderboard":
        """Returns the leaderboard with a winner that takes the logarithm of its target plus one."""
        winner = self.winner
        shifted = replace(winner, candidate=replace(winner.candidate, log="log1p"))
        return replace(self, standings=[shifted if each is winner else each for each in self.standings])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def among(parameters: Mapping[str, Any]) -> "Leaderboard | None":
        """Returns the leaderboard in a version's parameters, or None if the user named its estimator."""
        if not isinstance(stored := parameters.get(LEADERBOARD), dict):
            return None
        standings = [
            Standing(**each | {"candidate": Candidate(**each["candidate"])}) for each in stored["standings"]
        ]
        return Leaderboard(**stored | {"problem": Problem(**stored["problem"]), "standings": standings})

    def __str__(self) -> str:
        rows = [("model", self.metric, "standard error", "steps a row", "")]
        for each in self.standings:
            verdict = "chosen" if each is self.winner else "within noise of the best" * each.within_noise
            spread = figure(float(f"{each.spread:.2g}"))
            rows.append((each.candidate.description, figure(each.value), spread, f"{each.cost:,}", verdict))
        rows.append(("trivial baseline", figure(self.trivial), "", "", ""))
        title = f"The finalists of {self.tried} candidates, cross-validated on {self.rows:,} training rows:"
        return "\n".join([title, *aligned(rows)])
