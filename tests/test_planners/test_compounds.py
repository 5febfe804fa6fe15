"""An object of several shapes is checked, weighed, picked and saved as one."""

import pickle
from dataclasses import replace

import mujoco
import numpy as np
import pytest
import trimesh

import cspace
import planners
import robots
from cspace import Box, Capsule, Compound, Cylinder, Sphere
from planners.problems.problem import read_problem
from planners.problems.saving import Origin, save_problem
from robots import Pose
from robots.control.loop import SimulatedClock
from robots.dynamics.inertias import inertia_of
from robots.geometry.compound import parts_of
from tests.helpers import PANDA_READY, UR_HOME, as_shape, down

TABLE = {"table": Box((0.8, 1.6, 0.04), at=(0.6, 0, -0.02))}
BOTTLE = Compound([Cylinder(0.035, 0.15, at=(0, 0, 0.075)), Cylinder(0.015, 0.05, at=(0, 0, 0.175))])
HAMMER = Compound([Box((0.2, 0.02, 0.02), at=(0, 0, 0.01)), Box((0.03, 0.12, 0.04), at=(0.11, 0, 0.02))])
# Four walls 10 mm thick, with nothing at its middle.
CRATE = Compound(
    Box((0.16, 0.01, 0.05), at=Pose(rpy=(0, 0, turn * np.pi / 2)) @ Pose((0, 0.075, 0.025))) for turn in range(4)
)


def jumble():
    shapes = [Box((0.2, 0.05, 0.1)), Sphere(0.06), Cylinder(0.04, 0.2), Capsule(0.03, 0.2)]
    shapes += [as_shape(trimesh.creation.annulus(0.05, 0.1, 0.05)), cspace.Prism([(0, 0), (0.2, 0), (0, 0.1)], 0.1)]
    random = np.random.default_rng(0)
    placed = [shape.moved(Pose(random.uniform(-0.2, 0.2, 3), rotvec=random.normal(size=3))) for shape in shapes * 2]
    inner = Compound(placed[:3], at=Pose((0.1, 0, 0), rpy=(0.5, 0, 0)))
    return Compound([inner, *placed[3:]], at=Pose((0.5, 0.1, 0.4), rpy=(0.1, 0.2, 0.3)))


@pytest.mark.parametrize("held", [False, True])
def test_a_compound_blocks_just_what_its_shapes_do(ur5e, held):
    thing, wall = jumble(), {"wall": Box((0.1, 2, 2), at=(-0.9, 0, 0))} if held else {}
    parts = {f"part {index}": part for index, part in enumerate(parts_of(thing))}
    whole = cspace.Space(ur5e, wall | {"it": thing})
    apart = cspace.Space(ur5e, wall | parts, allow=[(a, b) for a in parts for b in parts if a < b and held])
    if held:
        near = ur5e.fk(UR_HOME) @ Pose((0, 0, 0.5))
        shift = near @ thing.at.inverse()
        whole = whole.with_scene(wall | {"it": thing.moved(near)}).attach("it", UR_HOME)
        apart = apart.with_scene(wall | {name: part.moved(shift @ part.at) for name, part in parts.items()})
        for name in parts:
            apart = apart.attach(name, UR_HOME)
    poses = np.random.default_rng(1).uniform(-3, 3, (300, 6))
    whole = pickle.loads(pickle.dumps(whole))
    np.testing.assert_allclose(whole.clearance(poses), apart.clearance(poses), atol=5e-4)
    free = whole.is_free(poses)
    assert 20 < free.sum() < 280
    assert (free == apart.is_free(poses)).all()
    assert (whole.is_motion_free(poses, poses + 0.3) == apart.is_motion_free(poses, poses + 0.3)).all()


def test_a_link_wholly_inside_one_of_its_meshes_is_not_free():
    ring = as_shape(trimesh.creation.annulus(1, 3, 2), at=(2, 0, 0))
    space = cspace.Space(robots.planar([0.3]), {"it": Compound([Sphere(0.1, at=(0, 3, 0)), ring])})
    assert not space.is_free([0])


def test_its_digest_names_each_shape_and_pose():
    ball, box = Sphere(0.1), Box((1, 2, 3))
    others = [ball], [ball, box], [ball.moved((0, 0, 1e-9)), box], [Sphere(0.2), box]
    assert len({ball, *map(Compound, others)}) == 5
    assert Compound([ball, box], at=(1, 0, 0)).content_digest == Compound((ball, box)).content_digest


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([], "one or more shapes"),
        (Sphere(1), "a list"),
        ({"a": Sphere(1)}, "a list"),
        ([cspace.PointCloud([(0, 0, 0)], 0.01)], "a name of its own"),
        ([cspace.OccupancyGrid((1, 1, 1), 0.5)], "a name of its own"),
    ],
)
def test_what_cannot_be_a_compound_is_refused(shapes, message):
    with pytest.raises(robots.ModelError, match=message):
        Compound(shapes)


