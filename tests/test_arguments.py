"""Each argument of each public call is replaced, in turn, by things of the wrong kind."""

import dataclasses
import inspect
import threading
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import shapely

import cspace
import planners
import robots
from cspace import testing
from robots import ros
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from tests.helpers import DATA, ROOT
from tests.public_api import public_lines
from tests.test_cspace.test_simulation import simulation
from tests.test_robots.test_ros_messages import camera_info, cloud_message, sent

A, B = [1.0, 0.5], [1.02, 0.49]
SQUARE = [(0, 0), (0.1, 0), (0.1, 0.1), (0, 0.1)]
# These start a process or a server, are for subclasses to call or to implement, or give strategies that fail later.
NOT_TRIED = (
    *("robots.ArmServer", "planners.show", "robots.State", "robots.Guard", "planners.Planner", "robots.conformance"),
    "robots.ros.robot_description",
    # These need a loop that is running, and pass their argument on to a servo's own checks.
    *(f"planners.ServoLoop.{name}" for name in ("send", "update", "wait")),
    *(f"robots.Driver.{name}" for name in ("command", "hand_over", "limit_grip", "on_close", "lease", "supervise")),
    *(f"cspace.testing.{name}" for name in ("arms", "configurations", "free_configurations", "scenes", "spaces")),
)


@pytest.fixture(scope="module")
def it(planar_space, so101, wall):
    cube = wall.with_scene(wall.scene | {"cube": cspace.Box((0.025,) * 3, at=(0.22, 0.17, 0.0125))})
    start = [0, -1, 0.6, 1, 0, 0.6]
    pair = cspace.Space(robots.combine({"a": planar_space.robot, "b": robots.planar([0.3, 0.25], base=(0, -2, 0))}))
    jobs = {name: planners.plan(pair, A + A, B, joints=name) for name in "ab"}
    return SimpleNamespace(
        space=planar_space,
        arm=planar_space.robot,
        so101=so101,
        motion=planners.plan(planar_space, A, B),
        path=planners.rrt_connect(planar_space, A, B),
        cells=planar_space.rasterize(None, 0.5),
        roadmap=planners.Roadmap(planar_space, 20),
        goal=planners.PoseGoal(planar_space.robot.fk(B).position),
        box=cspace.Box((0.1, 0.1, 0.1), at=(0, -2, 0)),
        cube=cube,
        start=start,
        pair=pair,
        jobs=jobs,
        schedule=planners.coordinate(pair, jobs),
        pick=planners.plan_pick(cube, start, "cube", (0.22, 0.14, 0.0125)),
    )


def sim(robot, start=A):
    return SimDriver(robot, start=start, rate=50 if len(start) == 2 else 100)


class Feeling(SimDriver):
    def read(self):
        return dataclasses.replace(super().read(), wrench=np.zeros(6))


def stopped():
    flag = threading.Event()
    flag.set()
    return flag


def saved(thing, name):
    thing.save(name)
    return name


