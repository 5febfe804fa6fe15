"""One Panda hands a bar to another, in MuJoCo, where friction alone holds it. It needs the `mujoco` extra."""

from math import pi

import cspace
import planners
import robots
from planners import AllOf, PoseGoal
from robots import Pose

scene = {
    "stand": cspace.Box((0.1, 0.1, 0.3), at=(0.55, 0.2, 0.15)),
    "bar": cspace.Box((0.03, 0.03, 0.24), at=(0.55, 0.2, 0.42)),
}

left, right = robots.load("panda"), robots.load("panda", base=Pose((1.2, 0, 0), rpy=(0, 0, pi)))
cell, ready = robots.combine({"left": left, "right": right}), [0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04] * 2
space = cspace.Space(cell, scene, margins={("left", "right"): 0.01})
take, give = (PoseGoal(Pose(at, rpy=(0, pi / 2, 0))) for at in ((0.55, 0.2, 0.47), (0.6, 0, 0.65)))
receive = PoseGoal(Pose((0.6, 0, 0.55), rpy=(0, -pi / 2, 0)), link=cell.tools["right"])
with robots.connect("mujoco", cell, scene=scene, start=ready, loose=["bar"]) as arms:
    robots.execute(planners.plan(space, ready, take, joints="left"), arms)
    robots.grip(arms, 0, gripper=cell.grippers["left"])
    space = space.attach("bar", q := arms.read().q)
    robots.execute(planners.plan(space, q, AllOf(give, receive)), arms)
    robots.grip(arms, 0, gripper=cell.grippers["right"])
    robots.grip(arms, 100, gripper=cell.grippers["left"])
    space = space.release("bar", q := arms.read().q).attach("bar", q, link=cell.tools["right"])
    robots.execute(planners.plan(space, q, {"right/panda_joint1": 1.0}, speed=0.5), arms)
    print(arms.pose_of("bar"), arms.contacts)
