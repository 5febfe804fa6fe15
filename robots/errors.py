"""The roots of the error families, and wording that their messages share."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    """What is wrong, in words and as data. An error that is given one takes over the data."""

    kind: str
    message: str = ""
    joint: str | None = None
    link: str | None = None
    obstacle: str | None = None
    value: float | None = None
    limit: float | None = None

    def __str__(self) -> str:
        return self.message


class MotionError(Exception):
    """The root of every error that this library raises on purpose.

    Its message is for people, and may be reworded. Programs read `kind`, and these, each None where it does not apply:
    the `joint`, `link` and `obstacle` at fault, and the `value` that passed its `limit`. docs/errors.md has the kinds.

    Examples:
        >>> try:
        ...     planners.plan(plane, [1, 0], [0, 0])
        ... except robots.MotionError as error:
        ...     error.kind, error.link, error.obstacle
        ('collision', 'link2', 'post')
    """

    kind: str = "input"
    joint: str | None = None
    link: str | None = None
    obstacle: str | None = None
    value: float | None = None
    limit: float | None = None

    def __init__(self, *args: object, cause: Cause | MotionError | None = None) -> None:
        super().__init__(*args)
        if cause is not None:
            self.kind, self.joint, self.link, self.obstacle = cause.kind, cause.joint, cause.link, cause.obstacle
            self.value, self.limit = cause.value, cause.limit


class ModelError(MotionError, ValueError):
    """A robot, shape, pose, trajectory or file cannot be used as given.

    Examples:
        >>> robots.Sphere(-1)
        Traceback (most recent call last):
        robots.errors.ModelError: a sphere's radius must be a finite number, zero or more, not -1
    """


class DriverError(MotionError):
    """A driver cannot connect, or a motion cannot start or go on. `kind` says which:

    - "refused": the request was turned down, and nothing moved.
    - "busy": another process or motion has the device.
    - "link", "stale", "not finite": the arm does not answer, or its answers are old or meaningless.
    - "emergency stop": the arm has stopped itself.
    - "aborted": its controller has given up the motion.
    - "tracking", "step", "late": the arm has left its path, a command would jump, or the loop was held up.
    - "timeout", "log", "clean-up": time ran out, the flight log cannot be written, or closing did not wholly succeed.

    Examples:
        >>> with robots.connect("sim", arm, start=motion.end) as driver:
        ...     robots.execute(motion, driver)
        Traceback (most recent call last):
        robots.errors.DriverError: ...'panda_joint1'...
    """

    def __init__(self, message: str, kind: str = "refused", *, cause: Cause | None = None) -> None:
        super().__init__(message, cause=cause)
        self.kind = cause.kind if cause else kind


class ModelWarning(UserWarning):
    """A robot or scene loads, but probably not as its author meant.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=robots.ModelWarning):
        ...     cspace.Space(arm, {"crate": cspace.Box((300, 200, 100), at=(0.5, 0, 0.05))})
        Traceback (most recent call last):
        robots.errors.ModelWarning: ...if these are millimetres...
    """


_MAX_LISTED = 40


def listed(names: Iterable[object]) -> str:
    """Quoted names with commas, cut short when there are very many."""
    quoted = [repr(name) for name in names]
    if len(quoted) > _MAX_LISTED:
        return f"{', '.join(quoted[:_MAX_LISTED])} and {len(quoted) - _MAX_LISTED} more"
    return ", ".join(quoted) or "none"


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not a known `kind`, with the nearest one and the list."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return f"unknown {kind} {name!r}{hint}; the {kind}s are {listed(known)}"
