"""TreeSHAP's formula, in NumPy. `shap_sql` writes the same in SQL.

Take a leaf of value v. For each feature on its path, let z be the share of training rows that follow the
path there, and o be 1 if this row does and 0 if not. The leaf gives feature j

    v * (o_j - z_j) * the integral over t from 0 to 1 of the product over i != j of (z_i * (1 - t) + o_i * t)

which is the Shapley value, since the integral of t^k * (1 - t)^(n - 1 - k) is the Shapley weight of a
coalition of k among n. The integrand is a polynomial, so Gauss-Legendre quadrature gives it exactly.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from insitu.explain.leaves import Leaves
from insitu.ir.evaluate import Values
from insitu.ir.operations import Floats


@cache
def quadrature(features: int) -> tuple[Floats, Floats]:
    """Returns the points and weights that are exact for a path with this many features."""
    points, weights = np.polynomial.legendre.leggauss((features + 1) // 2)
    return (points + 1) / 2, weights / 2


def shap_totals(leaves: Leaves, bins: Sequence[Values], rows: int) -> Floats:
    """Returns a row for each of the totals, and a column for each row of data."""
    answers = [np.isin(bins[question.bin], question.values) for question in leaves.questions]
    totals = np.zeros((len(leaves.totals), rows))
    for leaf in leaves.leaves:
        follows = np.array(
            [
                np.logical_and.reduce([answers[asked] == answer for asked, answer in each.answers])
                for each in leaf.conditions
            ]
        )
        shares = np.array([[each.share] for each in leaf.conditions])
        points, weights = quadrature(len(shares))
        factors = np.multiply.outer(1 - points, shares) + np.multiply.outer(points, follows)
        integrals = np.tensordot(weights, factors.prod(axis=1, keepdims=True) / factors, 1)
        value = leaf.value if leaf.gate is None else leaf.value * answers[leaf.gate]
        for each, own in zip(leaf.conditions, value * (follows - shares) * integrals, strict=True):
            totals[each.total] += own
    return totals
