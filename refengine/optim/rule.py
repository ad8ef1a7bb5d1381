"""Read an update rule's signature, to learn its state and its hyperparameters."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import NoneType
from typing import Any

from refengine.optim import rules
from refengine.optim.hyperparameters import BUILT_IN, checked, near_miss

RuleFunction = Callable[..., Any]
REQUIRED = inspect.Parameter.empty
#: Options that every rule gets, unless it has its own of the same name.
SHARED = {"maximize": False, "weight_decay": 0, "decoupled_weight_decay": False}
FORM = "write it as rule(p, g, state..., *, hyperparameters...)"


@dataclass(frozen=True, eq=False)
class Rule:
    """A rule function, and what its signature says. Made by :func:`read_rule`."""

    function: RuleFunction
    name: str
    built_in: bool
    arguments: tuple[str, ...]  # the parameter, the gradient, then the state
    arrays: tuple[str, ...]  # the state that is an array
    numbers: dict[str, Any]  # the state that is a number, with its first value
    own: tuple[str, ...]  # the hyperparameters that the function takes
    defaults: dict[str, Any]  # those, and the shared options
    takes_t: bool

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every hyperparameter, checked: the given ones, and defaults for the rest."""
        for name in given:
            if name not in self.defaults:
                raise self._unknown(name)
        values = {**self.defaults, **given}
        for name, value in values.items():
            if value is REQUIRED:
                raise ValueError(f"{self.name} has no default for {name}; give it a value")
        return checked(values, self.built_in, {})

    def extras(self, group: Mapping[str, Any]) -> dict[str, Any]:
        """What a group holds for its owner, such as a ``name``. A likely slip is refused."""
        extras = {key: group[key] for key in group if key not in self.defaults and key != "params"}
        for key in extras:
            if key in BUILT_IN or near_miss(str(key), tuple(self.defaults)):
                raise self._unknown(key)
        return extras

    def group_settings(self, group: Mapping[str, Any]) -> dict[str, Any]:
        """The :meth:`settings` of a group, which also holds its arrays and any extras."""
        given = {name: group[name] for name in self.defaults if name in group}
        if len(group) > len(given) + ("params" in group):
            self.extras(group)
        return self.settings(given)

    def _unknown(self, name: str) -> ValueError:
        meant = near_miss(str(name), tuple(self.defaults))
        guess = f" (did you mean {meant!r}?)" if meant else ""
        hint = f"; {FORM}" if name in self.arguments else ""
        known = ", ".join(self.defaults)
        return ValueError(
            f"{self.name} has no hyperparameter {name!r}{guess}; it has {known}{hint}"
        )

    def bind(self, settings: dict[str, Any]) -> Callable[..., tuple[Any, ...]]:
        """The whole step, ``(t, p, g, *state) -> (p, *state)``, on arrays or on tracers."""
        keywords, shared = {name: settings[name] for name in self.own}, SHARED | settings
        maximize, decay, decoupled = [name not in keywords and shared[name] for name in SHARED]

        def update(t: int, p: Any, g: Any, *state: Any) -> tuple[Any, ...]:
            if not self.built_in:  # a reader's rule may work in place, so it gets copies
                p, g, *copies = [x.copy() if hasattr(x, "copy") else x for x in (p, g, *state)]
                state = tuple(copies)
            if maximize:
                g = -g
            if decay and decoupled:
                p = (1 - settings["lr"] * decay) * p
            elif decay:
                g = g + decay * p
            if self.takes_t:
                keywords["t"] = t
            result = self.function(p, g, *state, **keywords)
            if self.built_in:
                return result  # type: ignore[no-any-return]
            results = tuple(result) if isinstance(result, (tuple, list)) else (result,)
            if len(results) != 1 + len(state) or NoneType in map(type, results):
                wanted = ", ".join((self.arguments[0], *self.arguments[2:]))
                raise ValueError(f"{self.name} must return {wanted}; {FORM}")
            return results

        return update


@lru_cache(maxsize=128)
def read_rule(function: RuleFunction) -> Rule:
    """Sort a rule's arguments into state and hyperparameters.

    >>> rule = read_rule(rules.nadam)
    >>> rule.arrays, rule.numbers, rule.own
    (('m', 'v'), {'mu_product': 1.0}, ('lr', 'betas', 'eps', 'momentum_decay'))
    """
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"rule is {function!r}; it must be a function, such as rules.adam")
    name = getattr(function, "__name__", type(function).__name__)
    signature = inspect.signature(function).parameters.values()
    positional = [x for x in signature if x.kind <= x.POSITIONAL_OR_KEYWORD]
    keywords = {x.name: x.default for x in signature if x.kind == x.KEYWORD_ONLY}
    state = positional[2:]
    if len(positional) < 2 or {"t", "step"} & {x.name for x in state}:
        raise ValueError(f"{name} takes {inspect.signature(function)}; {FORM}, with t after the *")
    if "params" in keywords:
        raise ValueError(f"{name} has a hyperparameter 'params', which groups use; rename it")
    own = {key: value for key, value in keywords.items() if key != "t"}
    shared = {key: value for key, value in SHARED.items() if key not in own}
    if "weight_decay" in own or "lr" not in own:
        shared.pop("decoupled_weight_decay", None)
    return Rule(
        function=function,
        name=name,
        built_in=getattr(rules, name, None) is function,
        arguments=tuple(x.name for x in positional),
        arrays=tuple(x.name for x in state if x.default is REQUIRED),
        numbers={x.name: x.default for x in state if x.default is not REQUIRED},
        own=tuple(own),
        defaults=own | shared,
        takes_t="t" in keywords,
    )
