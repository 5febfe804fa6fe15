"""One goal of an action, from sending it to its result. Nothing here waits."""

import time
from typing import Any

from robots.drivers.ros2.node import Node
from robots.errors import DriverError

SUCCEEDED, CANCELLED = 4, 5
_ANSWER_SECONDS = 1.0


class Goal:
    def __init__(self, node: Node, client: Any, name: str, message: Any) -> None:
        if not client.server_is_ready():
            raise DriverError(f"the action {name} is gone; is its controller running?", "link")
        self._node, self._name, self._sent_at = node, name, time.monotonic()
        self._handle: Any = None
        self._is_cancelled = False
        # Once it has ended, this has its `status` and its `result`.
        self.outcome: Any = None
        node.call_soon(lambda: client.send_goal_async(message).add_done_callback(self._take_answer))

    def _take_answer(self, future: Any) -> None:
        self._handle = handle = future.result()
        if handle.accepted:
            handle.get_result_async().add_done_callback(lambda ended: setattr(self, "outcome", ended.result()))
        # A goal that is accepted after it was given up must not run.
        self._pass_on_cancel()

    def _pass_on_cancel(self) -> None:
        if self._is_cancelled and self._handle is not None and not self.has_ended:
            self._handle.cancel_goal_async()

    @property
    def is_rejected(self) -> bool:
        return self._handle is not None and not self._handle.accepted

    @property
    def has_ended(self) -> bool:
        return self.outcome is not None or self.is_rejected

    def check_answered(self) -> None:
        if self._handle is None and time.monotonic() - self._sent_at > _ANSWER_SECONDS:
            raise DriverError(f"{self._name} has not answered within {_ANSWER_SECONDS:g} s", "link")

    def cancel(self) -> None:
        self._is_cancelled = True
        self._node.call_soon(self._pass_on_cancel)
