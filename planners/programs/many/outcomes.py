"""`plan_many`: reading ahead, handing out batches, and giving their outcomes in order."""

import atexit
import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from typing import Any

from planners.errors import PlanningError
from planners.goals.arguments import checked_workers
from planners.programs.many.batches import SMALLEST_BATCH, Answer, Batch, Outcome, Problem, SentRobots
from planners.programs.options import check_names
from planners.programs.worker import Worker
from robots.arguments import check_kinds, explains_arguments
from robots.values import snapshot

# Each worker has a few batches waiting.
_BATCHES_A_WORKER = 4
# A task costs Dask some milliseconds, so an executor's batches grow until they take this long. Chosen with
# benchmarks/throughput.py.
_SECONDS_A_BATCH, _LARGEST_BATCH = 0.1, 1024
# A plan sees within a slice of effort that it is abandoned. A user's own planner may not, and is left to itself.
_SECONDS_TO_STOP = 1.0
_SECONDS_A_WAIT = 0.05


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
    reads at most 32 problems ahead for each thread, and up to 4,096 quick ones for each worker of an executor.
    Each is copied as it is read, so a generator may reuse its arrays. `progress` is called with the number that have
    been given out.

    If `problems` raises, the outcomes of those before it come first. Its threads stop at once on Ctrl-C, or when the
    iterator is dropped.

    The results are the same for any number of workers, unless one times out. Threads gain most with the default planner
    and profile, which run without the GIL. A `concurrent.futures` executor, such as a Dask client's `get_executor()`,
    gets batches that grow until each takes 0.1 s; on Ctrl-C, those that have begun are finished. Its workers keep the
    robots that they were sent, so use one `Robot` object for all of a robot's problems.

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
    return _outcomes(iter(problems), count, executor, progress, snapshot(options))


def _awaited(future: Future[Answer]) -> Answer:
    """A Ctrl-C that comes just as a thread begins to wait does not wake it, so no wait is a long one."""
    while not future.done():
        with suppress(TimeoutError):
            future.result(_SECONDS_A_WAIT)
    return future.result()


def _outcomes(
    problems: Iterator[Problem],
    workers: int,
    executor: Executor | None,
    progress: Callable[[int], None] | None,
    options: dict[str, Any],
) -> Iterator[Outcome]:
    pool, process, stop = executor or Worker("cspace planning", workers), os.getpid(), threading.Event()
    pending: deque[tuple[Batch, Future[Answer] | None]] = deque()
    done, failures, size, robots = 0, list[Exception](), SMALLEST_BATCH, SentRobots(workers)

    def has_workers() -> bool:
        """A forked child has none, and they may have left the pool's locks held. It plans what is left by itself."""
        return os.getpid() == process

    def until_failure() -> Iterator[Problem]:
        try:
            yield from map(snapshot, problems)
        except Exception as error:  # raised once all before it are delivered
            failures.append(error)

    def read_some() -> list[Problem]:
        """A slow stream does not have to fill a large batch."""
        some, end = list(itertools.islice(stream, SMALLEST_BATCH)), time.monotonic() + _SECONDS_A_BATCH
        while len(some) < size and time.monotonic() < end and (more := list(itertools.islice(stream, 1))):
            some += more
        return some

    def submitted(some: list[Problem], with_all_robots: bool = False) -> tuple[Batch, Future[Answer] | None]:
        batch = Batch(some, options, stop, robots, with_all_robots)
        return batch, pool.submit(batch) if has_workers() else None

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
            while len(pending) < workers * _BATCHES_A_WORKER and (some := read_some()):
                pending.append(submitted(some))
            if not pending:
                break
            batch, future = pending[0]
            answer = _awaited(future) if future and has_workers() else batch()
            pending.popleft()
            if executor and (count := len(answer.outcomes)):
                fitting = int(count * _SECONDS_A_BATCH / max(answer.seconds, 1e-6))
                size = max(min(fitting, _LARGEST_BATCH), SMALLEST_BATCH)
            if (rest := batch.problems[len(answer.outcomes) :]) and not stop.is_set():
                parts = [rest[first : first + size] for first in range(0, len(rest), size)]
                pending.extendleft(reversed([submitted(part, not answer.outcomes) for part in parts]))
            for outcome in answer.outcomes:
                done += 1
                if progress:
                    progress(done)
                yield outcome
    finally:
        atexit.unregister(abandon)
        abandon()
    if failures:
        raise failures[0]
