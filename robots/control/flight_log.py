"""A record of every tick of a motion, written as it happens: a line of JSON for the header, and one for each tick."""

from __future__ import annotations

import datetime
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robots.arguments import explains_arguments
from robots.drivers.driver import Driver
from robots.errors import DriverError, ModelError
from robots.formats.files import MEGABYTE, decode, read_bytes
from robots.values import BoolArray, FloatArray, read_only

FORMAT, VERSION = "cspace flight log", 1
_MAX_BYTES = 1000 * MEGABYTE


@explains_arguments
@dataclass(frozen=True, eq=False)
class FlightLog:
    """What `log=` recorded of an execution or a teleoperation. The arrays have a row for each command.

    `leader` holds the leader's readings, if there was one. `guarded` tells where a guard held the arm back. `ending`
    is None if the process died, and otherwise "completed", "stopped" or the fault.
    """

    header: Mapping[str, Any]
    joint_names: tuple[str, ...]
    times: FloatArray
    commanded: FloatArray
    measured: FloatArray
    leader: FloatArray | None
    guarded: BoolArray
    ending: str | None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> FlightLog:
        """Read up to the last whole record."""
        path = Path(path)
        content = read_bytes(path, _MAX_BYTES)
        # A power cut can leave zeros where the last records would be. Bytes go in fours, so that no character is split.
        zeros = len(content) - len(content.rstrip(b"\0"))
        content = content[: len(content) - zeros // 4 * 4]
        # The last row has no line end, so it is empty unless a crash tore it.
        rows = decode(content, path).rstrip("\0").split("\n")
        first, *lines = [(n, line) for n, line in enumerate(rows, 1) if line.strip()] or [(1, "")]
        header = _header(_parsed(first[1]), path)
        names, leader_names = header["joint_names"], header.get("leader_joint_names")
        widths = {"t": (), "commanded": (len(names),), "measured": (len(names),)}
        widths |= {"leader": (len(leader_names),)} if leader_names else {}
        columns: dict[str, list[Any]] = {key: [] for key in (*widths, "guarded")}
        ending = None
        for number, line in lines:
            record = _parsed(line)
            if record is None and number == len(rows):
                break
            if record is not None and "end" in record and number == lines[-1][0]:
                ending = str(record["end"])
            elif record is None or not all(_fits(record.get(key), shape) for key, shape in widths.items()):
                raise ModelError(f"{path}, line {number}: this is not a record of {len(names)} joints")
            else:
                for key, column in columns.items():
                    column.append(record.get(key, False))
        arrays = {key: read_only(np.array(columns[key], float).reshape(-1, *shape)) for key, shape in widths.items()}
        guarded = read_only(np.array([flag is True for flag in columns["guarded"]], np.bool_))
        tables = arrays["t"], arrays["commanded"], arrays["measured"], arrays.get("leader")
        return cls(header, tuple(names), *tables, guarded, ending)


def _parsed(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    return None


def _fits(value: Any, shape: tuple[int, ...]) -> bool:
    if not shape:
        return type(value) in (int, float) and abs(value) < 1e300
    return isinstance(value, list) and len(value) == shape[0] and all(_fits(item, ()) for item in value)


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

    def write(self, record: Mapping[str, Any]) -> None:
        line = json.dumps(record, separators=(",", ":"), default=np.ndarray.tolist).encode() + b"\n"
        try:
            while line:
                line = line[os.write(self._descriptor, line) :]
        except OSError as error:
            raise DriverError(f"the flight log cannot be written: {error.strerror}", "log") from None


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
