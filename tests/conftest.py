import gc
import signal
import threading
import time

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import cspace
import robots
from planners.problems.wall import SCENE
from robots.control import loop, signals
from tests.helpers import ball_arm_urdf

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def signals_as_in_a_new_program():
    """A simulator that an earlier file left open would otherwise keep our handlers in place."""
    signals._watchers.clear()
    signals.watch_termination()()


@pytest.fixture(scope="module", autouse=True)
def short_garbage_collections():
    """Going through all that earlier files have imported takes half a second, which would stall an emulator."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def no_waiting(monkeypatch):
    """For code that cannot be given a clock. A loop in the main thread skips its sleeps; other threads keep time."""
    skipped = threading.local()

    def sleep(_, seconds):
        if threading.current_thread() is threading.main_thread():
            skipped.seconds = getattr(skipped, "seconds", 0) + seconds
        else:
            time.sleep(seconds)

    monkeypatch.setattr(loop._PreciseClock, "sleep", sleep)
    monkeypatch.setattr(loop._PreciseClock, "monotonic", lambda _: time.perf_counter() + getattr(skipped, "seconds", 0))


@pytest.fixture(scope="session")
def so101():
    return robots.load("so101")


@pytest.fixture(scope="session")
def panda():
    return robots.load("panda")


@pytest.fixture(scope="session")
def ur5e():
    return robots.load("ur5e")


@pytest.fixture(scope="session")
def ur_space(ur5e):
    return cspace.Space(ur5e, {"table": cspace.Box((2, 2, 0.04), at=(0, 0, -0.1))})


@pytest.fixture(scope="session")
def wall(so101):
    return cspace.Space(so101, SCENE, margin=0.005)


@pytest.fixture(scope="session")
def ball_space(tmp_path_factory):
    """A 2 mm ball on a 1 m arm, and another in its way. They touch from 0.521 to 0.529 rad."""
    arm = robots.load(ball_arm_urdf(tmp_path_factory.mktemp("ball")), max_acceleration=1)
    return cspace.Space(arm, {"bead": cspace.Sphere(0.002, at=(np.cos(0.525), np.sin(0.525), 0))}, margin=0)


@pytest.fixture(scope="session")
def planar_space():
    arm = robots.planar([0.3, 0.25], lower=-3, upper=3)
    return cspace.Space(arm, {"post": cspace.Cylinder(0.03, 0.2, at=(0.45, 0, 0))})
