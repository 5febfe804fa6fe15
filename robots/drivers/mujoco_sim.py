"""The arm and its scene in MuJoCo."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robots.drivers.driver import Driver, State, client_library
from robots.drivers.mujoco_geoms import Geoms
from robots.drivers.sim import starting_pose
from robots.errors import DriverError, unknown
from robots.geometry.depth import read_depth
from robots.geometry.pose import Placement, Pose, as_pose, trusted_pose
from robots.geometry.shapes import Shape, dispatch
from robots.geometry.wrenches import in_world
from robots.model.configuration import Configuration, as_configuration
from robots.model.description import Inertia
from robots.model.pairs import link_pairs, sensed_links
from robots.model.robot import Robot, description_of, inertia_fault_of, joint_space_of
from robots.values import FloatArray, positive

_STEP = 0.001
# Each joint is a critically damped servo of this many radians a second, with force for this many rad/s^2.
_BANDWIDTH, _STRENGTH = 150.0, 150.0
_DENSITY = 600.0
# The inertia that a gearbox adds: in kg m^2 to a joint that turns, and in kg to one that slides.
_ARMATURES = 0.02, 0.4
# A limp joint that is let go loses its speed at about this rate a second.
_LIMP_DAMPING = 2.0
# With MuJoCo's own softer contacts, jaws sink millimetres into a light object.
_STIFF_CONTACT = {"solref": (4 * _STEP, 1.0), "solimp": (0.99, 0.999, 0.001, 0.5, 2.0)}
# Against fixed things the arm gives as a real one does, in N/m and N s/m. A rigid contact hops when it slides.
_ARM_STIFFNESS, _ARM_DAMPING = 30_000.0, 100.0
# That of dry metal or plastic. What the jaws grip has that of rubber, which is 1.
_ARM_FRICTION = 0.4
# MuJoCo's impedance for that: it hardens over 4 mm, so that nothing is pushed through a wall.
_ARM_IMPEDANCE = 0.8, 0.999, 0.004, 0.5, 2.0
_MIN_SIZE, _FAR = 1e-5, 1000.0


class MujocoDriver(Driver):
    """Built from the robot's collision shapes, with stiff servos that carry its weight.

    MuJoCo takes each connected piece of a mesh as its convex hull. The obstacles in `loose` are free bodies.
    `contacts` gathers every pair of names that has touched. Time passes by a tick with each command.

    Efforts and the wrench are means over a tick. The wrench is that of all contacts beyond the arm's last joint.
    """

    simulated = True
    tracking_tolerance = 0.02
    usual_lag = 2 / _BANDWIDTH
    takes_efforts = True

    def __init__(
        self,
        robot: Robot,
        *,
        scene: Mapping[str, Shape] | None = None,
        start: Configuration | None = None,
        loose: Iterable[str] = (),
        ignore_pairs: Iterable[tuple[str, str]] = (),
        rate: float = 100.0,
    ) -> None:
        self.robot, self.rate = robot, positive(rate, "rate", DriverError)
        self._mujoco = mujoco = client_library("mujoco", "mujoco")
        self.contacts: set[tuple[str, str]] = set()
        self._reads, self._obstacles = 0, tuple(scene or ())
        builder = _Builder(mujoco, robot)
        builder.add_scene(scene or {}, list(loose))
        for a, b in {*ignore_pairs, *((a, b) for a, b, reason in link_pairs(robot) if reason)}:
            builder.spec.add_exclude(bodyname1=f"link/{a}", bodyname2=f"link/{b}")
        try:
            self.model = builder.spec.compile()
        except ValueError as error:
            raise DriverError(f"MuJoCo cannot build this model: {error}") from None
        _soften_arm(self.model, self.model.body(f"link/{description_of(robot).root}").id)
        self.data = mujoco.MjData(self.model)
        self._sources, self._multipliers, self._offsets = map(np.array, zip(*builder.drives, strict=True))
        self._own = [builder.joint_names.index(name) for name in robot.joint_names]
        self._sensed = [self.model.body(f"link/{link}").id for link in sensed_links(robot)]
        self._tool = self.model.body(f"link/{robot.tool}").id
        self._inertias = self._greatest_inertias()
        self._strengths = np.outer(self._inertias * _STRENGTH, (-1, 1))
        self.model.actuator_forcerange[:] = self._strengths
        self._aim(starting_pose(robot, start))
        self.data.qpos[: self.model.nu] = self.data.ctrl
        self._tune(limp=False)
        mujoco.mj_forward(self.model, self.data)
        self._effort, self._wrench = self._forces()

    def _greatest_inertias(self) -> FloatArray:
        """Over some poses: a joint that turns almost nothing at zero may swing the whole arm elsewhere."""
        model, data, inertias = self.model, self._mujoco.MjData(self.model), np.zeros(self.model.nu)
        for q in np.random.default_rng(0).uniform(
            *joint_space_of(self.robot).finite_range, (20, len(self.robot.lower))
        ):
            data.qpos[: model.nu] = q[self._sources] * self._multipliers + self._offsets
            self._mujoco.mj_fwdPosition(model, data)
            for joint, acceleration in enumerate(np.eye(model.nv)[: model.nu]):
                forces = np.empty(model.nv)
                self._mujoco.mj_mulM(model, data, forces, acceleration)
                inertias[joint] = max(inertias[joint], forces[joint])
        return inertias

    def _tune(self, limp: bool) -> None:
        """A limp joint's control is its effort, and it has a little viscous friction."""
        model, inertias, self._is_limp = self.model, self._inertias, limp
        stiffness = inertias * _BANDWIDTH**2
        model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1] = (1, 0) if limp else (stiffness, -stiffness)
        model.actuator_biasprm[:, 2] = -inertias * (_LIMP_DAMPING if limp else 2 * _BANDWIDTH)

    def _forces(self) -> tuple[FloatArray, FloatArray]:
        """The effort of each of MuJoCo's joints, and the wrench, as of the last step."""
        model, data = self.model, self.data
        wrench: FloatArray = np.zeros(6)
        if data.ncon or data.xfrc_applied.any():
            self._mujoco.mj_rnePostConstraint(model, data)
            # MuJoCo gives the torque first, and about the centre of mass of the whole arm.
            lever = data.subtree_com[model.body_rootid[self._tool]] - data.xpos[self._tool]
            wrench = in_world(np.roll(data.cfrc_ext[self._sensed].sum(axis=0), 3), np.eye(3), lever)
        return (data.qfrc_actuator + data.qfrc_gravcomp)[: model.nu], wrench

    def _aim(self, q: FloatArray) -> None:
        self._target = q
        self.data.ctrl[:] = q[self._sources] * self._multipliers + self._offsets

    def read(self) -> State:
        self.check_open()
        self._reads += 1
        effort = np.bincount(self._sources, self._effort * self._multipliers, len(self._own)).astype(np.float64)
        return State(self.data.qpos[self._own], self._reads, effort=effort, wrench=self._wrench - self.wrench_offset)

    def command(self, q: FloatArray) -> None:
        self.check_open()
        end = as_configuration(self.robot, q, "the command", DriverError)
        if self._is_limp:
            self.hold()
        start = self._target
        self._tick(lambda fraction: self._aim(start + (end - start) * fraction))

    def command_effort(self, effort: FloatArray) -> None:
        self.check_open()
        efforts = as_configuration(self.robot, effort, "the efforts", DriverError)
        self._tune(limp=True)
        self.data.ctrl[:] = 0.0
        self.data.ctrl[self._own] = efforts
        self._tick(lambda _: None)

    def _tick(self, before_step: Callable[[float], None]) -> None:
        count, forces, touching = max(round(1 / (self.rate * _STEP)), 1), [], set[tuple[int, ...]]()
        for step in range(1, count + 1):
            before_step(step / count)
            self._mujoco.mj_step(self.model, self.data)
            forces.append(self._forces())
            touching.update(map(tuple, self.model.geom_bodyid[self.data.contact.geom].tolist()))
        self._effort, self._wrench = (np.mean(rows, axis=0) for rows in zip(*forces, strict=True))
        for pair in touching:
            a, b = sorted(self.model.body(body).name.partition("/")[2] for body in pair)
            self.contacts.add((a, b))

    def hold(self) -> None:
        self._aim(np.where(joint_space_of(self.robot).active | self._is_limp, self.read().q, self._target))
        self._tune(limp=False)

    def limit_grip(self, share: float) -> None:
        jaws = ~joint_space_of(self.robot).active[self._sources]
        self.model.actuator_forcerange[jaws] = self._strengths[jaws] * share

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, DriverError) and error.kind == "tracking" and self.contacts:
            error.add_note(
                f"In MuJoCo, these touched: {', '.join(map(' and '.join, sorted(self.contacts)))}. It takes each "
                "connected piece of a mesh as its convex hull, so build a concave shape from convex ones."
            )
        super().__exit__(kind, error, traceback)

    def pose_of(self, name: str) -> Pose:
        """Where an obstacle is now."""
        body = self.data.body(self._obstacle(name).id)
        return Pose(body.xpos, xyzw=np.roll(body.xquat, -1))

    def move(self, name: str, to: Placement) -> None:
        """Put an obstacle that is not loose at another pose."""
        body, pose = self._obstacle(name), as_pose(to)
        if body.jntnum[0]:
            raise DriverError(f"obstacle {name!r} is loose, so only forces move it")
        body.pos, body.quat = pose.position, np.roll(pose.xyzw, 1)
        self._mujoco.mj_kinematics(self.model, self.data)

    def _obstacle(self, name: str) -> Any:
        if name not in self._obstacles:
            raise DriverError(unknown("obstacle", name, self._obstacles))
        return self.model.body(f"obstacle/{name}")

    def depth(self, at: Placement, intrinsics: ArrayLike, size: tuple[int, int]) -> FloatArray:
        """What a camera of `size`, as width and height, sees now; see `PointCloud.from_depth`. It needs no screen."""
        camera, (width, height) = as_pose(at), size
        rays = read_depth(np.ones((height, width)), intrinsics, None).points() @ camera.rotation.T
        hit, depths = np.empty(len(rays), np.int32), np.empty(len(rays))
        self._mujoco.mj_multiRay(
            self.model,
            self.data,
            camera.position.copy(),
            rays.ravel(),
            None,
            True,
            -1,
            hit,
            depths,
            None,
            len(rays),
            _FAR,
        )
        return np.where(hit < 0, np.inf, depths).reshape(height, width)


