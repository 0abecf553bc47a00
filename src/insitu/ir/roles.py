"""A model's outputs, grouped by the target that they are about."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from insitu.ir.graph import Graph, Output, Role, Task


@dataclass(frozen=True)
class TargetOutputs:
    """The outputs for one target.

    Of two classes, a lone probability or score is about the second label. Otherwise there is one for each
    class, in the labels' order. `margins` are the raw scores before any link: one, or one for each class.
    """

    prediction: Output
    probabilities: tuple[Output, ...]
    scores: tuple[Output, ...]
    margins: tuple[Output, ...]

    @property
    def suffix(self) -> str:
        """Returns what sets this target's names apart, such as `_1`. It is empty for a model's only one."""
        return self.prediction.name.removeprefix("prediction")


def by_target(outputs: Sequence[Output], margins: Sequence[Output] = ()) -> list[TargetOutputs]:
    """Groups the outputs, and the graph's margins if given, around each prediction.

    A transformer has none. A model of several quantiles has one for each, all with the same `target`.
    """
    groups: dict[tuple[int, Role], list[Output]] = defaultdict(list)
    for output in (*outputs, *margins):
        groups[output.target, output.role].append(output)
    return [
        TargetOutputs(
            output,
            probabilities=tuple(groups[output.target, "probability"]),
            scores=tuple(groups[output.target, "score"]),
            margins=tuple(
                each for each in groups[output.target, "margin"] if each.quantile == output.quantile
            ),
        )
        for output in outputs
        if output.role == "prediction"
    ]


def with_implied_roles(graph: Graph, task: Task) -> Graph:
    """Gives outputs and margins the roles that formats 1 and 2 imply by their names and positions."""
    implied: tuple[Role, ...] = () if task == "transformation" else ("prediction", "probability", "score")
    outputs, target = [], -1
    for output in graph.outputs:
        role: Role = next((each for each in implied if output.name.startswith(each)), "value")
        target += role == "prediction"
        outputs.append(replace(output, role=role, target=max(target, 0), quantile=None))
    classes = [len(output.labels or ()) for output in outputs if output.role == "prediction"]
    has_margin_per_class = sum(classes) == len(graph.margins)
    widths = [count if has_margin_per_class or count > 2 else 1 for count in classes]
    owners = iter([number for number, width in enumerate(widths) for _ in range(width)])
    margins = (
        replace(each, role="margin", target=next(owners, max(target, 0)), quantile=None)
        for each in graph.margins
    )
    return replace(graph, outputs=tuple(outputs), margins=tuple(margins))
