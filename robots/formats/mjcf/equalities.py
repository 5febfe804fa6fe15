"""Equality constraints as mimic joints."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.bodies import body_name, drawn_value
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.linkages import Rates, is_linear, joints_above, tendon_rates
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


def _active(model: Model, *kinds: int) -> list[int]:
    disabled = model.opt.disableflags & (_NO_CONSTRAINTS | _NO_EQUALITIES)
    return [] if disabled else np.flatnonzero(model.eq_active0 & np.isin(model.eq_type, kinds)).tolist()


def _label(model: Model, index: int) -> str:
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
    return bool((model.body_mocapid[model.body_rootid[bodies]] >= 0).any())


def dragged_joints(model: Model) -> set[int]:
    """Those that a mocap body moves, in place of actuators."""
    ties = [bodies for index in _active(model, _CONNECT, _WELD) if _is_dragging(model, bodies := _bodies(model, index))]
    return {joint for bodies in ties for body in bodies for joint in joints_above(model, body)}


def with_tied_joints(model: Model, joints: set[int]) -> set[int]:
    """The joints, and all that equalities tie to them."""
    ties = [{joint for side in _sides(model, index) for joint in side} for index in _active(model, _JOINT, _TENDON)]
    while more := {joint for tie in ties if tie & joints for joint in tie} - joints:
        joints = joints | more
    return joints


def held_tendons(model: Model) -> set[int]:
    return {tendon for index in _active(model, _TENDON) for tendon in _ends(model, index)}


def refuse_loops(model: Model, chosen: BoolArray) -> None:
    """Among the `chosen` bodies, or between one of them and another."""
    for index in _active(model, _CONNECT, _WELD):
        bodies = _bodies(model, index)
        if chosen[bodies].any() and not _is_dragging(model, bodies) and len(set(model.body_weldid[bodies])) > 1:
            a, b = (body_name(model, body) for body in bodies)
            raise ModelError(
                f"{_label(model, index)} joins {a!r} to {b!r}, which closes a loop. A robot must be a tree, so "
                f"{_WAY_OUT}"
            )


def couplings_of(model: Model, joints: set[int], leaders: set[int]) -> dict[int, Coupling]:
    """For each of the `joints` that is not independent. No leader is itself in the result.

    Where there is a choice, one of `leaders` leads.
    """
    couplings: dict[int, Coupling] = {}
    for index in _active(model, _JOINT, _TENDON):
        sides, label = _sides(model, index), _label(model, index)
        if not any(side.keys() & joints for side in sides):
            continue
        if not all(map(is_linear, sides)):
            raise ModelError(f"{label} holds a spatial tendon, which closes a loop; {_WAY_OUT}")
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
