"""A UR controller's three ports, on an address of the loopback network.

It runs no URScript, but follows the main loop of ur_rtde's script: commands are a register that is read once a cycle,
a servo thread pursues its last target until it is killed, and a paused program reads nothing and keeps that thread.
Where the controller's behaviour is not known, it takes the worse case: the watchdog does not count during a pause.
"""

import gc
import itertools
import math
import multiprocessing
import os
import socket
import struct
import threading
import time
from contextlib import suppress

import numpy as np

# ur_rtde feeds the watchdog by clearing the command.
SERVO, SERVO_STOP, SET_WATCHDOG, KICK, STOP_SCRIPT, CLEAR = 11, 16, 35, 0, 255, 0
STOPPED, PLAYING, PAUSED = 1, 2, 4
_READY, _DONE = 1, 2
_PROCESSES = multiprocessing.get_context("spawn")
_SERIALS = itertools.count(1)
_FORMATS = {"DOUBLE": "d", "VECTOR6D": "6d", "INT32": "i", "UINT32": "I"}
_SAFETY_BITS = {"emergency stop": 1 << 7 | 1 << 6, "protective stop": 1 << 2, "safeguard stop": 1 << 4}
_FORCES = "actual_TCP_force", "actual_TCP_pose", "target_moment"
_DECELERATION = 5.0  # [rad/s^2]


def _type_of(name):
    if name in ("actual_q", *_FORCES):
        return "VECTOR6D"
    if name.endswith(("_bits", "runtime_state")):
        return "UINT32"
    return "DOUBLE" if name == "timestamp" or "double" in name or "speed" in name else "INT32"


def _shared_number(index):
    return property(lambda self: self._numbers[index], lambda self, value: self._numbers.__setitem__(index, value))


class _Shared:
    """What the test and the controller's process both see."""

    slider, program, watchdog_stops, uploads, speed, servoing, dashboard_obeys = map(_shared_number, range(7))

    def __init__(self, q):
        self._q, self._fault = _PROCESSES.RawArray("d", 6), _PROCESSES.RawArray("c", 32)
        self._codes, self._count = _PROCESSES.RawArray("i", 100_000), _PROCESSES.RawValue("i")
        self._numbers = _PROCESSES.RawArray("d", 7)
        self.forces = {name: _PROCESSES.RawArray("d", 6) for name in _FORCES}
        self.reset(q)

    def reset(self, q):
        """For an arm at rest."""
        self._q[:], self.fault, self.slider, self.dashboard_obeys = q, None, 1, True
        self._count.value = self.watchdog_stops = self.uploads = 0

    @property
    def q(self):
        return np.array(self._q)

    @property
    def fault(self):
        return self._fault.value.decode()

    @fault.setter
    def fault(self, name):
        self._fault.value = (name or "").encode()

    @property
    def codes(self):
        return self._codes[: self._count.value]


class UrController(_Shared):
    """With `lag`, the arm trails its targets by the lookahead, and by more as `slider` falls below 1.

    `fault` may be set, and cleared with None:
    - "emergency stop", "protective stop", "safeguard stop" and "pause" pause the program;
    - "blocked" stops the arm, "nan" spoils its readings, and "frozen" withholds them;
    - "stalled" holds up all traffic, and "dropped" resets the commanding connection, once.

    It is a process of its own, because ur_rtde keeps the GIL while it connects.
    """

    def __init__(self, q, *, version=(5, 11), lag=False):
        super().__init__(q)
        self._version, self._lag = version, lag
        # The ports are fixed, so each controller takes an address of its own.
        self.host = f"127.{1 + os.getpid() // 256 % 250}.{os.getpid() % 256}.{next(_SERIALS)}"
        self.boot()

    def boot(self):
        listening = _PROCESSES.Event()
        shared = {name: value for name, value in vars(self).items() if name != "_process"}
        self._process = _PROCESSES.Process(target=_Controller, args=(shared, listening), daemon=True)
        self._process.start()
        assert listening.wait(30)

    def unplug(self):
        self._process.kill()
        self._process.join()


