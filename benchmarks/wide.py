"""Everyday work through ``tiles.jit``, beside plain numpy and PyTorch.

``python -m benchmarks.wide softmax`` times only the rows with that word, and records nothing.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn import functional

from benchmarks.attention import textbook
from benchmarks.harness import interleave, record
from refengine import graph, tiles
from refengine.measurements import Target
from refengine.tiles.statements import Array

OURS, NUMPY, TORCH = "refengine", "plain numpy", "PyTorch"
ROUNDS, TURN, PAUSE = 11, 0.02, 0.1
Function = Callable[..., Any]
Three = tuple[Function, Function, Function]
#: The most microseconds for a call on tiny arrays.
TINY = {"Softmax, 4 × 8": 55, "Causal attention, 8 × 4": 145}


@dataclass(frozen=True)
class Case:
    """One piece of work, written three times. ``ours`` is a function of graph tensors."""

    name: str
    arrays: Callable[[], Sequence[Array]]
    ours: Function
    numpy: Function
    torch: Function
    goal: float | None = None  # as speed over plain numpy


def normal(*shapes: tuple[int, ...]) -> Callable[[], list[Array]]:
    """Seeded float32 arrays, made when they are asked for."""
    return lambda: [
        np.random.default_rng(seed).standard_normal(shape, "f") for seed, shape in enumerate(shapes)
    ]


def transposed(arrays: Callable[[], list[Array]]) -> Callable[[], list[Array]]:
    """The same, with the first array lying in memory column by column."""
    return lambda: [np.asfortranarray(x) if n == 0 else x for n, x in enumerate(arrays())]


def labelled(rows: int, columns: int) -> Callable[[], list[Array]]:
    """A matrix, and a column number for each row."""
    return lambda: [*normal((rows, columns))(), np.random.default_rng(1).integers(0, columns, rows)]


def graph_gradients(function: Function) -> Function:
    """From inputs and a last argument, the output's gradient, to the output and theirs."""
    return lambda *xs: (out := function(*xs[:-1]), *graph.gradients(out, xs[:-1], xs[-1]))


def torch_gradients(function: Function) -> Function:
    """The same in PyTorch."""

    def both(*arrays: torch.Tensor) -> tuple[torch.Tensor, ...]:
        xs = [x.detach().requires_grad_() for x in arrays[:-1]]
        out = function(*xs)
        return out.detach(), *torch.autograd.grad(out, xs, arrays[-1])

    return both


# Plain numpy, as it is usually written: whole arrays, and a new one for each step.


def softmax(x: Array, axis: int = -1) -> Any:
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def softmax_back(x: Array, dy: Array) -> Any:
    p = softmax(x)
    return p, p * (dy - (p * dy).sum(-1, keepdims=True))


def layer_norm(x: Array, gain: Array, bias: Array) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * gain + bias


def layer_norm_back(x: Array, gain: Array, bias: Array, dy: Array) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    spread = np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
    unit, g = centred / spread, dy * gain
    dx = (g - g.mean(-1, keepdims=True) - unit * (g * unit).mean(-1, keepdims=True)) / spread
    return unit * gain + bias, dx, (dy * unit).sum(0), dy.sum(0)


def rms_norm(x: Array, gain: Array) -> Any:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain


def cross_entropy(x: Array, targets: Array) -> Any:
    shifted = x - x.max(-1, keepdims=True)
    return (np.log(np.exp(shifted).sum(-1)) - shifted[np.arange(len(x)), targets]).mean()


def cross_entropy_back(x: Array, targets: Array) -> Any:
    p, chosen = softmax(x), (np.arange(len(x)), targets)
    loss = -np.log(p[chosen]).mean()
    p[chosen] -= 1
    return loss, p / len(x)


def gelu(x: Array) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def mlp_back(x: Array, up: Array, down: Array, dy: Array) -> Any:
    hidden = np.maximum(x @ up, 0)
    dh = (dy @ down.T) * (hidden > 0)
    return hidden @ down, dh @ up.T, x.T @ dh, hidden.T @ dy


