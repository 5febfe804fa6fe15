"""Hypothesis strategies and assertions, for property tests of code that plans. It needs the `testing` extra.

@given(st.data(), testing.spaces())
def test_my_planner(data, space):
    start, goal = (data.draw(testing.free_configurations(space)) for _ in range(2))
    testing.assert_valid_path(space, my_planner(space, start, goal), start, goal)
"""

import math
import warnings

import numpy as np
from numpy.typing import ArrayLike

from robots.arguments import explains_arguments

try:
    from hypothesis import assume
    from hypothesis import strategies as st
except ImportError:
    raise ImportError("cspace.testing needs hypothesis: pip install hypothesis") from None

from cspace.path import JointPath
from cspace.scene import Scene, require_still
from cspace.space import Space
from cspace.validation.certification import certify_path
from cspace.validation.reliefs import with_reliefs
from cspace.validation.verification import verify
from cspace.validation.violations import NotProvenError
from robots.errors import ModelWarning
from robots.geometry.pose import Pose
from robots.geometry.shapes import Box, Capsule, Cylinder, Shape, Sphere
from robots.model.building.loading import assemble
from robots.model.configuration import Configuration, as_configuration, as_configurations
from robots.model.description import Joint, JointKind, describe
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

__all__ = [
    "arms",
    "assert_valid_path",
    "assert_valid_trajectory",
    "configurations",
    "free_configurations",
    "scenes",
    "spaces",
]

_KINDS: list[JointKind] = ["revolute", "revolute", "continuous", "prismatic"]
_AXES = [(0.0, 0.0, 1.0), (0.0, 1.0, 0.0), (1.0, 0.0, 0.0)]


def _triples(low: float, high: float) -> st.SearchStrategy[tuple[float, float, float]]:
    return st.tuples(*[st.floats(low, high, allow_subnormal=False)] * 3)


@st.composite
def arms(draw: st.DrawFn, min_joints: int = 2, max_joints: int = 6) -> Robot:
    """Serial arms of capsules, with every kind of joint and every limit.

    Examples:
        >>> from hypothesis import find
        >>> len(find(cspace.testing.arms(3, 3), lambda robot: True).joint_names)
        3
    """
    links: dict[str, tuple[Shape, ...]] = {"link0": ()}
    joints, tip = [], Pose()
    for number in range(1, draw(st.integers(min_joints, max_joints)) + 1):
        kind, length = draw(st.sampled_from(_KINDS)), draw(st.floats(0.1, 0.3))
        travel = {"continuous": math.inf, "prismatic": 0.05}.get(kind) or draw(st.floats(0.5, 3))
        along_x = Pose((length / 2, 0, 0), rpy=(0, math.pi / 2, 0))
        links[f"link{number}"] = (Capsule(draw(st.floats(0.005, 0.02)), length, at=along_x),)
        ends = f"link{number - 1}", f"link{number}"
        rates = draw(st.floats(0.2, 3)), draw(st.floats(0.5, 20)), draw(st.floats(5, 500))
        joints.append(Joint(f"joint{number}", kind, *ends, tip, draw(st.sampled_from(_AXES)), -travel, travel, *rates))
        tip = Pose((length, 0, 0))
    joints.append(Joint("tool_joint", "fixed", joints[-1].child, "tool", tip))
    return assemble(describe("random", links | {"tool": ()}, joints), {}, tool="tool")


@st.composite
def scenes(draw: st.DrawFn, reach: float = 0.6, max_obstacles: int = 5) -> Scene:
    """Boxes, spheres, cylinders and capsules, within `reach` of the origin along each axis.

    `reach` is in metres.

    Examples:
        >>> from hypothesis import find
        >>> len(find(cspace.testing.scenes(max_obstacles=3), lambda scene: True)) <= 3
        True
    """
    shapes: dict[str, Shape] = {}
    for number in range(draw(st.integers(0, max_obstacles))):
        x, y, z = draw(_triples(reach / 200, reach / 4))
        at = Pose(draw(_triples(-reach, reach)), rpy=draw(_triples(-math.pi, math.pi)))
        kinds = [Box((x, y, z)), Sphere(x / 2), Cylinder(x / 2, y), Capsule(x / 2, y)]
        shapes[f"obstacle{number}"] = draw(st.sampled_from(kinds)).moved(at)
    return Scene(shapes)