def _soften_arm(model: Any, root: int) -> None:
    """Of two geoms, the one of higher priority sets the contact. So a loose object is stiff against everything."""
    bodies, (first, last) = model.geom_bodyid, _ARM_IMPEDANCE[:2]
    moves = model.body_weldid[bodies] > 0
    own = moves & (model.body_rootid[bodies] == root)
    model.geom_priority[:] = 2 * moves - own
    # MuJoCo's contacts ask for accelerations, so they are scaled by each link's inverse mass.
    scale = model.body_invweight0[bodies[own], :1] * (1 - first) / first
    model.geom_solref[own] = -scale * (_ARM_STIFFNESS * last**2 / first, _ARM_DAMPING * last)
    model.geom_solimp[own], model.geom_friction[own, 0] = _ARM_IMPEDANCE, _ARM_FRICTION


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


class _Builder:
    def __init__(self, mujoco: Any, robot: Robot) -> None:
        self._mujoco, self.spec = mujoco, mujoco.MjSpec()
        self.spec.compiler.fusestatic, self.spec.compiler.degree = False, False
        # A link with no geometry still needs some mass to move.
        self.spec.compiler.boundmass, self.spec.compiler.boundinertia = 1e-3, 1e-7
        self.spec.compiler.balanceinertia = True
        option = self.spec.option
        option.timestep, option.integrator = _STEP, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        option.cone, option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
        # The robot's own rules decide which pairs are skipped, and they skip fewer.
        option.disableflags |= mujoco.mjtDisableBit.mjDSBL_FILTERPARENT
        # For each of MuJoCo's joints, in its order: its name, and how it follows a configuration.
        self.joint_names: list[str] = []
        self.drives: list[tuple[int, float, float]] = []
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
        for link, shapes in robot.links.items():
            for shape in shapes:
                self._add_shape(bodies[link], shape, shape.at)

    def add_scene(self, scene: Mapping[str, Shape], loose: list[str]) -> None:
        for name in set(loose) - set(scene):
            raise DriverError(f"loose names an {unknown('obstacle', name, scene)}")
        for name, shape in scene.items():
            body = self.spec.worldbody.add_body(name=f"obstacle/{name}", **_placement(shape.at))
            if name in loose:
                body.add_freejoint()
            self._add_shape(body, shape, Pose())

    def _add_shape(self, body: Any, shape: Shape, at: Pose) -> None:
        for geom in dispatch(shape, Geoms()):
            details: dict[str, Any] = {"type": getattr(self._mujoco.mjtGeom, f"mjGEOM_{geom.kind}")}
            if geom.hull is None:
                details["size"] = np.maximum(geom.size, _MIN_SIZE)
            else:
                details["meshname"] = name = f"piece{len(self.spec.meshes)}"
                self.spec.add_mesh(name=name, uservert=geom.hull.ravel())
            body.add_geom(density=_DENSITY, **_STIFF_CONTACT, **_placement(at @ geom.at), **details)
