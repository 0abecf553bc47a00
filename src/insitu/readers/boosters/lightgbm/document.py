"""LightGBM's text format, checked and typed. Its JSON dump is no use: that alters infinite thresholds."""

import json
import re
from dataclasses import dataclass

from insitu.ir.graph import limit_tree_nodes
from insitu.readers.boosters.categories import Categories, checked_categories
from insitu.readers.boosters.documents import checked_names, limit_shape, refuse_newer, refuse_unknown
from insitu.readers.boosters.lightgbm.objectives import LightgbmObjective, parse_objective
from insitu.readers.boosters.lightgbm.trees import StoredTree, parse_tree

_HEADER = (
    "average_output feature_infos feature_names label_index max_feature_idx monotone_constraints num_class "
    "num_tree_per_iteration objective tree tree_sizes version"
)


@dataclass(frozen=True, eq=False, repr=False)
class LightGBMModel:
    """`categories` are those of the training frame's category columns, in order; which columns those were
    is not stored. `ranges` are each feature's training values: "[low:high]", "none", or codes as "0:2:1".
    """

    text: str
    names: tuple[str, ...]
    ranges: tuple[str, ...]
    categorical: frozenset[int]
    categories: tuple[Categories, ...]
    objective: LightgbmObjective
    outputs: int
    averages: bool
    quantiles: tuple[float, ...]
    trees: tuple[StoredTree, ...]


def parse(text: str) -> LightGBMModel:
    text = text.replace("\r\n", "\n")
    limit_tree_nodes(sum(2 * int(leaves) - 1 for leaves in re.findall(r"\nnum_leaves=(\d{1,18})", text)))
    body, *rest = re.split(r"\n(?:end of trees|feature[_ ]importances:)\n", text, maxsplit=1)
    header, *blocks = map(_fields, re.split(r"\nTree=\d+\n", body))
    footer = _checked_footer(rest, header, len(blocks))
    refuse_unknown("LightGBM", header, _HEADER.split())
    features, outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    limit_shape(features, outputs)
    if len(blocks) % outputs or int(header["num_class"]) != outputs:
        raise ValueError("its trees do not match its classes")
    ranges = checked_names(header["feature_infos"].split(), features)
    listed = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
    alpha = re.search(r"^\[alpha: (.+)\]$", footer, re.MULTILINE)
    is_quantile = header.get("objective", "").startswith("quantile")
    return LightGBMModel(
        text=text,
        names=checked_names(header["feature_names"].split(" "), features),
        ranges=ranges,
        categorical=_categorical(ranges, footer),
        categories=tuple(map(checked_categories, (listed and json.loads(listed[1])) or ())),
        objective=parse_objective(header.get("objective", "custom")),
        outputs=outputs,
        averages="average_output" in header,
        quantiles=(float(alpha[1]),) if alpha and is_quantile else (),
        trees=tuple(parse_tree(block, features) for block in blocks),
    )


def _fields(block: str) -> dict[str, str]:
    pairs = (line.strip(" ").partition("=") for line in block.split("\n"))
    return {key: value for key, _, value in pairs if key}


def _checked_footer(rest: list[str], header: dict[str, str], trees: int) -> str:
    """The names of categories come last, so a file that is cut anywhere must not pass for whole."""
    footer = "".join(rest).rstrip()
    is_whole = footer.rpartition("\n")[2].startswith(("end of parameters", "pandas_categorical:"))
    if re.search(r"^parser:$", footer, re.MULTILINE):
        refuse_newer("LightGBM", "a custom parser")
    # The first releases of format 2 end with the importances.
    if not rest or not (is_whole or (header["version"] == "v2" and "parameters:" not in footer)):
        raise ValueError("it ends early")
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != trees:
        raise ValueError("it has lost some of its trees")
    return footer


def _categorical(ranges: tuple[str, ...], footer: str) -> frozenset[int]:
    """A categorical feature that was of no use in training shows only among the parameters."""
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE)
    unused = {int(number) for number in declared[1].split(",")} if declared else set()
    return frozenset(
        position
        for position, values in enumerate(ranges)
        if (position in unused if values == "none" else not values.startswith("["))
    )
