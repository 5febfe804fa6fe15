"""Closed linkages as mimic joints, and how far that leaves each geom from where the true linkage has it.

MuJoCo says how far a linkage is from closed. It is solved along its motor's whole stroke, and a line is fitted to each
joint that follows. Where the loops leave some play, as in an adaptive gripper, its springs and stops take that up.
"""

import math
from collections.abc import Iterator

import numpy as np

from robots.errors import ModelError, listed
from robots.formats.mjcf.bodies import SLIDE, drawn_value, stated_range
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.division import Division
from robots.formats.mjcf.equalities import TIE_BY_HAND, Coupling, by_leader, couple, label_of, loops_of
from robots.formats.mjcf.linkages import joints_above
from robots.formats.mjcf.ranges import Range
from robots.values import BoolArray, FloatArray, IntArray

# [m] A finger may stray this far from its mimic joints. A linkage that carries other joints must be all but exact,
# since the tool's pose rests on it.
MAX_ERROR, MAX_ERROR_IN_AN_ARM = 0.02, 1e-4
_SAMPLES, _APPROACH_STEPS, _MAX_STEPS, _HALVINGS = 64, 16, 30, 14
# [m] A loop is closed within the first; and within the second by values that a user or a file has rounded.
_CLOSED, _NEARLY_CLOSED = 1e-7, 1e-4
# Closing outweighs the springs, which outweigh staying still.
_CLOSING_WEIGHT, _STILL_WEIGHT = 1e6, 1e-3
# [rad or m] Longer steps might land on the linkage's other assembly.
_LONGEST_STEP, _DIFFERENCE = 0.1, 1e-6
# A singular value below this fraction of the greatest is play.
_RANK = 1e-5
# Results are rounded, so that a parallelogram's are exact, and a robot's digest is the same on every machine.
_DECIMALS = 6


def close_loops(
    model: Model, division: Division, couplings: dict[int, Coupling]
) -> tuple[dict[int, Range], FloatArray]:
    """Adds to the `couplings`. It gives the ranges that replace joints' own, and each geom's error in metres."""
    ranges, errors = dict[int, Range](), np.zeros(model.ngeom)
    for equalities, joints in _mechanisms(model, division, couplings):
        linkage = _Linkage(model, division, couplings, equalities, joints)
        poses = linkage.stroke()
        fitted, lines = linkage.fitted(poses)
        errors += linkage.errors(poses, fitted)
        if (driver := linkage.driver) is not None:
            ranges[driver] = float(poses[0, 0]), float(poses[-1, 0])
        for follower, (multiplier, offset) in zip(linkage.followers, lines, strict=True):
            couple(couplings, follower, Coupling(driver, multiplier, offset))
            # The driver's range already keeps the true joint within its own.
            ranges[follower] = -math.inf, math.inf
    return ranges, errors


def _mechanisms(model: Model, division: Division, couplings: dict[int, Coupling]) -> list[tuple[list[int], set[int]]]:
    """The loops that must be solved together, with their independent joints."""
    found: list[tuple[list[int], set[int]]] = []
    for index, joints in loops_of(model).items():
        if joints & division.own:
            leaders = set(by_leader(model, couplings, dict.fromkeys(joints, math.nan))[0])
            sharing = [one for one in found if one[1] & leaders]
            found = [one for one in found if one not in sharing]
            equalities = sorted([index, *(other for one in sharing for other in one[0])])
            found.append((equalities, leaders.union(*(one[1] for one in sharing))))
    return found