def test_its_points_are_taken_out_of_a_cloud():
    cloud = cspace.PointCloud([(1, 0, 0.2), (1.035, 0, 0.1), (1.035, 0, 0.19)], 0.001)
    assert cloud.without(BOTTLE.moved((1, 0, 0))).points.tolist() == [[1.035, 0, 0.19]]


def test_its_mass_is_spread_as_mujoco_spreads_it():
    model = mujoco.MjModel.from_xml_string(
        """<mujoco><compiler angle="radian"/><worldbody><body><geom size=".05" pos=".2 0 .1"/>
        <geom type="box" size=".1 .02 .03" euler="0 0 .5"/>
        <geom type="cylinder" size=".03 .1" pos="0 .2 0" euler="1 0 0"/>
        </body></worldbody></mujoco>"""
    )
    rod = Cylinder(0.03, 0.2, at=Pose((0, 0.2, 0), rpy=(1, 0, 0)))
    thing = Compound([Sphere(0.05, at=(0.2, 0, 0.1)), Box((0.2, 0.04, 0.06), at=Pose(rpy=(0, 0, 0.5))), rod])
    inertia, axes = inertia_of([thing], model.body_mass[1]), Pose(xyzw=np.roll(model.body_iquat[1], -1)).rotation
    np.testing.assert_allclose(inertia.at.position, model.body_ipos[1], atol=1e-9)
    np.testing.assert_allclose(inertia.matrix, axes @ np.diag(model.body_inertia[1]) @ axes.T, atol=1e-7)


def picked(robot, start, thing, **options):
    space = cspace.Space(robot, TABLE | {"it": thing.moved(Pose((0.5, -0.2, 0), rpy=(0, 0, 0.4)))})
    job = planners.plan_pick(space, start, "it", (0.5, 0.2, 0), **options)
    assert all(planners.verify(job.spaces[step], leg) for step, leg in job.steps.items())
    return space, job.steps["grasp"].end


@pytest.mark.parametrize(("thing", "width"), [(BOTTLE, 0.03), (HAMMER, 0.02), (CRATE, 0.01)])
def test_the_jaws_close_on_what_is_between_them(panda, thing, width):
    space, q = picked(panda, PANDA_READY, thing)
    assert 2 * q[-1] == pytest.approx(width, abs=1e-3)
    assert len({one.link for one in space.distances(q, 1e-3) if one.other == "it"}) == 2


@pytest.mark.filterwarnings("ignore:a tracking tolerance")
def test_mujoco_carries_it_as_one_body(panda):
    space = cspace.Space(panda, TABLE | {"it": BOTTLE.moved((0.5, -0.2, 0))})
    job = planners.plan_pick(space, PANDA_READY, "it", (0.5, 0.2, 0))
    with robots.connect("mujoco", panda, scene=space.scene, start=PANDA_READY, loose=["it"]) as driver:
        assert planners.run_pick(job, driver, clock=SimulatedClock())
        np.testing.assert_allclose(driver.pose_of("it").position, (0.5, 0.2, 0), atol=0.01)


def test_a_given_grasp_closes_on_the_neck_and_not_on_the_width_of_the_bottle(panda):
    _, q = picked(panda, PANDA_READY, BOTTLE, grasps=[down(0.5, -0.2, 0.18)])
    assert 2 * q[-1] == pytest.approx(0.03, abs=1e-3)


@pytest.mark.parametrize("thing", [BOTTLE, HAMMER, CRATE])
def test_a_suction_cup_lands_on_a_surface(ur5e, thing):
    cup = ur5e.with_tool(Cylinder(0.004, 0.1, at=(0, 0, 0.05)), tcp=(0, 0, 0.1))
    space, q = picked(cup, UR_HOME, thing)
    assert not len(cspace.PointCloud([cup.fk(q).position], 0).without(space.scene["it"], within=5e-4).points)


def test_it_is_saved_in_a_problem_file_and_read_back(tmp_path):
    (tmp_path / "empty.yaml").write_text("version: 1\nrobot: ur5e\n")
    problem = read_problem(tmp_path / "empty.yaml", motion=False)
    edited = replace(problem, space=problem.space.with_scene({"it": jumble()}))
    save_problem(edited, Origin.of_file(problem, tmp_path / "empty.yaml"), tmp_path / "saved.yaml")
    space, poses = (
        read_problem(tmp_path / "saved.yaml", motion=False).space,
        np.random.default_rng(0).normal(size=(50, 6)),
    )
    assert [type(shape) for shape in space.scene["it"].shapes] == [type(shape) for shape in jumble().shapes]
    np.testing.assert_allclose(space.clearance(poses), edited.space.clearance(poses), atol=1e-4)
