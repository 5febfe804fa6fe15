"""Equality constraints as mimic joints."""

import math
import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from robots.errors import ModelError, ModelWarning, listed
from robots.formats.mjcf.bodies import body_name
from robots.formats.mjcf.compiling import Model
from robots.values import BoolArray

# As in `mujoco.mjtDisableBit`.
_NO_CONSTRAINTS, _NO_EQUALITIES = 1, 2
# As in `mujoco.mjtEq`.
_CONNECT, _WELD, _JOINT, _TENDON = range(4)
_ROUNDING = 1e-9
_WAY_OUT = 'set active="false" on it, and give each passive joint an equality <joint joint1="PASSIVE" joint2="DRIVEN"/>'


class Coupling(NamedTuple):
    """A joint's distance from its `ref` is `multiplier` times its leader's, plus `offset`. With none, it is held."""

    leader: int | None
    multiplier: float
    offset: float


def couplings_of(model: Model, in_robot: BoolArray) -> dict[int, Coupling]:
    """For each of the robot's joints that is not independent. No leader is itself in the result."""
    couplings: dict[int, Coupling] = {}
    driven = {joint for joint, _ in joint_actuators(model)}
    kept = set()
    disabled = model.opt.disableflags & (_NO_CONSTRAINTS | _NO_EQUALITIES)
    for index in [] if disabled else np.flatnonzero(model.eq_active0).tolist():
        kind, label = model.eq_type[index], f"equality {model.equality(index).name or index!r}"
        if kind in (_CONNECT, _WELD):
            _refuse_loop(model, index, label, in_robot)
        if kind not in (_JOINT, _TENDON):
            continue
        ends = [end for end in (int(model.eq_obj1id[index]), int(model.eq_obj2id[index])) if end >= 0]
        sides = [{end: 1.0} if kind == _JOINT else _tendon_joints(model, end) for end in ends]
        if all(sides) and not any(in_robot[model.jnt_bodyid[joint]] for side in sides for joint in side):
            continue
        if not all(sides):
            if any(in_robot[_tendon_bodies(model, end)].any() for end in ends):
                raise ModelError(f"{label} holds a spatial tendon, which closes a loop; {_WAY_OUT}")
            continue
        offset, slope, *curve = model.eq_data[index, :5].tolist()
        if len(sides) > 1 and any(curve):
            raise ModelError(f"{label} is not linear, as a mimic joint must be; keep two terms of its polycoef")
        # The first of the terms follows the other. That is joint1, or a tendon's last joint, unless a motor drives it.
        terms = [*reversed(sides[0].items()), *((j, -slope * c) for side in sides[1:] for j, c in side.items())]
        _add(couplings, terms, offset, driven, label)
        kept |= set(ends) if kind == _TENDON else set()
    _warn_of_tendons(model, in_robot, kept)
    return couplings


def joint_actuators(model: Model) -> list[tuple[int, int]]:
    """Each joint that an actuator drives directly, with that actuator."""
    import mujoco

    kinds = int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    actuators = np.flatnonzero(np.isin(model.actuator_trntype, kinds)).tolist()
    return [(int(model.actuator_trnid[actuator, 0]), actuator) for actuator in actuators]


def _add(
    couplings: dict[int, Coupling], terms: list[tuple[int, float]], total: float, driven: set[int], label: str
) -> None:
    """One step of Gaussian elimination, for the equation that the joints times their coefficients sum to `total`."""
    row: dict[int, float] = defaultdict(float)
    for joint, coefficient in terms:
        leader, multiplier, offset = couplings.get(joint, (joint, 1.0, 0.0))
        total -= coefficient * offset
        if leader is not None:
            row[leader] += coefficient * multiplier
    joints = sorted((joint for joint in row if abs(row[joint]) > _ROUNDING), key=driven.__contains__)
    if len(joints) > 2:
        raise ModelError(f"{label} ties {len(joints)} joints together, and a mimic joint follows only one; {_WAY_OUT}")
    if not joints:
        if not math.isclose(total, 0, abs_tol=_ROUNDING):
            raise ModelError(f"{label} contradicts the equalities before it; remove one")
        return
    follower, leader = joints[0], joints[1] if joints[1:] else None
    multiplier, offset = 0.0 if leader is None else -row[leader] / row[follower], total / row[follower]
    for joint, old in couplings.items():
        if old.leader == follower:
            couplings[joint] = Coupling(leader, old.multiplier * multiplier, old.offset + old.multiplier * offset)
    couplings[follower] = Coupling(leader, multiplier, offset)


def _refuse_loop(model: Model, index: int, label: str, in_robot: BoolArray) -> None:
    import mujoco

    bodies = [model.eq_obj1id[index], model.eq_obj2id[index]]
    if model.eq_objtype[index] == int(mujoco.mjtObj.mjOBJ_SITE):
        bodies = model.site_bodyid[bodies].tolist()
    # A tie to a mocap body is how a simulation drags the hand about. It is no part of the mechanism.
    dragged = (model.body_mocapid[model.body_rootid[bodies]] >= 0).any()
    if in_robot[bodies].any() and not dragged and len(set(model.body_weldid[bodies])) > 1:
        a, b = (body_name(model, body) for body in bodies)
        raise ModelError(f"{label} joins {a!r} to {b!r}, which closes a loop. A robot must be a tree, so {_WAY_OUT}")


def _wraps(model: Model, tendon: int) -> range:
    return range(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])


def _tendon_joints(model: Model, tendon: int) -> dict[int, float]:
    """A fixed tendon's joints with their coefficients. A spatial one has none."""
    import mujoco

    wraps = [wrap for wrap in _wraps(model, tendon) if model.wrap_type[wrap] == int(mujoco.mjtWrap.mjWRAP_JOINT)]
    return {int(model.wrap_objid[wrap]): float(model.wrap_prm[wrap]) for wrap in wraps}


def _tendon_bodies(model: Model, tendon: int) -> list[int]:
    import mujoco

    wraps = [wrap for wrap in _wraps(model, tendon) if model.wrap_type[wrap] == int(mujoco.mjtWrap.mjWRAP_SITE)]
    return [*model.site_bodyid[model.wrap_objid[wraps]], *model.jnt_bodyid[list(_tendon_joints(model, tendon))]]


def _warn_of_tendons(model: Model, in_robot: BoolArray, kept: set[int]) -> None:
    limited = [tendon for tendon in np.flatnonzero(model.tendon_limited).tolist() if tendon not in kept]
    if names := [model.tendon(t).name or t for t in limited if in_robot[_tendon_bodies(model, t)].any()]:
        message = (
            f"the ranges of tendons {listed(names)} are not kept to, and their joints move independently; "
            "an <equality> makes one joint follow another"
        )
        warnings.warn(message, ModelWarning, stacklevel=6)
