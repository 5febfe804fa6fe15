"""From a URDF to a goal for the tool, a picture, and a run in MuJoCo. It needs the `mujoco` extra."""

from pathlib import Path

import cspace
import planners
import robots

arm = robots.load(Path(__file__).with_name("scara.urdf"), max_acceleration=4)
scene = {"post": cspace.Cylinder(0.03, 0.6, at=(0.5, 0, 0.3))}
space, start = cspace.Space(arm, scene, margin=0.02), [1.0, 0.3, 0.05]
position = arm.fk([-1.0, -0.3, 0.1]).position

trajectory = planners.plan(space, start, planners.PoseGoal(position))
planners.draw(space, trajectory, "motion.png")
with robots.connect("mujoco", arm, scene=scene, start=start) as driver:
    robots.execute(trajectory, driver)
    print("The tool is at", arm.fk(driver.read().q).position, "and touched", driver.contacts or "nothing")
