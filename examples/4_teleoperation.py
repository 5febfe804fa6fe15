"""A leader stands with its tool under the table. The follower goes as far as it safely can."""

import time

import cspace
import planners
import robots

arm = robots.load("so101")
space = cspace.Space(arm, {"table": cspace.Box((1.2, 1.2, 0.04), at=(0.2, 0, -0.02))})
with (
    robots.connect("sim", arm, start=[0, 0.9, 0, 1, 0, 0]) as leader,
    robots.connect("sim", arm, start=[0, 0, 0, 1, 0, 0]) as follower,
):
    running = planners.Teleoperation(leader, follower, space)
    time.sleep(1.5)
    running.stop()
    running.wait()
    print(f"The follower stopped {space.clearance(follower.read().q) * 1000:.1f} mm above the table.")
