"""The wide benchmark in C, with attention, Adam and a training step, beside PyTorch.

With words as arguments it prints the rows whose name holds one of them, and records nothing.
It needs Linux.
"""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch

from benchmarks import torch_sorter, wide
from benchmarks.harness import record
from benchmarks.peak import peak_flops
from refengine import codegen, graph, optim, tiles, training
from refengine.codegen.c import compiler
from refengine.measurements import Target
from refengine.training.loop import BATCH, BETAS, WEIGHT_DECAY, step_graph

OURS, EAGER, COMPILED = "C", "PyTorch", "torch.compile"
ROUNDS, TURN, PAUSE = 15, 0.02, 0.02
#: A short call is at the mercy of whatever else the host runs, so it gets more turns.
SHORT, MORE_ROUNDS = 1e-3, 60
#: Fusion's gain is small beside that noise, and gets more still.
FUSION_ROUNDS = 400
Call = Callable[[], Any]

#: Heads, length and width.
ATTENTION = ((64, 128, 64), (8, 512, 64), (2, 4096, 64), (6, 1000, 80), (24, 333, 32))
GOALS = {
    "Softmax, 1024 × 1024": 1.1,
    "Layer norm, 4096 × 768": 1.5,
    "Cross-entropy, 512 × 50257": 5,
}


class Row(NamedTuple):
    """Some work, and a way to make its contenders. Rows with one ``target`` share a goal."""

    name: str
    contenders: Callable[[], dict[str, Call]]
    target: str = ""
    goal: float = 0


@contextmanager
def pinned() -> Iterator[None]:
    """Keep this thread on one core, and every other thread on the rest.

    Two spinning threads that Linux has put on one core can make a call ten times slower.
    """
    cores = os.sched_getaffinity(0)
    threads = [*map(int, os.listdir("/proc/self/task"))]
    for thread in threads:
        mine = thread == threading.get_native_id()
        os.sched_setaffinity(thread, {min(cores)} if mine else cores - {min(cores)} or cores)
    yield
    for thread in threads:
        os.sched_setaffinity(thread, cores)


def mean_call(call: Call) -> float:
    """One turn, after a pause in which other libraries' threads go to sleep."""
    time.sleep(PAUSE)
    start, count = time.perf_counter(), 0
    while not count or time.perf_counter() - start < TURN:
        call()
        count += 1
    return (time.perf_counter() - start) / count


def best_times(calls: Mapping[str, Call], more_rounds: int = MORE_ROUNDS) -> dict[str, float]:
    """Seconds for one call of each, in the best of its turns."""
    for call in calls.values():
        call()
    with pinned():
        rounds = more_rounds if max(map(mean_call, calls.values())) < SHORT else ROUNDS
        turns = [{name: mean_call(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in turns) for name in calls}


def functions(
    arrays: Callable[[], Any], ours: wide.Function, theirs: wide.Function
) -> dict[str, Call]:
    """A function of graph tensors and its twin in PyTorch, once they are seen to agree."""
    torch.compiler.reset()
    given = arrays()
    tensors = [*map(torch.from_numpy, given)]
    calls: dict[str, Call] = {
        OURS: partial(codegen.jit(ours), *given),
        EAGER: partial(theirs, *tensors),
        COMPILED: partial(torch.compile(lambda *xs: theirs(*xs), dynamic=False), *tensors),
    }
    for got, want in zip(*(wide.results(calls[name]()) for name in (OURS, EAGER)), strict=True):
        np.testing.assert_allclose(got, want, 0, 1e-3 * np.abs(want).max(), equal_nan=False)
    return calls


def attention_rows() -> Iterator[Row]:
    """Forwards, and then forwards and backwards together."""
    for causal in (False, True):
        ours = partial(graph.attention, causal=causal)
        theirs = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=causal)
        kind = "Causal attention" if causal else "Attention"
        for shape in ATTENTION:
            size, arrays = " × ".join(map(str, shape)), wide.normal(*[(1, *shape)] * 3)
            yield Row(f"{kind}, {size}", partial(functions, arrays, ours, theirs), "Attention", 1.5)
        for shape in (ATTENTION[0], ATTENTION[3]):
            size, arrays = " × ".join(map(str, shape)), wide.normal(*[(1, *shape)] * 4)
            both = partial(
                functions, arrays, wide.graph_gradients(ours), wide.torch_gradients(theirs)
            )
            yield Row(f"{kind} and gradients, {size}", both, "Attention and gradients", 1.3)


