"""A servo is sent random and hostile targets in random scenes, and coal, pinocchio and NumPy judge every command.

The scenes have thin obstacles, clouds, heavy held objects and cones. coal also checks poses 0.02 rad apart between the
commands. A twist that begins at rest must keep to its line, its stop included; once it slides along an obstacle, only
its turn is judged. Each part of a target that a step misses must be named in `held_back`.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pinocchio

import cspace
import planners
import robots
from benchmarks.oracle import Oracle
from cspace.space import validator_of
from robots import catalog
from robots.errors import Cause
from robots.values import FloatArray

ARMS = ("so101", "panda", "ur5e")
_STEPS_IN_A_SCENE = 1000
# coal checks each command, and poses between two that are further apart than this, in radians.
_AUDIT_STEP = 0.02
# In metres and radians: how far the tool may leave the line of a twist that began at rest, its stop included.
_MAX_ASTRAY = 0.01, 0.04
# A part of a target that is missed by more than these must be named: for a joint, a position and an angle; and as a
# fraction of a twist.
_MET_JOINT, _MET_POSITION, _MET_ANGLE, _MET_TWIST = 2e-6, 2e-4, 2e-3, 0.02
# In kilograms: about what each arm can hold near its base, but not at full stretch.
_HEAVY = {"so101": 0.5, "panda": 5.0, "ur5e": 12.0}


def random_space(robot: robots.Robot, random: np.random.Generator, mass: float) -> tuple[cspace.Space, FloatArray]:
    """Obstacles of every kind near a free pose, some as thin as foil; now and then a held object, or a cone."""
    empty = cspace.Space(robot, margin=random.choice([0, 0, 0.005]))
    poses = random.uniform(np.maximum(robot.lower, -3), np.minimum(robot.upper, 3), (100, len(robot.lower)))
    q, scene = poses[empty.is_free(poses)][0], {}
    size = np.linalg.norm(robot.fk(poses).position, axis=1).max()
    for number, tip in enumerate(robot.fk(poses[-12:]).position):
        at, sides = robots.Pose(tip, rpy=random.uniform(-3, 3, 3)), size * random.uniform(0.02, 0.3, 3)
        shape = (
            cspace.Box(sides),
            cspace.Box(sides * (4, 4, 0.002)),
            cspace.Sphere(sides[0] / 3),
            cspace.Cylinder(sides[0] / 50, 3 * sides[1]),
            cspace.PointCloud(random.normal(size=(30, 3)) * sides / 3, 0.001),
        )[number % 5].moved(at)
        scene |= {f"thing{number}": shape} if empty.with_scene({"one": shape}).is_free(q) else {}
    space = empty.with_scene(scene)
    if random.random() < 0.3:
        load = cspace.Box(size * np.array([0.03, 0.1, 0.03]), at=robot.fk(q) @ (0, 0, 0.08 * size))
        holding = space.with_scene(scene | {"load": load}).attach("load", q, mass=mass)
        space = holding if holding.is_free(q) else space
    return space.with_cone(robot.fk(q).rotation[:, 2], 0.7) if random.random() < 0.2 else space, q


def random_source(space: cspace.Space, random: np.random.Generator) -> Callable[[], object]:
    """Gives a target for each tick."""
    robot = space.robot

    def anywhere() -> FloatArray:
        return random.uniform(np.maximum(robot.lower, -4) - 0.3, np.minimum(robot.upper, 4) + 0.3)

    q, twist = anywhere(), planners.Twist(*random.normal(size=(2, 3)) * random.choice([0.1, 1, 100]))
    jog = planners.Twist(*(np.eye(6)[random.integers(6)] * random.choice([-1, -0.2, 0.2, 1])).reshape(2, 3))
    inside = random.choice([*space.scene.values(), cspace.Sphere(0)]).at
    sources: list[Callable[[], object]] = [
        lambda: q,
        lambda: q + random.normal(size=len(q)) * 0.05,
        anywhere,
        lambda: robot.fk(q),
        lambda: inside,
        lambda: planners.PoseGoal(inside.position),
        lambda: planners.PoseGoal(inside.position * 1000, direction=(0, 0, 1)),
        lambda: twist,
        lambda: jog,
        lambda: planners.Twist(jog.linear, None),
        lambda: [inside, {robot.joint_names[0]: q[0], robot.joint_names[-1]: q[-1]}],
        lambda: random.choice([q, q * np.nan, q * 1e5]),
        lambda: None,
    ]
    return sources[random.integers(len(sources))]


def run_scene(name: str, seed: int, steps: int = _STEPS_IN_A_SCENE) -> Counter[str]:
    """Counts of what held the steps back, and of faults."""
    random, robot = np.random.default_rng(seed), robots.load(name)
    space, q = random_space(robot, random, _HEAVY[name] * random.uniform(0.1, 1))
    rate = random.choice([30, 100, 100, 500])
    servo, commands = planners.Servo(space, q, rate=rate), [q, q]
    targets: list[object] = []
    causes: list[Cause | None] = []
    while len(targets) < steps:
        source, seconds = random_source(space, random), random.choice([0.03, 0.3, 1.5])
        # Half of the twists begin at rest and are held, so that all the motion is theirs.
        is_jog = isinstance(source(), planners.Twist) and random.random() < 0.5
        for _ in range(round(rate * (3 if is_jog else seconds))):
            is_jog = is_jog and bool(servo.velocity.any())
            if len(targets) < steps:
                targets.append(None if is_jog else source())
                commands.append(servo.step(targets[-1]))  # type: ignore[arg-type]
                causes.append(servo.held_back)
    while servo.velocity.any():
        commands.append(servo.step(None))
    counts = Counter(cause.kind if cause else "nothing" for cause in causes)
    for fault in faults_of(name, space, np.array([*commands, commands[-1]]), rate, targets, causes):
        print(f"{name}, seed {seed}: {fault}", file=sys.stderr)
        counts["faults"] += 1
    return counts


def faults_of(
    name: str,
    space: cspace.Space,
    commands: FloatArray,
    rate: float,
    targets: Sequence[object] = (),
    causes: Sequence[Cause | None] = (),
) -> list[str]:
    """The commands begin and end with two at rest. Each from the third on may have its target and its `held_back`."""
    robot, validator, bundled = space.robot, validator_of(space), catalog.find(name)
    assert bundled
    ignored = [pair for pair, why in space.ignored_pairs.items() if "touching" in why or "gripper" in why]
    oracle = Oracle(bundled.urdf, robot, ignored=ignored)
    oracle.set_scene(space.scene, {key: (held.link, held.shape, held.touch) for key, held in validator.held.items()})
    parts = np.ceil(np.abs(np.diff(commands, axis=0)).max(axis=1) / _AUDIT_STEP)
    knots = np.append(0, parts.cumsum())
    poses = np.column_stack([np.interp(np.arange(knots[-1] + 1), knots, column) for column in commands.T])
    resting = np.pad(commands, ((1, 1), (0, 0)), "edge")
    broken = {
        "a position": ((commands < robot.lower) | (commands > robot.upper)).any(),
        "a speed": (np.abs(np.diff(commands, axis=0)) * rate > robot.max_velocity * (1 + 1e-9)).any(),
        "an acceleration": (np.abs(np.diff(commands, 2, axis=0)) * rate**2 > robot.max_acceleration * (1 + 1e-6)).any(),
        "a jerk": (np.abs(np.diff(resting, 3, axis=0)) * rate**3 > robot.max_jerk * (1 + 1e-6)).any(),
        "an effort": passes_an_effort(oracle, space, commands, rate),
        "uncommanded motion": goes_astray(oracle, space, commands, targets, causes),
        "an unnamed miss": any(
            not all(part in str(cause) for part in missed_parts(oracle, commands[tick + 1 : tick + 3], target, rate))
            for tick, (target, cause) in enumerate(zip(targets, causes, strict=True))
        ),
        "a contact": oracle.any_collides(poses),
        "a cone": any(
            oracle.fk(q, cone.link)[:3, :3] @ cone.axis @ cone.direction < np.cos(cone.angle)
            for cone in validator.cones
            for q in poses
        ),
    }
    return [fault for fault, is_broken in broken.items() if is_broken]


def passes_an_effort(oracle: Oracle, space: cspace.Space, commands: FloatArray, rate: float) -> bool:
    """Of the arm's joints, by central differences, at each command that moves."""
    robot, model = space.robot, oracle.model.copy()
    for held in validator_of(space).held.values():
        if held.mass:
            frame = model.frames[model.getFrameId(held.link, pinocchio.BODY)]
            inertia = pinocchio.Inertia.FromBox(held.mass, *held.shape.size)  # type: ignore[attr-defined]
            model.inertias[frame.parentJoint] += (frame.placement * pinocchio.SE3(held.shape.at.matrix.copy())).act(
                inertia
            )
    # A joint that the robot does not list mimics its last one.
    names, data = list(model.names)[1:], model.createData()
    columns = [robot.joint_names.index(name) if name in robot.joint_names else -1 for name in names]
    q, limits = commands[:, columns], robot.max_effort[columns] * (1 + 1e-6)
    states = zip(q[1:-1], (q[2:] - q[:-2]) * rate / 2, np.diff(q, 2, axis=0) * rate**2, strict=True)
    return any((np.abs(pinocchio.rnea(model, data, *state)) > limits).any() for state in states if state[2].any())


