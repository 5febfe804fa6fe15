"""Telling a slip of the keyboard from another name."""

import difflib
import functools
import re

_MAX_LENGTH = 200


@functools.lru_cache(maxsize=4096)
def intended(name: str, known: tuple[str, ...]) -> str | None:
    """The known name that differs only in case, separators, the order of its letters, or a letter or two."""
    if len(name) > _MAX_LENGTH:
        return None
    typed, slips = _bare(name), {}
    for candidate in known:
        wanted = _bare(candidate)
        allowed = 1 if len(wanted) < 8 else 2
        if abs(len(typed) - len(wanted)) <= allowed:
            shared = sum(block.size for block in difflib.SequenceMatcher(None, typed, wanted).get_matching_blocks())
            count = max(len(typed), len(wanted)) - shared
            if count <= allowed or sorted(typed) == sorted(wanted):
                slips[candidate] = count
    return min(slips, key=slips.__getitem__, default=None)


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
