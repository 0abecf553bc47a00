"""CatBoost's JSON form, checked and typed."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from insitu.errors import UnsupportedError
from insitu.ir import Label, Tree
from insitu.ir.graph import limit_tree_nodes
from insitu.readers.boosters.catboost.counters import Counter, IsLevel, parse_counter
from insitu.readers.boosters.catboost.trees import Split, nested_tree, symmetric_tree
from insitu.readers.boosters.documents import checked_names, limit_shape, refuse_unknown

_FIELDS = ("ctr_data", "features_info", "model_info", "oblivious_trees", "scale_and_bias", "trees")
_FEATURE_FIELDS = ("cat_features_hash", "categorical_features", "ctrs", "float_features")
_LABEL_TYPES = {"Boolean": bool, "Float": float, "Integer": int, "String": str}


@dataclass(frozen=True, eq=False, repr=False)
class CatBoostModel:
    """The trees' features are the columns, then the `one_hots`, then the `counters`.

    `classes` gives each output's place among the `labels`. A class with no training rows has no output.
    """

    file: tuple[Path, str] | None
    features: int
    names: tuple[str, ...] | None
    categorical: list[int]
    missing_is_high: frozenset[int]
    one_hots: list[IsLevel]
    counters: list[Counter]
    trees: tuple[Tree, ...]
    scale: float
    bias: tuple[float, ...]
    loss: str | None
    quantiles: tuple[float, ...]
    labels: tuple[Label, ...]
    classes: tuple[int, ...]
    cutoff: float


@np.errstate(all="ignore")
def parse(document: dict[str, Any], file: tuple[Path, str] | None = None) -> CatBoostModel:
    info, about = document["features_info"], document.get("model_info") or {}
    if info.get("text_features") or info.get("embedding_features"):
        raise UnsupportedError(
            "Cannot compile this CatBoost model: it has text or embedding features, which have no exact SQL. "
            "Train it without them, or score it with `runtime: python`."
        )
    refuse_unknown("CatBoost", document, _FIELDS)
    refuse_unknown("CatBoost", info, _FEATURE_FIELDS)
    floats, cats = info.get("float_features") or [], info.get("categorical_features") or []
    numeric, categorical = ([int(each["flat_feature_index"]) for each in kind] for kind in (floats, cats))
    names = [
        each.get("feature_id") for each in sorted(floats + cats, key=lambda each: each["flat_feature_index"])
    ]
    _check_numbering(sorted(numeric + categorical))
    scale, bias = _scale_and_bias(document)
    limit_shape(len(names), len(bias))
    high = frozenset(
        column
        for column, each in zip(numeric, floats, strict=True)
        if each["has_nans"] and each["nan_value_treatment"] == "AsTrue"
    )
    one_hots = [
        IsLevel(each["flat_feature_index"], int(value)) for each in cats for value in each.get("values", ())
    ]
    labels, classes = _labels(about, len(bias))
    return CatBoostModel(
        file=file,
        features=len(names),
        names=checked_names(names, len(names)) if all(names) else None,
        categorical=categorical,
        missing_is_high=high,
        one_hots=one_hots,
        counters=[
            parse_counter(each, document["ctr_data"], numeric, categorical) for each in info.get("ctrs", ())
        ],
        trees=_trees(document, _splits(info, high, len(names), len(one_hots)), len(bias)),
        scale=scale,
        bias=bias,
        loss=loss_in(about),
        quantiles=_quantiles(about),
        labels=labels,
        classes=classes,
        cutoff=_logit(float(about.get("binclass_probability_threshold", 0.5))),
    )


def _check_numbering(columns: list[int]) -> None:
    if len(set(columns)) != len(columns) or min(columns) < 0:
        raise ValueError("its features are not numbered in order")
    if columns[-1] >= len(columns):
        raise UnsupportedError(
            "Cannot compile this CatBoost model: it no longer lists all the columns that it expects. "
            "Compile it before calling drop_unused_features; the SQL leaves unused columns out anyway."
        )


def _scale_and_bias(document: dict[str, Any]) -> tuple[float, tuple[float, ...]]:
    """The bias has an entry per output. Old files give one for all outputs, or none."""
    scale, bias = document.get("scale_and_bias", (1, 0))
    outputs = np.size(bias)
    if symmetric := document.get("oblivious_trees"):
        outputs = len(symmetric[0]["leaf_values"]) >> len(symmetric[0]["splits"] or ())
    elif nested := document.get("trees"):
        leaf = nested[0]
        while "left" in leaf:
            leaf = leaf["left"]
        outputs = np.size(leaf["value"])
    biases = np.broadcast_to(np.array(bias or 0, dtype=np.float64), outputs)
    if not np.isfinite([scale, *biases]).all():
        raise ValueError("its scale or bias is not a finite number")
    return float(scale), tuple(biases.tolist())


def _splits(
    info: dict[str, Any], missing_is_high: frozenset[int], columns: int, one_hots: int
) -> list[Split]:
    """Every test that a tree can make, in the order of `split_index`."""
    splits = [
        Split(
            each["flat_feature_index"],
            float(np.float32(border)),
            each["flat_feature_index"] not in missing_is_high,
        )
        for each in info.get("float_features") or ()
        for border in each["borders"] or ()
    ]
    splits += [Split(columns + number, 0) for number in range(one_hots)]
    for feature, counter in enumerate(info.get("ctrs", ()), start=columns + one_hots):
        splits += [Split(feature, below) for below in range(len(counter["borders"]))]
    return splits


def _trees(document: dict[str, Any], splits: list[Split], outputs: int) -> tuple[Tree, ...]:
    if "trees" in document:
        trees, nodes = [], 0
        for root in document["trees"]:
            trees.append(nested_tree(root, splits, outputs))
            limit_tree_nodes(nodes := nodes + len(trees[-1].feature))
        return tuple(trees)
    stored = document["oblivious_trees"] or ()
    limit_tree_nodes(sum(2 * len(tree["leaf_values"]) // outputs - 1 for tree in stored))
    return tuple(symmetric_tree(tree, splits, outputs) for tree in stored)


def loss_in(about: dict[str, Any]) -> str | None:
    """The loss that a model's metadata names. None is for an unknown loss or a user's own."""
    loss = _loss_function(about)
    return str(loss["type"]) if loss and "UserDefined" not in loss["type"] else None


def _loss_function(about: dict[str, Any]) -> Any:
    # A sum of models keeps its loss apart from the parameters.
    return _decoded(about.get("loss_function")) or _decoded(about.get("params", {})).get("loss_function")


def _quantiles(about: dict[str, Any]) -> tuple[float, ...]:
    if loss_in(about) not in ("Quantile", "MultiQuantile"):
        return ()
    return tuple(map(float, str(_loss_function(about).get("params", {}).get("alpha", 0.5)).split(",")))


def _decoded(entry: Any) -> Any:
    """Metadata is JSON in a string, which the export decodes for some keys only."""
    return json.loads(entry) if isinstance(entry, str) else entry


def _labels(about: dict[str, Any], outputs: int) -> tuple[tuple[Label, ...], tuple[int, ...]]:
    stored = _decoded(about.get("class_params") or about.get("multiclass_params"))
    if not stored:
        return (), ()
    classes = tuple(map(int, stored["class_to_label"]))
    convert = _LABEL_TYPES[stored.get("class_label_type", "String")]
    count = int(stored["classes_count"]) or max(classes) + 1
    limit_shape(1, count)
    labels = tuple(map(convert, stored["class_names"])) or tuple(range(count))
    if len(set(labels)) != len(labels) or not set(classes) <= set(range(len(labels))):
        raise ValueError("its classes do not match their names")
    if len(set(classes)) != len(classes) or len(classes) not in (outputs, max(outputs, 2)):
        raise ValueError("its classes do not match its outputs")
    return labels, classes


def _logit(probability: float) -> float:
    if probability in (0, 1):
        return math.copysign(np.finfo(np.float64).max, probability - 0.5)
    return 0 - math.log(1 / probability - 1)
