"""A MuJoCo model, from a robot and a scene."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from robots.drivers.mujoco_sim.geoms import Geoms
from robots.errors import DriverError, unknown
from robots.geometry.pose import Pose, trusted_pose
from robots.geometry.shapes import Shape, dispatch
from robots.model.description import Inertia
from robots.model.robot import Robot, hands_of, inertia_fault_of, joint_space_of
from robots.values import FloatArray

STEP = 0.001
_DENSITY = 600.0
# The inertia that a gearbox adds: in kg m^2 to a joint that turns, and in kg to one that slides.
_ARMATURES = 0.02, 0.4
# With MuJoCo's own softer contacts, jaws sink millimetres into a light object.
_STIFF_CONTACT = {"solref": (4 * STEP, 1.0), "solimp": (0.99, 0.999, 0.001, 0.5, 2.0)}
# Against fixed things the arm gives as a real one does, in N/m and N s/m. A rigid contact hops when it slides.
_ARM_STIFFNESS, _ARM_DAMPING = 30_000.0, 100.0
# That of dry metal or plastic. What the jaws grip has that of rubber, which is 1.
_ARM_FRICTION = 0.4
# MuJoCo's impedance for that: it hardens over 4 mm, so that nothing is pushed through a wall.
_ARM_IMPEDANCE = 0.8, 0.999, 0.004, 0.5, 2.0
_MIN_SIZE = 1e-5


def soften_arm(model: Any, root: int) -> None:
    """Of two geoms, the one of higher priority sets the contact. So a loose object is stiff against everything."""
    bodies, (first, last) = model.geom_bodyid, _ARM_IMPEDANCE[:2]
    moves = model.body_weldid[bodies] > 0
    own = moves & (model.body_rootid[bodies] == root)
    model.geom_priority[:] = 2 * moves - own
    # MuJoCo's contacts ask for accelerations, so they are scaled by each link's inverse mass.
    scale = model.body_invweight0[bodies[own], :1] * (1 - first) / first
    model.geom_solref[own] = -scale * (_ARM_STIFFNESS * last**2 / first, _ARM_DAMPING * last)
    model.geom_solimp[own], model.geom_friction[own, 0] = _ARM_IMPEDANCE, _ARM_FRICTION


def suction_weld(tool: str, obstacle: str) -> str:
    """The name of the constraint by which a tool holds a loose obstacle."""
    return repr((tool, obstacle))


def _placement(pose: Pose) -> dict[str, FloatArray]:
    return {"pos": pose.position.copy(), "quat": np.roll(pose.xyzw, 1)}


def _weigh(body: Any, inertia: Inertia | None) -> None:
    body.explicitinertial, body.ipos = True, np.zeros(3)
    if inertia and inertia.mass:
        moments, axes = np.linalg.eigh(inertia.matrix)
        axes *= np.linalg.det(axes)
        frame = inertia.at @ trusted_pose(np.block([[axes, np.zeros((3, 1))], [np.eye(1, 4, 3)]]))
        body.mass, body.inertia = inertia.mass, moments.clip(0)
        body.ipos, body.iquat = frame.position, np.roll(frame.xyzw, 1)


class Builder:
    def __init__(self, mujoco: Any, robot: Robot) -> None:
        self._mujoco, self.spec = mujoco, mujoco.MjSpec()
        self.spec.compiler.fusestatic, self.spec.compiler.degree = False, False
        # A link with no geometry still needs some mass to move.
        self.spec.compiler.boundmass, self.spec.compiler.boundinertia = 1e-3, 1e-7
        self.spec.compiler.balanceinertia = True
        option = self.spec.option
        option.timestep, option.integrator = STEP, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        option.cone, option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
        # The robot's own rules decide which pairs are skipped, and they skip fewer.
        option.disableflags |= mujoco.mjtDisableBit.mjDSBL_FILTERPARENT
        # For each of MuJoCo's joints, in its order: its name, and how it follows a configuration.
        self.joint_names: list[str] = []
        self.drives: list[tuple[int, float, float]] = []
        self.tools = list(dict.fromkeys([robot.tool, *robot.tools.values()]))
        self._add_links(robot)

    def _add_links(self, robot: Robot) -> None:
        mujoco, description = self._mujoco, robot._description
        # Unless the robot's own can be believed, masses come from the shapes.
        inertias = {} if inertia_fault_of(robot) else description.inertias
        bodies = {
            description.root: self.spec.worldbody.add_body(name=f"link/{description.root}", **_placement(robot.base))
        }
        for joint in description.joints.values():
            drive = description.leader(joint)
            moves = joint.kind != "fixed" and drive.leader in robot.joint_names
            rest = joint_space_of(robot).middle
            origin = joint.origin if moves else robot.fk(rest, joint.parent).inverse() @ robot.fk(rest, joint.child)
            body = bodies[joint.child] = bodies[joint.parent].add_body(
                name=f"link/{joint.child}", gravcomp=1, **_placement(origin)
            )
            if inertias:
                _weigh(body, inertias.get(joint.child))
            if moves:
                slides = joint.kind == "prismatic"
                kind = mujoco.mjtJoint.mjJNT_SLIDE if slides else mujoco.mjtJoint.mjJNT_HINGE
                body.add_joint(name=joint.name, type=kind, axis=joint.axis, armature=_ARMATURES[slides])
                servo = self.spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
                servo.set_to_position(kp=1)
                servo.forcelimited, servo.forcerange = True, (-1, 1)
                self.joint_names.append(joint.name)
                self.drives.append((robot.joint_names.index(drive.leader), drive.multiplier, drive.offset))
        # Fingers with a servo each, and nothing between them, would let what they squeeze slide to one side.
        for name, (source, multiplier, offset) in zip(self.joint_names, self.drives, strict=True):
            if name != robot.joint_names[source]:
                tie = self.spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name, name2=robot.joint_names[source])
                tie.data[:5], tie.solref = (offset, multiplier, 0, 0, 0), _STIFF_CONTACT["solref"]
        # The hull of a jaw would fill the room that the object needs.
        jaws = {link for hand in hands_of(robot) for link in hand.links}
        for link, shapes in robot.links.items():
            for shape in shapes:
                self._add_shape(bodies[link], shape, shape.at, link in jaws)
        # MuJoCo measures distances only between geoms, so each tool's origin gets one that touches nothing.
        for tool in self.tools:
            bodies[tool].add_geom(name=f"tip/{tool}", size=(_MIN_SIZE, 0, 0), contype=0, conaffinity=0, density=0)

    def add_scene(self, scene: Mapping[str, Shape], loose: list[str]) -> None:
        for name in set(loose) - set(scene):
            raise DriverError(f"loose names an {unknown('obstacle', name, scene)}")
        for name, shape in scene.items():
            body = self.spec.worldbody.add_body(name=f"obstacle/{name}", **_placement(shape.at))
            if name in loose:
                body.add_freejoint()
            self._add_shape(body, shape, Pose())
        for tool, name in itertools.product(self.tools, dict.fromkeys(loose)):
            self.spec.add_equality(
                name=suction_weld(tool, name),
                type=self._mujoco.mjtEq.mjEQ_WELD,
                objtype=self._mujoco.mjtObj.mjOBJ_BODY,
                name1=f"link/{tool}",
                name2=f"obstacle/{name}",
                active=False,
                **_STIFF_CONTACT,
            )

    def _add_shape(self, body: Any, shape: Shape, at: Pose, cuts: bool = False) -> None:
        for geom in dispatch(shape, Geoms(cuts)):
            details: dict[str, Any] = {"type": getattr(self._mujoco.mjtGeom, f"mjGEOM_{geom.kind}")}
            if geom.hull is None:
                details["size"] = np.maximum(geom.size, _MIN_SIZE)
            else:
                details["meshname"] = name = f"piece{len(self.spec.meshes)}"
                self.spec.add_mesh(name=name, uservert=geom.hull.ravel())
            body.add_geom(density=_DENSITY, **_STIFF_CONTACT, **_placement(at @ geom.at), **details)
