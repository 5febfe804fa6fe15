"""What the column headers of a table mean, and in which units."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from robots.errors import ModelError, listed

VELOCITY, ACCELERATION = ".velocity", ".acceleration"

_TIME_NAMES = ("time", "t", "time_from_start", "timestamp")
# How many of each make a second, or a radian or metre.
_TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "\u00b5s", "\u03bcs", "usec", "microseconds"), 1e6),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e9),
    "min": 1 / 60,
}
_JOINT_UNITS = {
    **dict.fromkeys(("rad", "radian", "radians", "m"), 1.0),
    **dict.fromkeys(("deg", "degree", "degrees", "°"), 180 / math.pi),
    "cm": 1e2,
    "mm": 1e3,
}
_BRACKETED = re.compile(r"(.+?) ?[(\[\uff08]([^()\[\]]*)[)\]\uff09]")
_SUFFIXED = re.compile(r"(.+?)(?: in | ?/ ?|[_ ])([^_ /]+(?:/s(?:ec)?(?:\^?2|²)?)?)")
_MAX_HEADER = 300


class Column(NamedTuple):
    place: int
    name: str
    # As written, in lower case; empty if there is none.
    unit: str = ""
    # How many of that unit make the SI one.
    per_unit: float = 1.0


def is_time(header: str) -> bool:
    return _as_time(0, header) is not None


def is_unit(cell: str) -> bool:
    unit = cell.strip("()[]").lower()
    return unit in _TIME_UNITS or unit.partition("/")[0] in _JOINT_UNITS


def same_unit(one: str, other: str) -> bool:
    """Whether two spellings, such as deg and °, scale a number alike."""

    def scales(unit: str) -> list[float | str]:
        return [(_TIME_UNITS | _JOINT_UNITS).get(part, part) for part in unit.lower().split("/")]

    return scales(one) == scales(other)


def unit_of(header: str) -> str:
    return (_as_time(0, header) or named_column(0, header)).unit


def with_unit(header: str, cell: str) -> str:
    """The header with the unit that a row of units, or its own cells, give it."""
    unit, own = cell.strip("()[]").lower(), unit_of(header)
    if own and unit and not same_unit(own, unit):
        raise ModelError(f"column {header!r} has another unit, {cell!r}, in the row below it")
    return f"{header} ({unit})" if header and unit and not own else header


def columns_of(headers: Sequence[str], numeric: Sequence[bool]) -> tuple[Column, list[Column], list[Column]]:
    """The time, the joints' positions, and their velocities in the same order, if there are any."""
    _require_different([header for header in headers if header])
    clocks = [clock for index, header in enumerate(headers) if (clock := _as_time(index, header))]
    time = min(clocks, key=lambda clock: _TIME_NAMES.index(clock.name))
    if math.isnan(time.per_unit):
        raise ModelError(f"the unit of column {headers[time.place]!r} is not known; use s, ms, us or ns")
    taken = {time.place, *(clock.place for clock in clocks if clock.unit)}
    others = [(index, header) for index, header in enumerate(headers) if header and index not in taken]
    columns = [_as_joint(index, header, _BRACKETED, _SUFFIXED) for index, header in others]
    # A joint's own name may end as a unit does, so such an ending counts only if every joint has a unit.
    if not all(column.unit for column in _positions(columns, numeric)):
        columns = [_as_joint(index, header, _BRACKETED) for index, header in others]
    _require_different([column.name for column in columns])
    positions = _positions(columns, numeric)
    for column in columns:
        if not numeric[column.place] and any(other.name == column.name + VELOCITY for other in columns):
            raise ModelError(f"column {headers[column.place]!r} holds no numbers, though it has a velocity column")
    by_name = {column.name.lower(): column for column in columns} | {column.name: column for column in columns}
    wanted = [column.name + VELOCITY for column in positions]
    speeds = [by_name.get(name) or by_name.get(name.lower()) for name in wanted]
    if any(speeds) and not all(speeds):
        raise ModelError(f"some joints have a velocity column, but {wanted[speeds.index(None)]!r} is missing")
    for position, speed in zip(positions, speeds, strict=True):
        if "/" in position.unit:
            raise ModelError(f"column {headers[position.place]!r} holds a rate; name it JOINT{VELOCITY}, or remove it")
        if speed and not speed.unit and position.per_unit != 1:
            raise ModelError(
                f"column {speed.name!r} needs a unit, as its joint's positions are in {position.unit}; "
                f"write it as in '{speed.name} ({position.unit}/s)'"
            )
    return time, positions, list(filter(None, speeds))


def named_column(place: int, header: str) -> Column:
    """A length or an angle, with any unit that its header gives."""
    return _as_joint(place, header, _BRACKETED, _SUFFIXED)


def _require_different(names: list[str]) -> None:
    if repeated := sorted(name for name, count in Counter(names).items() if count > 1):
        raise ModelError(f"columns {listed(repeated)} appear twice")


def _positions(columns: list[Column], numeric: Sequence[bool]) -> list[Column]:
    rates = {(column.name + suffix).lower() for column in columns for suffix in (VELOCITY, ACCELERATION)}
    return [column for column in columns if numeric[column.place] and column.name.lower() not in rates]


def _split(header: str, pattern: re.Pattern[str]) -> tuple[str, str]:
    match = pattern.fullmatch(header) if len(header) < _MAX_HEADER else None
    return (match[1].strip(), match[2].strip().lower()) if match else (header, "")


def _as_time(index: int, header: str) -> Column | None:
    """A unit in brackets that is not known gives NaN."""
    header = header.lower()
    name, unit = _split(header, _BRACKETED)
    if name in _TIME_NAMES:
        return Column(index, name, unit, _TIME_UNITS.get(unit or "s", math.nan))
    name, unit = _split(header, _SUFFIXED)
    return Column(index, name, unit, _TIME_UNITS[unit]) if name in _TIME_NAMES and unit in _TIME_UNITS else None


def _as_joint(index: int, header: str, *patterns: re.Pattern[str]) -> Column:
    for name, unit in (_split(header, pattern) for pattern in patterns):
        amount, _, period = unit.partition("/")
        if amount in _JOINT_UNITS and (per_second := _TIME_UNITS.get(period.rstrip("^2²") or "s")):
            return Column(index, name, unit, _JOINT_UNITS[amount] / per_second)
    return Column(index, header)
