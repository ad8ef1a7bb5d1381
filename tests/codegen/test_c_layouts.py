"""Tiles that are large enough to be turned, laid out once, or built where they are stored."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from refengine import codegen, graph, tiles
from refengine.symbolic import Variable
from tests.codegen.compilers import agree, assert_close, needs_compiler
from tests.tiles import kernels
from tests.tiles.mirror import declare, plain_attention

pytestmark = needs_compiler
FEW = settings(max_examples=settings.default.max_examples // 12)
SEEDS, LANES = st.integers(0, 2**32), st.sampled_from([None, None, 4, 16])
RNG = np.random.default_rng(0)


def normal(*shape, dtype="float32"):
    return RNG.normal(size=shape).astype(dtype)


def two_products(rng):
    """A kernel shaped like attention, with a choice at every line."""
    pick = lambda *options: options[rng.integers(len(options))]  # noqa: E731
    rows, others = pick(16, 33, 40, 64), pick(8, 24, 35, 64)
    stop = pick("None", "i.stop")
    stores = ["square[i, j] = s", "square.T[j, i] = s.T"] * (stop == "None")
    return f"""
@tiles.kernel
def kernel(a, b, v, extra, out, sums, square, kept):
    for i in tiles.over(a.shape[0], by={rows}):
        mine = {pick("a[i]", "a[i] * 0.5", "a[i] - a[i].max(1, keepdims=True)", "a.T[:, i].T")}
        {pick("pass", "kept[i] = mine", "kept[i] = mine; mine = mine + 1", "kept.T[:, i] = mine.T")}
        acc, total = tiles.full((i, v.shape[1]), 0, a.dtype), tiles.full((i,), 0, a.dtype)
        for j in tiles.over(b.shape[0], by={others}, stop={stop}):
            s = {pick("mine @ b[j].T", "(b[j] @ mine.T).T", "mine @ (b[j] + 1).T")}
            {pick("pass", "s = s + extra[i, j]", "s *= 0.5", "s = s - s.mean(0)", "s = s * s")}
            {pick("pass", "s = np.where(tiles.positions(j) <= tiles.positions(i)[:, None], s, 0)")}
            total += {pick("s.sum(1)", "s.max(1)", "s.T.min(0)", "s.sum() + s.max(1)")}
            {pick("pass", "pass", *stores)}
            {pick("acc += s @ v[j]", "acc = acc * 0.5 + s @ v[j]", "acc += tiles.weigh(s, v[j])")}
        {pick("pass", "acc /= 1 + np.abs(total[:, None])", "acc = acc - acc.max(0)")}
        out[i] = acc
        sums[i] = total
"""


@FEW
@given(SEEDS, LANES)
def test_a_kernel_of_two_products(seed, lanes):
    rng = np.random.default_rng(seed)
    m, n, k, width = (int(rng.choice([5, 16, 24, 37, 64, 70])) for _ in range(4))
    shapes = {"a": (m, k), "b": (n, k), "v": (n, width), "extra": (m, n)}
    shapes |= {"out": (m, width), "sums": (m,), "square": (m, n), "kept": (m, k)}
    dtype = rng.choice(["float32", "float64"])
    arrays = {
        name: np.asarray(rng.normal(size=shape) / 4, dtype, order=rng.choice(["C", "C", "F"]))
        for name, shape in shapes.items()
    }
    agree(kernels.define(two_products(rng)).lower(**arrays), arrays, lanes=lanes)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_turned_attention_still_hides_what_a_mask_hides(dtype):
    q, k, v = (normal(2, 75, 20, dtype=dtype) for _ in range(3))
    wanted = plain_attention(q, k, v, causal=True)[:, :50].astype(dtype)
    v[0, 50], v[1, 60], k[0, 70] = np.nan, np.inf, np.nan
    output = codegen.jit(graph.attention)(q, k, v, causal=True)
    assert_close(output[:, :50], wanted)
    assert np.isnan(output[0, 50:]).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(8, 8), (3, 37, 150), (131, 9)])
def test_a_transpose_is_exact(shape, dtype):
    x, y = normal(*shape, dtype=dtype), normal(*shape, dtype=dtype).swapaxes(-1, -2).copy()
    got = codegen.jit(lambda x, y: x + y.swapaxes(-1, -2))(x, y)
    np.testing.assert_array_equal(got, x + y.swapaxes(-1, -2))


@FEW
@given(SEEDS, LANES)
def test_padding_along_the_lanes(seed, lanes):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=rng.integers(1, 30, 2)) * 9).astype(rng.choice([*"efd?bi"]))
    widths, step = rng.integers(0, 20, (2, 2)).tolist(), int(rng.choice([1, 1, -1, 2]))
    function = codegen.jit(lambda x: x.pad(widths)[:, ::step], codegen.Options(lanes))
    np.testing.assert_array_equal(function(x), np.pad(x, widths)[:, ::step], strict=True)


@pytest.mark.parametrize(
    ("left", "right"),
    [((5, 7, 20), (20, 32)), ((2, 3, 9, 8), (8, 19)), ((40, 1300), (1300, 210))],
)
def test_batches_are_stacked_and_deep_products_come_in_blocks(left, right):
    a, b = normal(*left), normal(*right)
    assert_close(codegen.jit(graph.matmul)(a, b), a @ b)
    assert_close(codegen.jit(graph.matmul)(a[..., ::2, :], b.T.copy().T), a[..., ::2, :] @ b)


def test_a_product_that_is_stored_and_then_changed_is_not_built_in_place():
    source = """