def _moved(before: FloatArray, after: FloatArray) -> FloatArray:
    """The shift and the rotation vector, in the world's axes."""
    return np.array([after[:3, 3] - before[:3, 3], pinocchio.log3(after[:3, :3] @ before[:3, :3].T)])


def goes_astray(
    oracle: Oracle, space: cspace.Space, commands: FloatArray, targets: Sequence[object], causes: Sequence[Cause | None]
) -> bool:
    """For each twist that begins at rest, and the stop after it. Once it meets an obstacle, only its turn is judged."""
    twist, made, has_slid = None, np.zeros((2, 3)), False
    for tick, (target, cause) in enumerate(zip(targets, causes, strict=True)):
        if isinstance(target, planners.Twist) and (commands[tick] == commands[tick + 1]).all():
            if repr(target) != repr(twist):
                twist, made, has_slid = target, np.zeros((2, 3)), False
        elif target is not None and repr(target) != repr(twist):
            twist = None
        if twist is None:
            continue
        made += _moved(*(oracle.fk(q, space.robot.tool) for q in commands[tick + 1 : tick + 3]))
        has_slid |= bool(cause and cause.obstacle in space.scene and twist.linear.any())
        for asked, moved, most in zip(
            (None if has_slid else twist.linear, twist.angular), made, _MAX_ASTRAY, strict=True
        ):
            if asked is not None:
                along = asked * (moved @ asked) / (asked @ asked) if asked.any() else 0.0
                if np.linalg.norm(moved - along) > most:
                    return True
    return False


