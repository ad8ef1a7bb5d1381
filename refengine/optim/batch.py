"""The next step of like parameters, worked out as a kernel or as values. Nothing here writes."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from refengine.kernels import Kernel, NotFusable
from refengine.kernels.replay import Replay, Retracer, WaryReplay
from refengine.kernels.tracer import Array, DType, Tracer
from refengine.optim import rules
from refengine.optim.arrays import State, new_state, working_dtype
from refengine.optim.rule import Rule, RuleFunction


class Traced(NamedTuple):
    """A step's kernel, with the state that is numbers as it will be afterwards."""

    kernel: Kernel
    numbers: State


class Whole(str):
    """The reason that a rule has no kernel, when it is that the rule needs whole arrays."""


#: What is left to write besides any kernel: (target, value) pairs, some states, and new entries.
Change = tuple[Sequence[tuple[Array, Array]], Sequence[State], State]


def numbers(rule: Rule, state: State) -> tuple[Any, ...]:
    """The next step's count, the ``t`` that the rule sees, and the state that is not arrays."""
    step = int(state.get("step", 0)) + 1
    # SGD's ``t == 1`` starts its buffer, and a run may begin with no momentum and no buffer.
    t = 1 if rule.function is rules.sgd and "b" not in state else step
    firsts = rule.numbers
    return (step, t, *map(state.get, firsts, firsts.values())) if firsts else (step, t)


class Batch:
    """Parameters with the same group, dtypes and :func:`numbers`. One trace serves them all.

    ``places`` says where each is among all the parameters, and so among the gradients. A
    ``function`` is the rule bound to the group's hyperparameters.
    """

    def __init__(self, rule: Rule, group: int, param: DType, grad: DType) -> None:
        self.rule, self.group, self.dtype = rule, group, working_dtype(param)
        p, g = rule.arguments[:2]
        self.inputs = {p: param, g: grad} | dict.fromkeys(rule.arrays, self.dtype)
        replay = Replay if rule.built_in else WaryReplay
        self.fuse = Retracer(self.inputs, (p, *rule.arrays), replay)
        self.places: list[int] = []
        self.params: list[Array] = []
        self.states: list[State] = []
        self.kept: dict[str, list[Array]] = {}  # the arrays of state that they have so far
        self.elements = 0

    @staticmethod
    def of(rule: Rule, param: Array, state: State) -> "Batch":
        """One parameter, whose gradient is like it."""
        batch = Batch(rule, 0, param.dtype, param.dtype)
        batch.add(0, param, state)
        return batch

    def add(self, place: int, param: Array, state: State) -> None:
        """Take in one more parameter."""
        self.places.append(place)
        self.params.append(np.asarray(param))
        self.states.append(state)
        self.elements += param.size
        for name in self.rule.arrays:
            if name in state:
                self.kept.setdefault(name, []).append(np.asarray(state[name]))

    def call(
        self, function: RuleFunction, before: State, after: State, p: Any, g: Any, *arrays: Any
    ) -> Sequence[Any]:
        """Apply the rule to arrays or tracers, and give the new ones. Numbers go in ``after``."""
        after["step"], t, *old = numbers(self.rule, before)
        if not p.dtype is g.dtype is self.dtype:
            p, g = p.astype(self.dtype, copy=False), g.astype(self.dtype, copy=False)
        results: list[Any] = [*function(t, p, g, *arrays, *old)]
        for name in self.rule.numbers:
            value = results.pop(1 + len(arrays))
            if isinstance(value, Tracer) or np.ndim(value):
                raise ValueError(f"{name} has a default, so it must stay a number; remove it")
            after[name] = np.asarray(value).item()
        return results

    def trace(self, function: RuleFunction) -> Traced | str:
        """Run the rule's scalar work and record its array work, or say why that failed."""
        after: State = {}
        array_work = partial(self.call, function, self.states[0], after)
        try:
            return Traced(self.fuse(array_work), after)
        except NotFusable as reason:
            return Whole(f"{self.rule.name} cannot be fused: {reason}")
        except Exception as error:  # if the rule is at fault, the unfused step raises it again
            return f"{self.rule.name} cannot be traced: {type(error).__name__}: {error}"

    def arrays(self, traced: Traced, grads: Sequence[Any], changes: list[Change]) -> list[Array]:
        """The kernel's arrays: every parameter, every gradient, and so on through the state.

        What to add to the states goes in ``changes``. State that is never used is never made.
        """
        arrays = [*self.params, *map(grads.__getitem__, self.places)]
        changes.append(((), self.states, traced.numbers))
        for slot, name in enumerate(self.rule.arrays, 2):
            if name in self.kept:
                arrays += self.kept[name]
            elif slot in traced.kernel.code.used:
                arrays += (new := [new_state(p, self.rule, name) for p in self.params])
                changes += [((), [s], {name: x}) for s, x in zip(self.states, new, strict=True)]
            else:
                arrays += self.params  # they fill the slot, and are never touched through it
        return arrays

    def compute(self, function: RuleFunction, traced: Traced | str, n: int, g: Array) -> Change:
        """The unfused step of the ``n``th parameter, as plain numpy."""
        p = param = self.params[n]
        nothing = np.broadcast_to(np.zeros((), self.dtype), p.shape)
        old = [self.kept[name][n] if name in self.kept else nothing for name in self.rule.arrays]
        if not p.shape and not isinstance(traced, Whole):
            # With no axes ``g * 2`` is a scalar, which ``+=`` would replace and not change.
            p, g, *old = (array[None] for array in (p, g, *old))
        added: State = {}
        with np.errstate(all="ignore"):
            results = self.call(function, self.states[n], added, p, g, *old)
            new = [
                np.asarray(result).astype(array.dtype, casting="same_kind", copy=False)
                for result, array in zip(results, [p, *old], strict=True)
            ]
        for array in new:
            if np.broadcast_shapes(array.shape, p.shape) != p.shape:
                raise ValueError(
                    f"{self.rule.name} returned shape {array.shape}; it must fit {param.shape}"
                )
        copies = [(p, new[0])]
        for name, array, was in zip(self.rule.arrays, new[1:], old, strict=True):
            if array is not was:
                if name not in self.kept:
                    was = added[name] = new_state(param, self.rule, name)
                copies.append((was, array))
        return copies, [self.states[n]], added
