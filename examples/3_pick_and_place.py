"""An SO-101 carries a cube round a wall in MuJoCo, held by friction alone. It needs the `mujoco` extra."""

import cspace
import planners
import robots

scene = {
    "table": cspace.Box((1.2, 1.2, 0.04), at=(0.2, 0, -0.02)),
    "wall": cspace.Box((0.02, 0.20, 0.16), at=(0.26, 0, 0.08)),
    "cube": cspace.Box((0.025, 0.025, 0.025), at=(0.22, 0.17, 0.0125)),
}

arm = robots.load("so101", max_velocity=2, max_acceleration=5)
start = (0, -1, 0.6, 1, 0, 0.6)
plan = planners.plan_pick(cspace.Space(arm, scene), start, "cube", to=(0.22, -0.17, 0.0125))
with robots.connect("mujoco", arm, scene=scene, start=start, loose=["cube"]) as driver:
    report = planners.run_pick(plan, driver)
    print(report.state, driver.pose_of("cube"))
