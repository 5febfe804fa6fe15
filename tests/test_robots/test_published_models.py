"""What is usual in published robot files: closed linkages, floating bases, endless slides, humanoids, stray xacro."""

import pickle

import mujoco
import numpy as np
import pytest

import cspace
import planners
import robots

ARM = """<body name="upper" pos="0 0 .1"><joint name="shoulder" range="-2 2"/><geom fromto="0 0 0 .3 0 0"/>
  <body name="fore" pos=".3 0 0"><joint name="elbow" range="-2 2"/><geom fromto="0 0 0 .2 0 0"/>{}</body></body>"""
MOTORS = '<motor joint="shoulder"/><motor joint="elbow"/>'
LOOP = '<equality><connect body1="rocker" body2="pad" anchor=".05 0 0"/></equality>'
DRIVEN = f'<actuator>{MOTORS}<position joint="finger_drive" kp="5" kv=".1"/></actuator>'


def model_of(hand="", rest="", mount="", world=""):
    return f"""<mujoco><compiler angle="radian"/><option gravity="0 0 0" integrator="implicitfast"/>
    <default><geom type="capsule" size=".02"/><equality solref=".005 1" solimp=".9999 .9999"/></default><worldbody>
    {world}<body name="base" pos="0 0 .7">{mount}<geom type="sphere"/>{ARM.format(hand)}</body>
    </worldbody>{rest}</mujoco>"""


def four_bar(crank=0.05, rocker='range="-2 2"', coupler=""):
    """A parallelogram, if the crank is as long as the rocker. A `coupler` joint gives it play."""
    return f"""<body name="crank" pos="{0.3 - crank} .03 0"><joint name="finger_drive" range="0 .8" armature=".001"/>
      <geom size=".004" fromto="0 0 0 {crank} 0 0"/>{coupler and f'<body pos=".02 0 0">{coupler}<geom type="sphere"/>'}
      <body name="pad" pos="{crank - 0.02 * bool(coupler)} 0 0"><joint name="finger_pad" armature=".001" damping=".01"/>
      <geom type="box" size=".02 .01 .004" pos=".01 -.01 0"/></body>{coupler and "</body>"}</body>
    <body name="rocker" pos=".25 -.01 0"><joint name="finger_rocker" armature=".001" damping=".01" {rocker}/>
      <geom size=".004" fromto="0 0 0 .05 0 0"/></body>"""


def load(text, **options):
    return robots.load(text, max_velocity=1, max_acceleration=2, **options)


def settled(text, drive):
    """MuJoCo's own simulation of the linkage, with its servo brought slowly to a value."""
    model = mujoco.MjModel.from_xml_string(text)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    data = mujoco.MjData(model)
    for share in (0.25, 0.5, 0.75, 1, 1, 1, 1):
        data.ctrl[2] = share * drive
        mujoco.mj_step(model, data, 300)
    mujoco.mj_forward(model, data)
    return data


STOP = '<joint name="finger_stop" range="-1 0" armature=".001" solreflimit=".005 1" solimplimit=".9999 .9999"/>'
SPRUNG = 'range="-2 2" stiffness=".01" springref="2.6"'
BOWED = '<equality><joint joint1="finger_pad" joint2="finger_drive" polycoef="0 -1 .3"/>'
BOWED += '<joint joint1="finger_rocker" joint2="finger_drive"/></equality>'


@pytest.mark.parametrize(
    ("hand", "loop", "most"),
    [
        (four_bar(), LOOP, 0),
        (four_bar(0.04), LOOP, 0.001),
        (four_bar(rocker=SPRUNG, coupler=STOP), LOOP, 0),
        (four_bar(), BOWED, 0.002),
    ],
    ids=["parallelogram", "four-bar", "adaptive", "polynomial"],
)
def test_a_linkage_is_one_joint_whose_shapes_hold_the_simulated_ones(hand, loop, most):
    text = model_of(hand, loop + DRIVEN)
    robot = load(text, gripper={"finger_drive": (0, 0.8)})
    assert robot.joint_names == ("shoulder", "elbow", "finger_drive")
    (pad,), half, strays = robot.links["pad"], np.array([0.02, 0.01, 0.004]), []
    growth = pad.size / 2 - half
    for drive in (0.02, 0.2, 0.4, 0.6, 0.78):
        data = settled(text, drive)
        q = [data.joint(name).qpos[0] for name in robot.joint_names]
        corners = (np.array(list(np.ndindex(2, 2, 2))) * 2 - 1) * half
        true = data.body("pad").xpos + (pad.at @ corners) @ data.body("pad").xmat.reshape(3, 3).T
        strays.append(np.linalg.norm(robot.fk(q, "pad") @ pad.at @ corners - true, axis=1).max())
    assert max(strays) - 2e-5 <= growth.min() <= growth.max() <= most
    assert max(strays) >= most / 10


