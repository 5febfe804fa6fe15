"""Stepping the simulation, with a servo on each joint."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robots.drivers.driver import Driver, State, client_library
from robots.drivers.mujoco_sim.building import STEP, Builder, soften_arm, suction_weld
from robots.drivers.mujoco_sim.carrying import Carrying
from robots.drivers.sim import starting_pose
from robots.errors import DriverError, unknown
from robots.geometry.depth import read_depth
from robots.geometry.moving import Moving
from robots.geometry.pose import Placement, Pose, as_pose
from robots.geometry.shapes import Shape
from robots.geometry.wrenches import in_world
from robots.model.configuration import Configuration, as_configuration
from robots.model.pairs import link_pairs, sensed_links
from robots.model.robot import Robot, description_of, joint_space_of
from robots.values import FloatArray, positive

# Each joint is a critically damped servo of this many radians a second, with force for this many rad/s^2.
_BANDWIDTH, _STRENGTH = 150.0, 150.0
# A limp joint that is let go loses its speed at about this rate a second.
_LIMP_DAMPING = 2.0
# Suction takes hold of what is within this many metres of the tool's origin.
_SUCTION_REACH = 0.005
_FAR = 1000.0


class MujocoDriver(Driver):
    """Built from the robot's collision shapes, with stiff servos that carry its weight.

    MuJoCo takes each connected piece of a mesh as its convex hull, but a gripper's are cut up first. The obstacles in
    `loose` are free bodies. `contacts` gathers every pair of names that has touched. Time passes by a tick with each
    command. A `Moving` obstacle keeps its course; if it is loose, until it is gripped. What that rides on has no
    friction meanwhile.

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
        # The pairs of geoms that touched in each tick of the last second.
        self._recent: deque[set[tuple[int, ...]]] = deque(maxlen=int(self.rate) + 1)
        self._reads, self._obstacles, self._loose = 0, tuple(scene or ()), list(loose)
        builder = Builder(mujoco, robot)
        builder.add_scene(scene or {}, self._loose)
        for a, b in {*ignore_pairs, *((a, b) for a, b, reason in link_pairs(robot) if reason)}:
            builder.spec.add_exclude(bodyname1=f"link/{a}", bodyname2=f"link/{b}")
        try:
            self.model = builder.spec.compile()
        except ValueError as error:
            raise DriverError(f"MuJoCo cannot build this model: {error}") from None
        soften_arm(self.model, self.model.body(f"link/{description_of(robot).root}").id)
        self.data = mujoco.MjData(self.model)
        self._carrying = Carrying(mujoco, self.model, scene or {}, self._loose)
        # Among moving obstacles, suction is switched from another thread while the arm moves.
        self._lock = threading.Lock()
        self._sources, self._multipliers, self._offsets = map(np.array, zip(*builder.drives, strict=True))
        self._own = [builder.joint_names.index(name) for name in robot.joint_names]
        # For each tool: its body, and those whose contacts it feels.
        self._tools = {tool: self.model.body(f"link/{tool}").id for tool in builder.tools}
        self._sensed = [[self.model.body(f"link/{link}").id for link in sensed_links(robot, t)] for t in self._tools]
        self._tared: FloatArray = np.zeros((len(self._tools), 6))
        self._inertias = self._greatest_inertias()
        self._strengths = np.outer(self._inertias * _STRENGTH, (-1, 1))
        self.model.actuator_forcerange[:] = self._strengths
        self._aim(starting_pose(robot, start))
        self.data.qpos[: self.model.nu] = self.data.ctrl
        self._tune(limp=False)
        mujoco.mj_forward(self.model, self.data)
        self._effort, self._wrenches = self._forces()

    def _greatest_inertias(self) -> FloatArray:
        """Over some poses: a joint that turns almost nothing at zero may swing the whole arm elsewhere.

        They count the heaviest loose obstacle as held by each tool, or the arm would sag under it.
        """
        model, data, inertias = self.model, self._mujoco.MjData(self.model), np.zeros(self.model.nu)
        loads = [self._obstacle(name) for name in self._loose]
        mass = max((float(load.mass[0]) for load in loads), default=0.0)
        # That about a point on its surface, for a shape as plain as a box.
        moment = 4 * max((float(load.inertia.max()) for load in loads), default=0.0)
        for q in np.random.default_rng(0).uniform(
            *joint_space_of(self.robot).finite_range, (20, len(self.robot.lower))
        ):
            data.qpos[: model.nu] = q[self._sources] * self._multipliers + self._offsets
            self._mujoco.mj_fwdPosition(model, data)
            loaded, linear, angular = np.zeros(model.nv), np.empty((3, model.nv)), np.empty((3, model.nv))
            for tool in self._tools.values():
                self._mujoco.mj_jacBody(model, data, linear, angular, tool)
                loaded += mass * (linear**2).sum(axis=0) + moment * (angular**2).sum(axis=0)
            for joint, acceleration in enumerate(np.eye(model.nv)[: model.nu]):
                forces = np.empty(model.nv)
                self._mujoco.mj_mulM(model, data, forces, acceleration)
                inertias[joint] = max(inertias[joint], forces[joint] + loaded[joint])
        return inertias

    def _tune(self, limp: bool) -> None:
        """A limp joint's control is its effort, and it has a little viscous friction."""
        model, inertias, self._is_limp = self.model, self._inertias, limp
        stiffness = inertias * _BANDWIDTH**2
        model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1] = (1, 0) if limp else (stiffness, -stiffness)
        model.actuator_biasprm[:, 2] = -inertias * (_LIMP_DAMPING if limp else 2 * _BANDWIDTH)

    def _forces(self) -> tuple[FloatArray, FloatArray]:
        """The effort of each of MuJoCo's joints, and the wrench on each tool, as of the last step."""
        model, data = self.model, self.data
        wrenches = np.zeros((len(self._tools), 6))
        if data.ncon or (self._loose and data.ne) or data.xfrc_applied.any():
            self._mujoco.mj_rnePostConstraint(model, data)
            for row, (tool, sensed) in enumerate(zip(self._tools.values(), self._sensed, strict=True)):
                # MuJoCo gives the torque first, and about the centre of mass of the whole arm.
                lever = data.subtree_com[model.body_rootid[tool]] - data.xpos[tool]
                wrenches[row] = in_world(np.roll(data.cfrc_ext[sensed].sum(axis=0), 3), np.eye(3), lever)
        return (data.qfrc_actuator + data.qfrc_gravcomp)[: model.nu], wrenches

    def _aim(self, q: FloatArray) -> None:
        self._target = q
        self.data.ctrl[:] = q[self._sources] * self._multipliers + self._offsets

    def read(self) -> State:
        self.check_open()
        self._reads += 1
        effort = np.bincount(self._sources, self._effort * self._multipliers, len(self._own)).astype(np.float64)
        wrench = self._wrenches[0] - self.wrench_offset
        return State(self.data.qpos[self._own], self._reads, effort=effort, wrench=wrench)

    def _read_at(self, tool: str) -> State:
        state, row = self.read(), list(self._tools).index(tool)
        return replace(state, wrench=self._wrenches[row] - self._tared[row]) if row else state

    def tare(self) -> None:
        super().tare()
        self._tared = self._wrenches.copy()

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
        self._step(max(round(1 / (self.rate * STEP)), 1), before_step)

    def _step(self, count: int, before_step: Callable[[float], None]) -> None:
        forces, touching = [], set[tuple[int, ...]]()
        with self._lock:
            for step in range(1, count + 1):
                before_step(step / count)
                self._carrying.before_step(self.data)
                self._mujoco.mj_step(self.model, self.data)
                forces.append(self._forces())
                touching.update(map(tuple, self.data.contact.geom.tolist()))
        self._effort, self._wrenches = (np.mean(rows, axis=0) for rows in zip(*forces, strict=True))
        self._recent.append(touching)
        for pair in set(map(tuple, self.model.geom_bodyid[list(touching)].tolist())):
            a, b = sorted(self.model.body(body).name.partition("/")[2] for body in pair)
            self.contacts.add((a, b))

    def _expect_time_zero(self, waited: float, courses: Mapping[str, Moving]) -> None:
        # The time that planning took has not passed here, so the courses tell better than the wait does.
        seconds = self._carrying.seconds_until(courses)
        if steps := max(round((waited if seconds is None else seconds) / STEP), 0):
            self._step(steps, lambda _: None)
        # A command is reached at the end of its tick, and the arm then trails it.
        self._carrying.pause = round((1 / self.rate + self.usual_lag) / STEP)

    @property
    def course_time(self) -> float:
        """The seconds that its `Moving` obstacles have gone. Plan the next motion in `space.after` that."""
        return self._carrying.steps * STEP

    def hold(self) -> None:
        self._aim(np.where(joint_space_of(self.robot).active | self._is_limp, self.read().q, self._target))
        self._tune(limp=False)

    def limit_grip(self, share: float) -> None:
        jaws = ~joint_space_of(self.robot).active[self._sources]
        self.model.actuator_forcerange[jaws] = self._strengths[jaws] * share

    def suction(self, on: bool, tool: str | None = None) -> bool:
        """Take rigid hold of the loose obstacle at a tool's origin, or let go. It gives whether one is held."""
        self.check_open()
        tool = self.robot.tool if tool is None else tool
        if tool not in self._tools:
            raise DriverError(unknown("tool", tool, self._tools))
        with self._lock:
            return self._weld(on, tool)

    def _weld(self, on: bool, tool: str) -> bool:
        welds = {name: self.model.equality(suction_weld(tool, name)) for name in self._loose}
        self.data.eq_active[[weld.id for weld in welds.values()]] = False
        self._mujoco.mj_kinematics(self.model, self.data)
        gap, name = min(((self._gap(tool, name), name) for name in welds), default=(np.inf, ""))
        if not on or gap > _SUCTION_REACH:
            return False
        held = self._pose_of(self._tools[tool]).inverse() @ self.pose_of(name)
        # The anchor in the obstacle's frame, the obstacle's pose in the tool's, and the weight of torques.
        welds[name].data[:11] = 0, 0, 0, *held.position, *np.roll(held.xyzw, 1), 1
        self.data.eq_active[welds[name].id] = True
        self._carrying.let_go(self._obstacle(name).id)
        return True

    def _gap(self, tool: str, name: str) -> float:
        tip, geoms = (
            self.model.geom(f"tip/{tool}").id,
            np.flatnonzero(self.model.geom_bodyid == self._obstacle(name).id),
        )
        return min((self._mujoco.mj_geomDistance(self.model, self.data, tip, g, 1.0, None) for g in geoms), default=1.0)

    @property
    def obstacles(self) -> Mapping[str, bool]:
        """For each, whether it is loose."""
        return {name: name in self._loose for name in self._obstacles}

    def _obstruction(self) -> str:
        touches = {(self._body_of(a), self._body_of(b), a, b) for tick in list(self._recent) for a, b in tick}
        # What the arm has hold of may have met something too.
        own = {body for a, b, *_ in touches if a.startswith("link/") or b.startswith("link/") for body in (a, b)}
        own -= {f"obstacle/{name}" for name in self._obstacles if name not in self._loose}
        if not (touches := {touch for touch in touches if own.intersection(touch[:2])}):
            return ""
        pairs = {" and ".join(sorted(body.partition("/")[2] for body in touch[:2])) for touch in touches}
        words = f". In MuJoCo, these touched: {', '.join(sorted(pairs))}"
        if any(a.startswith("link/") and b.startswith("link/") for a, b, *_ in touches):
            words += ". For links that always overlap, connect with ignore_pairs=space.ignored_pairs"
        if (self.model.geom_type[[touch[2:] for touch in touches]] == self._mujoco.mjtGeom.mjGEOM_MESH).any():
            words += (
                ". It collides meshes as convex hulls, which fill hollows that the proof takes as free; "
                "if a pair should have been apart, build its concave shape from convex ones"
            )
        return words

    def _body_of(self, geom: int) -> str:
        return str(self.model.body(self.model.geom_bodyid[geom]).name)

    def pose_of(self, name: str) -> Pose:
        """Where an obstacle is now."""
        return self._pose_of(self._obstacle(name).id)

    def _pose_of(self, body: int) -> Pose:
        return Pose(self.data.xpos[body], xyzw=np.roll(self.data.xquat[body], -1))

    def move(self, name: str, to: Placement) -> None:
        """Put an obstacle that is not loose at another pose."""
        body, pose = self._obstacle(name), as_pose(to)
        if body.jntnum[0]:
            raise DriverError(f"obstacle {name!r} is loose, so only forces move it")
        self._carrying.let_go(body.id)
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
