"""Matching the joints of another program's trajectory to those of a robot."""

from collections.abc import Collection

import numpy as np

from robots.errors import MotionError, listed, unknown
from robots.model.configuration import LIMIT_NOISE
from robots.model.joint_states import dependent, first_misspelt, links_moved
from robots.model.robot import Robot, description_of, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.curve import AnyCurve, Curve
from robots.trajectory.editing import reordered
from robots.values import FloatArray


def for_joints_of(robot: Robot, curve: AnyCurve, error: type[MotionError], watched: Collection[str] = ()) -> AnyCurve:
    """The curve with the robot's joints, in their order, and no proof.

    A column for a mimic or held joint must agree with the model throughout, and one for a joint that the robot lacks
    must stand still. A joint may be missing only if it moves no collision shape, and none of the `watched` links.
    """
    description, given = description_of(robot), curve.joint_names
    if sorted(given) == sorted(robot.joint_names):
        return reordered(curve, robot.joint_names)
    points = polynomials.control_points(curve.coefficients, np.diff(curve.times)).reshape(-1, len(given))
    travel = dict(zip(given, np.ptp(points, axis=0).tolist(), strict=True))
    strangers = [name for name in given if name not in description.joints]
    given = tuple(name for name in given if name in description.joints)
    curve = reordered(curve, given)
    # Each of the robot's joints is a weighted sum of the given columns, plus an offset.
    unit = dict(zip(given, np.eye(len(given)), strict=True))
    columns = {name: (unit[name], 0.0) for name in robot.joint_names if name in unit}
    for name in (name for name in given if name not in robot.joint_names):
        model = dependent(description, robot.fixed, name)
        if model.leader and model.leader not in columns:
            columns[model.leader] = unit[name] / model.multiplier, -model.offset / model.multiplier
        weights, offset = columns[model.leader] if model.leader else (0 * unit[name], 0.0)
        ends = _extremes(curve, unit[name] - model.multiplier * weights) - model.multiplier * offset - model.offset
        # Ends that are whole turns apart would each agree.
        if not all(map(model.agrees, ends)) or np.ptp(ends) > np.pi:
            raise error(
                f"the trajectory has joint {name!r}, which {model.reason}, up to {np.abs(ends).max():.3g} from where "
                f"the model has it; {model.cure}"
            )
    missing = [name for name in robot.joint_names if name not in columns]
    if strangers and (stranger := strangers[0] if missing else first_misspelt(strangers, robot.joint_names, False)):
        raise error(f"the trajectory moves an {unknown('joint', stranger, robot.joint_names)}")
    if moving := [name for name in strangers if travel[name] > 2 * LIMIT_NOISE]:
        raise error(
            f"the trajectory also moves {listed(moving)}, which {robot.name!r} lacks, so that cannot be checked; "
            "load the whole robot, or remove those columns"
        )
    if any(robot.links[link] or link in watched for link in links_moved(description, missing)):
        present = [name for name in robot.joint_names if name in columns]
        raise error(
            f"the trajectory does not say where {listed(missing)} are, and what is free depends on that. Add columns "
            f"for them, or load the robot with joints={present} and their values in fixed="
        )
    rest = dict(zip(robot.joint_names, joint_space_of(robot).zero().tolist(), strict=True))
    rows, offsets = zip(*(columns.get(name, (np.zeros(len(given)), rest[name])) for name in rest), strict=True)
    coefficients = curve.coefficients @ np.transpose(rows)
    coefficients[:, 0] += offsets
    end = np.array(rows) @ curve.end + offsets
    return curve._with(joint_names=robot.joint_names, coefficients=coefficients, end=end)


def _extremes(curve: Curve, weights: FloatArray) -> FloatArray:
    """Bounds on the least and the greatest value of a weighted sum of the joints."""
    points = polynomials.control_points((curve.coefficients @ weights)[..., None], np.diff(curve.times))
    values = np.append(points, curve.end @ weights)
    return np.array([values.min(), values.max()])
