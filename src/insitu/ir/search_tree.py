"""A binary search among sorted thresholds, as a tree."""

from typing import Any

import numpy as np

from insitu.ir.tree import Tree


def search_tree(thresholds: Any, values: Any) -> Tree:
    """Returns a tree that gives row `i` of `values`, where `i` counts the thresholds below its one feature.

    A missing feature gets the last row.
    """
    spans, children = [(0, len(thresholds))], []
    for first, last in spans:
        middle = (first + last) // 2
        children.append(len(spans) if first < last else -1)
        spans += [(first, middle), (middle + 1, last)] if first < last else []
    (firsts, lasts), left = np.array(spans).T, np.array(children)
    is_split = firsts < lasts
    return Tree(
        feature=np.where(is_split, 0, -1),
        threshold=np.append(thresholds, 0.0)[(firsts + lasts) // 2],
        missing_left=np.zeros(len(spans), dtype=bool),
        left=left,
        right=np.where(is_split, left + 1, -1),
        value=values[firsts],
        cover=lasts - firsts + 1.0,
    )
