"""Solving all the two-class problems of a fit: in batches if small, and else alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .._base.callbacks import Progress
from .._base.display import Display
from .._base.multiclass import Split, split_sides
from .._base.tasks import on_cluster, run_tasks
from .._kernels.functions import Kernel, LinearKernel
from .._utils.arrays import Array, Rows
from .._utils.threads import map_threads, thread_budget
from .batch import BatchDual, screen_batch, solve_batch
from .batching import Batch, choose_batches
from .dual import Dual, SingleDual
from .leave_one_out import LeaveOneOut
from .nu import solve_for_nu
from .problem import SVMProblem, raise_on_failure
from .row_cache import KernelSource
from .solver import DualSolver
from .verification import Solutions, Status

# For many values of C, a table is better than computing rows again for each, unless
# they are this short.
_LINKED_PATH_COLUMNS = 48
# Up to this many rows, even a lone problem's path gains from a batch's compiled loops.
_TABLED_PATH_ROWS = 256


@dataclass(frozen=True)
class Request:
    """What is wanted of every problem. `DualSolver` describes the methods."""

    Cs: Sequence[float]  # rising; each solution is the start of the next
    memory: float  # in bytes, for each thread
    method: str = "auto"
    tol: float = 1e-3
    max_iter: int = -1
    nu: float | None = None  # if given, it decides C
    leave_out: bool = False  # whether to fill in `Solutions.left_out`
    probability: bool = False  # the same, for a sigmoid
    # A faster kernel than the true one, in float32, with its points for all rows.
    shortcut: tuple[Kernel, Rows] | None = None
    display: Display = field(default_factory=Display)


def solve_problems(
    problem: SVMProblem,
    scheme: str,
    request: Request,
    progress: Progress,
    starts: Sequence[Array] | None = None,
) -> list[Solutions]:
    """Return the solutions for each C, starting from any multipliers that are given."""
    sides = split_sides(scheme, len(problem.ends) - 1)
    # Batches take no start or limit, and do not report on each problem.
    plain = request.method in ("auto", "path") and request.max_iter < 0
    batches: list[Batch] = []
    if plain and starts is None and not progress and not on_cluster():
        batches = _batches(problem, sides, request)
    shared = None
    if batches and not batches[0].tabled:
        shared = KernelSource.of(problem.kernel, problem.points)

    with thread_budget() as n_threads:
        # The memory of threads that have no batch of their own goes to those that have.
        share = max(min(n_threads, len(sides)) / (len(batches) or 1), 1)

    def run(batch: Batch) -> list[Solutions]:
        own = replace(request, memory=share * request.memory)
        return _BatchSolver(problem, sides[batch.problems], own, shared).run()

    parts, done = map_threads(run, batches), [batch.problems for batch in batches]
    alone = np.ones(len(sides), bool)
    for problems in done:
        alone[problems] = False
    if (left := alone.nonzero()[0]).size:
        parts += run_tasks(
            _solve_alone,
            [
                (problem, sides[[k]], request, starts and starts[k])
                for k in left.tolist()
            ],
            progress,
            threaded=problem.suits_threads(sides),
            portable=request.method != "path",
        )
    if len(parts) == 1:
        return parts[0]
    order = np.concatenate([*done, left]).argsort()
    return [Solutions.join(each).take(order) for each in zip(*parts, strict=True)]


def _batches(problem: SVMProblem, sides: Array, request: Request) -> list[Batch]:
    points, data = problem.points, problem.merged.data
    if not _suits_batch(problem, len(sides), request.Cs[0] * data.weights.max()):
        return []
    counts, width = np.bincount(data.codes), points.size / data.codes.size
    linked = isinstance(points, np.ndarray) and problem.kernel.link(points) is not None
    if request.method == "path":
        if len(sides) == 1 and data.codes.size <= _TABLED_PATH_ROWS:
            return [Batch(np.arange(1), tabled=True)]
        linked &= width <= _LINKED_PATH_COLUMNS
    return choose_batches(sides, counts, width, linked, request.memory)


def _suits_batch(problem: SVMProblem, n_problems: int, bound: float) -> bool:
    """Whether to screen in float32, with multipliers up to `bound`.

    They often stay far below a large bound, and a problem in which they reach float32's
    ceiling is finished alone. A lone problem gains too little for that risk, and the
    linear kernel has Newton's method, which no bound slows.
    """
    if n_problems > 1 and not isinstance(problem.kernel, LinearKernel):
        bound = min(bound, problem.scale.ceiling)
    return problem.scale.suits_float32(bound)


def _solve_alone(
    problem: SVMProblem,
    sides: Array,
    request: Request,
    start: Array | None,
    progress: Progress,
) -> list[Solutions]:
    return _SingleSolver(problem, sides, request, start, progress).run()


class _Solver(ABC):
    """Some problems whose duals lie side by side, and have the rows `members`."""

    dual: Dual

    def __init__(self, problem: SVMProblem, sides: Array, request: Request) -> None:
        self.problem, self.sides, self.request = problem, sides, request
        self.members, self.signs, self.ends = problem.members(sides)
        self.weights = problem.merged.data.weights[self.members]

    @abstractmethod
    def solve(self, C: Array) -> Solutions:
        """Solve each problem for its own C, from where it stands."""

    def run(self) -> list[Solutions]:
        """Return the solutions that are requested."""
        problem, request = self.problem, self.request
        found: list[Solutions] = []
        classes, leaver = problem.merged.data.classes, None
        for C in request.Cs:
            if found and leaver is None and self._is_unbounded(found[-1]):
                solutions = found[-1]._replace(C=np.full(len(self.sides), float(C)))
            elif request.nu is None:
                solutions = self.solve(np.full(len(self.sides), float(C)))
            else:
                solutions = solve_for_nu(
                    self.solve,
                    self.dual,
                    self.weights,
                    request.nu,
                    lambda k: Split.of(self.sides[k]).describe(classes),
                )
            if request.method != "path":  # on which a failure spoils only its own C
                raise_on_failure(solutions.status, self.sides, classes)
            if request.leave_out or request.probability:
                leaver = leaver or LeaveOneOut(
                    problem, self.dual, self.members, request.memory, request.shortcut
                )
                left_out = leaver.estimate(solutions, request.probability)
                solutions = solutions._replace(left_out=left_out)
            found.append(solutions)
        request.display.finish(len(self.sides))
        return found

    def _is_unbounded(self, last: Solutions) -> bool:
        """Whether no multiplier is near its bound, so a larger C changes nothing."""
        inside = np.abs(self.dual.v) < 0.99 * last.C[0] * self.weights
        return bool(inside.all() and (last.status == Status.OPTIMAL.value).all())


class _SingleSolver(_Solver):
    dual: SingleDual

    def __init__(
        self,
        problem: SVMProblem,
        sides: Array,
        request: Request,
        start: Array | None,
        progress: Progress,
    ) -> None:
        super().__init__(problem, sides, request)
        rows, shortcut = problem.rows(Split.of(sides[0])), request.shortcut
        self.dual = problem.dual(rows, self.signs, request.memory)
        self.progress = progress
        self.solver = DualSolver(
            self.dual,
            self.weights,
            method=request.method,
            tol=request.tol,
            max_iter=request.max_iter,
            screening_kernel=shortcut and (shortcut[0], shortcut[1][rows]),
        )
        if start is not None:
            self.dual.start_from(start)

    def solve(self, C: Array) -> Solutions:
        return self.solver.solve(C[0], self._report)

    def _report(self, violation: float) -> bool:
        self.request.display.update(f"violation {violation:.2g}")
        return self.progress.step("round")


class _BatchSolver(_Solver):
    """Without a `shared` source of kernel values, the batch makes its own table."""

    dual: BatchDual

    def __init__(
        self,
        problem: SVMProblem,
        sides: Array,
        request: Request,
        shared: KernelSource | None,
    ) -> None:
        super().__init__(problem, sides, request)
        kernel, points, members = problem.kernel, problem.points, self.members
        if shared is None:
            used = np.bincount(members, minlength=points.shape[0]) > 0
            members, points = (used.cumsum() - 1)[members], points[used]
            shared = KernelSource.of_table(kernel.matrix(points, points))
        errors = kernel.error_factors(points).take(members, 1)
        features = points if isinstance(kernel, LinearKernel) else None
        self.dual = BatchDual(
            shared, members, self.signs, self.ends, problem.scale, errors, features
        )

    def solve(self, C: Array) -> Solutions:
        dual, request = self.dual, self.request
        upper = C.repeat(dual.sizes) * self.weights
        if not _suits_batch(self.problem, C.size, upper.max()):
            redone = map_threads(partial(self._finish, C=C), range(C.size))
            return Solutions.join(redone)
        dual.bound(upper, dual.scale.ceiling)
        if request.method == "path":
            solutions = screen_batch(dual, C, request.tol)
        else:
            solutions = solve_batch(dual, C, request.memory / 2)
        left = (solutions.status != Status.OPTIMAL.value).nonzero()[0]
        if left.size:
            redone = map_threads(partial(self._finish, C=C), left.tolist())
            solutions.update(left, Solutions.join(redone))
        return solutions

    def _finish(self, k: int, C: Array) -> Solutions:
        """Solve a problem on its own, and put the result back into the batch."""
        state = self.dual.state[:, self.ends[k] : self.ends[k + 1]]
        request = replace(self.request, shortcut=None)
        solver = _SingleSolver(
            self.problem, self.sides[[k]], request, state[1], Progress()
        )
        solution = solver.solve(C[[k]])
        state[:] = solver.dual.state
        return solution
