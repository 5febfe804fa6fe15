"""The equalities that a simulation switches on and off as it runs, in `eq_active`."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.bodies import FREE, body_name, pose_of
from robots.formats.mjcf.compiling import Data, Model
from robots.formats.mjcf.equalities import active_in, bodies_tied_by, joints_tied_by, label_of, weld_frames
from robots.formats.mjcf.linkages import joints_above, rates_between
from robots.geometry.pose import Pose
from robots.values import BoolArray

# [m, rad] A weld is soft. One that is further off than this has yet to pull its object into place.
_WELD_GAP, _WELD_ANGLE = 0.005, 0.05


class Weld(NamedTuple):
    """It holds an object on a link, by keeping a frame in each of two bodies together."""

    label: str
    link: str
    bodies: list[int]
    frames: tuple[Pose, Pose]

    def require_closed(self, name: str, data: Data) -> None:
        """`data` has been through `mj_kinematics`."""
        first, second = (
            pose_of(data.xpos[body], data.xquat[body]) @ frame
            for body, frame in zip(self.bodies, self.frames, strict=True)
        )
        error = first.inverse() @ second
        gap, angle = np.linalg.norm(error.position), np.linalg.norm(error.rotvec)
        if gap > _WELD_GAP or angle > _WELD_ANGLE:
            raise ModelError(
                f"{self.label} is pulling {name!r} to a place on {self.link!r} that is {gap * 1000:.0f} mm and "
                f"{angle:.2f} rad away; step until it has settled, or put the pose that it has now in model.eq_data"
            )


class Ties(NamedTuple):
    # By object, the welds that hold it on the robot.
    welds: dict[str, list[Weld]]
    # For each object that cannot be carried by itself, why not.
    tethers: dict[str, str]


def refuse_switched(model: Model, data: Data, joints: Collection[int]) -> None:
    """Those among these joints, which the robot has as the model starts them."""
    for index in np.flatnonzero(active_in(model, data.eq_active != model.eq_active0)).tolist():
        if joints_tied_by(model, index, joints):
            is_on = bool(data.eq_active[index])
            raise ModelError(
                f"{label_of(model, index)} is switched {'on' if is_on else 'off'} in the simulation, so the robot's "
                f"joints are not tied as they were loaded; set model.eq_active0[{index}] = {is_on}, and then call "
                "robots.load(model) again"
            )


def ties_in(model: Model, data: Data, in_robot: BoolArray, owners: Mapping[int, str]) -> Ties:
    """`owners` names the object of each body that is in one. It refuses a tie that would hold the robot back."""
    refuse_switched(model, data, np.flatnonzero(in_robot[model.jnt_bodyid]).tolist())
    ties, free = Ties({}, {}), model.jnt_bodyid[model.jnt_type == FREE]
    for index in np.flatnonzero(active_in(model, data.eq_active)).tolist():
        bodies, label = bodies_tied_by(model, index), label_of(model, index)
        if in_robot[bodies].all():
            continue
        own, other = bodies if in_robot[bodies[0]] else bodies[::-1]
        joins = f"{label} joins {body_name(model, own)!r} to {body_name(model, other)!r}"
        if not in_robot[own]:
            if len(names := {owners.get(body) for body in bodies}) > 1:
                ties.tethers.update(dict.fromkeys(filter(None, names), joins))
        elif model.body_weldid[other] in free and other in owners and (frames := weld_frames(model, index)):
            ties.welds.setdefault(owners[other], []).append(Weld(label, body_name(model, own), bodies, frames))
        elif model.body_mocapid[model.body_rootid[other]] >= 0 and not joints_above(model, other):
            # That is how a simulation drags the hand about.
            continue
        elif model.body_rootid[other] in free or rates_between(model, bodies):
            raise ModelError(
                f"{joins}, so the robot cannot move as it would be planned to; switch it off in data.eq_active. Only "
                "a <weld> to a free object counts as holding it"
            )
    return ties
