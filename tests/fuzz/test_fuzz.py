import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import insitu
from insitu.errors import ModelFileError, TooLargeError
from insitu.model.saved_model import version_of
from insitu.sql.dialects.record import Dialect
from tests.fuzz.mutations import MARK
from tests.fuzz.run import check
from tests.fuzz.seeds import write_seeds


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    write_seeds(folder := tmp_path_factory.mktemp("seeds"))
    return folder


@pytest.mark.slow
def test_damaged_files_compile_to_sound_sql_or_are_refused(seeds):
    command = [sys.executable, "-m", "tests.fuzz.run", seeds, "--cases", "600"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    compiled, refused, _ = map(int, re.findall(r"\d+", done.stdout))
    assert min(compiled, refused) > 100


def test_the_fuzzer_notices_text_that_escapes(seeds, tmp_path, monkeypatch):
    text = (seeds / "lightgbm-binary.txt").read_text().replace('"pro"', f"\"' {MARK} '\"")
    (path := tmp_path / "model.txt").write_text(text)
    check(path, "postgres")
    monkeypatch.setattr(Dialect, "text", lambda _, value: f"'{value}'")
    with pytest.raises(AssertionError, match="escaped"):
        check(path, "postgres")


def edited(source, folder, pattern, replacement):
    text, count = re.subn(pattern, replacement, source.read_text(), count=1)
    assert count
    (path := folder / source.name).write_text(text)
    return path


@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        ("xgboost-classes.json", r'"left_children":\[1,3', '"left_children":[1,0'),
        ("xgboost-classes.json", r'"left_children":\[1,3', '"left_children":[1,1'),
        ("lightgbm-binary.txt", r"left_child=\S+", "left_child=0"),
        ("lightgbm-binary.txt", r"left_child=\S+ \S+", "left_child=1 1"),
    ],
)
def test_a_cyclic_tree_is_refused(name, pattern, replacement, seeds, tmp_path):
    with pytest.raises(ModelFileError, match="do not form a tree"):
        insitu.compile(edited(seeds / name, tmp_path, pattern, replacement))


def test_a_cycle_in_a_saved_model_is_refused(seeds):
    document = json.loads((seeds / "saved-forest.json").read_text())
    next(node for node in document["graph"]["nodes"] if node["kind"] == "trees")["trees"][0]["left"][0] = 0
    outside = ("kind", "format", "version", "probes")
    document["version"] = version_of({key: value for key, value in document.items() if key not in outside})
    with pytest.raises(ModelFileError, match="do not form a tree"):
        insitu.Model.from_json(json.dumps(document))


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("xgboost-classes.json", r'("num_nodes":")\d+'),
        ("xgboost-classes.json", r'("num_class":")\d+'),
        ("xgboost-linear.json", r'("num_feature":")\d+'),
        ("lightgbm-binary.txt", r"(\nnum_leaves=)\d+"),
        ("lightgbm-binary.txt", r"(max_feature_idx=)\d+"),
        ("lightgbm-binary.txt", r"(num_tree_per_iteration=)\d+"),
        ("catboost-Depthwise.json", r'("classes_count":)\d+'),
    ],
)
def test_an_absurd_size_is_refused(name, pattern, seeds, tmp_path):
    with pytest.raises(TooLargeError, match="at most"):
        insitu.compile(edited(seeds / name, tmp_path, pattern, r"\g<1>2000000000"))


def chain_of_splits(depth):
    """A LightGBM tree that peels one leaf off at each level, so that x = n reaches the leaf of value n."""
    lists = {
        "split_feature": [0] * depth,
        "threshold": range(depth),
        "decision_type": [2] * depth,
        "left_child": range(-1, -depth - 1, -1),
        "right_child": [*range(1, depth), -depth - 1],
        "leaf_value": range(depth + 1),
        "leaf_count": [1] * (depth + 1),
        "internal_count": range(depth + 1, 1, -1),
    }
    tree = "\n".join(f"{key}={' '.join(map(str, values))}" for key, values in lists.items())
    header = "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0\nmax_feature_idx=0"
    header += f"\nobjective=regression\nfeature_names=x\nfeature_infos=[0:{depth}]"
    footer = "end of trees\n\npandas_categorical:null"
    return f"{header}\n\nTree=0\nnum_leaves={depth + 1}\nnum_cat=0\n{tree}\n\n{footer}\n"


def test_a_tree_deeper_than_any_recursion_limit_runs(tmp_path):
    (tmp_path / "deep.txt").write_text(chain_of_splits(3000))
    assert insitu.compile(tmp_path / "deep.txt").verify(np.array([[0.0], [1500], [2999], [9999]])).ok
