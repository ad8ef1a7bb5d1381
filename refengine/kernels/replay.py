"""Trace a function over and over, at little cost while it keeps doing the same to its arrays.

The function must run every time: it may branch on a step count, or read a global. But nothing
need be recorded or compiled again. Its stand-ins only check each operation against the last
recording, and put the new scalars in that kernel's holes.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from refengine.kernels.code import Code
from refengine.kernels.kernel import Kernel, finish, record
from refengine.kernels.tracer import REFUSAL, Array, DType, Node, NotFusable, Tracer, copy, where

#: A function, where on the tape its operands are, and the stand-in for its result.
Call = tuple[Any, tuple[int, ...], "Echo"]
END: Any = (None, (), None)
PLACE = attrgetter("tape", "position")
STRAYED = "it left the path that was recorded"


def operator(ufunc: np.ufunc, side: int) -> Callable[..., Any]:
    """:meth:`Replay.apply` written out for ``x * y``, or with ``side`` 1 for ``y * x``."""

    def method(x: "Echo", y: Any) -> "Echo":
        tape = x.tape
        function, places, result = next(tape.calls, END)
        if function is not ufunc or places[side] != x.position:
            raise NotFusable(STRAYED)
        other = places[1 - side]
        if type(y) is float and other in tape.holes:
            tape.holes[other][()] = y
        elif not (type(y) is Echo and y.position == other and y.tape is tape):
            tape.match(other, y)
        return result  # type: ignore[no-any-return]

    return method


class Echo(Tracer):
    """A tracer on a :class:`Replay`."""

    __slots__ = ()
    tape: Any

    __add__, __radd__ = operator(np.add, 0), operator(np.add, 1)
    __sub__, __rsub__ = operator(np.subtract, 0), operator(np.subtract, 1)
    __mul__, __rmul__ = operator(np.multiply, 0), operator(np.multiply, 1)
    __truediv__, __rtruediv__ = operator(np.divide, 0), operator(np.divide, 1)


class Replay:
    """Takes the place of a tape, for a function that is expected to repeat its recording."""

    def __init__(self, nodes: Sequence[Node], results: list[int], kernel: Kernel) -> None:
        self.kernel, self.script = kernel, list[Call]()
        self.results = [(self, position) for position in results]
        self.calls: Iterator[Call] = iter(())
        self.holes: dict[int, Array] = {}
        self.inputs: list[Echo] = []
        scalars, numbers = iter(kernel.scalars), {}
        for position, (function, places, dtype) in enumerate(nodes):
            if function == "scalar":
                numbers[position] = next(scalars)
                continue
            result = Echo(self, position, dtype)  # type: ignore[arg-type]
            if function == "input":
                self.inputs.append(result)
                continue
            self.script.append((function, places, result))
            # Any Python number takes the dtype of floats that it meets. In other holes, an int in
            # place of a float would change the recording, so those are never filled.
            floats = [nodes[n][2] for n in places if n not in numbers and nodes[n][2].kind == "f"]
            self.holes |= {n: numbers[n] for n in places if n in numbers and nodes[n][2] in floats}

    def match(self, place: int, operand: Any) -> None:
        """Refuse an operand that is not the one recorded. A number may have a new value."""
        if type(operand) is Echo:
            if operand.position == place and operand.tape is self:
                return
        elif type(operand) in (float, int) and place in self.holes:
            self.holes[place][()] = operand
            return
        raise NotFusable(STRAYED)

    def apply(self, function: Any, *operands: Any) -> Echo:
        """The result of the next call, if this is that call."""
        expected, places, result = next(self.calls, END)
        if function is not expected:
            raise NotFusable(STRAYED)
        for n, operand in enumerate(operands):
            self.match(places[n], operand)
        return result

    def where(self, *operands: Any) -> Echo:
        """As :meth:`Tape.where`."""
        return self.apply(where, *operands)

    def cast(self, operand: Any, dtype: DTypeLike) -> Echo:
        """As :meth:`Tape.cast`."""
        if (result := self.apply(copy, operand)).dtype != dtype:
            raise NotFusable(STRAYED)
        return result

    def repeats(self, function: Callable[..., Sequence[Any]]) -> bool:
        """Run the function. If it does just what was recorded, ``kernel`` is now its kernel."""
        self.calls = iter(self.script)
        try:
            results = [*map(PLACE, function(*self.inputs))]
        except Exception:  # a real trace will say why
            return False
        return results == self.results and next(self.calls, None) is None


class WaryReplay(Replay):
    """For a function that may work in place, catch a refusal, or keep an array for later."""

    def __init__(self, nodes: Sequence[Node], results: list[int], kernel: Kernel) -> None:
        super().__init__(nodes, results, kernel)
        echoes = [*self.inputs, *(call[-1] for call in self.script)]
        self.homes = [(x, x.position) for x in echoes]
        self.ours, self.holders = [self, *echoes], 0

    def repeats(self, function: Callable[..., Sequence[Any]]) -> bool:
        for x, position in self.homes:
            x.position = position  # ``+=`` may have moved it last time
        self.holders = self.holders or sum(map(sys.getrefcount, self.ours))
        REFUSAL.set(None)
        repeated = super().repeats(function) and not REFUSAL.get()
        # An echo that the function has kept would pass for an array of the next step.
        return repeated and sum(map(sys.getrefcount, self.ours)) == self.holders


class Retracer:
    """:func:`fuse` for a function that is traced at every step. Each kernel lasts until the next.

    >>> retrace = Retracer({"x": np.dtype("float32")}, ["x"])
    >>> kernels = [retrace(lambda x: [rate * x]) for rate in (1, 2, 3)]
    >>> print(kernels[2])
    multiply(c0, x, out=x)  # c0 = 3
    >>> kernels[2] is kernels[1]
    True
    """

    def __init__(
        self, inputs: Mapping[str, DType], outputs: Sequence[str], kind: type[Replay] = WaryReplay
    ) -> None:
        self.inputs, self.outputs, self.kind = inputs, outputs, kind
        self.last: Code | None = None
        self.replay: Replay | None = None
        self.futile: set[Code] = set()  # what was repeated, in a way that a replay cannot follow

    def __call__(self, function: Callable[..., Sequence[Any]]) -> Kernel:
        if self.replay and self.replay.repeats(function):
            return self.replay.kernel
        tape, results = record(function, self.inputs)
        nodes = tape.nodes[:]
        kernel = finish(tape, results, self.inputs, self.outputs)
        if self.replay and self.replay.kernel.code is kernel.code:
            self.futile.add(kernel.code)
            self.replay = None
        elif kernel.code is self.last and kernel.code not in self.futile:
            self.replay = self.kind(nodes, [getattr(x, "position", -1) for x in results], kernel)
        self.last = kernel.code
        return kernel
