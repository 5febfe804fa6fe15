"""A UR5e drills twelve holes in the quickest order, from the best place on its table."""

import cspace
import planners
import robots
from planners import AnyOrder, Line, Output, PoseGoal

arm = robots.load("ur5e").with_tool(cspace.Cylinder(0.01, 0.1, at=(0, 0, 0.05)), tcp=(0, 0, 0.11))
space = cspace.Space(arm, {"block": cspace.Box((0.2, 0.4, 0.2), at=(0.7, 0, 0.1))})
home = (0, -1.57, 1.57, -1.57, -1.57, 0)


def drill(x, y):
    above, on = (PoseGoal((x, y, z), direction=(0, 0, -1)) for z in (0.24, 0.2))
    return [above, Output("spindle", True), Line(on, tool_speed=0.05), Line(above), Output("spindle", False)]


holes = [drill(x, y) for x in (0.65, 0.75, 0.7) for y in (-0.15, 0.15, -0.05, 0.05)]
written = planners.plan_program(space, home, [*(step for hole in holes for step in hole), home])
chosen = planners.plan_program(space, home, [AnyOrder(holes), home])
print(f"As written, {written.trajectory.duration:.1f} s; in the order chosen, {chosen.trajectory.duration:.1f} s.")
found = planners.best_base(space, home, [AnyOrder(holes), home], within=[(-0.1, 0, 0), (0.3, 0, 0)])
print(f"With its base at {found.base.position}, {found.program.trajectory.duration:.1f} s.")
