"""A UR controller's three ports, on an address of the loopback network. It runs no URScript."""

import itertools
import multiprocessing
import os
import socket
import struct
import threading
import time
from contextlib import suppress

import numpy as np

SERVO, SERVO_STOP, SET_WATCHDOG, KICK, STOP_SCRIPT, CLEAR = 11, 16, 35, 99, 255, 0
_PROCESSES = multiprocessing.get_context("spawn")
_SERIALS = itertools.count(1)
_FORMATS = {"DOUBLE": "d", "VECTOR6D": "6d", "INT32": "i", "UINT32": "I"}


def _type_of(name):
    if name == "actual_q":
        return "VECTOR6D"
    if name.endswith(("_bits", "runtime_state")):
        return "UINT32"
    return "DOUBLE" if name == "timestamp" or "double" in name else "INT32"


class _Shared:
    """What the test and the controller's process both see."""

    def __init__(self, q):
        self._q, self._fault = _PROCESSES.RawArray("d", list(q)), _PROCESSES.RawArray("c", 32)
        self._codes, self._count = _PROCESSES.RawArray("i", 100_000), _PROCESSES.RawValue("i")

    @property
    def q(self):
        return np.array(self._q)

    @property
    def fault(self):
        return self._fault.value.decode()

    @fault.setter
    def fault(self, name):
        self._fault.value = name.encode()

    @property
    def codes(self):
        return self._codes[: self._count.value]


class UrController(_Shared):
    """`fault` may be set to "frozen", "nan", "blocked", "emergency stop" or "protective stop".

    It is a process of its own, because ur_rtde keeps the GIL while it connects.
    """

    def __init__(self, q):
        super().__init__(q)
        # The ports are fixed, so each controller takes an address of its own.
        self.host = f"127.{1 + os.getpid() // 256 % 250}.{os.getpid() % 256}.{next(_SERIALS)}"
        listening = _PROCESSES.Event()
        self._process = _PROCESSES.Process(target=_Controller, args=(dict(vars(self)), listening), daemon=True)
        self._process.start()
        assert listening.wait(30)

    def unplug(self):
        self._process.kill()
        self._process.join()


class _Controller(_Shared):
    def __init__(self, shared, listening):
        vars(self).update(shared)
        self._playing, self._ready, self._began = False, 1, time.monotonic()
        for port, serve in ((30004, self._rtde), (29999, self._dashboard), (30003, self._script)):
            self._spawn(self._accept, socket.create_server((self.host, port)), serve)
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

    def _dashboard(self, connection):
        connection.sendall(b"Connected: Universal Robots Dashboard Server\n")
        answers = {
            b"PolyscopeVersion": b"URSoftware 5.11.0.0",
            b"get serial number": b"20185500001",
            b"stop": b"Stopped",
        }
        while line := connection.recv(1024):
            self._playing &= line.strip() != b"stop"
            connection.sendall(answers.get(line.strip(), b"true") + b"\n")

    def _script(self, connection):
        while connection.recv(65536):
            self._playing, self._ready = True, 1

    def _rtde(self, connection):
        names, rate, recipes = [], 125.0, 0

        def send(kind, body):
            connection.sendall(struct.pack(">HB", len(body) + 3, kind) + body)

        while True:
            size, kind = struct.unpack(">HB", connection.recv(3, socket.MSG_WAITALL))
            body = connection.recv(size - 3, socket.MSG_WAITALL) if size > 3 else b""
            if kind == 118:
                send(kind, struct.pack(">4I", 5, 11, 0, 0))
            elif kind in (79, 73):
                wanted = [name for name in body[8 * (kind == 79) :].decode().split(",") if name]
                if kind == 79:
                    names, rate = wanted, struct.unpack(">d", body[:8])[0]
                recipes += kind == 73
                send(kind, bytes([recipes or 1]) + ",".join(map(_type_of, wanted)).encode())
            elif kind == 85:
                self._obey(struct.unpack(">i", body[1:5])[0], body[5:])
            else:
                send(kind, b"\x01")
                if kind == 83:
                    self._spawn(self._stream, send, names, rate)

    def _obey(self, code, arguments):
        self._codes[self._count.value] = code
        self._count.value += 1
        if code == SERVO and self.fault not in ("blocked", "emergency stop", "protective stop"):
            self._q[:] = struct.unpack(">6d", arguments[:48])
        self._ready = 2 if code in (SERVO_STOP, SET_WATCHDOG) else 1 if code == CLEAR else self._ready
        self._playing &= code != STOP_SCRIPT

    def _stream(self, send, names, rate):
        layout = ">B" + "".join(_FORMATS[_type_of(name)] for name in names)
        while True:
            time.sleep(1 / rate)
            bits = {"emergency stop": 1 << 7 | 1 << 6, "protective stop": 1 << 2}.get(self.fault, 1)
            playing = self._playing and bits == 1
            values = {
                "timestamp": [time.monotonic() - self._began],
                "actual_q": self.q * (np.nan if self.fault == "nan" else 1),
                "safety_status_bits": [bits],
                "robot_status_bits": [1 | 2 * playing],
                "runtime_state": [1 + playing],
                "robot_mode": [7],
                "output_int_register_0": [self._ready],
            }
            if self.fault != "frozen":
                send(85, struct.pack(layout, 1, *(value for name in names for value in values.get(name, [0]))))
