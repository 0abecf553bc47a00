"""An estimate of a loss's Hessian from a sample, which steers the solver and has no say in its answer."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from insitu.ir.evaluate import Values, evaluate
from insitu.training.trainers.warehouse.design import OUTCOME, Design, Sums
from insitu.training.trainers.warehouse.losses import Loss

MOST_DENSE = 3_000
# Collinear features leave the Hessian singular. This share of its diagonal is added.
_JITTER = 1e-11
_RAKING_SWEEPS = 4


class DesignSample:
    """Some rows of a design, in memory. `columns` are the values of its `nodes`."""

    def __init__(self, design: Design, loss: Loss, columns: Sequence[Values]) -> None:
        self._loss, count = loss, len(design.levels)
        *_, self._outcomes, self.weights = self.columns = columns
        rows = len(self.weights)
        # For each categorical column, each row's place in the basis.
        self.places = [
            s - 1 + c.astype(np.intp) for s, c in zip(design.starts[:count], columns, strict=False)
        ]
        hot = np.column_stack([np.zeros(rows, np.intp), *self.places])
        self._hot = sparse.csr_array(
            (np.ones(hot.size), hot.ravel(), np.arange(rows + 1) * (count + 1)), (rows, design.starts[-1])
        )
        self._doubles = np.array(columns[count:-2]).reshape(-1, rows).T - design.means
        # The curvature of doubles whose large values are too rare for the sample to have.
        self.missed = np.zeros(design.size)

    def scores(self, weights: Values) -> Values:
        hot = self._hot.shape[1]
        return np.asarray(self._hot @ weights[:hot] + self._doubles @ weights[hot:])

    def reach(self) -> Values:
        """Returns the largest size of each column of the basis."""
        return np.concatenate([np.ones(self._hot.shape[1]), np.abs(self._doubles).max(axis=0)])

    def sums(self, weights: Values) -> Sums:
        values, slopes, curvatures = self._terms(weights)
        slopes, curvature = slopes * self.weights[:, None], curvatures.sum(axis=1) * self.weights
        return Sums(
            float(values @ self.weights),
            np.vstack([self._hot.T @ slopes, self._doubles.T @ slopes]),
            np.concatenate([curvature @ self._hot, np.zeros(self._doubles.shape[1])]),
        )

    def hessian(self, weights: Values, exact: Sums, to_parameters: sparse.csr_array) -> sparse.csr_array:
        """Returns the Hessian of the parameters, score after score.

        The rows are first raked: weighted so that each level has the curvature that it has in `exact`.
        """
        _, slopes, curvatures = self._terms(weights)
        raked, total = self.weights.copy(), curvatures.sum(axis=1)
        for places in [np.zeros(len(raked), np.intp), *self.places * _RAKING_SWEEPS]:
            found = np.bincount(places, raked * total, len(exact.curvature))
            raked *= np.divide(exact.curvature, found, out=np.ones_like(found), where=found > 0)[places]
        hot, scores = self._hot.shape[1], range(slopes.shape[1])
        if (wanted := exact.curvature[hot:]).any():
            found = (raked * total) @ self._doubles**2
            self.missed[hot:] = np.where(wanted > 2 * found, wanted - found, 0) / len(scores)
        shares = slopes + (self._outcomes[:, None] == scores)  # These are needed only with many classes.
        blocks = {}
        for k, other in combinations_with_replacement(scores, 2):
            by_row = curvatures[:, k] if k == other else -shares[:, k] * shares[:, other]
            gram = self._gram(by_row * raked) + sparse.diags_array(self.missed * (k == other))
            blocks[k, other] = blocks[other, k] = to_parameters.T @ gram @ to_parameters
        return sparse.block_array([[blocks[k, other] for other in scores] for k in scores], format="csr")

    def _gram(self, by_row: Values) -> sparse.csr_array:
        weighted = self._doubles * by_row[:, None]
        mixed = sparse.csr_array(self._hot.T @ weighted)
        hot = self._hot.T @ self._hot.multiply(by_row[:, None])
        return sparse.block_array([[hot, mixed], [mixed.T, sparse.csr_array(self._doubles.T @ weighted)]])

    def _terms(self, weights: Values) -> tuple[Values, Values, Values]:
        columns = {f"score_{k}": score for k, score in enumerate(self.scores(weights).T)}
        loss, count = self._loss, len(columns)
        nodes = [loss.value, *loss.slopes, *loss.curvatures]
        found = np.column_stack(evaluate(nodes, {**columns, OUTCOME.name: self._outcomes}, len(self.weights)))
        return found[:, 0], found[:, 1 : 1 + count], found[:, 1 + count :]


def inverse_of(hessian: sparse.csr_array) -> Callable[[Values], Values]:
    """Returns a function that solves the Hessian's equations."""
    scales, scaled = _with_unit_diagonal(hessian)
    scaled = scaled + _JITTER * sparse.eye_array(len(scales))
    if len(scales) > MOST_DENSE:
        solve = splu(scaled.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
        return lambda gradient: scales * solve(scales * gradient)
    factors = linalg.lu_factor(scaled.toarray())
    return lambda gradient: scales * linalg.lu_solve(factors, scales * gradient)


def flat_directions(hessian: sparse.csr_array) -> Values:
    """Returns, as columns, the directions in which the Hessian has no curvature."""
    scales, scaled = _with_unit_diagonal(hessian)
    sizes, directions = np.linalg.eigh(scaled.toarray())
    return np.asarray(scales[:, None] * directions[:, sizes < _JITTER])


def _with_unit_diagonal(hessian: sparse.csr_array) -> tuple[Values, sparse.csr_array]:
    diagonal = hessian.diagonal()
    scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    return scales, sparse.diags_array(scales) @ hessian @ sparse.diags_array(scales)
