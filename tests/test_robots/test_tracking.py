"""An arm that leaves the margin of its path is braked, and one that only lags is not."""

import dataclasses
import itertools
import pickle

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.cli.main import main
from robots.control.loop import SimulatedClock
from robots.control.tracking.commanded_path import CommandedPath
from robots.drivers.sim import SimDriver
from robots.geometry.shapes import Mesh
from tests.helpers import UR_HOME

TURNED = np.add(UR_HOME, (2, 0, 0, 0, 0, 0))
SO101_START = np.array([0, 0.5, -0.6, 0.2, 0, 0.5])


class Off(SimDriver):
    """Its readings are off by `error(q)`."""

    def __init__(self, robot, start, error, **options):
        super().__init__(robot, start=start, **options)
        self.error, self.tracking_tolerance, self.sent = error, 0.05, []

    def read(self):
        state = super().read()
        return dataclasses.replace(state, q=state.q + self.error(state.q))

    def command(self, q):
        self.sent.append(q)
        super().command(q)


def sagging(robot, angle):
    """The shoulder sinks as the base turns. A hundredth of a radian is about 6 mm at the wrist."""
    return Off(robot, UR_HOME, lambda q: np.eye(6)[1] * angle * min(q[0], 1))


def play(motion, driver, **options):
    return robots.execute(motion, driver, clock=SimulatedClock(), **options)


def furthest_vertex(robot, a, b):
    meshes = [(link, shape) for link, shapes in robot.links.items() for shape in shapes if isinstance(shape, Mesh)]
    moves = (robot.fk(a, link) @ m.at @ m.vertices - robot.fk(b, link) @ m.at @ m.vertices for link, m in meshes)
    return max(np.linalg.norm(move, axis=1).max() for move in moves)


@pytest.mark.parametrize("name", ["so101", "panda", "ur5e"])
def test_the_distance_is_never_less_than_that_of_the_meshes_and_seldom_much_more(name):
    robot, random, ratios = robots.load(name).mounted_on(robots.rail(2.0)), np.random.default_rng(0), []
    for q in random.uniform(robot.lower, robot.upper, (10, len(robot.lower))):
        way, error = random.normal(size=(2, len(q))) * (np.arange(len(q)) < 6)
        path = CommandedPath(robot, q, 30)
        for step in np.linspace(0, 0.5, 51):
            path.extend(q + step * way)
        reading = q + 0.35 * way + 0.005 * error
        exact = min(furthest_vertex(robot, q + step * way, reading) for step in np.linspace(0.33, 0.37, 81))
        ratios.append(path.stray(reading, 0.0)[1] / exact)
        assert path.stray(reading, 0.9 * exact) and not path.stray(q + 0.345 * way, 1e-9)
    assert min(ratios) > 0.95 and np.median(ratios) < 1.2


@pytest.mark.parametrize("form", ["planned", "file", "pickled", "joined", "guarded", "loose tolerance"])
def test_an_arm_that_leaves_the_margin_brakes_along_its_path(ur5e, form, tmp_path):
    space = cspace.Space(ur5e)
    motion = planners.plan(space, UR_HOME, TURNED)
    motion.save(tmp_path / "motion.json")
    motion = {
        "file": robots.Trajectory.load(tmp_path / "motion.json"),
        "pickled": pickle.loads(pickle.dumps(motion)),
        "joined": motion.then(planners.plan(space, TURNED, UR_HOME)).scaled(0.9),
    }.get(form, motion)
    options = {"guarded": {"guard": planners.Replanner(space, motion)}, "loose tolerance": {"tracking_tolerance": 1}}
    driver = sagging(ur5e, 0.018)
    with pytest.raises(robots.DriverError, match=r"mm from the proven path, past the margin of 5 mm") as fault:
        play(motion, driver, log=tmp_path / "log", **options.get(form, {}))
    assert (fault.value.kind, fault.value.limit, fault.value.link in ur5e.links) == ("tracking", 0.005, True)
    sent = np.array([*driver.sent, driver.sent[-1]])
    assert sent[-1, 0] < 1.5 and np.allclose(sent[:, 1:], UR_HOME[1:])
    assert np.abs(np.diff(sent[:, 0], 2)).max() * driver.rate**2 <= ur5e.max_acceleration[0] * 1.001
    assert "proven path" in robots.FlightLog.load(tmp_path / "log").ending


@pytest.mark.parametrize(
    ("settings", "sag"),
    [
        ({}, 0.006),
        ({"margin": 0.02}, 0.018),
        ({"margin": 0}, 0.04),
        ({"margins": {("wrist_3_link", "ball"): 0.001}}, 0.006),
    ],
)
def test_an_arm_within_the_spaces_own_margin_completes(ur5e, settings, sag, tmp_path):
    space = cspace.Space(ur5e, {"ball": cspace.Sphere(0.05, at=(0, 0, -0.5))}, **settings)
    planners.plan(space, UR_HOME, TURNED).save(tmp_path / "motion.json")
    motion = robots.Trajectory.load(tmp_path / "motion.json")
    assert play(motion, sagging(ur5e, sag)).completed
    with pytest.raises(robots.DriverError) as fault:
        play(motion, sagging(ur5e, 2.5 * sag))
    assert (fault.value.kind, fault.value.limit) == ("tracking", space.margin or 0.05)


