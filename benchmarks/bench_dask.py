"""Fitting more rows than a cluster's memory holds."""

import time

import numpy as np

from sklearn_lindisc import (
    FisherDiscriminant,
    LeastSquaresDiscriminant,
    LinearSupportVectorMachine,
    QuadraticDiscriminant,
    ReducedSupportVectorMachine,
)

from .harness import duration

N_PARTITIONS, ROWS, WIDTH, N_CLASSES = 200, 100_000, 50, 4
CENTRES = np.random.default_rng(0).standard_normal((N_CLASSES, WIDTH)) / 3


def draw_labels(block_id=None):
    return np.random.default_rng([1, block_id[0]]).integers(N_CLASSES, size=ROWS)


def draw_rows(labels, block_id=None):
    rng = np.random.default_rng([2, block_id[0]])
    rows = rng.standard_normal((labels.size, WIDTH))
    rows += CENTRES[labels]
    return rows


def peak_megabytes():
    """Return this process's largest resident size so far, on Linux."""
    with open("/proc/self/status") as status:
        line = next(line for line in status if line.startswith("VmHWM"))
    return int(line.split()[1]) * 1024 / 1e6


def larger_than_memory():
    """Fit 8 GB of generated rows on two workers of 1 GB each."""
    import dask.array as da
    from distributed import Client, LocalCluster

    chunks = ((ROWS,) * N_PARTITIONS, (WIDTH,))
    y = da.map_blocks(draw_labels, chunks=chunks[:1], meta=np.empty(0, int))
    X = y.map_blocks(draw_rows, chunks=chunks, new_axis=1, meta=np.empty((0, 0)))
    y_test = draw_labels([N_PARTITIONS])
    X_test = draw_rows(y_test, [N_PARTITIONS])
    nearest = (X_test @ CENTRES.T - (CENTRES**2).sum(axis=1) / 2).argmax(axis=1)
    print(
        f"\n### {X.nbytes / 1e9:g} GB in {N_PARTITIONS} partitions, on two workers of "
        f"1 GB\n\nThe true rule's test accuracy is {(nearest == y_test).mean():.4f}.\n"
        "\n| work | time | test accuracy | peak of a worker | of the client |\n"
        "|---|---|---|---|---|"
    )
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="1GB",
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(peak_megabytes)  # loads this module, and so the package

        def report(name, work, quality=lambda result: ""):
            start = time.perf_counter()
            result = work()
            seconds = time.perf_counter() - start
            peak = max(client.run(peak_megabytes).values())
            print(
                f"| {name} | {duration(seconds)} | {quality(result)} | {peak:.0f} MB | "
                f"{peak_megabytes():.0f} MB |",
                flush=True,
            )

        report("generating and summing the rows", X.sum().compute)
        for model in (
            FisherDiscriminant(),
            QuadraticDiscriminant(),
            LeastSquaresDiscriminant(),
            LinearSupportVectorMachine(),
            ReducedSupportVectorMachine(n_basis=100),
        ):
            report(
                f"generating and `{model}.fit`",
                lambda model=model: model.fit(X, y),
                lambda model: (
                    f"{model.score(X_test, y_test):.4f}"
                    + (f", {model.n_iter_} passes" if hasattr(model, "n_iter_") else "")
                ),
            )


SUITES = [larger_than_memory]