def calls(it):
    """For each public name, a function that gives a good call of it: what to call, its arguments, and keywords."""
    space, arm, motion, hand = it.space, it.arm, it.motion, it.so101.gripper.calibrated((0, 0), (100, 80))
    fast, ends = {"clock": SimulatedClock()}, (space, A, B)
    halted = fast | {"stop": stopped()}
    depth = sent("Image", height=1, width=1, encoding="16UC1", is_bigendian=0, step=2, data=np.ones(2, np.uint8))
    live, *running = simulation()
    rising = cspace.Moving(it.box, {0: (0, -2, 0), 1: (0, -2, 1)})
    pressing = halted | {"touch": "post"}
    shapes = {
        "Box": [(1, 1, 1)],
        "Capsule": [1, 1],
        "Compound": [[robots.Sphere(1)]],
        "Cylinder": [1, 1],
        "Sphere": [1],
        "Mesh": [np.eye(3), [(0, 1, 2)]],
        "PointCloud": [np.eye(3), 0.1],
        "Prism": [shapely.Polygon(SQUARE), 1],
    }
    plain = {
        **{f"robots.{name}": (getattr(robots, name), *given) for name, given in shapes.items()},
        **{f"robots.{name}.moved": (it.box.moved, (0, 0, 1)) for name in (*shapes, "Shape")},
        "robots.combine": (robots.combine, {"a": arm}),
        "robots.connect": (closed(robots.connect), "sim", arm),
        "robots.load": (robots.load, ROOT / "examples/scara.urdf"),
        "robots.planar": (robots.planar, [1, 1]),
        "robots.polygon_body": (robots.polygon_body, SQUARE, (0, 0, 1, 1)),
        "robots.ros.joint_state": (ros.joint_state, SimpleNamespace(name=["a"], position=[1])),
        "robots.ros.point_cloud": (ros.point_cloud, cloud_message(np.ones((2, 2, 3))), 0.01),
        "robots.ros.depth_image": (ros.depth_image, depth, camera_info(1, 1)),
        "robots.rail": (robots.rail, 1),
        "robots.FlightLog.load": (robots.FlightLog.load, next((DATA / "formats").glob("*.jsonl"))),
        "robots.Gripper.calibrated": (hand.calibrated, (0, 0), (100, 80)),
        "robots.Gripper.percent": (hand.percent, 1),
        "robots.Gripper.width_mm": (hand.width_mm, 1),
        "robots.Pose": (robots.Pose, (0, 0, 1)),
        "robots.Pose.from_matrix": (robots.Pose.from_matrix, np.eye(4)),
        "robots.Robot.fk": (arm.fk, A),
        "robots.Robot.jacobian": (arm.jacobian, A),
        "robots.Robot.inverse_dynamics": (it.so101.inverse_dynamics, it.start),
        "robots.PointCloud.from_depth": (robots.PointCloud.from_depth, np.ones((2, 2)), (1, 1, 1, 1), 0.1),
        "robots.PointCloud.without": (robots.PointCloud(np.eye(3), 0.1).without, it.box),
        "cspace.Moving": (cspace.Moving, it.box, (0, 0, 1)),
        **{f"cspace.Moving.{name}": (getattr(rising, name), 1) for name in ("after", "pose_at")},
        "cspace.Moving.moved": (rising.moved, (0, 0, 1)),
        "cspace.Space.after": (space.with_scene({"box": rising}).after, 1),
        "cspace.OccupancyGrid": (cspace.OccupancyGrid, (1, 1, 1), 0.5),
        "cspace.OccupancyGrid.moved": (it.box.moved, (0, 0, 1)),
        "cspace.OccupancyGrid.fused": (cspace.OccupancyGrid((1, 1, 1), 0.5).fused, np.ones((2, 2)), (1, 1, 1, 1)),
        "cspace.Space.distances": (space.distances, A),
        "planners.Twist": (planners.Twist, (0, 0, 1)),
        "planners.Servo.step": (planners.Servo(space, A, rate=50).step, B),
        "planners.Servo.filter": (planners.Servo(space, A, rate=50).filter, [B]),
        "planners.Servo.update": (planners.Servo(space, A, rate=50).update, space),
        "robots.Robot.with_tool": (arm.with_tool, it.box),
        "robots.Robot.mounted_on": (arm.mounted_on, arm),
        "robots.Robot.shapes_at": (arm.shapes_at, A),
        **{f"robots.Robot.read_{kind}": (getattr(live, f"read_{kind}"), *running) for kind in ("qpos", "ctrl")},
        **{f"robots.Robot.write_{kind}": (getattr(live, f"write_{kind}"), *running, A) for kind in ("qpos", "ctrl")},
        "cspace.Space.from_mujoco": (cspace.Space.from_mujoco, live, *running),
        "cspace.Scene.moved": (space.scene.moved, {"post": (1, 1, 0)}),
        "robots.Trajectory.from_samples": (robots.Trajectory.from_samples, ["a", "b"], [0, 1], [A, B]),
        "robots.Trajectory.at": (motion.at, 0.1),
        "robots.Trajectory.sample": (motion.sample, 10),
        "robots.Trajectory.scaled": (motion.scaled, 0.5),
        "robots.Trajectory.then": (motion.then, planners.plan(space, B, A)),
        "robots.Trajectory.braking": (motion.braking, 0.1, 2),
        "robots.Trajectory.save": (motion.save, "motion.csv"),
        "robots.Trajectory.load": (robots.Trajectory.load, saved(motion, "motion.json")),
        "robots.Trajectory.to_ros": (motion.to_ros, 100),
        "robots.Trajectory.plot": (motion.plot, arm),
        "cspace.c_obstacles": (cspace.c_obstacles, cspace.Space(robots.polygon_body(SQUARE, (0, 0, 1, 1)))),
        "cspace.JointPath": (cspace.JointPath, [A, B]),
        "cspace.Map.from_array": (cspace.Map.from_array, np.eye(2)),
        "cspace.Map.grown": (it.cells.grown, 1),
        "cspace.Map.with_obstacle": (it.cells.with_obstacle, "box", it.box),
        "cspace.Map.save": (it.cells.save, "map.npz"),
        "cspace.Map.load": (cspace.Map.load, saved(it.cells, "map.npz")),
        "cspace.Map.plot": (it.cells.plot, {"path": it.path}),
        "cspace.Scene": (cspace.Scene, {"box": it.box}),
        "cspace.Scene.from_mjcf": (cspace.Scene.from_mjcf, Path("scene.xml")),
        "cspace.Scene.without": (space.scene.without, "post"),
        "cspace.Space": (cspace.Space, arm),
        "cspace.Space.from_moveit": (cspace.Space.from_moveit, arm, Path("scene.yaml")),
        "cspace.Space.with_scene": (space.with_scene, {"box": it.box}),
        "cspace.Space.attach": (space.attach, "post", A),
        "cspace.Space.release": (space.attach("post", A).release, "post", A),
        "cspace.Space.without_robot": (space.without_robot, cspace.PointCloud(np.eye(3), 0.01), A),
        "cspace.Space.with_cone": (space.with_cone, (0, 0, 1), 1),
        "cspace.Space.with_constraint": (space.with_constraint, cspace.PoseRegion(z=0)),
        "cspace.LookAt": (cspace.LookAt, (1, 0, 0)),
        "cspace.KeepInside": (cspace.KeepInside, cspace.Sphere(1)),
        "cspace.Space.is_free": (space.is_free, A),
        "cspace.Space.is_motion_free": (space.is_motion_free, A, B),
        "cspace.Space.contacts": (space.contacts, A),
        "cspace.Space.clearance": (space.clearance, A),
        "cspace.Space.rasterize": (space.rasterize, ["joint1"], 1),
        "cspace.testing.assert_valid_path": (testing.assert_valid_path, space, it.path),
        "cspace.testing.assert_valid_trajectory": (testing.assert_valid_trajectory, space, motion),
        "planners.astar": (planners.astar, it.cells, A, B),
        "planners.coordinate": (planners.coordinate, it.pair, it.jobs),
        "planners.Schedule.progress": (it.schedule.progress, 0.1),
        "planners.Schedule.map_of": (it.schedule.map_of, "a", "b"),
        "planners.Schedule.save_interlocks": (it.schedule.save_interlocks, "interlocks.csv"),
        "planners.draw": (planners.draw, space, motion, "motion.svg"),
        "planners.follow": (planners.follow, space, [A, B]),
        "planners.follow_poses": (planners.follow_poses, space, A, [it.goal]),
        "planners.ik_all": (planners.ik_all, space, it.goal),
        "planners.ik_many": (planners.ik_many, space, [it.goal]),
        "planners.Line": (planners.Line, it.goal),
        "planners.Arc": (planners.Arc, (0, 0.4, 0), it.goal),
        "planners.AnyOrder": (as_step(planners.AnyOrder, space, A), [B]),
        "planners.Move": (as_step(planners.Move, space, A), B),
        "planners.ToolPath": (as_step(planners.ToolPath, space, A), [it.goal]),
        "planners.Wait": (as_step(planners.Wait, space, A), 1),
        "planners.Output": (as_step(planners.Output, space, A), "lamp", 1),
        "planners.EditScene": (as_step(planners.EditScene, space, A), {"box": it.box}),
        "planners.Pick": (as_step(planners.Pick, it.cube, it.start), "cube"),
        "planners.Place": (
            as_step(planners.Place, it.pick.spaces["transport"], it.pick.steps["lift"].end),
            "cube",
            (0.22, 0.14, 0.0125),
        ),
        "planners.plan_program": (planners.plan_program, space, A, [B]),
        "planners.ik": (planners.ik, space, it.goal),
        "planners.load_problem": (planners.load_problem, ROOT / "examples/scara.yaml"),
        "planners.plan": (planners.plan, *ends),
        "planners.plan_line": (planners.plan_line, space, A, it.goal),
        "planners.plan_pick": (planners.plan_pick, it.cube, it.start, "cube", (0.22, 0.14, 0.0125)),
        "planners.plan_through": (planners.plan_through, space, {"a": A, "b": B}),
        "planners.rrt": (planners.rrt, *ends),
        "planners.rrt_connect": (planners.rrt_connect, *ends),
        "planners.shorten": (planners.shorten, space, it.path),
        "planners.trapezoid": (planners.trapezoid, [A, B], 1, 1),
        "planners.verify": (planners.verify, space, motion),
        "planners.AStar": (used(planners.AStar, *ends), ["joint1", "joint2"], 0.5),
        "planners.AStar.__call__": (planners.AStar(None, 0.5), *ends),
        "planners.AllOf": (planners.AllOf, it.goal),
        "planners.Anytime": (used(planners.Anytime, *ends), 1),
        "planners.Anytime.__call__": (planners.Anytime(1), *ends),
        "planners.PoseGoal": (used_as_goal(arm), it.goal.position),
        "planners.Replanner": (planners.Replanner, space, motion),
        "planners.Replanner.update": (planners.Replanner(space, motion).update, space),
        "planners.Replanner.__call__": (planners.Replanner(space, motion), motion, 0.1),
        "planners.Roadmap": (planners.Roadmap, space, 10),
        "planners.Roadmap.save": (it.roadmap.save, "roadmap.npz"),
        "planners.Roadmap.load": (planners.Roadmap.load, saved(it.roadmap, "roadmap.npz")),
        "planners.Roadmap.__call__": (it.roadmap, *ends),
    }
    Path("scene.xml").write_text('<mujoco><worldbody><geom size="0.1"/></worldbody></mujoco>')
    Path("scene.yaml").write_text("world: {collision_objects: []}")
    return {name: lambda call=call: (call[0], call[1:], {}) for name, call in plain.items()} | {
        "robots.Gripper.values": lambda: (hand.values, (), {"percent": 50}),
        "cspace.PoseRegion": lambda: (cspace.PoseRegion, (), {"z": 0}),
        "robots.execute": lambda: (robots.execute, (motion, sim(arm)), fast),
        "robots.grip": lambda: (robots.grip, (sim(it.so101, it.start), 40), halted),
        "robots.Driver.reconnect": lambda: (sim(arm).reconnect, (), {}),
        "robots.Execution": lambda: (waited(robots.Execution), (motion, sim(arm)), fast),
        "robots.Execution.wait": lambda: (finished(robots.Execution(motion, sim(arm), **fast)).wait, (), {}),
        "planners.home": lambda: (planners.home, (space, sim(arm), B), fast),
        "planners.move_until_contact": lambda: (
            planners.move_until_contact,
            (space, Feeling(arm, start=A, rate=50), it.goal),
            pressing | {"force": 5, "tool_speed": 0.1},
        ),
        "planners.press": lambda: (planners.press, (space, Feeling(arm, start=A, rate=50), {"x": 5}), pressing),
        "planners.plan_many": lambda: (drained(planners.plan_many), ([ends],), {}),
        "planners.run_pick": lambda: (planners.run_pick, (it.pick, sim(it.so101, it.start)), halted),
        "planners.run_program": lambda: (planners.run_program, (planners.plan_program(space, A, [B]), sim(arm)), fast),
        "planners.best_base": lambda: (planners.best_base, (space, A, [B]), {"within": [(0, 0, 0)] * 2}),
        "planners.Servo": lambda: (planners.Servo, (space, A), {"rate": 50}),
        "planners.ServoLoop": lambda: (stopped_at_once(planners.ServoLoop), (space, sim(arm)), {}),
        "planners.guard_lerobot": lambda: (planners.guard_lerobot, (SimpleNamespace(send_action=print), space), {}),
        "planners.Teleoperation": lambda: (stopped_at_once(planners.Teleoperation), (sim(arm), sim(arm)), halted),
        "planners.Teleoperation.wait": lambda: (
            finished(planners.Teleoperation(sim(arm), sim(arm), **halted)).wait,
            (),
            {},
        ),
    }


