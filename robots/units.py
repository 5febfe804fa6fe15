"""Numbers that people type, such as 30deg and 25mm."""

import math
import re

from robots.errors import ModelError

_SUFFIXES = {
    "m": {"m": 1.0, "cm": 1e-2, "mm": 1e-3},
    "rad": {"rad": 1.0, "deg": math.pi / 180, "°": math.pi / 180},
    "s": {"s": 1.0, "ms": 1e-3},
}
_QUANTITY = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)\s*([a-z°]*)(/s(?:\^?[23])?)?")


def quantity(text: str, unit: str | None) -> float:
    """The value of `text` in `unit`, which is "m", "rad" or "s", or None where only a bare number will do.

    A rate may be written "60deg" or "60deg/s".
    """
    suffixes = {"": 1.0} | _SUFFIXES.get(unit or "", {})
    match = _QUANTITY.fullmatch(text.strip()) if len(text) < 400 else None
    if match and match[2] in suffixes and math.isfinite(value := float(match[1]) * suffixes[match[2]]):
        return value
    allowed = f", bare (in {unit}) or followed by {', '.join(_SUFFIXES[unit])}" if unit else ""
    raise ModelError(f"{text[:60]!r} is not a finite number{allowed}")
