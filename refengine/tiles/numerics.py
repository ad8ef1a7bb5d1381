"""The closed set of operations, in numpy: each in general, and short cuts that mean the same."""

import math
from collections.abc import Callable, Sequence
from contextvars import Context
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

import numpy as np

from refengine.graph import bfloat16
from refengine.kernels import Kernel
from refengine.kernels.tracer import copy, where
from refengine.tiles.arena import ARENA
from refengine.tiles.statements import Apply, Array, DType, Map, Product, Reduce

Routine = Callable[[Sequence[Array], Array], None]
#: BLAS adds a row up in a few running sums, which drift on a long one; numpy's sum does not.
LONGEST_BLAS_SUM = 4096
#: Below this many elements, the one call of the general form beats a short cut's several.
SMALL = 1024
#: numpy starts a new loop for each row, which costs more than transposing rows this short.
NARROW = 24
#: Settings with numpy's own long buffer, which suits a reduction, or a call that casts as it goes.
BUFFERED = Context()
BUFFERED.run(np.seterr, all="ignore")


def routine(s: Apply) -> Routine:
    """The function that runs a map, a reduction or a product, from operands into a result."""
    match s.operation:
        case Map(kernel):
            return elementwise(kernel)
        case Reduce(combine, axes):
            return partial(reduction, combine, axes)
        case Product(zero_hides):
            return partial(product, hiding if zero_hides else matmul)
    raise TypeError(f"{s.operation} has no operands to compute with")


def elementwise(kernel: Kernel) -> Routine:
    """A map: what ``kernel.run`` does, with scratch that is kept and a few quicker calls."""
    code, calls = kernel.code, quick_calls(kernel)
    scratch = [(f"scratch {n}", dtype) for n, (_, dtype) in enumerate(code.scratch)]
    in_place = code.outputs[0] < code.inputs

    def run(operands: Sequence[Array], out: Array) -> None:
        slots = [*operands, *kernel.scalars] if in_place else [*operands, out, *kernel.scalars]
        for slot, dtype in scratch:
            slots.append(ARENA.take(slot, out.shape, dtype))
        for function, pick in calls:
            function(*pick(slots))

    return run


def quick_calls(kernel: Kernel) -> list[tuple[Callable[..., Any], Callable[..., Any]]]:
    """A kernel's calls. If the last two hold a value between two numbers, they become one."""
    code, last = kernel.code, kernel.code.lines[-2:]
    pairs = zip(code.lines, code.calls, strict=True)
    calls = [(QUICKER.get(line.function, call), pick) for line, (call, pick) in pairs]
    numbers = dict(enumerate(kernel.scalars, len(code.arrays)))
    limits = {line.function: numbers.get(line.operands[-1]) for line in last}
    low, high = limits.get(np.maximum), limits.get(np.minimum)
    if low is not None and high is not None and low <= high and last[1].operands[0] == last[0].out:
        pick = itemgetter(last[0].operands[0], last[1].out)
        calls[-2:] = [(lambda x, out: x.clip(low, high, out), pick)]
    return calls


def choose(condition: Array, chosen: Array, otherwise: Array, out: Array) -> None:
    """``where``, as arithmetic on the bits. A branch for each element is mostly mispredicted."""
    if out.size < SMALL or out.itemsize > 8 or not chosen.dtype == otherwise.dtype == out.dtype:
        return where(condition, chosen, otherwise, out)
    a, b, bits = (x.view(f"u{out.itemsize}") for x in (chosen, otherwise, out))
    if (every := condition.all()) or not condition.any():  # each stops at the first exception
        np.copyto(bits, a if every else b)
    elif b.size == 1 and not b.item():
        BUFFERED.copy().run(np.multiply, a, condition, bits)
    elif a.size == 1 and not a.item():
        BUFFERED.copy().run(np.multiply, b, ~condition, bits)
    else:
        np.bitwise_xor(a, b, bits)
        np.multiply(bits, condition, bits)
        np.bitwise_xor(bits, b, bits)
    return None


def bound(combine: np.ufunc, a: Array, b: Array, out: Array) -> None:
    """A maximum or a minimum. Against one number, ``clip`` takes a third of the time."""
    x, limit = (b, a) if a.ndim == 0 else (a, b)
    if limit.ndim or out.size < SMALL or not x.dtype == limit.dtype == out.dtype == np.float32:
        combine(a, b, out=out)
    elif combine is np.maximum:
        x.clip(limit, np.float32(np.inf), out=out)
    else:
        x.clip(np.float32(-np.inf), limit, out=out)


QUICKER: dict[Any, Callable[..., Any]] = {
    where: choose,
    np.maximum: partial(bound, np.maximum),
    np.minimum: partial(bound, np.minimum),
}


