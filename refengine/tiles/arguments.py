"""Tell apart what a program depends on in a call, and the values that it is then run on."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from refengine import graph
from refengine.graph.shapes import as_axis
from refengine.graph.turning import Order
from refengine.symbolic import Variable


@dataclass(frozen=True)
class Varying:
    """An argument of a :func:`jit` function whose size may change without a new program.

    ``value`` is an array, and ``variable`` stands for its length along ``axis``. Or it is an
    integer, and the function is given ``variable`` in its place.

    >>> from refengine.symbolic import Variable
    >>> from refengine.tiles import jit
    >>> total, n = jit(lambda x: x.sum()), Variable("n", 1, 100)
    >>> total.program(Varying(np.ones(3), n)) is total.program(Varying(np.ones(5), n))
    True
    """

    value: Any
    variable: Variable
    axis: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.variable, Variable):
            raise TypeError(
                f'variable must be a Variable, such as Variable("n", 1, 99), got {self.variable!r}'
            )


def describe(x: Any, values: list[Any]) -> tuple[Any, ...]:
    """All that a program may depend on in ``x``. What it may not is added to ``values``."""
    if type(x) in (np.ndarray, graph.Tensor):
        values.append(x)
        return "array", x.shape, x.dtype, transposition(x)
    if type(x) in (int, bool, str, type(None)):
        return "setting", type(x), x
    if isinstance(x, (tuple, list)):
        return "sequence", type(x), *[describe(part, values) for part in x]
    if isinstance(x, dict):
        return "dict", *[(repr(key), key, describe(part, values)) for key, part in x.items()]
    if isinstance(x, Varying):
        values.append(x.value)
        if not isinstance(x.value, np.ndarray):
            return "size", x.variable
        shape: list[Any] = list(x.value.shape)
        shape[as_axis(x.axis, len(shape))] = x.variable
        return "array", tuple(shape), x.value.dtype, None
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; pass x.filled(value), or the mask too")
    if hasattr(x, "__array__") and not isinstance(x, np.generic | type):
        return describe(np.asarray(x), values)
    check_setting(x)
    return "setting", type(x), repr(x), x  # 0, 0.0, -0.0 and False are equal, but not the same


def check_setting(x: Any) -> None:
    """Refuse a setting that could change and still find the program of its old self."""
    try:
        hash(x)
    except TypeError:
        message = f"an argument must be an array, a list or dict, or hashable, got {x!r}"
        raise TypeError(message) from None
    code = callable(x) or isinstance(x, ModuleType)
    if hash(x) == object.__hash__(x) and hasattr(x, "__dict__") and not code:
        raise TypeError(
            f"a change to this {type(x).__name__} would go unnoticed after the first call; "
            "pass its attributes as a dict, or its settings as a frozen dataclass"
        )


def transposition(x: Any) -> Order | None:
    """The order in which an array's axes lie, if its rows are not what lie along memory."""
    if isinstance(x, graph.Tensor) or x.flags.c_contiguous or abs(x.strides[-1]) <= x.itemsize:
        return None
    strides = [abs(s) if s and n > 1 else math.inf for s, n in zip(x.strides, x.shape, strict=True)]
    return tuple(sorted(range(x.ndim), key=lambda axis: -strides[axis]))


def rebuild(description: Any, name: str, leaf: Callable[[str, Any], Any]) -> Any:
    """Undo :func:`describe`, with ``leaf(name, description)`` for each array or size."""
    match description:
        case "sequence", kind, *parts:
            items = [rebuild(part, f"{name}.{n}", leaf) for n, part in enumerate(parts)]
            return kind(*items) if hasattr(kind, "_fields") else kind(items)
        case "dict", *parts:
            return {key: rebuild(part, f"{name}.{key}", leaf) for _, key, part in parts}
        case "setting", *_, value:
            return value
    return leaf(name, description)
