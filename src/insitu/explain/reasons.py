"""Why a row scored as it did, as a graph that compiles to SQL like the model itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn

from insitu.errors import UnsupportedError
from insitu.explain.contributions import Decomposer, Decomposition, Source
from insitu.ir import Const, Graph, Node, Output, op
from insitu.ir.functions import MISSING, linear
from insitu.model import Model
from insitu.names import Names

Direction = Literal["any", "up", "down"]

# A product or ratio of a few columns is a reason that a person can read. A mix of more is not.
_MAX_JOINT_COLUMNS = 3


@dataclass(frozen=True)
class Explanation:
    """`contributions` maps each contribution's output to the input, or inputs, that it stands for."""

    graph: Graph
    contributions: dict[str, str]


def explain(model: Model, top: int = 3, direction: Direction = "any") -> Explanation:
    """Outputs `raw_score`, `base_value`, `contribution_<column>`, `reason_<n>` and `reason_<n>_contribution`.

    With more than two classes they are of the predicted one. With several targets, each has its own set.
    """
    targets = list(_targets(model))
    if not targets:
        _refuse(model, "it has no raw score that is a sum")
    splitter, names = Decomposer(model.graph, model.profile, "path"), Names()
    outputs: list[Output] = []
    described = {}
    for suffix, position, margins in targets:
        splits = [splitter.split(margin) for margin in margins]
        parts = {
            " & ".join(source): _of_class(position, [split.contribution(source) for split in splits])
            for source in _sources(model, splits)
        }
        nodes = {
            f"raw_score{suffix}": _of_class(position, margins),
            f"base_value{suffix}": _of_class(position, [Const(split.base) for split in splits]),
        }
        outputs += [Output(names.claim(name), node) for name, node in nodes.items()]
        for rank, (which, value) in enumerate(_largest(list(parts.values()), top, direction), 1):
            outputs.append(Output(names.claim(f"reason{suffix}_{rank}"), which, tuple(parts)))
            outputs.append(Output(names.claim(f"reason{suffix}_{rank}_contribution"), value))
        for source, node in parts.items():
            outputs.append(Output(names.claim(f"contribution{suffix}_{source}"), node))
            described[outputs[-1].name] = source
    return Explanation(model.graph.giving(outputs), described)


def _targets(model: Model) -> Iterator[tuple[str, Node, list[Node]]]:
    """Each target's suffix, its predicted position, and its raw scores: one, or one per class."""
    margins = [margin.node for margin in model.graph.margins]
    predictions = [output for output in model.outputs if output.name.startswith("prediction")]
    classes = [len(output.labels or ()) for output in predictions]
    widths = classes if sum(classes) == len(margins) else [count if count > 2 else 1 for count in classes]
    if sum(widths) != len(margins):
        return
    for output, width in zip(predictions, widths, strict=True):
        yield output.name.removeprefix("prediction"), output.node, margins[:width]
        margins = margins[width:]


def _sources(model: Model, splits: Sequence[Decomposition]) -> list[Source]:
    """Every input, also one that the score ignores, then the combinations that cannot be taken apart."""
    found = dict.fromkeys(source for split in splits for source in split.terms if source)
    joint = [source for source in found if len(source) > 1]
    for source in joint:
        if len(source) > _MAX_JOINT_COLUMNS or len(found) == 1:
            listed = ", ".join(source[:5]) + f" and {len(source) - 5} more" * (len(source) > 5)
            _refuse(
                model, f"it mixes {listed} in a way that is not a sum, as a network or PCA before trees does"
            )
    return [*((column.name,) for column in model.inputs), *joint]


def _of_class(position: Node, nodes: Sequence[Node]) -> Node:
    return nodes[0] if len(nodes) == 1 else _picked(position, nodes)


def _picked(position: Node, nodes: Sequence[Node]) -> Node:
    chosen = [op("if", op("equal", position, number), node, 0) for number, node in enumerate(nodes)]
    return linear(chosen, [1.0] * len(chosen))


def _largest(parts: Sequence[Node], top: int, direction: Direction) -> Iterator[tuple[Node, Node]]:
    """The position and value of each of the largest parts; missing once those that count have run out."""
    sizes = [{"any": op("abs", part), "up": part, "down": -part}[direction] for part in parts]
    sizes = [op("coalesce", size, 0) for size in sizes]
    for _ in range(min(top, len(parts))):
        # The zero comes first, so that it wins where no part counts.
        position = op("argmax", 0, *sizes) - 1
        yield position, op("if", position < 0, MISSING, _picked(position, parts))
        sizes = [op("if", op("equal", position, number), 0, size) for number, size in enumerate(sizes)]


def _refuse(model: Model, cause: str) -> NoReturn:
    raise UnsupportedError(
        f"Cannot give reasons for {model.description}: {cause}. Reasons are defined for linear models and "
        "sums of trees. Remove `reasons` from insitu.yml, or use such a model."
    )
