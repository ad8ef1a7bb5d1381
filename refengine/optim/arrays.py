"""Checks on the caller's arrays, all made before anything is written."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from refengine.kernels.tracer import Array, DType
from refengine.optim import rules
from refengine.optim.rule import Rule

#: One parameter's step count, under ``"step"``, and its rule's state by name.
State = dict[str, Any]
LARGE_BYTES, STAGGER_BYTES = 128 * 1024, 256


def working_dtype(param: DType) -> DType:
    """The dtype of a step's arithmetic and state. In float16, 1e-8 and (1e-4)² are both 0."""
    return np.promote_types(param, np.float32)


def new_state(param: Array, rule: Rule, name: str) -> Array:
    """Zeros for one array of a parameter's state, laid out in memory as the parameter is.

    Large arrays all begin at the same place in a page, so a loop that walks several together
    has them compete for one set of the cache. Each of ours begins a little further in.
    """
    like = np.empty_like(param, working_dtype(param.dtype), subok=False)
    skip = STAGGER_BYTES * (1 + rule.arrays.index(name)) if like.nbytes >= LARGE_BYTES else 0
    memory = np.full(skip + like.nbytes, 0, np.uint8)  # np.zeros may not ask for huge pages
    return np.ndarray(like.shape, like.dtype, memory, skip, like.strides)


def as_list(name: str, items: Any) -> list[Any]:
    """A list of the items. A bare array is refused, or its rows would pass for the items."""
    if type(items) in (list, tuple):  # the abstract classes below are slow to ask
        return list(items)
    if isinstance(items, np.ndarray | Mapping | set) or not isinstance(items, Iterable):
        raise TypeError(f"{name} is of type {type(items).__name__}; it must be a list")
    return list(items)


def check_param(name: str, param: Any, rule: Rule) -> None:
    """Refuse what a step could not update in place."""
    if not isinstance(param, np.ndarray):
        raise TypeError(f"{name} is of type {type(param).__name__}; it must be a numpy array")
    if param.dtype.kind != "f":
        raise ValueError(f"{name} has dtype {param.dtype}; it must be real floating point")
    if not param.flags.writeable:
        raise ValueError(f"{name} is read-only; a step updates it in place")
    if rule.function is rules.muon and param.ndim != 2:
        raise ValueError(f"{name} has shape {param.shape}; Muon steps only matrices")


def check_state(name: str, state: Any, param: Array, rule: Rule) -> None:
    """Refuse state that does not belong to this rule and parameter."""
    check_state_arrays(name, state, param, rule)
    for key, value in state.items():
        if key == "step":
            if not isinstance(value, int | np.integer) or value < 0:
                raise ValueError(f"{name}['step'] is {value!r}; it must be a whole number from 0")
        elif key in rule.numbers:
            if not isinstance(value, int | float):
                raise ValueError(f"{name}[{key!r}] is {value!r}; it must be a number")
        elif key not in rule.arrays:
            known = ", ".join(("step", *rule.arguments[2:]))
            raise ValueError(f"{name} has an entry {key!r}; {rule.name} keeps {known}")


def check_state_arrays(name: str, state: Any, param: Array, rule: Rule) -> dict[str, Array]:
    """The arrays in a parameter's state, each of which must be one that a step can write."""
    if not isinstance(state, dict):
        raise TypeError(f"{name} is of type {type(state).__name__}; it must be a dict")
    arrays, dtype = {x: state[x] for x in rule.arrays if x in state}, working_dtype(param.dtype)
    for key, value in arrays.items():
        if not (isinstance(value, np.ndarray) and value.flags.writeable):
            check_param(f"{name}[{key!r}]", value, rule)  # which says what is wrong
        if value.shape != param.shape or value.dtype != dtype:
            raise ValueError(
                f"{name}[{key!r}] is {value.dtype} of shape {value.shape}; "
                f"it must be {dtype} of shape {param.shape}"
            )
    return arrays


def written_arrays(
    name: str, states: Sequence[Any], params: Sequence[Array], rule: Rule
) -> dict[str, Array]:
    """Every array that a step may write, by name. ``name`` is what the states are called."""
    if not len(params) == len(states) == len(set(map(id, states))):
        raise ValueError(f"{name} must be {len(params)} separate dicts, one for each parameter")
    written = {}
    for i, (param, state) in enumerate(zip(params, states, strict=True)):
        check_param(f"params[{i}]", param, rule)
        written[f"params[{i}]"] = param
        for key, array in check_state_arrays(f"{name}[{i}]", state, param, rule).items():
            written[f"{name}[{i}][{key!r}]"] = array
    return written


def checked_grads(grads: Any, params: Sequence[Array]) -> list[Array | None]:
    """One array or None for each parameter."""
    result = as_list("grads", grads)
    if len(result) != len(params):
        raise ValueError(
            f"grads has {len(result)} entries; it needs {len(params)}, one a parameter"
        )
    for i, param in enumerate(params):
        if result[i] is None:
            continue
        try:
            grad = np.asarray(result[i])
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"grads[{i}] cannot be read as an array: {error}") from error
        if grad.dtype.kind not in "fiu":
            raise ValueError(f"grads[{i}] has dtype {grad.dtype}; it must hold real numbers")
        if grad.shape != param.shape:
            raise ValueError(f"grads[{i}] has shape {grad.shape}; its parameter has {param.shape}")
        result[i] = grad if grad.dtype.isnative else grad.astype(grad.dtype.newbyteorder())
    return result
