"""When whole rows fit in SRAM, one scan does all that is to be done to them."""

from typing import Any

import numpy as np

from refengine.graph import Tensor
from refengine.graph.shapes import Shape, largest
from refengine.tiles.builder import Builder
from refengine.tiles.chains import identity
from refengine.tiles.operands import Axes, read
from refengine.tiles.patterns import unswapped
from refengine.tiles.scans import product
from refengine.tiles.sharing import Group
from refengine.tiles.softmax_scans import floor
from refengine.tiles.split_scans import add_parts, split, store_part, take_in
from refengine.tiles.statements import Axis


def row_scan(s: Builder, group: Group, outer: Shape) -> None:
    """Load some rows once, and keep each value that is made from them in SRAM for the next."""
    anchors, down = s.context.plan.anchors, [x for x in group.values if x in group.down]
    widths = [largest(n) for x in group.values for n in row_widths(anchors[x], x in group.down)]
    rows = s.batch_axes(outer, s.schedule.defaults.for_rows(max(widths)))
    if rows:
        rows[-1].name = "i"
    parts: list[Axis] = []
    if down:  # these are added up over all the rows, so threads each need a sum of their own
        part, rows = split(s, anchors[down[0]], rows, range(len(rows)))
        parts.append(part)
    with s.loop(*parts):
        sums = {x: start_sum(s, anchors[x]) for x in down}
        with s.loop(*rows):
            for x in group.values:
                s.root, anchor = x, anchors[x]
                if x in sums:
                    add_rows(s, anchor, sums[x], rows)
                    continue
                if anchor.kind != "elementwise":
                    s.given[anchor] = along_rows(s, anchor, rows)
                s.given[x] = read_rows(s, x, rows)
                if x in group.stored:
                    s.store(s.result, (*rows, x.shape[-1]), s.given[x])
        saved = [store_part(s, anchors[x], parts[0], x.shape, sums[x]) for x in down]
    for s.root, buffer in zip(down, saved, strict=True):
        add_parts(s, anchors[s.root], buffer, s.root.shape)


def row_widths(y: Tensor, down: bool) -> Shape:
    """How long the rows are that go into ``y``, and those that come out."""
    if y.kind == "matmul":
        return y.shape if down else y.inputs[1].shape[-2:]
    return (y.inputs[0] if y.kind == "reduce" else y).shape[-1:]


def read_rows(s: Builder, x: Tensor, rows: Axes) -> Any:
    """Some whole rows of ``x``."""
    return read(s, x, (*rows, x.shape[-1]))


def start_sum(s: Builder, y: Tensor) -> Any:
    """The accumulator for a result that takes in every row."""
    start = 0 if y.kind == "matmul" else identity(y.op, y.dtype)
    return s.accumulator(y, y.shape, start).called("acc")


def add_rows(s: Builder, y: Tensor, acc: Any, rows: Axes) -> None:
    """Bring some rows into it. A matmul of this kind is ``a.T @ b``, as a weight's gradient is."""
    if y.kind == "matmul":
        a, b = y.inputs
        acc += product(s, a, read_rows(s, unswapped(a), rows).mT, read_rows(s, b, rows))
    else:
        take_in(y, acc, read_rows(s, y.inputs[0], rows))


def along_rows(s: Builder, y: Tensor, rows: Axes) -> Any:
    """A matmul, a reduction or a softmax. With the whole row at hand, none needs an accumulator."""
    x = read_rows(s, y.inputs[0], rows)
    if y.kind == "matmul":
        a, b = y.inputs
        return product(s, a, x, read(s, b, (*rows[:-1], *b.shape[-2:])))
    if y.kind == "reduce":
        return getattr(x, y.op)(-1, keepdims=True)
    peak = np.maximum(x.max(-1, keepdims=True), floor(y))
    weights = np.exp(x - peak)
    total = weights.sum(-1, keepdims=True)
    weights *= 1 / np.maximum(total, 1)  # the peak alone gives 1: only a row of -inf has less
    return weights
