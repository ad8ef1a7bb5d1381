"""What a reader calls: print a program's C, or compile it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from refengine.codegen.c import elementwise
from refengine.codegen.c.calling import Compiled, CompiledFunction
from refengine.codegen.c.options import Options
from refengine.codegen.c.program import Source, generate
from refengine.codegen.c.tiling import C_DEFAULTS
from refengine.codegen.source import Line
from refengine.kernels import Kernel
from refengine.tiles import Jitted, Program

FASTEST = Options()


def source(program: Program | Kernel, options: Options) -> Source:
    """The C for a program, or for an elementwise kernel."""
    if isinstance(program, Kernel):
        return elementwise.generate(program.code, options)
    return generate(checked(program), options)


def checked(program: Any) -> Program:
    """Refuse anything but a program."""
    if not isinstance(program, Program):
        raise TypeError(
            f"program must come from tiles.lower or a kernel's, got {type(program).__name__}"
        )
    return program


def to_c(program: Program | Kernel, options: Options = FASTEST) -> str:
    """A C file for a program on row-major arrays, or for an optimizer's ``kernel()``.

    It needs no compiler. The file holds helpers, then a function for each scan, and then ``run``.
    """
    return source(program, options).text


def c_lines(program: Program | Kernel, options: Options = FASTEST) -> list[Line]:
    """Only the scans' functions from :func:`to_c`, each line with the statement that it is for.

    >>> from refengine import graph, tiles
    >>> program = tiles.lower(graph.tensor("x", (3, 2)).T + 1)
    >>> for line in c_lines(program, Options(lanes=1)):
    ...     print(line.text)
    static void elementwise_scan(Task *task) {
        const f32 *x = task->arrays[0];
        f32 *out = task->arrays[1];
        for (i64 row = 0; row < 2; row++) {
            for (i64 col = 0; col < 3; col++) {
                f32 x_v = x[row + 2 * col];
                f32 out_tile = x_v + 1.0f;
                out[3 * row + col] = out_tile;
            }
        }
    }
    """
    return source(program, options).functions


def build(program: Program, options: Options = FASTEST) -> Compiled:
    """A program as a function of its named arrays, which gives what ``Run.output`` gives.

    It is compiled when it is first called, and again only for arrays that lie in another way,
    such as transposed. Lower with ``defaults=C_DEFAULTS`` for tiles that suit it.
    """
    return Compiled(checked(program), options)


def jit(function: Callable[..., Any], options: Options = FASTEST, **lowering: Any) -> Jitted:
    """As :func:`tiles.jit`, but compiled. Other keywords go to :func:`tiles.lower`."""
    if misplaced := sorted(lowering.keys() & vars(FASTEST).keys() - {"fuse"}):  # both have fuse
        raise TypeError(f"pass {misplaced[0]} as codegen.Options({misplaced[0]}=...)")
    lowering = {"defaults": C_DEFAULTS, **lowering}
    return CompiledFunction(function, partial(build, options=options), **lowering)
