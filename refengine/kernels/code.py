"""A compiled kernel's code: numbered buffers, and the calls that fill them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from refengine.kernels.tracer import Array, DType, copy
from refengine.kernels.traffic import Traffic


def maximum(a: Array, b: Array, out: Array) -> None:
    """``np.maximum``, to which numpy has deprecated passing ``out`` by position."""
    np.maximum(a, b, out=out)


def minimum(a: Array, b: Array, out: Array) -> None:
    """``np.minimum``, likewise."""
    np.minimum(a, b, out=out)


def without_gaps(ufunc: np.ufunc, x: Array, out: Array) -> None:
    """A ufunc that in some versions of numpy, 2.4 among them, goes wrong if ``out`` has gaps."""
    if out.flags.c_contiguous:
        ufunc(x, out)
    else:
        out[...] = ufunc(x)


#: What is called in place of some ufuncs.
WRAPPED: dict[Any, Callable[..., Any]] = {np.maximum: maximum, np.minimum: minimum} | {
    ufunc: partial(without_gaps, ufunc)
    for ufunc in (np.negative, np.isnan, np.isinf, np.isfinite, np.signbit)
}


class Slot(NamedTuple):
    """A place that a line reads or writes: an array, a scratch buffer or a scalar."""

    name: str
    dtype: DType


class Line(NamedTuple):
    """One call, ``function(*operands, out=out)``, on slots given by number."""

    function: Callable[..., Any]
    operands: tuple[int, ...]
    out: int


@dataclass(frozen=True, eq=False)
class Code:
    """An in-place ufunc sequence, for any shape and any values of its scalars.

    Slots are numbered through ``arrays``, then ``scalars``, then ``scratch``. The first
    ``inputs`` arrays are the function's arguments, and ``outputs`` says which arrays end up
    holding its results. Traffic is per element.
    """

    arrays: tuple[Slot, ...]
    scalars: tuple[Slot, ...]
    scratch: tuple[Slot, ...]
    inputs: int
    outputs: tuple[int, ...]
    lines: tuple[Line, ...]

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """Every slot, by number."""
        return self.arrays + self.scalars + self.scratch

    @cached_property
    def reads(self) -> frozenset[int]:
        """The arrays whose old contents are used."""
        read: set[int] = set()
        written: set[int] = set()
        for line in self.lines:
            read |= set(line.operands) - written
            written.add(line.out)
        return frozenset(slot for slot in read if slot < len(self.arrays))

    @cached_property
    def writes(self) -> frozenset[int]:
        """The arrays that change."""
        return frozenset(line.out for line in self.lines if line.out < len(self.arrays))

    @cached_property
    def used(self) -> frozenset[int]:
        """The arrays that are read or written."""
        return self.reads | self.writes

    @cached_property
    def calls(self) -> tuple[tuple[Callable[..., Any], Callable[..., Any]], ...]:
        """Each line as a function and a getter of its arguments, the quickest way to call it."""
        return tuple(
            (WRAPPED.get(function, function), itemgetter(*operands, out))
            for function, operands, out in self.lines
        )

    @cached_property
    def widest(self) -> int:
        """The bytes in an element of the widest buffer."""
        return max(slot.dtype.itemsize for slot in self.arrays + self.scratch)

    def loads(self, line: Line) -> list[int]:
        """The buffers a line reads. ``g * g`` reads one, and a scalar is not a buffer."""
        scalars = range(len(self.arrays), len(self.arrays) + len(self.scalars))
        return [slot for slot in dict.fromkeys(line.operands) if slot not in scalars]

    @cached_property
    def flops(self) -> int:
        """Operations per element: one for each line, a square root as much as an add."""
        return sum(line.function is not copy for line in self.lines)

    @cached_property
    def fused(self) -> Traffic:
        """Traffic when a block stays in fast memory: each array in once and out once."""
        size = [slot.dtype.itemsize for slot in self.slots]
        read = sum(size[slot] for slot in self.reads)
        written = sum(size[slot] for slot in self.writes)
        return Traffic(read, written, self.flops)

    @cached_property
    def unfused(self) -> Traffic:
        """Traffic when every line runs over whole arrays, too large to stay."""
        size = [slot.dtype.itemsize for slot in self.slots]
        read = sum(size[slot] for line in self.lines for slot in self.loads(line))
        written = sum(size[line.out] for line in self.lines)
        return Traffic(read, written, self.flops)

    @cached_property
    def bytes_saved(self) -> int:
        """What fusion saves on each element."""
        return self.unfused.bytes_moved - self.fused.bytes_moved

    @cached_property
    def fused_passes(self) -> int:
        """Whole arrays read or written, fused."""
        return len(self.reads) + len(self.writes)

    @cached_property
    def unfused_passes(self) -> int:
        """Whole arrays read or written, unfused."""
        return sum(len(self.loads(line)) + 1 for line in self.lines)

    def __str__(self) -> str:
        names = [slot.name for slot in self.slots]
        return "\n".join(
            f"{function.__name__}({', '.join(names[i] for i in operands)}, out={names[out]})"
            for function, operands, out in self.lines
        )
