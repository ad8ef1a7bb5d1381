import operator

import numpy as np
import pytest

from refengine import graph, tiles
from refengine.symbolic import Variable
from tests.tiles.mirror import declare, run

x, y = graph.tensor("x", (2, 3)), graph.tensor("y", (4, 5))
image = graph.tensor("image", (1, 3, 4, 4))
n = Variable("n", 1, 64)


@pytest.mark.parametrize(
    "build",
    [
        lambda: x + y,
        lambda: x < y,
        lambda: x @ y,
        lambda: graph.where(graph.tensor("c", (), bool), x, y),
        lambda: graph.attention(x, y, y),
    ],
)
def test_a_mismatch_names_both_operands(build):
    with pytest.raises(ValueError, match=r"x: float32\[2, 3\].*y: float32\[4, 5\]"):
        build()


@pytest.mark.parametrize(
    ("a", "b"),
    [((3,), (3,)), ((2, 3), (3,)), ((3,), (5, 3, 4)), ((7, 1, 2, 3), (5, 3, 4)), ((2, 0), (0, 4))],
)
def test_matmul_shapes_are_numpys(a, b):
    assert (graph.tensor("a", a) @ graph.tensor("b", b)).shape == (np.ones(a) @ np.ones(b)).shape


def test_numbers_never_widen_a_float_and_tensors_promote_as_in_numpy():
    half, count = graph.tensor("h", (), "float16"), graph.tensor("i", (), "int32")
    results = [half * 2.5, np.float64(2) * half, half + x, count + 1, count / 2, (x > 0) * 2.0]
    expected = ["float16", "float16", "float32", "int32", "float64", "float32"]
    assert [result.dtype for result in results] == expected
    assert (x > 0).sum().dtype == "int64"


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int64", "uint64"])
@pytest.mark.parametrize("number", [300, -300, 2**63, 2**64, 0])
def test_integers_compare_with_and_divide_by_numbers_that_they_cannot_hold(dtype, number):
    array = np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    (a,) = declare(a=array)
    for op in (operator.lt, operator.ge, operator.eq, operator.ne, operator.truediv):
        got = run(op(number, a) if op is operator.ge else op(a, number or 1), {"a": array}).output
        exact = [op(number, v) if op is operator.ge else op(v, number or 1) for v in array.tolist()]
        assert got.tolist() == pytest.approx(exact)


def test_sizes_may_be_separate_arguments():
    assert x.reshape(3, -1) is x.reshape((3, 2)) is x.reshape(shape=[3, 2])
    assert x.permute(1, 0) is x.swapaxes(0, -1) is x.T
    assert (x.reshape(-1).ndim, x.expand(4, 2, 3).ndim) == (1, 3)


def test_a_name_is_any_printable_text():
    assert "h.0.attn.weight: float32[2] = input" in str(graph.tensor("h.0.attn.weight", (2,)))


@pytest.mark.parametrize(
    ("build", "ours"),
    [
        (lambda: x.sum(dim=0), "axis="),
        (lambda: x.mean(0, keepdim=True), "keepdims="),
        (lambda: graph.softmax(x, dim=-1), "axis="),
        (lambda: graph.stack([x, x], dim=1), "axis="),
        (lambda: graph.attention(x, x, x, is_causal=True), "causal="),
        (lambda: x.view(6), "x.reshape"),
        (lambda: x.transpose(0, 1), "x.swapaxes.* or x.permute"),
        (lambda: graph.transpose(x, 0, 1), "x.swapaxes"),
        (lambda: x.exp(), r"graph.exp\(x\)"),
        (lambda: graph.cat([x, x]), "graph.concatenate"),
        (lambda: graph.conv2d(image, image, x), r"conv2d\(x, w, stride\) \+ b"),
    ],
)
def test_pytorchs_spelling_is_answered_with_ours(build, ours):
    with pytest.raises((TypeError, AttributeError), match=f"write {ours}"):
        build()


def test_a_dimension_may_be_a_variable():
    rows = graph.tensor("rows", (n, 6))
    assert (rows @ rows.T).shape == (n, n)
    assert rows.reshape((-1, 2)).shape == (3 * n, 2)
    assert (rows.pad([(1, 1), (0, 0)]).shrink([(1, n + 1), (0, 6)]) + rows).shape == (n, 6)
    assert graph.Graph(rows).variables == {"n": n}
    with pytest.raises(ValueError, match=r"float32\[n, 6\].*float32\[m, 6\]"):
        rows + graph.tensor("other", (Variable("m", 1, 64), 6))


def test_the_same_work_is_one_node():
    assert graph.exp(x + 1) is graph.exp(x + 1)
    assert x.T.T is x
    assert x / 0.0 is not x / -0.0


