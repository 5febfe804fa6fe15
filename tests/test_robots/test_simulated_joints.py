"""Joint values to and from a simulation's qpos and ctrl, held against where MuJoCo's servos take the joints."""

import mujoco
import numpy as np
import pytest

import robots

MODEL = """
<mujoco><compiler angle="radian"/><option gravity="0 0 0" integrator="implicitfast"><flag contact="disable"/></option>
  <default><geom type="capsule" size="0.02" fromto="0 0 0 0.1 0 0"/>
    <joint range="-2 2" damping="3" armature="0.1"/></default>
  <worldbody>
    <body name="loose"><freejoint/><geom/></body>
    <body name="base"><geom/>
      <body pos="0.2 0 0"><joint name="a" ref="0.2"/><geom/>
        <body pos="0.2 0 0"><joint name="b"/><geom/>
          <body pos="0.2 0 0"><joint name="c"/><geom/></body></body></body></body>
  </worldbody>
  <tendon><fixed name="sum"><joint joint="b" coef="0.5"/><joint joint="c" coef="0.25"/></fixed>
    <fixed name="difference"><joint joint="b" coef="1"/><joint joint="c" coef="-1"/></fixed></tendon>
  {}<actuator>{}</actuator>
</mujoco>"""
TIED = '<equality><joint joint1="c" joint2="b" polycoef="0.1 0.5 0 0 0"/></equality>'
A, B, C = (f'<position joint="{name}" kp="100"/>' for name in "abc")
SUM, DIFFERENCE = (f'<position tendon="{name}" kp="300"/>' for name in ("sum", "difference"))
Q = {"a": 0.5, "b": -0.3, "c": 0.7}


def simulation(actuators, equality="", **keywords):
    model = mujoco.MjModel.from_xml_string(MODEL.format(equality, actuators))
    return robots.load(model, max_velocity=1, gripper=(), **keywords), model, mujoco.MjData(model)


@pytest.mark.parametrize(
    ("actuators", "equality"),
    [
        (C + A + B, ""),
        (A + B + '<position joint="c" kp="30" gear="-2" timeconst="0.05"/>', ""),
        (A + B + C + '<velocity joint="c"/>', ""),
        (A + SUM + DIFFERENCE, ""),
        (A + '<general tendon="sum" biastype="affine" gainprm="2" biasprm="-250 -300 0" ctrlrange="0 255"/>', TIED),
        (A + C, TIED),
    ],
    ids=["order", "gear", "damper", "differential", "gripper", "follower"],
)
def test_the_servos_take_the_joints_to_what_was_written(actuators, equality):
    arm, model, data = simulation(actuators, equality)
    q = [Q[name] for name in arm.joint_names]
    arm.write_ctrl(model, data, q)
    np.testing.assert_allclose(arm.read_ctrl(model, data), q, atol=1e-12)
    mujoco.mj_step(model, data, 2000)
    np.testing.assert_allclose(arm.read_qpos(model, data), q, atol=1e-5)
    settled, data.qpos = data.qpos.copy(), model.qpos0
    arm.write_qpos(model, data, q)
    np.testing.assert_allclose(data.qpos, settled, atol=1e-5)


@pytest.mark.parametrize(
    ("actuators", "equality", "fixed"),
    [
        (A + B + '<position joint="c" kp="30" gear="-2"/>', "", {}),
        (A + SUM + DIFFERENCE, "", {}),
        (A + SUM + DIFFERENCE, "", {"c": 0.3}),
        (A + B + C, TIED, {"a": 0.6}),
    ],
    ids=["gear", "differential", "held", "tied"],
)
def test_the_servos_lean_against_springs(actuators, equality, fixed):
    arm, model, data = simulation(actuators, equality, fixed=fixed)
    model.jnt_stiffness[1:], model.qpos_spring[7:], model.tendon_stiffness[1] = (40, 10, 20), (-0.3, 0.1, 0.4), 15
    model.eq_solimp[:, :2] = 0.9999
    arm.write_ctrl(model, data, q := [Q[name] for name in arm.joint_names])
    np.testing.assert_allclose(arm.read_ctrl(model, data), q, atol=1e-12)
    mujoco.mj_step(model, data, 2000)
    settled = data.qpos.copy()
    arm.write_qpos(model, data, q)
    np.testing.assert_allclose(data.qpos, settled, atol=1e-4)


