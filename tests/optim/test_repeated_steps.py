"""A step that repeats the last is not traced or checked afresh, and any change is still seen."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal

from refengine.kernels import replay
from refengine.optim import SGD, Adam, Optimizer, arrays
from tests.optim.test_fusion import cautious, in_place, remembers
from tests.optim.test_optimizers import SETUPS

world = {}


def pair(make):
    """The same optimizer twice, fused and not."""
    return [make([np.linspace(1, 2, 5, dtype="f4"), np.ones(3, "f4")], fused=x) for x in (1, 0)]


def step_both(optimizers, seed):
    grads = [np.random.default_rng(seed).normal(size=n).astype("f4") for n in (5, 3)]
    for opt in optimizers:
        opt.step(grads)
    ours, theirs = ((opt.params, opt.state) for opt in optimizers)
    assert_equal(ours, theirs)


def calls_to(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: (calls.append(1), function(*given))[1])
    return calls


@pytest.mark.parametrize(
    ("cls", "options"),
    [*SETUPS, *((Optimizer, {"rule": rule}) for rule in (cautious, in_place, remembers))],
)
def test_a_schedule_records_and_checks_nothing(cls, options, monkeypatch):
    optimizers = pair(lambda params, fused: cls(params, fused=fused, **options))
    for seed in range(8):
        step_both(optimizers, seed)
    recorded = calls_to(monkeypatch, replay, "record")
    checked = calls_to(monkeypatch, arrays, "check_param")
    for seed, lr in enumerate([0.5, 1, np.float64(0.25), 0]):
        for opt in optimizers:
            opt.param_groups[0] |= {"lr": lr} if "lr" in opt.defaults else {}
        step_both(optimizers, seed)
    assert recorded == checked == []


def catches(p, g, m):
    try:
        size = g.max()
    except Exception:
        size = 2.0
    return p - size * g, m + g


def aliases(p, g, m):
    step = m
    step += g
    return p - 2.0 * g, m


#: Each differs from the first in one way that a replay has to notice.
VARIANTS = [
    lambda p, g, m: (p - 2.0 * g, m + g),
    lambda p, g, m: (p - 3 * g, m + g),
    lambda p, g, m: (p - np.float64(0.1) * g, m + g),
    lambda p, g, m: (p - 2.0 * m, m + g),
    lambda p, g, m: (p - m * g, m + g),
    lambda p, g, m: (p - 2.0 / g, m + g),
    lambda p, g, m: (2.0 * g - p, m + g),
    lambda p, g, m: (p - 2.0 * g, m + 0.5),
    lambda p, g, m: (p - 2.0 * g, m),
    lambda p, g, m: (p - 2.0 * g, 1.5),
    lambda p, g, m: (p - 2.0 * g, 2.5),
    lambda p, g, m: (p - 2.0 * g, (m + g) ** 2),
    lambda p, g, m: (p - 2.0 * g, (m + g).astype("f2")),
    lambda p, g, m: (p - 2.0 * g, (m + g).astype("i2")),
    lambda p, g, m: (p - 2.0 * g, m + g)[::-1],
    lambda p, g, m: (p - (g > 0) * 2, m + g),
    lambda p, g, m: (p - (g > 0) * 2.5, m + g),
    lambda p, g, m: (p - np.where(g > 0, 1, 2), m + g),
    lambda p, g, m: (p - np.where(g > 0, 1, 2.5), m + g),
    catches,
    aliases,
]


def reads_a_global(p, g, m):
    return world["rule"](p, g, m)


def follow(variants):
    optimizers = pair(lambda params, fused: Optimizer(params, reads_a_global, fused=fused))
    for seed, variant in enumerate([VARIANTS[0], *variants]):  # the first one makes the state
        world["rule"] = variant
        step_both(optimizers, seed)


@pytest.mark.parametrize("first", VARIANTS)
def test_a_rule_may_change_into_any_other(first):
    for second in VARIANTS:
        follow([first] * 4 + [second])


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(VARIANTS), st.integers(1, 4)), max_size=5))
def test_a_rule_may_change_at_any_step(runs):
    follow([variant for variant, count in runs for _ in range(count)])


@pytest.mark.parametrize("keep", [lambda g: g, lambda g: g * 2.0])
def test_an_array_kept_by_the_rule_never_passes_for_the_next(keep):
    kept = []

    def rule(p, g, *, t):
        now = keep(g)
        before = kept[0] if kept else now
        kept.extend([now] * (t == 5))
        return p - before

    opt = Optimizer([np.zeros(2)], rule)
    with pytest.raises(TypeError):
        for _ in range(6):
            opt.step([np.ones(2)])
    assert opt.state[0]["step"] >= 4


def test_numbers_that_come_from_the_arrays_stay_each_parameters_own():
    def rule(p, g, scale=1.0, *, t):
        return p - scale * g, np.linalg.norm(g) if t == 4 else scale

    optimizers = pair(lambda params, fused: Optimizer(params, rule, fused=fused))
    for seed in range(6):
        step_both(optimizers, seed)


EDITS = {
    "count": lambda opt: opt.state[1].update(step=0),
    "array": lambda opt: opt.state[1].update(m=np.ones(3, "f4")),
    "swap": lambda opt: opt.state[0].update(m=abs(opt.state[0]["v"]), v=abs(opt.state[0]["m"])),
    "forget": lambda opt: opt.state[0].clear(),
    "new dict": lambda opt: opt.state.__setitem__(0, dict(opt.state[0])),
    "reload": lambda opt: opt.load_state_dict(opt.state_dict()),
    "option": lambda opt: opt.param_groups[0].update(amsgrad=True),
    "default": lambda opt: opt.param_groups[1].pop("lr"),
    "regroup": lambda opt: opt.param_groups[0]["params"].append(
        opt.param_groups[1]["params"].pop()
    ),
    "list": lambda opt: opt.param_groups[1]["betas"].__setitem__(0, 0.1),
    "rename": lambda opt: opt.state[0].update(v=opt.state[0].pop("m"), m=opt.state[0].pop("v")),
    "new list": lambda opt: opt.param_groups[1].update(params=[*opt.param_groups[1]["params"]]),
    "block": lambda opt: setattr(opt, "block", 2),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_between_steps_is_as_if_the_optimizer_were_new(edit):
    a, b = np.ones(5, "f4"), np.ones(3, "f4")
    opt = Adam([{"params": [a]}, {"params": [b], "lr": 0.1}])
    opt.param_groups[1]["betas"] = [0.5, 0.5]
    for seed in range(4):
        opt.step([a * seed, b * seed])
    edit(opt)
    for seed in range(3):
        step_both([opt, copy.deepcopy(opt)], seed)


def test_a_gradient_may_change_its_dtype_or_go_missing():
    opt = Adam([np.ones(3, "f4"), np.ones(3, "f4")])
    one = np.full(3, 0.1, "f4")
    for grads in [[one, one]] * 4 + [[one, one.astype("f8")], [None, one], [[1, 2, 3], one]]:
        fresh = copy.deepcopy(opt)
        for each in (opt, fresh):
            each.step(grads)
        assert_equal((opt.params, opt.state, opt.stats), (fresh.params, fresh.state, fresh.stats))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([np.ones(3), np.ones(2)], r"grads\[1\] has shape \(2,\)"),
        ([np.ones(3), np.ones(3, complex)], r"grads\[1\] has dtype complex128"),
        ([np.ones(3), [1, [2], 3]], r"grads\[1\] cannot be read as an array"),
        ([np.ones(3)], "grads has 1 entries"),
    ],
)
def test_a_bad_gradient_that_comes_late_is_refused(bad, message):
    opt = SGD([np.ones(3), np.ones(3)], lr=0.125)
    for _ in range(4):
        opt.step([np.ones(3)] * 2)
    with pytest.raises(ValueError, match=message):
        opt.step(bad)
    assert_equal(opt.params, np.full((2, 3), 0.5))


@pytest.mark.parametrize("alias", [lambda x: x, lambda x: x[::-1], lambda x: np.frombuffer(x.data)])
def test_a_gradient_that_becomes_a_parameter_is_read_before_it_is_written(alias):
    a, b = np.arange(3.0), np.arange(3.0) * 4
    opt = SGD([a, b], lr=0.5)
    for _ in range(4):
        opt.step([np.zeros(3)] * 2)
    wanted = [a - 0.5 * alias(b), b - 0.5 * alias(a)]
    opt.step([alias(b), alias(a)])
    assert_equal([a, b], wanted)


@pytest.mark.parametrize("fused", [True, False])
def test_a_gradient_that_is_some_state_is_read_before_it_is_written(fused):
    opt = SGD([np.zeros(4), np.zeros(4)], lr=1, momentum=0.5, fused=fused)
    for _ in range(3):
        opt.step([np.ones(4)] * 2)  # each buffer goes 1, 1.5, 1.75
    opt.step([np.ones(4), opt.state[0]["b"]])
    assert_equal(opt.params[1], np.full(4, -(1 + 1.5 + 1.75) - (1.75 / 2 + 1.75)))


@pytest.mark.parametrize("same", [lambda opt: opt, copy.deepcopy])
def test_a_group_that_loses_a_setting_takes_the_optimizers_own(same):
    opt = same(SGD([{"params": [np.zeros(1)], "lr": 8}], lr=0.5))
    del opt.param_groups[0]["lr"]
    opt.step([np.ones(1)])
    assert opt.params[0] == -0.5
    assert opt.state_dict()["param_groups"][0]["lr"] == 0.5


def test_a_snapshot_loads_whatever_the_optimizer_was_made_with():
    first = Adam([np.zeros(2)])
    first.step([np.ones(2)])
    first.param_groups[0]["amsgrad"] = True  # so there is no v_max yet
    second = Adam([np.zeros(2)], amsgrad=True)
    snapshot = first.state_dict()
    del snapshot["entries"]  # as the first edition wrote it
    second.load_state_dict(snapshot)
    assert_equal(second.state, first.state)


def test_a_parameter_may_be_reshaped_where_it_lies():
    opt = SGD([p := np.zeros(6)], lr=1)
    for _ in range(4):
        opt.step([np.ones(6)])
    p.resize((2, 3))
    opt.step([np.arange(6.0).reshape(3, 2).T])
    assert p.tolist() == [[-4, -6, -8], [-5, -7, -9]]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda opt: opt.params[1].setflags(write=False), r"params\[1\] is read-only"),
        (lambda opt: opt.state[1]["b"].setflags(write=False), r"\['b'\] is read-only"),
        (lambda opt: opt.state[1].update(b=np.ones(2)), r"\['b'\] is float64 of shape \(2,\)"),
        (lambda opt: opt.param_groups[0]["params"].reverse(), "or reordered"),
        (lambda opt: opt.params[1].resize(99, refcheck=False), r"its parameter has \(99,\)"),
        (lambda opt: opt.state[1].update(opt.state[0]), r"state\[1\]\['b'\] overlap"),
        (lambda opt: opt.state[1].update(b=opt.params[0]), r"state\[1\]\['b'\] overlap"),
        (lambda opt: opt.state.__setitem__(0, opt.state[1]), "2 separate dicts"),
        (lambda opt: opt.param_groups[0].update(lr=-1), "lr is -1"),
        (lambda opt: opt.param_groups[0].update(momentum=0), "nesterov is True"),
        (lambda opt: opt.param_groups[0].update(rl=None), "no hyperparameter 'rl'"),
    ],
)
def test_a_fault_that_comes_late_changes_nothing(edit, message):
    opt = SGD([np.ones(3), np.ones(3)], momentum=0.9, nesterov=True)
    for _ in range(4):
        opt.step([np.ones(3)] * 2)
    params = opt.params
    edit(opt)
    before = copy.deepcopy((params, opt.state))
    for _ in range(2):
        with pytest.raises(ValueError, match=message):
            opt.step([np.ones(3)] * 2)
    assert_equal((params, opt.state), before)
