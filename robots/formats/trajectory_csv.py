"""Trajectories as tables of samples."""

import csv
import io
import math
import re
from pathlib import Path

import numpy as np

from robots.errors import ModelError
from robots.formats.csv_headers import ACCELERATION, VELOCITY, Column, columns_of, is_time, is_unit, with_unit
from robots.formats.files import replacing
from robots.trajectory.curve import AnyCurve, Curve
from robots.values import FloatArray

# A spreadsheet would run a cell that begins with one of the first six. The apostrophe is the escape for them.
_ESCAPED_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_COMMENTS = ("#", "```")


def write_csv(trajectory: Curve, path: Path, rate: float) -> None:
    names = [f"'{name}" if name.startswith(_ESCAPED_STARTS) else name for name in trajectory.joint_names]
    # Speeds that jump would bend the cubics that a reader draws through the samples.
    suffixes = ("", VELOCITY, ACCELERATION) if trajectory.coefficients.shape[1] > 2 else ("",)
    rows = np.column_stack(trajectory.sample(rate)[: 1 + len(suffixes)]) + 0.0
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *(name + suffix for suffix in suffixes for name in names)])
        writer.writerows(row.tolist() for row in rows)


def parse_csv(kind: type[AnyCurve], text: str) -> AnyCurve:
    headers, rows, delimiter = _table(text)
    if rows and all(is_unit(cell) for cell in rows[min(rows)] if cell):
        headers = [with_unit(*pair) for pair in zip(headers, rows.pop(min(rows)), strict=False)]
    if not rows:
        raise ModelError("it has no samples")

    def values(column: Column) -> FloatArray:
        found = np.array([_number(cells[column.place], delimiter) for cells in rows.values()])
        if not np.isfinite(found).all():
            line = list(rows)[np.isfinite(found).argmin()]
            cell, header = rows[line][column.place][:40], headers[column.place]
            raise ModelError(f"line {line}: {cell!r} in column {header!r} is not a finite number")
        return found / column.per_unit

    # A column with no name is the row index that pandas writes, and one with no number holds remarks.
    numeric = [
        bool(header) and any(math.isfinite(_number(cells[index], delimiter)) for cells in rows.values())
        for index, header in enumerate(headers)
    ]
    time, positions, speeds = columns_of(headers, numeric)
    velocities = np.transpose([values(column) for column in speeds]) if speeds else None
    names = [column.name for column in positions]
    return kind.from_samples(names, values(time), np.transpose([values(column) for column in positions]), velocities)


def _table(text: str) -> tuple[list[str], dict[int, list[str]], str]:
    """The column headers, the rows by line, and the delimiter. Lines before the header row are ignored."""
    last_line = next(
        (line for line in reversed(text.split("\n")) if line.strip() and not line.startswith(_COMMENTS)), ""
    )
    last_line = re.sub(r'"[^"]*"', "", last_line)
    delimiter = next((mark for mark in ";\t" if mark in last_line), ",")
    # NumPy parts its columns by spaces.
    if delimiter not in last_line and " " in last_line.strip():
        delimiter, text = " ", "\n".join(line.strip().replace("# ", "#", 1) for line in text.split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    headers: list[str] = []
    rows: dict[int, list[str]] = {}
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not rows and len(cells) > 1 and any(map(is_time, names := _headers(cells))):
                headers = names
            elif headers and any(cells) and not _is_comment(cells, delimiter):
                named = max(index for index, header in enumerate(headers) if header) + 1
                if len(cells) < named or any(cells[named:]):
                    raise ModelError(f"it has {len(cells)} values, and there are {named} columns")
                rows[reader.line_num] = cells
    except (csv.Error, ModelError) as error:
        raise ModelError(f"line {reader.line_num}: {error}") from None
    if not headers:
        raise ModelError('no row names a "time" column and the joints')
    return headers, rows, delimiter


def _headers(cells: list[str]) -> list[str]:
    """NumPy writes its header as a comment."""
    return [cell.removeprefix("'") for cell in (cells[0].lstrip("# "), *cells[1:])]


def _is_comment(cells: list[str], delimiter: str) -> bool:
    """A spreadsheet's #N/A at the start of a row of numbers is not one."""
    return cells[0].startswith(_COMMENTS) and not any(math.isfinite(_number(cell, delimiter)) for cell in cells[1:])


def _number(cell: str, delimiter: str) -> float:
    """Where commas do not part the cells, they may be decimal commas."""
    try:
        return math.nan if "_" in cell else float(cell if delimiter == "," else cell.replace(",", "."))
    except ValueError:
        return math.nan
