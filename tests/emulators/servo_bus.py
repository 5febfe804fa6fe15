"""Six STS3215 servos on a pty, speaking the wire protocol."""

import json
import os
import select
import threading
import time
import tty
import weakref

import numpy as np

NAMES = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
RANGES = ((750, 3350), (760, 3330), (900, 3130), (880, 3220), (0, 4095), (2000, 3450))
# 4.7 rad/s.
STEPS_A_SECOND = 3060


def word(value):
    return int(value).to_bytes(2, "little")


class ServoBus:
    """`fault` may be set to "drop", "corrupt", "late", "missing", "blocked" or "overheat". `glitches` drops a few.

    `port` is a symbolic link, as in /dev/serial/by-id. The registers are as LeRobot leaves a follower's. Arms with
    another `homing` hold another calibration.
    """

    def __init__(self, folder, q, homing=100):
        folder.mkdir(exist_ok=True)
        self.calibration = folder / "arm.json"
        entries = {
            name: {"id": id, "drive_mode": 0, "homing_offset": homing - 60 * id, "range_min": low, "range_max": high}
            for id, (name, (low, high)) in enumerate(zip(NAMES, RANGES, strict=True), start=1)
        }
        self.calibration.write_text(json.dumps(entries))
        self.registers = {id: bytearray(90) for id in range(1, 7)}
        for entry, table in zip(entries.values(), self.registers.values(), strict=True):
            offset = entry["homing_offset"]
            table[3:5], table[9:13] = word(777), word(entry["range_min"]) + word(entry["range_max"])
            table[31:33] = word(abs(offset) | (offset < 0) << 11)
            table[16:18] = word(500 if entry["id"] == 6 else 1000)
        self._zeros = np.array([*np.mean(RANGES[:5], axis=1), RANGES[5][0] + 0.174533 * 4095 / (2 * np.pi)])
        self.steps = self._zeros + np.array(q) * 4095 / (2 * np.pi)
        self.fault, self.glitches, self.least_jaw = None, 0, 0
        # Each write to the goal registers, by servo, and the furthest that a goal was from its servo at torque-on.
        self.goals, self.jump = [], 0.0
        # The fault bits of each servo, and the servo and address of every write.
        self.status, self.writes = dict.fromkeys(self.registers, 0), []
        self.port = str(folder / "port")
        self.cycle_power()
        self.plug_in()

    def cycle_power(self):
        for table in self.registers.values():
            table[40], table[42:44], table[48:50] = 0, word(0), table[16:18]

    def plug_in(self):
        self._master, slave = os.openpty()
        # The pty's number stays taken after unplugging. A driver may still lease it, and another test must not get it.
        weakref.finalize(self, os.close, slave)
        tty.setraw(slave)
        os.symlink(os.ttyname(slave), self.port)
        self._moved_at, self._running = time.monotonic(), True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def q(self):
        return (self.steps - self._zeros) * 2 * np.pi / 4095

    @property
    def torque(self):
        return [table[40] for table in self.registers.values()]

    def register(self, id, address):
        return int.from_bytes(self.registers[id][address : address + 2], "little")

    def stiffen(self):
        """Leave the torque on at the present pose, as a program before this one might."""
        for table, steps in zip(self.registers.values(), self.steps, strict=True):
            table[42:44] = word(round(steps))
            table[40] = 1

    def unplug(self):
        if self._running:
            self._running = False
            self._thread.join()
            os.unlink(self.port)
            os.close(self._master)

    def _move(self):
        elapsed, self._moved_at = time.monotonic() - self._moved_at, time.monotonic()
        for index, table in enumerate(self.registers.values()):
            if table[40] and not (self.fault == "blocked" and index == 1):
                goal = np.clip(int.from_bytes(table[42:44], "little"), *RANGES[index])
                goal = max(goal, self.least_jaw) if index == 5 else goal
                self.steps[index] += np.clip(
                    goal - self.steps[index], -STEPS_A_SECOND * elapsed, STEPS_A_SECOND * elapsed
                )
            table[56:58] = word(round(self.steps[index]))
            table[65] = self.status[index + 1] | 4 * (self.fault == "overheat" and index == 2)

    def _serve(self):
        pending = b""
        while self._running:
            if select.select([self._master], [], [], 0.005)[0]:
                pending += os.read(self._master, 4096)
            self._move()
            while len(pending) > 3 and len(pending) >= pending[3] + 4:
                packet, pending = pending[: pending[3] + 4], pending[pending[3] + 4 :]
                assert packet[:2] == b"\xff\xff"
                assert ~sum(packet[2:-1]) & 0xFF == packet[-1]
                self._obey(packet[2], packet[4], packet[5:-1])

    def _obey(self, id, instruction, parameters):
        if instruction == 0x83:
            address, size = parameters[:2]
            rows = {parameters[at]: parameters[at + 1 : at + 1 + size] for at in range(2, len(parameters), size + 1)}
            self._write(address, rows)
        elif instruction == 3:
            self._write(parameters[0], {id: parameters[1:]})
            self._reply([(id, b"")])
        elif instruction == 1:
            self._reply([(id, b"")])
        elif instruction in (2, 0x82):
            address, size = parameters[:2]
            ids = [id] if instruction == 2 else parameters[2:]
            self._reply([(id, self.registers[id][address : address + size]) for id in ids])

    def _write(self, address, rows):
        if address == 42:
            self.goals.append({id: int.from_bytes(data, "little") for id, data in rows.items()})
        for id, data in rows.items():
            self.writes.append((id, address))
            table = self.registers[id]
            was_on = table[40]
            table[address : address + len(data)] = data
            # A real servo switches its torque on when it is given a goal.
            table[40] |= address == 42
            if table[40] and not was_on:
                self.jump = max(self.jump, abs(self.register(id, 42) - self.steps[id - 1]))

    def _reply(self, answers):
        if self.fault == "drop" or self.glitches:
            self.glitches = max(self.glitches - 1, 0)
            return
        packets = b""
        for id, data in answers:
            body = bytes([id, len(data) + 2, self.registers[id][65], *data])
            checksum = ~sum(body) + (self.fault == "corrupt") & 0xFF
            packets += b"" if self.fault == "missing" and id == 3 else b"\xff\xff" + body + bytes([checksum])
        if self.fault == "late":
            time.sleep(0.4)
        os.write(self._master, packets)
