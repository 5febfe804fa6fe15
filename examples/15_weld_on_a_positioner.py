"""A two-axis positioner turns a pipe joint, so that its saddle seam is welded with the torch pointing down."""

from pathlib import Path

import numpy as np

import cspace
import planners
import robots

arm = robots.load("ur5e").with_tool(cspace.Cylinder(0.006, 0.2, at=(0, 0, 0.1)), tcp=(0, 0, 0.225))
table = robots.load(Path(__file__).with_name("positioner.urdf"), base=(0.55, 0, 0), max_acceleration=3)
cell, home = robots.combine({"arm": arm, "table": table}), (0, -1.57, 1.57, -1.57, -1.57, 0, 0, 0)
pipe = cspace.Cylinder(0.08, 0.24, at=robots.Pose(rpy=(0, np.pi / 2, 0)))
branch = cspace.Cylinder(0.04, 0.14, at=(0, 0, 0.07))
space = cspace.Space(cell, {"part": cspace.Compound([pipe, branch], at=(0.55, 0, 0.08))})
space = space.attach("part", home, link=cell.tools["table"])

down, seam = planners.PoseGoal(direction=(0, 0, -1), angle_tolerance=np.radians(10)), []
for turn in np.linspace(0, 2 * np.pi, 120):
    x, y = 0.04 * np.cos(turn), 0.04 * np.sin(turn)
    z = np.sqrt(0.08**2 - y**2)
    into_the_corner = -np.array([x, y, 0]) / 0.04 - np.array([0, y, z]) / 0.08
    seam.append(planners.AllOf(planners.PoseGoal((x, y, z), direction=into_the_corner, frame="part"), down))
weld = planners.follow_poses(space, home, seam, tool_speed=0.008)

axes = cell.fk(weld.at(np.linspace(weld.marks[0][1], weld.duration))).rotation[:, :, 2]
print(f"{weld.duration:.0f} s; the torch leans {np.degrees(np.arccos(min(-axes[:, 2].max(), 1))):.1f} degrees at most.")