def attention_back(q: Array, k: Array, v: Array, dy: Array) -> Any:
    scale = q.shape[-1] ** -0.5
    p = softmax(np.where(np.tri(q.shape[-2], dtype=bool), q @ k.mT * scale, -np.inf))
    dp = dy @ v.mT
    ds = p * (dp - (p * dp).sum(-1, keepdims=True)) * scale
    return p @ v, ds @ k, ds.mT @ q, p.mT @ dy


def conv2d(x: Array, w: Array) -> Any:
    patches = sliding_window_view(x, w.shape[2:], (2, 3))
    return np.tensordot(patches, w, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2)


def conv2d_back(x: Array, w: Array, dy: Array) -> Any:
    padded = np.pad(dy, [(0, 0), (0, 0), *[(n - 1, n - 1) for n in w.shape[2:]]])
    patches = sliding_window_view(x, w.shape[2:], (2, 3))
    dw = np.tensordot(dy, patches, ((0, 2, 3), (0, 2, 3)))
    return conv2d(x, w), conv2d(padded, w[:, :, ::-1, ::-1].swapaxes(0, 1)), dw


def max_pool(x: Array) -> Any:
    corners = [x[..., down::2, across::2] for down in (0, 1) for across in (0, 1)]
    return np.maximum(np.maximum(*corners[:2]), np.maximum(*corners[2:]))


def linear_back(x: Array, w: Array, dy: Array) -> Any:
    return x @ w, dy @ w.T, np.tensordot(x, dy, ((0, 1), (0, 1)))


def row_cases() -> Iterator[Case]:
    """Work along rows."""
    along = (graph.softmax, softmax, partial(torch.softmax, dim=-1))
    yield Case("Softmax, 4 × 8", normal((4, 8)), *along)
    yield Case("Softmax, 1024 × 1024", normal((1024, 1024)), *along, goal=1.2)
    yield Case("Softmax, 100000 × 16", normal((100_000, 16)), *along, goal=1.2)
    yield Case("Softmax, 4 × 1000000", normal((4, 1_000_000)), *along)
    yield Case("Softmax, 2000 × 1000, transposed", transposed(normal((2000, 1000))), *along)
    down = (partial(graph.softmax, axis=0), partial(softmax, axis=0), partial(torch.softmax, dim=0))
    yield Case("Softmax down columns, 2000 × 1000", normal((2000, 1000)), *down)
    back: Three = (graph_gradients(along[0]), softmax_back, torch_gradients(along[2]))
    yield Case("Softmax and gradient, 2048 × 1024", normal(*[(2048, 1024)] * 2), *back)

    def torch_norm(x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, gain.shape, gain, bias)

    norm, shapes = (graph.layer_norm, layer_norm, torch_norm), ((4096, 768), (768,), (768,))
    yield Case("Layer norm, 4096 × 768", normal(*shapes), *norm, goal=1.2)
    yield Case("Layer norm, 50000 × 32", normal((50_000, 32), (32,), (32,)), *norm)
    back = (graph_gradients(norm[0]), layer_norm_back, torch_gradients(torch_norm))
    yield Case("Layer norm and gradients, 4096 × 768", normal(*shapes, shapes[0]), *back)
    rms = (graph.rms_norm, rms_norm, lambda x, gain: functional.rms_norm(x, gain.shape, gain, 1e-5))
    yield Case("RMS norm, 8 × 512 × 1024", normal((8, 512, 1024), (1024,)), *rms)
    loss = (graph.cross_entropy, cross_entropy, functional.cross_entropy)
    yield Case("Cross-entropy, 512 × 50257", labelled(512, 50257), *loss, goal=1.2)
    yield Case("Cross-entropy, 100000 × 10", labelled(100_000, 10), *loss)
    yield Case(
        "Cross-entropy and gradient, 1024 × 8192",
        labelled(1024, 8192),
        lambda x, t: (out := graph.cross_entropy(x, t), *graph.gradients(out, [x])),
        cross_entropy_back,
        lambda x, t: torch_gradients(partial(functional.cross_entropy, target=t))(
            x, torch.ones(())
        ),
    )


