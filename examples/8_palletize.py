"""A UR5e with a suction cup stacks twelve cartons, 2 mm apart, and never tilts one by more than 0.2 rad."""

import itertools

import cspace
import planners
import robots

scene = {
    "floor": cspace.Box((3, 3, 0.04), at=(0, 0, -0.32)),
    "conveyor": cspace.Box((0.3, 0.8, 0.3), at=(0.55, -0.4, -0.15)),
    "pallet": cspace.Box((0.45, 0.35, 0.1), at=(0.1, 0.55, -0.25)),
}
carton = cspace.Box((0.2, 0.15, 0.12), at=(0.55, -0.3, 0.06))

arm = robots.load("ur5e").with_tool(cspace.Cylinder(0.04, 0.12, at=(0, 0, 0.06)), tcp=(0, 0, 0.12))
space = cspace.Space(arm, scene).with_cone((0, 0, -1), 0.2)
steps = []
for number, (z, y, x) in enumerate(itertools.product((-0.14, -0.02, 0.1), (0.626, 0.474), (-0.001, 0.201))):
    name = f"carton {number}"
    steps += [
        planners.EditScene({name: carton}),  # the conveyor has brought the next
        planners.Pick(name),
        planners.Place(name, robots.Pose((x, y, z))),
    ]
program = planners.plan_program(space, (0, -1.57, 1.57, -1.57, -1.57, 0), steps, profile="trapezoid")
print(f"Twelve cartons take {program.trajectory.duration:.1f} s.")
