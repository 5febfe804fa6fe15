"""Plan an SO-101's way over a wall, and play it on the simulator."""

import cspace
import planners
import robots

arm = robots.load("so101")
table = cspace.Box((1.2, 1.2, 0.04), at=(0.2, 0, -0.02))
wall = cspace.Box((0.02, 0.20, 0.16), at=(0.26, 0, 0.08))
space = cspace.Space(arm, {"table": table, "wall": wall})
start, goal = [0, -1.71, 1.06, 0.87, 0, 0], [0, 0.52, -0.45, 0.87, 0, 0]

print("The straight move is free:", space.is_motion_free(start, goal))
trajectory = planners.plan(space, start, goal)
with robots.connect("sim", arm, start=start) as driver:
    print(trajectory, robots.execute(trajectory, driver))