def elementwise_cases() -> Iterator[Case]:
    """Chains, sums and copies."""
    tanh_gelu = partial(functional.gelu, approximate="tanh")
    yield Case("GELU, 1024 × 3072", normal((1024, 3072)), graph.gelu, gelu, tanh_gelu)
    relu = (graph.relu, lambda x: np.maximum(x, 0), torch.relu)
    yield Case("ReLU, 2048 × 2048", normal((2048, 2048)), *relu)
    square = (2048, 2048)
    alike: dict[str, tuple[Callable[[], list[Array]], Function]] = {
        "x * y + x, 2048 × 2048": (normal(square, square), lambda x, y: x * y + x),
        "2 * x + 1, 2048 × 2048, transposed": (transposed(normal(square)), lambda x: 2 * x + 1),
        "x + y.T, 2048 × 2048": (normal(square, square), lambda x, y: x + y.T),
        "Sum down columns, 4096 × 2048": (normal((4096, 2048)), lambda x: x.sum(0)),
        "Sum of rows, 4096 × 2048, transposed": (
            transposed(normal((4096, 2048))),
            lambda x: x.sum(1),
        ),
        "Minimum, 4096 × 4096": (normal((4096, 4096)), lambda x: x.min()),
        "Argmax of all, 4096 × 4096": (normal((4096, 4096)), lambda x: x.argmax()),
        "Joining heads, 16 × 12 × 512 × 64": (
            normal((16, 12, 512, 64)),
            lambda x: x.swapaxes(1, 2).reshape(16, 512, -1),
        ),
        "Sum of squares, 8000000": (normal((8_000_000,)), lambda x: (x * x).sum()),
    }
    for name, (arrays, function) in alike.items():
        yield Case(name, arrays, function, function, function)
    yield Case(
        "Concatenate, twice 2048 × 1024",
        normal(*[(2048, 1024)] * 2),
        lambda a, b: graph.concatenate([a, b], 1),
        lambda a, b: np.concatenate([a, b], 1),
        lambda a, b: torch.cat([a, b], 1),
    )
    yield Case(
        "Pad, 2048 × 2048",
        normal(square),
        lambda x: x.pad([(1, 1), (1, 1)]),
        lambda x: np.pad(x, 1),
        lambda x: functional.pad(x, (1, 1, 1, 1)),
    )
    pools = (partial(graph.max_pool2d, size=2), max_pool, partial(torch.max_pool2d, kernel_size=2))
    yield Case("Max-pool, 64 × 32 × 32 × 32", normal((64, 32, 32, 32)), *pools)
    yield Case(
        "Argmax, 1024 × 8192",
        normal((1024, 8192)),
        lambda x: x.argmax(-1),
        lambda x: x.argmax(-1),
        lambda x: x.argmax(-1),
    )


def product_cases() -> Iterator[Case]:
    """Matmuls, attention and convolution."""
    matmul = (graph.matmul, np.matmul, torch.matmul)
    yield Case("A row times 2048 × 8192", normal((1, 2048), (2048, 8192)), *matmul, goal=0.9)
    yield Case("Matmul, 1536 cubed", normal(*[(1536, 1536)] * 2), *matmul)
    narrow = transposed(normal((64, 100_000), (100_000, 64)))
    yield Case("Matmul, 64 × 100000 × 64, transposed", narrow, *matmul)
    yield Case("Matmul, 512 of 64 cubed", normal(*[(512, 64, 64)] * 2), *matmul)
    yield Case(
        "ReLU network and gradients, 1024 × 256 × 1024",
        normal((1024, 256), (256, 1024), (1024, 256), (1024, 256)),
        graph_gradients(lambda x, up, down: graph.relu(x @ up) @ down),
        mlp_back,
        torch_gradients(lambda x, up, down: torch.relu(x @ up) @ down),
    )
    yield Case(
        "Linear layer and gradients, 32 × 32 × 512",
        normal((32, 32, 512), (512, 512), (32, 32, 512)),
        graph_gradients(graph.matmul),
        linear_back,
        # torch.compile 2.13 reads freed memory if matmul is left to flatten the batch itself.
        torch_gradients(lambda x, w: (x.flatten(0, 1) @ w).view(*x.shape[:-1], -1)),
    )
    ours = partial(graph.attention, causal=True)
    theirs = partial(functional.scaled_dot_product_attention, is_causal=True)
    causal, heads = (ours, partial(textbook, causal=True), theirs), (1, 4, 1024, 64)
    yield Case("Causal attention, 8 × 4", normal(*[(1, 1, 8, 4)] * 3), *causal)
    yield Case("Causal attention, 4 × 1024 × 64", normal(*[heads] * 3), *causal)
    back: Three = (graph_gradients(ours), attention_back, torch_gradients(theirs))
    yield Case("Causal attention and gradients, 4 × 1024 × 64", normal(*[heads] * 4), *back)
    shapes = ((64, 8, 28, 28), (16, 8, 3, 3))
    yield Case("Convolution, 64 × 8 × 28 × 28", normal(*shapes), graph.conv2d, conv2d, torch.conv2d)
    back = (graph_gradients(graph.conv2d), conv2d_back, torch_gradients(torch.conv2d))
    arrays = normal(*shapes, (64, 16, 26, 26))
    yield Case("Convolution and gradients, 64 × 8 × 28 × 28", arrays, *back)