def product(multiply: Callable[..., Array], operands: Sequence[Array], out: Array) -> None:
    """``a @ b``, added to a third operand if there is one."""
    a, b, *onto = operands
    if onto:
        np.add(onto[0], multiply(a, b, ARENA.take("scratch 0", out.shape, out.dtype)), out)
    else:
        multiply(a, b, out)


def matmul(a: Array, b: Array, out: Array | None = None) -> Array:
    """``np.matmul``, which has no quick loop for a column times a row."""
    result: Array = (np.multiply if a.shape[-1] == 1 < min(a.ndim, b.ndim) else np.matmul)(
        a, b, out
    )
    return result


def weighed(weights: Array, values: Array) -> Array:
    """``weights @ values``, in which a weight of zero hides even a value of NaN."""
    with np.errstate(invalid="ignore"):
        return hiding(weights, values)[()]


def hiding(weights: Array, values: Array, out: Array | None = None) -> Array:
    """The same, where numpy's warnings are off already."""
    result: Array = np.asarray(matmul(weights, values, out))
    if np.isnan(result).any():
        bad = ~np.isfinite(values)
        seen = (weights != 0) @ bad
        np.copyto(result, weights @ np.where(bad, 0, values), where=~seen)
    return result


def reduction(
    combine: np.ufunc, axes: tuple[int, ...], operands: Sequence[Array], out: Array
) -> None:
    """A reduction, combined with a second operand if there is one."""
    x, *onto = operands
    if onto:
        combine(onto[0], reduce(combine, x, axes).reshape(out.shape), out=out)
    elif x.size < SMALL:
        combine.reduce(x, axes, out=out, keepdims=out.ndim == x.ndim)
    else:
        out[...] = reduce(combine, x, axes).reshape(out.shape)


def reduce(combine: np.ufunc, x: Array, axes: tuple[int, ...]) -> Array:
    """``combine.reduce(x, axes)`` in some shape. numpy's own is slow on short rows."""
    if x.dtype == bool and combine is np.add and len(axes) == x.ndim:
        return np.asarray(np.count_nonzero(x), np.int64)
    if x.size >= SMALL and x.flags.c_contiguous and axes and axes[-1] - axes[0] < len(axes):
        count = math.prod(x.shape[axes[0] : axes[-1] + 1])
        after = math.prod(x.shape[axes[-1] + 1 :])
        if count == 1 and x.dtype.char in "fd":
            return x
        if combine is np.add and x.dtype.char in "fd":
            short = count <= LONGEST_BLAS_SUM
            if after > 1:
                stack = x.reshape(-1, count, after)
                return ones(count, x.dtype) @ stack if short else in_blocks(stack)
            if short:
                return x.reshape(-1, count) @ ones(count, x.dtype)
        if combine is not np.add and after == 1:
            if count <= NARROW:
                return combine.reduce(x.reshape(-1, count).T.copy())  # type: ignore[no-any-return]
            return combine.reduceat(x.reshape(-1), np.arange(0, x.size, count))
    return BUFFERED.copy().run(combine.reduce, x, axes, keepdims=True)  # type: ignore[no-any-return]


def in_blocks(x: Array) -> Array:
    """Sums down tall matrices, in two stages. numpy adds a row at a time, and so drifts."""
    count, rows, width = x.shape
    side = math.isqrt(rows)
    squares = x[:, : side * side].reshape(count, side, side, width)
    total: Array = ones(side, x.dtype) @ (ones(side, x.dtype) @ squares)
    return total + x[:, side * side :].sum(1)  # type: ignore[no-any-return]


@lru_cache(maxsize=64)
def ones(count: int, dtype: DType) -> Array:
    """A vector to add up with."""
    return np.ones(count, dtype)


def packed(x: Array) -> Array:
    """``x``, or a row-major copy if its rows are short or have gaps."""
    slow = x.size >= SMALL and (x.shape[-1] <= NARROW or x.strides[-1] != x.itemsize)
    return np.ascontiguousarray(x) if slow and 0 not in x.strides else x


def fetch(x: Array, out: Array) -> Array:
    """Copy ``x`` into ``out``, and give that back."""
    if x.dtype == bfloat16:  # it gains sixteen zero bits
        np.left_shift(x.view(np.uint16), 16, out.view(np.uint32), dtype=np.uint32)
    else:
        copy(x, out)
    return out


def add_at(target: Array, region: tuple[Any, ...], x: Array) -> None:
    """``np.add.at``, which is many times quicker if it is given one flat array of indices."""
    dense = target.ndim == 2 and target.flags.c_contiguous
    if not (dense and isinstance(region[0], np.ndarray) and isinstance(region[1], slice)):
        return np.add.at(target, region, x)
    rows, width = region[0], target.shape[1]
    cells = rows[..., None].astype(np.intp) * width + np.arange(*region[1].indices(width))
    values = np.broadcast_to(x, cells.shape)
    return np.add.at(target.reshape(-1), cells.reshape(-1), values.reshape(-1))
