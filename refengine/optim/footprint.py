"""The memory that a step writes. Its arrays may interleave, but they must not overlap.

Only numpy can say for sure whether two arrays share memory, and asking about every pair is
quadratic. So arrays are filed by address and, where those interleave, by their place in a row.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from refengine.kernels.tracer import Array

#: The period of an array with no gaps: all of memory is one row.
ONCE = 2**64
#: Arrays that take ``width`` bytes in every ``period``, under that pair. Each is listed, in
#: order, by where in the period it starts, and by its name.
Region = dict[tuple[int, int], list[tuple[int, str]]]


def overlaps_itself(array: Array) -> bool:
    """Whether two elements share memory, as they can after ``as_strided``."""
    if array.flags.forc:
        return False
    # If two do, so do two that start at zero on every axis before the first they differ on.
    for axis in range(array.ndim):
        rest = array[(0,) * axis]
        if np.shares_memory(rest[:1], rest[1:]):
            return True
    return False


def owner(array: Array) -> int:
    """The id of the array that allocated this one's memory, or 0 if that is not plain to see."""
    if array.flags.owndata:
        return id(array)
    return owner(array.base) if isinstance(array.base, np.ndarray) else 0


def width(array: Array, period: int) -> int:
    """How many bytes of each period the array spans. A stride of whole periods adds none."""
    axes = zip(array.shape, array.strides, strict=True)
    return array.itemsize + sum((size - 1) * abs(by) for size, by in axes if by % period)


def neighbours(region: Region, array: Array, start: int) -> Iterator[str]:
    """The names of the arrays whose part of a period meets this array's part."""
    for (period, theirs), members in region.items():
        low, high = start % period - theirs + 1, start % period + width(array, period)
        for lap in (-period, 0, period):  # a part may wrap round the end of the period
            first, last = (bisect_left(members, (x + lap, "")) for x in (low, high))
            yield from (name for _, name in members[first:last])


class Footprint:
    """Named arrays, in separate regions of memory that are sorted by address."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.owners: set[int] = set()
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.regions: list[Region] = []

    @staticmethod
    def of(arrays: Mapping[str, Array]) -> "Footprint":
        """The footprint of these arrays, or a ValueError naming two that overlap."""
        footprint = Footprint()
        for name, array in arrays.items():
            footprint.add(name, array)
        return footprint

    def add(self, name: str, array: Array) -> None:
        """Take in one more array, unless it overlaps one that is here."""
        if not array.size:
            return
        if overlaps_itself(array):
            raise ValueError(f"{name} overlaps itself; each element needs its own memory")
        start, end = byte_bounds(array)
        met = slice(bisect_right(self.ends, start), bisect_left(self.starts, end))
        for region in self.regions[met]:
            for other in neighbours(region, array, start):
                if np.shares_memory(array, self.arrays[other]):
                    raise ValueError(f"{other} and {name} overlap; each needs its own memory")
        joined, *others = self.regions[met] or [{}]
        for region in others:
            for key, members in region.items():
                for member in members:
                    insort(joined.setdefault(key, []), member)
        period = ONCE if array.flags.forc else max(map(abs, array.squeeze().strides))
        insort(joined.setdefault((period, width(array, period)), []), (start % period, name))
        self.regions[met] = [joined]
        self.starts[met] = [min([start, *self.starts[met]])]
        self.ends[met] = [max([end, *self.ends[met]])]
        self.arrays[name] = array
        self.owners.add(owner(array))

    def touches(self, array: Array) -> bool:
        """Whether the array may lie in memory that is written."""
        start, end = byte_bounds(array)
        return bisect_right(self.ends, start) < bisect_left(self.starts, end)

    def apart(self, grads: Sequence[Array | None]) -> list[Array | None]:
        """The gradients, safe to read during a step. That of ½‖p‖² is p itself, so it is copied."""
        result, owners = [*grads], self.owners
        for n, grad in enumerate(grads):
            if grad is None:
                continue
            source = owner(grad)
            # Who allocated it is usually enough to go by, and much quicker than its address.
            if (not source or source in owners or 0 in owners) and self.touches(grad):
                result[n] = grad.copy()
        return result
