"""Made-up rows that sit where SQL goes wrong: on and beside thresholds, with gaps and unseen levels."""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from insitu.ir import Column, Const, Graph, Input, Label, Node, Op, TextOp, Trees, walk
from insitu.ir.consistency import constant_texts
from insitu.ir.evaluate import Values, score
from insitu.ir.graph import input_names
from insitu.ir.terms import Words
from insitu.model.columns import encoded_levels
from insitu.model.profile import Profile
from insitu.passes import optimize

ROWS = 60
_PADDED_COLUMNS = 5
_ODD_WORDS = ("Zoë", "Élan", "b", "12", "a-b", "it's")
# As seconds since 1970: a leap day's last second, the ends of ISO years, and the day before 1970.
TIMES = (1_583_020_799, 1_609_632_000, 1_735_560_000, 1_798_675_201, 1_718_476_200, 1_665_384_300, -3600)
UNSEEN_TEXT = "level not seen in training"

Row = dict[str, Any]


@dataclass(frozen=True)
class Probes:
    """Rows by column, and the model's answers. None is NULL; a row that fails a check has no answers."""

    inputs: dict[str, list[Label | None]]
    outputs: dict[str, list[Label | None]]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(data: Any) -> "Probes":
        from pydantic import TypeAdapter

        return TypeAdapter(Probes).validate_python(data)


def record_probes(graph: Graph, profile: Profile | None) -> Probes:
    maker = RowMaker(graph)
    rows = [maker.awkward(maker.ordinary(profile)) for _ in range(ROWS)]
    rows += maker.with_trailing_spaces(profile)
    outputs, _ = score(graph, by_column(rows, graph), len(rows))
    answers = {name: [None if v != v else v for v in values.tolist()] for name, values in outputs.items()}
    # A made-up row can overflow a link function, and engines spell infinity differently.
    kept = [
        n
        for n in range(len(rows))
        if all(values[n] not in (math.inf, -math.inf) for values in answers.values())
    ]
    return Probes(
        {column.name: [rows[n][column.name] for n in kept] for column in graph.inputs},
        {name: [values[n] for n in kept] for name, values in answers.items()},
    )


def by_column(rows: Sequence[Row], graph: Graph) -> dict[str, Values]:
    dtypes = {column.name: object if column.kind == "text" else np.float64 for column in graph.inputs}
    return {name: np.array([row[name] for row in rows], dtype) for name, dtype in dtypes.items()}


class RowMaker:
    """Makes rows for one model, the same ones every time."""

    def __init__(self, graph: Graph) -> None:
        self._random, self._columns = random.Random(0), graph.inputs
        nodes = walk(optimize(graph).roots())
        self._ensembles = [node for node in nodes if isinstance(node, Trees) and node.trees]
        self._levels: dict[str, list[Any]] = {
            name: [level for level in levels if level not in (math.inf, -math.inf)]
            for name, levels in encoded_levels(graph, rounded_too=True).items()
        }
        self._texts = _texts_to_try(graph, nodes)
        self._edges: dict[str, list[float]] = defaultdict(list)
        for node in nodes:
            match node:
                case Op(name="less" | "less_equal" | "equal", args=(Input(name=name), Const(value=edge))):
                    self._edges[name].append(edge)
                case Op(name="less" | "less_equal", args=(Const(value=edge), Input(name=name))):
                    self._edges[name].append(edge)

    def ordinary(self, profile: Profile | None) -> Row:
        return {column.name: self._ordinary(column, profile) for column in self._columns}

    def awkward(self, ordinary: Mapping[str, Any]) -> Row:
        """A row moved onto the thresholds of one path through a tree, and now and then given an odd value."""
        row = dict(ordinary)
        for name, edges in self._edges.items():
            if self._random.random() < 0.3:
                self._place(row, name, self._random.choice(edges))
        if self._ensembles:
            self._follow_a_path(row, self._random.choice(self._ensembles))
        if self._columns and self._random.random() < 0.3:
            column = self._random.choice(self._columns)
            odd_values: list[Any] = [None]
            if column.kind == "text":
                odd_values.append(UNSEEN_TEXT)
            elif column.kind == "number":
                odd_values.append(max(self._levels.get(column.name) or [-1.0]) + 1)
            row[column.name] = self._random.choice(odd_values)
        return row

    def with_trailing_spaces(self, profile: Profile | None) -> list[Row]:
        """Returns rows in which a level has a space after it, which some engines ignore when they compare."""
        names = [column.name for column in self._columns if column.kind == "text"]
        rows = {name: self.ordinary(profile) for name in names[:_PADDED_COLUMNS]}
        return [row | {name: f"{row[name]} "} for name, row in rows.items()]

    def _ordinary(self, column: Column, profile: Profile | None) -> Any:
        summary = profile.inputs.get(column.name) if profile else None
        if column.kind == "boolean":
            return float(self._random.random() < 0.5)
        if column.kind == "time":
            return self._random.choice(TIMES) * 1e6
        if (
            column.name in self._texts
            and not column.examples
            and summary
            and summary.levels
            and self._random.random() < 0.5
        ):
            return self._random.choice(summary.levels)
        if column.name in self._texts:
            return self._made_up_text(column)
        if levels := self._levels.get(column.name):
            return self._random.choice(levels)
        if column.kind == "text":
            return UNSEEN_TEXT
        edges: Sequence[float] = (summary and summary.edges) or (0.5, 2.0)
        return float(f"{self._random.uniform(self._random.choice(edges), self._random.choice(edges)):.6g}")

    def _made_up_text(self, column: Column) -> str:
        if column.examples:
            return self._random.choice(column.examples)
        words = self._random.choices(self._texts[column.name], k=self._random.choice((1, 1, 3, 6)))
        text = self._random.choice((" ", ", ", ". ")).join(words)
        return self._random.choice([text, text, text.upper(), f" {text}\t"])

    def _follow_a_path(self, row: Row, ensemble: Trees) -> None:
        tree, node, placed = self._random.choice(ensemble.trees), 0, set()
        numeric = {column.name for column in self._columns if column.kind == "number"} - set(self._levels)
        while tree.feature[node] >= 0:
            feature, threshold = ensemble.args[tree.feature[node]], float(tree.threshold[node])
            goes_left = self._random.random() < 0.5
            if isinstance(feature, Input) and feature.name in numeric:
                if feature.name not in placed:
                    placed.add(feature.name)
                    self._place(row, feature.name, threshold)
                goes_left = row[feature.name] is not None and row[feature.name] <= threshold
            node = int(tree.left[node] if goes_left else tree.right[node])

    def _place(self, row: Row, name: str, edge: float) -> None:
        if 1e-30 < abs(edge) < 1e30 and Column(name, "number") in self._columns:
            beside = [edge, edge, math.nextafter(edge, math.inf), math.nextafter(edge, -math.inf)]
            row[name] = self._random.choice([*beside, beside[2]])


def _texts_to_try(graph: Graph, nodes: Sequence[Node]) -> dict[str, list[str]]:
    """Returns words for each column that the model computes on as text: those that it looks for, and odd
    ones.
    """
    computed = set(input_names(node for node in nodes if isinstance(node, TextOp | Words)))
    words = {
        column.name: list(_ODD_WORDS)
        for column in graph.inputs
        if column.kind == "text" and column.name in computed
    }
    for node in nodes if words else ():
        if found := [text for text in constant_texts(node) if text.isprintable() and "[" not in text]:
            for name in words.keys() & input_names([node]):
                words[name] += found
    return words
