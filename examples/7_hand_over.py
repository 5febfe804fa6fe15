"""One Panda hands a bar to another, in MuJoCo, where friction alone holds it. It needs the `mujoco` extra."""

from math import pi

import cspace
import planners
import robots
from planners import Move, Pick, Place
from robots import Pose

scene = {
    "stand": cspace.Box((0.1, 0.1, 0.3), at=(0.55, 0.2, 0.15)),
    "shelf": cspace.Box((0.1, 0.1, 0.3), at=(0.65, -0.25, 0.15)),
    "bar": cspace.Box((0.03, 0.03, 0.24), at=(0.55, 0.2, 0.42)),
}
left, right = robots.load("panda"), robots.load("panda", base=Pose((1.2, 0, 0), rpy=(0, 0, pi)))
cell, ready = robots.combine({"left": left, "right": right}), [0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04] * 2
space = cspace.Space(cell, scene, margins={("left", "right"): 0.01})

steps = [
    Pick("bar", joints="left", grasps=[Pose((0.55, 0.2, 0.47), rpy=(0, pi / 2, 0))]),
    Move(Pose((0.6, 0, 0.65), rpy=(0, pi / 2, 0)), joints="left"),
    Pick("bar", joints="right", grasps=[Pose((0.6, 0, 0.55), rpy=(0, -pi / 2, 0))], name="hand-over"),
    Place("bar", (0.65, -0.25, 0.42), joints="right"),
]
program = planners.plan_program(space, ready, steps, speed=0.5)
with robots.connect("mujoco", cell, scene=scene, start=ready, loose=["bar"]) as arms:
    report = planners.run_program(program, arms)
    print(report, arms.pose_of("bar"), arms.contacts)
