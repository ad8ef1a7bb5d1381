"""Tiles for compiled code, where a trip costs next to nothing and threads need equal shares.

They depend on the shapes alone, and not on the machine, so neither do the results.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from refengine.codegen.c.products import FEW_ROWS
from refengine.graph import Tensor
from refengine.graph.shapes import Dim, Shape, largest
from refengine.tiles import Defaults
from refengine.tiles.schedule import reduced_axes

#: A scan of this many operations is cut in two, even if one tile would hold it.
WORTH_SHARING = 2**18
#: A sum of this many terms in all is cut into parts, if each result has enough of them.
WORTH_SPLITTING, PARTS = 2**19, 8
#: The fewest cells that are worth a vector of their own.
SHORTEST_RUN = 6


@dataclass(frozen=True)
class CompiledDefaults(Defaults):
    """Small tiles for the nearest caches, in even numbers."""

    gathered: tuple[int, int] = (600, 56000)  # the most taps, and cells, in a tile of windows

    def side(self, tile: int, size: Dim) -> int:
        """An even number of tiles, of whole vectors, and all the same if that is possible.

        >>> [C_DEFAULTS.side(192, size) for size in (100, 512, 704, 1000)]
        [192, 128, 176, 176]
        """
        if not isinstance(size, int) or tile >= size:
            return tile
        least, unit = 2 * math.ceil(size / tile / 2), 16 if tile >= 16 else 1
        exact = (
            n for n in range(least, min(least * 2, least + 64) + 1, 2) if size % (n * unit) == 0
        )
        return unit * math.ceil(size / next(exact, least) / unit)

    def for_cells(self, shape: Shape, reduced: Sequence[int], crossed: bool) -> tuple[int, int]:
        """Squares for a transpose. A sum down columns takes many rows at a time."""
        rows, columns = super().for_cells(shape, reduced, crossed)
        if crossed and columns > 64:
            return 128, 128
        down = reduced and len(shape) - 1 not in reduced and len(reduced) == len(shape) - 1
        if down and columns >= 64 and math.prod(map(largest, shape)) >= WORTH_SHARING:
            return 64, min(largest(shape[-1]), 2048)
        return rows, columns

    def for_rows(self, width: int) -> int:
        """A pass waits for the sums of the one before, so stretch a little for four to share that.

        >>> [C_DEFAULTS.for_rows(width) for width in (64, 768, 1024)]
        [32, 4, 2]
        """
        rows = super().for_rows(width)
        return max(rows, 4) if 4 * width <= 1.5 * self.elements else rows

    def for_attention(self, keys: Dim, causal: bool, backwards: bool) -> tuple[int, int]:
        """A causal mask wastes half a square of the outer loop's tile, so short rows need less."""
        rows, columns = super().for_attention(keys, causal, backwards)
        if not causal:
            return rows, columns
        likely = keys if isinstance(keys, int) else min(largest(keys), 1024)
        narrow = 16 if likely <= 512 else 32 if likely <= 1024 else 128
        return (rows, min(columns, 2 * narrow)) if backwards else (min(rows, narrow), columns)

    def parts(self, x: Tensor) -> int:
        """Split a long sum whose results are too few to share out, or lie along the rows."""
        source = x.inputs[0].shape
        summed = [source[n] for n in reduced_axes(x)]
        results, terms = (math.prod(map(largest, sizes)) for sizes in (x.shape, summed))
        if x.kind == "matmul":  # each part must be worth the trouble of adding it in
            few = results <= 128 * 128 and results * terms >= WORTH_SPLITTING // 4
            small = x.ndim == 2 and max(map(largest, x.shape)) <= self.narrow
            parts = min(PARTS, terms // 256) if few and (small or terms >= 4096) else 1
            return 1 << max(0, parts.bit_length() - 1)
        few = results < PARTS or (len(source) - 1 not in reduced_axes(x) and results <= 4096)
        long = (
            max(map(largest, summed), default=0) >= 32 * PARTS
            and results * terms >= WORTH_SPLITTING
        )
        return PARTS if few and long else 1

    def for_windows(self, taps: Dim, pixels: Dim, run: Dim) -> tuple[int, int] | None:
        """Whole runs, if they are long enough, and as many as waste the fewest lanes."""
        if not (isinstance(taps, int) and isinstance(pixels, int) and isinstance(run, int)):
            return None
        if run < SHORTEST_RUN or pixels % run or not taps * pixels:
            return None
        most_taps, cells = self.gathered
        depth = math.ceil(taps / math.ceil(taps / most_taps))

        def vectors(tile: int) -> int:
            """To go along all the pixels, with one more for starting each tile."""
            full, rest = divmod(pixels, tile)
            return full * (math.ceil(tile / 16) + 1) + math.ceil(rest / 16) + bool(rest)

        choices = range(run, min(pixels, cells // depth) + 1, run)
        return depth, min(choices, key=vectors, default=run)

    def for_matmul(self, shape: Shape, depth: Dim) -> tuple[int, int, int]:
        """A few rows stream past long pieces of the other matrix. A lone tile is cut in two."""
        rows, columns, inner = self.matmul
        *batch, m, n = map(largest, shape)
        if largest(depth) <= 64 and n > columns:  # mostly stores, which go best along whole rows
            rows, columns = 96, 2048
        if not isinstance(shape[-2], int):  # there may be one row, so share out the columns
            columns = 96
        if m <= FEW_ROWS:
            columns = max(columns, min(halved(n), 4096))
        elif m <= 96 and math.prod(batch) >= PARTS:  # short and wide, so read whole rows
            columns = max(columns, 1024)
        alone = math.prod(batch) == 1 and m <= rows and n <= columns
        if alone and m * n * largest(depth) >= WORTH_SHARING and largest(depth) < 4096:
            rows, columns = (halved(m), columns) if m >= n else (rows, halved(n))
        return rows, columns, inner


def halved(size: int) -> int:
    """Half of a size, in whole cache lines."""
    return 16 * math.ceil(size / 32)


C_DEFAULTS = CompiledDefaults(
    elements=2048,
    longest_row=2**17,
    matmul=(512, 256, 2048),
    attention=(96, 128),
    causal=(64, 128),
    gradients=(96, 128),
    narrow=64,
)
