"""Running an algorithm tree on numpy arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refengine.optim.arrays import as_list, checked_grads
from refengine.optim.footprint import Footprint
from refengine.pseudocode.limits import MAX_ELEMENTS, MAX_RUN_STEPS, SMALL, LimitError
from refengine.pseudocode.operations import check_size, evaluate
from refengine.pseudocode.reading.program import NO_DEFAULT, Program
from refengine.pseudocode.reading.reader import PLUMBING, SOME_GRADIENT
from refengine.pseudocode.terms import Expr, Var
from refengine.pseudocode.tree import Assign, Block, If, Loop, Remark, Statement
from refengine.pseudocode.walks import reads

Values = dict[Var, Any]


class RunError(ValueError):
    """A run reached a line that it cannot carry out. The message gives the line."""


@dataclass
class _Run:
    """The variables during one step: those all parameters share, and each parameter's own."""

    shared: Values
    own: list[Values]
    largest: int  # elements in the largest parameter
    steps_left: int

    def execute(self, block: Block, own: Values) -> None:
        """Carry out statements, for the parameter whose variables are ``own``."""
        for statement in block:
            self.steps_left -= 1
            if self.steps_left < 0:
                limit = f"the limit of {MAX_RUN_STEPS:,} statements for each parameter"
                raise LimitError(f"{_where(statement)}: one step runs more than {limit}")
            match statement:
                case Assign(target, value):
                    scope = own if target.per_parameter else self.shared
                    scope[target] = self.value(value, own, statement)
                case If(test, then, otherwise):
                    holds = self.value(test, own, statement, bool)
                    self.execute(then if holds else otherwise, own)
                case Loop("groups", body):
                    self.execute(body, own)
                case Loop("parameters" | "gradients" as over, body, _, (_, grad)):
                    for each in self.own:
                        if over == "parameters" or each.get(grad) is not None:
                            self.execute(body, each)
                case Loop("range", body, _, (counter,), count):
                    for turn in range(self.value(count, own, statement, int)):
                        (own if counter.per_parameter else self.shared)[counter] = turn
                        self.execute(body, own)
                case Remark(kind, text, reason=reason) if kind != "note":
                    what = f"{text} ({reason})" if reason else text.replace("{}", "it")
                    raise RunError(f"{_where(statement)}: {_WHY[kind]}: {what}")

    def charge(self, size: int) -> None:
        """Count work on an array much larger than any parameter as several statements."""
        check_size(size, max(MAX_ELEMENTS, self.largest))
        self.steps_left -= size // max(SMALL, 2 * self.largest)

    def value(self, expr: Expr, own: Values, statement: Statement, convert: Any = None) -> Any:
        try:
            result = evaluate(expr, self.shared | own, self.charge)
            return convert(result) if convert else result
        except LimitError as error:
            raise LimitError(f"{_where(statement)}: {error}") from None
        except (TypeError, ValueError, IndexError, ArithmeticError) as error:
            raise RunError(f"{_where(statement)}: this line cannot be computed: {error}") from None


_WHY = {
    "verbatim": "the run reached a statement that was not translated",
    "action": "only PyTorch can do this",
    "failure": "the source raises an error",
}


def _where(statement: Statement) -> str:
    spans = statement.spans
    return f"{spans[-1].file}, line {spans[-1].first}" if spans else "in the algorithm"


def _plain(name: str, value: Any) -> Any:
    """A hyperparameter as plain data, so that no method of the caller's object is ever run."""
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_plain(name, item) for item in value)
    if type(value) in (bool, int, float, str, type(None)):
        return value
    if isinstance(value, Real | np.bool_):
        return float(value)
    raise ValueError(f"{name} is {value!r}; it must be a number, a string, None or a tuple of them")


