"""Equality constraints as mimic joints."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.bodies import FREE, body_name, drawn_value, pose_of
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.linkages import Rates, is_linear, joints_above, rates_between, tendon_rates
from robots.geometry.pose import Pose
from robots.values import BoolArray

# As in `mujoco.mjtDisableBit`.
_NO_CONSTRAINTS, _NO_EQUALITIES = 1, 2
# As in `mujoco.mjtEq`.
_CONNECT, _WELD, _JOINT, _TENDON = range(4)
_ROUNDING = 1e-9
TIE_BY_HAND = 'set active="false" on it, and tie each passive joint with <joint joint1="PASSIVE" joint2="DRIVEN"/>'


class Coupling(NamedTuple):
    """A joint's distance from its `ref` is `multiplier` times its leader's, plus `offset`. With none, it is held."""

    leader: int | None
    multiplier: float
    offset: float


def _active(model: Model, *kinds: int) -> list[int]:
    return np.flatnonzero(active_in(model, model.eq_active0) & np.isin(model.eq_type, kinds)).tolist()


def label_of(model: Model, index: int) -> str:
    return f"equality {model.equality(index).name or index!r}"


def _ends(model: Model, index: int) -> list[int]:
    return [end for end in (int(model.eq_obj1id[index]), int(model.eq_obj2id[index])) if end >= 0]


def _sides(model: Model, index: int) -> list[Rates]:
    return [{end: 1.0} if model.eq_type[index] == _JOINT else tendon_rates(model, end) for end in _ends(model, index)]


def _bodies(model: Model, index: int) -> list[int]:
    import mujoco

    at_sites = model.eq_objtype[index] == int(mujoco.mjtObj.mjOBJ_SITE)
    return model.site_bodyid[_ends(model, index)].tolist() if at_sites else _ends(model, index)


def _is_dragging(model: Model, bodies: list[int]) -> bool:
    """A tie to a mocap body is how a simulation drags the hand about. It is no part of the mechanism."""
    roots = model.body_rootid[bodies]
    return bool(roots[0] != roots[1] and (model.body_mocapid[roots] >= 0).any())


def dragged_joints(model: Model) -> set[int]:
    """Those that a mocap body moves, in place of actuators."""
    ties = [bodies for index in _active(model, _CONNECT, _WELD) if _is_dragging(model, bodies := _bodies(model, index))]
    return {joint for bodies in ties for body in bodies for joint in joints_above(model, body)}


def loops_of(model: Model) -> dict[int, set[int]]:
    """The joints in each equality that is not a linear one of joints."""
    loops = {
        index: set(rates_between(model, bodies))
        for index in _active(model, _CONNECT, _WELD)
        if not _is_dragging(model, bodies := _bodies(model, index))
    }
    for index in _active(model, _JOINT, _TENDON):
        sides = _sides(model, index)
        if not all(map(is_linear, sides)) or (len(sides) > 1 and model.eq_data[index, 2:5].any()):
            loops[index] = {joint for side in sides for joint in side}
    return loops


def with_tied_joints(model: Model, joints: set[int], loops: Iterable[set[int]] = ()) -> set[int]:
    """The joints, and all that equalities of joints, or the given loops, tie to them."""
    ties = [{joint for side in _sides(model, index) for joint in side} for index in _active(model, _JOINT, _TENDON)]
    ties += loops
    while more := {joint for tie in ties if tie & joints for joint in tie} - joints:
        joints = joints | more
    return joints


def held_tendons(model: Model) -> set[int]:
    return {tendon for index in _active(model, _TENDON) for tendon in _ends(model, index)}


def joints_tied_by(model: Model, index: int, joints: Collection[int]) -> set[int]:
    """Of these joints, whether or not it is active. A <connect> or a <weld> counts only within their trees."""
    if model.eq_type[index] in (_JOINT, _TENDON):
        return {joint for side in _sides(model, index) for joint in side if joint in joints}
    bodies, roots = bodies_tied_by(model, index), model.body_rootid[model.jnt_bodyid[list(joints)]]
    is_within = bodies and np.isin(model.body_rootid[bodies], roots).all()
    return {joint for joint in rates_between(model, bodies) if joint in joints} if is_within else set()


def bodies_tied_by(model: Model, index: int) -> list[int]:
    """The two of a <connect> or a <weld>."""
    return _bodies(model, index) if model.eq_type[index] in (_CONNECT, _WELD) else []


def active_in(model: Model, switches: BoolArray) -> BoolArray:
    """For `eq_active0`, or an `MjData`'s `eq_active`."""
    return (switches != 0) & (not model.opt.disableflags & (_NO_CONSTRAINTS | _NO_EQUALITIES))


