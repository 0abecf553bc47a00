"""PyTorch networks that take one tensor of rows. `torch.export` lists their operations, for a single row."""

import copy
import operator
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from insitu.frames import as_pandas, dense
from insitu.ir import Const, Node, op
from insitu.ir.functions import softmax
from insitu.readers.packages.torch_operations import MOVING, OPERATIONS, Unfollowed, moved
from insitu.readers.sklearn.arrays import floats
from insitu.readers.sklearn.targets import both_classes
from insitu.readers.step import Step
from insitu.readers.values import Answers, Frame, Prediction, Target, classification, regression

# A network that ends in one of these is a classifier. Each turns its outputs into probabilities.
_LINKS: dict[str, Callable[[Any], Any]] = {
    "sigmoid": np.asarray,
    "softmax": np.asarray,
    "log_softmax": np.exp,
}
# Exporting takes a second, so reading a network leaves its link here for `network_answers`.
_LINK_BY_NETWORK: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()


def read_network(network: Any, frame: Frame, step: Step) -> Prediction:
    if step.reading.table is None:
        step.refuse("it does not record its input columns", "Pass some training rows as `sample`")
    dtype = _dtype_of(network)
    if dtype not in ("float32", "float64"):
        step.refuse(f"it computes in {dtype}", "Call .float() on it first")
    if dtype == "float32":
        step.computes_in_float32()
    try:
        program = _exported(network, len(frame))
    except Exception as error:  # It runs the user's own `forward`.
        step.refuse(
            f"torch.export cannot follow it on one tensor of {len(frame)} columns "
            f"({type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]})",
            "Give `forward` one argument, and use torch.where in place of `if`",
        )
    values = _follow(program, floats(frame, step, dtype=dtype).nodes, step)
    link, last = _link_of(program)
    _LINK_BY_NETWORK[network] = link
    scores = np.ravel(values[last]).tolist()
    if link is None:
        return regression(scores)
    if link != "sigmoid":
        labels = tuple(range(len(scores)))
        return classification(
            Target(op("argmax", *scores), labels, tuple(softmax(scores)), margins=tuple(scores))
        )
    return classification(
        *(Target(x > 0, (0, 1), tuple(both_classes(op("sigmoid", x))), margins=(x,)) for x in scores)
    )


def network_answers(network: Any, data: Any) -> Answers:
    """Returns the answers of a network that has been read, shaped as scikit-learn would shape them."""
    import torch

    rows = np.array(dense(as_pandas(data)), dtype=_dtype_of(network))
    if not np.isfinite(rows).all():
        raise ValueError("a network takes only finite numbers")
    with torch.no_grad():
        outputs = _for_scoring(network)(torch.from_numpy(rows)).numpy().reshape(len(rows), -1)
    if (link := _LINK_BY_NETWORK[network]) is None:
        return {"predict": lambda: outputs}
    chances = _LINKS[link](outputs)
    if link != "sigmoid":
        return {"predict": lambda: outputs.argmax(axis=1), "predict_proba": lambda: chances}
    pairs = [np.column_stack([1 - column, column]) for column in chances.T]
    return {
        "predict": lambda: (chances > 0.5).astype(int),
        "predict_proba": lambda: pairs if pairs[1:] else pairs[0],
    }


def _dtype_of(network: Any) -> str:
    return next((str(each.dtype).removeprefix("torch.") for each in network.parameters()), "float32")


def _for_scoring(network: Any) -> Any:
    """Returns a copy without dropout and with fixed batch statistics. The user's network keeps its mode."""
    return copy.deepcopy(network).cpu().eval()


def _exported(network: Any, width: int) -> Any:
    import torch

    row = torch.zeros(1, width, dtype=getattr(torch, _dtype_of(network)))
    # An empty table decomposes nothing, and only rewrites the operations that work in place.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return torch.export.export(_for_scoring(network), (row,)).run_decompositions({})


def _name_of(call: Any) -> str:
    return str(getattr(call.target, "__name__", "")).partition(".")[0]


def _link_of(program: Any) -> tuple[str | None, Any]:
    """Returns the last operation if it gives probabilities, and the call whose values are the raw scores."""
    last = result = program.graph.output_node().args[0][-1]
    while _name_of(last) in ("squeeze", "view", "reshape", "flatten", "clone", "_unsafe_view"):
        last = last.args[0]
    name = _name_of(last).lstrip("_")
    return (name, last.args[0]) if name in _LINKS else (None, result)


def _follow(program: Any, row: list[Node], step: Step) -> dict[Any, Any]:
    """Returns each call's value: an array of nodes, or a real tensor where no column has a part in it."""
    import torch

    signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
    if len(signature.user_outputs) != 1:
        step.refuse("its `forward` returns several tensors", "Join them with torch.cat")
    values: dict[Any, Any] = {}
    problems: dict[str, None] = {}
    for call, spec in zip(program.graph.nodes, signature.input_specs, strict=False):
        values[call] = stored[spec.target].detach() if spec.target else np.array([row], dtype=object)
    for call in (each for each in program.graph.nodes if each.op == "call_function"):
        arguments, options = torch.fx.node.map_arg((call.args, call.kwargs), values.__getitem__)
        try:
            values[call] = _apply(call, arguments, options, step)
        except Unfollowed as problem:
            problems[f"`{_name_of(call)}` {problem}"] = None
            blank = partial(
                torch.fx.node.map_aggregate, fn=lambda x: np.full(tuple(x.shape), Const(0.0), object)
            )
            values[call] = blank(call.meta["val"])
    if problems:
        step.refuse(", and ".join(problems), "Use the layers in docs/models.md")
    return values


def _apply(call: Any, arguments: Any, options: dict[str, Any], step: Step) -> Any:
    name = _name_of(call)
    if name.startswith("_assert"):
        return None
    if name.startswith(("rand", "bernoulli", "normal")) or (name.endswith("dropout") and arguments[2]):
        raise Unfollowed("depends on chance")
    listed = [each for item in arguments for each in (item if isinstance(item, list) else [item])]
    if call.target is operator.getitem or not any(isinstance(each, np.ndarray) for each in listed):
        return call.target(*arguments, **options)
    if name in MOVING:
        return moved(call.target, arguments, options)
    if name not in OPERATIONS:
        raise Unfollowed("has no SQL form")
    return OPERATIONS[name](step, *arguments, **options)
