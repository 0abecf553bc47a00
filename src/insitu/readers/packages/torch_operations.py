"""PyTorch's operations on NumPy arrays of nodes. Each takes the step, and then ATen's arguments."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from insitu.ir import Const, Level, Node, op
from insitu.ir.functions import clip, linear, lookup_from_table, ordered_sum, softmax, truncate
from insitu.readers.sklearn.arrays import numbered, weighted_sums
from insitu.readers.sklearn.normal import normal_chance
from insitu.readers.step import Step

# These only pick, join or reshape values.
MOVING = {"alias", "cat", "chunk", "clone", "concat", "contiguous", "detach", "dropout", "expand", "flatten"}
MOVING |= {"hstack", "index", "index_select", "narrow", "permute", "reshape", "select", "slice", "split"}
MOVING |= {"split_with_sizes", "squeeze", "stack", "unbind", "unsqueeze", "view", "_unsafe_view"}
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


class Unfollowed(Exception):
    """An operation that has no SQL form. The message goes on from its name."""


def moved(function: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    """Runs an operation of `MOVING` on the nodes' numbers, which shows where each one goes."""
    import torch

    nodes: list[Node] = []

    def numbers(item: Any) -> Any:
        if not isinstance(item, np.ndarray) and not (torch.is_tensor(item) and item.is_floating_point()):
            return item
        nodes.extend((array := _as_nodes(item)).ravel())
        return torch.arange(len(nodes) - array.size, len(nodes), dtype=torch.float64).reshape(array.shape)

    try:
        result = function(*torch.fx.node.map_aggregate(arguments, numbers), **options)
    except (IndexError, RuntimeError):
        raise Unfollowed("picks values by a column") from None
    table = np.array(nodes, dtype=object)
    return torch.fx.node.map_aggregate(result, lambda at: np.asarray(table[at.long().numpy()], dtype=object))


