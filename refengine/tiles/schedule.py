"""The choices that lowering makes. They change the traffic, never the answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

from refengine.graph import Tensor
from refengine.graph.shapes import Dim, Shape, largest
from refengine.tiles.patterns import flattened_windows, unswapped

#: A tile so large that every tensor is a single tile.
UNTILED = (2**30, 2**30)
ORDERS = ("ijk", "jik", "ikj", "jki", "kij", "kji")
SOFTMAX_METHODS = ("naive", "stable", "online")
FUSIONS = (False, True, "none", "producer", "consumer", "both")


@dataclass(frozen=True)
class Defaults:
    """The tiles that :func:`lower` takes when it is given none. A back end may have its own.

    These suit a CPU's caches, and the cost of a step of a Python loop.
    """

    elements: int = 2**18  # in a tile of elementwise work, a reduction or a softmax
    longest_row: int = 2**20  # the longest that is held whole
    matmul: tuple[int, int, int] = (1024, 1024, 1024)
    attention: tuple[int, int] = (512, 4096)
    causal: tuple[int, int] = (256, 4096)
    gradients: tuple[int, int] = (512, 256)  # attention's, where keys are outermost
    narrow: int = 0  # rows up to this wide share a scan with the matmuls that they go through
    stretch: bool = False  # whether a tile grows if it is only read where it lies
    kept_weights: int = 1  # attention's are kept, not recomputed, up to this times the queries

    def side(self, tile: int, size: Dim) -> int:
        """The last word on one side of a default tile, given the size that it cuts."""
        return tile

    def for_cells(self, shape: Shape, reduced: Sequence[int], crossed: bool) -> tuple[int, int]:
        """The tile for elementwise work or a reduction. ``crossed`` work reads a transpose."""
        width = max(1, largest((1, *shape)[-1]))
        return max(1, self.elements // width), min(width, self.elements)

    def for_rows(self, width: int) -> int:
        """How many whole rows a trip takes."""
        return self.elements // width

    def for_attention(self, keys: Dim, causal: bool, backwards: bool) -> tuple[int, int]:
        """The tile of queries by keys."""
        return self.gradients if backwards else self.causal if causal else self.attention

    def parts(self, x: Tensor) -> int:
        """How many parts to cut a reduction or a matmul into, along the axis that it reduces."""
        return 1

    def for_windows(self, taps: Dim, pixels: Dim, run: Dim) -> tuple[int, int] | None:
        """The tile of an im2col matrix to load straight from the image, or None to copy it all.

        Its pixels lie evenly only in short runs.
        """
        return None

    def for_matmul(self, shape: Shape, depth: Dim) -> tuple[int, int, int]:
        """The tile for a matmul, given its result's shape and its inner size."""
        return self.matmul


DEFAULTS = Defaults(stretch=True, kept_weights=4)


@dataclass(frozen=True)
class Options:
    """The options of :func:`lower`, checked."""

    tile: tuple[int, ...] | None
    fuse: bool | str
    order: str
    softmax: str
    defaults: Defaults = DEFAULTS

    def __post_init__(self) -> None:
        choices = {"fuse": FUSIONS, "order": ORDERS, "softmax": SOFTMAX_METHODS}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, got {getattr(self, name)!r}")

    @property
    def shares(self) -> bool:
        """Whether scans may be merged, and load each tile once. A caller's own tile forbids it."""
        return self.tile is None and self.fuse in (True, "both")

    def gathered(self, b: Tensor) -> tuple[int, int] | None:
        """If a matmul's right operand is windows that need no copy, its tile of taps by pixels."""
        if not self.shares or (windows := flattened_windows(b)) is None:
            return None
        taps, pixels = unswapped(b).shape[-2:]
        return self.defaults.for_windows(taps, pixels, windows.shape[-1])

    def splits(self, x: Tensor) -> bool:
        """Whether ``x`` is worked out in parts."""
        return (
            self.shares and x.kind in ("reduce", "argmax", "matmul") and self.defaults.parts(x) > 1
        )


def reduced_axes(x: Tensor) -> tuple[int, ...]:
    """The axes of its first operand that a reduction, an argmax or a matmul goes along."""
    return x.arg if x.kind == "reduce" else (x.arg if x.kind == "argmax" else x.inputs[0].ndim - 1,)


def as_tile(tile: Sequence[int] | None) -> tuple[int, ...] | None:
    """Two or three positive ints, or None for the defaults."""
    if tile is None:
        return None
    sizes = tuple(tile) if isinstance(tile, Iterable) else ()
    if len(sizes) not in (2, 3) or not all(isinstance(n, Integral) and n > 0 for n in sizes):
        raise ValueError(
            "tile must be (rows, columns) or (rows, columns, inner) "
            f"in positive integers, got {tile!r}"
        )
    return tuple(map(int, sizes))


def room(*sides: tuple[int, Dim]) -> int:
    """How many whole matrices fit in a tile, given each side's tile size and length."""
    return min(tile // max(1, largest(size)) for tile, size in sides)
