"""Rewrites that make a graph cheaper to run. None changes the answer for a row that passes the checks."""

from insitu.ir import Graph
from insitu.passes.drop_unused_levels import drop_unused_levels
from insitu.passes.fold_comparisons import fold_comparisons
from insitu.passes.fold_constants import fold_constants
from insitu.passes.fold_linear import fold_linear
from insitu.passes.fold_splits import fold_splits
from insitu.passes.gather_terms import gather_terms
from insitu.passes.merge_checks import merge_checks
from insitu.passes.merge_duplicates import merge_duplicates
from insitu.passes.prune_trees import prune_trees
from insitu.passes.rewrite_relu import rewrite_relu

PASSES = (
    merge_duplicates,
    fold_constants,
    rewrite_relu,
    fold_linear,
    fold_comparisons,
    fold_splits,
    fold_constants,
    merge_duplicates,
    merge_checks,
    prune_trees,
    drop_unused_levels,
    gather_terms,
)


def optimize(graph: Graph) -> Graph:
    """The fastest graph for the same outputs and checks."""
    graph = graph.giving(graph.outputs)
    for apply in PASSES:
        graph = apply(graph)
    return graph.giving(graph.outputs)