def test_a_listing_shows_allocations_and_what_is_returned():
    hidden = graph.allocate(graph.where(graph.causal_mask(2, 3), x, 0), "hidden")
    assert str(graph.Graph({"total": hidden.sum(1, keepdims=True), "kept": hidden})) == (
        "t1: bool[2, 3] = causal(offset=0)\n"
        "x: float32[2, 3] = input\n"
        "t2: float32[2, 3] = where(t1, x, 0.0)\n"
        "hidden: float32[2, 3] = allocate(t2)\n"
        "total: float32[2, 1] = sum(hidden, axes=(1,))\n"
        "return total, hidden"
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: graph.tensor("my\nx", (1,)), "name must be"),
        (lambda: graph.tensor("x", (-1,)), "no negative size"),
        (lambda: graph.tensor("x", 3), "shape must be a sequence"),
        (lambda: graph.tensor("x", (1.5,)), "shape must be a sequence"),
        (lambda: graph.tensor("x", (1,), complex), "dtype must be"),
        (lambda: graph.Graph([x, graph.tensor("x", (9,))]), "two tensors are named 'x'"),
        (lambda: graph.Graph(graph.tensor("n", (n,))), "two different things"),
        (lambda: graph.Graph([]), "at least one"),
        (lambda: x + np.ones(3), "must be a graph tensor, got ndarray"),
        (lambda: bool(x > 0), "no value until it is run"),
        (lambda: x.sum(2), r"axis must be an integer in range\(-2, 2\)"),
        (lambda: x.sum((1, -1)), "at most once"),
        (lambda: x.permute((0, 0)), "each axis"),
        (lambda: x.reshape((4, -1)), "number of elements"),
        (lambda: x.expand((4, 3)), "only stretch"),
        (lambda: x.pad([(0, 0), (-1, 0)]), "0 or more"),
        (lambda: x.shrink([(0, 3), (0, 3)]), "start <= stop <= size"),
        (lambda: x.stride((0, 1)), "nonzero"),
        (lambda: x**y, "exponent must be a number"),
        (lambda: x & x, "boolean"),
        (lambda: graph.where(x, 1, 2), "condition must be boolean"),
        (lambda: graph.softmax(x > 0), "floating-point"),
        (lambda: graph.attention(x, x, x, causal="yes"), "causal must be"),
        (lambda: graph.attention(x, x, x, scale="big"), "scale must be"),
        (lambda: graph.attention(x, x, y), "one row for each key"),
        (lambda: graph.attention(x, x, x, mask=y), "mask must broadcast"),
        (lambda: graph.attention(x, x, x, graph.tensor("m", (), int)), "mask must be boolean"),
        (lambda: graph.attention(x, x, x, None, 0.0, True), "causal must be"),
        (lambda: graph.attention(x, x, x, None, 1), "causal must be"),
        (lambda: graph.attention(x, x, x, None, False, True), "scale must be"),
        (lambda: graph.attention(image, image[:, :2], image[:, :2]), "must divide"),
        (lambda: graph.tensor("u", (), "uint8") + 300, "300 does not fit in uint8"),
        (lambda: graph.attention(*(graph.tensor("h", (h, 1, 1)) for h in (6, 2, 3))), "2 or 6"),
        (lambda: np.ones((3, 2)) @ x, "a must be a graph tensor, got ndarray; .* under jit"),
        (lambda: x[[0, 1]], "indices must be a graph tensor, got list"),
        (lambda: tiles.attention(*np.ones((3, 2, 2)), None, 0.0, True), "causal must be"),
        (lambda: x[x > 0], "use graph.where"),
        (lambda: x[graph.arange(2), graph.arange(2)], "only one axis"),
        (lambda: graph.tensor("t", (8,)).shrink([(0, n)]), "start <= stop <= size"),
        (lambda: graph.concatenate([x, y]), "equal sizes except on axis 0"),
        (lambda: graph.concatenate(x), "xs must be a list"),
        (lambda: graph.stack([x, y]), "one shape"),
        (lambda: x[:0].argmax(0), "at least one element"),
        (lambda: graph.conv2d(image[:, :, :1], image), "filters .* are larger than"),
        (lambda: graph.conv2d(image, image[:, :2]), "equal channels"),
        (lambda: graph.conv2d(image, image, padding="same"), "padding must be"),
        (lambda: graph.max_pool2d(image, 0), "size must be"),
        (lambda: graph.embedding(x, y), "must hold integers"),
        (lambda: graph.cross_entropy(x, graph.arange(3)), "a class for each row"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError, IndexError, OverflowError), match=message):
        build()
