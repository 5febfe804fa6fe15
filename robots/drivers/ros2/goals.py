"""One goal of an action, from sending it to its result. Nothing here waits."""

import time
from collections.abc import Callable
from typing import Any

from robots.drivers.ros2.node import Node
from robots.errors import DriverError

_CANCELLING, SUCCEEDED, CANCELLED, ABORTED = 3, 4, 5, 6
_ANSWER_SECONDS = 1.0


class Goal:
    """`then` is called in the node's thread, once the result has come."""

    def __init__(
        self, node: Node, client: Any, name: str, message: Any, then: Callable[[], None] = lambda: None
    ) -> None:
        if not client.server_is_ready():
            raise DriverError(f"the action {name} is gone; is its controller running?", "link")
        self._node, self._name, self._sent_at, self._then = node, name, time.monotonic(), then
        self._handle: Any = None
        self.is_cancelled = False
        # Once it has ended, this has its `status` and its `result`.
        self.outcome: Any = None
        node.call_soon(lambda: client.send_goal_async(message).add_done_callback(self._take_answer))

    def _take_answer(self, future: Any) -> None:
        self._handle = handle = future.result()
        if handle.accepted:
            handle.get_result_async().add_done_callback(self._take_outcome)
        # A goal that is accepted after it was given up must not run.
        self._pass_on_cancel()

    def _take_outcome(self, future: Any) -> None:
        self.outcome = future.result()
        self._then()

    def _pass_on_cancel(self) -> None:
        if self.is_cancelled and self._handle is not None and not self.has_ended:
            self._handle.cancel_goal_async()

    @property
    def is_rejected(self) -> bool:
        return self._handle is not None and not self._handle.accepted

    @property
    def has_ended(self) -> bool:
        return self.outcome is not None or self.is_rejected

    @property
    def is_cancelling(self) -> bool:
        """This shows at once, while the result waits for the server's timer."""
        return self._handle is not None and self._handle.status == _CANCELLING

    def check_answered(self) -> None:
        if self._handle is None and time.monotonic() - self._sent_at > _ANSWER_SECONDS:
            raise DriverError(f"{self._name} has not answered within {_ANSWER_SECONDS:g} s", "link")

    def cancel(self) -> None:
        self.is_cancelled = True
        self._node.call_soon(self._pass_on_cancel)
