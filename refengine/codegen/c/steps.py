"""What the writer of C is given: steps, each of which says how to work out one cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from refengine.codegen.c.formulas import (
    FLOAT32,
    FLOAT64,
    Cell,
    Formula,
    Number,
    parts,
)
from refengine.graph.shapes import Dim, Shape, largest
from refengine.symbolic import Variable
from refengine.tiles import statements as tiles
from refengine.tiles.statements import Buffer, DType, Statement

#: Where in a tile a cell is. A side of 1 is at 0, and the others are at a step's counters.
Index: TypeAlias = Sequence[Dim]


@dataclass(frozen=True, eq=False)
class Step:
    """``target = formula``, at every point of ``space``.

    With ``combine``, the formula is first reduced along the last ``folds`` axes of the space,
    and then combined with the target if ``onto``. With no target, the formula is an index into
    the buffer of ``bound``, and must be less than its size.
    """

    statement: Statement | None
    space: Shape
    target: Cell | None
    formula: Formula
    combine: np.ufunc | None = None
    folds: int = 0
    onto: bool = False
    bound: tuple[Buffer, Dim] | None = None

    @cached_property
    def reads(self) -> list[Cell]:
        """The cells that it reads."""
        roots = [self.formula, *(x for _, x in (self.target.picks if self.target else ()))]
        cells = [x for root in roots for x in parts(root) if isinstance(x, Cell)]
        return [*cells, self.target] if self.target and self.onto else cells


@dataclass(frozen=True, eq=False)
class Multiply:
    """``c = a @ b`` in register tiles, for each point of ``batch``.

    ``axes`` are the counters of the rows, the inner axis and the columns, and ``sizes`` their
    lengths. With ``onto``, the product is added to what ``c`` holds.
    """

    statement: Statement
    batch: Shape
    axes: Index
    sizes: Shape
    a: Cell
    b: Cell
    c: Cell
    onto: bool
    zero_hides: bool


@dataclass(frozen=True, eq=False)
class Repeat:
    """A loop from ``lower`` up to ``upper``. Its current tile has ``count`` positions."""

    statement: tiles.Loop
    lower: tuple[Dim, ...]  # the greatest of these
    upper: tuple[Dim, ...]  # the least of these
    count: Dim
    body: list[Any]


def counter(n: int, size: Dim) -> Variable:
    """The counter of a step's ``n``th loop."""
    return Variable(f"_{n}", 0, max(largest(size) - 1, 1))


def counters(sizes: Shape) -> tuple[Shape, list[Dim]]:
    """The sizes that need a loop, and the index that those loops run through."""
    space = tuple(size for size in sizes if size != 1)
    loops = (counter(n, size) for n, size in enumerate(space))
    return space, [0 if size == 1 else next(loops) for size in sizes]


def is_crossed(cell: Cell, space: Shape, lanes: int) -> bool:
    """Whether a matrix of floats is read against the way that it lies, in squares of ``lanes``."""
    if lanes == 1 or len(space) < 2 or min(map(largest, space[-2:])) < lanes:
        return False
    loops = [counter(n, size) for n, size in enumerate(space)]
    even = cell.valid == 1 and not cell.picks and all(map(cell.is_even, loops))
    along, across = cell.stride(loops[-2]), cell.stride(loops[-1])
    return even and cell.dtype in (FLOAT32, FLOAT64) and along == 1 and across not in (0, 1)


def identity(combine: np.ufunc, dtype: DType) -> Number:
    """The number that a reduction starts from."""
    if combine is np.add:
        return Number(0, dtype)
    low, high = (
        (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return Number(low if combine is np.maximum else high, dtype)
