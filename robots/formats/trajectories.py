"""Trajectory files."""

import csv
from pathlib import Path

import numpy as np

from robots.errors import ModelError
from robots.formats.files import replacing
from robots.trajectory import Trajectory

# A spreadsheet would run a cell that begins with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_trajectory(trajectory: Trajectory, path: Path, rate: float) -> None:
    if path.suffix.lower() != ".csv":
        raise ModelError(f"cannot tell the format of {path}; end its name with .csv")
    names = [f"'{name}" if name.startswith(_FORMULA_STARTS) else name for name in trajectory.joint_names]
    rows = np.column_stack(trajectory.sample(rate)) + 0.0
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *(name + suffix for suffix in ("", ".velocity", ".acceleration") for name in names)])
        writer.writerows(row.tolist() for row in rows)
