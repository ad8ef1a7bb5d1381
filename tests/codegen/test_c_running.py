"""Threads, the cache, and what is built on compiled code: steps, training and tuning."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from refengine import codegen, graph, optim, tiles, training, tuning
from refengine.codegen.c import compiler, nests, operations, runtime
from refengine.symbolic import Variable
from tests.codegen.compilers import needs_compiler

pytestmark = needs_compiler
X = np.random.default_rng(0).normal(size=(3, 300, 40)).astype("float32")


def attend(x):
    return graph.layer_norm(graph.attention(x, x, x, causal=True))


@pytest.fixture
def compilations(monkeypatch):
    """The sources that are compiled from here on."""
    runtime.entry()
    sources, run = [], compiler.run

    def counted(arguments, source):
        sources.extend([source] * bool(source))
        return run(arguments, source)

    monkeypatch.setattr(compiler, "run", counted)
    return sources


def test_threads_change_no_bit():
    alone = codegen.jit(attend, codegen.Options(threads=1))(X)
    for threads in (2, 3, 7, 1000):
        shared = codegen.jit(attend, codegen.Options(threads=threads))
        assert all(np.array_equal(shared(X), alone) for _ in range(5))


def test_pythons_own_threads_may_call_at_once():
    function = codegen.jit(attend)
    inputs = [X * n for n in range(12)]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal([*pool.map(function, inputs)], [*map(function, inputs)])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_threads_of_its_own():
    function = codegen.jit(attend, codegen.Options(threads=2))
    wanted = function(X)
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        os._exit(0 if all(np.array_equal(function(X), wanted) for _ in range(3)) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_library_is_compiled_once_for_each_compiler(compilations, monkeypatch, tmp_path):
    monkeypatch.setattr(compiler, "cache_folder", lambda: tmp_path / "é c")
    program = tiles.lower(graph.tensor("x", (3,)) + 41)
    for run in (codegen.build(program), pickle.loads(pickle.dumps(codegen.build(program)))):
        assert run(x=[1, 2, 3]).tolist() == [42, 43, 44]
    assert len(compilations) == 1
    monkeypatch.setenv("CC", f"{os.environ.get('CC', 'cc')} -O1")
    codegen.build(program).ready()
    assert len([*(tmp_path / "é c").glob("*.so")]) == 2


def test_a_failed_compilation_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(compiler, "cache_folder", lambda: tmp_path)
    with pytest.raises(codegen.CompilerError, match="failed"):
        compiler.compiled("this is not C")
    assert not list(tmp_path.iterdir())


def parameters():
    rng = np.random.default_rng(1)
    shapes = {"float32": [(), (0,), (9001,), (70, 50)], "float64": [(33,)], "float16": [(5, 7)]}
    arrays = [rng.normal(size=x).astype(dtype) for dtype in shapes for x in shapes[dtype]]
    return [*arrays, arrays[3].copy().T, arrays[3].copy()[::-2, 3:]]


@pytest.mark.parametrize("name", ["SGD", "AdamW", "RMSprop", "Lion"])
def test_a_step_is_numpys_to_the_last_bit_and_a_new_rate_compiles_nothing(name, compilations):
    ours, theirs = (getattr(optim, name)(parameters(), backend=x) for x in ("c", "numpy"))
    rng = np.random.default_rng(2)
    for step in range(4):
        grads = [rng.normal(size=p.shape).astype(p.dtype) for p in ours.params]
        grads[2][:2] = np.nan, np.inf
        compilations.clear()
        for optimizer in (ours, theirs):
            optimizer.param_groups[0]["lr"] = 0.1 / (step + 1)
            optimizer.step(grads)
        assert not (step and compilations)
    np.testing.assert_equal(ours.params, theirs.params)
    np.testing.assert_equal(ours.state, theirs.state)
    assert ours.stats.fused_steps == 4


def test_a_gradient_may_be_in_the_other_byte_order():
    opt = optim.SGD([np.zeros(3, "float32")], lr=1, backend="c")
    for _ in range(4):
        opt.step([np.array([1, 2, 3], np.dtype("float32").newbyteorder())])
    assert opt.params[0].tolist() == [-4, -8, -12]


def test_an_interrupted_step_is_whole(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    call = runtime.Runner.__call__

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return call(*arguments)

    ours, theirs = (optim.AdamW(parameters(), backend=x) for x in ("c", "numpy"))
    theirs.step(parameters())
    monkeypatch.setattr(runtime.Runner, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ours.step(parameters())
    np.testing.assert_equal([ours.params, ours.state], [theirs.params, theirs.state])


def test_training_follows_numpys_losses():
    config = training.Config(width=8, layers=1, hidden=12, dtype="float64")
    ours, theirs = (training.train(5, config, 6, backend=x).losses for x in ("c", "numpy"))
    np.testing.assert_allclose(ours, theirs, 1e-9)


def test_a_schedule_is_checked_and_timed():
    schedule = {"tile_size_m": 16, "tile_size_n": 32, "fusion_strategy": "both"}
    result = tuning.evaluate(schedule, backend="c", shape=(2, 50, 8), seconds=0.01)
    assert result["numerical_error"] < 1e-5
    assert result["ir_scans"] == 1


def test_state_that_was_replaced_by_hand_is_checked_before_c_sees_it():
    optimizer = optim.Adam([np.ones(100, "float32")], backend="c")
    estimate = optimizer.estimate()
    optimizer.step([np.ones(100, "float32")])
    assert optimizer.stats == estimate
    before = optimizer.params[0].copy()
    for wrong in (np.ones(3, "f"), np.ones(100, "e"), np.broadcast_to(np.float32(1), (100,))):
        optimizer.state[0]["m"] = wrong
        with pytest.raises(ValueError, match=r"\['m'\] is (float|read-only)"):
            optimizer.step([np.ones(100, "float32")])
    np.testing.assert_array_equal(optimizer.params[0], before)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("threads", [1, 3])
def test_repeated_steps_in_c_equal_numpys_in_any_layout(dtype, threads):
    def rule(at, end, update, jobs, *, t, lr=0.1):  # names that the C around the loop has too
        update = 0.9 * update + end
        return at - lr / t * update / (np.sqrt(jobs) + 1), update, jobs + end**2

    def arrays(seed):
        rng = np.random.default_rng(seed)
        made = [rng.normal(size=x).astype(dtype) for x in [(), 0, 7, 40_003, (9, 5), (6, 8)]]
        return [*made[:4], made[4].T, made[5][::2, ::-3]]

    ours = optim.Optimizer(arrays(0), rule, backend="c", threads=threads)
    theirs = optim.Optimizer(arrays(0), rule, fused=False)
    for seed in range(1, 7):
        for optimizer in (ours, theirs):
            optimizer.param_groups[0]["lr"] = 1 / seed
            optimizer.step([x.copy() if seed % 2 else x for x in arrays(seed)])
    np.testing.assert_equal((ours.params, ours.state), (theirs.params, theirs.state))
    assert ours.stats.fused_steps == 6


def test_parts_of_a_sum_do_not_depend_on_the_threads():
    x = np.random.default_rng(3).normal(size=(9001, 70)).astype("float32")

    def sums(x):
        return x.sum(), x.min(0), x.T @ x, graph.softmax(x, 0)

    alone, shared = (codegen.jit(sums, codegen.Options(threads=n))(x) for n in (1, 5))
    np.testing.assert_equal(shared, alone)
    for got, want in zip(alone, tiles.jit(sums)(x.astype("float64")), strict=True):
        np.testing.assert_allclose(got, want, 1e-4, 1e-5 * np.abs(want).max())


def test_a_sum_in_parts_takes_any_length():
    total, n = codegen.jit(lambda x: (x.sum(), x.max(0))), Variable("n", 1, 50_000)
    for length in (1, 7, 6251, 50_000):
        x = np.arange(length * 64).reshape(length, 64) % 1001 - 2000
        np.testing.assert_equal(total(tiles.Varying(x, n)), (x.sum(), x.max(0)))
    assert any("parts" in line.text for line in total.program(tiles.Varying(x, n)).lines)


def test_a_results_memory_is_used_again_only_once_every_view_has_gone():
    double, x = codegen.jit(lambda x: 2 * x), np.ones((600, 600), "float32")
    first = double(x)
    address, corner = first.ctypes.data, first.T[:3].reshape(3, 2, 300)[..., :2]
    del first
    held = [double(3 * x) for _ in range(3)]
    assert (corner == 2).all()
    assert address not in [y.ctypes.data for y in held]
    del corner
    assert double(x).ctypes.data == address
    assert address % 64 == 0


def test_a_repeated_call_notices_every_change_in_its_arrays():
    function = codegen.jit(lambda unused, x, y: {"gap": y - x, "x": x})
    x, y = X[0, :40], X[1, :40]
    for a, b in [(x, y), (y, x), (x.T, y), (x[:3], y[:3]), (x.astype("d"), y), (x, y)] * 3:
        np.testing.assert_equal(function(X, a, b), {"gap": b - a, "x": a})
    assert not np.shares_memory(function(X, x, y)["x"], x)


def test_a_generator_that_is_changed_while_running_has_c_of_its_own(monkeypatch):
    def run():
        return codegen.build(tiles.lower(-graph.tensor("x", ())))(x=np.float32(2))

    with monkeypatch.context() as patch:
        patch.setitem(operations.OPERATORS, np.negative, "+")
        assert run() == 2
    assert run() == -2
    monkeypatch.setattr(nests, "operate", lambda _, operands, dtype: operands[0])
    assert run() == 2


def test_another_process_finds_the_c_that_was_written_and_a_changed_program_does_not(tmp_path):
    code = """if True:
        import sys
        import numpy as np
        from refengine import codegen, graph, tiles
        from refengine.symbolic import Variable
        x = graph.tensor("x", (Variable("n", 1, 9), 3))
        program = tiles.lower(x[::2].sum(0) + float(sys.argv[1]))
        sys.argv[2:] and repr(program)
        print(codegen.build(program)(x=np.ones((3, 3), "f"))[0])
    """
    written = []
    for seed, arguments in enumerate([["1"], ["1", "printed"], ["1.5"]]):
        settings = {"XDG_CACHE_HOME": str(tmp_path), "PYTHONHASHSEED": str(seed)}
        output = subprocess.check_output(
            [sys.executable, "-c", code, *arguments], env=os.environ | settings
        )
        assert float(output) == 2 + float(arguments[0])
        written.append(len([*tmp_path.rglob("*.c")]))
    assert written == [1, 1, 2]
