"""Turns each node of an optimised graph into an expression, and decides which become columns."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from insitu.ir import (
    Choice,
    Const,
    Graph,
    Input,
    Level,
    Linear,
    Lookup,
    Node,
    Op,
    Output,
    Replace,
    TextOp,
    TreeOutput,
    Trees,
    walk,
)
from insitu.ir.functions import table_of
from insitu.ir.graph import Label, input_names
from insitu.ir.missing import may_be_missing, required_by
from insitu.ir.operations import CONDITIONS
from insitu.ir.terms import Terms, TermSum, Words
from insitu.ir.text_operations import TEXT_OPERATIONS
from insitu.sql import levels, terms, texts
from insitu.sql.dialects import Dialect
from insitu.sql.failed_checks import any_failed, first_failed, left_as_nan, screened_values
from insitu.sql.operations import INLINE, STAGED, constant, repeats_arguments
from insitu.sql.steps import STEP_COST, Sql, Steps, combine
from insitu.sql.trees.sort_key import SortKey, is_raw
from insitu.sql.trees.sums import TreeSums
from insitu.sql.weighted_sums import in_layers, inner_product, is_packed, null_when_refused, products, total

# Spark, Trino and BigQuery fail between 250 and 500 levels of nesting.
_MAX_DEPTH = 160


class Lowering:
    def __init__(
        self,
        graph: Graph,
        dialect: Dialect,
        compact: bool,
        sorts: bool,
        in_arrays: set[Trees],
        numbers_problems: bool,
    ) -> None:
        self.steps = Steps(compact, dialect.budget)
        self.inputs = {column: self.steps.source_column(f"x_{column.name}") for column in graph.inputs}
        self._graph, self._dialect, self._compact, self._in_arrays = graph, dialect, compact, in_arrays
        self._columns = {column.name: sql for column, sql in self.inputs.items()}
        self._commonest = {column.name: column.commonest for column in graph.inputs}
        self._nullable = may_be_missing(graph.roots(), required_by(graph.checks))
        self._sql: dict[Node, Sql] = {}
        self._totals: dict[tuple[Node, int], Sql] = {}
        self._filled: dict[tuple[Node, float], Sql] = {}
        self._output_names = {output.node: output.name for output in graph.outputs}
        nodes = graph.nodes
        self._screened = None if numbers_problems else screened_values(graph, self._nullable, dialect)
        self.left_as_nan = left_as_nan(self._screened or {}, nodes, dialect)
        self._in_layers = in_layers(nodes, self._nullable) if "packs_layers" in dialect.traits else set()
        self._null_when_refused = null_when_refused(nodes, self._in_layers) if self._in_layers else set()
        self._tree_outputs: dict[Node, set[int]] = defaultdict(set)
        for node in nodes:
            if isinstance(node, TreeOutput):
                self._tree_outputs[node.trees].add(node.index)
        uses = Counter([*graph.roots(), *(argument for node in nodes for argument in node.args)])
        key = SortKey([node for node in nodes if isinstance(node, Trees)] if sorts else [])
        # Text becomes small integers before the sort, which then has less to move.
        early = walk([*key.features, *(node for node in nodes if isinstance(node, Level) and is_raw(node))])
        self._lower_all(early, uses)
        if key.features:
            columns = [self._column(feature) for feature in key.features]
            self.steps.sort_by(combine(key.sql([column.text for column in columns]), *columns))
        self._lower_all([node for node in nodes if node not in self._sql], uses)

    def _lower_all(self, nodes: Sequence[Node], uses: Counter[Node]) -> None:
        for node in nodes:
            sql = self._sql[node] = self._lower(node)
            shared = uses[node] > 1 and not (sql.is_condition and sql.cost == 1)
            too_large = sql.depth > _MAX_DEPTH or sql.cost > STEP_COST // 2
            is_long_sum = isinstance(node, TermSum) and len(node.positions) != 1
            if shared or too_large or sql.has_text or isinstance(node, Level) or is_long_sum:
                self._column(node)

    def output(self, output: Output) -> Sql:
        if output.labels is None:
            return self._number(output.node)
        labels = [label_sql(label, self._dialect) for label in output.labels]
        if len(labels) == 2 and output.node not in self._nullable:
            second = self._condition(output.node)
            text = f"CASE WHEN {self._dialect.doubles(second.text)} THEN {labels[1]} ELSE {labels[0]} END"
            return combine(text, second, has_text=True)
        position = self._column(output.node)
        cases = " ".join(f"WHEN {number} THEN {label}" for number, label in enumerate(labels))
        return combine(f"CASE {position} {cases} END", position, cost=len(labels), has_text=True)

    def problem(self) -> Sql:
        checks = self._graph.checks
        if self._screened is None:
            return first_failed(checks, self._condition, self.steps, self._dialect)
        return any_failed(checks, self._screened, self._condition, self._operand, self.steps, self._dialect)

    def _lower(self, node: Node) -> Sql:
        match node:
            case Input():
                return self._columns[node.name]
            case Const():
                text = constant(node.value, self._dialect)
                return Sql(f"({text})" if text.startswith("-") else text)
            case Op():
                return self._operation(node)
            case Linear():
                return self._linear(node)
            case Replace():
                return self._replace(node)
            case TextOp():
                return self._text_operation(node)
            case Words():
                return terms.words(node, self._column(node.args[0]), self.steps, self._dialect)
            case Terms():
                return terms.terms(node, self._column(node.args[0]), self.steps, self._dialect)
            case TermSum(positions=(_,)):
                return terms.one_term(node, self._column(node.terms), self.steps, self._dialect)
            case TermSum():
                return terms.term_sum(node, self._column(node.terms), self._dialect)
            case Choice():
                return texts.chosen(node.texts, self._column(node.args[0]), self._dialect)
            case Level():
                sources = input_names([node]) if node.is_text else []
                commonest = self._commonest[sources[0]] if sources else ()
                return levels.position(node, self._column(node.args[0]), commonest, self.steps, self._dialect)
            case Lookup():
                return levels.looked_up(node, self._column(node.level), self.steps, self._dialect)
            case Trees():
                return self._trees(node)
            case TreeOutput():
                return self._totals[node.trees, node.index]
        raise TypeError(f"cannot lower {node!r}")

    def _operation(self, node: Op) -> Sql:
        name, is_condition = node.name, node.name in CONDITIONS
        if name in ("and", "or"):
            parts = [self._condition(argument) for argument in node.args]
            return combine(f"({f' {name.upper()} '.join(map(str, parts))})", *parts, is_condition=True)
        if name in ("min", "max", "argmax"):
            return self._extreme(node)
        match node:
            case Op(name="if", args=(condition, Const(value=1.0), Const(value=0.0))):
                return self._condition(condition)
            case Op(name="divide", args=(_, Const(value=divisor))) if abs(divisor) > 0:
                template = "({0} / {1})"
            case Op(name="defined") if node in self.left_as_nan:
                template = "{0}"
            case Op(name="divide") if node in self.left_as_nan and self._must_be_finite(node):
                template = "({0} / {1})"  # Whatever a zero divisor gives fails the check.
            case Op(name="power", args=(base, Const(value=2.0))):
                return combine("({0} * {0})".format(self._operand(base)), self._operand(base))
            case _ if name in STAGED:
                repeats = repeats_arguments(name, self._dialect, len(node.args))
                parts = [(self._operand if repeats else self._number)(argument) for argument in node.args]
                text = STAGED[name](self._dialect, *map(str, parts))
                return combine(f"({text})", *parts, depth=4, is_condition=is_condition)
            case _:
                template = INLINE[name]
        first = self._condition if name in ("if", "not") else self._number
        parts = [first(node.args[0]), *map(self._number, node.args[1:])]
        if name == "if" and parts[2].text.startswith("CASE WHEN "):
            # One CASE, since DuckDB copies a result up through every nested one.
            rest = parts[2].text.removeprefix("CASE ")
            return combine(f"CASE WHEN {parts[0]} THEN {parts[1]} {rest}", *parts)
        return combine(template.format(*parts), *parts, is_condition=is_condition)

    def _must_be_finite(self, node: Node) -> bool:
        return all(map(math.isfinite, (self._screened or {})[node]))

    def _extreme(self, node: Op) -> Sql:
        nullable = [argument for argument in node.args if argument in self._nullable]
        repeated = node.args if node.name == "argmax" else nullable
        if node.name == "argmax" and len(node.args) == 2:
            first, second = map(self._number, node.args)
            return combine(f"({second} > {first})", first, second, is_condition=True)
        parts = [
            (self._operand if argument in repeated else self._number)(argument) for argument in node.args
        ]
        function = "LEAST" if node.name == "min" else "GREATEST"
        found = combine(f"{function}({', '.join(map(str, parts))})", *parts) if parts[1:] else parts[0]
        if node.name == "argmax":
            found = self.steps.store(found, "largest", "values")
            cases = " ".join(f"WHEN {part} THEN {constant(n, self._dialect)}" for n, part in enumerate(parts))
            return combine(f"CASE {found} {cases} END", found, *parts, cost=len(parts))
        if nullable:
            # Engines disagree on whether GREATEST skips a NULL.
            present = " AND ".join(f"{self._operand(argument)} IS NOT NULL" for argument in nullable)
            return combine(f"CASE WHEN {present} THEN {found} END", found)
        return found

    def _linear(self, node: Linear) -> Sql:
        dialect, weighted = self._dialect, list(zip(node.args, node.weights, strict=True))
        parts = [Sql(constant(node.bias, dialect))] if node.bias or not node.args else []
        if node in self._in_layers:
            packed = [(self._never_null(value), weight) for value, weight in weighted if is_packed(value)]
            parts.append(inner_product(packed, dialect))
            weighted = [(value, weight) for value, weight in weighted if not is_packed(value)]
        parts += products([(self._number(value), weight) for value, weight in weighted], dialect)
        return total(parts, self.steps)

    def _never_null(self, node: Node) -> Sql:
        """A column with 0 for the NULLs of rows that fail a check, whose outputs mean nothing anyway."""
        if node not in self._null_when_refused:
            return self._operand(node)
        value = self._number(node)
        return self.steps.store(combine(f"COALESCE({value}, 0e0)", value), self._name(node, value), "values")

    def _replace(self, node: Replace) -> Sql:
        value = self._column(node.args[0])
        new = "NULL" if node.new is None else self._dialect.text(node.new)
        old = None if node.old is None else self._dialect.text(node.old)
        test = f"{value} IS NULL" if old is None else texts.same(value.text, old, self._dialect)
        return combine(f"CASE WHEN {test} THEN {new} ELSE {value} END", value, has_text=True)

    def _text_operation(self, node: TextOp) -> Sql:
        parts = []
        for position, argument in enumerate(node.args):
            if node.reads_as_text(position):
                parts.append(self._column(argument))
            else:
                part = self._condition(argument) if node.name == "choose" else self._operand(argument)
                parts.append(replace(part, text=self._dialect.doubles(part.text)))
        text = texts.operation(node, [part.text for part in parts], self._dialect)
        is_condition = TEXT_OPERATIONS[node.name].gives == "condition"
        return combine(f"({text})", *parts, depth=4, is_condition=is_condition, has_text=True)

    def _trees(self, node: Trees) -> Sql:
        def feature_column(index: int, null_as: float | None) -> Sql:
            feature = node.args[index]
            column = self._column(feature)
            if null_as is None or feature not in self._nullable:
                return column
            if (feature, null_as) not in self._filled:
                filled = combine(f"COALESCE({column}, {self._dialect.number(null_as)})", column)
                name = f"{column}_{'hi' if null_as > 0 else 'lo'}"
                self._filled[feature, null_as] = self.steps.store(
                    filled, name, "values", self.steps.after_sorting
                )
            return self._filled[feature, null_as]

        outputs = sorted(self._tree_outputs[node])
        in_arrays = node in self._in_arrays
        sums = TreeSums(node, feature_column, self.steps, self._dialect, self._compact, in_arrays)
        totals = sums.totals(outputs)
        self._totals.update({(node, output): sql for output, sql in zip(outputs, totals, strict=True)})
        return Sql("")

    def _number(self, node: Node) -> Sql:
        sql = self._sql[node]
        if sql.is_condition:
            return combine(f"CASE WHEN {sql} THEN 1e0 ELSE 0e0 END", sql)
        if isinstance(node, Level):
            return combine(self._dialect("to_double", self._column(node).text), self._column(node))
        return sql

    def _condition(self, node: Node) -> Sql:
        sql = self._sql[node]
        if isinstance(node, Lookup):
            level = self._column(node.level)
            among = levels.is_among(level.text, (table_of(node) > 0).nonzero()[0] + 1, node.level.missing)
            return combine(f"({among})", level, is_condition=True)
        return sql if sql.is_condition else combine(f"({sql} > 0e0)", sql, is_condition=True)

    def _operand(self, node: Node) -> Sql:
        """A number that costs nothing to write twice."""
        if not isinstance(node, Const):
            self._column(node)
        return self._number(node)

    def _column(self, node: Node) -> Sql:
        sql = self._sql[node]
        if sql.cost or sql.depth or sql.is_condition:
            stored = sql if isinstance(node, Level) else self._number(node)
            topic = "levels" if isinstance(node, Level) else "values"
            self._sql[node] = self.steps.store(stored, self._name(node, sql), topic)
        return self._sql[node]

    def _name(self, node: Node, sql: Sql) -> str:
        if node in self._output_names:
            return f"v_{self._output_names[node]}"
        prefix, _, origin = min(sql.reads, default="").partition("_")
        if len(sql.reads) == 1 and prefix in ("x", "c"):
            return f"{'c' if isinstance(node, Level) else 'v'}_{origin}"
        return f"{node.name if isinstance(node, Op) else type(node).__name__}_"


def label_sql(label: Label, dialect: Dialect) -> str:
    """Returns a class or a cluster's number as a constant of its own type."""
    if isinstance(label, str):
        return dialect.text(label)
    return dialect.number(label) if isinstance(label, float) else str(label).upper()
