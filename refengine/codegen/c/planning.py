"""A scan's statements as steps.

A tile gets room only if it needs it. One that is loaded and never changed is read where it lies
in DRAM, and positions and constants are written out wherever they are used.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from refengine.codegen.addresses import locate
from refengine.codegen.c import uses
from refengine.codegen.c.formulas import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    Cell,
    Formula,
    Number,
    Position,
    Room,
    call,
    cast,
    period,
    slope,
)
from refengine.codegen.c.layouts import lanes_sides
from refengine.codegen.c.options import Options
from refengine.codegen.c.products import FEW_ROWS
from refengine.codegen.c.steps import (
    Index,
    Multiply,
    Repeat,
    Step,
    counter,
    counters,
    identity,
    is_crossed,
)
from refengine.codegen.c.tiling import SHORTEST_RUN
from refengine.graph.shapes import Dim, Shape, as_dims, largest, smallest
from refengine.kernels.tracer import copy, where
from refengine.symbolic import Expr, Variable, lift, replace, simplify
from refengine.tiles import statements as tiles
from refengine.tiles.statements import Axis, Block, Buffer, DType, Side, Sides, Statement, Tile
from refengine.tiles.tracing.places import picked
from refengine.tiles.tracing.tape import line_up
from refengine.views import View

#: A float32 sum is kept in float64 if each running sum would take more terms than this.
LONGEST_RUN = 2048
SUMMED_AS: dict[DType, DType] = {BOOL: INT64, FLOAT16: FLOAT32}
#: Cells that lie this far apart crowd into a few sets of the cache, and are better copied.
FAR_APART = 256


class Planner:
    """Turns one scan into steps. ``layouts`` says how each input that is not row-major lies."""

    def __init__(self, scan: tiles.Scan, layouts: Mapping[Buffer, View], options: Options) -> None:
        self.layouts, self.options, self.overwritten = layouts, options, uses.overwritten(scan)
        self.updated = uses.accumulators(scan)
        self.multiplied = uses.multiplied(scan)
        self.tiled = options.register_tiles and options.width > 1
        self.innermost = lanes_sides(scan, options.width) if self.tiled else {}
        self.in_place = uses.built_in_place(scan, options.width) if self.tiled else {}
        self.reread = uses.reread(scan) if options.width > 1 else set()
        self.cells: dict[Block, Callable[[Index], Formula]] = {}
        self.rooms: dict[Block, Room] = {}
        self.spans: dict[Axis, tuple[Dim, Dim]] = {}  # each loop's current start and count

    def plan(self, body: Sequence[Statement]) -> Iterator[Step | Multiply | Repeat]:
        """The steps for some statements."""
        for s in body:
            if isinstance(s, tiles.Apply):
                yield from getattr(self, type(s.operation).__name__.lower())(s, s.operation)
            else:
                yield from getattr(self, type(s).__name__.lower())(s)

    # Sizes, rooms and cells.

    def sizes(self, sides: Sequence[Side]) -> Shape:
        """How long each side is on this trip."""
        return as_dims([self.spans[x][1] if isinstance(x, Axis) else x for x in sides], "sides")

    def start(self, side: Side) -> Dim:
        """The first position that a side covers on this trip."""
        return self.spans[side][0] if isinstance(side, Axis) else 0

    def here(self, value: Dim) -> Dim:
        """A number that may mention the ends of the open loops' tiles."""
        ends = {axis.start: start for axis, (start, _) in self.spans.items()}
        ends |= {axis.stop: start + count for axis, (start, count) in self.spans.items()}
        return as_dims([simplify(replace(lift(value), ends))], "a bound")[0]

    def order(self, tile: Tile) -> list[int]:
        """A tile's sides as they lie in its room, from the outermost in."""
        last = self.innermost.get(tile.block, -1)
        return sorted(range(len(tile.order)), key=lambda n: tile.order[n] == last)

    def counters(self, sides: Sides, like: Tile) -> tuple[Shape, list[Dim]]:
        """Loops over ``sides`` that go along the memory of ``like``, and the index in them."""
        order = self.order(like)
        space, index = counters(self.sizes([sides[n] for n in order]))
        return space, [index[order.index(n)] for n in range(len(sides))]

    def hold(self, block: Block, home: Block | None = None) -> None:
        """Give a block room, unless it has some: that of ``home`` if it will do."""
        self.cells[block] = lambda index: self.cell(block, index)
        if block in self.rooms or self.stays_in_dram(block):
            return
        strides: list[Dim] = [0] * len(block.sides)
        cells: Dim = 1
        for n in reversed(self.order(block.tile)):
            side = block.sides[n]
            most = side if not isinstance(side, Axis) else longest(side)
            strides[n] = 0 if most == 1 else cells
            cells = self.padded(most) if cells == 1 and most != 1 else cells * most
        room = Room(block.name, block.dtype, tuple(strides), cells)
        old = self.rooms.get(home) if home else None
        if old and (old.dtype, old.strides, old.cells) == (room.dtype, room.strides, cells):
            room = old
        self.rooms[block] = room

    def stays_in_dram(self, block: Block) -> bool:
        """Whether a tile can be made straight in DRAM. Its rows must lie along memory."""
        if store := self.in_place.get(block):
            space, index = counters(self.sizes(block.sides))
            cell = self.place(store.target, store.at, index)
            even = all(cell.is_even(counter(n, size)) for n, size in enumerate(space))
            if even and cell.valid == 1 and slope(cell.index, index[-1]) == 1:
                return block not in self.innermost
            del self.in_place[block]
        return False

    def padded(self, size: Dim) -> Dim:
        """A row in whole vectors. Rows a large power of two apart would share sets of the cache."""
        lanes = self.options.width
        size = (size + (lanes - 1)) // lanes * lanes
        return size + 16 if isinstance(size, int) and size % 64 == 0 else size

    def cell(self, block: Block, index: Index, padded: bool = True) -> Cell:
        """A cell of a block that has room, or that is built where it is stored."""
        if block not in self.rooms:
            return self.place(self.in_place[block].target, self.in_place[block].at, index)
        room = self.rooms[block]
        address = sum((i * stride for i, stride in zip(index, room.strides, strict=True)))
        return Cell(room, lift(address), owner=block, padded=padded)

    def holds(self, block: Block, cell: Cell) -> bool:
        """Whether a cell is in a block's own memory, and not one that it only stands for."""
        store = self.in_place.get(block)
        return cell.owner is block or (store is not None and cell.array is store.target.buffer)

    def read(self, tile: Tile, index: Index) -> Formula:
        """The cell of a tile that broadcasts to ``index``."""
        own: list[Dim] = [0] * len(tile.block.sides)
        for n, i, size in zip(
            tile.order[::-1], index[::-1], self.sizes(tile.sides)[::-1], strict=False
        ):
            if n is not None and size != 1:
                own[n] = i
        return self.cells[tile.block](own)

    def define(
        self, s: Any, block: Block, formula: Callable[[Index], Formula], lazy: bool = False
    ) -> Iterator[Step]:
        """Fill a block, or if it may be ``lazy`` and is no accumulator, just remember how to."""
        if lazy and block not in self.updated and block not in self.innermost:
            self.cells[block] = lambda index: cast(formula(index), block.dtype)
            return
        space, index = self.counters(block.sides, block.tile)
        value = cast(formula(index), block.dtype)
        self.hold(block, s.home if isinstance(s, tiles.Apply) and block is s.out else None)
        yield Step(s, space, self.cell(block, index), value)

    def place(self, access: tiles.Access, at: tiles.At, index: Index) -> Cell:
        """The cell of DRAM that a load or a store reaches at ``index`` of its tile."""
        rank = len(line_up(*(x.sides for x in at if isinstance(x, Tile))))
        first = next((n for n, x in enumerate(at) if isinstance(x, Tile)), len(at))
        rest = iter([*index[:first], *index[first + rank :]])
        position: list[Dim] = []
        picks = []
        for n, (x, size) in enumerate(zip(at, access.shape, strict=True)):
            if not isinstance(x, Tile):
                position.append(self.start(x) + next(rest))
            elif isinstance(chosen := self.read(x, index[first : first + rank]), Position):
                position.append(chosen.value)
            else:
                picks.append((Variable(f"_pick{n}", 0, max(largest(size) - 1, 1)), chosen))
                position.append(picks[-1][0])
        found = locate(access, position, self.layouts.get(access.buffer))
        return Cell(access.buffer, found.index, found.valid, tuple(picks), access.buffer)

    def checks(self, s: Statement, access: tiles.Access, at: tiles.At) -> Iterator[Step]:
        """Make sure that every index in a tile of them is inside its axis."""
        for x, size in zip(at, access.shape, strict=True):
            if isinstance(x, Tile):
                space, index = counters(self.sizes(x.sides))
                yield Step(s, space, None, self.read(x, index), bound=(access.buffer, size))

    # One method for each kind of statement, and for each operation.

    def loop(self, s: tiles.Loop) -> Iterator[Step | Multiply | Repeat]:
        """A loop that always makes exactly one trip is no loop at all."""
        axis, size = s.axis, s.axis.size
        lower, upper = self.here(axis.lower), size if axis.upper is None else self.here(axis.upper)
        lowers = (0,) if largest(lower) <= 0 else (lower,) if smallest(lower) >= 0 else (lower, 0)
        uppers = (size,) if smallest(upper - size) >= 0 else (upper, size)
        count: Dim = Variable(f"_count{axis.number}", 1, max(2, min(axis.tile, largest(size))))
        single = (lowers, uppers) == ((0,), (size,)) and uses.whole(axis)
        if single:
            count = size
        elif divides(axis.tile, (*lowers, *uppers)):
            count = axis.tile
        once = single and smallest(size) >= 1
        self.spans[axis] = (0 if once else axis.start, 1 if axis.tile == 1 else count)
        body = list(self.plan(s.body))
        yield from body if once else [Repeat(s, lowers, uppers, self.spans[axis][1], body)]
        del self.spans[axis]

    def new(self, s: tiles.New) -> Iterator[Step]:
        """A constant, or a size."""
        fill = Position(lift(self.here(s.fill))) if isinstance(s.fill, Expr) else None
        return self.define(s, s.out, lambda _: fill or Number(s.fill, s.out.dtype), lazy=True)

    def positions(self, s: tiles.Apply, operation: tiles.Positions) -> Iterator[Step]:
        """The counter, from where its loop is."""
        start = self.start(operation.along)
        return self.define(s, s.out, lambda index: Position(lift(start + index[0])), lazy=True)

    def load(self, s: tiles.Load) -> Iterator[Step]:
        """Cells that lie evenly in a buffer that this scan leaves alone need no copy."""
        yield from self.checks(s, s.source, s.at)
        space, index = counters(self.sizes(s.out.sides))
        cell = self.place(s.source, s.at, index)
        even = cell.valid == 1 and all(cell.is_even(i) for i in index if isinstance(i, Variable))
        gathers = any(isinstance(x, Tile) for x in s.at)
        fine = even or gathers or s.out not in self.multiplied
        if not fine and (steps := list(self.load_runs(s))):
            yield from steps
            return
        lazy = even and not gathers and s.out not in self.overwritten
        lazy &= s.out not in self.reread  # in room, no vector of it straddles two cache lines
        lazy &= s.out in self.multiplied or not is_crossed(cell, space, self.options.width)
        yield from self.define(s, s.out, lambda index: self.place(s.source, s.at, index), lazy)

    def load_runs(self, s: tiles.Load) -> Iterator[Step]:
        """Where a side was flattened from two, as an image's pixels are, loop over both again."""
        for n, side in reversed([*enumerate(s.at)][-2:]):
            if not isinstance(side, Axis) or self.innermost.get(s.out, n) != n:
                continue
            sizes, (start, count) = [*self.sizes(s.out.sides)], self.spans[side]
            index = counters(tuple(sizes))[1]
            run = period(self.place(s.source, s.at, index).index, index[n])
            ends = (side.lower, side.upper or 0, side.size, side.tile)
            if run < SHORTEST_RUN or not divides(run, ends):
                continue
            space, (*index, outer, inner) = counters(
                (*sizes[:n], *sizes[n + 1 :], count // run, run)
            )
            index.insert(n, run * (outer + start // run) + inner)
            at = (*s.at[:n], side.size, *s.at[n + 1 :])  # the index counts from the very start
            cell, index[n] = self.place(s.source, at, index), run * outer + inner
            if cell.is_even(inner, self.options.width):  # type: ignore[arg-type]
                self.innermost[s.out] = n
                self.hold(s.out)
                target = self.cell(s.out, index, padded=False)  # the next run follows at once
                yield Step(s, space, target, cast(cell, s.out.dtype))
                return

    def store(self, s: tiles.Store) -> Iterator[Step]:
        """Write a cell, or add to it."""
        if self.in_place.get(s.tile.block) is s and s.tile.block not in self.rooms:
            return
        yield from self.checks(s, s.target, s.at)
        space, index = counters(self.sizes(picked(s.at)))
        target, value = self.place(s.target, s.at, index), self.read(s.tile, index)
        if isinstance(value, Cell) and is_crossed(value, space, self.options.width):
            value = self.read((yield from self.copied(s, s.tile)), index)
        value = call(np.add, [target, value]) if s.add else value
        yield Step(s, space, target, cast(value, target.dtype))

    def map(self, s: tiles.Apply, operation: tiles.Map) -> Iterator[Step]:
        """The lines of a kernel's code, as one formula."""
        code = operation.kernel.code

        def formula(index: Index) -> Formula:
            slots = {n: self.read(x, index) for n, x in enumerate(s.operands)}
            for n, value in enumerate(operation.kernel.scalars, len(code.arrays)):
                slots[n] = Number(value[()], value.dtype)
            for function, operands, out in code.lines:
                values = [slots[n] for n in operands]
                made = values[0] if function is copy else call(function, values)
                slots[out] = cast(made, code.slots[out].dtype)
            return slots[code.outputs[0]]

        _, own = counters(self.sizes(s.out.sides))
        if s.out.dtype.kind != "i" or not isinstance(found := formula(own), Position):
            return self.define(s, s.out, formula)

        def position(index: Index) -> Formula:
            moved = {i: to for i, to in zip(own, index, strict=True) if isinstance(i, Variable)}
            return Position(simplify(replace(found.value, moved)), found.dtype)

        return self.define(s, s.out, position, lazy=True)

    def reduce(self, s: tiles.Apply, operation: tiles.Reduce) -> Iterator[Step]:
        """Reduce into room of its own, and then combine that with what there was."""
        x, *onto = s.operands
        kept = [n for n in range(len(x.sides)) if operation.keepdims or n not in operation.axes]
        loops = self.counters(x.sides, x)
        return self.fold(
            s, operation.combine, loops, operation.axes, kept, lambda i: self.read(x, i), onto
        )

    def fold(
        self,
        s: tiles.Apply,
        combine: np.ufunc,
        loops: tuple[Shape, list[Dim]],
        axes: Sequence[int],
        kept: Sequence[int],
        formula: Callable[[Index], Formula],
        onto: Sequence[Tile],
    ) -> Iterator[Step]:
        """Reduce a formula along ``axes`` of the loops' index. Those ``kept`` are the result's."""
        space, index = loops
        reduced = [index[n] for n in axes]
        gone = [counter(n, size) in reduced for n, size in enumerate(space)]
        folds = [*gone[::-1], False].index(False)
        terms = math.prod(map(largest, compress(space, gone)))
        dtype = SUMMED_AS.get(s.out.dtype, s.out.dtype)
        drifts = folds and combine is np.add and terms > LONGEST_RUN * 4 * self.options.width
        dtype = FLOAT64 if drifts and dtype == FLOAT32 else dtype
        part = Block(s.out.sides, dtype, f"{s.out.name}_part")
        self.hold(part)
        target = self.cell(part, [0 if n in axes else index[n] for n in kept])
        value = cast(formula(index), dtype)
        alone = folds == sum(gone) and all(smallest(size) > 0 for size in compress(space, gone))
        if not alone:
            yield from self.define(s, part, lambda _: identity(combine, dtype))
        if folds:
            yield Step(s, space, target, value, combine, folds, onto=not alone)
        else:
            yield Step(s, space, target, value if alone else call(combine, [target, value]))

        def result(index: Index) -> Formula:
            reduced = cast(self.cell(part, index), s.out.dtype)
            return call(combine, [self.read(onto[0], index), reduced]) if onto else reduced

        yield from self.define(s, s.out, result)

    def product(self, s: tiles.Apply, operation: tiles.Product) -> Iterator[Step | Multiply]:
        """Floats go to register tiles. Anything else is a sum of products, like any other sum."""
        a, b, *onto = s.operands
        *batch, rows, columns = s.out.sides
        sides, rank = (*batch, rows, a.sides[-1], columns), len(batch)

        def pair(index: Index) -> list[Formula]:
            return [self.read(a, index[:-1]), self.read(b, [*index[:rank], *index[-2:]])]

        def term(index: Index) -> Formula:
            x, y = (cast(v, FLOAT32) if v.dtype == FLOAT16 else v for v in pair(index))
            zero, product = Number(0, x.dtype), call(np.multiply, [x, y])
            hidden = call(where, [call(np.equal, [x, zero]), zero, product])
            return hidden if operation.zero_hides else product

        sizes = self.sizes(sides)
        thin = (sizes[-3], sizes[-1]) == (1, 1) or sizes[-2] == 1
        floats = s.out.dtype in (FLOAT32, FLOAT64)
        if not (self.tiled and floats) or thin or 0 in map(largest, sizes):
            kept = [*range(rank + 1), rank + 2]
            yield from self.fold(s, np.add, counters(sizes), [rank + 1], kept, term, onto)
            return
        _, index = counters(sizes)
        left, right = pair(index)
        step = slope(left.index, index[-2]) if isinstance(left, Cell) else lift(1)
        m, k, n = map(largest, sizes[-3:])
        along_inner = step == 1 and isinstance(right, Cell) and slope(right.index, index[-2]) == 1
        short = self.options.width <= m <= min(k, n) // 4 and s.out not in self.rooms
        if along_inner and short and s.out not in self.updated:  # turn the smaller of the two
            self.innermost[s.out] = rank
        reused = n > 64 and m > FEW_ROWS
        crowded = step.max >= FAR_APART and reused and a.block not in self.rooms
        if in_memory(left) is None or crowded:
            a = yield from self.copied(s, a, turned=step != 1)
        if in_memory(right, may_widen=sizes[-1] != 1 and s.out not in self.innermost) is None:
            b = yield from self.copied(s, b)
        cells = [in_memory(x, may_widen=True) for x in pair(index)]
        own = [*index[:-2], index[-1]]
        old = self.read(onto[0], own) if onto else Number(0, s.out.dtype)
        adds = not (isinstance(old, Number) and old.value == 0)
        there = isinstance(old, Cell) and onto[0] == s.out.tile and self.holds(s.out, old)
        if adds and not there:
            yield from self.define(s, s.out, lambda i: self.read(onto[0], i))
        self.hold(s.out)
        c = self.cell(s.out, own)
        loops = counters(sizes[:rank])[0]
        yield Multiply(s, loops, index[-3:], sizes[-3:], *cells, c, adds, operation.zero_hides)  # type: ignore[arg-type, call-arg]

    def copied(self, s: Statement, x: Tile, turned: bool = False) -> Generator[Step, None, Tile]:
        """The same tile in room of its own. If ``turned``, it lies there column by column."""
        rank = len(x.order)
        order = [*range(rank - 2), *((rank - 1, rank - 2) if turned else (rank - 2, rank - 1))]
        source = x.arranged(order)
        spare = Block(source.sides, x.block.dtype, f"{x.block.name}_copy")
        yield from self.define(s, spare, lambda index: self.read(source, index))
        return spare.tile.arranged(order)


def longest(axis: Axis) -> Dim:
    """The length of a loop's longest tile."""
    return axis.size if uses.whole(axis) else axis.tile


def divides(number: int, values: Sequence[Dim]) -> bool:
    """Whether each value is sure to be a multiple of a number."""
    return all(simplify(lift(x) % number) == 0 for x in values)


def in_memory(x: Formula, may_widen: bool = False) -> Cell | None:
    """The cell that a formula is, or with ``may_widen``, the 16-bit float that it widens."""
    if may_widen and x.dtype == FLOAT32 and getattr(x, "function", None) is copy:
        (source,) = x.operands  # type: ignore[union-attr]
        x = source if source.dtype.kind in "fV" and source.dtype.itemsize == 2 else x
    return x if isinstance(x, Cell) and x.valid == 1 else None
