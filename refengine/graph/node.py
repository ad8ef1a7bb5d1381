"""The one kind of node that a graph is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import numpy.typing as npt

from refengine import graph  # the operators below call functions that are built on this module
from refengine.graph.bfloat import dtype_name
from refengine.graph.shapes import Dim, Shape, show
from refengine.graph.spellings import missing, our_keywords

Axes: TypeAlias = int | Iterable[int] | None
Kind: TypeAlias = Literal[
    "input", "generated", "elementwise", "reduce", "argmax", "softmax", "matmul", "movement", "rows"
]


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """A value that is described, not yet computed: ``op`` applied to ``inputs``.

    ``kind`` is the family that ``op`` belongs to, which decides the scan that computes it.
    ``arg`` holds whatever else ``op`` needs: a name, a number, axes or a shape. As in PyTorch,
    ``==`` compares elements; use ``is``, a set or a dict to compare nodes.

    >>> y = graph.tensor("x", (4, 3)) + graph.tensor("b", (3,))
    >>> y.kind, y.op, y.shape, [x.arg for x in y.inputs]
    ('elementwise', 'add', (4, 3), ['x', 'b'])
    """

    kind: Kind
    op: str
    inputs: tuple[Tensor, ...]
    shape: Shape
    dtype: np.dtype[Any]
    arg: Any = None

    __array_ufunc__ = None  # so that numpy hands `np.float32(2) * x` over to us
    __hash__ = object.__hash__
    __iter__ = None  # or Python would loop by indexing, which a variable size cannot end

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def type(self) -> str:
        """The dtype and shape, as in ``float32[4, 3]``."""
        return f"{dtype_name(self.dtype)}[{', '.join(map(str, self.shape))}]"

    def __repr__(self) -> str:
        return f"{self.arg if self.op == 'input' else self.op + '(...)'}: {self.type}"

    def __str__(self) -> str:
        return str(graph.Graph(self))

    def __bool__(self) -> bool:
        raise TypeError(f"{self!r} has no value until it is run; choose with graph.where")

    def __reduce__(self) -> tuple[Any, ...]:
        return graph.dag.rebuild, graph.dag.flatten([self])

    def __deepcopy__(self, memo: object) -> Tensor:
        return self  # a node never changes, and gradients know it by its identity

    if not TYPE_CHECKING:  # which would otherwise accept any attribute

        def __getattr__(self, name):
            raise missing("a graph tensor", name, graph.__all__)

    def __getitem__(self, key: Any) -> Tensor:
        return graph.index(self, key)

    def __abs__(self) -> Tensor:
        return graph.abs(self)

    def __add__(self, other: Operand) -> Tensor:
        return graph.add(self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return graph.add(other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return graph.subtract(self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return graph.subtract(other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return graph.multiply(self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return graph.multiply(other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return graph.divide(self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return graph.divide(other, self)

    def __pow__(self, exponent: float) -> Tensor:
        return graph.power(self, exponent)

    def __neg__(self) -> Tensor:
        return graph.negative(self)

    def __matmul__(self, other: Tensor) -> Tensor:
        return graph.matmul(self, other)

    def __rmatmul__(self, other: Tensor) -> Tensor:
        return graph.matmul(other, self)

    def __lt__(self, other: Operand) -> Tensor:
        return graph.elementwise("less", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return graph.elementwise("less_equal", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return graph.elementwise("greater", self, other)

    def __ge__(self, other: Operand) -> Tensor:
        return graph.elementwise("greater_equal", self, other)

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return graph.elementwise("equal", self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return graph.elementwise("not_equal", self, other)

    def __and__(self, other: Tensor) -> Tensor:
        return graph.elementwise("logical_and", self, other)

    def __or__(self, other: Tensor) -> Tensor:
        return graph.elementwise("logical_or", self, other)

    def __invert__(self) -> Tensor:
        return graph.elementwise("logical_not", self)

    @property
    def T(self) -> Tensor:
        """The last two axes swapped: numpy's ``mT``, so batch axes stay in front."""
        return graph.transpose(self)

    @our_keywords
    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """See :func:`sum`."""
        return graph.sum(self, axis, keepdims)

    @our_keywords
    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """See :func:`max`."""
        return graph.max(self, axis, keepdims)

    @our_keywords
    def min(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """See :func:`min`."""
        return graph.min(self, axis, keepdims)

    @our_keywords
    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """See :func:`mean`."""
        return graph.mean(self, axis, keepdims)

    @our_keywords
    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """See :func:`argmax`."""
        return graph.argmax(self, axis, keepdims)

    def permute(self, axes: int | Iterable[int], *more: int) -> Tensor:
        """See :func:`permute`. The axes may be one sequence, or separate arguments."""
        return graph.permute(self, together(axes, more))

    def swapaxes(self, first: int, second: int) -> Tensor:
        """See :func:`swapaxes`."""
        return graph.swapaxes(self, first, second)

    def reshape(self, shape: Dim | Iterable[Dim], *more: Dim) -> Tensor:
        """See :func:`reshape`. The sizes may be one sequence, or separate arguments."""
        return graph.reshape(self, together(shape, more))

    def expand(self, shape: Dim | Iterable[Dim], *more: Dim) -> Tensor:
        """See :func:`expand`. The sizes may be one sequence, or separate arguments."""
        return graph.expand(self, together(shape, more))

    def windows(self, axis: int, size: int, step: int = 1) -> Tensor:
        """See :func:`windows`."""
        return graph.windows(self, axis, size, step)

    def pad(self, pairs: Iterable[tuple[Dim, Dim]]) -> Tensor:
        """See :func:`pad`."""
        return graph.pad(self, pairs)

    def shrink(self, pairs: Iterable[tuple[Dim, Dim]]) -> Tensor:
        """See :func:`shrink`."""
        return graph.shrink(self, pairs)

    def stride(self, steps: Iterable[int]) -> Tensor:
        """See :func:`stride`."""
        return graph.stride(self, steps)


def together(first: Any, more: tuple[Any, ...]) -> Any:
    """The same sequence from ``f((2, 3))`` as from ``f(2, 3)``."""
    return first if isinstance(first, Iterable) and not more else (first, *more)


Operand: TypeAlias = Tensor | float
_alive: WeakValueDictionary[object, Tensor] = WeakValueDictionary()


def node(
    kind: Kind,
    op: str,
    inputs: Iterable[Tensor],
    shape: Shape,
    dtype: npt.DTypeLike,
    arg: object = None,
) -> Tensor:
    """Make a node. Asking twice gives the same one, so nothing is computed twice."""
    new = Tensor(kind, op, tuple(inputs), shape, np.dtype(dtype), arg)
    # The text tells 0.0 from -0.0, which are equal but divide differently.
    key = (op, tuple(map(id, new.inputs)), shape, new.dtype, arg, show(arg))
    return _alive.setdefault(key, new)


def check_tensor(value: object, argument: str) -> None:
    """Refuse anything but a node: most often an array, which belongs in ``Machine.run``."""
    if not isinstance(value, Tensor):
        raise TypeError(
            f"{argument} must be a graph tensor, got {type(value).__name__}; "
            "declare it with graph.tensor(name, shape), or under jit make it an argument"
        )


def check_floating(x: Tensor, argument: str) -> None:
    """Refuse anything but a node of floating-point numbers."""
    check_tensor(x, argument)
    if x.dtype.kind != "f":
        raise TypeError(f"{argument} must be floating-point, got {x!r}; use graph.cast")


def check_indices(x: Tensor, argument: str) -> None:
    """Refuse anything but a node of integers."""
    check_tensor(x, argument)
    if x.dtype.kind not in "iu":
        raise TypeError(f"{argument} must hold integers, got {x!r}")


# A rule takes the gradient of a node and the node, and gives the gradient of each input.
Rule: TypeAlias = Callable[[Tensor, Tensor], "tuple[Tensor | None, ...]"]
AnyRule = TypeVar("AnyRule", bound=Rule)
RULES: dict[str, Rule] = {}


def derivative(op: str) -> Callable[[AnyRule], AnyRule]:
    """Declare a function to be the rule that carries a gradient back through ``op``."""

    def declare(rule: AnyRule) -> AnyRule:
        RULES[op] = rule
        return rule

    return declare
