"""Trying peers in a process that can be ended, since some run for many minutes."""

import multiprocessing
import pickle
import time
import warnings

import cloudpickle

# Seconds. A longer limit is tried only if no peer finished within the last.
LIMITS = (3, 15, 60)


def _serve(job, pipe):
    call, quality = pickle.loads(job)
    warnings.simplefilter("ignore")
    pipe.send(None)
    start = time.perf_counter()
    result = call()
    pipe.send(time.perf_counter() - start)
    pipe.send(quality(result))


def _attempt(call, quality, limit, slow):
    """Return the seconds and, if above `slow`, the quality; or None past the limit."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["benchmarks.peers", "benchmarks.warm", "sklearnex.svm"]
    )
    ours, theirs = context.Pipe()
    job = cloudpickle.dumps((call, quality))
    process = context.Process(target=_serve, args=(job, theirs))
    process.start()
    theirs.close()
    try:
        ours.recv()
        if not ours.poll(limit):
            return None
        seconds = ours.recv()
        return seconds, ours.recv() if seconds > slow else None
    finally:
        process.kill()
        process.join()


def try_peers(calls, quality, slow):
    """Return the (seconds, note) of the peers that are too slow to repeat.

    One that is cut off is credited with the limit, which can only lower our ratio.
    """
    for limit in LIMITS:
        found, finished = {}, False
        for name, call in calls.items():
            outcome = _attempt(call, quality, limit, slow)
            found[name] = outcome or (limit, "(cut off)")
            if outcome:
                finished, limit = True, min(limit, max(1.5 * outcome[0], LIMITS[0]))
        if finished:
            break
    return {name: outcome for name, outcome in found.items() if outcome[0] > slow}
