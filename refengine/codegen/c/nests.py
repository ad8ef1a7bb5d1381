"""The one writer of loop nests. The last loop goes a vector at a time wherever it can."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from refengine.codegen.addresses import bracketed, spell
from refengine.codegen.c.dtypes import Type, literal
from refengine.codegen.c.formulas import (
    BOOL,
    FLOAT16,
    INT64,
    Call,
    Cell,
    Formula,
    Number,
    Position,
    Room,
    cast,
    mentioned,
    parts,
    slope,
)
from refengine.codegen.c.function import Function
from refengine.codegen.c.fusion import Nest
from refengine.codegen.c.operations import OPERATORS
from refengine.codegen.c.steps import Step, counter, identity
from refengine.codegen.source import Line
from refengine.graph.shapes import Dim, largest, smallest
from refengine.kernels.tracer import copy, where
from refengine.symbolic import Variable, lift
from refengine.tiles.statements import Buffer, DType, Statement

#: A long reduction keeps this many running results, so that none waits for the one before.
CHAINS = 4
MOST_UNROLLED = 128
PREFETCH_BYTES = 2048


class Value(NamedTuple):
    """A C expression. One that is the same in every lane is left as a single number."""

    text: str
    dtype: DType
    lanes: int = 1

    @property
    def type(self) -> Type:
        """Its type in a register."""
        return Type(self.dtype, self.lanes).held

    def spread(self, lanes: int) -> "Value":
        """The value in every lane."""
        if self.lanes == lanes:
            return self
        text = f"-{bracketed(self.text)}" if self.dtype == BOOL else self.text
        return Value(f"splat_{Type(self.dtype, lanes).held}({text})", self.dtype, lanes)


def converted(text: str, source: Type, to: Type) -> str:
    """A conversion as C does it."""
    if source == to:
        return text
    return f"__builtin_convertvector({text}, {to})" if to.lanes > 1 else f"({to}){bracketed(text)}"


def operate(function: Any, operands: Sequence[Value], dtype: DType) -> Value:
    """One call, on numbers or on vectors."""
    lanes = max(x.lanes for x in operands)
    x, own = operands[0], Type(operands[-1].dtype, lanes).held
    mask = Type(BOOL, lanes).held
    if function not in OPERATORS or x.dtype == BOOL:
        operands = [x.spread(lanes) for x in operands]
    texts = [x.text for x in operands]
    if function is copy:
        text = convert(x, dtype)
    elif function is where and lanes == 1:
        text = "{} ? {} : {}".format(*map(bracketed, texts))
    elif function is where:
        text = f"where_{own}({converted(texts[0], mask, own.bits)}, {texts[1]}, {texts[2]})"
    elif function not in OPERATORS:
        text = f"{function.__name__}_{own}({', '.join(texts)})"
    else:
        symbol = "!" if (function, own.dtype) == (np.invert, BOOL) else OPERATORS[function]
        texts = [*map(bracketed, texts)]
        text = f" {symbol} ".join(texts) if len(texts) == 2 else symbol + texts[0]
        if dtype == BOOL and lanes > 1:
            text = converted(text, own.bits, mask)
        elif dtype != BOOL and dtype.itemsize < 4 and lanes == 1:
            text = f"({own})({text})"  # C widens small integers
    return Value(text, dtype, lanes)


def convert(x: Value, dtype: DType) -> str:
    """``x.astype(dtype)``."""
    to = Type(dtype, x.lanes)
    if dtype == FLOAT16:
        return f"round_{to}({x.text})"
    if x.dtype == BOOL and x.lanes > 1:
        return converted(f"-{bracketed(x.text)}", x.type, to)
    if x.dtype.kind == "f" and dtype.kind != "f":
        sign, wide = ("unsigned", to) if dtype == np.uint64 else ("signed", Type(INT64, x.lanes))
        return converted(converted(f"{sign}_range_{x.type}({x.text})", x.type, wide), wide, to)
    return converted(x.text, x.type, to)


def extreme(choose: str, options: Sequence[str]) -> str:
    """The ``"max"`` or the ``"min"`` of some whole numbers."""
    return reduce(lambda x, y: f"{choose}_i64({x}, {y})", options)


def unrolled(nest: Nest, counters: Sequence[Variable]) -> list[Variable]:
    """The few short loops that a copy's addresses divide by. Unrolled, they leave constants."""
    source = nest.steps[0].formula
    if nest.even or len(nest.steps) > 1 or not isinstance(source, Cell) or source.picks:
        return []
    uneven = {
        i: size for i, size in zip(counters, nest.space, strict=True) if not source.is_even(i)
    }
    trips = math.prod(uneven.values())
    return [*uneven] if isinstance(trips, int) and trips <= MOST_UNROLLED else []


