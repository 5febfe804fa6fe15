"""Trajectory files: JSON here, and CSV in its own module. docs/formats.md describes both."""

import hashlib
import itertools
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robots.digests import DIGEST_VERSION
from robots.dynamics.rigid_bodies import BODY, Dynamics
from robots.errors import ModelError, ModelWarning
from robots.formats.files import MEGABYTE, read_text, replacing
from robots.formats.trajectory_csv import parse_csv, write_csv
from robots.model.earlier_versions import V0_1, V0_2
from robots.model.limits import RATES
from robots.trajectory.curve import AnyCurve, Curve
from robots.trajectory.editing import without_proof
from robots.trajectory.polynomials import MAX_DEGREE
from robots.trajectory.proof import Exemption, Loading, Proof, Relief, Timing, tracking_margin, with_space_margin
from robots.trajectory.rounding import MAX_ROUNDING, Rounding
from robots.trajectory.segments import KINDS, Segment
from robots.values import FloatArray, numbers, positive, read_only, whole

FORMAT, VERSION = "cspace trajectory", 2
MAX_TRAJECTORY_BYTES = 200 * MEGABYTE
_LIMITS = ("lower", "upper", *RATES)
# The keys of a segment that are not numbers.
_WORDS = ("kind", "profile", "joints")
_BODY_KEYS = BODY.names or ()


class _Format(NamedTuple):
    # Takes a trajectory, a path, and the rate at which to sample, if the format holds samples.
    write: Callable[[Curve, Path, float], None]
    # Takes the class to make, and the file's text. It raises ModelError, to which the file's name is added.
    parse: Callable[[Any, str], Any]


def write_trajectory(trajectory: Curve, path: Path, rate: float) -> None:
    _format_of(path).write(trajectory, path, rate)


def read_trajectory(kind: type[AnyCurve], path: Path) -> AnyCurve:
    parse, text = _format_of(path).parse, read_text(path, MAX_TRAJECTORY_BYTES)
    try:
        return parse(kind, text)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def _format_of(path: Path) -> _Format:
    if path.suffix.lower() not in _FORMATS:
        raise ModelError(f"cannot tell the format of {path}; end its name with {' or '.join(_FORMATS)}")
    return _FORMATS[path.suffix.lower()]


def _write_json(trajectory: Curve, path: Path, _rate: float) -> None:
    content, curve = _content(trajectory), _curve_as_text(trajectory)
    document: dict[str, Any] = {"checksum": _checksum(content, curve)}
    if trajectory.proof:
        document["digest_version"] = trajectory.proof._digest_version
    if trajectory._limits is not None:
        rows = np.where(np.isinf(trajectory._limits), None, trajectory._limits).tolist()  # type: ignore[call-overload]
        document["limits"] = dict(zip(_LIMITS, rows, strict=True))
    if trajectory.goal_index is not None:
        document["goal_index"] = trajectory.goal_index
    if any(trajectory._rounding):
        document["rounding"] = trajectory._rounding._asdict()
    texts = _as_text({"format": FORMAT, "version": VERSION} | content) | curve | _as_text(document)
    lines = (f' "{key}": {text}' for key, text in texts.items())
    with replacing(path) as scratch:
        scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _as_text(fields: dict[str, Any]) -> dict[str, str]:
    return {key: json.dumps(value, allow_nan=False) for key, value in fields.items()}


def _curve_as_text(trajectory: Curve) -> dict[str, str]:
    """With no negative zeros, so that it serves for the file and for its checksum."""
    return _as_text({key: (getattr(trajectory, key) + 0.0).tolist() for key in ("times", "end", "coefficients")})


def _content(trajectory: Curve) -> dict[str, Any]:
    """What the checksum covers, besides the curve."""
    return {
        "joint_names": trajectory.joint_names,
        "limited": trajectory.limited,
        "marks": trajectory.marks,
        "proof": trajectory.proof and _proof_fields(trajectory.proof),
        # The checksums of version 1 cover no such key.
        **({"segments": [_segment_fields(one) for one in trajectory.segments]} if trajectory.segments else {}),
    }


def _segment_fields(segment: Segment) -> dict[str, Any]:
    return {key: value for key, value in segment._asdict().items() if value is not None}


def _proof_fields(proof: Proof) -> dict[str, Any]:
    """The keys are the file's, and stay whatever becomes of the classes."""
    return {
        "robot": proof.robot,
        "scene": proof.scene,
        "margin": proof.margin,
        "self_margin": proof.self_margin,
        "reliefs": [
            {"link": r.link, "other": r.other, "margin": r.margin, "end": r.end, "within": r.within}
            | ({"reason": r.reason} if r.reason else {})
            for r in proof.reliefs
        ],
        "exemptions": [
            {"reason": e.reason, "start": e.start, "end": e.end, "pairs": e.pairs} for e in proof.exemptions
        ],
        # The checksums of older files cover no such keys.
        **({"loadings": [_loading_fields(loading) for loading in proof.loadings]} if proof.loadings else {}),
        **({"left_out": proof.left_out} if proof.left_out else {}),
        **({"space_margin": margin} if (margin := tracking_margin(proof)) > proof.margin else {}),
        **({"timing": _timing_fields(proof.timing)} if proof.timing else {}),
    }


