"""A Panda sorts all four groceries into their bins in robosuite's PickPlace, through its own joint controller."""

import robosuite

import cspace
import planners
import robots

pd = {"type": "JOINT_POSITION", "input_type": "absolute", "kp": 400, "interpolation": None, "gripper": {"type": "GRIP"}}
options = {"controller_configs": {"type": "BASIC", "body_parts": {"right": pd}}, "use_camera_obs": False}
env = robosuite.make("PickPlace", robots="Panda", has_offscreen_renderer=False, **options)
model, data = env.sim.model._model, env.sim.data._data
arm = robots.load(model, max_velocity=1, max_acceleration=4)
for _ in range(10):  # the groceries drop into the bin, and the jaws open
    env.step([*arm.read_qpos(model, data)[:7], -1])
for name in ("Cereal", "Milk", "Can", "Bread"):  # the tallest first
    space = cspace.Space.from_mujoco(arm, model, data)
    to = data.body(f"Visual{name}_main").xpos + (-0.04, -0.05, 0.01)  # the middle of the far bin is out of reach
    job = planners.plan_pick(space, arm.read_qpos(model, data), f"{name}_g0", to=to, tilt=0.4)
    for step, motion in job.steps.items():
        _, q, qd, _ = motion.sample(env.control_freq)
        for target in [*(q + 0.125 * qd), *[q[-1]] * 8]:  # lead by the controller's lag, and then settle
            env.step([*target[:7], 1 if step in ("grasp", "lift", "transport", "lower") else -1])
print("success" if env._check_success() else "failure")