def like(public, call):
    call.__signature__ = inspect.signature(public)
    return call


def used(kind, *request):
    return like(kind, lambda *arguments, **keywords: kind(*arguments, **keywords)(*request))


def as_step(kind, space, start):
    return like(kind, lambda *given, **keywords: planners.plan_program(space, start, [kind(*given, **keywords)]))


def used_as_goal(arm):
    return like(planners.PoseGoal, lambda *given, **keywords: planners.ik(arm, planners.PoseGoal(*given, **keywords)))


def closed(connect):
    return like(connect, lambda *arguments, **keywords: connect(*arguments, **keywords).close())


def drained(stream):
    return like(stream, lambda *arguments, **keywords: list(stream(*arguments, **keywords)))


def waited(begin):
    return like(begin, lambda *arguments, **keywords: begin(*arguments, **keywords).wait())


def finished(motion):
    motion.wait()
    return motion


def ended(motion):
    motion.stop()
    return motion


def stopped_at_once(begin):
    return like(begin, lambda *arguments, **keywords: ended(begin(*arguments, **keywords)).wait())


def with_arguments():
    lines = (
        line for line in public_lines() if "(" in line and not line.endswith("()") and " " not in line.partition("(")[0]
    )
    return [line.partition("(")[0] for line in lines if not line.startswith(NOT_TRIED)]


