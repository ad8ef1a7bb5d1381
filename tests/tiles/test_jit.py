"""A jitted function gives numpy's numbers, and is lowered again only when it must be."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

from refengine import graph, tiles
from refengine.symbolic import Variable
from refengine.tiles.jitting import MOST_PROGRAMS
from tests.tiles.mirror import pasted

X = np.arange(6.0).reshape(2, 3)


def test_nested_arguments_and_results_keep_their_structure():
    Pair = namedtuple("Pair", "w b")

    @tiles.jit
    def step(layers, x, unused, *, rate):
        (w, b), extra = layers["first"], layers[1][0]
        loss = ((x @ w + b) * extra).sum()
        dw, db = graph.gradients(loss, [w, b])
        return {"loss": loss, "new": [Pair(w - rate * dw, b - rate * db)], "x": x, "note": None}

    w, b = np.ones((3, 2)), np.zeros(2)
    got = step({"first": Pair(w, b), 1: [np.array(2.0)], "1": [X]}, X, X.T, rate=0.5)
    assert got["loss"] == 2 * (X @ w).sum()
    assert got["note"] is None
    np.testing.assert_array_equal(got["new"][0].w, w - X.sum(0)[:, None])
    np.testing.assert_array_equal(got["new"][0].b, b - 2)
    np.testing.assert_array_equal(got["x"], X)
    assert not np.shares_memory(got["x"], X)


def test_equal_settings_of_different_kinds_are_told_apart():
    seen = []
    f = tiles.jit(lambda x, setting: seen.append(setting) or x + 1)
    settings = [0, 0.0, -0.0, False, np.float32(0), (0,), (False,), [0], {0: 1}, {False: 1}]
    for setting in settings * 2:
        f(X, setting)
    assert list(map(repr, seen)) == list(map(repr, settings))
    with pytest.raises(TypeError, match="hashable"):
        f(X, {0})


def test_a_refused_setting_is_refused_after_its_equal_was_cached():
    tiles.attention(X, X, X, None, False, 1)
    with pytest.raises(ValueError, match="causal"):
        tiles.attention(X, X, X, None, 0.0, 1)
    with pytest.raises(TypeError, match="scale"):
        tiles.attention(X, X, X, None, False, True)


def test_it_lowers_once_for_each_shape_and_dtype_and_forgets_the_oldest():
    f = tiles.jit(lambda x: -x)
    first = f.program(X)
    assert f.program(np.zeros((2, 4))[:, 1:]) is first
    assert f.program(graph.tensor("x", X.shape, X.dtype)) is first
    assert f(X.astype("float32")).dtype == "float32"
    for n in range(MOST_PROGRAMS):
        f.program(np.ones(n))
    assert f.program(X) is not first


def test_a_varying_size_needs_one_program():
    n, m, calls = Variable("n", 1, 8), Variable("m", 1, 8), []

    @tiles.jit
    def f(xs, count):
        calls.append(count)
        return xs[0].sum(-1), xs[1][:count]

    for size in (1, 3, 8):
        x = np.arange(2.0 * size).reshape(2, size)
        total, head = f([tiles.Varying(x, n, -1), np.arange(8.0)], tiles.Varying(9 - size, m))
        assert (total.tolist(), head.tolist()) == (x.sum(-1).tolist(), list(range(9 - size)))
    assert calls == [m]
    with pytest.raises(ValueError, match="from 1 to 8"):
        f([tiles.Varying(np.ones((2, 9)), n, -1), np.arange(8.0)], tiles.Varying(1, m))


def test_a_varying_size_must_be_a_variable():
    with pytest.raises(TypeError, match=r"variable must be a Variable, .* got 'n'"):
        tiles.Varying(np.ones(3), "n")


def test_it_takes_a_kernel_and_another_jitted_function():
    @tiles.jit
    @tiles.kernel
    def scale(x, out, *, by):
        for i in tiles.over(x.shape[0], by=1):
            out[i] = by * x[i]

    out = np.empty_like(X)
    scale(X, out, by=3)
    np.testing.assert_array_equal(out, 3 * X)
    with pytest.raises(tiles.KernelError, match="overlaps"):
        scale(out, out, by=3)
    inner = tiles.jit(lambda x: x * x)
    np.testing.assert_array_equal(tiles.jit(lambda x: inner(x) + 1)(X), X * X + 1)


def test_results_outlive_later_calls():
    f = tiles.jit(lambda x: graph.softmax(x) @ x.T)
    first = f(X)
    kept = first.copy()
    f(-X)
    np.testing.assert_array_equal(first, kept)


def test_a_listing_takes_its_arrays_in_the_order_of_the_call():
    a, b = np.ones(3), np.arange(3.0)
    assert pasted(tiles.jit(lambda a, b: b - a).program(a, b))(a, b).tolist() == [-1, 0, 1]


class Layer:
    scale = 2.0


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (Layer(), "change to this Layer would go unnoticed"),
        (np.ma.masked_less([1.0, -1.0], 0), "lose its mask"),
        (tiles.Defaults(matmul=[1, 1, 1]), "must be an array, a list or dict, or hashable"),
    ],
)
def test_an_argument_that_could_give_a_wrong_result_is_refused(argument, message):
    with pytest.raises(TypeError, match=message):
        tiles.jit(lambda x, _: x + 1)(np.ones(2), argument)


def test_a_method_is_given_its_object_as_a_setting():
    @dataclass(frozen=True)
    class Scaled:
        scale: float

        @tiles.jit
        def forward(self, x):
            return x * self.scale

    assert [Scaled(n).forward(np.ones(())) for n in (2.0, 3.0)] == [2, 3]
