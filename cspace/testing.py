"""Hypothesis strategies and assertions, for property tests of code that plans. It needs the `testing` extra.

@given(st.data(), testing.spaces())
def test_my_planner(data, space):
    start, goal = (data.draw(testing.free_configurations(space)) for _ in range(2))
    testing.assert_valid_path(space, my_planner(space, start, goal), start, goal)
"""

import functools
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
from robots.geometry.bounds import bounds_of
from robots.geometry.pose import Pose
from robots.geometry.shapes import Box, Capsule, Cylinder, Shape, Sphere
from robots.model.building.loading import assemble
from robots.model.configuration import Configuration, as_configuration, as_configurations
from robots.model.description import Joint, JointKind, describe
from robots.model.robot import Robot, joint_space_of, kinematics_of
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
_OBSTACLE_COUNTS = [0, 1, 2, 3, 3, 4, 4, 4, 5, 5, 5, 5]
# An obstacle's sizes, as shares of the workspace's spread; and the share of free poses that all must leave free.
_SMALLEST, _LARGEST, _LEAST_ROOM = 0.1, 0.6, 0.4
_SAMPLES, _WAVES = 128, 5
# The pose that an example last drew in each space.
_LATEST_POSES: st.SearchStrategy[dict[Space, FloatArray]] = st.shared(st.builds(dict))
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
        shapes[f"obstacle{number}"] = draw(_obstacles(reach / 200, reach / 4, draw(_triples(-reach, reach))))
    return Scene(shapes)


@st.composite
def _obstacles(draw: st.DrawFn, smallest: float, largest: float, centre: ArrayLike) -> Shape:
    x, y, z = draw(_triples(smallest, largest))
    kinds = [Box((x, y, z)), Sphere(x / 2), Cylinder(x / 2, y), Capsule(x / 2, y)]
    return draw(st.sampled_from(kinds)).moved(Pose(centre, rpy=draw(_triples(-math.pi, math.pi))))


@st.composite
def spaces(draw: st.DrawFn, robot: Robot | None = None) -> Space:
    """A robot, by default one of `arms`, with up to five obstacles in its way, and a margin of up to 1 cm.

    Obstacles are sized to the robot's workspace, and stand where its links pass. One that would leave it little room
    is left out.

    Examples:
        >>> from hypothesis import find
        >>> find(cspace.testing.spaces(two_links), lambda space: True).robot is two_links
        True
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)
        space = Space(robot or draw(arms()), margin=draw(st.floats(0, 0.01)))
        poses = _free_samples(space)
        sites, spread = _sites(space.robot, poses)
        # Hypothesis favours the ends of a range, so only one choice of many is an empty scene.
        for number in range(draw(st.sampled_from(_OBSTACLE_COUNTS)) if spread else 0):
            # Without the stride, equal draws would put all the obstacles in one place.
            site = sites[(draw(st.integers(0, len(sites) - 1)) + number * len(sites) // 5) % len(sites)]
            shape = draw(_obstacles(_SMALLEST * spread, _LARGEST * spread, site))
            cluttered = space.with_scene(space.scene | {f"obstacle{number}": shape})
            if cluttered.is_free(poses).mean() >= _LEAST_ROOM:
                space = cluttered
    return space


def _free_samples(space: Space) -> FloatArray:
    """Always the same ones. They spread over less and less of the ranges until some are free, as a humanoid's must."""
    joints = joint_space_of(space.robot)
    poses = np.random.default_rng(0).uniform(*joints.finite_range, (_SAMPLES, len(joints.middle)))
    poses = np.vstack([joints.middle + share * (poses - joints.middle) for share in (1, 0.5, 0.25)])
    return poses[space.is_free(poses)][: _SAMPLES // 2]


def _sites(robot: Robot, poses: FloatArray) -> tuple[FloatArray, float]:
    """Points that the most mobile links pass through at these poses, and about how far in metres they spread."""
    kinematics = kinematics_of(robot)
    tracks = [
        (kinematics.link_frame(poses, link) @ np.append(np.mean(bounds_of(shapes), axis=0), 1))[:, :3]
        for link, shapes in robot.links.items()
        if shapes and len(poses)
    ]
    if not tracks:
        return np.empty((0, 3)), 0.0
    spreads = np.linalg.norm(np.std(tracks, axis=1), axis=1)
    return np.array(tracks)[spreads >= 0.7 * spreads.max()].reshape(-1, 3), round(float(spreads.max()), 6)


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
    """Free poses that a proven path joins to one another, so that any two of one space make a solvable problem.

    Most are hidden from the pose that the example drew before, so that the straight move is blocked. The others are
    any of `configurations`, or if that is blocked or cut off, the nearest pose that is not.

    Examples:
        >>> from hypothesis import find
        >>> plane.is_free(find(cspace.testing.free_configurations(plane), lambda q: True))
        True
    """
    tree = _tree_in(space)
    assume(len(tree))
    latest = draw(_LATEST_POSES)
    if draw(st.integers(0, 3)) == 3:
        q = draw(configurations(space.robot))
        nearest = tree[np.linalg.norm(tree - q, axis=1).argsort()[:8]]
        latest[space] = q if space.is_motion_free(nearest, q).any() else nearest[0]
    else:
        poses = _hidden_from(space, latest.get(space), tree)
        latest[space] = poses[draw(st.integers(0, 255)) % len(poses)]
    return latest[space].copy()


def _hidden_from(space: Space, q: FloatArray | None, poses: FloatArray) -> FloatArray:
    """Those that obstacles alone hide from `q`; if none, those that anything hides; if none again, all others."""
    if q is None:
        return poses
    blocked = poses[~space.is_motion_free(q, poses)]
    choices = blocked[space.with_scene({}).is_motion_free(q, blocked)], blocked, poses[(poses != q).any(axis=1)], poses
    return next(some for some in choices if len(some))


@functools.lru_cache(maxsize=1)
def _tree_in(space: Space) -> FloatArray:
    """The poses of a tree of free straight moves. It grows from the sample that sees the most others."""
    samples, random = _free_samples(space), np.random.default_rng(0)
    if not len(samples):
        return samples
    root = max(samples[:8], key=lambda q: space.is_motion_free(q, samples[-12:]).sum())
    tree, targets = root[None], samples
    for _ in range(_WAVES):
        # The newest poses are the furthest round the obstacles.
        starts = tree[random.integers(len(tree) // 2, len(tree), len(targets))]
        reached = space.is_motion_free(starts, targets)
        near = (starts + (targets - starts) / 4)[~reached][:8]
        steps = near[space.is_motion_free(starts[~reached][:8], near)]
        tree, targets = np.vstack([tree, steps, targets[reached]]), targets[~reached]
    return tree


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