@pytest.mark.parametrize(
    ("servo", "slack", "message"),
    [
        ('ctrlrange="-1 1"', 0, r"control of 1\.4 for 'c' at 0\.7.*spring"),
        ('forcerange="-50 50"', 0, "force of 70 for 'c' at 0.7, and has 50"),
        ("", 0.1, "spring of tendon 'sum' pulls 'b', 'c'"),
    ],
)
def test_a_spring_that_cannot_be_balanced_is_refused(servo, slack, message):
    arm, model, data = simulation(A + B + f'<position joint="c" kp="100" {servo}/>')
    model.jnt_stiffness[3], model.tendon_stiffness[0], model.tendon_lengthspring[0, 1] = 100, slack, slack
    with pytest.raises(robots.ModelError, match=message):
        arm.write_ctrl(model, data, Q)
    arm.write_ctrl(model, data, {"a": 0.5})
    assert data.ctrl.tolist() == [0.5, 0, 0]


def test_a_mapping_sets_only_its_joints():
    arm, model, data = simulation('<motor joint="a"/>' + B + C)
    data.ctrl = 1, 2, 3
    arm.write_ctrl(model, data, {"c": 0.5})
    arm.write_qpos(model, data, {"b": 0.4})
    assert (data.ctrl.tolist(), data.qpos[7:].tolist()) == ([1, 2, 0.5], [0.2, 0.4, 0])
    assert arm.read_ctrl(model, data, ["c", "b"]).tolist() == [0.5, 2]


def test_held_joints_are_written_and_passive_ones_are_left():
    arm, model, data = simulation(A + B, fixed={"a": 0.6})
    arm.write_ctrl(model, data, (0.1, 0.2))
    arm.write_qpos(model, data, (0.3, 0.4))
    assert (data.ctrl.tolist(), data.qpos[7:].tolist()) == ([0.6, 0.1], [0.6, 0.3, 0.4])
    assert arm.read_ctrl(model, data).tolist() == [0.1, 0.4]
    named = simulation(A + B, joints="base")
    named[0].write_ctrl(*named[1:], Q)


def test_a_gain_that_was_edited_counts():
    arm, model, data = simulation(A + B + C)
    arm.write_ctrl(model, data, Q)
    model.actuator_gainprm[0, 0] *= 2
    arm.write_ctrl(model, data, Q)
    assert data.ctrl[0] == 0.25


@pytest.mark.parametrize(
    ("actuators", "q", "message"),
    [
        (A + B + '<motor name="m" joint="c"/>', Q, "joint 'c' at a position. Its actuator 'm' is not a position servo"),
        (A + B + '<velocity joint="c"/>', Q, "not a position servo"),
        (A + B + '<intvelocity joint="c" actrange="-2 2"/>', Q, "not a position servo"),
        (A + SUM, Q, "only a sum of joints 'b', 'c'"),
        (A + SUM + DIFFERENCE, {"b": 0}, "moves 'b' together with 'c'"),
        (A + B, {"c": 0}, "No actuator moves it"),
        (A + B + '<position joint="c" ctrlrange="0 0.5"/>', Q, "control of 0.7 for 'c' at 0.7, and takes 0 to 0.5"),
        (A + B + C, {"aa": 0}, "unknown joint 'aa'"),
        (A + B + C, (0, 0, np.nan), "NaN"),
    ],
)
def test_a_control_that_would_be_wrong_is_refused_and_nothing_is_written(actuators, q, message):
    arm, model, data = simulation(actuators)
    with pytest.raises(robots.ModelError, match=message):
        arm.write_ctrl(model, data, q)
    assert not data.ctrl.any()


def test_servos_at_odds_have_no_target():
    arm, model, data = simulation(A + B + C, TIED)
    data.ctrl = 0, 1, -1
    with pytest.raises(robots.ModelError, match="ask different things"):
        arm.read_ctrl(model, data)
