import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refengine.kernels import NotFusable, Traffic, fuse

F32 = np.dtype("float32")


def grow(a, b, c):
    total = a * 1.0
    alias = total
    total += b
    return alias


OPERATIONS = [
    lambda a, b, c: a + b,
    lambda a, b, c: 0.5 * a,
    lambda a, b, c: 3 - a,
    lambda a, b, c: a * np.float64(1.1),
    lambda a, b, c: a * a,
    lambda a, b, c: (a * 1.0) ** 2,
    lambda a, b, c: abs(a * 1.0) ** 0.5,
    lambda a, b, c: a / (b + 7.0),
    lambda a, b, c: np.maximum(a, b),
    lambda a, b, c: a > b,
    lambda a, b, c: np.logical_and(a, b <= 0),
    lambda a, b, c: np.where(a > 0, b, c),
    lambda a, b, c: np.where(a, b, -np.inf),
    lambda a, b, c: np.clip(a * 1.0, -1, 1),
    lambda a, b, c: np.zeros_like(a),
    lambda a, b, c: a.astype("float16"),
    lambda a, b, c: a.astype("float32"),
    grow,
]
pick = st.integers(0, 40)
programs = st.lists(st.tuples(st.sampled_from(OPERATIONS), pick, pick, pick), max_size=12)


@settings(max_examples=400)
@given(programs, st.lists(pick, min_size=3, max_size=3), st.permutations("xyzuv"))
def test_random_programs_equal_numpy_bit_for_bit(program, returned, names):
    def function(*values):
        values = list(values)
        for operation, *operands in program:
            values.append(operation(*(values[-1 - i % len(values)] for i in operands)))
        return [values[-1 - i % len(values)] for i in returned]

    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=9).astype(F32) for name in "xyz"}
    before = {name: array.copy() for name, array in arrays.items()}
    outputs = names[:3]
    with np.errstate(all="ignore"):
        expected = function(*before.values())
        results = fuse(function, dict.fromkeys("xyz", F32), outputs)(*arrays.values())
        for name, result, value in zip(outputs, results, expected, strict=True):
            value = value.astype(F32) if name in arrays else value
            np.testing.assert_array_equal(result, value, strict=True)
            assert result is arrays.get(name, result)
    for name in set(arrays) - set(outputs):
        np.testing.assert_array_equal(arrays[name], before[name])


def test_inputs_broadcast_against_the_output():
    def function(x, row, keep):
        return np.where(keep, np.tanh(x + np.exp(row)), 0), x > row

    x, row = np.arange(6, dtype=F32).reshape(2, 3), np.array([1, 0, 9], F32)
    keep = np.array([[True], [False]])
    kernel = fuse(function, {"x": F32, "row": F32, "keep": bool})
    assert kernel.output_dtypes == (F32, np.dtype(bool))
    for result, value in zip(kernel(x, row, keep), function(x, row, keep), strict=True):
        np.testing.assert_allclose(result, value, rtol=1e-6, strict=True)


def test_a_long_chain_reuses_one_scratch_buffer():
    def chain(x):
        for _ in range(3000):
            x = np.tanh(x) + 1
        return x

    assert fuse(chain, {"x": F32}).scratch_bytes(10) <= 40
    assert fuse(chain, {"x": F32}, ["x"]).scratch_bytes(10) == 0


def test_scalars_do_not_change_the_code():
    first, second = (fuse(lambda x, c=c: c * x, {"x": F32}) for c in (2, 0.25))
    assert first.code is second.code
    assert (first(np.ones(1, F32))[0], second(np.ones(1, F32))[0]) == (2, 0.25)


def test_traffic_matches_a_hand_count_and_ignores_unused_work():
    def function(x, y, unused):
        np.exp(unused)
        return x * x + y

    kernel = fuse(function, dict.fromkeys(["x", "y", "unused"], F32))
    assert kernel.traffic(10) == Traffic(80, 40, 20)
    assert kernel.traffic(10, fused=False) == Traffic(120, 80, 20)
    assert (kernel.code.fused_passes, kernel.code.unfused_passes) == (3, 5)


def test_the_listing_is_the_program():
    kernel = fuse(lambda t0, c0: np.sqrt(t0 * 4) - c0, {"t0": F32, "c0": F32}, ["c0"])
    names = {"t0": np.full(2, 9, F32), "c0": np.ones(2, F32), "t1": np.empty(2, F32), "c1": 4}
    exec(str(kernel), vars(np).copy(), names)
    assert names["c0"].tolist() == [5, 5]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x / np.linalg.norm(x), "norm is not an elementwise"),
        (lambda x: x - x.mean(), r"\.mean needs the whole array"),
        (lambda x: np.add.reduce(x), "add.reduce combines"),
        (lambda x: x @ x, "matmul combines"),
        (lambda x: x if x > 0 else -x, "branches"),
        (lambda x: x[0], "indexes"),
        (lambda x: float(x), "Python number"),
        (lambda x: np.asarray(x), "actual values"),
        (lambda x: x + np.ones(3), r"shape \(3,\)"),
        (lambda x: np.where(x > 0, x, np.ones(3)), r"shape \(3,\)"),
        (lambda x: np.ones(3), r"shape \(3,\)"),
        (lambda x: np.modf(x), "2 results"),
        (lambda x: np.add(x, 1, dtype="float64"), "dtype="),
    ],
)
def test_what_cannot_be_fused_says_why(function, reason):
    with pytest.raises(NotFusable, match=reason):
        fuse(function, {"x": F32})


def test_bad_calls_are_refused():
    kernel = fuse(lambda x: x * 2 + x, {"x": F32})
    x = np.ones(3, F32)
    with pytest.raises(ValueError, match="x has dtype float64"):
        kernel(np.ones(3))
    with pytest.raises(ValueError, match="must not overlap x"):
        kernel(x, out=[x])
    with pytest.raises(ValueError, match=r"must be a writeable \(3,\)"):
        kernel(x, out=[np.ones(1, F32)])
    with pytest.raises(ValueError, match="got 2 inputs"):
        kernel(x, x)
    with pytest.raises(ValueError, match="give 1 different names"):
        fuse(lambda x: x, {"x": F32}, ["a", "b"])
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_kernel_that_has_run_can_be_copied(clone):
    kernel = fuse(lambda x: np.where(x > 0, x.clip(2, 3), x.astype("int8")), {"x": F32})
    x = np.array([-1.5, 1, 9], F32)
    assert kernel(x)[0].tolist() == clone(kernel)(x)[0].tolist() == [-1, 2, 3]
    assert clone(kernel).traffic(1) == kernel.traffic(1)


UNARY = {x for x in vars(np).values() if isinstance(x, np.ufunc) and (x.nin, x.nout) == (1, 1)}


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_a_result_with_gaps_is_as_one_without(dtype):
    x = np.random.default_rng(0).choice([0, 1, -1, 2.5, -3, np.nan, np.inf], 400)
    with np.errstate(all="ignore"):
        x = x.astype(dtype)
        for ufunc in UNARY - {np.isnat, np.invert, np.bitwise_count}:
            for step in (1, 4, 8):
                got = np.ones(100, ufunc(x).dtype)
                wanted = got.copy()
                wanted[::2] = ufunc(x[: 50 * step : step].copy())
                fuse(ufunc, {"x": dtype})(x[: 50 * step : step], out=[got[::2]])
                np.testing.assert_allclose(got, wanted, 1e-5, err_msg=ufunc.__name__)
