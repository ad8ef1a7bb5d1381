"""An update rule, with the parameters, state and hyperparameters it runs on."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refengine.kernels import Kernel, NotFusable
from refengine.kernels.tracer import Array
from refengine.optim.arrays import State, as_list, check_param, checked_grads, written_arrays
from refengine.optim.batch import Batch
from refengine.optim.batching import Batching, same
from refengine.optim.binding import Binding
from refengine.optim.execution import Execution
from refengine.optim.footprint import Footprint
from refengine.optim.rule import RuleFunction, read_rule
from refengine.optim.snapshots import FORMAT_VERSION, read_snapshot
from refengine.optim.stats import Stats
from refengine.optim.stepping import estimate_step, take_step

Params = Iterable[Array] | Iterable[Mapping[str, Any]]


@dataclass
class Checked:
    """What has been checked, and need not be again while it stays the same."""

    written: Footprint | None = None  # the parameters' memory
    batching: Batching | None = None
    execution: tuple[Sequence[Any], Execution] = ((), Execution())  # after its options


class Optimizer:
    """Runs any update rule on numpy arrays, in place.

    ``params`` is a list of arrays, or of groups: dicts with ``"params"`` and any hyperparameters
    of their own. Other keys, such as a ``name``, are kept, unless they look like a slip.
    Between steps you may change the hyperparameters in ``param_groups``, and the attributes
    ``fused``, ``block`` (elements a block) and ``threads``; None lets the engine choose. None of
    those three changes a result by a single bit. ``backend="c"`` compiles the fused step, and
    has no use for ``block``. Its arithmetic and square roots round exactly as numpy's do.

    ``state`` is a list, with a dict of its own for each parameter. Between steps you may clear
    one, or give it other arrays like the parameter, so long as no two share memory.

    A rule must depend on its arguments alone, since it is also called to be traced. Besides its
    own hyperparameters it gets ``maximize``, ``weight_decay`` and ``decoupled_weight_decay``.

    >>> def signum(p, g, m, *, lr=0.1, beta=0.9):
    ...     m = beta * m + (1 - beta) * g
    ...     return p - lr * np.sign(m), m
    >>> p = np.zeros(2)
    >>> opt = Optimizer([p], signum, lr=0.5)
    >>> opt.step([np.array([3.0, -0.01])])
    >>> p, opt.stats.fused_steps
    (array([-0.5,  0.5]), 1)
    """

    def __init__(
        self,
        params: Params,
        rule: RuleFunction,
        *,
        fused: bool = True,
        block: int | None = None,
        threads: int | None = None,
        backend: str = "numpy",
        **hyperparameters: Any,
    ) -> None:
        read = read_rule(rule)
        self.fused, self.block, self.threads, self.backend = fused, block, threads, backend
        self._checked = Checked()
        self._execution()
        self.defaults = read.settings(hyperparameters)
        self.rule = replace(read, defaults=self.defaults)  # for a group that loses an entry
        self.param_groups: list[dict[str, Any]] = []
        self.state: list[State] = []
        self._owners: list[Array] = []  # the parameter that each entry of the state belongs to
        self.stats = Stats()
        items = as_list("params", params)
        if not items:
            raise ValueError("params is empty; give at least one array")
        grouped = all(isinstance(item, Mapping) for item in items)
        self._add_groups(items if grouped else [{"params": items}])

    @property
    def params(self) -> list[Array]:
        """Every parameter, group by group: the order that gradients are given in."""
        params: list[Array] = []
        for group in self.param_groups:
            params += group["params"]
        if not same(params, self._owners) or len(self.state) != len(params):
            raise ValueError(
                "the parameters in param_groups, or the entries of state, were added to, removed, "
                "replaced or reordered; use add_param_group, state[i].clear() or a new optimizer"
            )
        return params

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Add parameters, with any hyperparameters that differ from the defaults."""
        self._add_groups([group])

    def _add_groups(self, groups: Sequence[Mapping[str, Any]]) -> None:
        new = []
        for group in groups:
            if not isinstance(group, Mapping) or "params" not in group:
                raise ValueError("a group must be a dict with its arrays under 'params'")
            given = group["params"]
            params = [given] if isinstance(given, np.ndarray) else as_list("params", given)
            settings = self.rule.group_settings({**self.defaults, **group})
            new.append({"params": params, **settings, **self.rule.extras(group)})
        added = [param for group in new for param in group["params"]]
        written, self._checked.written = self._footprint(), None  # a refusal leaves it half made
        for i, param in enumerate(added, len(self._owners)):
            check_param(f"params[{i}]", param, self.rule)
            written.add(f"params[{i}]", param)
        self._checked.written = written
        self.param_groups += new
        self._owners += added
        self.state += [{} for _ in added]

    def _execution(self) -> Execution:
        options = (self.fused, self.block, self.threads, self.backend)
        if options != self._checked.execution[0]:
            self._checked.execution = options, Execution(*options)
        return self._checked.execution[1]

    def _footprint(self) -> Footprint:
        if self._checked.written is None:
            named = {f"params[{i}]": param for i, param in enumerate(self._owners)}
            self._checked.written = Footprint.of(named)
        return self._checked.written

    def _batching(self, grads: list[Any]) -> Batching:
        """The batches for these gradients, which are checked and made arrays where they stand."""
        groups, batching = self.param_groups, self._checked.batching
        if batching and batching.holds(groups, self.state, grads):
            return batching
        grads[:] = checked_grads(grads, self.params)
        if not (batching and batching.holds(groups, self.state, grads)):
            written = written_arrays("state", self.state, self._owners, self.rule)
            batching = Batching(self.rule, groups, self.state, grads, written, batching)
            self._checked.batching = batching
        return batching

    def step(self, grads: Iterable[Array | None]) -> None:
        """Update each parameter from its gradient. None skips it, step count and all.

        The step is whole or not taken: once writing has begun, Ctrl-C waits for its end.
        """
        batching = self._batching(arrays := as_list("grads", grads))
        work = batching.trace(self.param_groups)
        take_step(work, batching.footprint.apart(arrays), self._execution(), self.stats)
        # Numbers that were worked out from whole arrays may now differ within a batch.
        if not (self.rule.numbers and any(isinstance(traced, str) for _, _, traced in work)):
            batching.stepped()

    def estimate(self) -> Stats:
        """What the next step would add to ``stats``, given gradients like the parameters."""
        return estimate_step(
            self._batching(self.params).trace(self.param_groups), self._execution()
        )

    def kernel(self, index: int = 0) -> Kernel:
        """The kernel of one parameter's next step. Raises NotFusable if there is none."""
        batch = Batch.of(self.rule, self.params[index], self.state[index])
        groups = [group for group in self.param_groups for _ in group["params"]]
        traced = batch.trace(Binding(self.rule).to(groups[index]))
        if isinstance(traced, str):
            raise NotFusable(traced)
        return traced.kernel

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of the state and hyperparameters, which later steps leave alone."""
        positions = iter(range(len(self.params)))
        groups = [
            group
            | self.rule.group_settings(group)
            | {"params": [next(positions) for _ in group["params"]]}
            for group in self.param_groups
        ]
        snapshot = {"state": dict(enumerate(self.state)), "param_groups": groups}
        snapshot["entries"] = [sorted(state) for state in self.state]  # so that a loss shows
        return {"version": FORMAT_VERSION, "rule": self.rule.name, **copy.deepcopy(snapshot)}

    def load_state_dict(self, snapshot: Mapping[str, Any]) -> None:
        """Resume from a copy of a snapshot. It may have been through JSON, arrays as lists."""
        _ = self.params  # refuses groups that were edited by hand
        rule = read_rule(self.rule.function)  # a snapshot knows nothing of our defaults
        settings, self.state = read_snapshot(snapshot, rule, self.param_groups)
        for group, values in zip(self.param_groups, settings, strict=True):
            group.update(values)

    def __getstate__(self) -> dict[str, Any]:
        # A copy's arrays live at other addresses, so it must find its own footprint.
        return vars(self) | {"rule": self.rule.function, "_checked": None}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        rule = replace(read_rule(fields["rule"]), defaults=fields["defaults"])
        vars(self).update({"backend": "numpy"} | fields, rule=rule, _checked=Checked())

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.defaults.items())
        return f"{type(self).__name__}({settings}, fused={self.fused})"
