"""What can be wrong with a motion."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from cspace.errors import SpaceError
from robots.errors import Cause
from robots.values import FloatArray


@dataclass(frozen=True, kw_only=True)
class Violation(Cause):
    """One `kind` of fault, and the `time` at which it begins."""

    time: float

    @classmethod
    def at(cls, time: float, cause: Cause) -> Self:
        return cls(**vars(cause), time=time)

    def __str__(self) -> str:
        return f"at {self.time:.3f} s, {self.message}"


# Finding where and why costs far more than finding that a motion fails, and planners often need only the latter.
Finding = Callable[[], list[Violation]]


class NotProvenError(SpaceError):
    """A curve or path has failed its checks. Those that remain are made only if `violations` is called."""

    def __init__(self, first: Finding, rest: Iterator[Finding], pose_at: Callable[[float], FloatArray]) -> None:
        super().__init__("the motion is not proven")
        self._first, self._rest, self.pose_at = first, rest, pose_at

    def __reduce__(self) -> tuple[type[SpaceError], tuple[object, ...]]:
        """Dask pickles an error with the one that led to it, and the checks that remain cannot go along."""
        return SpaceError, self.args

    def violations(self) -> tuple[Violation, ...]:
        return first_of_each_kind(violation for finding in (self._first, *self._rest) for violation in finding())


def first_of_each_kind(found: Iterable[Violation]) -> tuple[Violation, ...]:
    """Earliest first."""
    firsts: dict[str, Violation] = {}
    for violation in sorted(found, key=lambda violation: violation.time):
        firsts.setdefault(violation.kind, violation)
    return tuple(firsts.values())
