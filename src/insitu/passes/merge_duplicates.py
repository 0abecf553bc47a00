"""Equal nodes become one node, which SQL then computes once."""

from insitu.ir import Const, Graph, Node, Op, Trees, rewrite


def merge_duplicates(graph: Graph) -> Graph:
    seen: dict[object, Node] = {}

    def merge(node: Node) -> Node:
        # Nearly all the nodes of a wide model are of these two kinds.
        if isinstance(node, Op):
            return seen.setdefault((node.name, node.args), node)
        if isinstance(node, Const):
            return seen.setdefault(repr(node.value), node)
        fields = {name: value for name, value in vars(node).items() if name not in ("args", "trees")}
        trees = node.trees if isinstance(node, Trees) else ()
        # The repr makes NaN equal to itself.
        return seen.setdefault((type(node), node.args, trees, repr(fields)), node)

    return rewrite(graph, merge)
