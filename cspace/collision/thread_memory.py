"""The memory that each thread's kernels work in."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cspace.collision.model.tables import Arm, Workspace, new_workspace
from robots.values import cached_property

Job = TypeVar("Job")


class JobMemory:
    """Keeps one job of each type, such as a search with its trees, so that the next call need not allocate it again.

    Take every job first. Then keep state in them only inside a `with` block of this memory.
    """

    def __init__(self) -> None:
        self.busy = False
        self._jobs: dict[type, tuple[Hashable, Any]] = {}

    def reuse(self, kind: type[Job], key: Hashable, make: Callable[[], Job]) -> Job:
        """The last job of this type if it was made for the same `key`, or else a new one."""
        kept = self._jobs.get(kind)
        if kept is None or kept[0] != key:
            kept = self._jobs[kind] = key, make()
        return kept[1]

    def __enter__(self) -> None:
        self.busy = True

    def __exit__(self, *_: object) -> None:
        self.busy = False


class ThreadMemory(threading.local):
    """For all the arms of one layout. Each thread sees its own. Its jobs may be those of another layout."""

    def __init__(self, arm: Arm, like: "ThreadMemory | None") -> None:
        self._arm = arm
        self.jobs: JobMemory = like.jobs if like else JobMemory()

    @cached_property
    def workspace(self) -> Workspace:
        return new_workspace(self._arm)


class ArmMemory(threading.local):
    """What one arm uses of that."""

    def __init__(self, shared: ThreadMemory, rounding: float) -> None:
        self._shared, self._rounding, self._jobs = shared, rounding, shared.jobs

    @cached_property
    def workspace(self) -> Workspace:
        """Nothing in it lasts from one call of a kernel to the next, so all jobs can share it."""
        return self._shared.workspace.replaced(lever_rounding=4 * self._rounding)

    @property
    def jobs(self) -> JobMemory:
        """A job that interrupts another, as from a signal handler, gets memory of its own."""
        return JobMemory() if self._jobs.busy else self._jobs
