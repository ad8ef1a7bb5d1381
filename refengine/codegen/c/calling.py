"""A compiled program as a Python function: check the arrays, make the outputs, call C once."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np

from refengine.codegen.c.compiler import NO_VECTORS, native_lanes
from refengine.codegen.c.memory import maker
from refengine.codegen.c.options import Options
from refengine.codegen.c.program import Source, generate, results
from refengine.codegen.c.remembering import remembered
from refengine.codegen.c.runtime import Runner, threads_for
from refengine.graph.shapes import Dim, as_dims
from refengine.symbolic import Variable
from refengine.tiles import Program
from refengine.tiles.arguments import describe
from refengine.tiles.binding import bind, check_apart
from refengine.tiles.builder import whole
from refengine.tiles.dram import Dram, concrete
from refengine.tiles.jitting import MOST_PROGRAMS, Jitted
from refengine.tiles.machine import collect
from refengine.tiles.statements import Array, Buffer, Sizes
from refengine.views import View

#: How many different calls a program remembers having checked.
MOST_CALLS = 256
#: For each axis of an array: a stride of 0 or 1, ``"next"`` if it steps over the whole of the
#: next axis, or ``"any"``. Only this pattern is compiled in, and any other stride is an argument.
Pattern = tuple[int | str, ...]


class Checked(NamedTuple):
    """All that follows from the shapes, strides and dtypes of a call."""

    source: Callable[[], Source]
    runner: Runner
    sizes: Sizes
    numbers: list[int]
    results: list[Callable[[], Array]]


def pattern(array: Array) -> Pattern:
    """How an array lies, leaving out the numbers that might change with its shape."""
    codes: list[int | str] = []
    expected = array.itemsize
    for size, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        plain = stride == expected or size == 1 or not array.size
        codes.insert(0, "next" if plain else {0: 0, array.itemsize: 1}.get(stride, "any"))
        expected = (expected if plain else stride) * size
    return tuple(codes)


def layout(buffer: Buffer, codes: Pattern) -> tuple[View, list[Variable]]:
    """A view with this pattern, counted from the array's first cell, and its unknown strides."""
    strides: list[Dim] = []
    unknown: list[Variable] = []
    expected: Dim = 1
    for n, (size, code) in reversed(list(enumerate(zip(buffer.shape, codes, strict=True)))):
        if code == "any":
            unknown.insert(0, Variable(f"_{buffer.label}_stride{n}", -(2**48), 2**48))
        stride = code if isinstance(code, int) else unknown[0] if code == "any" else expected
        strides.insert(0, 0 if size == 1 else stride)
        expected = stride * size
    return View(buffer.shape, as_dims(strides, "strides"), 0, None), unknown


def signature(value: Any) -> Any:
    """All that the checks of an argument depend on, or else something equal to nothing."""
    if type(value) is np.ndarray:
        return value.shape, value.strides, value.dtype, value.flags.num
    return value if type(value) is int else object()