@tiles.kernel
def kernel(a, b, out, later):
    for i in tiles.over(a.shape[0], by=8):
        acc = a[i] @ b[:]
        out[i] = acc
        acc *= 2
        later[i] = acc
"""
    arrays = {"a": normal(20, 9), "b": normal(9, 16), "out": normal(20, 16)}
    arrays["later"] = normal(20, 16)
    out, later = agree(kernels.define(source).lower(**arrays), arrays)
    np.testing.assert_array_equal(2 * out, later)


def test_a_centred_row_is_worked_out_again_and_not_stored():
    x = normal(9, 300)
    program = tiles.lower(graph.layer_norm(*declare(x=x)), defaults=codegen.C_DEFAULTS)
    stores = [line.text for line in codegen.c_lines(program) if "store" in line.text]
    assert len([text for text in stores if "row" in text]) == 1
    agree(program, {"x": x})


def plain_convolution(x, w, stride, padding):
    x = np.pad(x, [(0, 0), (0, 0), *[(padding, padding)] * 2])
    windows = sliding_window_view(x, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.einsum("bchwij,fcij->bfhw", windows, w)


@FEW
@given(SEEDS, LANES)
def test_a_convolution_gathers_its_windows_a_tile_at_a_time(seed, lanes):
    rng = np.random.default_rng(seed)
    batch, channels, filters, rows, columns, stride = rng.integers(1, [3, 5, 20, 4, 4, 4]).tolist()
    padding, dtype = int(rng.integers(3)), rng.choice([*"effd"])
    image = normal(batch, channels, *rng.integers([3, 20], [12, 50]), dtype=dtype)
    arrays = {"x": np.asarray(image, order=rng.choice([*"CCF"]))}
    arrays["w"] = normal(filters, channels, rows, columns, dtype=dtype) / 4
    x, w = declare(**arrays)
    y = graph.conv2d(x, w, stride, padding)
    outputs = [y, *graph.gradients(y, [x, w], y / 8)]
    most = (int(rng.choice([5, 600])), int(rng.choice([1, 400, 56000])))
    program = tiles.lower(outputs, defaults=replace(codegen.C_DEFAULTS, gathered=most))
    got = agree(program, arrays, lanes=lanes)
    wanted = plain_convolution(*(a.astype("d") for a in arrays.values()), stride, padding)
    assert_close(got[0], wanted.astype(dtype))
    for pair in zip(got, tiles.Machine().run(tiles.lower(outputs), **arrays).output, strict=True):
        assert_close(*pair)


def test_only_numpy_copies_a_convolutions_windows():
    y = graph.conv2d(graph.tensor("x", (4, 8, 30, 30)), graph.tensor("w", (8, 8, 3, 3)))
    result = 4 * math.prod(y.shape)
    assert tiles.dram_needed(tiles.lower(y, defaults=codegen.C_DEFAULTS)) == result
    assert tiles.dram_needed(tiles.lower(y)) == 10 * result


@pytest.mark.parametrize("lanes", [None, 4, 8])
def test_a_product_writes_nothing_past_a_ragged_row(lanes):
    kernel = kernels.define("""
@tiles.kernel
def kernel(a, b, out):
    for i in tiles.over(a.shape[0], by=7):
        out[i] = a[i] @ b[:]
