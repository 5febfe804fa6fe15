"""Trajectories as tables of samples."""

import csv
import io
import math
import re
from pathlib import Path

import numpy as np

from robots.errors import ModelError, listed
from robots.formats.files import replacing
from robots.trajectory import Trajectory

# A spreadsheet would run a cell that begins with one of the first six. The apostrophe is the escape for them.
_ESCAPED_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_TIME_HEADS = ("time", "t", "time_from_start", "timestamp")
_VELOCITY, _ACCELERATION = ".velocity", ".acceleration"


def write_csv(trajectory: Trajectory, path: Path, rate: float) -> None:
    names = [f"'{name}" if name.startswith(_ESCAPED_STARTS) else name for name in trajectory.joint_names]
    # Speeds that jump would bend the cubics that a reader draws through the samples.
    suffixes = ("", _VELOCITY, _ACCELERATION) if trajectory.coefficients.shape[1] > 2 else ("",)
    rows = np.column_stack(trajectory.sample(rate)[: 1 + len(suffixes)]) + 0.0
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *(name + suffix for suffix in suffixes for name in names)])
        writer.writerows(row.tolist() for row in rows)


def parse_csv(text: str) -> Trajectory:
    heads, rows = _table(text)
    time = next((head for wanted in _TIME_HEADS for head in heads if head.lower() == wanted), None)
    if time is None:
        raise ModelError(f'the first row must name a "time" column and the joints, but it has {listed(heads)}')
    if repeated := sorted({head for head in heads if heads.count(head) > 1}):
        raise ModelError(f"columns {listed(repeated)} appear twice")
    if not rows:
        raise ModelError("it has no samples")
    columns = dict(zip(heads, np.array(rows).T, strict=True))
    rates = {head + suffix for head in heads for suffix in (_VELOCITY, _ACCELERATION)}
    names = [head for head in heads if head != time and head not in rates]
    speeds = [columns[name + _VELOCITY] for name in names if name + _VELOCITY in columns]
    if missing := [name + _VELOCITY for name in names if speeds and name + _VELOCITY not in columns]:
        raise ModelError(f"some joints have a velocity column, but {listed(missing)} are missing")
    positions = np.transpose([columns[name] for name in names])
    return Trajectory.from_samples(names, columns[time], positions, np.transpose(speeds) if speeds else None)


def _table(text: str) -> tuple[list[str], list[list[float]]]:
    """Commas, semicolons or tabs part the cells. Where commas do not, they may be decimal commas."""
    declared = re.match(r"sep=([,;\t])\n", text)
    text = "\n" + text[declared.end() :] if declared else text
    last_line = re.sub(r'"[^"]*"', "", text.strip().rpartition("\n")[2])
    delimiter = declared[1] if declared else next((mark for mark in ";\t" if mark in last_line), ",")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    heads: list[str] = []
    rows = []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if not cells or cells[0].startswith("#"):
                continue
            if not heads:
                heads = [cell.removeprefix("'") for cell in cells]
            elif len(cells) != len(heads):
                raise ModelError(f"it has {len(cells)} values, and the first row names {len(heads)} columns")
            else:
                # A column with no name is the row index that pandas writes.
                rows.append([_number(cell, head, delimiter) for cell, head in zip(cells, heads, strict=True) if head])
    except (csv.Error, ModelError) as error:
        raise ModelError(f"line {reader.line_num}: {error}") from None
    return [head for head in heads if head], rows


def _number(cell: str, head: str, delimiter: str) -> float:
    try:
        value = float(cell if delimiter == "," else cell.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or "_" in cell:
        raise ModelError(f"{cell[:40]!r} in column {head!r} is not a finite number")
    return value
