"""Finds the coefficients of a linear model with few passes over its rows.

Newton's method on the sample gives a start. From there, each pass gives the exact loss and gradient, and
L-BFGS corrects the sample's Hessian with what the passes have shown. SciPy's L-BFGS takes no such Hessian,
and without one it needs hundreds of passes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse

from insitu.errors import InsituError
from insitu.ir.evaluate import Values
from insitu.training.rows import Progress
from insitu.training.trainers.warehouse.curvature import MOST_DENSE, DesignSample, flat_directions, inverse_of
from insitu.training.trainers.warehouse.design import Design, Sums
from insitu.training.trainers.warehouse.losses import Loss

# The last step moves no feature's part of a score by more than this.
_TOLERANCE = 2e-7
_MOST_PASSES = 100
_LEAST_ROWS_OF_A_LEVEL = 5
# Curvature changes along a step that moves a score further, so such a step teaches L-BFGS nothing.
_SHORT_STEP, _LONGEST_STEP = 0.5, 8.0


@dataclass(frozen=True, kw_only=True)
class Objective:
    """The sum of a weighted `loss`, plus half the `penalty` times the sum of the squared coefficients.

    `unit` is the size of a large change in a score, and `start` a first guess at the intercept.
    """

    loss: Loss
    penalty: float
    has_intercept: bool
    is_quadratic: bool = False
    unit: float = 1.0
    start: float = 0.0


@dataclass(frozen=True)
class Solution:
    """A row of `coefficients` and an intercept for each score."""

    coefficients: Values
    intercepts: Values
    passes: int


@dataclass(frozen=True)
class _Point:
    parameters: Values
    value: float
    gradient: Values
    sums: Sums


class Solver:
    """Its parameters are, for each score in turn, the intercept if there is one, and the coefficients."""

    def __init__(self, design: Design, objective: Objective, sample: Sequence[Values], say: Progress) -> None:
        self._design, self._objective, self._say = design, objective, say
        self._sample, self._scores = DesignSample(design, objective.loss, sample), len(objective.loss.slopes)
        self._sample.weights = self._sample.weights * design.total_weight / self._sample.weights.sum()
        self._to_basis, self._passes = design.to_features, 0
        if objective.has_intercept:
            # The intercept takes over the constant part of each feature, which keeps the Hessian's digits.
            self._to_basis = sparse.block_diag([[[1.0]], design.to_features[1:]], format="csr")
        self._is_penalised = np.tile(
            np.arange(self._to_basis.shape[1]) >= objective.has_intercept, self._scores
        )
        self._reach = self._by_parameter(design.reach)
        cells = np.unique(self._sample.places, axis=1).shape[-1] if design.levels else 1
        self._in_cells = cells < len(self._sample.weights) / 2

    def solve(self) -> Solution:
        penalties = float(self._objective.penalty) * self._is_penalised
        point = self._at(self._start(penalties), penalties, self._pass)
        self._add_rare_levels(point.sums)
        parameters, point = self._minimise(point, penalties, self._pass, _TOLERANCE)
        if self._passes >= _MOST_PASSES:
            raise InsituError(
                f"The fit did not converge in {_MOST_PASSES} passes. If a feature separates the outcomes, "
                "there is no finite answer without a penalty: lower `C`, or raise `alpha`."
            )
        if not self._objective.penalty and len(parameters) <= MOST_DENSE:
            parameters = self._shortest(parameters, point)
        by_score = parameters.reshape(self._scores, -1)
        if not self._objective.has_intercept:
            return Solution(by_score, np.zeros(self._scores), self._passes)
        constants = self._design.to_features[[0]].toarray().ravel()
        intercepts = by_score[:, 0] - by_score[:, 1:] @ constants
        # With many classes only their differences matter, and scikit-learn's add up to 0.
        return Solution(by_score[:, 1:], intercepts - intercepts.mean() * (self._scores > 1), self._passes)

    def _start(self, penalties: Values) -> Values:
        """Fits the sample. One imagined row for each feature keeps it from trusting a level's few rows."""
        parameters = np.where(self._is_penalised, 0, self._objective.start)
        curvature = self._sample.sums(self._weights(parameters)).curvature[0]
        reach = self._by_parameter(self._sample.reach())
        prior = curvature / len(self._sample.weights) / self._scores * reach**2 * self._is_penalised
        point = self._at(parameters, penalties + prior, self._sample.sums)
        return self._minimise(point, penalties + prior, self._sample.sums, 1e-2)[0]

    def _pass(self, weights: Values) -> Sums:
        thorough = not self._passes or bool(self._sample.missed.any())
        self._passes += 1
        self._say(f"Pass {self._passes} over the rows")
        return self._design.sums(self._objective.loss, weights, in_cells=self._in_cells, thorough=thorough)

    def _add_rare_levels(self, exact: Sums) -> None:
        """Gives the sample a few rows of each level that it lacks, without which that level would crawl."""
        sample, design = self._sample, self._design
        if len(sample.weights) >= design.row_count:
            return
        parts = [[*sample.columns[:-1], sample.weights]]
        for block, places in enumerate(sample.places):
            counts = np.bincount(places, minlength=design.size)
            is_rare = (counts < _LEAST_ROWS_OF_A_LEVEL) & (exact.curvature > 0)
            if (own := is_rare[design.starts[block] : design.starts[block + 1]]).any():
                parts.append(design.rows_of_levels(block, own, _LEAST_ROWS_OF_A_LEVEL))
        columns = list(map(np.concatenate, zip(*parts, strict=True)))
        self._sample = DesignSample(design, self._objective.loss, columns)

    def _minimise(
        self, point: _Point, penalties: Values, sums: Callable[[Values], Sums], tolerance: float
    ) -> tuple[Values, _Point]:
        """Returns the best parameters, and the last point that was measured, which is one step short."""
        objective, history = self._objective, list[tuple[Values, Values]]()
        for number in count():
            if not history or not objective.is_quadratic:
                solve = inverse_of(self._hessian(point) + sparse.diags_array(penalties))
            step = -_corrected(solve, history, point.gradient)
            slope, moved = float(point.gradient @ step), self._moved(step)
            # Along collinear features, rounding errors alone move the coefficients and nothing else.
            is_noise = moved < tolerance / 100 and -slope < 1e-15 * abs(point.value)
            is_small = max(np.abs(step * self._reach).max() / objective.unit, moved) < tolerance
            if is_small or is_noise or max(number, self._passes) >= _MOST_PASSES:
                break
            length = 1.0 if objective.is_quadratic else _LONGEST_STEP / max(moved, _LONGEST_STEP)
            while True:
                trial = self._at(point.parameters + length * step, penalties, sums)
                gain, new_slope = point.value - trial.value, float(trial.gradient @ step)
                # Near the end the gain is lost in the loss's rounding, and the slope tells instead.
                is_flatter = -slope < 1e-9 * abs(point.value) and new_slope < -slope * 0.9
                if gain > -1e-4 * length * slope or is_flatter or new_slope <= 0:
                    break
                if self._passes >= _MOST_PASSES:
                    return point.parameters, point
                length *= np.clip(np.nan_to_num(slope / (slope - new_slope)), 1e-4, 0.5)
            change = trial.parameters - point.parameters, trial.gradient - point.gradient
            is_telling = objective.is_quadratic or length * moved < _SHORT_STEP
            history = [*history, change] if is_telling and change[0] @ change[1] > 0 else []
            point = trial
        return point.parameters + step, point

    def _shortest(self, parameters: Values, last: _Point) -> Values:
        """Of the equally good answers that collinear features allow, returns the one with the least norm."""
        flat = flat_directions(self._hessian(last))
        flat = flat[:, np.abs(flat[self._is_penalised]).max(axis=0, initial=0) > 0]
        if not flat.size:
            return parameters
        along = np.linalg.lstsq(flat[self._is_penalised], parameters[self._is_penalised], rcond=1e-9)[0]
        shortest = parameters - flat @ along
        # The sample may be flat where the whole table is not.
        loss = self._pass(self._weights(shortest)).loss
        slack = 1e-11 * max(abs(loss), self._objective.unit**2 * self._design.total_weight)
        return np.asarray(shortest if loss <= last.value + slack else parameters)

    def _at(self, parameters: Values, penalties: Values, sums: Callable[[Values], Sums]) -> _Point:
        found, pull = sums(self._weights(parameters)), penalties * parameters
        gradient = (self._to_basis.T @ found.gradient).T.ravel() + pull
        return _Point(parameters, found.loss + float(pull @ parameters) / 2, gradient, found)

    def _hessian(self, point: _Point) -> sparse.csr_array:
        return self._sample.hessian(self._weights(point.parameters), point.sums, self._to_basis)

    def _by_parameter(self, reach: Values) -> Values:
        """Returns how far each parameter's feature reaches, given how far the columns of the basis do."""
        return np.tile(
            abs(self._to_basis).multiply(reach[:, None]).max(axis=0).toarray().ravel(), self._scores
        )

    def _weights(self, parameters: Values) -> Values:
        return np.asarray(self._to_basis @ parameters.reshape(self._scores, -1).T)

    def _moved(self, step: Values) -> float:
        """Returns the most that a step moves a score, in the sample or through values that it lacks."""
        weights, is_missed = self._weights(step), self._sample.missed > 0
        moves = np.vstack([self._sample.scores(weights), (weights * self._design.reach[:, None])[is_missed]])
        differences = moves - moves.mean(axis=1, keepdims=True) * (self._scores > 1)
        return float(np.abs(differences).max()) / self._objective.unit


def _corrected(
    solve: Callable[[Values], Values], history: Sequence[tuple[Values, Values]], gradient: Values
) -> Values:
    """Applies the inverse Hessian of L-BFGS, by its two loops over past steps and changes of gradient."""
    factors = []
    for step, change in reversed(history):
        factors.append(step @ gradient / (step @ change))
        gradient = gradient - factors[-1] * change
    direction = solve(gradient)
    for (step, change), factor in zip(history, reversed(factors), strict=True):
        direction = direction + step * (factor - change @ direction / (step @ change))
    return direction
