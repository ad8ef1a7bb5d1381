"""What one cell of a tile is, as a tree: of cells in memory, numbers, positions and calls."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from refengine.graph.shapes import Dim
from refengine.kernels.tracer import copy, loop_dtypes, where
from refengine.symbolic import All, Expr, Variable, add, lift, multiply, replace, simplify
from refengine.tiles.statements import Buffer, DType

BOOL, INT32, INT64 = np.dtype(bool), np.dtype("int32"), np.dtype("int64")
FLOAT16, FLOAT32, FLOAT64 = np.dtype("float16"), np.dtype("float32"), np.dtype("float64")
ALWAYS = lift(1)

COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
LOGICAL: dict[Any, np.ufunc] = {
    np.logical_and: np.bitwise_and,
    np.logical_or: np.bitwise_or,
    np.logical_xor: np.bitwise_xor,
    np.logical_not: np.invert,
}
#: Arithmetic on positions that leaves them evenly spaced.
EVEN: dict[Any, Any] = {np.add: operator.add, np.subtract: operator.sub}


@dataclass(eq=False)
class Room:
    """A tile's memory. Its rows are padded to whole vectors, so they need no care at the end."""

    name: str
    dtype: DType
    strides: tuple[Dim, ...]
    cells: Dim


@dataclass(frozen=True)
class Cell:
    """``array[index]`` if ``valid``, or else 0.

    ``picks`` gives the variables in ``index`` that come from tiles of indices. Tiles take turns
    in a room, and ``owner`` is the one that this is a cell of. If ``padded``, a vector may run
    on past the end of the last loop.
    """

    array: Room | Buffer
    index: Expr
    valid: Expr = ALWAYS
    picks: tuple[tuple[Variable, Formula], ...] = ()
    owner: Any = field(default=None, compare=False)
    padded: bool = False

    @property
    def dtype(self) -> DType:
        """What the array holds."""
        return self.array.dtype

    @cached_property
    def variables(self) -> set[Variable]:
        """Everything that decides which cell it is."""
        picked = (x for _, formula in self.picks for x in mentioned(formula))
        return {*self.index.variables, *self.valid.variables, *picked}

    def is_even(self, along: Variable, lanes: int | None = None) -> bool:
        """Whether cells lie evenly along a counter, or within each run of ``lanes`` along it."""
        picked = any(along in mentioned(formula) for _, formula in self.picks)
        one_run = along not in self.valid.variables or bool(lanes and self.run(along))
        return not picked and one_run and along not in self.stride(along, lanes).variables

    def run(self, along: Variable) -> tuple[Expr, list[Expr], list[Expr]] | None:
        """The mask along a counter, if the valid cells are one run of it.

        That is the tests that ignore the counter, then the steps from here to each place that
        the run cannot start before, and to each that it must stop at.
        """
        if along not in self.valid.variables:
            return self.valid, [], []
        others, starts, stops = list[Expr](), list[Expr](), list[Expr]()
        for test in self.valid.children if self.valid.op == "&" else [self.valid]:
            if along not in test.variables:
                others.append(test)
            elif test.op == "<" and (rise := slope(test.children[0], along)) in (1, -1):
                gap = test.children[0]  # the test is that this is negative
                (stops if rise == 1 else starts).append(-gap if rise == 1 else gap + 1)
            else:
                return None
        return simplify(All(*others)), starts, stops

    def stride(self, along: Variable, lanes: int | None = None) -> Expr:
        """The :func:`slope` of the address. Rows of heads, say, are even only in short runs."""
        overall = slope(self.index, along)
        if not lanes or along not in overall.variables:
            return overall
        lane = Variable("_lane", 0, lanes - 1)
        within = slope(simplify(replace(self.index, {along: lanes * along + lane})), lane)
        return overall if within.variables else within


@dataclass(frozen=True, eq=False)
class Number:
    """A constant."""

    value: Any
    dtype: DType


@dataclass(frozen=True)
class Position:
    """A whole number that follows from where the loops are."""

    value: Expr
    dtype: DType = INT64


@dataclass(frozen=True)
class Call:
    """A ufunc, ``where``, or ``copy`` to another dtype. Made by :func:`call` and :func:`cast`."""

    function: Any
    operands: tuple[Formula, ...]
    dtype: DType


Formula: TypeAlias = Cell | Number | Position | Call


