"""The loss of each kind of linear model, as nodes, so that NumPy and SQL compute it from one formula."""

from collections.abc import Sequence
from dataclasses import dataclass

from insitu.ir import Const, Node, op
from insitu.ir.functions import ordered_sum


@dataclass(frozen=True)
class Loss:
    """One row's loss, with its slope and its curvature along each score."""

    value: Node
    slopes: Sequence[Node]
    curvatures: Sequence[Node]


def squared_loss(score: Node, outcome: Node) -> Loss:
    error = score - outcome
    return Loss(0.5 * error * error, [error], [Const(1.0)])


def tweedie_loss(score: Node, outcome: Node, power: float) -> Loss:
    """Half the deviance with a log link. Poisson has the power 1, and gamma 2."""
    (mean, mean_integral), (ratio, ratio_integral) = (_growth(score, rate - power) for rate in (2, 1))
    # Outside these powers the true curvature can be negative, so its expectation stands in.
    curvature = (2 - power) * mean - (1 - power) * outcome * ratio if 1 <= power <= 2 else mean
    return Loss(mean_integral - outcome * ratio_integral, [mean - outcome * ratio], [curvature])


def logistic_loss(score: Node, outcome: Node) -> Loss:
    """The outcome is 1 for the second class."""
    bounded = _bounded(score)
    share = op("sigmoid", bounded)
    return Loss((1 - outcome) * bounded - op("ln", share), [share - outcome], [share * (1 - share)])


def multinomial_loss(scores: Sequence[Node], outcome: Node) -> Loss:
    """The outcome is the position of the row's class, from 0."""
    largest = op("max", *scores)
    powers = [op("exp", _bounded(score - largest)) for score in scores]
    total = ordered_sum(powers)
    shares = [power / total for power in powers]
    is_own = [op("if", op("equal", outcome, position), 1, 0) for position in range(len(scores))]
    own_score = ordered_sum(own * score for own, score in zip(is_own, scores, strict=True))
    return Loss(
        op("ln", total) + largest - own_score,
        [share - own for share, own in zip(shares, is_own, strict=True)],
        [share * (1 - share) for share in shares],
    )


def _growth(score: Node, rate: float) -> tuple[Node, Node]:
    """Returns exp(rate * score), and its integral."""
    if rate == 0:
        return Const(1.0), score
    grown = op("exp", _bounded(rate * score))
    return grown, grown * (1 / rate)


def _bounded(value: Node) -> Node:
    """Clips an exponent to 128, since a step may overshoot and some engines raise an error for an overflow.

    It is written with no comparison, which makes a pass a fifth quicker.
    """
    return (op("abs", value + 128) - op("abs", value - 128)) * 0.5
