"""The bytes that digests are made from.

Users' files hold digests, so nothing here depends on the name or layout of a class. A change to any digest raises
`DIGEST_VERSION`, and puts the rule that it replaces in `robots.model.earlier_versions`.
"""

import re
from dataclasses import dataclass

import numpy as np

from robots.values import FloatArray, IntArray

# Proofs and maps record it.
DIGEST_VERSION = 3


@dataclass(frozen=True)
class Record:
    """Named fields under a fixed tag, formatted as `tag(name=value, ...)`."""

    tag: str
    fields: dict[str, object]


def formatted(value: object) -> str:
    """Plain data as a Python literal. A float takes the fewest digits that give it back exactly."""
    match value:
        case str():
            return str.__repr__(value)
        case float():
            return float.__repr__(value)
        case None | int() | bytes():
            return f"{value!r}"
        case list():
            return f"[{', '.join(map(formatted, value))}]"
        case tuple():
            return f"({', '.join(map(formatted, value))}{',' * (len(value) == 1)})"
        case Record(tag, fields):
            return f"{tag}({', '.join(f'{name}={formatted(field)}' for name, field in fields.items())})"
    raise TypeError(f"a {type(value).__name__} has no fixed format")


def little_endian(array: FloatArray | IntArray) -> memoryview:
    """The elements in row order."""
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().data


def formatted_pair(first: float, second: float) -> str:
    """Two numbers, so that no other two have the same text.

    If the second has one digit before its point, that point shows where it begins. Otherwise a comma does.
    """
    text = formatted(second)
    return formatted(first) + (text if re.match(r"\d\.", text) else f",{text}")
