"""The time that a call has for all its searching."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from cspace.space import Space
from planners.errors import PlanningError, PlanningTimeoutError
from planners.goals.ends import explain_blocking
from robots._jit import compiler
from robots.errors import Cause
from robots.values import FloatArray, positive

IMPROVING = "a route was found but was still being improved; allow longer, or lower the effort"

# Once this event is set, every deadline in the context has passed.
abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def unless_refused() -> Iterator[None]:
    """Passes over a refusal, but not a timeout: the result must not depend on the clock."""
    try:
        yield
    except PlanningTimeoutError:
        raise
    except PlanningError:
        pass


def _clock() -> float:
    """Stands still while kernels compile, so that the first plan on a machine has its whole timeout."""
    return time.monotonic() - compiler.seconds_compiling


class Deadline:
    def __init__(self, timeout: float) -> None:
        self.seconds = timeout if timeout == math.inf else positive(timeout, "timeout", PlanningError)
        self._end = _clock() + self.seconds

    @property
    def left(self) -> float:
        return -math.inf if (stop := abandoned.get()) and stop.is_set() else self._end - _clock()

    def halved(self) -> Deadline:
        """For one of several tries, which must leave some time for the next."""
        return Deadline(max(self.left / 2, 1e-9))

    def check(self, what: str, cause: Cause | None = None) -> None:
        if self.left <= 0:
            raise self.passed(what, cause)

    def passed(self, what: str, cause: Cause | None = None) -> PlanningTimeoutError:
        """`what` says what is left undone. The message of `cause` follows it, in sentences."""
        cause = cause or Cause("timeout")
        return PlanningTimeoutError(
            f"the timeout of {self.seconds:g} s has passed, and {what}. {cause}".strip(),
            cause=replace(cause, kind="timeout", value=None, limit=self.seconds),
        )

    def check_search(self, space: Space, ends: FloatArray, progress: str, found: Cause | None = None) -> None:
        """For a search that has no route yet. `found` tells what was learnt of the reason."""
        if self.left <= 0:
            self.check(f"no route was found ({progress}); one may still exist", explain_blocking(space, ends, found))
