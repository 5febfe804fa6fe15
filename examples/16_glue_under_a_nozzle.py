"""A UR5e moves a plate under a fixed nozzle, so that a closed bead is laid on it at 10 mm/s."""

import numpy as np

import cspace
import planners
import robots
from robots import Pose

arm = robots.load("ur5e").with_tool(cspace.Box((0.2, 0.14, 0.01), at=(0, 0, 0.06)), tcp=(0, 0, 0.065))
tip = Pose((0.45, 0, 0.6))
space = cspace.Space(arm, {"nozzle": cspace.Cylinder(0.005, 0.1, at=tip @ Pose((0, 0, 0.058)))})
bead = [
    Pose((x + 0.03 * np.cos(turn), y + 0.03 * np.sin(turn), 0), rpy=(0, 0, turn + np.pi / 2))
    for corner, (x, y) in enumerate([(0.06, 0.03), (-0.06, 0.03), (-0.06, -0.03), (0.06, -0.03)])
    for turn in np.linspace(0, np.pi / 2, 12) + corner * np.pi / 2
]

goals = [planners.PoseGoal(pose, link=tip, frame=arm.tool) for pose in [*bead, bead[0]]]
motion = planners.follow_poses(space, None, goals, tool_speed=0.01)

laid = (arm.fk(motion.sample(100)[1]).inverse() @ tip).position
speeds = 100 * 1000 * np.linalg.norm(np.diff(laid, axis=0), axis=1)[50:-50]
print(f"{motion.duration:.0f} s, at {speeds.min():.2f} to {speeds.max():.2f} mm/s on the plate.")
