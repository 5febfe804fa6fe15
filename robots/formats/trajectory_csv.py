"""Trajectories as tables of samples."""

import csv
from pathlib import Path

import numpy as np

from robots.errors import ModelError
from robots.formats.files import replacing
from robots.formats.tables.headers import ACCELERATION, VELOCITY, columns_of, is_time
from robots.formats.tables.table import Table
from robots.trajectory.curve import AnyCurve, Curve

# A spreadsheet would run a cell that begins with one of the first six. The apostrophe is the escape for them.
_ESCAPED_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def as_text(name: str) -> str:
    return f"'{name}" if name.startswith(_ESCAPED_STARTS) else name


def write_csv(trajectory: Curve, path: Path, rate: float) -> None:
    names = [as_text(name) for name in trajectory.joint_names]
    # Speeds that jump would bend the cubics that a reader draws through the samples.
    suffixes = ("", VELOCITY, ACCELERATION) if trajectory.coefficients.shape[1] > 2 else ("",)
    rows = np.column_stack(trajectory.sample(rate)[: 1 + len(suffixes)]) + 0.0
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *(name + suffix for suffix in suffixes for name in names)])
        writer.writerows(row.tolist() for row in rows)


def parse_csv(kind: type[AnyCurve], text: str) -> AnyCurve:
    table = Table(text, lambda headers: any(map(is_time, headers)), 'a "time" column and the joints')
    if not table.lines:
        raise ModelError("it has no samples")
    time, positions, speeds = columns_of(table.headers, table.numeric)
    width = 1 + len(positions)
    rows = table.read([time, *positions, *speeds], summed=width)
    steps = np.diff(rows, axis=0)
    if (early := (steps[:, 0] <= 0) & steps.any(axis=1)).any():
        raise table.error(int(early.argmax()) + 1, time.place, "is no later than the row above; times must rise")
    names = [column.name for column in positions]
    return kind.from_samples(names, rows[:, 0], rows[:, 1:width], rows[:, width:] if speeds else None)
