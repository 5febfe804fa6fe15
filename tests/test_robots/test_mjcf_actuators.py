"""What actuators and tendons say of a joint's range and effort, checked against MuJoCo's own simulation."""

import mujoco
import numpy as np
import pytest

import cspace
import planners
import robots

TENDON = '<tendon><fixed name="t" {}><joint joint="j" coef="2"/></fixed></tendon>'
MOTOR = '<motor joint="j" ctrlrange="-30 30"/>'


def pendulum(actuators=MOTOR, rest="", joint='range="-3 3"', body=""):
    return f"""<mujoco><compiler angle="radian"/><worldbody><body name="base"><geom size=".03"/>
      <body pos="0 0 1" {body}><joint name="j" axis="0 1 0" {joint}/><geom size=".05" pos=".5 0 0" mass="2"/></body>
      </body></worldbody>{rest}<actuator>{actuators}</actuator></mujoco>"""


def with_follower(text):
    """A second pendulum, on the joint `k`, which an equality ties to `j`."""
    body = '<body pos="0 1 1"><joint name="k" ref=".1" range="-9 9"/><geom size=".05" pos=".2 0 0"/></body></body></wor'
    tie = '<equality><joint joint1="k" joint2="j" polycoef=".2 -2" solref=".004 1" solimp=".999 .999"/></equality><act'
    return text.replace("</body></wor", body).replace("<act", tie)


def load(text, **options):
    return robots.load(text, max_velocity=2, max_acceleration=3, gripper=(), **options)


def settled(text, control):
    model = mujoco.MjModel.from_xml_string(text)
    model.opt.gravity, model.opt.integrator, model.dof_damping = 0, mujoco.mjtIntegrator.mjINT_IMPLICITFAST, 20
    data = mujoco.MjData(model)
    data.ctrl = control
    mujoco.mj_step(model, data, 3000)
    return data.qpos[0]


BOTH = '<tendon><fixed name="t"><joint joint="j" coef="3"/><joint joint="k" coef=".5"/></fixed></tendon>'


@pytest.mark.parametrize(
    "text",
    [
        pendulum('<position joint="j" kp="500" ctrlrange="-2 1"/>'),
        pendulum('<position joint="j" kp="500" ctrlrange="-2 1"/>', joint='ref=".3"'),
        pendulum('<position joint="j" kp="500" ctrlrange="-.2 .1"/>', joint='type="slide"'),
        pendulum('<position joint="j" kp="100" gear="-2" ctrlrange="-2 1" timeconst=".1"/>'),
        pendulum('<intvelocity joint="j" kp="500" actrange="-1 .5" ctrlrange="-2 2"/>'),
        pendulum('<general joint="j" gainprm="2" biastype="affine" biasprm="-100 -400" ctrlrange="0 255"/>'),
        pendulum('<position tendon="t" kp="100" ctrlrange="-2 1"/>', TENDON.format("")),
        with_follower(pendulum('<position tendon="t" kp="100" ctrlrange="-2 1"/>', BOTH)),
    ],
    ids=["plain", "endless", "slide", "gear", "integrator", "general", "tendon", "two joints"],
)
def test_a_joints_range_is_as_far_as_its_servo_can_be_sent(text):
    arm = load(text)
    np.testing.assert_allclose([*arm.lower, *arm.upper], sorted(settled(text, end) for end in (-1e3, 1e3)), atol=2e-3)
    with pytest.raises(planners.PlanningError, match="upper limit"):
        planners.plan(cspace.Space(arm), arm.lower, arm.upper + 0.1)


@pytest.mark.parametrize(
    ("actuators", "rest"),
    [
        (MOTOR.replace("30", "1"), ""),
        ('<velocity joint="j" ctrlrange="-1 1"/>', ""),
        ('<position joint="j" ctrlrange="-2.9999 2.9999"/>', ""),
        ('<position joint="j" ctrlrange="-1 1"/>', '<option><flag clampctrl="disable"/></option>'),
        ('<position joint="j" ctrlrange="-1 1" group="2"/>' + MOTOR, '<option actuatorgroupdisable="2"/>'),
    ],
)
def test_other_control_ranges_leave_it(actuators, rest):
    assert load(pendulum(actuators, rest)).upper.tolist() == [3]


