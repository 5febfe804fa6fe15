"""A record of every tick of a motion, written as it happens: a line of JSON for the header, and one for each tick."""

from __future__ import annotations

import datetime
import itertools
import json
import math
import os
import re
from array import array
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robots.arguments import explains_arguments
from robots.drivers.driver import Driver, State
from robots.errors import DriverError, ModelError
from robots.formats.files import MEGABYTE, decode, read_bytes
from robots.values import BoolArray, FloatArray, read_only

FORMAT, VERSION = "cspace flight log", 1
_MAX_BYTES = 1000 * MEGABYTE
_MAX_HEADER_BYTES, _TAIL_BYTES = MEGABYTE, 32_000


@explains_arguments
@dataclass(frozen=True, eq=False)
class FlightLog:
    """What `log=` recorded of an execution or a teleoperation. The arrays have a row for each command.

    `leader` holds the leader's readings, if there was one. `guarded` tells where a guard held the arm back. `ending`
    is None if the process died, and otherwise "completed", "stopped" or the fault.

    `effort` and `wrench` are those of `State`, with NaN for a reading that was missing. `reflected` holds the efforts
    that a leader was given. Each is None if the log has none.

    `times` are in seconds.

    Examples:
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     report = robots.execute(motion, driver, log="run.jsonl")
        >>> robots.FlightLog.load("run.jsonl").ending
        'completed'
    """

    header: Mapping[str, Any]
    joint_names: tuple[str, ...]
    times: FloatArray
    commanded: FloatArray
    measured: FloatArray
    leader: FloatArray | None
    guarded: BoolArray
    ending: str | None
    effort: FloatArray | None = None
    wrench: FloatArray | None = None
    reflected: FloatArray | None = None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> FlightLog:
        """Read up to the last whole record."""
        return cls._from_lines(_lines_of(Path(path)), Path(path))

    @classmethod
    def _from_lines(cls, lines: Iterator[tuple[int, str, bool]], path: Path) -> FlightLog:
        header = _header(_parsed(next(lines, (1, "", True))[1]), path)
        names, leader_names = header["joint_names"], header.get("leader_joint_names")
        widths = {"commanded": len(names), "measured": len(names)} | (
            {"leader": len(leader_names)} if leader_names else {}
        )
        optional = {"effort": len(names), "wrench": 6, "reflected": len(leader_names or ())}
        # Python's own lists would take four times the memory.
        columns, guarded = {key: array("d") for key in ("t", *widths, *optional)}, bytearray()
        ending, ended_at = None, 0
        for number, line, is_whole in lines:
            record = _parsed(line)
            if record is None and not is_whole and not ended_at:
                break
            if record is not None and "end" in record and not ended_at:
                ending, ended_at = str(record["end"]), number
                continue
            if (
                ended_at
                or record is None
                or not _is_number(record.get("t"))
                or not all(_fits(record.get(key), width) for key, width in widths.items())
                or not all(_fits(record[key], width, True) for key, width in optional.items() if key in record)
            ):
                raise ModelError(f"{path}, line {ended_at or number}: this is not a record of {len(names)} joints")
            columns["t"].append(record["t"])
            for key in widths:
                columns[key].extend(record[key])
            for key in optional.keys() & record.keys():
                _pad(columns[key], len(guarded) * optional[key])
                columns[key].extend(math.nan if value is None else value for value in record[key])
            guarded.append(record.get("guarded") is True)
        tables = {key: _table(columns[key], len(guarded), width) for key, width in widths.items()}
        forces = (
            _table(columns[key], len(guarded), width) if columns[key] else None for key, width in optional.items()
        )
        times, flags = _table(columns["t"], len(guarded), 1).ravel(), read_only(np.array(guarded, np.bool_))
        poses = tables["commanded"], tables["measured"], tables.get("leader")
        return cls(header, tuple(names), times, *poses, flags, ending, *forces)


