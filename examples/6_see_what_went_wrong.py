"""Look at the pose behind an error, in a browser. It needs the `view` extra."""

import cspace
import planners
import robots

space = cspace.Space(robots.load("so101"), {"wall": cspace.Box((0.02, 0.20, 0.16), at=(0.26, 0, 0.08))})
try:
    planners.plan(space, [0, -1.71, 1.06, 0.87, 0, 0], [0, 0, 0, 0.87, 0, 0])
except planners.PlanningError as error:
    print(error)
    planners.show(space, error)
