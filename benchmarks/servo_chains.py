"""A servo is sent random and hostile targets in random scenes, and coal and NumPy judge every command."""

import argparse
import sys
from collections import Counter
from collections.abc import Callable

import numpy as np

import cspace
import planners
import robots
from benchmarks.oracle import Oracle
from cspace.space import validator_of
from robots import catalog
from robots.values import FloatArray

ARMS = ("so101", "panda", "ur5e")
_STEPS_IN_A_SCENE = 1000
# coal checks each command, and poses between two that are further apart than this, in radians.
_AUDIT_STEP = 0.02


def random_space(robot: robots.Robot, random: np.random.Generator) -> tuple[cspace.Space, FloatArray]:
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
        holding = space.with_scene(scene | {"load": load}).attach("load", q)
        space = holding if holding.is_free(q) else space
    return space.with_cone(robot.fk(q).rotation[:, 2], 0.7) if random.random() < 0.2 else space, q


def random_source(space: cspace.Space, random: np.random.Generator) -> Callable[[], object]:
    """Gives a target for each tick."""
    robot = space.robot

    def anywhere() -> FloatArray:
        return random.uniform(np.maximum(robot.lower, -4) - 0.3, np.minimum(robot.upper, 4) + 0.3)

    q, twist = anywhere(), planners.Twist(*random.normal(size=(2, 3)) * random.choice([0.1, 1, 100]))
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
        lambda: random.choice([q, q * np.nan, q * 1e5]),
        lambda: None,
    ]
    return sources[random.integers(len(sources))]


def run_scene(name: str, seed: int, steps: int = _STEPS_IN_A_SCENE) -> Counter[str]:
    """Counts of what held the steps back, and of faults."""
    random, robot = np.random.default_rng(seed), robots.load(name)
    (space, q), rate, counts = random_space(robot, random), random.choice([30, 100, 100, 500]), Counter[str]()
    servo, commands = planners.Servo(space, q, rate=rate), [q, q]
    while len(commands) < steps + 2:
        source = random_source(space, random)
        for _ in range(min(round(rate * random.choice([0.03, 0.3, 1.5])), steps + 2 - len(commands))):
            commands.append(servo.step(source()))
            counts[getattr(servo.held_back, "kind", "nothing")] += 1
    while servo.velocity.any():
        commands.append(servo.step(None))
    for fault in faults_of(name, space, np.array([*commands, commands[-1]]), rate):
        print(f"{name}, seed {seed}: {fault}", file=sys.stderr)
        counts["faults"] += 1
    return counts


def faults_of(name: str, space: cspace.Space, commands: FloatArray, rate: float) -> list[str]:
    robot, validator, bundled = space.robot, validator_of(space), catalog.find(name)
    assert bundled
    ignored = [pair for pair, why in space.ignored_pairs.items() if "touching" in why or "gripper" in why]
    oracle = Oracle(bundled.urdf, robot, ignored=ignored)
    oracle.set_scene(space.scene, {key: (held.link, held.shape, held.touch) for key, held in validator.held.items()})
    parts = np.ceil(np.abs(np.diff(commands, axis=0)).max(axis=1) / _AUDIT_STEP)
    knots = np.append(0, parts.cumsum())
    poses = np.column_stack([np.interp(np.arange(knots[-1] + 1), knots, column) for column in commands.T])
    broken = {
        "a position": ((commands < robot.lower) | (commands > robot.upper)).any(),
        "a speed": (np.abs(np.diff(commands, axis=0)) * rate > robot.max_velocity * (1 + 1e-9)).any(),
        "an acceleration": (np.abs(np.diff(commands, 2, axis=0)) * rate**2 > robot.max_acceleration * (1 + 1e-6)).any(),
        "a contact": oracle.any_collides(poses),
        "a cone": any(
            oracle.fk(q, cone.link)[:3, :3] @ cone.axis @ cone.direction < np.cos(cone.angle)
            for cone in validator.cones
            for q in poses
        ),
    }
    return [fault for fault, is_broken in broken.items() if is_broken]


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
