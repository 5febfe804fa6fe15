"""Which bodies are the robot's, and which stand around it."""

from collections.abc import Collection, Mapping

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.actuators import actuators_of
from robots.formats.mjcf.bodies import BALL, FREE, WORLD, drawn_value, joint_name, stated_range
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.equalities import dragged_joints, loops_of, with_tied_joints
from robots.formats.mjcf.linkages import joints_above
from robots.values import BoolArray, numbers


class Division:
    """The robot is what the `joints` move, or else the actuators, or else every joint; less those that are `fixed`.

    Joints and bodies go by MuJoCo's numbers. A name that the file lacks is left for `robots.load` to refuse.
    """

    def __init__(self, model: Model, joints: Collection[str], fixed: Mapping[str, float]) -> None:
        self._model, self._fixed, self.actuators = model, fixed, actuators_of(model)
        self.names = {j: joint_name(model, j) for j in np.flatnonzero(model.jnt_type != FREE).tolist()}
        # Those with an actuator of their own, and all that something drives.
        self.motorised = {j for actuator in self.actuators if actuator.tendon is None for j in actuator.rates}
        pulled = {joint for actuator in self.actuators for joint in actuator.rates}
        self.actuated, loops = with_tied_joints(model, pulled), loops_of(model).values()
        pulled |= dragged_joints(model)
        self.driven = with_tied_joints(model, pulled, loops)
        # A gripper by itself has no motor that carries another.
        self._drives_an_arm = any(len(joints_above(model, model.jnt_bodyid[joint]) & pulled) > 1 for joint in pulled)
        loose = model.body_rootid[model.jnt_bodyid[model.jnt_type == FREE]]
        anchored = {joint for joint in self.names if model.body_rootid[model.jnt_bodyid[joint]] not in loose}
        usual = self.driven or anchored or set(self.names)
        # The joints that `fixed` names.
        self.posed = {joint for joint, name in self.names.items() if name in fixed}
        # Those that `joints` names.
        self.named = {joint for joint, name in self.names.items() if name in joints}
        chosen = with_tied_joints(model, self.named, loops)
        # A body's name stands for what would be the robot if there were nothing else.
        self.groups = _joints_by_body(model, joints)
        carried = {joint for joint, name in self.names.items() if any(name in own for own in self.groups.values())}
        wanted = carried & usual or carried or usual
        self.moving = (chosen or wanted) - with_tied_joints(model, self.posed) or wanted
        # With no `joints` or `fixed`, as a scene is read; and with them.
        self.usually_in_robot, self.in_robot = self._robot_bodies(usual), self._robot_bodies(self.moving)
        self.own = {joint for joint in self.names if self.in_robot[model.jnt_bodyid[joint]]}
        self.held = self.own - chosen if chosen else self.own & with_tied_joints(model, self.posed)
        self.passive = self.own - self.held - self.moving

    def resting_value(self, joint: int) -> float:
        """Where a joint stands that is not moved. Furniture is as the file draws it, and a robot's joint at zero."""
        model, name, (lower, upper) = self._model, self.names[joint], stated_range(self._model, joint)
        if name not in self._fixed:
            is_robots = self.usually_in_robot[model.jnt_bodyid[joint]] or joint in self.own
            return min(max(0.0 if is_robots else drawn_value(model, joint), lower), upper)
        if model.jnt_type[joint] == BALL:
            raise ModelError(f"fixed names {name!r}, a ball joint, which can stand only as the file draws it")
        value = numbers(self._fixed[name], f"fixed[{name!r}]")
        if value.ndim or not (np.isfinite(value) and lower <= value <= upper):
            raise ModelError(f"fixed[{name!r}] is {value}, outside its limits, {lower} to {upper}")
        return float(value)

    def _robot_bodies(self, moving: set[int]) -> BoolArray:
        """What the joints move, the bodies that carry those, and the other branches that belong with them.

        A branch of a body that stands still is the robot's if it is part of its base: a cover, a second arm, the idle
        half of a gripper. A cabinet is not, and nor is what only shares a bare wrapper with the robot.
        """
        model, parents = self._model, self._model.body_parentid

        def bodies_of(joints: Collection[int]) -> BoolArray:
            return np.isin(np.arange(model.nbody), model.jnt_bodyid[list(joints)])

        has_joint = model.body_jntnum > 0
        carries = _with_ancestors(model, bodies_of(moving))
        can_move, on_geoms = _with_descendants(model, has_joint), _with_descendants(model, model.body_geomnum > 0)
        is_jointed, is_driven = _with_ancestors(model, has_joint), _with_ancestors(model, bodies_of(self.driven))
        is_base = np.isin(np.arange(model.nbody), parents[carries & has_joint])[parents]
        is_limb = is_driven | (is_base & has_joint & (not self._drives_an_arm))
        with_base = np.where(is_jointed, on_geoms[parents] & is_limb, on_geoms[parents] | is_base)
        is_branch = carries[parents] & ~carries & (parents != WORLD)
        in_robot = carries | _with_descendants(model, is_branch & (can_move[parents] | with_base))
        in_robot[WORLD] = False
        return in_robot


def _joints_by_body(model: Model, names: Collection[str]) -> dict[str, frozenset[str]]:
    """If the one name is a body's and no joint's, the joints of it and of all that it carries, but a free one."""
    joints = {joint: joint_name(model, joint) for joint in np.flatnonzero(model.jnt_type != FREE).tolist()}
    if len(names) != 1 or (name := next(iter(names))) in joints.values():
        return {}
    below = _with_descendants(model, np.array([model.body(body).name == name for body in range(model.nbody)]))
    own = frozenset(joints[joint] for joint in joints if below[model.jnt_bodyid[joint]])
    if below.any() and not own:
        raise ModelError(f"joints names the body {name!r}, which carries no joint; name the robot's base")
    return {name: own} if own else {}


def _with_ancestors(model: Model, chosen: BoolArray) -> BoolArray:
    chosen = chosen.copy()
    for body in range(model.nbody - 1, WORLD, -1):
        chosen[model.body_parentid[body]] |= chosen[body]
    return chosen


def _with_descendants(model: Model, chosen: BoolArray) -> BoolArray:
    """The world passes nothing on."""
    chosen = chosen.copy()
    chosen[WORLD] = False
    for body in range(WORLD + 1, model.nbody):
        chosen[body] |= chosen[model.body_parentid[body]]
    return chosen
