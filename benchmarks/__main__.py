"""Run benchmark suites and print their tables as Markdown."""

import argparse
import importlib
import os
import pkgutil
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

# These pin OpenBLAS to an older processor's kernels, and are read when it loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)


def suites():
    """Find the functions listed in `SUITES` by each `bench_*.py` module."""
    found = {}
    for module in pkgutil.iter_modules([Path(__file__).parent]):
        if module.name.startswith("bench_"):
            prefix = module.name.removeprefix("bench_")
            for suite in importlib.import_module(f"benchmarks.{module.name}").SUITES:
                found[f"{prefix}.{suite.__name__}"] = suite
    return found


def describe_machine():
    from threadpoolctl import threadpool_info

    blas = next(pool for pool in threadpool_info() if "numpy" in pool["filepath"])
    packages = ("scikit-learn", "numpy", "scipy", "numba", "cvxopt")
    print(
        f"{os.cpu_count()} {platform.machine()} cores, {blas['internal_api']} with "
        f"{blas.get('architecture')} kernels, Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in packages),
        flush=True,
    )


def main():
    available = suites()
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="suites: " + ", ".join(available),
    )
    parser.add_argument("prefix", nargs="*", help="run the suites that start with this")
    prefixes = tuple(parser.parse_args().prefix) or ("",)
    if len(prefixes) == 1 and prefixes[0] in available:
        available[prefixes[0]]()
        return
    chosen = [name for name in available if name.startswith(prefixes)]
    if not chosen:
        parser.error(f"no such suite; choose from {', '.join(available)}")
    describe_machine()
    # A suite gets its own process, since it can leave thread limits and memory behind.
    for name in chosen:
        subprocess.run([sys.executable, "-u", "-m", "benchmarks", name], check=True)


if __name__ == "__main__":
    main()
