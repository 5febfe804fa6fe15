"""Planning many problems at once."""

import atexit
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from typing import Any

from cspace.space import Space
from planners.errors import PlanningError
from planners.goals.arguments import checked_workers
from planners.goals.deadline import abandoned
from planners.goals.ends import Goal
from planners.programs.calls import plan
from planners.programs.options import check_names
from planners.programs.worker import Worker
from robots.arguments import check_kinds, explains_arguments
from robots.errors import MotionError
from robots.model.configuration import Configuration
from robots.trajectory.trajectory import Trajectory

Problem = tuple[Space, Configuration, Goal]
Outcome = Trajectory | MotionError

# Problems travel in batches, which share one pickled copy of their robot. Each worker has a few waiting.
_BATCH, _BATCHES_A_WORKER = 8, 4
# A plan sees within a slice of effort that it is abandoned. A user's own planner may not, and is left to itself.
_SECONDS_TO_STOP = 1.0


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

    If `problems` raises, the outcomes of those before it come first. Its threads stop at once on Ctrl-C, or when the
    iterator is dropped.

    Examples:
        >>> problems = [(plane, [1, 0], [-1, 0]), (plane, [1, 0], [0, 0])]
        >>> [type(outcome).__name__ for outcome in planners.plan_many(problems)]
        ['Trajectory', 'PlanningError']
    """
    count = checked_workers(workers)
    check_kinds(plan_many, progress=progress)
    if executor is not None and not hasattr(executor, "submit"):
        raise PlanningError(f"executor must be one of concurrent.futures, not a {type(executor).__name__}")
    check_names("plan_many", options)
    return _outcomes(iter(problems), count, executor, progress, options)


def _outcomes(
    problems: Iterator[Problem],
    workers: int,
    executor: Executor | None,
    progress: Callable[[int], None] | None,
    options: dict[str, Any],
) -> Iterator[Outcome]:
    pool, process, stop = executor or Worker("cspace planning", workers), os.getpid(), threading.Event()
    pending: deque[tuple[_Batch, Future[list[Outcome]] | None]] = deque()
    done, failures = 0, list[Exception]()

    def has_workers() -> bool:
        """A forked child has none, and they may have left the pool's locks held. It plans what is left by itself."""
        return os.getpid() == process

    def until_failure() -> Iterator[Problem]:
        try:
            yield from problems
        except Exception as error:  # raised once all before it are delivered
            failures.append(error)

    def abandon() -> None:
        futures = [future for _, future in pending if future and has_workers()]
        stop.set()
        if executor:
            for future in futures:
                future.cancel()
        else:
            # Our threads are daemons, which must not be left in a kernel as the interpreter ends.
            wait(futures, _SECONDS_TO_STOP)

    stream = until_failure()
    # A Ctrl-C in the caller's own code leaves this generator suspended until the very end.
    atexit.register(abandon)
    try:
        while True:
            while len(pending) < workers * _BATCHES_A_WORKER and (some := list(itertools.islice(stream, _BATCH))):
                batch = _Batch(some, options, stop)
                pending.append((batch, pool.submit(batch) if has_workers() else None))
            if not pending:
                break
            batch, future = pending[0]
            for outcome in future.result() if future and has_workers() else batch():
                done += 1
                if progress:
                    progress(done)
                yield outcome
            pending.popleft()
    finally:
        atexit.unregister(abandon)
        abandon()
    if failures:
        raise failures[0]


class _Batch:
    """One object, since Dask would look inside plain lists and tuples for tasks of its own."""

    def __init__(self, problems: list[Problem], options: dict[str, Any], stop: threading.Event | None) -> None:
        self._problems, self._options, self._stop = problems, options, stop

    def __reduce__(self) -> tuple[Any, ...]:
        """An event does not reach another process."""
        return _Batch, (self._problems, self._options, None)

    def __call__(self) -> list[Outcome]:
        token = abandoned.set(self._stop)
        try:
            return [self._outcome(problem) for problem in self._problems if not (self._stop and self._stop.is_set())]
        finally:
            abandoned.reset(token)

    def _outcome(self, problem: Problem) -> Outcome:
        if not isinstance(problem, tuple | list) or len(problem) != 3:
            return PlanningError("each problem must be (space, start, goal)")
        try:
            return plan(*problem, **self._options)
        except MotionError as error:
            # A traceback would keep the problem's space alive for as long as the result.
            return error.with_traceback(None)
