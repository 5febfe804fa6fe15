"""The robot of an MJCF file is what its actuators drive. All else stands still, is whole, and keeps the margin."""

import pickle

import mujoco
import numpy as np
import pytest

import cspace
import planners
import robots
from planners.problems.problem import read_problem
from robots.geometry.compound import parts_of
from tests.helpers import PANDA_READY

ARM = """<body name="base"><geom size=".02"/><body name="upper" pos="0 0 .1"><joint name="shoulder"/>
  <geom fromto="0 0 0 .3 0 0" type="capsule" size=".02"/><body name="fore" pos=".3 0 0"><joint name="elbow"/>
  <geom fromto="0 0 0 .25 0 0" type="capsule" size=".02"/><site name="tcp" pos=".27 0 0"/></body></body></body>"""
CABINET = """<body name="cabinet" pos=".75 0 .1"><geom type="box" size=".02 .02 .1"/>
  <body name="door" pos="-.15 0 0"><joint name="hinge" pos=".12 0 0" ref="10"/><geom type="box" size=".12 .01 .1"/>
  <body name="handle" pos="-.1 .03 0"><geom name="knob" size=".01"/></body></body></body>"""
SERVOS = '<actuator><position joint="shoulder"/><position joint="elbow"/></actuator>'
JOINTS = "shoulder", "elbow"


def cell(bodies=ARM + CABINET, rest=SERVOS):
    return f'<mujoco><default><joint range="-150 150"/></default><worldbody>{bodies}</worldbody>{rest}</mujoco>'


def load(text, **options):
    return robots.load(text, max_velocity=2, max_acceleration=5, **options)


def least_gap(text, motion, **values):
    """By MuJoCo, from the forearm to the cabinet, its door and the handle."""
    model = mujoco.MjModel.from_xml_string(text)
    data, gaps = mujoco.MjData(model), []
    fore, *others = (model.body(name).geomadr[0] for name in ("fore", "cabinet", "door", "handle"))
    for q in motion.sample(300)[1]:
        for name, value in (dict(zip(JOINTS, q, strict=True)) | values).items():
            data.joint(name).qpos = value
        mujoco.mj_kinematics(model, data)
        gaps += [mujoco.mj_geomDistance(model, data, fore, other, 1.0, None) for other in others]
    return min(gaps)


@pytest.mark.parametrize("with_scene", [True, False])
@pytest.mark.parametrize(
    ("text", "options", "hinge"),
    [
        (cell(), {}, np.radians(10)),
        (cell(), {"fixed": {"hinge": -0.1}}, -0.1),
        (cell(), {"joints": JOINTS}, np.radians(10)),
        (cell(rest=""), {"joints": JOINTS}, 0),
        (cell(rest=""), {"fixed": {"hinge": 0.3}}, 0.3),
        (cell(rest=SERVOS.replace("</a", '<motor joint="hinge"/></a')), {"joints": JOINTS}, 0),
        (cell(f'<body name="room">{ARM}{CABINET}</body>'), {}, np.radians(10)),
        (cell(f'<body name="bench"><geom size=".01"/>{ARM}{CABINET}</body>', ""), {"joints": JOINTS}, 0),
    ],
    ids=["actuators", "posed", "listed", "no actuators", "only fixed", "motor held", "one wrapper", "one bench"],
)
def test_furniture_stands_still_and_keeps_the_margin(text, options, hinge, with_scene):
    arm = pickle.loads(pickle.dumps(load(text, **options)))
    space = cspace.Space(arm, cspace.Scene.from_mjcf(text) if with_scene else None, margin=0.03)
    assert (arm.joint_names, set(space.scene), arm.tool) == (JOINTS, {"cabinet", "door"}, "tcp")
    motion = planners.plan(space, [1, 0], [-1, 0])
    gap = least_gap(text, motion, hinge=hinge)
    assert gap >= 0.03
    assert space.clearance(motion.sample(300)[1]).min() == pytest.approx(gap, abs=1e-3)


