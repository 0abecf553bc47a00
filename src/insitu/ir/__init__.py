"""The model as a graph of scalar nodes: what readers write, passes rewrite and SQL is made from."""

from insitu.ir.graph import Check, Column, Graph, Label, Output, rewrite, walk
from insitu.ir.nodes import (
    Choice,
    Const,
    Input,
    Level,
    Linear,
    Lookup,
    Node,
    Op,
    Replace,
    TextOp,
    TreeOutput,
    Trees,
    op,
)
from insitu.ir.roles import TargetOutputs, by_target
from insitu.ir.tree import Tree

__all__ = [
    "Check",
    "Choice",
    "Column",
    "Const",
    "Graph",
    "Input",
    "Label",
    "Level",
    "Linear",
    "Lookup",
    "Node",
    "Op",
    "Output",
    "Replace",
    "TargetOutputs",
    "TextOp",
    "Tree",
    "TreeOutput",
    "Trees",
    "by_target",
    "op",
    "rewrite",
    "walk",
]
