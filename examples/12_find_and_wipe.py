"""A Panda feels for a table that is lower than it was told, and tilted, and then wipes it. Needs the mujoco extra."""

import numpy as np

import cspace
import planners
import robots

arm = robots.load("panda").with_tool(robots.Sphere(0.015, at=(0, 0, 0.03)), tcp=(0, 0, 0.045))
space = cspace.Space(arm, {"table": cspace.Box((0.6, 0.8, 0.04), at=(0.5, 0, 0.11))})
true_table = cspace.Box((0.6, 0.8, 0.04), at=robots.Pose((0.5, 0, 0.105), rpy=(np.radians(5), 0, 0)))
above = robots.Pose((0.5, 0, 0.136), rpy=(np.pi, 0, 0))
start = planners.ik(space, planners.PoseGoal(above), near=[0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0]).q

with robots.connect("mujoco", arm, scene={"table": true_table}, start=start) as driver:
    touch = planners.move_until_contact(
        space, driver, robots.Pose((0, 0, -0.03)) @ above, touch="table", force=10, tool_speed=0.005
    )
    print(f"The table is at {touch.pose.position[2] * 1000:.1f} mm; the force peaked at {touch.peak:.1f} N.")
    end = robots.Pose((0, 0.1, 0)) @ touch.pose
    wipe = planners.press(space, driver, {"z": 10}, touch="table", along=end, stiffness=touch.stiffness)
    print(f"It wiped at {wipe.wrench[50:, 2].min():.1f} to {wipe.wrench[50:, 2].max():.1f} N.")
