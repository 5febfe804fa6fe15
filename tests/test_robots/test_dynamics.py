"""Inverse dynamics against pinocchio and MuJoCo, the bound on efforts against dense samples, and bad inertias."""

import warnings

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robots
from benchmarks.effort_oracle import EffortOracle
from benchmarks.oracle import example_robots
from robots.model.robot import dynamics_of, inertia_fault_of
from tests.helpers import BUNDLED, collision, joint, link, words, write_urdf
from tests.random_worlds import random_poses

BALL = collision('<sphere radius="0.02"/>', (0.3, 0, 0))


def inertial(mass, xyz=(0.3, 0, 0), moments=(1e-3, 1e-3, 1e-3), rpy=(0, 0, 0)):
    tensor = 'ixx="{}" iyy="{}" izz="{}" ixy="0" ixz="0" iyz="0"'.format(*moments)
    return (
        f'<inertial><origin xyz="{words(xyz)}" rpy="{words(rpy)}"/><mass value="{mass}"/><inertia {tensor}/></inertial>'
    )


def random_tree(random, folder):
    """Every kind of joint, on a tilted base."""
    elements = [link("link0", BALL)]
    for number in range(1, 7):
        kind = random.choice(["revolute", "continuous", "prismatic", "fixed"]) if number > 1 else "revolute"
        mimics = number > 1 and kind in ("revolute", "prismatic") and random.random() < 0.3
        extra = '<mimic joint="joint1" multiplier="-0.7" offset="0.1"/>' * int(mimics)
        axis, parent = random.normal(size=3), random.integers(max(number - 2, 0), number)
        place = random.uniform(-0.3, 0.3, 3), random.uniform(-3, 3, 3), axis / np.linalg.norm(axis)
        mass = inertial(random.uniform(0.1, 3), random.uniform(-0.1, 0.1, 3), random.uniform(5e-3, 1e-2, 3), place[1])
        elements += [
            link(f"link{number}", mass),
            joint(f"joint{number}", f"link{parent}", f"link{number}", kind, *place, (-2.5, 2.5), extra),
        ]
    urdf = write_urdf(folder, *elements)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robots.ModelWarning)
        return urdf, robots.load(urdf, base=robots.Pose((1, 2, 3), rpy=random.uniform(-3, 3, 3)))


