"""Which nodes can be missing in a row that is scored. The others need no NULL handling in SQL."""

import math
from collections.abc import Iterable

from insitu.ir.graph import Check, walk
from insitu.ir.nodes import Choice, Const, Input, Level, Lookup, Node, Op, TextOp, Trees
from insitu.ir.operations import CONDITIONS
from insitu.ir.terms import Words
from insitu.ir.text_operations import TEXT_OPERATIONS

_PARTLY_DEFINED = {"divide", "power", "sqrt", "ln", "log1p", "defined", "sin", "cos", "arcsin", "arccos"}
_PARTLY_DEFINED |= {f"saturating_{name}" for name in ("add", "subtract", "multiply", "divide")}
_PASS_GAPS_ON = {"add", "subtract", "multiply", "divide", "negative", "abs", "floor", "ceil", "min", "max"}
_PASS_GAPS_ON |= {"sqrt", "ln", "log1p", "exp", "sin", "cos", "float32", "defined", "year", "month", "day"}


def required_by(checks: Iterable[Check]) -> set[Node]:
    """The nodes that are present in every row that passes."""
    conditions = (check.condition for check in checks)
    return {node.args[0] for node in conditions if isinstance(node, Op) and node.name == "is_missing"}


def inputs_needed_by(node: Node) -> list[Input]:
    """Returns the columns of which one gap is enough to make this number missing."""
    needed, pending = {node: None}, [node]
    while pending:
        if isinstance(current := pending.pop(), Op) and current.name in _PASS_GAPS_ON:
            pending += [argument for argument in current.args if argument not in needed]
            needed |= dict.fromkeys(current.args)
    return [each for each in needed if isinstance(each, Input)]


def may_be_missing(roots: Iterable[Node], present: set[Node]) -> set[Node]:
    nullable: set[Node] = set()
    for node in walk(roots):
        if node not in present and _can_give_missing(node, nullable):
            nullable.add(node)
    return nullable


def _can_give_missing(node: Node, nullable: set[Node]) -> bool:
    match node:
        case TextOp() if TEXT_OPERATIONS[node.name].gives == "condition":
            return False
        case Input() | Choice() | TextOp():
            return True
        case Const():
            return math.isnan(node.value)
        case Lookup():
            return any(map(math.isnan, (node.default, *node.values)))
        case Level() | Trees() | Words():
            return False
        case Op(name="coalesce"):
            return all(argument in nullable for argument in node.args)
        case Op(name="divide", args=(dividend, Const(value=divisor))) if abs(divisor) > 0:
            return dividend in nullable
        case Op() if node.name in CONDITIONS | _PARTLY_DEFINED:
            return node.name in _PARTLY_DEFINED
    return any(argument in nullable for argument in node.args)