CASES = (*row_cases(), *elementwise_cases(), *product_cases())


def results(output: Any) -> list[Array]:
    """One array or tensor, or a tuple of them, as a list of arrays."""
    return [np.asarray(x) for x in (output if isinstance(output, tuple) else (output,))]


def race(case: Case, **engines: Callable[[Function], Function]) -> dict[str, float]:
    """Median seconds for numpy, PyTorch and each named ``jit``, once all are seen to agree."""
    arrays = case.arrays()
    calls = {name: partial(jit(case.ours), *arrays) for name, jit in engines.items()}
    calls[NUMPY] = partial(case.numpy, *arrays)
    calls[TORCH] = partial(case.torch, *map(torch.from_numpy, arrays))
    wanted, counts = results(calls[NUMPY]()), {}
    for name, call in calls.items():
        for got, want in zip(results(call()), wanted, strict=True):
            np.testing.assert_allclose(got, want, 0, 1e-3 * np.abs(want).max(), equal_nan=False)
        start = time.perf_counter()
        call()
        counts[name] = math.ceil(TURN / (time.perf_counter() - start))

    def turn(name: str) -> None:
        for _ in range(counts[name]):
            calls[name]()

    turns = {name: partial(turn, name) for name in calls}
    seconds = interleave(turns, ROUNDS, PAUSE, warm=True, shuffled=True)
    return {name: seconds[name] / counts[name] for name in calls}


def main(words: Sequence[str]) -> None:
    """Time every case, or print those whose name holds one of ``words``."""
    rows, targets, long = [], [], []
    for case in CASES:
        if words and not any(word.lower() in case.name.lower() for word in words):
            continue
        seconds = race(case, **{OURS: tiles.jit})
        speed = {name: round(seconds[name] / seconds[OURS], 2) for name in (NUMPY, TORCH)}
        rows.append(
            {"work": case.name}
            | {f"{name} (ms)": float(f"{1e3 * time:.3g}") for name, time in seconds.items()}
            | {f"speed against {name} (×)": ratio for name, ratio in speed.items()}
        )
        print(*rows[-1].values(), sep="\t", flush=True)
        long += [speed[NUMPY]] * (max(seconds[OURS], seconds[NUMPY]) >= 1e-3)
        if case.goal:
            targets.append(
                Target(f"{case.name}, against {NUMPY}", speed[NUMPY], case.goal, unit="×")
            )
        if limit := TINY.get(case.name):
            micro = round(1e6 * seconds[OURS])
            targets.append(Target(f"{case.name}, one call", micro, limit, False, "µs"))
    if words:
        return
    what = f"of a millisecond or more, against {NUMPY}"
    targets.append(Target(f"Worst row {what}", min(long), 0.8, unit="×"))
    mean = round(geometric_mean(long), 2)
    targets.append(Target(f"Geometric mean of rows {what}", mean, 1.5, unit="×"))
    record(
        "wide",
        title="Everyday work",
        method=(
            "float32, through tiles.jit with its default tiles, and each library's default "
            "threads. Lowering is done once and not timed. Plain numpy makes a whole array at "
            "each step, and its gradients are written by hand. The contenders take turns of at "
            f"least {1e3 * TURN:g} ms, in shuffled order and each after an untimed one. Each "
            f"time is the median of {ROUNDS} turns. A transposed input lies in memory column by "
            "column."
        ),
        tables={"Time": rows},
        targets=targets,
        packages=["torch"],
    )


if __name__ == "__main__":
    main(sys.argv[1:])