def test_a_relief_does_not_lower_the_margin(ur5e):
    below = ur5e.fk(UR_HOME).position - (0, 0, 0.012)
    motion = planners.plan(cspace.Space(ur5e, {"bead": cspace.Sphere(0.01, at=below)}), UR_HOME, TURNED)
    assert motion.proof.reliefs[0].margin < 0.002
    assert play(motion, Off(ur5e, UR_HOME, lambda q: np.eye(6)[1] * -0.006)).completed


@pytest.mark.parametrize("rate", [100, 1000])
def test_lag_along_the_path_does_not_count(ur5e, rate):
    motion = planners.plan(cspace.Space(ur5e), UR_HOME, np.add(UR_HOME, (1, -0.3, 0.3, 0, 0, 1)))
    driver = SimDriver(ur5e, start=UR_HOME, lag=0.25, rate=rate)
    report = play(motion, driver, tracking_tolerance=1)
    assert report.completed and np.abs(report.commanded - report.measured).max() > 0.2


def test_a_start_outside_the_margin_is_refused(ur5e):
    driver = SimDriver(ur5e, start=np.add(UR_HOME, (0, 0.015, 0, 0, 0, 0)))
    with pytest.raises(robots.DriverError, match=r"mm from the trajectory's start.*plan from") as fault:
        play(planners.plan(cspace.Space(ur5e), UR_HOME, TURNED), driver)
    assert fault.value.kind == "refused" and driver.read().q[0] == 0


def test_either_arm_of_a_cell_is_watched(ur5e):
    cell = robots.combine({"left": ur5e, "right": robots.load("ur5e", base=(3, 0, 0))})
    motion = planners.plan(cspace.Space(cell), [*UR_HOME, *UR_HOME], [*TURNED, *TURNED])
    with pytest.raises(robots.DriverError, match=r"'right/.*proven path"):
        play(motion, {"left": sagging(ur5e, 0), "right": sagging(ur5e, 0.018)}, robot=cell)


def test_a_command_brakes_too(tmp_path, capsys, no_waiting):
    """Lag cuts the corners of a path that bends."""
    (tmp_path / "job.yaml").write_text(
        "robot: ur5e\nstart: [-0.7, -1, 1.4, -1.97, -1.57, 0]\ngoal: [0.7, -1, 1.4, -1.97, -1.57, 0]\n"
        "scene: {wall: {box: [0.4, 0.02, 0.45], at: [0.7, 0, 0.225]}}"
    )
    words = ["run", str(tmp_path / "job.yaml"), "--driver", "sim", "--set", "lag=0.1", "--tracking-tolerance", "1"]
    assert main(words) == 1 and "past the margin of 5 mm" in capsys.readouterr().err
    assert main([*words, "--speed", "0.2"]) == 0


def test_an_so101_keeps_its_default_margin_with_a_degree_off_in_each_joint(so101):
    motion = planners.plan(cspace.Space(so101), SO101_START, {"shoulder_pan": 0.3, "wrist_roll": 1})
    for signs in itertools.product((-1, 1), repeat=4):
        assert play(motion, Off(so101, SO101_START, lambda _, s=signs: np.radians([*s, 1, 0]))).completed


def test_the_so101s_default_margin_goes_wherever_it_does(so101, ur5e):
    on_a_rail, with_a_pen = so101.mounted_on(robots.rail(1.0)), so101.with_tool(robots.Sphere(0.01))
    cell = robots.combine({"small": so101, "large": robots.load("ur5e", base=(3, 0, 0))})
    for robot in (so101, on_a_rail, with_a_pen, cell, pickle.loads(pickle.dumps(so101))):
        space = cspace.Space(robot).with_scene({"ball": cspace.Sphere(0.01, at=(0, 0, -0.3))})
        assert (pickle.loads(pickle.dumps(space)).margin, space.self_margin) == (0.02, 0.005)
    assert (cspace.Space(ur5e).margin, cspace.Space(so101, margin=0.005).margin) == (0.005, 0.005)


def test_an_so101_on_its_table_is_free_unless_a_margin_is_given_that_its_shoulder_cannot_keep(so101):
    table = {"table": cspace.Box((1, 1, 0.04), at=(0, 0, -0.02))}
    assert cspace.Space(so101, table).is_free(np.zeros(6))
    for settings in ({"margin": 0.02}, {"margins": {"table": 0.02}}):
        assert not cspace.Space(so101, table, **settings).is_free(np.zeros(6))


@pytest.mark.parametrize("name", ["panda", "ur5e"])
def test_mujoco_keeps_a_fifth_of_the_margin_at_full_speed(name):
    robot = robots.load(name).with_tool(robots.Cylinder(0.02, 0.2, at=(0, 0, 0.1)), mass=2)
    space = cspace.Space(robot, margin=0.001)
    poses = np.random.default_rng(0).uniform(robot.lower.clip(-2), robot.upper.clip(None, 2), (40, len(robot.lower)))
    start, *others = poses[space.is_free(poses)][:3]
    motion = planners.plan_through(space, [start, *others], blend=0.3, torque=False)
    with robots.connect("mujoco", robot, start=start, ignore_pairs=space.ignored_pairs) as driver:
        assert play(motion, driver).completed
