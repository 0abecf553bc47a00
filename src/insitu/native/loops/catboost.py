"""An ensemble of symmetric trees, as a CatBoost model file."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from insitu.ir.operations import Floats
from insitu.native.coding import CodedEnsemble, CodedTree, Codes

_Test = tuple[int, float]


def takes(ensemble: CodedEnsemble) -> bool:
    return bool(ensemble.coders) and not ensemble.float32 and all(map(_is_symmetric, ensemble.trees))


def loop(ensemble: CodedEnsemble) -> Callable[[Codes], Floats]:
    from catboost import CatBoost

    with tempfile.TemporaryDirectory() as folder:  # CatBoost reads JSON only from a file.
        (path := Path(folder, "model.json")).write_text(json.dumps(_document(ensemble)), "utf-8")
        model = CatBoost().load_model(str(path), format="json")

    def sums(codes: Codes) -> Floats:
        # CatBoost reads a matrix in place only if it is stored by column.
        found = model.predict(np.asfortranarray(codes), prediction_type="RawFormulaVal", thread_count=1)
        return found.reshape(len(codes), -1)

    return sums


def _is_symmetric(tree: CodedTree) -> bool:
    """Whether the tree is full, is numbered breadth first, and makes one test at each depth."""
    splits = np.arange(len(tree.column) // 2)
    first_at_depth = 2 ** np.log2(splits + 1).astype(np.intp) - 1
    return (
        not tree.sets
        and (len(splits) + 1).bit_count() == 1
        and np.array_equal(np.flatnonzero(tree.column >= 0), splits)
        and np.array_equal(tree.left[splits], 2 * splits + 1)
        and np.array_equal(tree.right[splits], 2 * splits + 2)
        and np.array_equal(tree.column[splits], tree.column[first_at_depth])
        and np.array_equal(tree.threshold[splits], tree.threshold[first_at_depth])
    )


def _tests(tree: CodedTree) -> list[_Test]:
    """Returns the deepest test first, since CatBoost's first test sets the lowest bit of a leaf's number."""
    firsts = [2**depth - 1 for depth in reversed(range(len(tree.column).bit_length() - 1))]
    return list(zip(tree.column[firsts].tolist(), tree.threshold[firsts].tolist(), strict=True))


def _document(ensemble: CodedEnsemble) -> dict[str, Any]:
    tests = [_tests(tree) for tree in ensemble.trees]
    numbers = {test: number for number, test in enumerate(sorted({test for own in tests for test in own}))}
    borders = defaultdict(list)
    for column, border in numbers:
        borders[column].append(border)
    features = [
        {"feature_index": column, "flat_feature_index": column, "borders": borders[column]}
        | {"has_nans": False, "nan_value_treatment": "AsIs"}
        for column in range(ensemble.width)
    ]
    trees = [
        {
            "leaf_values": tree.value[tree.column < 0].ravel().tolist(),
            "splits": [
                {"split_type": "FloatFeature", "split_index": numbers[column, border]}
                | {"float_feature_index": column, "border": border}
                for column, border in own
            ],
        }
        for tree, own in zip(ensemble.trees, tests, strict=True)
    ]
    return {
        "features_info": {"float_features": features},
        "oblivious_trees": trees,
        "scale_and_bias": [1, list(ensemble.start)],
    }
