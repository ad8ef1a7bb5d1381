"""Worked values, and the promise that a step changes what it should and nothing else."""

import copy
import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal

from refengine import optim
from refengine.optim import SGD, Adam, AdamW, Muon, NAdam, rules, step

both = pytest.mark.parametrize("fused", [True, False])
SETUPS = [
    (SGD, {"momentum": 0.9, "nesterov": True, "maximize": True}),
    (optim.Adagrad, {"initial_accumulator_value": 0.1}),
    (optim.RMSprop, {"centered": True, "momentum": 0.5}),
    (optim.Adadelta, {"weight_decay": 0.1}),
    (Adam, {"amsgrad": True}),
    *((cls, {}) for cls in (AdamW, optim.Adamax, NAdam, optim.RAdam, optim.Lion)),
]


@both
@pytest.mark.parametrize(
    ("cls", "options", "start", "grads", "expected"),
    [
        (Adam, {"lr": 1}, 0, [1e-8], -0.5),
        (SGD, {"lr": 1, "momentum": 0.9, "dampening": 0.5}, 0, [1], -1),
        (SGD, {"lr": 1, "momentum": 0.9, "dampening": 0.5}, 0, [1, 1], -2.4),
        (SGD, {"lr": 1, "momentum": 0.9, "nesterov": True}, 0, [1], -1.9),
        (Adam, {"lr": 1, "amsgrad": True}, 0, [1, 0], -1.669723),
        (Adam, {"lr": 0.1, "weight_decay": 0.1}, 1, [0], 0.9),
        (AdamW, {"lr": 0.1, "weight_decay": 0.1}, 1, [0], 0.99),
    ],
)
def test_worked_values(cls, options, start, grads, expected, fused):
    p = np.array([start], float)
    opt = cls([p], fused=fused, **options)
    for value in grads:
        g = np.array([value], float)
        opt.step([g])
        assert g[0] == value
    assert p[0] == pytest.approx(expected, abs=1e-6)


@both
@pytest.mark.parametrize(("grad", "expected"), [(0, 1), (1e-3, 0.999)])
def test_float16_keeps_float32_state(grad, expected, fused):
    p = np.ones(3, np.float16)
    opt = Adam([p], fused=fused)
    opt.step([np.full(3, grad, np.float16)])
    assert (p == np.float16(expected)).all()
    assert opt.state[0]["m"].dtype == opt.state[0]["v"].dtype == np.float32


@both
def test_a_transposed_parameter_is_written_through(fused):
    memory, g = np.zeros((2, 2)), np.array([[1.0, 2], [3, 4]])
    SGD([memory.T], lr=1, fused=fused).step([g])
    assert_array_equal(memory.T, -g)


