"""What every benchmark shares: fair timing, and a record with its provenance."""

import dataclasses
import datetime
import json
import os
import platform
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from refengine import measurements
from refengine.files import write_whole
from refengine.measurements import Measurement, Target
from refengine.tuning.mlir import cores


def interleave(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int,
    pause: float = 0.0,
    warm: bool = False,
    shuffled: bool = False,
) -> dict[str, float]:
    """Median seconds for each contender, after one warm-up call each.

    The contenders take turns, so a slow moment on the machine falls on all of them alike.
    ``pause`` lets one library's spinning threads go to sleep before the next is timed.
    ``warm`` adds an untimed call before each, so none inherits the last one's caches or threads.
    ``shuffled`` reorders each round, since one call timed twice is slower straight after PyTorch.
    """
    for run in contenders.values():
        run()
    times: dict[str, list[float]] = {name: [] for name in contenders}
    order, rng = list(contenders.items()), random.Random(0)
    for _ in range(rounds):
        for name, run in rng.sample(order, len(order)) if shuffled else order:
            time.sleep(pause)
            if warm:
                run()
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def hardware() -> str:
    """The processor, its vectors, core count and operating system."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = f"{next(models, platform.machine())} with {cores.native().name}"
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}"


def record(
    name: str,
    *,
    title: str,
    method: str,
    tables: dict[str, list[dict[str, Any]]],
    targets: Sequence[Target] = (),
    data: dict[str, Any] | None = None,
    packages: Sequence[str] = (),
    programs: Mapping[str, str] | None = None,
) -> None:
    """Write the result of ``benchmarks/<name>.py``, and print its tables and targets."""
    versions = {"Python": platform.python_version()}
    versions |= {package: version(package) for package in ("numpy", *packages)}
    result = Measurement(
        title=title,
        method=method,
        command=f"python -m benchmarks.{name}",
        date=datetime.date.today().isoformat(),
        hardware=hardware(),
        versions=versions | dict(programs or {}),
        targets=list(targets),
        tables=tables,
        data=data or {},
    )
    text = json.dumps(dataclasses.asdict(result), indent=1, ensure_ascii=False, allow_nan=False)
    write_whole(Path(measurements.__file__).with_name(f"{name}.json"), text + "\n")
    for heading, rows in tables.items():
        print(heading, *rows, sep="\n  ")
    for target in targets:
        verdict = "met" if target.met else "MISSED"
        print(
            f"{verdict}: {target.what}: {target.measured:.3g}, goal {target.goal:g} {target.unit}"
        )
