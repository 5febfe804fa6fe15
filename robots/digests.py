"""The bytes that digests are made from.

Users' files hold digests, so these spellings never change, and nothing here depends on the name or layout of a class.
They are those of version 0.1.0, wherever that was unambiguous.
"""

import re
from dataclasses import dataclass

import numpy as np

from robots.values import FloatArray, IntArray


@dataclass(frozen=True)
class Record:
    """Named fields under a fixed tag, spelt `tag(name=value, ...)`."""

    tag: str
    fields: dict[str, object]


def spelt(value: object) -> str:
    """Plain data as a Python literal. A float takes the fewest digits that give it back exactly."""
    match value:
        case str():
            return str.__repr__(value)
        case float():
            return float.__repr__(value)
        case None | int() | bytes():
            return f"{value!r}"
        case list():
            return f"[{', '.join(map(spelt, value))}]"
        case tuple():
            return f"({', '.join(map(spelt, value))}{',' * (len(value) == 1)})"
        case Record(tag, fields):
            return f"{tag}({', '.join(f'{name}={spelt(field)}' for name, field in fields.items())})"
    raise TypeError(f"a {type(value).__name__} has no fixed spelling")


def little_endian(array: FloatArray | IntArray) -> memoryview:
    """The elements in row order."""
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().data


def spelt_pair(first: float, second: float) -> str:
    """Two numbers, so that no other two have the same spelling.

    If the second has one digit before its point, that point shows where it begins. Otherwise a comma does.
    """
    text = spelt(second)
    return spelt(first) + (text if re.match(r"\d\.", text) else f",{text}")