@lru_cache(maxsize=256)
def slope(value: Expr, along: Dim) -> Expr:
    """What a step along a counter adds to an expression. If that varies, it names the counter."""
    if not isinstance(along, Variable):
        return lift(0)
    return add(replace(value, {along: add(along, 1)}), multiply(-1, value))


def period(value: Expr, along: Dim) -> int:
    """The least number that an expression divides a counter by, or else 0."""
    found = [period(x, along) for x in value.children if along in x.variables]
    if value.op in ("//", "%") and found and not value.children[1].variables:
        found.append(int(value.children[1].min))
    return min(filter(None, found), default=0)


def at(value: Expr, values: Mapping[Variable, Dim]) -> Expr:
    """An expression with other things in place of some of its variables."""
    return simplify(replace(value, values))


def parts(formula: Formula) -> Iterator[Formula]:
    """A formula and everything in it."""
    yield formula
    if isinstance(formula, Call):
        yield from (part for x in formula.operands for part in parts(x))
    elif isinstance(formula, Cell):
        yield from (part for _, x in formula.picks for part in parts(x))


def mentioned(formula: Formula) -> set[Variable]:
    """The variables that a formula's value depends on."""
    if isinstance(formula, Call):
        return set().union(*map(mentioned, formula.operands))
    if isinstance(formula, Position):
        return set(formula.value.variables)
    return formula.variables if isinstance(formula, Cell) else set()


def fits(value: Expr, dtype: DType) -> bool:
    """Whether an integer dtype holds every value of an expression."""
    return (
        dtype.kind == "i" and np.iinfo(dtype).min <= value.min <= value.max <= np.iinfo(dtype).max
    )


def narrowed(x: Formula) -> Position | None:
    """A position or a whole number in 32 bits, where it fits. Twice as many fill a vector."""
    whole = isinstance(x, Position | Number) and x.dtype.kind == "i"
    value = lift(x.value) if whole else None  # type: ignore[union-attr]
    return Position(value, INT32) if value is not None and fits(value, INT32) else None


def cast(x: Formula, dtype: DType) -> Formula:
    """``x.astype(dtype)``."""
    if x.dtype == dtype:
        return x
    if isinstance(x, Number):
        with np.errstate(all="ignore"):
            return Number(np.array(x.value, x.dtype).astype(dtype)[()], dtype)
    if isinstance(x, Position) and fits(x.value, dtype):
        return Position(x.value, dtype)
    if dtype == BOOL:
        return call(np.not_equal, [x, Number(0, x.dtype)])
    if dtype == FLOAT16 or x.dtype == FLOAT16 or x.dtype.kind == "V":
        x = x if x.dtype == FLOAT32 else Call(copy, (x,), FLOAT32)
    return x if x.dtype == dtype else Call(copy, (narrowed(x) or x,), dtype)


def call(function: Any, operands: Sequence[Formula]) -> Formula:
    """A call as numpy would make it, rewritten so that its operands have one plain dtype."""
    if function is where:
        test, *sides = operands
        dtype = np.result_type(*(x.dtype for x in sides))
        return Call(where, (test, *(cast(x, dtype) for x in sides)), dtype)
    *dtypes, result = loop_dtypes(function, *(x.dtype for x in operands))
    small = [x for x in map(narrowed, operands) if x]
    if len(small) == 2 and function in EVEN:
        value = EVEN[function](small[0].value, small[1].value)
        if fits(value, result):
            return Position(value, result)
    if len(small) == 2 and function in COMPARISONS:
        return Call(function, tuple(small), BOOL)
    dtype = working(function, dtypes)
    function = LOGICAL.get(function, function)
    made = Call(
        function,
        tuple(cast(cast(x, own), dtype) for x, own in zip(operands, dtypes, strict=True)),
        BOOL if function in COMPARISONS else dtype,
    )
    return cast(made, result)


def working(function: Any, dtypes: Sequence[DType]) -> DType:
    """The dtype that C does a call in, given those that numpy takes its operands in."""
    if function in LOGICAL:
        return BOOL
    if function in COMPARISONS and dtypes[0] != dtypes[1]:  # int64 against uint64
        return np.dtype(np.longdouble)
    if dtypes[0] == BOOL and function not in LOGICAL.values():
        return INT32
    if dtypes[0] == FLOAT16 and function in (np.nextafter, np.spacing):
        raise ValueError(f"the C back end has no {function.__name__} for float16")
    return FLOAT32 if dtypes[0] == FLOAT16 else dtypes[0]
