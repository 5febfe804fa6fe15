"""Trajectory files: JSON here, and CSV in its own module. docs/formats.md describes both."""

import dataclasses
import hashlib
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from robots.errors import ModelError, ModelWarning
from robots.formats.files import MEGABYTE, read_text, replacing
from robots.formats.trajectory_csv import parse_csv, write_csv
from robots.proof import Exemption, Proof, Relief
from robots.trajectory import MOST_DEGREE, RATES, Trajectory
from robots.values import numbers

FORMAT, VERSION = "cspace trajectory", 1
MOST_TRAJECTORY_BYTES = 200 * MEGABYTE


def _is_json(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".csv"):
        raise ModelError(f"cannot tell the format of {path}; end its name with .json or .csv")
    return path.suffix.lower() == ".json"


def write_trajectory(trajectory: Trajectory, path: Path, rate: float) -> None:
    if not _is_json(path):
        return write_csv(trajectory, path, rate)
    document = {"format": FORMAT, "version": VERSION, **_content(trajectory), "checksum": _checksum(trajectory)}
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items())
    with replacing(path) as scratch:
        scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read_trajectory(path: Path) -> Trajectory:
    parse = _parse_json if _is_json(path) else parse_csv
    text = read_text(path, MOST_TRAJECTORY_BYTES)
    try:
        return parse(text)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def _content(trajectory: Trajectory) -> dict[str, Any]:
    return {
        "joint_names": trajectory.joint_names,
        "limited": trajectory.limited,
        "marks": trajectory.marks,
        "proof": trajectory.proof and dataclasses.asdict(trajectory.proof),
        "times": trajectory.times.tolist(),
        "end": trajectory.end.tolist(),
        "coefficients": trajectory.coefficients.tolist(),
    }


def _checksum(trajectory: Trajectory) -> str:
    """Of the values and not of their spelling, so that it survives another program's reformatting."""

    def spelt_alike(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: spelt_alike(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [spelt_alike(item) for item in value]
        return value + 0.0 if isinstance(value, int | float) else value

    return hashlib.sha256(json.dumps(spelt_alike(_content(trajectory)), sort_keys=True).encode()).hexdigest()


def _parse_json(text: str) -> Trajectory:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"not valid JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelError(f'not a trajectory of ours, which has "format": "{FORMAT}"; another tool\'s can come as CSV')
    if document.get("version") != VERSION:
        raise ModelError(
            f"its format version is {document.get('version')!r}, and this cspace reads the number {VERSION}"
        )
    try:
        trajectory = _from_document(document)
    except KeyError as error:
        raise ModelError(f"it has no {error}") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"it is damaged: {error}") from None
    if trajectory.proof and document.get("checksum") != _checksum(trajectory):
        message = "the trajectory was changed after it was saved, so its proof is dropped; verify it again"
        warnings.warn(message, ModelWarning, stacklevel=4)
        return trajectory._with(proof=None)
    return trajectory


def _from_document(document: dict[str, Any]) -> Trajectory:
    names, limited = document["joint_names"], tuple(document["limited"])
    times, coefficients, end = (numbers(document[key], key) for key in ("times", "coefficients", "end"))
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError("joint_names must be a list of different names")
    if coefficients.ndim != 3 or not coefficients.size or coefficients.shape[1] > MOST_DEGREE + 1:
        raise ValueError(f"coefficients must be shaped (piece, power, joint), with a degree of at most {MOST_DEGREE}")
    if (times.shape, end.shape, coefficients.shape[2]) != ((len(coefficients) + 1,), (len(names),), len(names)):
        raise ValueError("the sizes of times, coefficients, end and joint_names do not agree")
    if not all(np.isfinite(array).all() for array in (times, coefficients, end)):
        raise ValueError("a number is not finite")
    if times[0] != 0 or (np.diff(times) < 0).any():
        raise ValueError("times must rise from 0")
    if limited != RATES[: len(limited)]:
        raise ValueError(f"limited must be the first few of {list(RATES)}")
    marks = tuple((str(name), float(moment)) for name, moment in document["marks"])
    return Trajectory._make(names, times, coefficients, end, _proof(document["proof"]), limited, marks)


def _proof(fields: dict[str, Any] | None) -> Proof | None:
    if fields is None:
        return None
    reliefs = tuple(Relief(**relief | {"end": tuple(relief["end"])}) for relief in fields["reliefs"])
    exemptions = tuple(Exemption(**e | {"pairs": tuple(map(tuple, e["pairs"]))}) for e in fields["exemptions"])
    return dataclasses.replace(Proof(**fields), reliefs=reliefs, exemptions=exemptions)
