"""The terms that trees test get a small vocabulary of their own, in which a row has only a few."""

from collections import defaultdict
from dataclasses import replace

from insitu.ir import Graph, Node, rewrite
from insitu.ir.terms import MAX_TERMS, Terms, TermSum


def gather_terms(graph: Graph) -> Graph:
    tested: dict[Node, dict[str, None]] = defaultdict(dict)
    for node in graph.nodes:
        if isinstance(node, TermSum) and len(node.positions) == 1:
            tested[node.terms.args[0]][node.terms.vocabulary[node.positions[0]]] = None
    places: dict[tuple[Node, str], tuple[Terms, int]] = {}
    for words, terms in tested.items():
        for start in range(0, len(terms), MAX_TERMS):
            own = Terms((words,), tuple(terms)[start : start + MAX_TERMS])
            places |= {(words, term): (own, position) for position, term in enumerate(own.vocabulary)}

    def gather(node: Node) -> Node:
        if not isinstance(node, TermSum) or len(node.positions) != 1:
            return node
        place = places.get((node.terms.args[0], node.terms.vocabulary[node.positions[0]]))
        return replace(node, args=(place[0],), positions=(place[1],)) if place else node

    return rewrite(graph, gather) if places else graph
