"""A UR5e with a suction cup unloads a lathe and loads it again. The chuck's bore is 0.5 mm wider all round."""

import shapely

import cspace
import planners
import robots

arm = robots.load("ur5e").with_tool(cspace.Cylinder(0.015, 0.1, at=(0, 0, 0.05)), tcp=(0, 0, 0.1))
in_chuck = robots.Pose((0.65, 0, 0.3), rpy=(0, -1.5708, 0))
ring = shapely.Point(0, 0).buffer(0.1) - shapely.Point(0, 0).buffer(0.0255, 64)
chuck = cspace.Prism(ring, 0.06, at=robots.Pose((0.71, 0, 0.3), rpy=(0, -1.5708, 0)))
done, blank = cspace.Cylinder(0.025, 0.1, at=in_chuck), cspace.Cylinder(0.025, 0.1, at=(0.4, 0.4, 0.05))
tray = cspace.Box((0.4, 0.2, 0.02), at=(0.45, 0.4, -0.01))
space = cspace.Space(arm, {"chuck": chuck, "tray": tray, "done": done, "blank": blank})
steps = [planners.Pick("done", direction=(1, 0, 0)), planners.Place("done", robots.Pose((0.55, 0.4, 0.05)))]
steps += [planners.Pick("blank"), planners.Place("blank", in_chuck, in_speed=0.1)]
program = planners.plan_program(space, (1, -1.57, 1.57, -1.57, -1.57, 0), steps)
print(f"Unloading and loading take {program.trajectory.duration:.1f} s.")
