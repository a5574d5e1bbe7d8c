"""Timing, peak memory and the printed measurements."""

import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np


def race(rounds: int = 11, **work: Callable[[], Any]) -> dict[str, float]:
    """Median seconds of each job. The jobs take turns, so that noise falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds + 1):
        for name, job in work.items():
            times[name].append(timed(job)[0])
    medians = {name: statistics.median(taken[1:]) for name, taken in times.items()}
    print("   ", ", ".join(f"{name} {took * 1000:,.1f} ms" for name, took in medians.items()))
    return medians


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def alone(
    job: Callable[..., Any], *arguments: object, prepares: bool = False
) -> tuple[float, float]:
    """Seconds and peak resident megabytes of a job in a process of its own (Linux).

    A job that only `prepares` returns the work, which is run once to warm up and then timed.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, job, arguments, prepares).result()


def _measured(
    job: Callable[..., Any], arguments: tuple[object, ...], prepares: bool
) -> tuple[float, float]:
    work = job(*arguments) if prepares else partial(job, *arguments)
    if prepares:
        work()
    seconds, _ = timed(work)
    # getrusage would report the parent's peak, which a child inherits.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak[1]) / 1024


def report(what: str, value: float, unit: str) -> None:
    print(f"{what:<58}{value:>10,.2f} {unit}", flush=True)


def agree(what: str, ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), 1e-9, 1e-12, err_msg=what)
    print(f"    same answers as {what}")