def adams(sizes: Sequence[int]) -> dict[str, Call]:
    """One step of Adam. PyTorch's is its fused one, which leaves nothing to compile."""
    grads = wide.normal(*((size,) for size in sizes))()
    tensors = [torch.ones(size, requires_grad=True) for size in sizes]
    for tensor, grad in zip(tensors, grads, strict=True):
        tensor.grad = torch.from_numpy(grad)
    ours = optim.Adam([np.ones(size, "float32") for size in sizes], backend="c")
    return {OURS: partial(ours.step, grads), EAGER: torch.optim.Adam(tensors, fused=True).step}


def adam_rows() -> Iterator[Row]:
    """One tensor of each size, and a model's worth of mixed ones."""
    for size, goal in ((10**4, 1.2), (10**5, 1.2), (10**6, 1.2), (2**24, 0.95)):
        name = f"Adam, {size} elements"
        yield Row(name, partial(adams, [size]), name, goal)
    mixed = np.random.default_rng(1).permutation(np.logspace(1, 5, 200)).astype(int).tolist()
    name = "Adam, 200 tensors of 10 to 100000 elements"
    yield Row(name, partial(adams, mixed), name, 1.2)


def our_step(fuse: bool = True, update: bool = True) -> Call:
    """The sorter's loss, gradients and AdamW step, on one batch."""
    rng = np.random.default_rng(0)
    weights = training.initial_weights(training.Config(), rng)
    rows = training.examples(BATCH, rng)
    run = codegen.build(tiles.lower(step_graph(), fuse=fuse, defaults=codegen.C_DEFAULTS))
    if not update:
        return partial(run, rows=rows, **weights)
    optimizer = optim.AdamW(weights.values(), 1e-3, BETAS, weight_decay=WEIGHT_DECAY, backend="c")
    return lambda: optimizer.step(run(rows=rows, **weights)[1:])


def torch_step(loss_of: wide.Function) -> Call:
    """The same in PyTorch, with its fused AdamW."""
    rng, config = np.random.default_rng(0), training.Config()
    start = training.initial_weights(config, rng)
    rows = torch.tensor(training.examples(BATCH, rng)).long()
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in start.items()}
    optimizer = torch.optim.AdamW(
        weights.values(), 1e-3, BETAS, weight_decay=WEIGHT_DECAY, fused=True
    )

    def step() -> None:
        optimizer.zero_grad()
        loss_of(weights, rows, config).backward()
        optimizer.step()

    return step


def sorters() -> dict[str, Call]:
    """The whole training step."""
    eager = torch_sorter.loss_of
    return {OURS: our_step(), EAGER: torch_step(eager), COMPILED: torch_step(torch.compile(eager))}


def all_rows() -> Iterator[Row]:
    """Everything that is timed."""
    for case in wide.CASES:
        contenders = partial(functions, case.arrays, case.ours, case.torch)
        yield Row(case.name, contenders, case.name * (case.name in GOALS), GOALS.get(case.name, 0))
    yield from attention_rows()
    yield from adam_rows()
    yield Row("The sorter's training step", sorters, "The sorter's training step", 2)


def compile_times() -> list[dict[str, Any]]:
    """From a program to something that can be called, with an empty cache and then a full one."""
    q = graph.tensor("q", (4, 1000, 64))
    outputs: dict[str, Any] = {
        "Softmax": graph.softmax(q),
        "Causal attention": graph.attention(
            q, graph.tensor("k", q.shape), graph.tensor("v", q.shape), causal=True
        ),
        "The sorter's loss and gradients": step_graph(),
    }
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, XDG_CACHE_HOME=empty):
        for name, output in outputs.items():
            rows.append({"program": name})
            for column in ("compiling (s)", "from the cache (s)"):
                program = tiles.lower(output, defaults=codegen.C_DEFAULTS)
                start = time.perf_counter()
                codegen.build(program).ready()
                rows[-1][column] = round(time.perf_counter() - start, 3)
    return rows