@st.composite
def layouts(draw, shape):
    """A buffer's shape, and a function that takes a view of ``shape`` from it."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, -1, 2, -3, 4, 8])) for _ in shape]
    outer = [shape[axis] * abs(steps[axis]) for axis in order]
    cut = (*(slice(None, None, s) for s in steps), ...)
    return outer, lambda buffer: buffer.transpose(np.argsort(order))[cut]


@given(
    st.data(),
    st.lists(st.integers(0, 6), max_size=3),
    st.sampled_from(SETUPS),
    st.sampled_from(["float16", "float32", "float64", ">f4"]),
    st.sampled_from([None, 1, 4, 17]),
)
def test_any_layout_is_updated_in_place_and_nowhere_else(data, shape, setup, dtype, block):
    (outer, view), (grad_outer, grad_view) = data.draw(layouts(shape)), data.draw(layouts(shape))
    cls, options = setup
    rng = np.random.default_rng(0)
    buffer = rng.normal(size=outer).astype(dtype)
    expected, plain = buffer.copy(), view(buffer).copy()
    ours = cls([view(buffer)], block=block, **options)
    reference = cls([plain], fused=False, **options)
    for _ in range(7):
        grad = grad_view(rng.normal(size=grad_outer))
        grad.flags.writeable = False
        ours.fused = data.draw(st.booleans())
        ours.step([grad])
        reference.step([grad.copy()])
    view(expected)[...] = plain
    assert np.isfinite(buffer).all()
    assert_array_equal(buffer, expected)


@pytest.mark.parametrize("shape", [(700_001,), (700, 1001)])
def test_threads_change_nothing_and_temporaries_stay_small(shape):
    grads = [np.random.default_rng(0).random(size) for size in (shape, 5)]
    results = []
    for options in ({"fused": False}, {"threads": 1}, {}):
        params = [np.ones_like(g, order="F") for g in grads]
        opt = Adam(params, **options)
        opt.step(grads)
        tracemalloc.start()
        opt.step(grads)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (peak < grads[0].nbytes) == opt.fused
        results.append(np.concatenate([p.ravel() for p in params]))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@both
@pytest.mark.parametrize("wrap", [np.asarray, lambda a: np.asarray(memoryview(a))])
def test_a_gradient_that_is_a_parameter_is_read_before_it_changes(fused, wrap):
    a, b = np.arange(4.0), np.ones(4)
    SGD([a, b], lr=1, block=1, fused=fused).step([wrap(a)[::-1], wrap(a)])
    assert (a.tolist(), b.tolist()) == ([-3, -1, 1, 3], [1, 0, -1, -2])


def test_interleaved_parameters_do_not_overlap():
    memory = np.zeros(4)
    SGD([memory[::2], memory[1::2]], lr=1).step([[1, 1], [2, 2]])
    assert memory.tolist() == [-1, -2, -1, -2]


MEMORY = np.zeros(6)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ([np.zeros(2, int)], r"params\[0\] has dtype int"),
        ([np.zeros(2, complex)], "real floating"),
        ([np.broadcast_to(MEMORY, (1, 6))], "read-only"),
        ([MEMORY, MEMORY], "overlap"),
        ([MEMORY[:4], MEMORY[3:]], r"params\[0\] and params\[1\] overlap"),
        ([{"params": [MEMORY]}, {"params": [MEMORY[::-2]]}], "overlap"),
        ([as_strided(MEMORY, (3, 3), (8, 8))], "overlaps itself"),
        ([as_strided(MEMORY, (2, 3), (24, 0))], "overlaps itself"),
        ([[1.0]], "numpy array"),
        (MEMORY, "must be a list"),
        ([], "empty"),
        ([{"lr": 1}], "under 'params'"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        SGD(params)


@pytest.mark.parametrize(
    ("cls", "bad"),
    [
        *((Adam, {"lr": lr}) for lr in (-1, np.nan, np.inf, "0.1", None)),
        *((Adam, {"betas": betas}) for betas in ((1, 0.9), (0.9, -1), (0.9,), 0.9)),
        *((Adam, {name: -1}) for name in ("eps", "weight_decay", "block", "threads", "fused")),
        (Adam, {"amsgrad": "no"}),
        (SGD, {"nesterov": True}),
        (SGD, {"nesterov": True, "momentum": 0.9, "dampening": 0.1}),
        (optim.Adadelta, {"rho": 2}),
        (Muon, {"adjust_lr_fn": "other"}),
    ],
)
def test_bad_hyperparameters_are_named(cls, bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} is"):
        cls([np.zeros((2, 2))], **bad)


def test_muon_takes_only_matrices():
    with pytest.raises(ValueError, match="only matrices"):
        Muon([np.zeros(3)])
    Muon([np.zeros((3, 0))]).step([np.zeros((3, 0))])


@both
@pytest.mark.parametrize("fault", ["shape", "count", "dtype", "lr", "typo", "read-only"])
def test_a_refused_step_changes_nothing(fault, fused):
    a, b, g = np.zeros(3), np.zeros(3), np.ones(3)
    opt = Adam([{"params": [a]}, {"params": [b]}], fused=fused)
    grads = {"shape": [g, g[:1]], "count": [g], "dtype": [g, g * 1j]}.get(fault, [g, g])
    opt.param_groups[1] |= {"lr": {"lr": -1}, "typo": {"rl": 1}}.get(fault, {})
    b.flags.writeable = fault != "read-only"
    with pytest.raises(ValueError):
        opt.step(grads)
    assert not a.any() and opt.state == [{}, {}] and opt.stats.steps == 0


@both
def test_overflow_does_not_stop_a_step_half_way(fused):
    p = np.zeros(2, np.float32)
    with np.errstate(all="raise"):
        Adam([p], lr=1, fused=fused, block=1).step([np.array([1e30, 1], np.float32)])
    assert_allclose(p, [0, -1], rtol=1e-5)


def test_a_snapshot_does_not_follow_the_optimizer():
    opt = SGD([np.zeros(1)], momentum=0.9)
    opt.step([np.ones(1)])
    snapshot = opt.state_dict()
    opt.step([np.ones(1)])
    opt.load_state_dict(snapshot)
    opt.step([np.ones(1)])
    assert snapshot["state"][0]["b"].tolist() == [1]


@pytest.mark.parametrize(("cls", "options"), [*SETUPS, (Muon, {})])
@pytest.mark.parametrize("route", ["dict", "json", "pickle", "deepcopy"])
def test_resuming_is_bit_identical(cls, options, route):
    grads = np.random.default_rng(0).normal(size=(10, 2, 3, 4)).astype(np.float32)
    first = cls([np.ones((3, 4), np.float32), np.ones((4, 3), np.float16).T], lr=0.03, **options)
    for pair in grads[:4]:
        first.step(list(pair))
    if route in ("pickle", "deepcopy"):
        second = pickle.loads(pickle.dumps(first)) if route == "pickle" else copy.deepcopy(first)
    else:
        snapshot = first.state_dict()
        if route == "json":
            snapshot = json.loads(json.dumps(snapshot, default=np.ndarray.tolist))
        second = cls([p.copy() for p in first.params])
        second.load_state_dict(snapshot)
    for pair in grads[4:]:
        first.step(list(pair))
        second.step(list(pair))
    assert_array_equal(first.params, second.params)


def sample():
    return json.loads(Path(__file__).with_name("state_v1.json").read_text())


def test_a_version_1_snapshot_still_loads():
    """The sample is AMSGrad with lr = 1 after one gradient of 1."""
    p = np.array([-1.0])
    opt = Adam([p])
    opt.load_state_dict(sample())
    opt.step([np.zeros(1)])
    assert p[0] == pytest.approx(-1.669723, abs=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version is 2"),
        ({"rule": "sgd"}, "rule is 'sgd'"),
        ({"param_groups": [{"params": [0, 1]}]}, "groups of"),
        ({"param_groups": [{"params": [0], "lr": -1}]}, "lr is -1"),
        ({"state": {0: {"m": [1, 2]}}}, r"shape \(2,\)"),
        ({"state": {0: {"step": -1}}}, "whole number"),
        ({"state": {0: {"other": 1}}}, "entry 'other'"),
    ],
)
def test_a_bad_snapshot_changes_nothing(change, message):
    opt = Adam([np.zeros(1)])
    before = opt.state_dict()
    with pytest.raises(ValueError, match=message):
        opt.load_state_dict(sample() | change)
    assert opt.state_dict() == before


def test_groups_can_be_added_and_a_missing_gradient_is_skipped():
    a, b = np.zeros(1), np.zeros(1)
    opt = Adam([a], lr=1)
    opt.add_param_group({"params": [b], "lr": 2})
    opt.step([None, [5]])
    assert (a[0], opt.state[0]) == (0, {})
    assert b[0] == pytest.approx(-2)


@both
def test_the_functional_form_updates_given_arrays(fused):
    p, m, v = np.zeros(2), np.zeros(2), np.zeros(2)
    reference, state = Adam([p.copy()], lr=0.1), {"step": 0, "m": m, "v": v}
    for g in np.random.default_rng(0).normal(size=(3, 2)):
        step(rules.adam, [p], [g], [state], lr=0.1, fused=fused)
        reference.step([g])
    assert_array_equal([p, m, v], [*reference.params, *map(reference.state[0].get, "mv")])
    with pytest.raises(ValueError, match="overlap"):
        step(rules.adam, [p], [g], [{"m": m, "v": m}])
    with pytest.raises(ValueError, match="separate dicts"):
        step(rules.adam, [p, m], [g, g], [{}] * 2)


@pytest.mark.parametrize(("cls", "options"), [*SETUPS, (Muon, {})])
def test_a_class_and_its_rule_have_the_same_defaults(cls, options):
    opt = cls([np.zeros((1, 1))])
    assert opt.defaults == opt.rule.defaults


@pytest.mark.parametrize("edit", [list.reverse, list.pop])
def test_a_parameter_never_gets_anothers_state(edit):
    a, b = np.zeros(2), np.zeros(2)
    opt = SGD([a, b], lr=1, momentum=0.9)
    opt.step([np.ones(2), -np.ones(2)])
    edit(opt.param_groups[0]["params"])
    for call in (lambda: opt.step([np.ones(2)] * 2), opt.state_dict):
        with pytest.raises(ValueError, match="replaced or reordered"):
            call()
    assert (a.tolist(), b.tolist()) == ([-1, -1], [1, 1])


def test_the_state_of_an_empty_matrix_comes_back_from_json():
    opt = Adam([p := np.zeros((0, 3))])
    opt.step([p])
    opt.load_state_dict(json.loads(json.dumps(opt.state_dict(), default=np.ndarray.tolist)))
    assert opt.state[0]["m"].shape == (0, 3)
