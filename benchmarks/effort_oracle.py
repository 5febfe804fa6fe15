"""Joint efforts by pinocchio, which reads the URDF's inertias itself."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pinocchio

import robots
from cspace.held import Held
from robots.values import FloatArray


class EffortOracle:
    """Held objects must be boxes, balls or cylinders."""

    def __init__(self, urdf: Path, robot: robots.Robot, held: Iterable[Held] = ()) -> None:
        self._robot, self._model = robot, pinocchio.buildModelFromUrdf(str(urdf))
        model = self._model
        model.gravity.linear = robot.base.rotation.T @ (0, 0, -9.81)
        for load in held:
            frame = model.frames[model.getFrameId(load.link, pinocchio.BODY)]
            at = frame.placement * pinocchio.SE3(load.shape.at.matrix.copy())
            model.appendBodyToJoint(frame.parentJoint, _inertia(load.shape, load.mass), at)
        self._data = model.createData()
        joints = ElementTree.parse(urdf).getroot().findall("joint")
        mimics = {j.attrib["name"]: m.attrib for j in joints if (m := j.find("mimic")) is not None}

        def row(name: str) -> FloatArray:
            """A joint's value is this times the robot's joint values, followed by a 1."""
            constant = np.eye(len(robot.joint_names) + 1)[-1]
            if mimic := mimics.get(name):
                leader = float(mimic.get("multiplier", 1)) * row(mimic["joint"])
                return leader + float(mimic.get("offset", 0)) * constant
            return np.array([*(name == own for own in robot.joint_names), robot.fixed.get(name, 0.0)], float)

        rows = np.array([row(name) for name in list(model.names)[1:]])
        self._gears, self._offsets = rows[:, :-1], rows[:, -1]

    def efforts(self, q: FloatArray, qd: FloatArray, qdd: FloatArray) -> FloatArray:
        model, gears = self._model, self._gears
        # This turns the angle of a continuous joint into its cosine and sine.
        pose = pinocchio.integrate(model, pinocchio.neutral(model), gears @ q + self._offsets)
        return pinocchio.rnea(model, self._data, pose, gears @ qd, gears @ qdd) @ gears

    def peak_fraction(self, trajectory: robots.Trajectory, rate: float = 1000) -> float:
        """The greatest fraction of a joint's limit, at `rate` samples a second and on both sides of each knot."""
        knots = trajectory.times[:-1] + np.diff(trajectory.times) * [[1e-6], [1 - 1e-6]]
        t = np.append(np.arange(0, trajectory.duration, 1 / rate), knots)
        states = zip(*(trajectory.at(t, order) for order in range(3)), strict=True)
        return float((np.abs([self.efforts(*state) for state in states]) / self._robot.max_effort).max())


def _inertia(shape: robots.Shape, mass: float | None) -> pinocchio.Inertia:
    if isinstance(shape, robots.Box):
        return pinocchio.Inertia.FromBox(mass, *shape.size)
    if isinstance(shape, robots.Cylinder):
        return pinocchio.Inertia.FromCylinder(mass, shape.radius, shape.length)
    assert isinstance(shape, robots.Sphere)
    return pinocchio.Inertia.FromSphere(mass, shape.radius)