@pytest.fixture(scope="module")
def good_calls(it, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("calls"))
        yield calls(it)


@pytest.mark.parametrize("name", with_arguments())
def test_an_argument_of_the_wrong_kind_gives_one_of_our_errors(name, it, good_calls):
    wrong = [None, "text", 2.5, [], ["text"], {"text": 1}, np.ones((2, 2)), object(), planners.Anytime]
    wrong += [it.arm, it.space, it.motion, it.path, it.box, robots.Pose()]
    function, arguments, keywords = good_calls[name]()
    signature, raw = inspect.signature(function), []
    with warnings.catch_warnings(action="ignore"):
        function(*arguments, **keywords)
        for parameter in signature.parameters.values():
            for value in wrong if parameter.kind is not parameter.VAR_KEYWORD else ():
                function, arguments, keywords = good_calls[name]()
                call = signature.bind(*arguments, **keywords)
                call.arguments[parameter.name] = (value,) if parameter.kind is parameter.VAR_POSITIONAL else value
                try:
                    function(*call.args, **call.kwargs)
                except robots.MotionError:
                    pass
                except Exception as error:
                    raw.append(f"{parameter.name}={type(value).__name__}: {type(error).__name__}: {str(error)[:80]}")
    assert not raw, "\n".join(raw)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda it: planners.plan(it.space, A, B, planner="rrt"), "planner must be a function such as"),
        (lambda it: planners.plan(it.space, A, B, planner=planners.Anytime), "not the class Anytime itself"),
        (lambda it: planners.Roadmap(it.arm), "planning needs a cspace.Space, not a Robot"),
        (lambda it: it.motion.then(it.path), "other of Trajectory.then must be a Trajectory, not a JointPath"),
        (lambda it: it.motion.save(3), "must be some text or a path, not 3"),
        (lambda it: it.space.attach("post", A, link="tol"), "did you mean 'tool'"),
    ],
)
def test_the_error_names_the_right_kind(it, call, message):
    with pytest.raises(robots.MotionError, match=message):
        call(it)


def test_an_error_in_a_users_own_code_is_left_alone(it):
    with pytest.raises(KeyError):
        planners.plan(it.space, A, B, planner=lambda *_, **__: {}["oops"])
