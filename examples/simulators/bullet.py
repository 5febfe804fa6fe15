"""An iiwa goes round a crate wherever that has tumbled to in PyBullet, through PyBullet's own motors."""

import pybullet
import pybullet_data

import cspace
import planners
import robots

pybullet.connect(pybullet.DIRECT)
pybullet.setGravity(0, 0, -9.81)
folder = pybullet_data.getDataPath()
pybullet.loadURDF(f"{folder}/plane.urdf")
iiwa = pybullet.loadURDF(f"{folder}/kuka_iiwa/model.urdf", useFixedBase=True)
crate = pybullet.loadURDF(f"{folder}/cube.urdf", (0.65, 0, 0.6), (0.2, 0.1, 0.3, 0.9), globalScaling=0.4)
arm = robots.load(f"{folder}/kuka_iiwa/model.urdf", max_velocity=1, max_acceleration=2)
scene = {"floor": cspace.Box((4, 4, 0.1), at=(0, 0, -0.05)), "crate": cspace.Box((0.4, 0.4, 0.4))}
space, touches = cspace.Space(arm, scene, margin=0.02), 0
for _ in range(480):
    pybullet.stepSimulation()

for side in (1.3, -1.3):
    position, xyzw = pybullet.getBasePositionAndOrientation(crate)
    space = space.with_scene(space.scene.moved({"crate": robots.Pose(position, xyzw=xyzw)}))
    start = [state[0] for state in pybullet.getJointStates(iiwa, range(7))]
    _, q, qd, _ = planners.plan(space, start, (side, 1.1, 0, -1.2, 0, 0.8, 0)).sample(240)
    for positions, velocities in zip(q, qd, strict=True):
        pybullet.setJointMotorControlArray(iiwa, range(7), pybullet.POSITION_CONTROL, positions, velocities)
        pybullet.stepSimulation()
        touches += len(pybullet.getClosestPoints(iiwa, crate, 0))
print(f"{touches} contacts with the crate, which lies at {space.scene['crate'].at}")