def is_large(buffer: Buffer) -> bool:
    """Whether a buffer is unlikely to be waiting in a cache."""
    return math.prod(map(largest, buffer.shape)) * buffer.dtype.itemsize >= 2**24


class NestWriter:
    """Writes one nest. Each line goes in the outermost loop that it can.

    ``before[n]`` and ``after[n]`` are the lines inside ``n`` loops, around the next loop.
    ``soon`` are cells of DRAM that a later nest will store to. This one fetches their lines.
    """

    def __init__(self, nest: Nest, out: Function, soon: Sequence[Cell] = ()) -> None:
        self.soon = soon
        self.nest, self.out, self.depth = nest, out, len(nest.space)
        self.counters = [counter(n, size) for n, size in enumerate(nest.space)]
        self.before: list[list[Line]] = [[] for _ in range(self.depth + 1)]
        self.after: list[list[Line]] = [[] for _ in range(self.depth + 1)]
        self.known: dict[Cell, Value] = {}
        self.statement: Statement | None = None
        along = set(self.counters[-1:])  # what is the same in every lane needs no vector
        inside = [x for step in nest.steps for x in parts(step.formula) if along & mentioned(x)]
        inside += [step.formula for step in nest.steps]
        widest = max(4, *(x.dtype.itemsize for x in inside))
        self.lanes = max(1, out.lanes * 4 // widest) if nest.even else 1
        size = nest.space[-1] if nest.space else 1
        self.ragged = self.lanes > 1 and size % self.lanes != 0
        folds = any(step.combine for step in nest.steps)
        self.long = folds and self.lanes > 1 and largest(size) >= 16 * self.lanes
        # Unrolled, a short row's ragged end is known while compiling.
        self.short = (
            self.lanes > 1 and isinstance(size, int) and self.lanes < size <= 4 * self.lanes
        )
        self.unrolled = unrolled(nest, self.counters) if out.lanes > 1 else []
        self.count = "lanes" if self.ragged else str(self.lanes)

    def write(self) -> None:
        """Write the loops, and every step inside them."""
        steps, out = self.nest.steps, self.out
        for n, step in enumerate(steps):
            self.statement = step.statement
            value = self.value(step.formula)
            if step.target is None:
                self.check(step, value)
            elif step.combine:
                self.fold(step, step.combine, step.target, value)
            else:
                final = all(later.target != step.target for later in steps[n + 1 :])
                self.assign(step.target, value, final)
        for cell in self.soon:
            self.fetch(cell, 0, "1, 3")
        out.statement = steps[0].statement
        tests = [f"{bracketed(out.spell(x))} > 0" for x in self.nest.space if smallest(x) < 1]
        with ExitStack() as stack:
            if tests:  # what is read ahead of an empty loop may not exist
                stack.enter_context(out.block(f"if ({' && '.join(tests)})"))
            self.loop(0)

    def loop(self, level: int) -> None:
        """Write the lines inside ``level`` loops."""
        out = self.out
        out.extend(self.before[level])
        if level < self.depth:
            i, size = self.spell(self.counters[level]), self.spell(self.nest.space[level])
            last = level == self.depth - 1
            onwards = f"{i} += {self.lanes}" if last and self.lanes > 1 else f"{i}++"
            with ExitStack() as loops:
                if last and self.long:
                    self.take_turns(i, size, loops)
                else:
                    if self.counters[level] in self.unrolled or (last and self.short):
                        out.line(f"#pragma GCC unroll {size}")
                    loops.enter_context(out.block(f"for (i64 {i} = 0; {i} < {size}; {onwards})"))
                if last and self.ragged and any("lanes" in x.text for x in self.before[-1]):
                    out.line(f"i64 lanes = min_i64({size} - {i}, {self.lanes});")
                self.loop(level + 1)
        out.extend(self.after[level])

    def take_turns(self, i: str, size: str, loops: ExitStack) -> None:
        """Open the last loop as two. The inner has a turn for each running result."""
        out, step = self.out, CHAINS * self.lanes
        loops.enter_context(out.block(f"for (i64 first = 0; first < {size}; first += {step})"))
        out.line(f"#pragma GCC unroll {CHAINS}")
        loops.enter_context(out.block(f"for (i64 turn = 0; turn < {CHAINS}; turn++)"))
        out.line(f"i64 {i} = first + turn * {self.lanes};")
        if self.nest.space[-1] % step != 0:
            out.line(f"if ({i} >= {size}) break;")

    def add(self, lines: list[Line], text: str) -> None:
        """Add a line for the step in hand."""
        lines.append(Line(text, self.statement))

    def name(self, wish: str, value: Value, level: int) -> Value:
        """Put a value in a variable."""
        name = self.out.fresh(wish)
        self.add(self.before[level], f"{value.type} {name} = {value.text};")
        return value._replace(text=name)

    def spell(self, x: Dim, cell: Cell | None = None) -> str:
        """A size, a position or an address."""
        picks = dict(cell.picks if cell else ())

        def name(variable: Variable) -> str:
            if variable in picks:
                return bracketed(self.value(cast(picks[variable], INT64)).text)
            return self.out.variable(variable, self.depth)

        return spell(x, name)

    def value(self, x: Formula) -> Value:
        """A formula, at the counters' current cell, or vector of cells."""
        if isinstance(x, Number):
            return Value(literal(x.value, x.dtype), x.dtype)
        if isinstance(x, Call):
            return operate(x.function, [self.value(y) for y in x.operands], x.dtype)
        if isinstance(x, Position):
            return self.position(x)
        if x not in self.known:
            level = max((n + 1 for n, i in enumerate(self.counters) if i in x.variables), default=0)
            self.known[x] = self.name(self.out.wish(x), self.load(x), level)
        return self.known[x]

    def position(self, x: Position) -> Value:
        """A position in the first lane, and the others counted on from it."""
        first = f"({Type(x.dtype)}){bracketed(self.spell(x.value))}"
        if self.lanes == 1 or (rise := slope(x.value, self.counters[-1])) == 0:
            return Value(first, x.dtype)
        times = "" if rise == 1 else f" * ({Type(x.dtype)}){bracketed(self.spell(rise))}"
        return Value(f"{first} + lanes_{Type(x.dtype, self.lanes)}{times}", x.dtype, self.lanes)

    def reach(self, verb: str, cell: Cell, *value: str) -> str:
        """Load or store a vector. Unless its row is padded, it must stop at the end."""
        stride = cell.stride(self.counters[-1], self.out.lanes)
        arguments = [f"&{self.out.array(cell)}[{self.spell(cell.index, cell)}]"]
        if stride != 1 or (self.ragged and not cell.padded):
            verb, arguments = f"{verb}_part", [*arguments, self.spell(stride, cell), self.count]
        return f"{verb}_{Type(cell.dtype, self.lanes)}({', '.join([*arguments, *value])})"

    def load(self, cell: Cell) -> Value:
        """Read from memory."""
        own = Type(
            cell.dtype, self.lanes if self.lanes > 1 and self.counters[-1] in cell.variables else 1
        )
        valid = cell.valid
        if own.lanes > 1:
            self.prefetch(cell)
            valid, starts, stops = cell.run(self.counters[-1])  # type: ignore[misc]
            text, zero = self.reach("load", cell), f"({own.held}){{0}}"
            if starts or stops:
                first = extreme("max", ["0", *(self.spell(x, cell) for x in starts)])
                last = extreme("min", [self.count, *(self.spell(x, cell) for x in stops)])
                stride = self.spell(cell.stride(self.counters[-1], self.out.lanes), cell)
                place = f"{self.out.array(cell)}, {self.spell(cell.index, cell)}, {stride}"
                text = f"load_run_{own}({place}, {first}, {last})"
        else:
            text, zero = f"{self.out.array(cell)}[{self.spell(cell.index, cell)}]", "0"
            text = f"widen_{own}({text})" if own.is_half or cell.dtype == BOOL else text
        if valid != 1:
            text = f"{bracketed(self.spell(valid, cell))} ? {text} : {zero}"
        return Value(text, cell.dtype, own.lanes)

    def prefetch(self, cell: Cell) -> None:
        """Ask early for cells of DRAM that the processor would not guess, or not soon enough."""
        if isinstance(cell.array, Room) or cell.valid != 1 or cell.picks:
            return
        axis, again, size = self.out.trips, self.out.loaded[cell], cell.dtype.itemsize
        self.out.loaded[cell] += 1
        row = slope(cell.index, self.counters[-2]) if self.depth > 1 else lift(0)
        height, width = map(largest, (1, *self.nest.space)[-2:])
        rows = math.ceil(PREFETCH_BYTES / (width * size))
        if axis and again > 1:
            return
        if axis and again:  # a second pass finds its rows in the cache, so it has time to spare
            ahead = slope(cell.index, axis.start) * (axis.tile * size)
        elif row.min > width and row.min * size >= PREFETCH_BYTES and height > 2 * rows:
            ahead = row * (size * rows)  # parts of long rows
        elif axis and not self.soon and is_large(cell.array):  # it only streams past
            ahead = lift(4 * PREFETCH_BYTES)
        else:
            return
        if ahead != 0 and not ahead.variables and cell.stride(self.counters[-1]) == 1:
            self.fetch(cell, ahead, "0, 3")

    def fetch(self, cell: Cell, ahead: Dim, how: str) -> None:
        """Ask for the line ``ahead`` bytes on from a cell. It need not exist."""
        here = f"(u64)&{self.out.array(cell)}[{self.spell(cell.index, cell)}]"
        self.add(self.before[-1], f"__builtin_prefetch((void *)({here} + {ahead}), {how});")

    def store(self, cell: Cell, value: Value) -> str:
        """Write one number to memory."""
        text = f"narrow_f16({value.text})" if cell.dtype == FLOAT16 else value.text
        guard = "" if cell.valid == 1 else f"if ({self.spell(cell.valid, cell)}) "
        return f"{guard}{self.out.array(cell)}[{self.spell(cell.index, cell)}] = {text};"

    def assign(self, target: Cell, value: Value, final: bool) -> None:
        """A result stays in a register, and goes to memory only if it is wanted there."""
        if not re.fullmatch(r"[\w.+-]+", value.text):  # a name or a number is short enough
            value = self.name(self.out.wish(target), value, self.depth)
        if final and self.out.keeps(target):
            if self.lanes > 1:
                line = self.reach("store", target, value.spread(self.lanes).text) + ";"
            else:
                line = self.store(target, value)
            self.add(self.before[-1], line)
        self.known[target] = value

    def fold(self, step: Step, combine: np.ufunc, target: Cell, value: Value) -> None:
        """Keep running results in registers, and bring their lanes together at the end."""
        level, dtype, lanes = self.depth - step.folds, value.dtype, self.lanes
        start = self.value(identity(combine, dtype)).spread(lanes)
        long = self.long
        runs = [self.name("running", start, level) for _ in range(CHAINS if long else 1)]
        value = value.spread(lanes)
        if self.ragged:
            value = value._replace(text=f"keep_{value.type}({value.text}, lanes, {start.text})")
        both: Callable[[Value, Value], Value] = lambda x, y: operate(combine, [x, y], dtype)  # noqa: E731
        newest = both(runs[0], value)
        if long:  # the runs take turns, which costs nothing once the loop is unrolled
            newest = self.name("newest", newest, self.depth)
        turns = zip(runs, [*runs[1:], newest], strict=True)
        self.add(self.before[-1], ", ".join(f"{x.text} = {y.text}" for x, y in turns) + ";")
        total = both(both(*runs[:2]), both(*runs[2:])) if long else runs[0]
        if self.out.keeps(target) and self.has_short_rows(step, target):
            self.fold_together(combine, target, total)
            return
        if lanes > 1:
            total = Value(f"{combine.__name__}_lanes_{total.type}({total.text})", dtype)
        if self.out.keeps(target):
            total = both(self.load(target), total) if step.onto else total
            self.add(self.after[level], self.store(target, total))

    def has_short_rows(self, step: Step, target: Cell) -> bool:
        """Whether a reduction has many rows, which would spend their time folding lanes."""
        if self.long or self.lanes < 4 or self.depth < 2 or step.folds != 1 or step.onto:
            return False
        many = 3 * largest(self.nest.space[-2]) > self.lanes
        in_line = target.padded and target.stride(self.counters[-2]) == 1
        return many and in_line and target.dtype.kind == "f"

    def fold_together(self, combine: np.ufunc, target: Cell, total: Value) -> None:
        """Set each row's vector aside, and fold a square of them at a time."""
        rows, lanes, own = self.out.fresh("rows"), self.lanes, total.type
        i, size = self.spell(self.counters[-2]), self.spell(self.nest.space[-2])
        first = f"&{self.out.array(target)}[{self.spell(target.index)}] - {i} % {lanes}"
        folded = f"{combine.__name__}_each_{own}({rows})"
        self.add(self.before[0], f"{own} {rows}[{lanes}] = {{0}};")
        for line in (
            f"{rows}[{i} % {lanes}] = {total.text};",
            f"if (({i} + 1) % {lanes} == 0 || {i} + 1 == {size})",
            f"    store_{Type(target.dtype, lanes)}({first}, {folded});",
        ):
            self.add(self.after[-2], line)

    def check(self, step: Step, index: Value) -> None:
        """Leave the function at the first index that is outside its axis."""
        buffer, size = step.bound  # type: ignore[misc]
        count, array = self.spell(size), self.out.argument(buffer)
        fault = f"task->fault = (Fault){{{array}, {index.text}, {count}}}"
        test = f"(u64){bracketed(index.text)} >= (u64){bracketed(count)}"
        self.add(self.before[-1], f"if ({test}) {{ {fault}; return; }}")
