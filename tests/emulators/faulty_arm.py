"""A simulated arm that passes for a real one. Files in a folder give it faults, so they reach it in another process."""

import ctypes
import threading
import time
import warnings
from pathlib import Path

from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from robots.errors import DriverError


def install(folder):
    """With the folder on the path, `robots.connect` knows this driver as "faulty"."""
    (info := folder / "faulty_arm-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty-arm\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[cspace.drivers]\nfaulty = {__name__}:FaultyArm\n")


def hold_the_gil(seconds):
    ctypes.PyDLL(None).sleep(seconds)


class PunctualClock(SimulatedClock):
    """It takes real time, but never sees a late tick, however loaded the machine is."""

    def sleep(self, seconds):
        super().sleep(seconds)
        time.sleep(seconds)


class UnloadableError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


class FaultyArm(SimDriver):
    simulated = False

    def __init__(self, robot, *, folder: str, start=None, object_percent=None):
        super().__init__(robot, start=start, object_percent=object_percent)
        self._folder = Path(folder)
        self._connect()
        self.on_close("leave a mark", lambda: (self._folder / "closed").write_text(str(self._q[0])))

    def _has(self, fault):
        return (self._folder / fault).exists()

    def _has_once(self, fault):
        found = self._has(fault)
        if found:
            (self._folder / fault).unlink()
        return found

    def _connect(self):
        if self._has("slow to connect"):
            hold_the_gil(2)

    def read(self):
        if self._has("hang"):
            (self._folder / "stuck").touch()
            threading.Event().wait()
        if self._has("hold the GIL"):
            (self._folder / "stuck").touch()
            hold_the_gil(600)
        if self._has_once("unpicklable error"):
            raise ValueError("the cause", threading.Lock())
        if self._has_once("unloadable error"):
            raise UnloadableError("the", "cause")
        if self._has("unplugged") or self._has_once("glitch"):
            raise DriverError("the arm is unplugged", "link")
        state = super().read()
        if self._has_once("unpicklable state"):
            object.__setattr__(state, "lock", threading.Lock())
        return state

    def reopen(self):
        (self._folder / "reopened").touch()
        self._connect()


def warning_guard(trajectory, t):
    warnings.warn("the guard has doubts", stacklevel=1)