def test_a_tendons_range_bounds_its_joint():
    arm = load(pendulum(rest=TENDON.format('range="-1 2"')))
    assert (*arm.lower, *arm.upper) == (-0.5, 1)


@pytest.mark.parametrize(
    "text",
    [
        pendulum('<motor tendon="t" gear="3" ctrlrange="-5 5"/>', TENDON.format("")),
        pendulum('<motor tendon="t" ctrlrange="-50 50"/>', TENDON.format('actuatorfrcrange="-5 5"')),
        pendulum('<motor tendon="t"/>', TENDON.format(""), 'actuatorfrcrange="-7 7"'),
        pendulum('<general joint="j" dyntype="filter" dynprm=".002" gainprm="4" ctrlrange="-2 2"/>'),
        pendulum(MOTOR + MOTOR.replace("/>", ' group="1"/>') + MOTOR, '<option actuatorgroupdisable="1"/>'),
    ],
)
def test_an_effort_limit_is_the_most_that_mujoco_gives(text):
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    data.ctrl = 1e3
    mujoco.mj_step(model, data, 5)
    assert load(text).max_effort.tolist() == pytest.approx(data.qfrc_actuator.tolist())


def test_one_motor_on_two_tied_joints_counts_at_their_leader():
    assert load(with_follower(pendulum('<motor tendon="t" ctrlrange="-5 5"/>', BOTH))).max_effort.tolist() == [10]


def needed(text, q, qd, qdd):
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.qacc = q, qd, qdd
    mujoco.mj_inverse(model, data)
    return data.qfrc_inverse[0]


@pytest.mark.parametrize(
    "text",
    [
        pendulum('<motor joint="j" gear="50" armature=".001" ctrlrange="-1 1"/>'),
        pendulum(rest=TENDON.format('armature="2"')),
        pendulum('<motor tendon="t" gear="3" armature=".1" ctrlrange="-9 9"/>', TENDON.format("")),
        pendulum(joint='range="-3 3" actuatorgravcomp="true"', body='gravcomp="1"'),
    ],
)
def test_efforts_that_are_modelled_agree_with_mujoco(text):
    arm = load(text)
    assert arm.inverse_dynamics([0.2], [1], [-3])[0] == pytest.approx(needed(text, 0.2, 1, -3))
    assert planners.plan(cspace.Space(arm), [0.2], [0.3], torque=1).proof.torque == 1


@pytest.mark.parametrize(
    "text",
    [
        pendulum(joint='range="-3 3" damping="2"'),
        pendulum(rest=TENDON.format('damping=".5"')),
        pendulum('<motor joint="j" gear="2" damping=".5" ctrlrange="-15 15"/>'),
        pendulum(joint='range="-3 3" damping=".5" frictionloss="3"'),
    ],
)
def test_damping_and_friction_are_allowed_for(text):
    arm = robots.load(text, max_velocity=2, max_acceleration=30)
    motion = planners.plan(cspace.Space(arm), [1], [-1], torque=0.5)
    times = np.linspace(0, motion.duration, 100)
    states = zip(*(motion.at(times, order) for order in range(3)), strict=True)
    assert 13 < max(abs(needed(text, *state)) for state in states) <= 15
    assert planners.verify(cspace.Space(arm), motion, torque=0.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (pendulum(joint='range="-3 3" stiffness="1"'), "a spring"),
        (pendulum(rest=TENDON.format('stiffness="20" springlength="1"')), "the spring of tendon 't'"),
        (pendulum(body='gravcomp="1"'), "gravcomp"),
        (pendulum(rest='<option><flag gravity="disable"/></option>'), "no gravity"),
        (pendulum(rest='<option density="1000"/>'), "a fluid"),
        (pendulum(MOTOR.replace("-30", "0")), "one direction"),
        (pendulum(joint='range="-3 3" damping="20"'), "lower max_velocity"),
        (with_follower(pendulum()).replace('ref=".1"', 'stiffness="1"'), "'j' a spring"),
    ],
)
def test_torque_is_refused_for_what_is_not_modelled(text, cause):
    space = cspace.Space(load(text, max_effort=30))
    with pytest.raises(planners.PlanningError, match=cause):
        planners.plan(space, [0.2], [0.3], torque=1)
    assert planners.plan(space, [0.2], [0.3]).proof.torque is None
