"""The parts of a large vocabulary become one, so that a row's words are looked up and added up once.

A model holds its vocabulary in parts that fit a statement on any engine. Most engines take far more.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import TypeGuard

from insitu.ir import Graph, Linear, Node, Op, rewrite
from insitu.ir.functions import linear
from insitu.ir.terms import Terms, TermSum


def merge_terms(graph: Graph, most_terms: int) -> Graph:
    """Sums of a single term keep the small vocabulary that `gather_terms` gave them."""
    parts: dict[Node, dict[Terms, None]] = defaultdict(dict)
    for node in graph.nodes:
        if _is_long_sum(node):
            parts[node.terms.args[0]][node.terms] = None
    places: dict[tuple[str, ...], tuple[tuple[str, ...], list[int]]] = {}
    for own in parts.values():
        for run in _runs(list(own), most_terms):
            vocabulary = tuple(dict.fromkeys(chain.from_iterable(part.vocabulary for part in run)))
            numbers = {term: number for number, term in enumerate(vocabulary)}
            places |= {part.vocabulary: (vocabulary, [numbers[t] for t in part.vocabulary]) for part in run}
    merged = cache(Terms)

    def merge(node: Node) -> Node:
        if _is_long_sum(node) and node.terms.vocabulary in places:
            vocabulary, moved = places[node.terms.vocabulary]
            terms = merged(node.terms.args, vocabulary)
            return replace(node, args=(terms,), positions=tuple(moved[at] for at in node.positions))
        if isinstance(node, Op) and node.name == "add":
            return node if (total := _added(*node.args)) is None else total
        return _with_sums_added(node) if isinstance(node, Linear) else node

    return rewrite(graph, merge) if places else graph


def _is_long_sum(node: Node) -> TypeGuard[TermSum]:
    return isinstance(node, TermSum) and len(node.positions) > 1


def _runs(parts: list[Terms], most_terms: int) -> list[list[Terms]]:
    """Returns the runs of two or more parts that fit together."""
    runs: list[list[Terms]] = [[]]
    for part in parts:
        if sum(len(each.vocabulary) for each in [*runs[-1], part]) > most_terms:
            runs.append([])
        runs[-1].append(part)
    return [run for run in runs if run[1:]]


def _with_sums_added(node: Linear) -> Node:
    terms: list[tuple[Node, float]] = []
    for term, weight in zip(node.args, node.weights, strict=True):
        if terms and terms[-1][1] == weight and (total := _added(terms[-1][0], term)) is not None:
            terms[-1] = total, weight
        else:
            terms.append((term, weight))
    return linear([term for term, _ in terms], (weight for _, weight in terms), node.bias)


def _added(one: Node, other: Node) -> Node | None:
    """Returns two sums of different terms as one, if they are alike. Both may be over the same norm."""
    match one, other:
        case Op(name="divide", args=(first, norm)), Op(name="divide", args=(second, same)) if norm is same:
            return None if (total := _added(first, second)) is None else total / norm
    if (
        _is_long_sum(one)
        and _is_long_sum(other)
        and (one.terms, one.frequency, one.is_squared) == (other.terms, other.frequency, other.is_squared)
        and set(one.positions).isdisjoint(other.positions)
    ):
        return replace(one, positions=one.positions + other.positions, weights=one.weights + other.weights)
    return None
