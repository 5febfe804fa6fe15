"""How evenly `robots.execute` sends commands on this machine, beside a loop that only sleeps to the same schedule."""

import time
from collections import Counter

import numpy as np

import cspace
import planners
import robots
from robots.values import FloatArray

_SECONDS, _ROUNDS = 4.0, 3


def bare_times(rate: float) -> list[float]:
    began, times = time.monotonic(), []
    for tick in range(int(_SECONDS * rate)):
        time.sleep(max(began + tick / rate - time.monotonic(), 0))
        times.append(time.monotonic())
    return times


def guarded_times(rate: float) -> tuple[FloatArray, Counter[str]]:
    """A camera thread reports a ball 30 times a second. Once a second it moves onto the way ahead, or off it."""
    arm, start = robots.load("panda"), np.array([-2.5, -0.3, 0, -2, 0, 1.8, 0.7, 0.02])
    empty = cspace.Space(arm)
    motion = planners.plan(empty, start, start + 5 * np.eye(8)[0], duration=_SECONDS * 2)
    guard = planners.Replanner(empty, motion)
    with robots.connect("sim", arm, start=start, rate=rate) as driver:
        running, began = robots.Execution(motion, driver, guard=guard), time.monotonic()
        while not running.done:
            ahead = min(int(time.monotonic() - began) + 2.0, 0.8 * motion.duration)
            guard.update(empty.with_scene({"ball": cspace.Sphere(0.05, at=arm.fk(motion.at(ahead)).position)}))
            time.sleep(1 / 30)
        return running.wait().times, Counter(guard.events)


def main() -> None:
    arm = robots.load("so101")
    motion = planners.trapezoid([np.zeros(6), np.ones(6)], 1 / _SECONDS, 5, joint_names=arm.joint_names)
    gaps: dict[tuple[int, str], list[FloatArray]] = {}
    events: Counter[str] = Counter()
    for rate in (50, *[500] * _ROUNDS):
        with robots.connect("sim", arm, rate=rate) as driver:
            loops = {"`execute`": robots.execute(motion, driver).times, "bare sleep": bare_times(rate)}
        if rate == 500:
            loops["`execute` with a `Replanner`"], more = guarded_times(rate)
            events += more
        for label, times in loops.items():
            gaps.setdefault((rate, label), []).append(np.diff(times))
    print("| Asked, Hz | Loop | Kept, Hz | Jitter, us | Longest gap, ms |\n|---|---|---|---|---|")
    for (rate, label), rounds in gaps.items():
        every = np.concatenate(rounds)
        print(f"| {rate} | {label} | {1 / every.mean():.1f} | {every.std() * 1e6:.0f} | {every.max() * 1000:.2f} |")
    print("\nThe `Replanner`'s events: " + ", ".join(f"{count} {event}" for event, count in events.most_common()) + ".")


if __name__ == "__main__":
    main()
