"""An ensemble that adds up in float32, as an XGBoost model file."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from insitu.ir.operations import Floats
from insitu.native.coding import CodedEnsemble, CodedTree, Codes

_NO_PARENT = 2**31 - 1


def takes(ensemble: CodedEnsemble) -> bool:
    return ensemble.float32 and len(ensemble.start) == 1


def loop(ensemble: CodedEnsemble) -> Callable[[Codes], Floats]:
    from xgboost import Booster

    booster = Booster(model_file=bytearray(json.dumps(_document(ensemble)).encode()))
    booster.set_param({"nthread": 1})

    def sums(codes: Codes) -> Floats:
        start = np.full(len(codes), ensemble.start[0], np.float32)
        margins = booster.inplace_predict(codes, predict_type="margin", base_margin=start)
        return margins.astype(np.float64)[:, None]

    return sums


def _document(ensemble: CodedEnsemble) -> dict[str, Any]:
    """Returns a model in the format of XGBoost 2.1, which later releases read."""
    count, width = len(ensemble.trees), str(ensemble.width)
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(count)},
        "iteration_indptr": list(range(count + 1)),
        "tree_info": [0] * count,
        "trees": [{"id": number, **_tree(tree, width)} for number, tree in enumerate(ensemble.trees)],
    }
    learner = {
        "attributes": {},
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {"base_score": "0", "num_class": "0", "num_feature": width, "num_target": "1"},
        "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    return {"learner": learner, "version": [2, 1, 0]}


def _tree(tree: CodedTree, width: str) -> dict[str, Any]:
    """XGBoost expects a right child straight after the left one, and sends a set's members right."""
    column, left, right = tree.column.tolist(), tree.left.tolist(), tree.right.tolist()
    order, lefts, parents = [0], [], [_NO_PARENT]
    for place, node in enumerate(order):
        lefts.append(len(order) if column[node] >= 0 else -1)
        if column[node] >= 0:
            order += (right[node], left[node]) if node in tree.sets else (left[node], right[node])
            parents += (place, place)
    sets = {place: tree.sets[node].tolist() for place, node in enumerate(order) if node in tree.sets}
    sizes, zeros = [len(members) for members in sets.values()], [0.0] * len(order)
    conditions = np.where(tree.column >= 0, tree.threshold, tree.value[:, 0].astype(np.float32))
    return {
        "tree_param": {"num_feature": width, "num_nodes": str(len(order)), "size_leaf_vector": "1"},
        "left_children": lefts,
        "right_children": [child + (child >= 0) for child in lefts],
        "parents": parents,
        "split_indices": tree.column[order].clip(0).tolist(),
        "split_conditions": conditions[order].tolist(),
        "split_type": [int(place in sets) for place in range(len(order))],
        "default_left": [0] * len(order),
        "categories": [member for members in sets.values() for member in members],
        "categories_nodes": list(sets),
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
        "categories_sizes": sizes,
        **dict.fromkeys(("base_weights", "loss_changes", "sum_hessian"), zeros),
    }
