"""A Panda in MuJoCo slides past a moving ball that it knows only from a depth camera. It needs the `mujoco` extra."""

from math import pi

import cspace
import planners
import robots

arm, start = robots.load("panda"), [-0.9, 0.2, 0, -2.0, 0, 2.2, 0.785, 0.04]
goal = robots.Pose((0, 0, 0), rpy=(0, 0, 1.8)) @ arm.fk(start)
table = {"table": cspace.Box((2, 2, 0.04), at=(0, 0, -0.03))}
known = cspace.Space(arm, table, margin=0.04, margins={"table": 0.005})
camera, lens = robots.Pose((1.3, 0, 1.0), rpy=(-0.75 * pi, 0, pi / 2)), (150, 150, 79.5, 59.5)

servo = planners.Servo(known, start, rate=100, max_velocity=0.8)
scene = table | {"ball": cspace.Sphere(0.07, at=(0.55, 0.2, 0.26))}
with robots.connect("mujoco", arm, scene=scene, start=start) as sim:
    for tick in range(400):
        sim.move("ball", (0.55, 0.2 - tick / 2000, 0.26))
        if tick % 5 == 0:
            cloud = cspace.PointCloud.from_depth(sim.depth(camera, lens, (160, 120)), lens, 0.005, at=camera)
            cloud = known.without_robot(cloud.without(table), sim.read().q, within=0.01)
            servo.update(known.with_scene(table | {"seen": cloud}))
        sim.command(servo.step(goal))
    print(arm.fk(sim.read().q), "touched:", sim.contacts)
