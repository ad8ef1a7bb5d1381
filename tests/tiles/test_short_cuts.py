"""Each of the executor's short cuts gives what the general form gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refengine import graph, tiles
from refengine.kernels import fuse
from refengine.symbolic import Variable
from refengine.tiles import arena, idioms, numerics, steps, stretching
from refengine.tiles.placement import Placement
from tests.tiles.mirror import Mirror, Tangle, plain_softmax

seeds = st.integers(0, 2**32)
dtypes = st.sampled_from(["float32", "float64", "int32", "uint8", "bool"])


def awkward(rng, shape, dtype):
    """Small whole numbers, so that sums are exact, and a few that are not numbers at all."""
    x = np.asarray(rng.integers(-3, 4, shape)).astype(dtype)
    if x.dtype.kind == "f":
        odd = rng.choice([np.nan, np.inf, -np.inf, -0.0], shape)
        x = np.where(rng.random(shape) < 0.002, odd, x).astype(dtype)
    return x


@given(seeds, dtypes, st.sampled_from([np.add, np.maximum, np.minimum]))
def test_a_reduction_equals_numpys(seed, dtype, combine):
    rng = np.random.default_rng(seed)
    dtype = combine.reduce(np.zeros(1, dtype)).dtype
    x = awkward(rng, rng.permutation([rng.choice([1, 3]), 20, 60]), dtype)
    for axes in [(), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]:
        for y in (x, x.T):
            with np.errstate(invalid="ignore"):
                got, wanted = numerics.reduce(combine, y, axes), combine.reduce(y, axes)
            np.testing.assert_array_equal(got.reshape(wanted.shape), wanted, strict=True)


def test_a_long_sum_does_not_drift():
    x = np.full((1, 2**20), 0.1, "float32")
    assert numerics.reduce(np.add, x, (1,)).item() == pytest.approx(0.1 * 2**20, rel=1e-6)


@given(seeds, dtypes)
def test_choosing_gives_the_bits_that_where_does(seed, dtype):
    rng, shapes = np.random.default_rng(seed), [(40, 40), (40, 40), (40, 1), ()]
    condition = rng.random(shapes[rng.integers(3)]) < rng.choice([0, 0.5, 0.5, 1])
    sides = [awkward(rng, shape, dtype) for shape in shapes]
    sides += [np.array(x).astype(dtype) for x in (0.0, -0.0)]
    for a in sides:
        for b in sides:
            numerics.choose(condition, a, b, out := np.empty((40, 40), dtype))
            assert out.tobytes() == np.broadcast_to(np.where(condition, a, b), out.shape).tobytes()


@given(seeds, st.integers(-50, 50), st.booleans())
def test_hiding_a_corner_equals_the_whole_mask(seed, offset, shuffled):
    rng, kinds = np.random.default_rng(seed), {"row": "int64", "column": "int64", "x": "float32"}
    kernel = fuse(lambda row, column, x: np.where(row <= column, x, -9.0), kinds, ["x"])
    row, column = rng.permutation(40) if shuffled else np.arange(40), np.arange(30) + offset
    for ends in ((row, column[:, None]), (column[:, None], row), (row[:1], column[:, None])):
        x = awkward(rng, (2, 30, 40), "float32")
        wanted = np.where(ends[0] <= ends[1], x, np.float32(-9))
        idioms.hide_corner(kernel, [*ends, x], x)
        np.testing.assert_array_equal(x, wanted)


def idioms_in(program):
    return sum(len(list(idioms.find(scan.body))) for scan in program.scans)


def test_only_a_causal_mask_is_taken_for_one():
    q = graph.tensor("q", (8, 4))
    assert idioms_in(tiles.lower(graph.attention(q, q, q, causal=True))) == 1

    @tiles.kernel
    def opposite(x, out):
        y, places = x[:, :] * 2, tiles.positions(4)
        out[:, :] = np.where(places <= places[:, None], -9.0, y)

    assert idioms_in(opposite.lower(np.ones((4, 4)), np.ones((4, 4)))) == 0


@pytest.mark.parametrize("combine", [np.maximum, np.minimum])
@pytest.mark.parametrize("limit", [0, -2, np.nan, np.inf, -np.inf])
def test_a_bound_equals_the_maximum_or_minimum(combine, limit):
    x, limit = awkward(np.random.default_rng(0), (9, 900), "float32"), np.array(limit, "float32")
    for pair in ((x, limit), (limit, x), (x[0], limit)):
        numerics.bound(combine, *pair, out := np.empty_like(x))
        np.testing.assert_array_equal(out, np.broadcast_to(combine(*pair), x.shape))


def padding(x, width):
    return [(0, 0)] * (x.ndim - 2) + [(1, 2), (width, 1)]


#: Work that is stretched, rewritten or done whole. ``m`` is ``graph`` or ``np``.
LONE = {
    "negative": lambda m, x: -x,
    "sums": lambda m, x: [x.sum(), x.sum(0), x.sum(-1), x.sum((0, 2))],
    "extremes": lambda m, x: [x.min(), x.max(0), x.min(1), x.min(-1)],
    "counts": lambda m, x: [(x > 0).sum(), (x[..., ::2] > x[..., ::-2]).sum(1), (x != x).sum(-1)],
    "clip": lambda m, x: [
        *(m.minimum(m.maximum(x * n, -1), n) for n in (2, -2)),
        *(m.maximum(m.minimum(x * n, n), -1) for n in (3, -3)),
        m.minimum(m.maximum(x + 1, 0), x),
    ],
    "argmax": lambda m, x: [x.argmax(), x.argmax(0), x.argmax(1), x.argmax(-1)],
    "matmul": lambda m, x: [x @ x.swapaxes(1, 2), x[..., :1] @ x[:, :1]],
    "pad": lambda m, x: [m.pad(x, padding(x, n)) for n in (0, 2)],
    "padded sums": lambda m, x: m.pad(x, padding(x, 1))[::-1].sum(0),
    "padded reshape": lambda m, x: m.pad(x, padding(x, 1)).reshape(-1)[3:],
    "reshape": lambda m, x: [x.swapaxes(0, 1).reshape(-1), x[:, ::-1, 1:].reshape(-1)],
    "join": lambda m, x: [m.concatenate([x, -x, x[:, :0], x[:, ::2]], 1) * 2, m.stack([x, x], -1)],
    "sum of pads": lambda m, x: [
        m.pad(x, [(0, 0), (1, 3 + x.shape[1]), (1, 0)])
        + m.pad(-x, [(0, 0), (gap + x.shape[1], 4 - gap), (1, 0)])
        for gap in (0, 1, 2)
    ],
}


@pytest.mark.parametrize("name", LONE)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_lone_operations_equal_numpys_counted_or_not(name, dtype, monkeypatch):
    monkeypatch.setattr(steps, "THREADS_FROM_CELLS", 1)
    monkeypatch.setattr(steps, "threads_available", lambda: 3)
    rng, small = np.random.default_rng(0), tiles.Defaults(700, 100, (4, 4, 64), stretch=True)
    f = tiles.jit(lambda x: listed(LONE[name](graph, x)), defaults=small)
    for shape in ((3, 7, 301), (41, 13, 3), (1, 1, 1)):
        x = awkward(rng, shape, dtype)
        for y in (x, np.asfortranarray(x), x[::-1, :, ::2]):
            counted = tiles.Machine().run(f.program(y), x=y).outputs.values()
            with np.errstate(invalid="ignore"):
                wanted = listed(LONE[name](np, y))
            for *both, want in zip(f(y), counted, wanted, strict=True):
                np.testing.assert_array_equal(both, [want, want])


def listed(x):
    return x if isinstance(x, list) else [x]


@pytest.mark.parametrize(
    "name", ["negative", "sums", "counts", "pad", "reshape", "join", "sum of pads"]
)
@pytest.mark.parametrize("shape", [(0, 2, 3), (2, 0, 3), (2, 3, 0)])
def test_lone_operations_take_empty_arrays(name, shape):
    x = np.ones(shape, "float32")
    got = tiles.jit(lambda x: listed(LONE[name](graph, x)))(x)
    for ours, wanted in zip(got, listed(LONE[name](np, x)), strict=True):
        np.testing.assert_array_equal(ours, wanted, strict=True)


def stretched_by(function, *shapes, alone=True):
    program = tiles.lower(function(*(graph.tensor(f"x{n}", s) for n, s in enumerate(shapes))))
    (scan,) = program.scans
    return {x.name: n for x, n in stretching.stretched(scan, Placement(scan), alone).items()}


def test_only_an_axis_that_one_call_goes_along_is_stretched():
    square = (5000, 5000)
    assert stretched_by(graph.exp, square) == {"i": 5000}
    assert stretched_by(lambda x: graph.exp(x) + 1, square) == {}
    assert stretched_by(graph.matmul, square, square) == {"i": 5000, "j": 5000}
    assert stretched_by(lambda a, b: graph.gelu(a @ b), square, square) == {}
    assert stretched_by(lambda x: x.sum(0), square) == {"i": 4096}
    assert stretched_by(lambda x: x.sum(0), square, alone=False) == {}
    assert stretched_by(lambda x: x.sum(), square) == {"i": 5000}


def test_a_tile_of_the_callers_is_kept(monkeypatch):
    shapes = []
    monkeypatch.setattr(numerics, "matmul", lambda a, b, out: shapes.append(a.shape) or out)
    tiles.jit(graph.matmul, tile=(2, 4))(np.ones((4, 4)), np.ones((4, 4)))
    assert shapes == [(2, 4), (2, 4)]


@pytest.mark.parametrize("exponent", [-2, -1, -0.5, 0.5, 3])
def test_a_cheap_power_is_the_power(exponent):
    x = np.array([0, 1e-3, 0.7, 2, -3, 1e10, np.inf, np.nan], "float32")
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(tiles.jit(graph.power)(x, exponent), x**exponent, rtol=1e-6)


def test_a_float16_output_is_rounded_for_its_other_users_too():
    x = np.array([1.0004, 7e4, 1e-8, np.nan], "float32")
    got = tiles.jit(lambda x: [y := graph.cast(x, "float16"), graph.cast(y, "float32")])(x)
    np.testing.assert_array_equal(got, [[1, np.inf, 0, np.nan]] * 2)
    assert got[0].dtype == np.float16


@pytest.mark.parametrize("shape", [(), (0,), (3, 3)])
@pytest.mark.parametrize("dtype", ["int8", "uint64"])
def test_taking_rows_equals_indexing(shape, dtype):
    rng = np.random.default_rng(0)
    rows = np.asarray(rng.integers(-100 * (dtype == "int8"), 100, shape, dtype))
    f = tiles.jit(lambda x, i: [x[i], x[:, i], x[::-1, 1:][i]])
    x = rng.integers(0, 99, (100, 100, 2)).astype("float32")
    for table in (x, np.asfortranarray(x), graph.to_bfloat16(x)):
        for got, wanted in zip(
            f(table, rows), [x[rows], x[:, rows], x[::-1, 1:][rows]], strict=True
        ):
            np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    ("function", "index"),
    [(graph.embedding, np.int8(-1)), (graph.index, -4), (graph.index, np.uint64(2**64 - 1))],
)
def test_taking_a_row_that_is_not_there_is_refused(function, index):
    with pytest.raises(IndexError, match=f"from 0 to 2, got {index}"):
        tiles.jit(function)(np.ones((3, 2), "float16"), np.array([index]))


@pytest.mark.parametrize("values", [[], [2], [1, 5, 5]])
def test_argmax_takes_a_variable_size_that_may_be_zero(values):
    x, f = np.array(values, float), tiles.jit(graph.argmax)
    varying = tiles.Varying(x, Variable("n", 0, 9))
    counted = tiles.Machine().run(f.program(varying), x=x).output
    assert f(varying) == counted == (x.argmax() if values else 0)


@pytest.mark.parametrize("shape", [(), (9,), (3, 3)])
@pytest.mark.parametrize("added", [(), (3,)])
def test_adding_to_rows_equals_add_at(shape, added):
    rng = np.random.default_rng(0)
    region = (rng.integers(0, 100, shape, "int8"), slice(2, 5), ...)
    got, wanted, x = np.zeros((100, 7)), np.zeros((100, 7)), rng.random(added)
    numerics.add_at(got, region, x)
    np.add.at(wanted, region, x)
    np.testing.assert_array_equal(got, wanted)


def test_a_tile_that_changes_after_its_store_is_not_made_in_the_output():
    @tiles.kernel
    def twice(x, first, second):
        for i in tiles.over(4, by=2):
            y = x[i] + 1
            first[i] = y
            for _ in tiles.over(2, by=1):
                y *= 2
            second[i] = y

    x, first, second = np.arange(4.0), np.empty(4), np.empty(4)
    tiles.jit(twice)(x, first, second)
    assert (first.tolist(), second.tolist()) == ([1, 2, 3, 4], [4, 8, 12, 16])


def test_a_product_over_nothing_is_zero_whatever_the_arena_held():
    tiles.jit(lambda a, b: (a @ b).sum())(np.ones((2, 3)), np.ones((3, 2)))
    assert tiles.jit(lambda a, b: (a @ b).sum())(np.ones((2, 0)), np.ones((0, 2))) == 0


def test_threads_inside_a_call_and_around_it_keep_their_tiles_apart(monkeypatch):
    monkeypatch.setattr(steps, "THREADS_FROM_TILE", 1)
    monkeypatch.setattr(steps, "threads_available", lambda: 3)
    f = tiles.jit(lambda x: graph.softmax(x * 2).T.sum(1), defaults=tiles.Defaults(2000))
    xs = np.random.default_rng(0).normal(size=(8, 100, 500))
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_allclose(list(pool.map(f, xs)), plain_softmax(2 * xs).sum(1))


def test_the_arena_keeps_a_bounded_amount(monkeypatch):
    monkeypatch.setattr(arena, "MOST_BYTES", 10_000)
    own = arena.Arena()
    arrays = [own.take(slot, (250,), np.dtype("float64")) for slot in range(9)]
    assert sum(slot.size for slot in own.slots.values()) <= 10_000
    assert np.shares_memory(arrays[8], own.take(8, (2, 3), np.dtype("int8")))
    assert not any(np.shares_memory(arrays[0], other) for other in arrays[1:])


@pytest.mark.parametrize("function", [lambda x: 2 * x + 1, graph.softmax, graph.layer_norm])
def test_a_transposed_array_is_worked_on_as_it_lies(function):
    x, f = np.random.default_rng(0).normal(size=(3, 4, 5)).transpose(1, 2, 0), tiles.jit(function)
    np.testing.assert_allclose(f(x), f(x.copy()))
    assert f(x).strides == x.strides


@pytest.mark.parametrize("axis", [-1, -2])
def test_an_argmax_of_scores_that_are_recomputed_is_not_one_of_what_they_load(axis):
    def peaks(q, k, v):
        weights = graph.softmax(scores := q @ k.T)
        return weights @ v, scores.argmax(axis), weights.argmax(axis)

    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 90, 8))
    _, *found = tiles.jit(peaks)(q, k, v)
    wanted = [(q @ k.mT).argmax(axis), plain_softmax(q @ k.mT).argmax(axis)]
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("grow", [Mirror, Tangle])
@given(seeds)
def test_short_cuts_after_any_node_of_a_random_graph(grow, seed):
    mirror = grow(seed)
    outputs = [mirror.pool[-1][0]]
    nodes = [x for x in graph.topological(outputs) if x.ndim and all(x.shape) and x.dtype == "d"]
    for x in mirror.random.sample(nodes, min(3, len(nodes))):
        axis, rows = mirror.random.randrange(x.ndim), x.reshape(-1, x.shape[-1])
        uses = [x.argmax(axis), x.min(axis), rows[rows.argmax(0)], (x > 0.1).sum(), x[::-1]]
        uses += [graph.concatenate([x, -x], axis), graph.minimum(graph.maximum(x, -0.5), 0.5)]
        outputs += mirror.random.sample(uses, 2)
    program = tiles.lower(outputs)
    arrays = {name: mirror.arrays[name] for name in program.input_names}
    wanted = tiles.Machine().run(program, **arrays).output
    found = tiles.machine.build(program)(**arrays)
    for got, want in zip(*([x] if len(outputs) == 1 else x for x in (found, wanted)), strict=True):
        np.testing.assert_allclose(got, want, 1e-9, 1e-9, strict=True)


@pytest.mark.parametrize("shape", [(1_000_003, 2), (3, 40_001, 3)])
def test_a_sum_down_a_tall_matrix_does_not_drift(shape):
    x = np.full(shape, 0.1, "float32")
    np.testing.assert_allclose(tiles.jit(lambda x: x.sum(-2))(x), x.sum(-2, float), 2e-5)


def test_a_column_is_negated_straight_into_its_place():
    x = np.arange(24.0).reshape(3, 8)
    negated = tiles.jit(lambda x: -x, tile=(3, 1))(x)
    np.testing.assert_equal(negated, 0 - x)
