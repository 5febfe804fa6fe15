"""`ik_all` beside EAIK, which solves some layouts of axes in closed form: how complete it is, and how long it takes."""

import argparse
import importlib.util
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import planners
import robots
from benchmarks.serial_arms import ABB_TYPE, XARM6_TYPE, serial_arm
from robots.values import FloatArray

# Two solutions are one if no joint differs by this many radians. Attempts tell solutions apart only at ten times that.
_SAME = 1e-3


def peer_for(robot: robots.Robot) -> Callable[[FloatArray], FloatArray] | None:
    """From a pose's matrix to EAIK's exact solutions; None if it refuses the arm."""
    from eaik.IK_HP import HPRobot

    zero = robot.fk(np.zeros(6))
    linear, axes = robot.jacobian(np.zeros(6)).reshape(2, 3, 6).transpose(0, 2, 1)
    points = zero.position + np.cross(axes, linear)
    peer = HPRobot(axes, np.diff([np.zeros(3), *points, zero.position], axis=0))
    unturned = robots.Pose(rotvec=-zero.rotvec).matrix

    def solve(matrix: FloatArray) -> FloatArray:
        found = peer.IK(matrix @ unturned)
        return found.Q[~found.is_LS]

    return solve if peer.hasKnownDecomposition() else None


def has_all(rows: FloatArray, wanted: FloatArray, within: float) -> bool:
    gaps = np.abs((rows[:, None] - wanted + math.pi) % math.tau - math.pi).max(axis=2)
    return bool((gaps.min(axis=0, initial=np.inf) < within).all())


def compare(name: str, robot: robots.Robot, count: int, has_peer: bool) -> None:
    """EAIK knows no limits, so each joint of the arm must have a whole turn."""
    q = np.random.default_rng(0).uniform(robot.lower, robot.upper, (count, 6))
    poses, peer = robot.fk(q), peer_for(robot) if has_peer else None
    own, others, sizes, has_source, has_peers = [], [], [], 0, 0
    for index in range(count):
        pose, began = poses[index], time.perf_counter()
        rows = planners.ik_all(robot, pose)
        own.append(time.perf_counter() - began)
        sizes.append(len(rows))
        has_source += has_all(rows, q[index : index + 1], _SAME if peer else 10 * _SAME)
        if peer:
            began = time.perf_counter()
            wanted = peer(pose.matrix)
            others.append(time.perf_counter() - began)
            has_peers += has_all(rows, wanted, _SAME)
    beside = f"{has_peers:,} | {np.median(others) * 1e6:.0f} us" if peer else "refused | " if has_peer else " | "
    print(f"| {name} | {np.mean(sizes):.1f} | {np.median(own) * 1e6:.0f} us | {has_source:,} | {beside} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--poses", type=int, default=10_000)
    count, has_peer = parser.parse_args().poses, importlib.util.find_spec("eaik") is not None
    print(f"| Of {count:,} poses | Rows | Time | With the pose's own joints | With all of EAIK's | EAIK's time |")
    print("|---|---|---|---|---|---|")
    compare("UR5e", robots.load("ur5e"), count, has_peer)
    for name, layout in (("ABB-type wrist", ABB_TYPE), ("xArm6's axes", XARM6_TYPE)):
        with tempfile.TemporaryDirectory() as folder:
            compare(name, serial_arm(Path(folder), *layout), count, has_peer)
    if not has_peer:
        print("\nEAIK is not installed, so nothing was compared with it: `pip install eaik`.")


if __name__ == "__main__":
    main()