def weld_frames(model: Model, index: int) -> tuple[Pose, Pose] | None:
    """In each of its bodies, the frame that it keeps on the other's. None if it leaves them free to turn."""
    import mujoco

    anchor, position, wxyz, (torque_scale,) = np.split(model.eq_data[index, :11], [3, 6, 10])
    if model.eq_type[index] != _WELD or not torque_scale:
        return None
    if model.eq_objtype[index] == int(mujoco.mjtObj.mjOBJ_SITE):
        first, second = (pose_of(model.site_pos[site], model.site_quat[site]) for site in _ends(model, index))
        return first, second
    return pose_of(position, wxyz / np.linalg.norm(wxyz)), Pose(anchor)


def refuse_loops(model: Model, chosen: BoolArray) -> None:
    """Among the `chosen` bodies of furniture, or between one of them and another."""
    for label, bodies in _joined_bodies(model):
        if chosen[bodies].any():
            raise ModelError(f"{label}, which closes a loop in furniture; leave that as it is drawn, or {TIE_BY_HAND}")


def refuse_tethers(model: Model, in_robot: BoolArray) -> None:
    """Between the robot and what is not part of it. Only its base may be tied to something that stands still."""
    floating = model.body_rootid[model.jnt_bodyid[model.jnt_type == FREE]]
    for label, bodies in _joined_bodies(model):
        roots, own = model.body_rootid[bodies], in_robot[bodies]
        is_adrift = roots[0] != roots[1] and np.isin(roots[~own] if not own.all() else roots, floating).any()
        if own.any() and (is_adrift or (not own.all() and rates_between(model, bodies))):
            raise ModelError(
                f'{label}, which closes a loop outside the robot; set active="false" on it, and hold a load with '
                "Space.attach"
            )


def _joined_bodies(model: Model) -> Iterator[tuple[str, list[int]]]:
    for index in _active(model, _CONNECT, _WELD):
        bodies = _bodies(model, index)
        if not _is_dragging(model, bodies) and len(set(model.body_weldid[bodies])) > 1:
            a, b = (body_name(model, body) for body in bodies)
            yield f"{label_of(model, index)} joins {a!r} to {b!r}", bodies


def couplings_of(model: Model, joints: set[int], leaders: set[int], but: Collection[int] = ()) -> dict[int, Coupling]:
    """For each of the `joints` that is not independent. No leader is itself in the result.

    Where there is a choice, one of `leaders` leads. The equalities in `but` are left out.
    """
    couplings: dict[int, Coupling] = {}
    for index in _active(model, _JOINT, _TENDON):
        sides, label = _sides(model, index), label_of(model, index)
        if index in but or not any(side.keys() & joints for side in sides):
            continue
        if not all(map(is_linear, sides)):
            raise ModelError(f"{label} holds a spatial tendon, which closes a loop; {TIE_BY_HAND}")
        offset, slope, *curve = model.eq_data[index, :5].tolist()
        if len(sides) > 1 and any(curve):
            raise ModelError(f"{label} is not linear, as a mimic joint must be; keep two terms of its polycoef")
        # The first of the terms follows the other. That is joint1, or a tendon's last joint, unless a motor drives it.
        terms = [*reversed(sides[0].items()), *((j, -slope * c) for side in sides[1:] for j, c in side.items())]
        _add(couplings, terms, offset, leaders, label)
    return couplings


def by_leader(model: Model, couplings: dict[int, Coupling], rates: Rates) -> tuple[Rates, float]:
    """The same length, as rates for independent joints alone, and its value when those are zero."""
    reduced: Rates = defaultdict(float)
    at_zero = 0.0
    for joint, rate in rates.items():
        leader, multiplier, offset = couplings.get(joint, (joint, 1.0, 0.0))
        at_zero += rate * (drawn_value(model, joint) + offset)
        if leader is not None:
            reduced[leader] += rate * multiplier
            at_zero -= rate * multiplier * drawn_value(model, leader)
    return {joint: rate for joint, rate in reduced.items() if not abs(rate) <= _ROUNDING}, at_zero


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
        raise ModelError(f"{label} ties {len(joints)} joints, and a mimic joint follows only one; {TIE_BY_HAND}")
    if not joints:
        if not math.isclose(total, 0, abs_tol=_ROUNDING):
            raise ModelError(f"{label} contradicts the equalities before it; remove one")
        return
    follower, leader = joints[0], joints[1] if joints[1:] else None
    multiplier, offset = 0.0 if leader is None else -row[leader] / row[follower], total / row[follower]
    couple(couplings, follower, Coupling(leader, multiplier, offset))


def couple(couplings: dict[int, Coupling], follower: int, coupling: Coupling) -> None:
    """The joints that followed this one follow its leader from now on."""
    leader, multiplier, offset = coupling
    for joint, old in couplings.items():
        if old.leader == follower:
            couplings[joint] = Coupling(leader, old.multiplier * multiplier, old.offset + old.multiplier * offset)
    couplings[follower] = coupling
