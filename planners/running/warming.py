"""Small jobs that between them run every kernel, so that each is compiled and cached."""

import contextlib
import functools
import importlib

import numpy as np

import planners
from cspace.collision.preparation import compile_mesh_kernels, compile_pruning_kernels
from cspace.constraints.poses import PoseRegion
from cspace.constraints.projection import projected
from cspace.occupancy import OccupancyGrid
from cspace.space import Space, changed, validator_of
from planners.inverse_kinematics.solver import IkSolver
from planners.servo.servo import unguarded_servo
from robots.control.tracking.commanded_path import CommandedPath
from robots.geometry.moving import Moving
from robots.geometry.shapes import Box, Mesh, PointCloud, Sphere
from robots.model.building.cells import combine
from robots.model.building.planar_arm import planar
from robots.model.robot import dynamics_of

_START, _GOAL = (1.0, 0.0), (-1.0, 0.0)
# Planning imports these only when it first needs them.
_SLOW_IMPORTS = ("numpy.ma", "numpy.random", "scipy.ndimage", "scipy.spatial", "scipy.spatial.transform")


def _post() -> Space:
    return Space(planar([0.3, 0.25], max_jerk=50), {"post": Sphere(0.03, at=(0.45, 0, 0))})


@functools.cache
def warm_planning() -> None:
    """What a plan to joint values can need, with `torque` too, from any start: moving, resting or touching."""
    space = _post()
    motion = planners.plan(space, _START, _GOAL)
    planners.verify(space, motion)
    planners.follow(space, [_START, (1.5, 0.5), (2, 0)])
    planners.plan(space, _START, _GOAL, max_tool_speed=0.1, effort=2)
    planners.plan(space, _START, _GOAL, max_tool_speed=0.1, start_velocity=[0.1, 0])
    dynamics_of(space.robot).efforts(motion.start)
    dynamics_of(space.robot).peaks(motion.times, motion.coefficients)
    planners.plan(space, _START, _GOAL, start_velocity=[0.1, 0])
    planners.plan(space, _START, _GOAL, profile="trapezoid")
    planners.plan(space, _START, _GOAL, profile="trapezoid", start_velocity=[0.1, 0])
    planners.plan(space, _START, _GOAL, planner=planners.rrt)
    space.contacts([0, 0])
    planners.plan(space, (0.1, 0), _START, recover=True)
    planners.plan(changed(space, margin=0.4), _START, (2, 0))
    resting = {"load": Sphere(0.02, at=(0.55, 0, 0)), "wall": Box((0.1, 0.02, 0.1), at=(0.55, -0.03, 0))}
    planners.plan(space.with_scene(resting).attach("load", (0, 0)), (0, 0), _START)
    space.without_robot(PointCloud(np.eye(3), 0.01), _START)
    seen = PointCloud.from_depth(np.full((4, 4), 0.1), (2, 2, 1.5, 1.5), 0.01, at=(0, 0, -1))
    space.with_scene({"seen": space.without_robot(seen, _START)})


@functools.cache
def warm_everything() -> None:
    """Every kernel, and every slow library that planning may import."""
    for module in _SLOW_IMPORTS:
        importlib.import_module(module)
    warm_planning()
    space = _post()
    corners = np.eye(4, 3) / 10
    cloud = PointCloud(corners, 0.01, at=(0, 0.7, 0))
    sheet = Mesh(corners, [(0, 1, 2), (0, 3, 1)], at=(0, -0.7, 0))
    compile_mesh_kernels()
    compile_pruning_kernels(space.robot)
    space.with_scene({"sheet": sheet, "cloud": cloud}).without_robot(cloud, _START)
    planners.astar(space.rasterize(None, 0.2), _START, _GOAL)
    planners.follow(space, planners.Roadmap(space, 50)(space, np.array(_START), np.array([_GOAL]), seed=0, timeout=60))
    planners.Servo(space, _START, rate=100).step(_GOAL)
    unguarded_servo(space.robot, np.array(_START), 100, None, None)
    lines = [planners.Line(planners.PoseGoal(point)) for point in ((0.2, 0.3, 0), (0.1, 0.4, 0), (-0.1, 0.3, 0))]
    for blend in (0.001, 0.05):
        planners.plan_through(space, [(0.5, 1.5), *lines], blend=blend, max_tool_speed=0.2)
    planners.plan_program(space, (0.5, 1.5), [planners.AnyOrder([line.goal for line in lines])])
    planners.follow_poses(space, None, [line.goal for line in lines])
    planners.plan_line(space, (0.5, 1.5), planners.PoseGoal((0.16, 0.36, 0)))
    rail = space.with_constraint(PoseRegion(x=0.3))
    ends = (planners.ik(rail, planners.PoseGoal((0.3, y, 0)), near=(0, 1)).q for y in (0.1, 0.4))
    planners.plan(rail, *ends)
    projected(validator_of(rail), np.array(_START))
    space.distances([_START, (0, 0)])
    pair = Space(combine({"a": space.robot, "b": planar([0.3, 0.25], base=(0.9, 0, 0))}))
    goals = {"a": _GOAL, "b": (2.9, 0)}
    planners.coordinate(pair, {name: planners.plan(pair, _START * 2, end, joints=name) for name, end in goals.items()})
    passing = space.with_scene({"ball": Moving(Sphere(0.02, at=(0.4, -0.3, 0.1)), (0, 0.1, 0))})
    planners.verify(passing, planners.plan(passing, _START, planners.PoseGoal((0, 0, -0.1), frame="ball")))
    CommandedPath(space.robot, np.array(_START), 1)
    space.without_robot(PointCloud([(0, 0, 0), (1, 1, 1)], 0.01), _START)
    OccupancyGrid((1, 1, 1), 0.5).fused(
        np.ones((2, 2)), (1, 1, 1, 1), space=space.with_scene(space.scene | {"sheet": sheet})
    )
    with contextlib.suppress(planners.UnreachableError):
        planners.ik(space.with_scene({"vase": Sphere(0.05, at=(0.3, 0.3, 0))}), planners.PoseGoal((0.3, 0.3, 0)))
    IkSolver(space.robot, planners.PoseGoal((0.3, 0.3, 0))).solutions(np.ones(2), range(1), around=np.ones((1, 2)))
    planners.ik_all(space, planners.PoseGoal((0.3, 0.3, 0)))
    planners.ik_many(space, [planners.PoseGoal((0.3, 0.3, 0))])
    planners.ik(space, planners.AllOf(*[planners.PoseGoal((0.3, 0.3, 0))] * 2))