def test_furniture_stays_through_changes_of_scene_tool_and_base(tmp_path):
    arm = load(cell(), fixed={"hinge": 1})
    door = cspace.Space(arm).scene["door"]
    rail = robots.rail(1, max_velocity=1, max_acceleration=1)
    for other in (arm.with_tool(cspace.Sphere(0.01)), arm.mounted_on(rail), robots.combine({"a": arm, "b": rail})):
        assert cspace.Space(other).scene["door"] == door
    space = cspace.Space(load(cell(), fixed={"hinge": 1}, base=(0, 0, 1))).with_scene(cspace.Scene.from_mjcf(cell()))
    assert space.scene["door"] == door
    assert space.with_scene(space.scene | {"door": door.moved((2, 0, 0))}).scene["door"].at.position[0] == 2
    assert set(space.attach("door", [0, 0]).with_scene({}).scene) == {"cabinet"}
    (tmp_path / "cell.xml").write_text(cell())
    (tmp_path / "problem.yaml").write_text(
        "version: 1\nrobot: {source: cell.xml, max_velocity: 2, fixed: {hinge: 1}}\n"
    )
    assert read_problem(tmp_path / "problem.yaml", motion=False).space.scene["door"] == door


def test_furniture_that_is_taken_out_stays_out():
    scene = cspace.Scene.from_mjcf(cell())
    space = cspace.Space(load(cell()), scene.without("door"))
    assert set(space.with_scene(space.scene | {"ball": cspace.Sphere(0.1, at=(2, 0, 0))}).scene) == {"cabinet", "ball"}
    assert set(space.with_scene(space.scene | scene).scene) == {"cabinet", "door"}


def test_a_table_in_the_robots_wrapper_is_an_obstacle_that_goes_with_its_base():
    text = cell(f'<body name="room">{ARM}<body name="table" pos="1 0 0"><geom size=".1"/></body></body>')
    arm = load(text, base=(0, 2, 0))
    assert dict(cspace.Space(arm, cspace.Scene.from_mjcf(text)).scene) == {"table": cspace.Sphere(0.1, at=(1, 2, 0))}
    with pytest.raises(robots.ModelError, match=r"'table'.*cannot ride along"):
        arm.mounted_on(robots.rail(1))


def test_a_drawer_in_an_arms_base_is_furniture_but_a_grippers_idle_finger_is_not():
    def branch(name, kind):
        return f'<body name="{name}" pos="0 .1 0"><joint name="{name}" type="{kind}"/><geom size=".01"/></body>'

    arm = load(cell(ARM.replace('<body name="upper"', branch("drawer", "slide") + '<body name="upper"')))
    assert (arm.joint_names, list(cspace.Space(arm).scene)) == (JOINTS, ["drawer"])
    palm = f'<body name="palm"><geom size=".02"/>{branch("driven", "hinge")}{branch("idle", "hinge")}</body>'
    hand = load(cell(palm, '<actuator><motor joint="driven"/></actuator>'), gripper=(), tool="palm")
    assert hand.joint_names == ("driven", "idle")


def test_a_kitchen_with_no_robot_keeps_its_cabinets_for_another_arm(panda):
    scene = cspace.Scene.from_mjcf(cell(CABINET, "")) | {"ball": cspace.Sphere(0.1, at=(2, 0, 0))}
    assert set(cspace.Space(panda, scene).scene) == {"ball", "cabinet", "door"}
    assert set(cspace.Space(panda).with_scene(scene.without("door")).scene) == {"ball", "cabinet"}


@pytest.mark.parametrize(("rest", "joints"), [("", None), (SERVOS, [*JOINTS, "hinge"])])
def test_a_door_that_is_planned_for_is_no_obstacle_too(rest, joints):
    arm = load(cell(rest=rest), joints=joints, tool="tcp", gripper=())
    assert arm.joint_names == (*JOINTS, "hinge")
    assert not cspace.Space(arm, cspace.Scene.from_mjcf(cell(rest=rest))).scene


def test_furniture_may_be_what_a_robot_may_not():
    lamp = """<body name="lamp" pos="0 2 0"><joint type="ball" range="0 90"/><geom size=".1"/>
      <body name="shade"><joint type="slide" limited="false"/><geom size=".1"/></body></body>"""
    loop = '<equality><connect body1="shade" body2="world" anchor="0 0 0"/></equality>'
    assert set(cspace.Space(load(cell(ARM + lamp, SERVOS + loop))).scene) == {"lamp", "shade"}


