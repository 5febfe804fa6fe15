"""Kinematics of one pose at a time, as a servo loop asks for them, beside pinocchio's."""

import timeit
from pathlib import Path

import numpy as np
import pinocchio

import robots


def main() -> None:
    arm = robots.load("panda")
    model = pinocchio.buildModelFromUrdf(str(next(Path(robots.__file__).with_name("catalog").glob("panda/*.urdf"))))
    data, tool, q = model.createData(), model.getFrameId(arm.tool), (arm.lower + arm.upper) / 2
    both_fingers, axes = np.append(q, q[-1]), pinocchio.LOCAL_WORLD_ALIGNED

    def placement() -> object:
        pinocchio.forwardKinematics(model, data, both_fingers)
        return pinocchio.updateFramePlacement(model, data, tool)

    calls = {
        "fk": (lambda: arm.fk(q), placement),
        "jacobian": (
            lambda: arm.jacobian(q),
            lambda: pinocchio.computeFrameJacobian(model, data, both_fingers, tool, axes),
        ),
    }
    print("| The Panda's tool, one pose | Median, µs | pinocchio | Ratio |\n|---|---|---|---|")
    for name, pair in calls.items():
        rounds = [[1e3 * timeit.timeit(call, number=1000) for call in pair] for _ in range(100)]
        ours, theirs = np.median(rounds, axis=0)
        print(f"| `{name}` | {ours:.1f} | {theirs:.1f} | {ours / theirs:.1f}x |")


if __name__ == "__main__":
    main()
