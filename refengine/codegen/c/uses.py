"""What a scan does with each of its tiles, which decides the room that it needs."""

import math
from collections import Counter

from refengine.graph.shapes import largest, smallest
from refengine.tiles.statements import (
    Apply,
    Axis,
    Block,
    Buffer,
    Load,
    Loop,
    Map,
    Product,
    Scan,
    Store,
    indexed,
    walk,
)

#: A tile is worth a copy if so many trips read it, and it fills a vector but not the first cache.
MANY_TRIPS, FEWEST_CELLS, MOST_CELLS = 16, 16, 2**13


def accumulators(scan: Scan) -> set[Block]:
    """The tiles that an inner loop updates. They need room at once."""
    made: dict[Block, tuple[Loop, ...]] = {}
    found = set()
    for s, around in walk(scan.body):
        loops = tuple(loop for loop in around if not is_once(loop.axis))
        if isinstance(s, Apply) and s.home is s.out:
            if made.get(s.out) != loops:
                found.add(s.out)
        elif not isinstance(s, Loop | Store):
            made[s.out] = loops
    return found


def multiplied(scan: Scan) -> set[Block]:
    """The operands of products, which read them well however they lie."""
    applies = (s for s, _ in walk(scan.body) if isinstance(s, Apply))
    return {x.block for s in applies if isinstance(s.operation, Product) for x in s.operands}


def reread(scan: Scan) -> set[Block]:
    """Small tiles that are loaded once and used on many trips, as a gain or a bias is."""
    loads = (s for s in scan.body if isinstance(s, Load))
    cells = {s.out: math.prod(map(largest, s.source.shape)) for s in loads}
    found = set()
    for s, loops in walk(scan.body):
        trips = math.prod(smallest(loop.axis.size) // loop.axis.tile for loop in loops)
        if isinstance(s, Apply) and isinstance(s.operation, Map) and trips >= MANY_TRIPS:
            found |= {x.block for x in s.operands if x.block in cells}
    return {x for x in found if FEWEST_CELLS <= cells[x] <= MOST_CELLS}


def overwritten(scan: Scan) -> set[Block]:
    """The loaded tiles whose buffer may be stored to afterwards."""
    found, stored = set(), set[Buffer]()
    for top in reversed(scan.body):
        inside = [s for s, _ in walk([top])]
        stored |= {s.target.buffer for s in inside if isinstance(s, Store)}
        found |= {s.out for s in inside if isinstance(s, Load) and s.source.buffer in stored}
    return found


def whole(axis: Axis) -> bool:
    """Whether one tile covers an axis."""
    return axis.tile >= largest(axis.size)


def is_once(axis: Axis) -> bool:
    """Whether a loop always makes exactly one trip."""
    return whole(axis) and not axis.bounded and smallest(axis.size) >= 1


def built_in_place(scan: Scan, lanes: int) -> dict[Block, Store]:
    """Tiles that could be made in DRAM itself, with the store that says where.

    They are the results of products, and operands of products that would be written twice.
    Nothing else in the scan touches that buffer, and the store is at the block's own depth.
    """
    operands = {x for x in multiplied(scan) if x.dtype.kind == "f" and fills(x, lanes)}
    homes: dict[Block, tuple[Loop, ...]] = {}
    wanted: set[Block] = set()
    found: dict[Block, Store] = {}
    stores = Counter(s.target.buffer for s, _ in walk(scan.body) if isinstance(s, Store))
    for s, loops in walk(scan.body):
        if isinstance(s, Store):
            block, buffer = s.tile.block, s.target.buffer
            alone = stores[buffer] == 1 and buffer not in scan.reads
            same = s.tile.plain and (block.sides, block.dtype) == (s.sides, buffer.dtype)
            if block in wanted and homes[block] == loops and alone and same:
                found |= {} if s.add or indexed(s.at) else {block: s}
        elif not isinstance(s, Loop):
            homes.setdefault(s.out, loops)
            found.pop(s.out, None)  # it changes after it is stored
            operation = s.operation if isinstance(s, Apply) else None
            if isinstance(operation, Product) or (isinstance(operation, Map) and s.out in operands):
                wanted.add(s.out)
    return found


def fills(block: Block, lanes: int) -> bool:
    """Whether a matrix's rows are whole vectors, and so need no padding."""
    n = block.sides[-1] if len(block.sides) > 1 else 0
    return isinstance(n, int) and n > 0 and n % lanes == 0