def attention_bounds(table: Sequence[Mapping[str, Any]], peak: float) -> Iterator[dict[str, Any]]:
    """How much of the processor's ``peak`` attention's products get, and what the goal needs.

    There are two products forwards, and five more backwards. A causal mask halves each.
    """
    for row in table:
        kind, _, size = row["work"].partition(", ")
        if "attention" in kind.lower() and size.count("×") == 2:
            heads, length, width = map(int, size.split(" × "))
            products, goal = (7, 1.3) if "gradients" in kind else (2, 1.5)
            flops = products * heads * length**2 * width * (1 if "Causal" in kind else 2)
            share = {x: 1e5 * flops / peak / row[f"{x} (ms)"] for x in (OURS, EAGER)}
            share["the goal"] = goal * share[EAGER]
            yield {"work": row["work"]} | {f"{x} (% of peak)": round(share[x]) for x in share}


def main(words: Sequence[str]) -> None:
    """Time every row, or print those whose name holds one of ``words``."""
    table, speeds, long = [], [], []
    goals: dict[tuple[str, float], list[float]] = {}
    for row in all_rows():
        if words and not any(word.lower() in row.name.lower() for word in words):
            continue
        seconds = best_times(row.contenders())
        times = {name: f"{1e3 * time:.3g}" for name, time in seconds.items()}
        speeds.append(round(seconds[EAGER] / seconds[OURS], 2))
        table.append(
            {"work": row.name}
            | {f"{x} (ms)": float(times[x]) if x in times else "" for x in (OURS, EAGER, COMPILED)}
            | {f"speed against {EAGER} (×)": speeds[-1]}
        )
        print(*table[-1].values(), sep="\t", flush=True)
        long += [speeds[-1]] * (max(seconds[OURS], seconds[EAGER]) >= 1e-4)
        if row.target:
            goals.setdefault((row.target, row.goal), []).append(speeds[-1])
    if words:
        return
    peak = peak_flops()
    fusion = best_times({"fused": our_step(), "unfused": our_step(fuse=False)}, FUSION_ROUNDS)
    models = {"fused": our_step(True, False), "unfused": our_step(False, False)}
    bare = best_times(models, FUSION_ROUNDS)
    *kernels, step = compiling = compile_times()
    kernel = max(row["compiling (s)"] for row in kernels)
    cached = max(row["from the cache (s)"] for row in compiling)
    record(
        "compiled",
        title="Compiled to C",
        method=(
            "float32, through codegen.jit with its default tiles, and every core for both. "
            "The calling thread is held to one core and all others to the rest. "
            "Compiling is not timed with the calls. No learning rate changes. "
            "PyTorch's Adam is its fused=True one, and in "
            "the training step torch.compile takes the model but not the optimizer. The contenders "
            f"take {ROUNDS} turns each of at least {1e3 * TURN:g} ms, or {MORE_ROUNDS} if no call "
            f"takes {1e3 * SHORT:g} ms, and each time is the mean call of the best turn. Even so, "
            "a ratio can move by a tenth or more between runs on a shared host. "
            "Attention's tiles and layer norm's were chosen on these shapes. "
            "Fused or not, the training step has the same fused optimizer, and that comparison "
            f"takes {FUSION_ROUNDS} turns. "
            f"The peak is a loop of nothing but multiply-adds: {peak / 1e9:.0f} GFLOP/s."
        ),
        tables={
            "Time": table,
            "Attention's products, against the peak": list(attention_bounds(table, peak)),
            "The training step": [
                {"program": name, "time (ms)": round(1e3 * time, 3)}
                | {"without the optimizer (ms)": round(1e3 * bare[name], 3)}
                for name, time in fusion.items()
            ],
            "Compiling": compiling,
        },
        targets=[
            *(
                Target(
                    f"{what}{', worst row' * (len(found) > 1)}, against {EAGER}",
                    min(found),
                    goal,
                    unit="×",
                )
                for (what, goal), found in goals.items()
            ),
            Target(
                "The training step, fused against unfused",
                round(fusion["unfused"] / fusion["fused"], 2),
                1.3,
                unit="×",
            ),
            Target(
                f"Geometric mean of the rows, against {EAGER}",
                round(geometric_mean(speeds), 2),
                2,
                unit="×",
            ),
            Target(f"Worst row of 0.1 ms or more, against {EAGER}", min(long), 0.8, unit="×"),
            Target("Compiling one kernel", kernel, 1, False, "s"),
            Target("Compiling the training step", step["compiling (s)"], 15, False, "s"),
            Target("Loading from the cache, slowest", cached, 0.1, False, "s"),
        ],
        packages=["torch"],
        programs={"C compiler": compiler.version()},
    )


if __name__ == "__main__":
    main(sys.argv[1:])
