"""A Panda puts the square nut on its peg in robosuite's NutAssemblySquare, through robosuite's own joint controller."""

import robosuite

import cspace
import planners
import robots

pd = {"type": "JOINT_POSITION", "input_type": "absolute", "kp": 400, "interpolation": None, "gripper": {"type": "GRIP"}}
options = {"controller_configs": {"type": "BASIC", "body_parts": {"right": pd}}, "use_camera_obs": False}
env = robosuite.make("NutAssemblySquare", robots="Panda", has_offscreen_renderer=False, **options)
model, data, nut = env.sim.model._model, env.sim.data._data, "SquareNut_main"
arm = robots.load(model, max_velocity=1, max_acceleration=4)
for _ in range(10):  # the nut drops onto the table, and the jaws open
    env.step([*arm.read_qpos(model, data)[:7], -1])
space = cspace.Space.from_mujoco(arm, model, data)
handle = [space.scene[nut].at @ robots.Pose((0.054, 0, 0.003), xyzw=(1, side, 0, 0)) for side in (1, -1)]
on_peg = robots.Pose(data.body("peg1").xpos + (0, 0, 0.05), xyzw=(0, 0, 1, 0))  # with the handle towards the arm
job = planners.plan_pick(space, arm.read_qpos(model, data), nut, to=on_peg, grasps=handle, approach=0.08)
for step, motion in job.steps.items():
    _, q, qd, _ = motion.sample(env.control_freq)
    for target in [*(q + 0.125 * qd), *[q[-1]] * 8]:  # lead by the controller's lag, and then settle
        env.step([*target[:7], 1 if step in ("grasp", "lift", "transport", "lower") else -1])
print("success" if env._check_success() else "failure")
