"""What `plan` asks of a planner."""

from __future__ import annotations

from typing import Protocol

from cspace.path import JointPath
from cspace.space import Space
from robots.values import FloatArray


class Planner(Protocol):
    """Finds a path from `start` to any row of `goals`. It need not prove or shorten it."""

    def __call__(
        self, space: Space, start: FloatArray, goals: FloatArray, /, *, seed: int, timeout: float
    ) -> JointPath: ...
