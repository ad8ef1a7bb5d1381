"""A fused kernel over many arrays, as an optimizer's step needs it. Its scalars are arguments."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import chain
from operator import attrgetter

import numpy as np

from refengine.codegen.c.compiler import command, native_lanes
from refengine.codegen.c.dtypes import Type
from refengine.codegen.c.formulas import Cell, Formula, Room, call, cast
from refengine.codegen.c.function import Function
from refengine.codegen.c.fusion import Nest, is_even
from refengine.codegen.c.nests import NestWriter
from refengine.codegen.c.options import Options
from refengine.codegen.c.program import RUN, Source
from refengine.codegen.c.runtime import Runner, threads_for
from refengine.codegen.c.steps import Step, counter
from refengine.codegen.source import Line
from refengine.kernels import Code, Job, Kernel
from refengine.kernels.blocks import Batches, Launch, in_memory_order, jobs_in
from refengine.kernels.tracer import Array, copy
from refengine.symbolic import Variable, lift
from refengine.tiles.statements import Block, Buffer

#: The jobs are laid end to end, and a trip is this many elements of them.
PIECE = 1024
#: A thread is worth waking for this many trips.
GRAIN = 8

IS_PLAIN, SIZE = attrgetter("flags.carray"), attrgetter("size")
Copy = tuple[Array, Array]

#: How far ahead of the loop memory is asked for.
AHEAD_BYTES = 1024

DRIVER = """\
/* Whole vectors have a loop of their own, in which nothing is tested for the end. */
static void sweep(i64 at, i64 end, {parameters}) {{
    for (; at + {lanes} <= end; at += {lanes}) {{
{prefetches}        update({lanes}, {shifted});
    }}
    if (at < end) update(end - at, {shifted});
}}

/* sizes holds the number of jobs, then the elements of each. */
static void pieces(Task *task) {{
    i64 jobs = task->sizes[0], first = task->first * {piece}, last = task->last * {piece};
    for (i64 job = 0; job < jobs && last > 0; job++) {{
        i64 size = task->sizes[job + 1];
        void **own = task->arrays + {scalars} + job;
        if (first < size) sweep(max_i64(first, 0), min_i64(last, size), {arguments});
        first -= size, last -= size;
    }}
}}

{run}
    i64 elements = 0;
    for (i64 job = 0; job < sizes[0]; job++) elements += sizes[job + 1];
    return engine->launch(pieces, arrays, sizes, (elements + {piece} - 1) / {piece}, {grain}, 0);
}}"""


def steps_of(code: Code, cells: list[Cell], count: Variable) -> list[Step]:
    """The lines of a kernel, given a cell for each array and scalar.

    All loads come first and all stores last. Large arrays start at the same place in a page, and
    a load that follows a store to that place is held up until their addresses are told apart.
    """
    homes, steps = cells[:], []

    def assign(target: Cell, value: Formula) -> None:
        steps.append(Step(None, (count,), target, cast(value, target.dtype)))

    for n, (name, dtype) in enumerate(code.slots):
        if n in code.used or n >= len(homes):
            room, owner = Room(name, dtype, (1,), 0), Block((), dtype, name)
            cells[n : n + 1] = [Cell(room, counter(0, count), owner=owner, padded=True)]
    for n in sorted(code.reads):
        assign(cells[n], homes[n])
    for function, operands, slot in code.lines:
        values = [cells[n] for n in operands]
        assign(cells[slot], values[0] if function is copy else call(function, values))
    for n in sorted(code.writes):
        assign(homes[n], cells[n])
    return steps


def generate(code: Code, options: Options) -> Source:
    """One loop that does every line of a kernel's code to a vector of elements at a time."""
    count = Variable("count", 1, 2**62)
    out = Function(options.width, (), {"count": count})
    out.variable(count)
    for word in ("at", "end", "update"):  # the driver's own
        out.fresh(word)
    given = [Buffer(name, (), dtype, name) for name, dtype in code.arrays + code.scalars]
    arrays = len(code.arrays)
    cells = [
        Cell(b, counter(0, count) if n < arrays else lift(0), owner=b) for n, b in enumerate(given)
    ]
    names = [out.array(cell) for cell in cells]
    types = [f"{'const ' * (n not in code.writes)}{Type(b.dtype)}" for n, b in enumerate(given)]
    if steps := steps_of(code, cells, count):
        even = all(is_even(step, out.lanes) for step in steps)
        NestWriter(Nest((count,), even, steps), out).write()
    pointers = [f"{kind} *{name}" for kind, name in zip(types, names, strict=True)]
    # A scalar is passed by value, or each store might have changed it for all the compiler knows.
    values = [pointer.replace("*", "") for pointer in pointers[arrays:]]
    driver = DRIVER.format(
        parameters=", ".join(pointers[:arrays] + values),
        shifted=", ".join(f"{x} + at" if n < arrays else f"&{x}" for n, x in enumerate(names)),
        arguments=", ".join(
            f"own[{n} * jobs]" if n < arrays else f"*({kind} *)task->arrays[{n - arrays}]"
            for n, kind in enumerate(types)
        ),
        prefetches="".join(
            f"        __builtin_prefetch((void *)((u64)&{names[n]}[at] + {AHEAD_BYTES}));\n"
            for n in sorted(code.reads)
        ),
        lanes=out.lanes,
        scalars=len(code.scalars),
        piece=PIECE,
        grain=GRAIN,
        run=RUN,
    )
    opening = Line(f"INLINE void update(i64 count, {', '.join(pointers)}) {{")
    return Source([opening, *out.lines, Line("}")], driver.split("\n"), [])


