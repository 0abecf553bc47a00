"""Checks that cannot fail go, and a column's range checks become one."""

import math
from dataclasses import replace

from insitu.ir import Check, Const, Graph, Input, Lookup, Node, Op, TextOp, op
from insitu.ir.missing import inputs_needed_by, may_be_missing, required_by
from insitu.ir.operations import CONDITIONS


def merge_checks(graph: Graph) -> Graph:
    checks = [each for check in graph.checks for each in (*_on_columns(check), check)]
    on_inputs = [check for check in checks if all(isinstance(a, Input) for a in check.condition.args)]
    nullable = may_be_missing(graph.roots(), required_by(on_inputs))
    merged: dict[object, Check] = {}
    ranges: dict[object, tuple[float, float]] = {}
    for check in checks:
        match check.condition:
            case Const(value=fails) if not fails > 0:
                continue
            case Op(name="is_missing", args=(value,)) if (
                not isinstance(value, Input) and value not in nullable
            ):
                continue
            case Op(name="outside", args=(tested, Const(value=low), Const(value=high))):
                if _largest(tested) <= min(-low, high):
                    continue
                key = (tested, replace(check, condition=tested))
                least, most = ranges.get(key, (low, high))
                ranges[key] = max(low, least), min(high, most)
                merged[key] = replace(check, condition=op("outside", tested, *ranges[key]))
            case condition:
                merged.setdefault(_identity(condition), check)
    return replace(graph, checks=tuple(merged.values()))


def _identity(condition: Node) -> object:
    return condition.args if isinstance(condition, Op) and condition.name == "is_missing" else condition


def _on_columns(check: Check) -> list[Check]:
    """A number that must be present needs its columns to be, and all their other uses then expect no NULL."""
    match check.condition:
        case Op(name="is_missing", args=(Op() as value,)):
            return [replace(check, condition=op("is_missing", column)) for column in inputs_needed_by(value)]
    return []


def _largest(node: Node, depth: int = 4) -> float:
    """Returns a bound on the size of a flag, a length, a part of a date, or a choice between such numbers."""
    match node:
        case Const():
            return 0 if math.isnan(node.value) else abs(node.value)
        case Lookup():
            return max((abs(value) for value in (*node.values, node.default) if value == value), default=0)
        case Op() if node.name in CONDITIONS or node.name in ("year", "month", "day"):
            return 1 if node.name in CONDITIONS else 2300
        case TextOp() if node.name != "parse_number":
            return 2**40
        case Op(name="if" | "coalesce") if depth:
            return max(_largest(argument, depth - 1) for argument in node.args[node.name == "if" :])
    return math.inf
