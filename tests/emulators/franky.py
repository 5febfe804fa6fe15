"""franky-sim, a simulator of the FR3 and of libfranka's protocol that is not ours, with a record of what reaches it."""

import threading
import time
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np
from franky_sim import SimulationServer
from franky_sim.franka_robot_protocol import BaseCommand, MoveStatus, RobotCommand, RobotMode, UDPCommand
from franky_sim.mujoco_simulator import MujocoSimulator

from tests.emulators.franka_control import CYCLE, READY

# If a control loop has not looked at the clock for so many cycles, each further one takes so many seconds.
_PATIENCE, _CRAWL_SECONDS = 30, 0.01
# Of the protocol's 41 errors, the eighth is "cartesian_reflex".
_COLLISION = tuple(error == 7 for error in range(41))


class Franky:
    """It runs in a thread, and is the clock of the loops that drive it, so a loaded machine slows both alike.

    `motions` has the joint positions that arrived in each motion. `cube` is where a loose one of 40 mm and 0.2 kg is.
    It has no reflexes of its own, so one is reported for as long as `has_collided` is set.
    """

    host = "127.0.0.1"

    def __init__(self, cube):
        self._simulator = MujocoSimulator()
        self._simulator.init()
        self.arm = self._simulator.add_robot(initial_q=READY, initial_hand_width=0.04)
        body = ElementTree.SubElement(self._simulator.worldbody, "body", name="cube", pos=" ".join(map(str, cube)))
        ElementTree.SubElement(body, "freejoint")
        ElementTree.SubElement(body, "geom", type="box", size="0.02 0.02 0.02", mass="0.2")
        self._server = SimulationServer(self._simulator, [self.host])
        self._server.init()
        self.motions, self.is_in_loop = defaultdict(list), lambda: False
        server, handle = self.arm.server, self.arm.server._handle_udp_command

        def record(data):
            if server.current_motion_id:
                self.motions[self._ended].append(UDPCommand.from_bytes(data).q_c)
                handle(data)
                self._ended += not server.current_motion_id

        def report():
            if not self.has_collided:
                return server.robot_state.pack_state()
            if motion := server.current_motion_id:
                server.stop_motion(send_preemption_signal=False)
                server.reset_current_motion_id()
                BaseCommand.send_response(server._tcp_socket, RobotCommand.kMove, motion, MoveStatus.kReflexAborted)
                self.aborted.append(self.motions.pop(self._ended))
            reflex = {"robot_mode": RobotMode.kReflex, "errors": _COLLISION, "reflex_reason": _COLLISION}
            return server.robot_state.replace(**reflex).pack_state()

        server._handle_udp_command, server._get_state_bytes = record, report
        self.has_collided, self.aborted = False, []
        self._cycles = self._seen = self._ended = 0
        self._is_running = True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        while self._is_running:
            self._server.run_once()
            self._cycles += 1
            if self._cycles - self._seen > _PATIENCE and self.is_in_loop():
                time.sleep(_CRAWL_SECONDS)

    def monotonic(self):
        self._seen = self._cycles
        return self._cycles * CYCLE

    def sleep(self, seconds):
        end = self.monotonic() + seconds - CYCLE / 2
        while self.monotonic() < end:
            assert self._thread.is_alive()
            time.sleep(CYCLE / 2)

    @property
    def cube(self):
        return np.array(self._simulator.data.body("cube").xpos)

    def close(self):
        self._is_running = False
        self._thread.join()
        self._server.cleanup()
        self._simulator.cleanup()