@st.composite
def spaces(draw: st.DrawFn, robot: Robot | None = None) -> Space:
    """A robot, by default one of `arms`, in one of `scenes`, with a margin of up to 1 cm.

    Examples:
        >>> from hypothesis import find
        >>> find(cspace.testing.spaces(two_links), lambda space: True).robot is two_links
        True
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)
        return Space(robot or draw(arms()), draw(scenes()), margin=draw(st.floats(0, 0.01)))


def configurations(robot: Robot) -> st.SearchStrategy[FloatArray]:
    """Within the limits, or within half a turn of zero for a joint that has none.

    Examples:
        >>> from hypothesis import find
        >>> len(find(cspace.testing.configurations(arm), lambda q: True))
        8
    """
    ranges = zip(*(limit.tolist() for limit in joint_space_of(robot).finite_range), strict=True)
    return st.tuples(*(st.floats(low, high) for low, high in ranges)).map(np.array)


@st.composite
def free_configurations(draw: st.DrawFn, space: Space) -> FloatArray:
    """If a drawn pose is blocked, the nearest of some free ones takes its place, so that few examples are wasted.

    Examples:
        >>> from hypothesis import find
        >>> plane.is_free(find(cspace.testing.free_configurations(plane), lambda q: True))
        True
    """
    q = draw(configurations(space.robot))
    others = np.random.default_rng(0).uniform(*joint_space_of(space.robot).finite_range, (256, len(q)))
    poses = np.vstack([q, others])
    poses = poses[space.is_free(poses)]
    assume(len(poses))
    return poses[np.linalg.norm(poses - q, axis=1).argmin()]


@explains_arguments
def assert_valid_path(
    space: Space, path: JointPath | ArrayLike, start: Configuration | None = None, goal: Configuration | None = None
) -> None:
    """The path is within the limits, is free along every edge, and has these ends. Its own proof is not trusted.

    Examples:
        >>> cspace.testing.assert_valid_path(plane, planners.rrt_connect(plane, [1, 0], [-1, 0]), [1, 0], [-1, 0])
    """
    require_still(space.scene)
    waypoints = as_configurations(
        space.robot, path.waypoints if isinstance(path, JointPath) else JointPath(path).waypoints
    )
    _assert_ends(space.robot, waypoints[0], waypoints[-1], start, goal)
    try:
        certify_path(with_reliefs(space, waypoints[0], waypoints[-1:]), waypoints)
    except NotProvenError as error:
        first = error.violations()[0]
        raise AssertionError(f"the path is blocked after waypoint {int(first.time)}: {first.message}") from None


@explains_arguments
def assert_valid_trajectory(
    space: Space, trajectory: Trajectory, start: Configuration | None = None, goal: Configuration | None = None
) -> None:
    """The same for a trajectory, which must also be continuous and within the limits on its rates.

    Examples:
        >>> cspace.testing.assert_valid_trajectory(space, motion, start)
    """
    verdict = verify(space, trajectory)
    _assert_ends(space.robot, verdict.trajectory.start, verdict.trajectory.end, start, goal)
    if not verdict:
        raise AssertionError(f"at {verdict.time:.3f} s, {verdict.violation}")


def _assert_ends(
    robot: Robot, first: FloatArray, last: FloatArray, start: Configuration | None, goal: Configuration | None
) -> None:
    for what, found, wanted in (("starts", first, start), ("ends", last, goal)):
        if (
            wanted is not None
            and np.abs(joint_space_of(robot).difference(found, as_configuration(robot, wanted, others=first))).max()
            > 1e-9
        ):
            raise AssertionError(f"it {what} at {found.tolist()}, not at {wanted}")
