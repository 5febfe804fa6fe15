"""What each joint's motors can give, and what they work against beside the bodies' masses."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robots.dynamics.rigid_bodies import GRAVITY
from robots.formats.mjcf.actuators import Actuator, both_ways
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.division import Division
from robots.formats.mjcf.equalities import Coupling, by_leader
from robots.formats.mjcf.linkages import Rates, is_linear, joints_above, tendon_rates


@dataclass
class Load:
    """Fields of a `Joint`. All that acts on a mimic joint is counted at its leader."""

    effort: float = math.inf
    armature: float = 0.0
    damping: float = 0.0
    friction: float = 0.0
    unmodelled: str = ""


def joint_loads(model: Model, division: Division, couplings: dict[int, Coupling]) -> dict[int, Load]:
    loads, moving = {joint: Load() for joint in division.own}, division.own - division.held

    def felt_at(rates: Rates) -> Rates:
        return {joint: rate for joint, rate in by_leader(model, couplings, rates)[0].items() if joint in moving}

    def leave_out(rates: Rates, what: str) -> None:
        for joint in felt_at(rates):
            loads[joint].unmodelled = what

    for joint, load in loads.items():
        load.armature = float(model.dof_armature[model.jnt_dofadr[joint]])
    for label, rates, armature, damping, friction in _drags(model, division):
        if _is_one_joint(felt := felt_at(rates)):
            ((joint, rate),) = felt.items()
            loads[joint].armature += armature * rate**2
            loads[joint].damping += damping * rate**2
            loads[joint].friction += friction * abs(rate)
        elif armature or damping or friction:
            leave_out(rates, f"the armature, damping or friction of {label}, which is not in step with it alone")
    for rates, what in _other_forces(model, division):
        leave_out(rates, what)
    actuators = [actuator for actuator in division.actuators if actuator.is_enabled]
    motors = defaultdict[int, list[tuple[Actuator, float]]](list)
    for actuator in actuators:
        force, felt = _force(model, actuator), felt_at(actuator.rates)
        if _is_one_joint(felt) and not math.isnan(force):
            ((joint, rate),) = felt.items()
            motors[joint].append((actuator, force * abs(rate)))
        elif force != math.inf:
            leave_out(actuator.rates, f"{actuator.label}, whose strength there is not one number")
    for joint in moving:
        # A joint's `actuatorfrcrange` clamps the sum of all that acts on that joint.
        pushed = {other for actuator, _ in motors[joint] for other in actuator.rates} or {joint}
        shares = {other: abs(felt_at({other: 1.0}).get(joint, 0.0)) for other in pushed}
        clamp = sum(_clamp(model, other) * share for other, share in shares.items() if share)
        effort = min(sum(effort for _, effort in motors[joint]) if motors[joint] else math.inf, clamp)
        if effort > 0:
            loads[joint].effort = effort
        elif joint not in couplings:
            loads[joint].unmodelled = "a motor that works in one direction only"
    return loads


def _is_one_joint(rates: Rates) -> bool:
    return len(rates) == 1 and is_linear(rates)


def _clamp(model: Model, joint: int) -> float:
    return both_ways(*model.jnt_actfrcrange[joint]) if model.jnt_actfrclimited[joint] else math.inf


def _force(model: Model, actuator: Actuator) -> float:
    if actuator.tendon is not None and model.tendon_actfrclimited[actuator.tendon]:
        return min(actuator.force, both_ways(*model.tendon_actfrcrange[actuator.tendon]))
    return actuator.force


def _newer(model: Model, field: str, index: int) -> float:
    """The greatest size in a field that older versions of MuJoCo lack."""
    return float(np.abs(getattr(model, field)[index]).max()) if hasattr(model, field) else 0.0


def _drags(model: Model, division: Division) -> Iterator[tuple[str, Rates, float, float, float]]:
    """Each thing that has an armature, a damping and a dry friction along some length."""
    for joint in sorted(division.own):
        dof = model.jnt_dofadr[joint]
        yield "a joint", {joint: 1.0}, 0.0, float(model.dof_damping[dof]), float(model.dof_frictionloss[dof])
    for tendon in range(model.ntendon):
        armature, damping, friction = (
            float(field[tendon]) for field in (model.tendon_armature, model.tendon_damping, model.tendon_frictionloss)
        )
        yield (
            f"tendon {model.tendon(tendon).name or tendon!r}",
            tendon_rates(model, tendon),
            armature,
            damping,
            friction,
        )
    for actuator in division.actuators:
        armature, damping = (_newer(model, f"actuator_{field}", actuator.index) for field in ("armature", "damping"))
        yield actuator.label, actuator.rates, armature, damping, 0.0


def _other_forces(model: Model, division: Division) -> Iterator[tuple[Rates, str]]:
    import mujoco

    everywhere = dict.fromkeys(division.own, math.nan)
    for joint in division.own:
        if model.jnt_stiffness[joint] or _newer(model, "jnt_stiffnesspoly", joint):
            yield {joint: 1.0}, "a spring"
        if _newer(model, "dof_dampingpoly", model.jnt_dofadr[joint]):
            yield {joint: 1.0}, "damping that is not linear"
    for tendon in range(model.ntendon):
        label = f"tendon {model.tendon(tendon).name or tendon!r}"
        if model.tendon_stiffness[tendon] or _newer(model, "tendon_stiffnesspoly", tendon):
            yield tendon_rates(model, tendon), f"the spring of {label}"
        if _newer(model, "tendon_dampingpoly", tendon):
            yield tendon_rates(model, tendon), f"damping that is not linear, in {label}"
    for actuator in division.actuators:
        if _newer(model, "actuator_dampingpoly", actuator.index):
            yield actuator.rates, f"damping that is not linear, in {actuator.label}"
    for body in np.flatnonzero(model.body_gravcomp * model.body_mass).tolist():
        # With `actuatorgravcomp`, it is the motor that bears the weight, as it is here.
        relieved = (joint for joint in joints_above(model, body) if not model.jnt_actgravcomp[joint])
        yield dict.fromkeys(relieved, math.nan), "gravcomp"
    if model.opt.density or model.opt.viscosity:
        yield everywhere, "the drag of a fluid"
    if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_GRAVITY):
        yield everywhere, "no gravity"
    elif not np.allclose(model.opt.gravity, (0, 0, -GRAVITY), rtol=0, atol=0.02):
        yield everywhere, f"a gravity of {tuple(model.opt.gravity.tolist())}"
