"""Trajectories as tables of samples."""

import csv
import io
import math
import re
from pathlib import Path

import numpy as np

from robots.errors import ModelError, listed
from robots.formats.files import replacing
from robots.trajectory.curve import AnyCurve, Curve

# A spreadsheet would run a cell that begins with one of the first six. The apostrophe is the escape for them.
_ESCAPED_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_TIME_HEADERS = ("time", "t", "time_from_start", "timestamp")
_VELOCITY, _ACCELERATION = ".velocity", ".acceleration"


def write_csv(trajectory: Curve, path: Path, rate: float) -> None:
    names = [f"'{name}" if name.startswith(_ESCAPED_STARTS) else name for name in trajectory.joint_names]
    # Speeds that jump would bend the cubics that a reader draws through the samples.
    suffixes = ("", _VELOCITY, _ACCELERATION) if trajectory.coefficients.shape[1] > 2 else ("",)
    rows = np.column_stack(trajectory.sample(rate)[: 1 + len(suffixes)]) + 0.0
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *(name + suffix for suffix in suffixes for name in names)])
        writer.writerows(row.tolist() for row in rows)


def parse_csv(kind: type[AnyCurve], text: str) -> AnyCurve:
    headers, rows, delimiter = _table(text)
    time = next(header for wanted in _TIME_HEADERS for header in headers if header.lower() == wanted)
    if repeated := sorted({header for header in headers if header and headers.count(header) > 1}):
        raise ModelError(f"columns {listed(repeated)} appear twice")
    if not rows:
        raise ModelError("it has no samples")

    def column(header: str) -> list[float]:
        index = headers.index(header)
        values = [_number(cells[index], delimiter) for cells in rows.values()]
        for line, value in zip(rows, values, strict=True):
            if not math.isfinite(value):
                raise ModelError(f"line {line}: {rows[line][index][:40]!r} in column {header!r} is not a finite number")
        return values

    rates = {(header + suffix).lower() for header in headers for suffix in (_VELOCITY, _ACCELERATION)}
    # A column with no name is the row index that pandas writes, and one with no number holds remarks.
    names = [
        header
        for index, header in enumerate(headers)
        if header not in ("", time)
        and header.lower() not in rates
        and any(math.isfinite(_number(cells[index], delimiter)) for cells in rows.values())
    ]
    by_lower_case = {header.lower(): header for header in headers}
    wanted = [name + _VELOCITY for name in names]
    speeds = [header if header in headers else by_lower_case.get(header.lower(), "") for header in wanted]
    if any(speeds) and not all(speeds):
        raise ModelError(f"some joints have a velocity column, but {wanted[speeds.index('')]!r} is missing")
    velocities = np.transpose([column(header) for header in speeds]) if any(speeds) else None
    return kind.from_samples(names, column(time), np.transpose([column(name) for name in names]), velocities)


def _table(text: str) -> tuple[list[str], dict[int, list[str]], str]:
    """The column headers, the rows by line, and the delimiter. Lines before the header row are ignored."""
    last_line = re.sub(r'"[^"]*"', "", text.strip().rpartition("\n")[2])
    delimiter = next((mark for mark in ";\t" if mark in last_line), ",")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    headers: list[str] = []
    rows = {}
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not headers and len(cells) > 1 and any(cell.lower() in _TIME_HEADERS for cell in cells):
                headers = [cell.removeprefix("'") for cell in cells]
            elif headers and any(cells):
                named = max(index for index, header in enumerate(headers) if header) + 1
                if len(cells) < named or any(cells[named:]):
                    raise ModelError(f"it has {len(cells)} values, and there are {named} columns")
                rows[reader.line_num] = cells
    except (csv.Error, ModelError) as error:
        raise ModelError(f"line {reader.line_num}: {error}") from None
    if not headers:
        raise ModelError('no row names a "time" column and the joints')
    return headers, rows, delimiter


def _number(cell: str, delimiter: str) -> float:
    """Where commas do not part the cells, they may be decimal commas."""
    try:
        return math.nan if "_" in cell else float(cell if delimiter == "," else cell.replace(",", "."))
    except ValueError:
        return math.nan