class _Controller(_Shared):
    def __init__(self, shared, listening):
        vars(self).update(shared)
        # A real controller has a processor to itself, and does not wait for another test's compiler.
        with suppress(PermissionError):
            os.nice(-20)
        gc.disable()
        self._rate, self._began = 500 if self._version[0] > 3 else 125, time.monotonic()
        self._lock, self._streams, self._commander = threading.RLock(), {}, None
        self._register, self._velocity, self._starved = (CLEAR, b""), np.zeros(6), 0.0
        self._end_program()
        # PolyScope X has no dashboard server.
        dashboard = [(29999, self._dashboard)] if self._version[0] < 10 else []
        for port, serve in [(30004, self._rtde), (30003, self._script), *dashboard]:
            self._spawn(self._accept, socket.create_server((self.host, port)), serve)
        self._spawn(self._cycle)
        listening.set()
        multiprocessing.parent_process().join()

    def _spawn(self, job, *arguments):
        def run():
            with suppress(OSError, struct.error):
                job(*arguments)

        threading.Thread(target=run, daemon=True).start()

    def _accept(self, listener, serve):
        while True:
            connection = listener.accept()[0]
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._spawn(serve, connection)

    def _received(self, connection, size, flags=0):
        data = connection.recv(size, flags)
        while self.fault == "stalled":
            time.sleep(0.01)
        return data

    def _dashboard(self, connection):
        connection.sendall(b"Connected: Universal Robots Dashboard Server\n")
        answers = {b"PolyscopeVersion": b"URSoftware %d.%d.0.0" % self._version, b"get serial number": b"20185500001"}
        while line := self._received(connection, 1024).strip():
            answers[b"stop"] = b"Stopped" if self.dashboard_obeys else b"Failed to execute: stop"
            if line == b"stop" and self.dashboard_obeys:
                self._end_program()
            connection.sendall(answers.get(line, b"true") + b"\n")

    def _script(self, connection):
        text = b""
        while data := self._received(connection, 65536):
            text += data
            if b"Script Terminated" in text:
                self._await_commands()
                with self._lock:
                    self._end_program()
                    text, self._loaded = b"", True
                    self.uploads += 1

    def _await_commands(self):
        """A controller takes many cycles to compile a script, so it has read the commands that were sent before it."""
        deadline = time.monotonic() + 1
        while self._register[0] != CLEAR and time.monotonic() < deadline:
            time.sleep(0.005)

    def _rtde(self, connection):
        try:
            self._answer(connection)
        finally:
            with self._lock:
                self._streams.pop(connection, None)
                if self._commander is connection:
                    self._commander = None
                connection.close()

    def _answer(self, connection):
        names, rate, recipes = [], 125.0, 0
        while True:
            size, kind = struct.unpack(">HB", self._received(connection, 3, socket.MSG_WAITALL))
            body = connection.recv(size - 3, socket.MSG_WAITALL) if size > 3 else b""
            if kind == 118:
                _send(connection, kind, struct.pack(">4I", *self._version, 0, 0))
            elif kind in (79, 73):
                wanted = [name for name in body[8 * (kind == 79) :].decode().split(",") if name]
                types = list(map(_type_of, wanted))
                if kind == 79:
                    names, rate = wanted, struct.unpack(">d", body[:8])[0]
                elif self._commander in (None, connection):
                    self._commander, recipes = connection, recipes + 1
                else:
                    types = ["IN_USE"] * len(wanted)
                _send(connection, kind, bytes([recipes or 1]) + ",".join(types).encode())
            elif kind == 85:
                code = struct.unpack(">i", body[1:5])[0]
                self._codes[self._count.value] = code
                self._count.value += 1
                self._register, self._starved = (code, body[5:]), 0.0
                if self.fault == "dropped":
                    self.fault = None
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    return
            else:
                with self._lock:
                    _send(connection, kind, bytes([rate <= self._rate]))
                    if kind == 83 and rate <= self._rate:
                        layout = struct.Struct(">B" + "".join(_FORMATS[_type_of(name)] for name in names))
                        self._streams[connection] = names, layout, int(self._rate / rate)

    def _end_program(self):
        with self._lock:
            self._loaded = self._executing = self._braking = False
            self._target, self._watchdog, self._signal = None, math.inf, _READY

    def _cycle(self):
        before = time.monotonic()
        for tick in itertools.count():
            time.sleep(1 / self._rate)
            # Time in which the machine did not run this process is not counted against the client.
            now = time.monotonic()
            seconds, before = min(now - before, 0.016), now
            with self._lock:
                paused = self.fault in _SAFETY_BITS or self.fault == "pause"
                if self._loaded and not paused:
                    self._run_program(seconds)
                self._move(seconds, paused)
                self.program = STOPPED if not self._loaded else PAUSED if paused else PLAYING
                self.servoing = self._target is not None
                if self.fault not in ("frozen", "stalled"):
                    self._publish(tick)

    def _run_program(self, seconds):
        code, arguments = self._register
        self._starved += seconds
        if self._starved > self._watchdog:
            self.watchdog_stops += 1
            self._end_program()
        elif self._braking:
            if not self.speed:
                self._braking, self._signal = False, _DONE
        elif code == SERVO:
            values = struct.unpack(">11d", arguments)
            self._target, self._lookahead, self._signal = np.array(values[:6]), values[9], _READY
        elif code == CLEAR:
            self._executing, self._signal = False, _READY
        elif not self._executing:
            self._executing = True
            if code == SERVO_STOP:
                self._target, self._braking = None, True
            elif code == STOP_SCRIPT:
                self._end_program()
            else:
                self._signal = _DONE
                if code == SET_WATCHDOG:
                    self._watchdog = 1 / struct.unpack(">d", arguments)[0]

    def _move(self, seconds, paused):
        if self.fault == "blocked" or paused:
            self._velocity = np.zeros(6)
        elif self._target is not None:
            fraction = -math.expm1(-seconds * self.slider / self._lookahead) if self._lag else 1
            self._velocity = (self._target - self.q) * fraction / seconds
        elif self.speed:
            self._velocity *= max(0, 1 - _DECELERATION * seconds / self.speed) * self._lag
        if speed := np.abs(self._velocity).max():
            self._q[:] = self.q + self._velocity * seconds
        self.speed = speed

    def _publish(self, tick):
        playing = self.program == PLAYING
        values = {
            "timestamp": [time.monotonic() - self._began],
            "actual_q": self.q * (np.nan if self.fault == "nan" else 1),
            "safety_status_bits": [_SAFETY_BITS.get(self.fault, 1)],
            "robot_status_bits": [1 | 2 * playing],
            "runtime_state": [int(self.program)],
            "robot_mode": [7],
            "speed_scaling": [float(playing)],
            "target_speed_fraction": [self.slider],
            "output_int_register_0": [self._signal],
            **self.forces,
        }
        for connection, (names, layout, period) in self._streams.items():
            if tick % period == 0:
                with suppress(OSError):
                    _send(connection, 85, layout.pack(1, *(value for name in names for value in values.get(name, [0]))))


def _send(connection, kind, body):
    connection.sendall(struct.pack(">HB", len(body) + 3, kind) + body, socket.MSG_DONTWAIT)
