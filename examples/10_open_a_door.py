"""A Panda that holds a door's handle swings it open by a radian, with the hinge kept in its place."""

import numpy as np

import cspace
import planners
import robots
from robots import Pose

arm = robots.load("panda")
space = cspace.Space(arm, {"wall": cspace.Box((0.05, 1.0, 1.2), at=(0.8, 0.85, 0.6))})
hinge, handle = Pose((0.75, 0.3, 0.5)), Pose((-0.05, -0.4, 0), rpy=(0, np.pi / 2, 0))
poses = [hinge @ Pose(rpy=(0, 0, -angle)) @ handle for angle in np.linspace(0, 1, 50)]
opening = planners.follow_poses(space, None, poses, tool_speed=0.1)
reach = planners.plan(space, [0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04], opening.start)

hinges = arm.fk(opening.sample(500)[1]) @ handle.inverse()
drift = np.linalg.norm(hinges.position - hinge.position, axis=1).max()
print(f"{reach.duration:.1f} s to the handle, {opening.duration:.1f} s to open; the hinge moves {drift * 1000:.2f} mm.")