""")
    function = codegen.jit(kernel, codegen.Options(lanes))
    for width in (11, 50, 77):
        a, b, around = normal(16, 9), normal(9, width), np.ones((17, 99), "float32")
        function(a, b, around[:16, :width])
        assert_close(around[:16, :width], a @ b)
        assert (around[:, width:] == 1).all()
        assert (around[16] == 1).all()


@FEW
@given(SEEDS, LANES)
def test_a_product_of_an_operand_that_was_flattened_out_of_order(seed, lanes):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([2, 6, 7, 16, 17, 20, 33], rng.integers(3, 5))
    x = normal(*sizes[:3], *sizes[3:] % 4 + 1, dtype=rng.choice([*"ffd"]))
    x, order = x.transpose(rng.permutation(x.ndim)), rng.permutation(x.ndim).tolist()
    rows = math.prod(x.shape[n] for n in order[: rng.integers(1, x.ndim)])
    flat, width = x.transpose(order).reshape(rows, -1), int(rng.choice([1, 5, 16, 70]))
    a, b = (normal(n, width, dtype=x.dtype) for n in flat.shape)

    def products(m, a, b):
        return [m @ b, m.T @ a, a.T @ m, b.T @ m.T][seed % 4]

    function = lambda x, a, b: products(x.permute(order).reshape(rows, -1), a, b)  # noqa: E731
    assert_close(codegen.jit(function, codegen.Options(lanes))(x, a, b), products(flat, a, b))


@pytest.mark.parametrize(("lanes", "run"), [(4, 7), (8, 15), (16, 17)])
def test_ragged_runs_are_not_turned_in_whole_vectors(lanes, run):
    x, g = normal(16, run, 20).T, normal(20 * run, 16)
    function = lambda x, g: x.reshape(-1, 16).T @ g  # noqa: E731
    assert_close(codegen.jit(function, codegen.Options(lanes))(x, g), function(x, g))


def test_an_option_given_as_a_keyword_is_told_where_to_go():
    with pytest.raises(TypeError, match=r"codegen.Options\(threads=...\)"):
        codegen.jit(graph.softmax, threads=1)


@FEW
@given(SEEDS, LANES)
def test_short_rows_are_folded_a_square_at_a_time(seed, lanes):
    rng = np.random.default_rng(seed)
    dtype, by = rng.choice(["float16", "float32", "float64"]), int(rng.choice([7, 16, 37]))
    x = rng.integers(-9, 9, (3, rng.integers(1, 60), rng.choice([2, 11, 16, 50]))).astype(dtype)
    x.flat[rng.integers(x.size, size=3)] = np.nan, np.inf, -np.inf

    @tiles.kernel
    def folds(x, sums, highs, lows):
        for i in tiles.over(x.shape[1], by=by):
            tile = x[:, i].astype(dtype)
            sums[:, i], highs[:, i], lows[:, i] = tile.sum(2), tile.max(2), tile.min(2)

    rows = tiles.Varying(x, n := Variable("n", 1, 64), 1)
    got = np.zeros((3, *x.shape[:2]), dtype)
    run, outputs = codegen.jit(folds, codegen.Options(lanes)), [tiles.Varying(y, n, 1) for y in got]
    run(rows, *outputs)
    assert "add_each" in codegen.to_c(run.program(rows, *outputs))
    with np.errstate(invalid="ignore"):
        np.testing.assert_equal(got, [x.sum(2), x.max(2), x.min(2)])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("afterwards", ["pass", "hidden *= 2", "hidden = hidden - 1"])
def test_an_operand_that_is_also_stored_is_made_where_it_goes(order, afterwards):
    kernel = kernels.define(f"""
@tiles.kernel
def kernel(x, w, kept, out):
    for i in tiles.over(x.shape[0], by=24):
        hidden = np.maximum(x[i], 0)
        kept[i] = hidden
        {afterwards}
        out[i] = hidden @ w[:, :]
""")
    arrays = {"x": normal(100, 32), "w": normal(32, 20), "out": normal(100, 20)}
    arrays["kept"] = np.zeros((100, 32), "float32", order)
    agree(program := kernel.lower(**arrays), arrays)
    in_place = re.search(r"small_product_1\([^;]*kept", codegen.to_c(program))
    assert bool(in_place) == (afterwards == "pass")


@pytest.mark.parametrize("width", [16, 100])
def test_a_gain_is_copied_once_for_all_the_rows(width):
    x, gain = normal(3000, width), normal(2 * width + 1)[1::2]
    run = codegen.jit(graph.rms_norm)
    assert_close(run(x, gain), x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * gain)
    assert "!task->again" in codegen.to_c(run.program(x, gain))


def test_a_tile_keeps_what_it_loaded_when_its_buffer_is_stored_to():
    @tiles.kernel
    def shuffle(x, out):
        for i in tiles.over(40, by=8):
            x[i] = 2 * x[i]
        doubled = x[:].copy()
        x[:] = doubled + 1
        for i in tiles.over(40, by=8):
            out[i] = x[i] + doubled.sum()

    x, out = np.arange(40.0), np.zeros(40)
    codegen.jit(shuffle)(x, out)
    np.testing.assert_equal([x, out], 2 * np.arange(40) + [[1], [1561]])