def _timing_fields(timing: Timing) -> dict[str, Any]:
    return {"speed": timing.speed, "clear_until": timing.clear_until if timing.clear_until < np.inf else None}


def _loading_fields(loading: Loading) -> dict[str, Any]:
    dynamics = loading.dynamics
    return {
        "start": loading.start,
        "torque": dynamics.torque,
        "max_effort": [limit if limit < np.inf else None for limit in dynamics.max_effort.tolist()],
        "bodies": {key: dynamics.bodies[key].tolist() for key in _BODY_KEYS},
        **({"by_default": True} if dynamics.is_default else {}),
        **({"fixed": dynamics.fixed} if dynamics.fixed else {}),
        **({"unshared": _loading_fields(Loading(loading.start, loading.unshared))} if loading.unshared else {}),
    }


def _checksum(content: dict[str, Any], curve: dict[str, str]) -> str:
    """Of the values and not of their spelling, so that it survives another program's reformatting."""

    def spelt_alike(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: spelt_alike(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [item + 0.0 if type(item) is float else spelt_alike(item) for item in value]
        return value + 0.0 if isinstance(value, int | float) else value

    texts = {key: json.dumps(spelt_alike(value), sort_keys=True) for key, value in content.items()} | curve
    whole = "{" + ", ".join(f'"{key}": {texts[key]}' for key in sorted(texts)) + "}"
    return hashlib.sha256(whole.encode()).hexdigest()


def _parse_json(kind: type[AnyCurve], text: str) -> AnyCurve:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"not valid JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelError(f'not a trajectory of ours, which has "format": "{FORMAT}"; another tool\'s can come as CSV')
    if document.get("version") not in (1, VERSION):
        raise ModelError(
            f"its format version is {document.get('version')!r}, and this cspace reads the numbers 1 to {VERSION}"
        )
    try:
        trajectory = _from_document(kind, document)
    except KeyError as error:
        raise ModelError(f"it has no {error}") from None
    except (TypeError, ValueError, OverflowError, AttributeError) as error:
        raise ModelError(f"it is damaged: {error}") from None
    if trajectory.proof and document.get("checksum") != _checksum(_content(trajectory), _curve_as_text(trajectory)):
        message = "the trajectory was changed after it was saved, so its proof is dropped; verify it again"
        warnings.warn(message, ModelWarning, stacklevel=4)
        return without_proof(trajectory)
    return trajectory


def _from_document(kind: type[AnyCurve], document: dict[str, Any]) -> AnyCurve:
    names, limited = document["joint_names"], tuple(document["limited"])
    times, coefficients, end = (numbers(document[key], key) for key in ("times", "coefficients", "end"))
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError("joint_names must be a list of different names")
    if coefficients.ndim != 3 or not coefficients.size or coefficients.shape[1] > MAX_DEGREE + 1:
        raise ValueError(f"coefficients must be shaped (piece, power, joint), with a degree of at most {MAX_DEGREE}")
    if (times.shape, end.shape, coefficients.shape[2]) != ((len(coefficients) + 1,), (len(names),), len(names)):
        raise ValueError("the sizes of times, coefficients, end and joint_names do not agree")
    if not all(np.isfinite(array).all() for array in (times, coefficients, end)):
        raise ValueError("a number is not finite")
    if times[0] != 0 or (np.diff(times) < 0).any():
        raise ValueError("times must rise from 0")
    if limited != RATES[: len(limited)]:
        raise ValueError(f"limited must be the first few of {list(RATES)}")
    marks = tuple((str(name), float(moment)) for name, moment in document["marks"])
    rounding = Rounding(*(float(document.get("rounding", {}).get(key, 0.0)) for key in Rounding._fields))
    if not all(0 <= error <= MAX_ROUNDING for error in rounding):
        raise ValueError(f"rounding must be from 0 to {MAX_ROUNDING}")
    proof = _proof(document["proof"], len(names), _digest_version(document))
    limits = _limits(document["limits"], len(names)) if proof and "limits" in document else None
    segments = tuple(_segment(fields, names) for fields in document.get("segments", ()))
    if any(later.start < earlier.end - 1e-9 for earlier, later in itertools.pairwise(segments)):
        raise ValueError("segments must follow one another")
    curve = kind._make(names, times, coefficients, end, limited)._with(segments=segments)
    goal_index = None if document.get("goal_index") is None else whole(document["goal_index"], "goal_index")
    return curve._with(proof=proof, marks=marks, goal_index=goal_index, _limits=limits, _rounding=rounding)


def _digest_version(document: dict[str, Any]) -> int:
    """The releases that did not record it are told apart by their keys."""
    version = document.get("digest_version", V0_2 if "limits" in document else V0_1)
    if version not in range(V0_1, DIGEST_VERSION + 1):
        raise ValueError(f"digest_version is {version!r}, and this cspace knows the numbers {V0_1} to {DIGEST_VERSION}")
    return int(version)


def _segment(fields: dict[str, Any], names: list[str]) -> Segment:
    sizes = {key: positive(value, key, or_zero=key == "start") for key, value in fields.items() if key not in _WORDS}
    joints = None if "joints" not in fields else tuple(fields["joints"])
    if fields["kind"] not in KINDS or not set(joints or ()) <= set(names) or sizes.get("speed", 1) > 1:
        raise ValueError(f"a segment's kind must be one of {list(KINDS)}, with the motion's joints and a speed up to 1")
    return Segment(fields["kind"], profile=str(fields["profile"]), joints=joints, **sizes)


def _limits(rows: dict[str, Any], joint_count: int) -> FloatArray:
    """JSON has no infinity, so null stands for a limit that is not known."""
    table = numbers([rows[key] for key in _LIMITS], "limits")
    if table.shape != (len(_LIMITS), joint_count) or (table[2:] <= 0).any():
        raise ValueError("limits must have a value for each joint, and its rates must be above zero")
    return read_only(np.where(np.isnan(table), [[-np.inf], *[[np.inf]] * 4], table))


def _proof(fields: dict[str, Any] | None, joint_count: int, digest_version: int) -> Proof | None:
    if fields is None:
        return None
    reliefs = tuple(
        Relief(
            str(r["link"]),
            str(r["other"]),
            float(r["margin"]),
            tuple(map(float, r["end"])),
            float(r["within"]),
            str(r.get("reason", "")),
        )
        for r in fields["reliefs"]
    )
    exemptions = tuple(
        Exemption(str(e["reason"]), float(e["start"]), float(e["end"]), tuple((str(a), str(b)) for a, b in e["pairs"]))
        for e in fields["exemptions"]
    )
    margins = float(fields["margin"]), float(fields["self_margin"])
    loadings = tuple(_loading(loading, joint_count) for loading in fields.get("loadings", ()))
    left_out = tuple(map(str, fields.get("left_out", ())))
    timing = _timing(fields["timing"]) if "timing" in fields else None
    digests = str(fields["robot"]), str(fields["scene"])
    proof = Proof(*digests, *margins, reliefs, exemptions, loadings, left_out, timing, _digest_version=digest_version)
    return with_space_margin(proof, positive(fields.get("space_margin", 0.0), "space_margin", or_zero=True))


def _timing(fields: dict[str, Any]) -> Timing:
    until = np.inf if fields["clear_until"] is None else positive(fields["clear_until"], "clear_until", or_zero=True)
    return Timing(positive(fields["speed"], "a timing's speed", or_zero=True), until)


def _loading(fields: dict[str, Any], joint_count: int) -> Loading:
    """Kernels follow the bodies' indices, so those are checked."""
    fixed = tuple(map(str, fields.get("fixed", ())))
    joint_count += len(fixed)
    columns = {key: numbers(fields["bodies"][key], key) for key in _BODY_KEYS}
    bodies, limits = np.empty(len(columns["parent"]), BODY), numbers(fields["max_effort"], "max_effort")
    for key, column in columns.items():
        if column.shape != bodies[key].shape or not (np.abs(column) < 1e15).all():
            raise ValueError(f"a loading's bodies must each have a finite {key}")
        bodies[key] = column
    parents, sources, start, torque = (
        bodies["parent"],
        bodies["source"],
        float(fields["start"]),
        float(fields["torque"]),
    )
    if not ((parents >= 0) & (parents <= np.arange(len(bodies))) & (sources >= 0) & (sources < joint_count)).all():
        raise ValueError("a loading's bodies must each come after their parent, and be moved by one of the joints")
    if limits.shape != (joint_count,) or (limits <= 0).any() or not (0 < torque <= 1 and abs(start) < np.inf):
        raise ValueError("a loading must have a start, a torque up to 1, and a max_effort above zero for each joint")
    is_default = bool(fields.get("by_default"))
    dynamics = Dynamics(bodies, np.where(np.isnan(limits), np.inf, limits), torque, is_default, fixed)
    if "unshared" not in fields:
        return Loading(start, dynamics)
    unshared = {key: value for key, value in dict(fields["unshared"]).items() if key != "unshared"}
    return Loading(start, dynamics, _loading(unshared, joint_count - len(fixed)).dynamics)


_FORMATS = {".json": _Format(_write_json, _parse_json), ".csv": _Format(write_csv, parse_csv)}