class _Linkage:
    """A pose is the value of the `driver`, if one moves, and then those of the `followers`."""

    def __init__(
        self, model: Model, division: Division, couplings: dict[int, Coupling], equalities: list[int], joints: set[int]
    ) -> None:
        import mujoco

        self._model, self._division, self._couplings = model, division, dict(couplings)
        self._data, self._equalities = mujoco.MjData(model), equalities
        self._values = {joint: division.resting_value(joint) for joint in joints & division.posed}
        free = sorted(joints - division.posed)
        drawn = {joint: drawn_value(model, joint) for joint in joints}
        play = len(free) - _rank(self._jacobian(drawn, free))
        drivers = _drivers(division, free, bool(self._values))[:play]
        moving = [joint for joint in drivers if joint in division.named or not division.named]
        self._values |= {joint: division.resting_value(joint) for joint in drivers if joint not in moving}
        self.driver, self.followers = next(iter(moving), None), [joint for joint in free if joint not in drivers]
        self._joints = [*moving, *self.followers]
        if len(moving) > 1:
            raise self._refusal(
                f"is moved by joints {self._listed(moving)}, and a mimic joint follows only one; hold the others with "
                "fixed="
            )
        self._stiffness = model.jnt_stiffness[self.followers]
        if play - len(drivers) > np.count_nonzero(self._stiffness):
            raise self._refusal(
                f"leaves joints {self._listed(self.followers)} loose, with no motor or spring to place them; hold "
                f"{play - len(drivers)} of them with fixed="
            )

    def _listed(self, joints: list[int]) -> str:
        return listed(self._division.names[joint] for joint in joints)

    def _refusal(self, cause: str) -> ModelError:
        return ModelError(f"the linkage that {label_of(self._model, self._equalities[0])} closes {cause}")

    def _place(self, values: dict[int, float]) -> None:
        import mujoco

        model, qpos = self._model, self._data.qpos
        qpos[model.jnt_qposadr[list(values)]] = list(values.values())
        for joint, (leader, multiplier, offset) in self._couplings.items():
            travel = 0.0 if leader is None else qpos[model.jnt_qposadr[leader]] - drawn_value(model, leader)
            qpos[model.jnt_qposadr[joint]] = drawn_value(model, joint) + offset + multiplier * travel
        mujoco.mj_kinematics(model, self._data)

    def _gaps(self, values: dict[int, float]) -> FloatArray:
        import mujoco

        data = self._data
        self._place(values)
        for stage in (mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_makeConstraint):
            stage(self._model, data)
        return data.efc_pos[: data.ne][(data.efc_id[: data.ne, None] == self._equalities).any(axis=1)]

    def _jacobian(self, values: dict[int, float], joints: list[int]) -> FloatArray:
        gaps = self._gaps(values)
        columns = [self._gaps(values | {joint: values[joint] + _DIFFERENCE}) - gaps for joint in joints]
        return np.reshape(columns, (len(joints), len(gaps))).T / _DIFFERENCE

    def _named(self, pose: FloatArray) -> dict[int, float]:
        return self._values | dict(zip(self._joints, pose.tolist(), strict=True))

    def _settled(self, guess: FloatArray) -> tuple[FloatArray, float]:
        """The nearby pose that closes the loops best, within the followers' ranges; and the gap that it leaves."""
        from scipy.optimize import lsq_linear

        model, pose, count = self._model, guess.copy(), len(self.followers)
        own, springs = pose[len(pose) - count :], np.sqrt(self._stiffness / (self._stiffness.max(initial=0.0) or 1.0))
        lower, upper = np.reshape([stated_range(model, joint) for joint in self.followers], (count, 2)).T
        own[:], rest = own.clip(lower, upper), model.qpos_spring[model.jnt_qposadr[self.followers]]
        for _ in range(_MAX_STEPS if count else 0):
            values = self._named(pose)
            closing = _CLOSING_WEIGHT * self._jacobian(values, self.followers)
            wanted = -_CLOSING_WEIGHT * self._gaps(values), springs * (rest - own), np.zeros(count)
            bounds = np.maximum(lower - own, -_LONGEST_STEP), np.minimum(upper - own, _LONGEST_STEP)
            matrix = np.vstack([closing, np.diag(springs), _STILL_WEIGHT * np.eye(count)])
            own += (step := lsq_linear(matrix, np.concatenate(wanted), bounds, "bvls").x)
            if np.abs(step).max() < _CLOSED:
                break
        return pose, float(np.abs(self._gaps(self._named(pose))).max(initial=0.0))

    def _start(self) -> FloatArray:
        """Reached from the drawn pose in small steps, so that the linkage stays assembled as it is drawn."""
        model, held = self._model, self._values
        drawn = np.array([drawn_value(model, joint) for joint in self._joints])
        pose, shift = drawn.copy(), np.zeros(len(drawn))
        if self.driver is not None:
            shift[0] = np.clip(drawn[0], *stated_range(model, self.driver)) - drawn[0]
        for share in np.linspace(0, 1, _APPROACH_STEPS + 1)[1:]:
            self._values = {j: (1 - share) * drawn_value(model, j) + share * value for j, value in held.items()}
            pose, gap = self._settled(pose + shift / _APPROACH_STEPS)
        if gap > _NEARLY_CLOSED:
            values = ", ".join(f"{self._division.names[joint]!r} at {value:g}" for joint, value in held.items())
            raise self._refusal(
                f"stays {gap * 1000:.3g} mm open with {values or 'its joints in their ranges'}; name only its motor's "
                "joint in fixed=, at a value that it can reach, and the others follow"
            )
        return pose

    def stroke(self) -> FloatArray:
        """Poses in order, from one end of the driver's range to the other, or to where the linkage jams."""
        start = self._start()
        if self.driver is None:
            return start[None]
        limits = stated_range(self._model, self.driver)
        ends = [end if math.isfinite(end) else start[0] + math.copysign(math.tau, end) for end in limits]
        down, up = (list(self._towards(start, end, (ends[1] - ends[0]) / _SAMPLES)) for end in ends)
        poses, name = np.array([*down[::-1], start, *up]), self._listed([self.driver])
        if any(reached == end != limit for reached, end, limit in zip(poses[[0, -1], 0], ends, limits, strict=True)):
            raise self._refusal(f'has no end to its stroke; give joint {name} range="LOWER UPPER"')
        if np.ptp(poses[:, 0]) < _NEARLY_CLOSED:
            raise self._refusal(f"lets joint {name} move nowhere within the joints' ranges; hold it with fixed=")
        return poses

    def _towards(self, pose: FloatArray, end: float, step: float) -> Iterator[FloatArray]:
        slope, halvings = np.eye(len(pose))[0], 0
        closed = _CLOSED + self._settled(pose)[1]
        while pose[0] != end and halvings < _HALVINGS:
            value = end if abs(end - pose[0]) < 1.5 * step else pose[0] + math.copysign(step, end - pose[0])
            # Going straight on takes a parallelogram through its flat pose.
            after, gap = self._settled(np.append(value, (pose + slope * (value - pose[0]))[1:]))
            if gap <= closed:
                slope, pose = (after - pose) / (value - pose[0]), after
                yield pose
            else:
                step, halvings = step / 2, halvings + 1

    def fitted(self, poses: FloatArray) -> tuple[FloatArray, list[list[float]]]:
        """The same poses as mimic joints have them; and each follower's multiplier and offset, as in a `Coupling`."""
        drawn = np.array([drawn_value(self._model, joint) for joint in self._joints])
        travels = poses - drawn
        slopes = np.zeros(len(drawn))
        if self.driver is not None:
            slopes = ((travels[-1] - travels[0]) / np.ptp(travels[:, 0])).round(_DECIMALS) + 0.0
        # The chord, moved to the middle of the bow, strays least.
        bows = travels - travels[:, :1] * slopes
        offsets = ((bows.min(axis=0) + bows.max(axis=0)) / 2).round(_DECIMALS) + 0.0
        lines = np.column_stack([slopes, offsets])[len(drawn) - len(self.followers) :]
        return drawn + travels[:, :1] * slopes + offsets, lines.tolist()

    def errors(self, poses: FloatArray, fitted: FloatArray) -> FloatArray:
        """For each geom, a bound on how far a point of it is from its true place."""
        model, data = self._model, self._data
        tied = {joint for joint, coupling in self._couplings.items() if coupling.leader in self._joints}
        anchors, reaches, is_carried = self._levers({*self._joints, *tied})
        geoms = np.flatnonzero(anchors >= 0)
        anchors, bodies, strays = anchors[geoms], model.jnt_bodyid[anchors[geoms]], []
        for pair in zip(poses, fitted, strict=True):
            frames = []
            for pose in pair:
                self._place(self._named(pose))
                turns = data.xmat[bodies].reshape(-1, 3, 3)
                frames.append((data.xpos[bodies] + np.einsum("gij,gj->gi", turns, model.jnt_pos[anchors]), turns))
            (point, turn), (other_point, other_turn) = frames
            chords = np.linalg.norm(turn - other_turn, axis=(1, 2)) / math.sqrt(2)
            strays.append(np.linalg.norm(point - other_point, axis=1) + chords * reaches[geoms])
        errors = np.zeros(model.ngeom)
        # Between two samples it is allowed to grow by as much as it ever changes from one to the next.
        errors[geoms] = np.max(strays, axis=0) + np.abs(np.diff(strays, axis=0)).max(axis=0, initial=0.0)
        limits = np.where(is_carried, MAX_ERROR_IN_AN_ARM, MAX_ERROR)
        if not (errors <= limits).all():
            worst = int((errors / limits).argmax())
            raise self._refusal(
                f"is not linear enough: mimic joints would misplace a geom by {errors[worst] * 1000:.3g} mm, and the "
                f"limit is {limits[worst] * 1000:g} mm. Hold its motor's joint with fixed=, narrow that joint's range, "
                f"or {TIE_BY_HAND}"
            )
        return np.ceil(errors * 10**_DECIMALS - 0.1) / 10**_DECIMALS + 0.0

    def _levers(self, joints: set[int]) -> tuple[IntArray, FloatArray, BoolArray]:
        """For each geom: the nearest of the joints above it, or -1; the furthest that a point of it can be from that
        joint's anchor; and whether other joints come between."""
        model, data = self._model, self._data
        self._place({joint: drawn_value(model, joint) for joint in (*self._values, *self._joints)})
        anchors, reaches, is_carried = np.full(model.ngeom, -1), np.zeros(model.ngeom), np.zeros(model.ngeom, np.bool_)
        for geom in np.flatnonzero(self._division.in_robot[model.geom_bodyid]).tolist():
            point, reach = data.geom_xpos[geom], model.geom_rbound[geom]
            for joint in sorted(joints_above(model, model.geom_bodyid[geom]), reverse=True):
                body = model.jnt_bodyid[joint]
                anchor = data.xpos[body] + data.xmat[body].reshape(3, 3) @ model.jnt_pos[joint]
                point, reach = anchor, reach + math.dist(point, anchor)
                if joint in joints:
                    anchors[geom], reaches[geom] = joint, reach
                    break
                is_carried[geom] = True
                if model.jnt_type[joint] == SLIDE:
                    # One with no range is held.
                    ends = [drawn_value(model, joint), self._division.resting_value(joint), *model.jnt_range[joint]]
                    reach += np.ptp(ends)
        return anchors, reaches, is_carried


def _drivers(division: Division, joints: list[int], is_posed: bool) -> list[int]:
    """Its motors, unless the user names another joint in their place. With neither, its first joint leads."""
    named = [joint for joint in joints if joint in division.named]
    motors = sorted(
        division.actuated.intersection(joints), key=lambda j: (j not in named, j not in division.motorised, j)
    )
    if named and not set(named) & set(motors):
        return named[:1]
    return motors or ([] if is_posed else joints[:1])


def _rank(jacobian: FloatArray) -> int:
    sizes = np.linalg.svd(jacobian, compute_uv=False)
    return int((sizes > _RANK * sizes.max(initial=0.0)).sum())
