"""Check a step's arrays and sort them into batches: once, and again only if something changes."""

from collections.abc import Mapping, Sequence
from itertools import chain
from operator import attrgetter, is_, itemgetter
from typing import Any

import numpy as np

from refengine.kernels.tracer import Array
from refengine.optim.arrays import State
from refengine.optim.batch import Batch, Traced, numbers
from refengine.optim.binding import Binding
from refengine.optim.footprint import Footprint
from refengine.optim.rule import Rule, RuleFunction

Groups = Sequence[dict[str, Any]]
#: A batch, its rule with the hyperparameters bound, and the trace of that or why there is none.
Work = tuple[Batch, RuleFunction, Traced | str]
#: All that can be changed about an array in place, and that the checks depend on.
LAYOUT = attrgetter("shape", "dtype", "flags.writeable")
PARAMS, END = itemgetter("params"), object()


def same(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    """Whether two lists hold the very same objects."""
    return len(ours) == len(theirs) and all(map(is_, ours, theirs))


def describe(grads: Sequence[Any]) -> list[Any]:
    """All that the checks on gradients depend on. One that is not yet an array gives False."""
    return [(g.shape, g.dtype) if type(g) is np.ndarray else g is None for g in grads]


class Batching:
    """The batches of the parameters that have gradients, and what they were made from.

    ``written`` is from :func:`written_arrays`. The ``last`` batching may know their footprint.
    """

    def __init__(
        self,
        rule: Rule,
        groups: Groups,
        states: Sequence[State],
        grads: Sequence[Array | None],
        written: Mapping[str, Array],
        last: "Batching | None" = None,
    ) -> None:
        self.written = [*written.values()]
        self.layouts: list[Any] = [*map(LAYOUT, self.written)]
        unmoved = last and same(self.written, last.written) and self.layouts == last.layouts
        self.footprint: Footprint = last.footprint if last and unmoved else Footprint.of(written)
        params = [(n, param) for n, group in enumerate(groups) for param in group["params"]]
        batches: dict[tuple[Any, ...], Batch] = {}
        for i, ((n, param), state, grad) in enumerate(zip(params, states, grads, strict=True)):
            if grad is not None:
                kept = [name for name in rule.arrays if name in state]
                key = (n, param.dtype, grad.dtype, numbers(rule, state), *kept)
                if key not in batches:
                    batches[key] = Batch(rule, n, param.dtype, grad.dtype)
                batches[key].add(i, param, state)
        self.batches, self.bindings = [*batches.values()], [Binding(rule) for _ in groups]
        self.grads = describe(grads)
        # These are the caller's own lists and dicts, so they show every later edit. END
        # keeps a parameter from passing unseen to the next group, or a longer list for a shorter.
        self.lists = [states, *map(PARAMS, groups)]
        self.parts = [*states, *map(dict.values, states)]
        for members in self.lists:
            self.parts += members, [END]
        self.contents = [*chain(*self.parts)]

    def holds(self, groups: Groups, states: Sequence[State], grads: Sequence[Any]) -> bool:
        """Whether nothing that was checked has been changed or replaced."""
        return (
            same([states, *map(PARAMS, groups)], self.lists)
            and all(map(is_, chain(*self.parts), self.contents))
            and [*map(LAYOUT, self.written)] == self.layouts
            and describe(grads) == self.grads
        )

    def trace(self, groups: Groups) -> list[Work]:
        """Run the rule for each batch, with its group's settings as they now are."""
        functions, work = [*map(Binding.to, self.bindings, groups)], []
        for batch in self.batches:
            function = functions[batch.group]
            work.append((batch, function, batch.trace(function)))
        return work

    def stepped(self) -> None:
        """Accept numbers that a step gave to whole batches. Entries that it added need checking."""
        if len(now := [*chain(*self.parts)]) == len(self.contents):
            self.contents = now
