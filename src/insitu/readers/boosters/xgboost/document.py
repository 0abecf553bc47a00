"""XGBoost's stored form, from JSON or UBJ, checked and typed."""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.ir import Tree
from insitu.ir.graph import limit_tree_nodes
from insitu.readers.boosters.categories import Categories, checked_categories
from insitu.readers.boosters.documents import checked_names, limit_shape, refuse_newer, refuse_unknown
from insitu.readers.boosters.xgboost.objectives import OBJECTIVES, Version, XgboostObjective
from insitu.readers.boosters.xgboost.trees import parse_tree

# The fields that each part may have, in releases 1.0 to 3.4.
_KNOWN = {
    "document": "learner version",
    "learner": "attributes feature_names feature_types gradient_booster learner_model_param objective",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "objective": "name aft_loss_param expectile_loss_param lambda_rank_param lambdarank_param "
    "poisson_regression_param pseduo_huber_param pseudo_huber_param quantile_loss_param reg_loss_param "
    "softmax_multiclass_param tweedie_regression_param ti+ tj-",
    "gradient_booster": "name model gbtree weight_drop",
    "gbtree": "name model",
    "model": "boosted_rounds cats gbtree_model_param iteration_indptr tree_info trees weight_drop weights",
    "gbtree_model_param": "num_parallel_tree num_trees size_leaf_vector",
    "cats": "enc feature_segments sorted_idx",
}
_CLASSIFYING = ("multi:", "binary:logistic", "binary:hinge")
# How XGBoost tags the type of numeric categories.
_CATEGORY_TYPES = dict(enumerate(("f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=7))


@dataclass(frozen=True)
class StoredCategories:
    """`values` is None where the names are stored damaged; `text` and `offsets` still identify them."""

    values: Categories | None
    dtype: str | None = None
    text: bytes = b""
    offsets: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class XGBoostModel:
    """`trees` pairs each tree with the output that it adds to. A linear model has `coefficients` instead:
    a row per feature, then one for the bias, and a column per output. `missing` marks a gap.
    """

    content: bytes
    version: Version
    features: int
    names: tuple[str, ...] | None
    categories: dict[int, StoredCategories | None]
    objective: XgboostObjective
    is_classifier: bool
    start: NDArray[np.float32]
    rounds: int | None
    missing: float
    quantiles: tuple[float, ...]
    trees: list[tuple[int, Tree]] = field(default_factory=list)
    coefficients: NDArray[np.float32] | None = None


@np.errstate(all="ignore")
def parse(document: dict[str, Any], content: bytes, with_trees: bool = True) -> XGBoostModel:
    _check_fields("document", document)
    learner, version = document["learner"], tuple(map(int, document["version"]))
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    model = booster.get("gbtree", booster)["model"]
    if booster["name"] not in ("gbtree", "dart", "gblinear"):
        refuse_newer("XGBoost", f"the booster {booster['name']!r}")
    if (name := learner["objective"]["name"]) not in OBJECTIVES:
        refuse_newer("XGBoost", f"the objective {name!r}")
    features = int(sizes["num_feature"])
    outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    limit_shape(features, outputs)
    base_score = np.broadcast_to(np.array(sizes["base_score"].strip("[]").split(","), np.float32), outputs)
    start = _finite(OBJECTIVES[name].start(base_score, version))
    attributes = learner.get("attributes", {})
    is_linear = booster["name"] == "gblinear"
    rounds = (
        int(attributes["best_iteration"]) + 1 if "best_iteration" in attributes and not is_linear else None
    )
    # Releases 1.x saved all of a wrapper's settings. Later ones save its kind alone.
    wrapper = json.loads(attributes.get("scikit_learn", "{}"))
    saved_as = wrapper.get("_estimator_type")
    return XGBoostModel(
        content=content,
        version=version,
        features=features,
        names=checked_names(learner["feature_names"], features) if learner.get("feature_names") else None,
        categories=_categories(learner.get("feature_types", []), model, features, version),
        objective=OBJECTIVES[name],
        is_classifier=saved_as == "classifier" if saved_as else name.startswith(_CLASSIFYING),
        start=start,
        rounds=rounds,
        missing=gap_marker(wrapper.get("missing")),
        quantiles=_quantiles(learner["objective"], version),
        trees=_trees(booster, model, start, features, rounds) if with_trees and not is_linear else [],
        coefficients=_finite(model["weights"]).reshape(features + 1, outputs) if is_linear else None,
    )


def _quantiles(objective: dict[str, Any], version: Version) -> tuple[float, ...]:
    """Returns the level of each output of a quantile loss. From release 3.4 the outputs are sorted."""
    listed = objective.get("quantile_loss_param", {}).get("quantile_alpha", "").strip("[]()")
    # They are stored as float32, whose shortest spelling is the number that the user wrote.
    levels = [float(str(np.float32(level))) for level in listed.split(",") if level.strip()]
    return tuple(sorted(levels) if version >= (3, 4) else levels)


def gap_marker(missing: float | None) -> float:
    return np.nan if missing is None else float(missing)


def _check_fields(name: str, part: dict[str, Any]) -> None:
    refuse_unknown("XGBoost", part.keys(), _KNOWN[name].split())
    for key in part.keys() & _KNOWN.keys():
        _check_fields(key, part[key])


def _finite(values: Any) -> NDArray[np.float32]:
    numbers = np.asarray(values, dtype=np.float32)
    if not np.isfinite(numbers).all():
        raise ValueError("it has a starting score or a weight that is not a finite number")
    return numbers


def _trees(
    booster: dict[str, Any],
    model: dict[str, Any],
    start: NDArray[np.float32],
    features: int,
    rounds: int | None,
) -> list[tuple[int, Tree]]:
    stored, sizes = model["trees"], model["gbtree_model_param"]
    # DART's weights are beside the model up to 3.3, and inside it from 3.4.
    weights = booster.get("weight_drop", model.get("weight_drop", ()))
    if not len(weights) and booster["name"] != "dart":
        weights = np.ones(len(stored))
    if not len(stored) == len(weights) == len(model["tree_info"]) == int(sizes["num_trees"]):
        raise ValueError("its lists of trees differ in length")
    count = len(stored) if rounds is None else _trees_in(rounds, model, len(start))
    # With vector leaves, a node counts once for each output.
    width = len(start) if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in stored) else 1
    limit_tree_nodes(width * sum(len(tree["left_children"]) for tree in stored[:count]))
    trees = []
    for tree, output, weight in zip(stored[:count], model["tree_info"], _finite(weights), strict=False):
        if output not in range(len(start)):
            raise ValueError("a tree adds to an output that the model does not have")
        # Up to 3.2, DART scores each tree from the starting score, and then takes that off again.
        detour = start[int(output)] if "gbtree" in booster else np.float32(0)
        trees.append((int(output), parse_tree(tree, features, len(start), weight, detour)))
    return trees


def _trees_in(rounds: int, model: dict[str, Any], outputs: int) -> int:
    if rounds < 1:
        raise ValueError("its best iteration is negative")
    if (ends := model.get("iteration_indptr")) is not None:
        return int(ends[min(rounds, len(ends) - 1)])
    return rounds * outputs * int(model["gbtree_model_param"].get("num_parallel_tree", 1))


def _categories(
    types: list[str], model: dict[str, Any], features: int, version: Version
) -> dict[int, StoredCategories | None]:
    """Each categorical feature by position. None where it was trained on codes, or before release 3.1."""
    positions = [position for position, kind in enumerate(types) if kind == "c"]
    if len(types) not in (0, features):
        raise ValueError("its feature types do not match its features")
    listed = enumerate(model["cats"]["enc"][:features] if "cats" in model else ())
    stored = {position: _stored(entry, version) for position, entry in listed if len(entry["values"])}
    return {**dict.fromkeys(positions), **stored}


def _stored(entry: dict[str, Any], version: Version) -> StoredCategories:
    refuse_unknown("XGBoost", entry, ("offsets", "type", "values"))
    if "offsets" not in entry:
        dtype = _CATEGORY_TYPES[entry["type"]]
        return StoredCategories(checked_categories(np.asarray(entry["values"]).astype(dtype).tolist()), dtype)
    text, offsets = bytes(int(byte) % 256 for byte in entry["values"]), tuple(map(int, entry["offsets"]))
    # Before 3.4 the offsets count characters where they should count bytes, and the last bytes are lost.
    if version < (3, 4) and not text.isascii():
        return StoredCategories(None, text=text, offsets=offsets)
    return StoredCategories(checked_categories([text[a:b].decode() for a, b in pairwise(offsets)]))