def _settings(program: Program, given: Mapping[str, Any]) -> Values:
    """The value of each option, from the caller, the assumptions and the source's defaults."""
    options = [var for var in program.variables if var.role == "option"]
    given = {name: _plain(name, value) for name, value in given.items()}
    for name, value in given.items():
        if name not in program.options:
            accepted = ", ".join(program.options) or "none"
            raise ValueError(f"{program.name} has no hyperparameter {name!r}; it has {accepted}")
        assumed = _plain(name, program.assumed.get(name, value))
        if value != assumed and not (name in PLUMBING and not value and not assumed):
            raise ValueError(
                f"{name} is {value!r}, but the algorithm was read assuming {name} = {assumed!r}; "
                f"describe it again with assume={{{name!r}: {value!r}}}"
            )
    chosen, used = program.defaults | program.assumed | given, set(reads(*program.body))
    values: Values = {}
    for var in options:
        name, _, index = var.key.partition("[")
        value = chosen.get(name, ValueError(NO_DEFAULT.format(name)))
        if isinstance(value, ValueError):  # A group's own entry is missed only where it is read.
            if name in program.defaults and var in used:
                raise value
        elif index:
            count = sum(other.key.startswith(f"{name}[") for other in options)
            if not isinstance(value, tuple | list) or len(value) != count:
                raise ValueError(f"{name} is {value!r}; it must hold {count} values")
            value = value[int(index[:-1])]
        values[var] = value
    return values


class Interpreter:
    """An optimizer that runs the printed algorithm. Get one from :meth:`Algorithm.optimizer`.

    It updates ``params`` in place, and never changes a gradient. A step that fails changes nothing.
    """

    def __init__(
        self, program: Program, params: Iterable[NDArray[Any]], hyperparameters: Mapping[str, Any]
    ) -> None:
        steps = program.body[-1] if program.body else None
        if not isinstance(steps, Loop) or steps.over != "steps":
            raise ValueError("only a class with a step method can be run as an optimizer")
        self.params = as_list("params", params)
        for i, param in enumerate(self.params):
            is_floats = isinstance(param, np.ndarray) and param.dtype.kind == "f"
            if not is_floats or not param.flags.writeable:
                raise ValueError(f"params[{i}] is {param!r}, and not a writeable array of floats")
        if len({id(param) for param in self.params}) < len(self.params) or not self.params:
            raise ValueError("params must hold at least one array, and none of them twice")
        Footprint.of({f"params[{i}]": param for i, param in enumerate(self.params)})  # no overlaps
        self.statements_run = 0
        self._step, self._needs_gradient = steps.body, SOME_GRADIENT in program.premises
        roles = {var.role: var for var in program.variables}
        self._given = roles.get("parameter", Var("param")), roles.get("gradient", Var("grad"))
        self._shared = _settings(program, hyperparameters)
        self._own: list[Values] = [{} for _ in self.params]
        self._run(program.body[:-1], [None] * len(self.params))

    @property
    def state(self) -> list[dict[str, Any]]:
        """A copy of each parameter's state, under the source's own keys."""
        kept = ([(v, x) for v, x in own.items() if v.role == "state"] for own in self._own)
        return [{var.key: np.array(x) for var, x in each if x is not None} for each in kept]

    def step(self, grads: Sequence[ArrayLike | None]) -> None:
        """Take one step, given a gradient (or None) for each parameter."""
        pairs = zip(checked_grads(grads, self.params), self.params, strict=True)
        arrays = [None if grad is None else grad.astype(param.dtype) for grad, param in pairs]
        if self._needs_gradient and all(array is None for array in arrays):
            raise ValueError(f"grads are all None, but this was read assuming {SOME_GRADIENT}")
        self._run(self._step, arrays)

    def _run(self, block: Block, grads: Sequence[NDArray[Any] | None]) -> None:
        theta, gradient = self._given
        own = [
            values | {theta: param.copy(), gradient: grad}
            for values, param, grad in zip(self._own, self.params, grads, strict=True)
        ]
        largest, allowed = max(param.size for param in self.params), MAX_RUN_STEPS * len(own)
        run = _Run(dict(self._shared), own, largest, allowed)
        with np.errstate(all="ignore"):  # PyTorch, too, lets a diverging run overflow quietly.
            run.execute(block, {})
            results = [np.asarray(values.pop(theta)) for values in own]
            for result, param in zip(results, self.params, strict=True):
                if result.shape != param.shape or result.dtype.kind not in "fiub":
                    raise RunError(f"a parameter of shape {param.shape} became {result!r}")
            for result, param, values in zip(results, self.params, own, strict=True):
                param[...] = result
                del values[gradient]
        self._shared, self._own = run.shared, own
        self.statements_run += allowed - run.steps_left
