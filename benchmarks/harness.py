"""Timing contenders against each other, and printing the result as Markdown."""

import statistics
import subprocess
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from .patience import try_peers

OURS = "ours"
# Seconds after which a call is not repeated.
BUDGET = 1.0
# Idle BLAS and OpenMP threads spin for a while, and would slow the next contender.
SETTLE = 0.1


@dataclass
class Case:
    """Calls that do the same work. The one named `OURS` is compared with the best.

    `quality` turns a call's result into a short text. Calls named in `aside` are
    shown but not counted as peers, because they do not solve the same problem. If
    `impatient`, peers that take very long are cut off.
    """

    name: str
    calls: dict[str, Callable]
    quality: Callable = lambda result: ""
    aside: tuple[str, ...] = ()
    impatient: bool = False


def race(calls, rounds=3, budget=BUDGET):
    """Return the median seconds and the result of each call, from interleaved runs.

    A call stops repeating once it has had `budget` seconds. Its first run, which may
    compile or load code, counts only if it alone used up the budget.
    """
    times = {name: [] for name in calls}
    results = {}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            if sum(times[name]) > budget and (name != OURS or len(times[name]) > 1):
                continue
            time.sleep(SETTLE)
            began = time.perf_counter()
            while (start := time.perf_counter()) < began + 0.03:
                results[name] = call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(t[1:] or t) for name, t in times.items()}, results


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms"


def table(title, cases):
    """Time each case, and print a row for it and a summary of the ratios."""

    def measure(case):
        peers = {name: call for name, call in case.calls.items() if name != OURS}
        slow = try_peers(peers, case.quality, BUDGET) if case.impatient else {}
        with warnings.catch_warnings(action="ignore"):
            times, results = race(
                {k: c for k, c in case.calls.items() if k not in slow}
            )
            notes = {name: case.quality(result) for name, result in results.items()}
        for name, (seconds, note) in slow.items():
            times[name], notes[name] = seconds, note
        return case.name, {name: times[name] for name in case.calls}, notes, case.aside

    ratios_table(title, map(measure, cases))


def ratios_table(title, rows):
    """Print rows of (case, seconds by contender, note by contender, those aside)."""
    print(f"\n### {title}\n\n| case | ours | peers | ratio |\n|---|---|---|---|")
    ratios = []
    for case, times, notes, aside in rows:
        cells = {
            name: f"{duration(times[name])} {notes[name]}".strip() for name in times
        }
        ours = cells.pop(OURS)
        ratios.append(min(times[n] for n in cells if n not in aside) / times[OURS])
        peers = "; ".join(f"{name} {cell}" for name, cell in cells.items())
        print(f"| {case} | {ours} | {peers} | {ratios[-1]:.2f}x |", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean {mean:.2f}x, worst {min(ratios):.2f}x.", flush=True)


def fitting(name, estimators, data, aside=()):
    """Return the case of fitting each estimator, with its test accuracy."""
    return Case(
        name,
        {key: lambda e=e: e.fit(data.X, data.y) for key, e in estimators.items()},
        lambda model: f"({(model.predict(data.X_test) == data.y_test).mean():.3f})",
        aside,
    )


def predicting(name, estimators, data, n_rows=5000, method="predict"):
    """Return the case of applying each estimator, once fitted, to test rows."""
    X = data.X_test[:n_rows]
    with warnings.catch_warnings(action="ignore"):
        bound = {
            k: getattr(e.fit(data.X, data.y), method) for k, e in estimators.items()
        }
    return Case(name, {key: lambda call=call: call(X) for key, call in bound.items()})


def peak_memory(call):
    """Return the most megabytes that NumPy and Python held at once during a call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def in_new_process(code, env=None):
    """Run Python code in a fresh interpreter, and return what it prints."""
    run = subprocess.run(
        [sys.executable, "-c", code], env=env, check=True, text=True, stdout=-1
    )
    return run.stdout.strip()