@lru_cache(maxsize=64)
def runner(code: Code, compiler: tuple[str, ...]) -> Runner:
    """A kernel's code, compiled. The ``compiler`` is only there to be part of the key."""
    if odd := [slot for slot in code.slots if slot.dtype.kind not in "biuf"]:
        raise ValueError(f"the C back end has no {odd[0].dtype}, which {odd[0].name} is")
    if any(not slot.dtype.isnative for slot in code.slots):
        raise ValueError("the C back end takes arrays in this machine's byte order; use astype")
    return Runner(generate(code, Options(native_lanes())).text)


def flattened(job: Job, afterwards: list[Copy]) -> Sequence[Array]:
    """A job's arrays, each in one piece and in one order. A copy that changes is copied back."""
    if all(map(IS_PLAIN, job.arrays)):
        return job.arrays
    code, arrays = job.kernel.code, in_memory_order(job.arrays)
    for n in code.used:
        if not (arrays[n].flags.c_contiguous and arrays[n].flags.aligned):
            view, arrays[n] = arrays[n], arrays[n].copy()
            afterwards += [(view, arrays[n])] * (n in code.writes)
    return arrays


def joined(rows: Sequence[Sequence[Array]]) -> list[Array]:
    """The first array of every job, then the second, and so on."""
    return [*chain(*zip(*rows, strict=True))]


def preparer(threads: int | None) -> Callable[[Batches], Launch]:
    """:func:`prepare_jobs` for arrays whose shapes and dtypes are known to be right."""
    compiled, most = lru_cache(partial(runner, compiler=command())), threads_for(threads)

    def prepare(kernels: Batches) -> Launch:
        calls = []
        afterwards: list[Copy] = []
        for kernel, arrays in kernels.items():
            if not all(map(IS_PLAIN, arrays)):
                arrays = joined([flattened(job, afterwards) for job in jobs_in({kernel: arrays})])
            jobs = len(arrays) // len(kernel.code.arrays)
            sizes = [jobs, *map(SIZE, arrays[:jobs])]
            calls.append((compiled(kernel.code), (*kernel.scalars, *arrays), sizes))

        def run() -> None:
            for function, arrays, sizes in calls:
                function(arrays, sizes, most)
            for view, changed in afterwards:
                np.copyto(view, changed)

        return run, len(calls)

    return prepare


def prepare_jobs(jobs: Sequence[Job], threads: int | None = None) -> Launch:
    """Compile what the jobs need. Gives a function that runs them, and its number of calls to C.

    Nothing is written until it is called. No job may write to memory that another one uses.
    """
    kernels: dict[Kernel, list[Sequence[Array]]] = {}
    for kernel, arrays in jobs:
        code, shape = kernel.code, arrays[0].shape
        for n, (array, (name, dtype)) in enumerate(zip(arrays, code.arrays, strict=True)):
            if (array.shape != shape or array.dtype != dtype) and n in code.used:
                raise ValueError(  # C would run off the end of it
                    f"{name} is {array.dtype} of shape {array.shape}; "
                    f"it must be {dtype} of shape {shape}"
                )
            if n in code.writes and not array.flags.writeable:
                raise ValueError(f"{name} is read-only; a step updates it in place")
        kernels.setdefault(kernel, []).append(arrays)
    return preparer(threads)({kernel: joined(rows) for kernel, rows in kernels.items()})