def missed_parts(oracle: Oracle, step: FloatArray, target: object, rate: float) -> list[str]:
    """The quoted names of the links and joints that a step, given as its two ends, left short of their targets."""
    robot, q = oracle.robot, step[1]
    if isinstance(target, list):
        return [name for part in target for name in missed_parts(oracle, step, part, rate)]
    if isinstance(target, np.ndarray):
        target = dict(zip(robot.joint_names, target, strict=True)) if np.abs(target).max() < 100 else None
    if target is None:
        return []
    if isinstance(target, dict):
        return [
            repr(name) for name, value in target.items() if abs(q[robot.joint_names.index(name)] - value) > _MET_JOINT
        ]
    tool = oracle.fk(q, robot.tool)
    if isinstance(target, planners.Twist):
        parts = zip((target.linear, target.angular), _moved(oracle.fk(step[0], robot.tool), tool) * rate, strict=True)
        is_missed = any(
            np.linalg.norm(made - asked) > _MET_TWIST * np.linalg.norm(asked) + _MET_ANGLE
            for asked, made in parts
            if asked is not None
        )
    elif isinstance(target, robots.Pose):
        is_missed = bool((np.linalg.norm(_moved(tool, target.matrix), axis=1) > (_MET_POSITION, _MET_ANGLE)).any())
    else:
        assert isinstance(target, planners.PoseGoal)
        is_missed = bool(np.linalg.norm(tool[:3, 3] - target.position) > _MET_POSITION)
    return [repr(robot.tool)] * is_missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    totals: Counter[str] = Counter()
    for number in range(-(-options.steps // _STEPS_IN_A_SCENE)):
        totals += run_scene(ARMS[number % len(ARMS)], options.seed * 10**6 + number)
    faults = totals.pop("faults", 0)
    print(f"{totals.total():,} steps, {faults} faults. Held back by: {dict(totals.most_common())}")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