def test_a_held_linkage_is_solved_exactly():
    text = model_of(four_bar(0.04), LOOP + DRIVEN)
    data = settled(text, 0.5)
    robot = load(text, fixed={"finger_drive": data.joint("finger_drive").qpos[0]})
    assert robot.links["pad"][0].size.tolist() == [0.04, 0.02, 0.008]
    np.testing.assert_allclose(robot.fk(data.qpos[:2], "rocker").rotation.ravel(), data.body("rocker").xmat, atol=1e-4)


@pytest.mark.parametrize(
    "fixed", [{}, {"finger_drive": 0.3}, {"finger_drive": 0.3, "finger_pad": -0.3, "finger_rocker": 0.3}]
)
def test_a_linkage_with_no_motor_can_be_held(fixed):
    robot = load(model_of(four_bar(), LOOP), joints=["shoulder", "elbow"], fixed=fixed, gripper=())
    np.testing.assert_allclose(robot.fk([0, 0], "rocker").rotvec, (0, 0, 0.3 * bool(fixed)), atol=1e-6)


def test_a_linkage_is_led_by_its_motor_or_by_the_joint_that_is_listed():
    text = model_of(four_bar(), LOOP + DRIVEN)
    robot = load(text, joints=["elbow", "finger_rocker"], gripper=())
    np.testing.assert_allclose(robot.fk([0, 0.3], "crank").rotvec, (0, 0, 0.3), atol=1e-6)
    with pytest.raises(robots.ModelError, match="'finger_rocker', which mimics 'finger_drive'"):
        load(text, joints=["finger_rocker", "finger_drive"])


def test_a_followers_stop_ends_the_stroke():
    robot = load(model_of(four_bar(rocker='range="0 .5"'), LOOP + DRIVEN), gripper=())
    assert (robot.lower[2], robot.upper[2]) == (0, pytest.approx(0.5, abs=1e-4))


@pytest.mark.parametrize(
    ("hand", "motor", "fixed", "message", "remedy"),
    [
        (four_bar(), "", {"finger_drive": 0.3, "finger_rocker": 0}, "mm open", {"finger_drive": 0.3}),
        (four_bar(coupler=STOP), "", {}, "loose.*hold 1 of them", {"finger_stop": 0}),
        (four_bar(coupler=STOP), '<motor joint="finger_stop"/>', {}, "follows only one", {"finger_stop": 0}),
        (
            four_bar(0.04).replace('-.01 0"/>', '-.01 0"/><body><joint range="0 1"/><geom type="sphere"/></body>', 1),
            "",
            {},
            "not linear enough.*limit is 0.1 mm",
            {"finger_drive": 0.3},
        ),
    ],
    ids=["open", "loose", "two motors", "carries a joint"],
)
def test_a_linkage_that_is_refused_gets_a_way_out(hand, motor, fixed, message, remedy):
    text = model_of(hand, LOOP + DRIVEN.replace("</actuator>", f"{motor}</actuator>"))
    with pytest.raises(robots.ModelError, match=message):
        load(text, fixed=fixed, gripper=())
    assert load(text, fixed=remedy, gripper=()).joint_names


@pytest.mark.parametrize("rest", ["", f"<actuator>{MOTORS}</actuator>", '<equality><weld body1="base"/></equality>'])
def test_a_floating_base_stands_as_drawn_or_at_base(rest):
    text = model_of(mount="<freejoint/>", rest=rest, world='<geom name="floor" type="plane" size="1 1 1"/>')
    np.testing.assert_allclose(load(text).fk([0, 0], "fore").position, (0.3, 0, 0.8))
    robot = load(text, base=(1, 0, 0.5))
    np.testing.assert_allclose(robot.fk([0, 0], "fore").position, (1.3, 0, 0.6))
    space = cspace.Space(robot, cspace.Scene.from_mjcf(text))
    assert list(space.scene) == ["floor"]
    assert planners.plan(space, [0, 0], [1, 1]).proof


def test_a_second_floating_robot_is_an_obstacle():
    other = '<body name="other" pos="1 0 0"><freejoint/><geom type="sphere"/><body><joint name="j"/>'
    other += '<geom name="limb" type="sphere"/></body></body>'
    text = model_of(mount="<freejoint/>", world=other, rest=f'<actuator>{MOTORS}<motor joint="j"/></actuator>')
    assert list(cspace.Space(load(text, joints=["shoulder", "elbow"])).scene) == ["other"]