def test_a_door_that_is_tied_to_a_posed_one_follows_it():
    flap = '<body name="flap" pos="0 2 0"><joint name="flap"/><geom size=".1" pos="1 0 0"/></body>'
    text = cell(
        ARM + CABINET + flap, SERVOS + '<equality><joint joint1="hinge" joint2="flap" polycoef="0 2"/></equality>'
    )
    scene = cspace.Space(load(text, fixed={"hinge": np.radians(70)})).scene
    np.testing.assert_allclose(scene["flap"].at.position, (np.sqrt(0.75), 2.5, 0))
    with pytest.raises(robots.ModelError, match="an equality holds"):
        load(text, fixed={"hinge": 1, "flap": 0})
    with pytest.raises(robots.ModelError, match=r"fixed\['hinge'\] is 9.0, outside"):
        load(text, fixed={"hinge": 9})


TARGET = '<body name="target" mocap="true"><site name="goal"/></body>'


@pytest.mark.parametrize(
    "drive",
    [
        '<tendon><fixed name="t"><joint joint="shoulder" coef="1"/><joint joint="elbow" coef="1"/></fixed></tendon>'
        '<actuator><motor tendon="t"/></actuator>',
        '<tendon><spatial name="t"><site site="goal"/><site site="tcp"/></spatial></tendon>'
        '<actuator><motor tendon="t"/></actuator>',
        '<actuator><position site="tcp" refsite="goal" ctrlrange="-.1 .1"/></actuator>',
        '<equality><weld body1="target" body2="fore"/></equality>',
    ],
    ids=["fixed tendon", "spatial tendon", "site", "mocap"],
)
def test_each_way_of_driving_an_arm_counts(drive):
    arm = load(cell(ARM + CABINET + TARGET, drive))
    assert (arm.joint_names, arm.upper.tolist()) == (JOINTS, [np.radians(150)] * 2)
    assert planners.plan(cspace.Space(arm), [1, 0], [-1, 0]).proof


def test_a_joint_of_the_robot_that_has_no_actuator_does_not_move_out_of_the_way():
    flag = '<body name="flag" pos=".1 0 .2"><joint name="swivel"/><geom size=".02" pos=".1 0 0"/></body><site'
    arm = load(cell(ARM.replace("<site", flag)), tool="tcp")
    space = cspace.Space(arm, {"post": cspace.Sphere(0.03, at=(0.5, 0, 0.3))})
    assert not planners.plan(space, [1, 0, 0], [-1, 0, 0]).sample(100)[1][:, 2].any()


def test_a_second_arm_is_the_robots_and_is_checked_whatever_the_masks_say():
    other = ARM.replace('name="', 'name="b_').replace('"b_base"', '"b_base" pos="0 .5 0"')
    servos = SERVOS + SERVOS.replace('joint="', 'joint="b_') + '<default><geom conaffinity="0"/></default>'
    both = cspace.Space(load(cell(ARM + other, servos)))
    assert (len(both.robot.joint_names), bool(both.scene), both.is_free([1.4, 0, 0, 0])) == (4, False, False)
    alone = cspace.Space(load(cell(ARM + other, servos), joints=JOINTS))
    assert alone.contacts([1.4, 0]) == [cspace.Contact("fore", "b_upper", 0.0)]


BOTTLE = """<geom name="table" type="box" size=".4 .8 .02" pos=".6 0 -.02"/>
  <geom name="wall" type="box" size=".25 .01 .15" pos=".5 0 .15"/>
  <body name="bottle" pos=".5 -.25 0">{joint}
  <geom name="neck" type="cylinder" size=".015 .025" pos="0 0 .175"/>{rest}</body>"""
BELLY = '<geom type="cylinder" size=".035 .075" pos="0 0 .075"/>'


@pytest.mark.parametrize(
    ("joint", "rest"), [("<freejoint/>", BELLY), ("", BELLY), ("<freejoint/>", f"<body>{BELLY}</body>")]
)
def test_a_body_of_several_geoms_is_carried_whole(panda, joint, rest):
    scene = cspace.Scene.from_mjcf(cell(BOTTLE.format(joint=joint, rest=rest), ""))
    belly = cspace.Cylinder(0.035, 0.15, at=(0.5, -0.25, 0.075))
    assert set(scene) == {"table", "wall", "bottle"}
    assert parts_of(scene["bottle"])[1] == belly
    job = planners.plan_pick(cspace.Space(panda, scene), PANDA_READY, "bottle", to=(0.5, 0.25, 0))
    real = cspace.Space(panda, {"wall": scene["wall"], "belly": belly}).attach("belly", job.steps["grasp"].end)
    assert real.clearance(job.steps["transport"].sample(200)[1], to="wall").min() >= 0.005
