"""A machine with two memories: as much DRAM as it likes, and a fixed amount of SRAM."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from refengine.kernels import Traffic
from refengine.tiles.binding import bind
from refengine.tiles.cost import block_bytes, sram_needed
from refengine.tiles.counting import Counting
from refengine.tiles.dram import Dram
from refengine.tiles.events import DEFAULT_EVENTS, Recorder, Trace
from refengine.tiles.execution import Execution
from refengine.tiles.listing import shape
from refengine.tiles.lowering import lower
from refengine.tiles.program import Program
from refengine.tiles.statements import Array, Sizes, walk


class SramOverflow(ValueError):
    """A program needs ``needed`` bytes of SRAM. With ``tile``, if not None, it would fit."""

    def __init__(
        self, needed: int, available: int, tile: tuple[int, ...] | None, advice: str = ""
    ) -> None:
        super().__init__(needed, available, tile, advice)
        self.needed, self.available, self.tile, self.advice = needed, available, tile, advice

    def __str__(self) -> str:
        advice = f"tile={self.tile} would fit" if self.tile else "no tile is small enough"
        return (
            f"the program needs {self.needed} bytes of SRAM "
            f"and the machine has {self.available}; {self.advice or advice}"
        )


@dataclass(frozen=True)
class Run:
    """What a run returned and what it counted. ``peak_dram_bytes`` leaves out the inputs."""

    outputs: dict[str, Array] = field(repr=False)
    traffic: Traffic
    peak_sram_bytes: int
    peak_dram_bytes: int
    trace: Trace
    program: Program = field(repr=False)
    sizes: Sizes = field(repr=False)
    sram_bytes: int | None = field(repr=False)

    @property
    def output(self) -> Any:
        """The one output, or a tuple if there are several."""
        return one_or_all(self.outputs)


@dataclass(frozen=True)
class Machine:
    """Runs tile programs in numpy, and counts their traffic.

    ``sram_bytes=None`` sets no limit. ``trace`` is how many events to record; True is 2000.
    As on real hardware, overflow gives inf or NaN without a warning. A tile that is read
    through padding is counted whole.

    >>> from refengine import graph
    >>> program = lower(graph.tensor("x", (2, 2)) + 1, tile=(1, 2))
    >>> run = Machine(sram_bytes=16).run(program, x=[[1, 2], [3, 4]])
    >>> run.output.tolist(), run.traffic.bytes_read, run.peak_sram_bytes
    ([[2.0, 3.0], [4.0, 5.0]], 16, 16)
    """

    sram_bytes: int | None = None
    trace: bool | int = False

    def __post_init__(self) -> None:
        limit = self.sram_bytes
        if limit is not None and not (isinstance(limit, Integral) and limit > 0):
            raise ValueError(f"sram_bytes must be a positive integer or None, got {limit!r}")
        if not isinstance(self.trace, Integral) or self.trace < 0:
            raise ValueError(f"trace must be a bool or a number of events, got {self.trace!r}")

    def check(self, program: Program, /, **sizes: int) -> None:
        """Raise :class:`SramOverflow` unless the program fits."""
        if self.sram_bytes and (needed := sram_needed(program, **sizes)) > self.sram_bytes:
            tile = tile_that_fits(program, sizes, self.sram_bytes)
            advice = "" if program.graph else largest_tile(program, sizes)
            raise SramOverflow(needed, self.sram_bytes, tile, advice)

    def run(self, program: Program, /, **inputs: Any) -> Run:
        """Run ``program`` on an array for each named input.

        Only the arguments that a kernel stores to are changed.
        Variables take their values from the arrays' shapes, or from keywords of their own.
        """
        if not isinstance(program, Program):
            raise TypeError(
                f"program must come from tiles.lower or a kernel's, got {type(program).__name__}"
            )
        arrays, sizes = bind(program, inputs)
        self.check(program, **sizes)
        limit = DEFAULT_EVENTS if self.trace is True else self.trace
        recorder = Recorder(program, arrays, sizes, limit) if limit else None
        dram = Dram(arrays, sizes)
        execution = Counting(dram, recorder)
        execution.run(program)
        trace = recorder.trace if recorder else Trace(0)
        counts = (execution.traffic, execution.peak, dram.peak)
        return Run(collect(program, dram), *counts, trace, program, sizes, self.sram_bytes)


def build(program: Program) -> Callable[..., Any]:
    """A program as a function that gives what ``Run.output`` gives, counting nothing."""

    def run(**inputs: Any) -> Any:
        dram = Dram(*bind(program, inputs))
        Execution(dram).run(program)
        return one_or_all(collect(program, dram))

    return run


def one_or_all(outputs: dict[str, Array]) -> Any:
    """The one output, or a tuple if there are several."""
    arrays = tuple(outputs.values())
    return arrays[0] if len(arrays) == 1 else arrays


def collect(program: Program, dram: Dram) -> dict[str, Array]:
    """The outputs. Two that are the same buffer are handed over as separate arrays."""
    outputs, seen = {}, set()
    for name, access in program.outputs.items():
        array = dram.whole(access)
        outputs[name] = array.copy() if access.buffer in seen else array
        seen.add(access.buffer)
    return outputs


def largest_tile(program: Program, sizes: Sizes) -> str:
    """Where a kernel's author should look first."""
    blocks = [s.out for scan in program.scans for s, _ in walk(scan.body) if hasattr(s, "out")]
    block = max(blocks, key=lambda block: block_bytes(block, sizes))
    return (
        f"its largest tile is {block.name}, with sides {shape(block.sides)} and "
        f"{block_bytes(block, sizes)} bytes, so loop over those sides in smaller steps"
    )


def tile_that_fits(program: Program, sizes: Sizes, sram_bytes: int) -> tuple[int, ...] | None:
    """Halve the tile's longest side until the program fits."""
    if not (program.graph and (schedule := program.schedule)):
        return None
    longest = max((axis.tile for scan in program.scans for axis in scan.axes), default=1)
    has_inner = any(axis.name == "k" for scan in program.scans for axis in scan.axes)
    start = (*(schedule.tile or ()), longest, longest, longest)[: 3 if has_inner else 2]
    tile = [min(side, longest) for side in start]
    while True:
        smaller = lower(
            program.graph, tile, schedule.fuse, order=schedule.order, softmax=schedule.softmax
        )
        if sram_needed(smaller, **sizes) <= sram_bytes:
            return tuple(tile)
        if max(tile) == 1:
            return None
        tile[tile.index(max(tile))] //= 2
