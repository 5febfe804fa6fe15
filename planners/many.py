"""Planning many problems at once."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

from cspace.space import Space
from planners.errors import PlanningError
from planners.planning import check_options, plan
from planners.request import Goal
from robots.arguments import check_kinds, explains_arguments
from robots.errors import MotionError
from robots.model.configuration import Configuration
from robots.trajectory.trajectory import Trajectory
from robots.values import whole

Problem = tuple[Space, Configuration, Goal]
Outcome = Trajectory | MotionError

# Problems travel in batches, which share one pickled copy of their robot. Each worker has a few waiting.
_BATCH, _BATCHES_A_WORKER = 8, 4


@explains_arguments
def plan_many(
    problems: Iterable[Problem],
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Callable[[int], None] | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """For each (space, start, goal) in turn, what `plan` gives with these `options`: a trajectory, or its error.

    It plans on `workers` threads, by default one for each core, or on any `executor` that has that many workers. It
    reads at most 32 problems ahead for each. `progress` is called with the number that have been given out.
    """
    count = (os.cpu_count() or 1) if workers is None else whole(workers, "workers", PlanningError)
    check_kinds(plan_many, progress=progress)
    if executor is not None and not hasattr(executor, "submit"):
        raise PlanningError(f"executor must be one of concurrent.futures, not a {type(executor).__name__}")
    if not count:
        raise PlanningError("workers must be one or more")
    check_options("plan_many", options)
    return _outcomes(iter(problems), count, executor, progress, options)


def _outcomes(
    problems: Iterator[Problem],
    workers: int,
    executor: Executor | None,
    progress: Callable[[int], None] | None,
    options: dict[str, Any],
) -> Iterator[Outcome]:
    pool, process = executor or ThreadPoolExecutor(workers, "cspace planning"), os.getpid()
    pending: deque[tuple[_Batch, Future[list[Outcome]] | None]] = deque()
    done = 0

    def has_workers() -> bool:
        """A forked child has none, and they may have left the pool's locks held. It plans what is left by itself."""
        return os.getpid() == process

    try:
        while True:
            while len(pending) < workers * _BATCHES_A_WORKER and (some := list(itertools.islice(problems, _BATCH))):
                batch = _Batch(some, options)
                pending.append((batch, pool.submit(batch) if has_workers() else None))
            if not pending:
                return
            batch, future = pending.popleft()
            for outcome in future.result() if future and has_workers() else batch():
                done += 1
                if progress:
                    progress(done)
                yield outcome
    finally:
        if has_workers():
            for future in filter(None, (future for _, future in pending)):
                future.cancel()
            if executor is None:
                pool.shutdown(wait=False)


class _Batch:
    """One object, since Dask would look inside plain lists and tuples for tasks of its own."""

    def __init__(self, problems: list[Problem], options: dict[str, Any]) -> None:
        self._problems, self._options = problems, options

    def __call__(self) -> list[Outcome]:
        return [self._outcome(problem) for problem in self._problems]

    def _outcome(self, problem: Problem) -> Outcome:
        if not isinstance(problem, tuple | list) or len(problem) != 3:
            return PlanningError("each problem must be (space, start, goal)")
        try:
            return plan(*problem, **self._options)
        except MotionError as error:
            # A traceback would keep the problem's space alive for as long as the result.
            return error.with_traceback(None)
