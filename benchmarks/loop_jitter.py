"""How evenly `robots.execute` sends commands on this machine, beside a loop that only sleeps to the same schedule."""

import time

import numpy as np

import planners
import robots

_SECONDS = 4.0


def bare_times(rate: float) -> list[float]:
    began, times = time.monotonic(), []
    for tick in range(int(_SECONDS * rate)):
        time.sleep(max(began + tick / rate - time.monotonic(), 0))
        times.append(time.monotonic())
    return times


def main() -> None:
    arm = robots.load("so101")
    motion = planners.trapezoid([np.zeros(6), np.ones(6)], 1 / _SECONDS, 5, joint_names=arm.joint_names)
    print("| Asked, Hz | Loop | Kept, Hz | Jitter, us | Longest gap, ms |\n|---|---|---|---|---|")
    for rate in (50, 500):
        with robots.connect("sim", arm, rate=rate) as driver:
            ours = robots.execute(motion, driver).times
        for label, gaps in (("`execute`", np.diff(ours)), ("bare sleep", np.diff(bare_times(rate)))):
            print(f"| {rate} | {label} | {1 / gaps.mean():.1f} | {gaps.std() * 1e6:.0f} | {gaps.max() * 1000:.2f} |")


if __name__ == "__main__":
    main()
