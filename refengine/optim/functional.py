"""A step with no optimizer object: the caller keeps the state."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from refengine.kernels.tracer import Array
from refengine.optim.arrays import State, as_list, check_state, checked_grads, written_arrays
from refengine.optim.batching import Batching, Work
from refengine.optim.execution import Execution
from refengine.optim.rule import RuleFunction, read_rule
from refengine.optim.stats import Stats
from refengine.optim.stepping import take_step


def checked_work(
    function: RuleFunction, params: Any, grads: Any, states: Any, hyperparameters: dict[str, Any]
) -> tuple[list[Work], list[Array | None]]:
    """Check arrays that no optimizer has seen, and trace the rule. Gives the gradients too."""
    rule = read_rule(function)
    bound = rule.bind(rule.settings(hyperparameters))
    params, states = as_list("params", params), as_list("states", states)
    written = written_arrays("states", states, params, rule)
    for i, (param, state) in enumerate(zip(params, states, strict=True)):
        check_state(f"states[{i}]", state, param, rule)
    grads = checked_grads(grads, params)
    batching = Batching(rule, [{"params": params}], states, grads, written)
    work = [(batch, bound, batch.trace(bound)) for batch in batching.batches]
    return work, batching.footprint.apart(grads)


def step(
    rule: RuleFunction,
    params: Iterable[Array],
    grads: Iterable[Array | None],
    states: Iterable[State],
    *,
    fused: bool = True,
    block: int | None = None,
    threads: int | None = None,
    backend: str = "numpy",
    **hyperparameters: Any,
) -> Stats:
    """Step the given arrays in place, with no optimizer object, and return the step's cost.

    ``states`` holds a dict for each parameter: empty at first, or with the number of steps taken
    so far under ``"step"`` and arrays of your own under the rule's names for them.

    >>> from refengine.optim import rules
    >>> p, state = np.zeros(1), {}
    >>> step(rules.sgd, [p], [np.ones(1)], [state], lr=0.5, momentum=0.9).fused_steps
    1
    >>> p, state
    (array([-0.5]), {'step': 1, 'b': array([1.])})
    """
    work, checked = checked_work(rule, params, grads, states, hyperparameters)
    take_step(work, checked, Execution(fused, block, threads, backend), stats := Stats())
    return stats


@dataclass(frozen=True)
class Fusability:
    """True if a step would be fused. Otherwise ``reason`` says why not."""

    reason: str | None = None

    def __bool__(self) -> bool:
        return self.reason is None


def can_fuse(
    rule: RuleFunction,
    params: Iterable[Array],
    grads: Iterable[Array | None] | None = None,
    **hyperparameters: Any,
) -> Fusability:
    """Whether a first step of this rule on these arrays would be fused. Nothing is changed.

    >>> from refengine.optim import rules
    >>> bool(can_fuse(rules.adam, [np.zeros((3, 4)).T[::-2]]))
    True
    >>> can_fuse(rules.muon, [np.zeros((3, 4))]).reason
    'muon cannot be fused: norm is not an elementwise operation'
    """
    read_rule(rule).settings(hyperparameters)  # a mistake here is not a fact about the arrays
    params = as_list("params", params)
    if grads is None:
        grads = [np.broadcast_to(np.zeros((), np.asarray(p).dtype), np.shape(p)) for p in params]
    try:
        work, _ = checked_work(rule, params, grads, [{} for _ in params], hyperparameters)
    except (TypeError, ValueError) as refusal:
        return Fusability(str(refusal))
    return Fusability(next((x for _, _, x in work if isinstance(x, str)), None))