class Compiled:
    """A program in machine code. Call it as :meth:`tiles.Machine.run`, without the program."""

    def __init__(self, program: Program, options: Options) -> None:
        self.program, self.options = (
            program,
            replace(options, lanes=options.lanes or native_lanes()),
        )
        self.threads = threads_for(options.threads)
        self.variants: dict[tuple[Pattern, ...], tuple[Callable[[], Source], Runner]] = {}
        self.calls: dict[Any, Checked] = {}
        self.names = [buffer.name for buffer in program.inputs]
        self.buffers = [*program.inputs, *results(program)]
        outputs = list(program.outputs.values())
        reshaped = [x for x in outputs if all(op == "reshape" for op, _ in x.movements)]
        self.direct = [x.buffer for x in reshaped] == results(program)
        self.direct &= len(outputs) == len(results(program))
        # Outputs that only reshape their buffers are made in their own shapes to begin with.
        made = outputs if self.direct else map(whole, results(program))
        self.results = [(x.shape, x.buffer.dtype) for x in made]

    def ready(self) -> "Compiled":
        """Compile now, for row-major arrays, and not at the first call."""
        self.variant(tuple(("next",) * len(buffer.shape) for buffer in self.program.inputs))
        return self

    def variant(self, patterns: tuple[Pattern, ...]) -> tuple[Callable[[], Source], Runner]:
        """The code for inputs that lie in these ways."""
        if patterns not in self.variants:
            pairs = zip(self.program.inputs, patterns, strict=True)
            strided = {b: layout(b, codes) for b, codes in pairs if set(codes) - {"next"}}
            views = {buffer: view for buffer, (view, _) in strided.items()}
            strides = [stride for _, unknown in strided.values() for stride in unknown]
            program, options = self.program, replace(self.options, threads=None)
            source = cache(partial(generate, program, options, views, strides))
            bare = replace(program, graph=None, schedule=None)
            text = remembered((bare, options, patterns), lambda: source().text)
            flags = NO_VECTORS if self.options.lanes == 1 else ()
            self.variants[patterns] = source, Runner(text, flags)
        return self.variants[patterns]

    def check(self, given: Mapping[str, Any]) -> tuple[list[Array], Checked]:
        """Check a call as the machine does, and compile for it if need be."""
        bound, sizes = bind(self.program, given)
        arrays = [bound[buffer] for buffer in self.program.inputs]
        patterns = tuple(map(pattern, arrays))
        numbers = [sizes[name] for name in self.program.variables]
        for array, codes in zip(arrays, patterns, strict=True):
            steps = zip(array.strides, codes, strict=True)
            numbers += [stride // array.itemsize for stride, code in steps if code == "any"]
        made = [maker(concrete(shape, sizes), dtype) for shape, dtype in self.results]
        return arrays, Checked(*self.variant(patterns), sizes, numbers, made)

    def __call__(self, /, **given: Any) -> Any:
        if call := self.checked(given):
            return self.run(call, [given[name] for name in self.names])
        arrays, call = self.check(given)
        if len(self.calls) >= MOST_CALLS:
            self.calls.clear()
        if all(map(is_as_given, arrays, map(given.get, self.names))):
            self.calls[*given, *map(signature, given.values())] = call
        return self.run(call, arrays)

    def checked(self, given: Mapping[str, Any]) -> Checked | None:
        """What an earlier call with arguments like these found out."""
        return self.calls.get((*given, *map(signature, given.values())))

    def run(self, call: Checked, arrays: list[Array]) -> Any:
        """Call C, on arrays like those that were checked."""
        if self.program.written:
            check_apart(self.program, dict(zip(self.buffers, arrays, strict=False)))
        outputs = [make() for make in call.results]
        if fault := call.runner((*arrays, *outputs), call.numbers, self.threads):
            launch, array, index, count = fault
            name = call.source().launched[launch][array].name
            raise IndexError(f"indices into {name} must be from 0 to {count - 1}, got {index}")
        if not self.direct:
            dram = Dram(dict(zip(self.buffers, arrays + outputs, strict=True)), call.sizes)
            outputs = list(collect(self.program, dram).values())
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.program, self.options)


class CompiledFunction(Jitted):
    """A function made by ``codegen.jit``. Small arrays take less time to work on than to look at.

    So a call with nothing but arrays, which lie as they did in an earlier one, goes straight to C.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.again: dict[Any, tuple[Any, Checked, list[int]]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        key = tuple(map(signature, args))
        if not kwargs and (known := self.again.get(key)):
            lowered, call, places = known
            return lowered.returned(lowered.run.run(call, [args[n] for n in places]))
        result = super().__call__(*args, **kwargs)
        if not kwargs and all(type(x) is np.ndarray for x in args):
            lowered = self.lowered(describe(args, []), describe(kwargs, []))
            if len(self.again) >= MOST_PROGRAMS:
                self.again.clear()
            run = cast(Compiled, lowered.run)
            if found := run.checked({name: args[n] for n, name in lowered.used}):
                self.again[key] = lowered, found, [*map(lowered.names.index, run.names)]
        return result


def is_as_given(array: Array, given: Any) -> bool:
    """Whether checking an argument left it where it was, so that next time it needs no copy."""
    return type(given) is np.ndarray and (not array.size or np.may_share_memory(array, given))
