"""The roots of the error families, and wording that their messages share."""

import difflib
from collections.abc import Iterable


class MotionError(Exception):
    """The root of every error that this library raises on purpose."""


class ModelError(MotionError, ValueError):
    """A robot, shape, pose, trajectory or file cannot be used as given."""


class DriverError(MotionError):
    """A driver cannot connect, or a motion cannot start or go on."""


class ModelWarning(UserWarning):
    """A robot or scene loads, but probably not as its author meant."""


_MOST_LISTED = 40


def listed(names: Iterable[object]) -> str:
    """Quoted names with commas, cut short when there are very many."""
    quoted = [repr(name) for name in names]
    if len(quoted) > _MOST_LISTED:
        return f"{', '.join(quoted[:_MOST_LISTED])} and {len(quoted) - _MOST_LISTED} more"
    return ", ".join(quoted) or "none"


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not a known `kind`, with the nearest one and the list."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return f"unknown {kind} {name!r}{hint}; the {kind}s are {listed(known)}"