def last_ticks(path: Path, count: int) -> FlightLog | None:
    """The end of a log that a `Recorder` may still be writing, at a cost that does not grow with its length.

    None until the file has a header.
    """
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            header = file.readline(_MAX_HEADER_BYTES)
            cut = file.seek(max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, len(header))) > len(header)
            lines = [header, *file.read(_TAIL_BYTES).splitlines(keepends=True)[cut:][-count:]]
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    if not header.endswith(b"\n") and len(header) < _MAX_HEADER_BYTES:
        return None
    numbered = enumerate((line.decode(errors="replace") for line in lines), 1)
    return FlightLog._from_lines(((number, line, line.endswith("\n")) for number, line in numbered), path)


def _lines_of(path: Path) -> Iterator[tuple[int, str, bool]]:
    """Each line that is not blank, its number, and whether it has a line end, which one that a crash tore has not."""
    content = read_bytes(path, _MAX_BYTES)
    # A power cut can leave zeros where the last records would be. Bytes go in fours, so that no character is split.
    zeros = len(content) - len(content.rstrip(b"\0"))
    content = content[: len(content) - zeros // 4 * 4]
    text = decode(content, path).rstrip("\0")
    del content
    for number, line in enumerate(re.finditer(r".*\n?", text), 1):
        if line[0].strip():
            yield number, line[0], line[0].endswith("\n")


def _pad(column: array[float], size: int) -> None:
    column.extend(itertools.repeat(math.nan, size - len(column)))


def _table(column: array[float], rows: int, width: int) -> FloatArray:
    _pad(column, rows * width)
    return read_only(np.asarray(column).reshape(rows, width))


def _parsed(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    return None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _fits(value: Any, width: int, may_have_gaps: bool = False) -> bool:
    is_row = isinstance(value, list) and len(value) == width
    return is_row and all(_is_number(item) or (may_have_gaps and item is None) for item in value)


def _header(header: dict[str, Any] | None, path: Path) -> dict[str, Any]:
    if header is None or header.get("format") != FORMAT:
        raise ModelError(f"{path} is not a flight log: its first line does not name the format {FORMAT!r}")
    if header.get("version") != VERSION:
        raise ModelError(
            f"{path} is a flight log of version {header.get('version')!r}, and this cspace reads version {VERSION}"
        )
    for names in (header.get("joint_names"), header.get("leader_joint_names", ["none"])):
        if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
            raise ModelError(f"{path}: the header does not list the joints' names")
    return header


class Recorder:
    """Each record is handed to the operating system at once, so it outlives the process."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self.ending = descriptor, "completed"
        self._has_failed = False

    def write(self, record: Mapping[str, Any]) -> None:
        """After a failure it writes no more, since a torn line can be read only if it is the last."""
        if self._has_failed:
            return
        line = json.dumps(record, separators=(",", ":"), default=np.ndarray.tolist).encode() + b"\n"
        try:
            while line:
                line = line[os.write(self._descriptor, line) :]
        except OSError as error:
            self._has_failed = True
            raise DriverError(f"the flight log cannot be written: {error.strerror}", "log") from None


def forces_in(state: State) -> dict[str, list[float | None]]:
    """For a tick's record. JSON has no NaN, so a reading that is missing is null."""
    return {
        key: [round(value, 6) if math.isfinite(value) else None for value in np.asarray(values, float).tolist()]
        for key, values, width in (("effort", state.effort, len(state.q)), ("wrench", state.wrench, 6))
        if values is not None and np.shape(values) == (width,)
    }


def role_of(driver: Driver) -> dict[str, Any]:
    robot = driver.robot
    return {"driver": type(driver).__name__, "robot": robot.name, "digest": robot.digest, "tool": robot.tool}


@contextmanager
def recording(
    path: str | os.PathLike[str] | None, kind: str, driver: Driver, **details: Any
) -> Iterator[Recorder | None]:
    """A file that exists is never overwritten."""
    if path is None:
        yield None
        return
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    except OSError as error:
        raise DriverError(f"cannot start the flight log {path}: {error.strerror}") from None
    recorder = Recorder(descriptor)
    try:
        began = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        header = {"format": FORMAT, "version": VERSION, "kind": kind, "began": began, "rate": driver.rate}
        recorder.write(header | {"joint_names": driver.robot.joint_names} | details)
        yield recorder
    except BaseException as fault:
        recorder.ending = f"{type(fault).__name__}: {fault}"
        raise
    finally:
        with suppress(DriverError):
            recorder.write({"end": recorder.ending})
        os.close(descriptor)