def _as_nodes(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return item
    return np.asarray(
        np.frompyfunc(lambda number: Const(float(number)), 1, 1)(np.asarray(item)), dtype=object
    )


def _each(formula: Callable[..., Node], arity: int = 1) -> Callable[..., Any]:
    """Applies a formula to each element of the first `arity` arguments. Any others are its settings."""

    def apply(_: Step, *arguments: Any, **options: Any) -> Any:
        function = np.frompyfunc(lambda *nodes: formula(*nodes, *arguments[arity:], **options), arity, 1)
        return np.asarray(function(*map(_as_nodes, arguments[:arity])), dtype=object)

    return apply


def _along(formula: Callable[[list[Node]], Any], x: Any, axis: Any) -> Any:
    """Applies a formula to each run of values along an axis, and keeps that axis."""
    axes = np.ravel([0] if axis is None else axis) % x.ndim
    if len(axes) != 1 or (axes[0] == 0 and x.shape[0] == 1):
        raise Unfollowed("depends on the other rows")
    return np.apply_along_axis(lambda run: np.array(formula(run.tolist()), dtype=object, ndmin=1), axes[0], x)


def _summary(formula: Callable[[list[Node]], Node]) -> Callable[..., Any]:
    def apply(_: Step, x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
        result = _along(formula, x, dim)
        return result if keepdim else result.squeeze(tuple(np.ravel(dim)))

    return apply


def _mean(values: list[Node]) -> Node:
    return linear(values, [1 / len(values)] * len(values))


def _linear(step: Step, x: Any, weight: Any, bias: Any = None) -> Any:
    if isinstance(weight, np.ndarray) or isinstance(bias, np.ndarray):
        raise Unfollowed("has weights that depend on the columns")
    weights, biases = weight.double().numpy(), 0.0 if bias is None else bias.double().numpy()
    return _along(lambda run: weighted_sums(numbered("unit", run), weights, biases, step), x, -1)


def _product(step: Step, x: Any, matrix: Any) -> Any:
    result = _linear(step, x, matrix.T if matrix.ndim == 2 else matrix)
    return result if matrix.ndim == 2 else result[..., 0]


def _scaled(step: Step, x: Any, weight: Any, bias: Any) -> Any:
    formula = _each(lambda value, factor, offset: value * factor + offset, 3)
    return formula(step, x, 1 if weight is None else weight, 0 if bias is None else bias)


def _batch_norm(
    step: Step, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, _: float, eps: float
) -> Any:
    if x.ndim != 2:
        raise Unfollowed("has more than one axis of features")
    standard = _each(lambda value, centre, spread: (value - centre) / spread, 3)
    return [_scaled(step, standard(step, x, mean, (variance.double() + eps).sqrt()), weight, bias)]


def _layer_norm(
    step: Step, x: Any, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Any:
    def standard(values: list[Node]) -> list[Node]:
        mean = _mean(values)
        deviations = [value - mean for value in values]
        spread = op("sqrt", _mean([each * each for each in deviations]) + eps)
        return [each / spread for each in deviations]

    return _scaled(step, _along(standard, x, range(-len(shape), 0)), weight, bias)


def _embedding(step: Step, table: Any, positions: Any, *_: Any) -> Any:
    def row(position: Node) -> list[Node]:
        step.reject(op("outside", position, 0, len(table) - 1), "range")
        level = Level((position,), tuple(map(float, range(len(table)))))
        return [lookup_from_table(level, np.append(column, [0, 0])) for column in table.double().numpy().T]

    return np.array([row(each) for each in positions.ravel()], dtype=object).reshape(*positions.shape, -1)


def _cast(x: Node, dtype: Any = None, **_: Any) -> Node:
    if dtype is None or str(dtype) in ("torch.float32", "torch.float64"):
        return x
    if str(dtype) not in ("torch.int32", "torch.int64"):
        raise Unfollowed(f"casts to {dtype}")
    return truncate(x)


def _elu(x: Node, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Node:
    return op("if", x > 0, x, op("expm1", op("min", x, 0) * input_scale) * alpha) * scale


def _gelu(x: Node, approximate: str = "none") -> Node:
    if approximate == "none":
        return x * normal_chance(x)
    return 0.5 * x * (1 + op("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def _softplus(x: Node, beta: float = 1, threshold: float = 20) -> Node:
    return op("if", x * beta > threshold, x, op("log1p", op("exp", op("min", x * beta, threshold))) / beta)


def _leaky(x: Node, slope: Any = 0.01) -> Node:
    return op("max", x, 0) + op("min", x, 0) * slope


def _clamp(x: Node, min: float | None = None, max: float | None = None) -> Node:
    x = x if min is None else op("max", x, min)
    return x if max is None else op("min", x, max)


def _divide(x: Node, y: Node, rounding_mode: str | None = None) -> Node:
    if rounding_mode:
        raise Unfollowed("rounds its quotient")
    return x / y


def _log_softmax(values: list[Node]) -> list[Node]:
    largest = op("max", *values)
    total = op("ln", ordered_sum(op("exp", value - largest) for value in values))
    return [value - largest - total for value in values]


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: _each(lambda x, name=name: op(name, x)) for name in ("abs", "cos", "exp", "expm1", "log1p")},
    **{name: _each(lambda x, name=name: op(name, x)) for name in ("sigmoid", "sin", "sqrt", "tanh")},
    "add": _each(lambda x, y, alpha=1: x + y * alpha, 2),
    "sub": _each(lambda x, y, alpha=1: x - y * alpha, 2),
    "rsub": _each(lambda x, y, alpha=1: y - x * alpha, 2),
    "mul": _each(lambda x, y: x * y, 2),
    "div": _each(_divide, 2),
    "pow": _each(lambda x, y: x**y, 2),
    "neg": _each(lambda x: -x),
    "log": _each(lambda x: op("ln", x)),
    "square": _each(lambda x: x * x),
    "maximum": _each(lambda x, y: op("max", x, y), 2),
    "minimum": _each(lambda x, y: op("min", x, y), 2),
    **{name: _each(getattr(Node, f"__{name}__"), 2) for name in ("ge", "gt", "le", "lt")},
    "where": _each(lambda test, yes, no: op("if", test, yes, no), 3),
    **dict.fromkeys(("clamp", "clamp_min", "clip"), _each(_clamp)),
    "relu": _each(lambda x: op("max", x, 0)),
    "relu6": _each(lambda x: clip(x, 0, 6)),
    "hardtanh": _each(lambda x, low=-1, high=1: clip(x, low, high)),
    "leaky_relu": _each(_leaky),
    "prelu": _each(_leaky, 2),
    "elu": _each(_elu),
    "selu": _each(lambda x: _elu(x, _SELU_ALPHA, _SELU_SCALE)),
    "gelu": _each(_gelu),
    "silu": _each(lambda x: x * op("sigmoid", x)),
    "mish": _each(lambda x: x * op("tanh", _softplus(x))),
    "softplus": _each(_softplus),
    "softmax": lambda _, x, dim, *__: _along(softmax, x, dim),
    "log_softmax": lambda _, x, dim, *__: _along(_log_softmax, x, dim),
    "sum": _summary(lambda values: linear(values, [1.0] * len(values))),
    "mean": _summary(_mean),
    "linear": _linear,
    **dict.fromkeys(("matmul", "mm"), _product),
    "embedding": _embedding,
    "layer_norm": _layer_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "_to_copy": _each(_cast),
}