def assert_agrees(robot, efforts, random):
    q = random_poses(random, robot, 20)
    qd, qdd = random.normal(size=(2, *q.shape)) * 3
    expected = [efforts(*state) for state in zip(q, qd, qdd, strict=True)]
    np.testing.assert_allclose(robot.inverse_dynamics(q, qd, qdd), expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(robot.inverse_dynamics(q[0]), efforts(q[0], 0 * q[0], 0 * q[0]), rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["so101", "panda", "fr3", "ur5e"])
def test_the_bundled_arms_agree_with_pinocchio(name):
    robot = robots.load(name)
    assert np.isfinite(robot.max_effort).all()
    assert_agrees(robot, EffortOracle(BUNDLED / name / f"{name}.urdf", robot).efforts, np.random.default_rng(0))


@given(st.integers(0, 10**6))
def test_random_trees_agree_with_pinocchio(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    urdf, robot = random_tree(random, tmp_path_factory.mktemp("tree"))
    assert_agrees(robot, EffortOracle(urdf, robot).efforts, random)


@pytest.mark.filterwarnings("ignore::robots.ModelWarning")
def test_an_mjcf_with_armature_agrees_with_mujoco(tmp_path):
    text = """<mujoco><option><flag contact="disable"/></option><worldbody><body pos="0 0 .3" euler="10 20 30">
        <joint name="a" axis="0 1 0" pos=".02 0 .01" range="-90 90" armature=".3" actuatorfrcrange="-40 40"/>
        <joint name="b" type="slide" axis="1 0 0" range="-.1 .2" ref=".05" armature="2"/>
        <geom type="capsule" size=".03" fromto="0 0 0 .3 0 0"/>
        <body pos=".4 0 0"><joint name="c" axis="0 1 1" range="-90 90" ref="20"/>
        <geom type="box" size=".05 .02 .01" pos=".1 0 0" euler="0 0 25"/></body></body></worldbody></mujoco>"""
    (path := tmp_path / "arm.xml").write_text(text)
    robot, model = robots.load(path, max_velocity=1), mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)

    def efforts(*state):
        data.qpos, data.qvel, data.qacc = state
        mujoco.mj_inverse(model, data)
        return data.qfrc_inverse.copy()

    assert_agrees(robot, efforts, np.random.default_rng(0))
    assert robot.max_effort.tolist() == [40, np.inf, np.inf]


def test_a_tools_mass_weighs_as_the_jacobian_says(ur5e):
    q, tool = np.array([0.3, -1, 1, -1, -1.5, 0.2]), ur5e.with_tool(robots.Sphere(0.03), mass=2)
    extra = tool.inverse_dynamics(q) - ur5e.inverse_dynamics(q)
    np.testing.assert_allclose(extra, ur5e.jacobian(q)[2] * 2 * 9.81, atol=1e-9)


@given(st.integers(0, 10**6))
def test_the_bound_on_efforts_covers_dense_samples_and_is_close(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    robot = random_tree(random, tmp_path_factory.mktemp("tree"))[1]
    span, powers = random.choice([0.01, 0.3, 1.5]), random.integers(3, 7)
    piece = random.normal(size=(powers, len(robot.joint_names)))
    t = np.linspace(0, span, 3000)
    states = (
        np.polynomial.polynomial.polyval(t, np.polynomial.polynomial.polyder(piece, order)).T for order in range(3)
    )
    dynamics, (q, qd, qdd) = dynamics_of(robot), states
    seen = np.abs([dynamics.efforts(q, qd, qdd), dynamics.efforts(q)]).max(axis=(0, 1))
    for precision in (0.0, 1e-3):
        bound = dynamics.peaks(np.array([0, span]), piece[None], precision).bound
        assert (seen <= bound * (1 + 1e-12)).all()
    assert (bound <= 1.01 * seen + 0.01).all()


@pytest.mark.parametrize(
    ("arm", "expected"),
    [
        ("", "there is no mass for 'arm'"),
        (inertial(1, moments=(1, 0.01, 0.01)), "which no real body has"),
        (inertial(1, moments=(-1, 1, 1)), "which no real body has"),
        (inertial(1, xyz=(300, 0, 0)), "the units are metres and kilograms"),
        (inertial(1, moments=(900, 900, 900)), "the units are metres and kilograms"),
    ],
)
def test_missing_or_absurd_inertias_are_named(tmp_path, arm, expected):
    robot = robots.load(write_urdf(tmp_path, link("base"), link("arm", BALL, arm), joint("turn", "base", "arm")))
    with pytest.raises((robots.ModelError, robots.ModelWarning), match=expected):
        robot.inverse_dynamics([0])
    assert (inertia_fault_of(robot).kind, inertia_fault_of(robot).link) == ("inertia", "arm")


@pytest.mark.filterwarnings("ignore::robots.ModelWarning")
@pytest.mark.parametrize("name", ["panda", "ur5_robot", "ur10_robot", "xarm7", "z1", "kinova", "so101", "baxter"])
def test_makers_inertias_are_believed(name):
    assert inertia_fault_of(robots.load(next(example_robots().rglob(f"{name}.urdf")))) is None


@pytest.mark.parametrize("rates", [[1, 2], np.nan, np.zeros((2, 6))])
def test_rates_of_the_wrong_shape_are_refused(ur5e, rates):
    with pytest.raises(robots.ModelError, match="qd must be"):
        ur5e.inverse_dynamics(np.zeros(6), rates)
