"""A Panda lifts the cube in robosuite's Lift, through robosuite's own joint controller."""

import robosuite

import cspace
import planners
import robots

pd = {"type": "JOINT_POSITION", "input_type": "absolute", "kp": 400, "interpolation": None, "gripper": {"type": "GRIP"}}
options = {"controller_configs": {"type": "BASIC", "body_parts": {"right": pd}}, "use_camera_obs": False}
env = robosuite.make("Lift", robots="Panda", has_offscreen_renderer=False, **options)
model, data = env.sim.model._model, env.sim.data._data
arm = robots.load(model, max_velocity=1, max_acceleration=4)
for _ in range(10):  # the cube drops onto the table, and the jaws open
    env.step([*arm.read_qpos(model, data)[:7], -1])
space = cspace.Space.from_mujoco(arm, model, data)
job = planners.plan_pick(space, arm.read_qpos(model, data), "cube_g0", to=(0, 0, 1.0))
for step, squeeze in {"approach": -1, "descend": -1, "grasp": 1, "lift": 1, "transport": 1}.items():
    _, q, qd, _ = job.steps[step].sample(env.control_freq)
    for target in [*(q + 0.125 * qd), *[q[-1]] * 8]:  # lead by the controller's lag, and then settle
        env.step([*target[:7], squeeze])
print("success" if env._check_success() else "failure")