def test_a_slide_with_no_range_is_held():
    text = model_of(mount='<joint name="x" type="slide" axis="1 0 0"/>')
    with pytest.warns(robots.ModelWarning, match="'x' have no limits, so are held"):
        assert load(text).fixed == {"x": 0}
    with pytest.raises(robots.ModelError, match='range="LOWER UPPER"'):
        load(text, joints=["x", "elbow"])
    robot = pickle.loads(pickle.dumps(load(text, fixed={"x": 2})))
    np.testing.assert_allclose(robot.fk([0, 0], "fore").position, (2.3, 0, 0.8))
    assert planners.plan(cspace.Space(robot), [0, 0], [1, 1]).proof


def test_a_ball_joint_is_held_as_drawn_if_it_is_not_listed():
    robot = load(model_of(mount='<joint type="ball" pos=".1 0 0"/>'), joints=["shoulder", "elbow"])
    np.testing.assert_allclose(robot.fk([0, 0], "fore").position, (0.3, 0, 0.8))


def test_a_jaw_that_is_only_a_pad_is_found():
    hand = """<body name="still"><geom type="box" size=".005 .005 .005" pos=".28 -.006 0"/></body>
    <body name="b5"><joint name="j5" pos=".23 .01 0" range="0 1.5"/>
    <inertial pos="0 0 0" mass=".1" diaginertia="1 1 1"/>
    <body name="moving"><geom type="box" size=".005 .005 .005" pos=".28 .006 0"/></body></body>"""
    with pytest.warns(robots.ModelWarning, match="'j5' are guessed to move fingers"):
        gripper = load(model_of(hand)).gripper
    assert (gripper.joints, gripper.shut) == (("j5",), (0,))


@pytest.mark.filterwarnings("ignore:.*may move fingers")
@pytest.mark.parametrize("spelling", ["{side}_{part}_joint", "{part}_{side}", "{Letter}{Part}"])
@pytest.mark.parametrize("digits", [(), ("one", "two", "three")])
def test_a_humanoids_groups_say_arm_and_leg(spelling, digits):
    def limb(side, parts, y, z, ends=()):
        def body(part, at):
            name = spelling.format(side=side, part=part, Letter=side[0].upper(), Part=part.title())
            return f'<body name="{name}_link" pos="{at}"><joint name="{name}" range="-90 90"/><geom size=".01"/>'

        bodies = "".join(body(part, "0 0 -.1" if index else f"0 {y} {z}") for index, part in enumerate(parts))
        hand = "".join(f"{body(end, f'{index * 0.03} 0 -.05')}</body>" for index, end in enumerate(ends))
        return bodies + hand + "</body>" * len(parts)

    sides = ("left", 0.2), ("right", -0.2)
    legs = "".join(limb(side, ("hip", "thigh", "knee", "ankle", "toe"), y, -0.1) for side, y in sides)
    arms = "".join(limb(side, ("shoulder", "elbow"), 2 * y, 0.3, digits) for side, y in sides)
    robot = load(f'<mujoco><worldbody><body><freejoint/><geom size=".05"/>{legs}{arms}</body></worldbody></mujoco>')
    sizes = {"left_arm": 2 + len(digits), "right_arm": 2 + len(digits), "left_leg": 5, "right_leg": 5}
    assert {name: len(joints) for name, joints in robot.groups.items()} == sizes
    assert "elbow" in robot.tool.lower()


URDF = """<robot name="arm" xmlns:xacro="http://www.ros.org/wiki/xacro">{}<link name="base"/><link name="upper"/>
<joint name="shoulder" type="continuous"><parent link="base"/><child link="upper"/></joint></robot>"""
MACRO = '<xacro:macro name="post" params="n"><link name="${n}"/></xacro:macro>'


@pytest.mark.parametrize("unused", ['<xacro:property name="a" value="${pi}"/>', '<xacro:arg name="a"/>', MACRO])
def test_an_unused_xacro_definition_is_ignored(unused):
    assert list(load(URDF.format(unused)).links) == ["base", "upper"]


@pytest.mark.parametrize(
    "used", [MACRO + '<xacro:post n="a"/>', MACRO + '<post n="a"/>', '<xacro:include filename="a"/>']
)
def test_xacro_that_may_make_something_is_not_ignored(used):
    with pytest.raises(robots.ModelError, match="still holds xacro"):
        load(URDF.format(used))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ('<xacro:include filename="$(find paint_shop)/colours.xacro"/>', "cannot find package 'paint_shop'"),
        ('<xacro:include filename="colours.xacro"/>', "No such file"),
        ('<link name="$(arg side)"/>', "xacro_args"),
        ('<link name="${side}"/>', "'side' is not defined"),
    ],
)
def test_an_error_from_xacro_is_said_once(tmp_path, fault, cause):
    (tmp_path / "arm.xacro").write_text(URDF.format(fault))
    with pytest.raises(robots.ModelError) as caught:
        load(tmp_path / "arm.xacro")
    message = str(caught.value)
    assert (message.count(cause), "<class" in message, "xacro_args" in message) == (1, False, "$(arg" in fault)
