"""One connection to a Franka Hand. This module is run as the program of a child process.

pylibfranka holds the GIL until the jaws have stopped, so nothing else can share that process. Widths are in metres.
"""

from contextlib import suppress

import pylibfranka as franka

from robots.drivers.franka.channel import Channel, in_words
from robots.errors import DriverError

# The rate at which the width changes, in m/s.
_SPEED = 0.1
# A grasp fails, and may let go, if it ends further than this from its width. So it is the whole travel.
_ANY_WIDTH = 0.08


class _Session:
    def __init__(self, host: str) -> None:
        self._hand = franka.Gripper(host)
        self.max_width = self._hand.read_once().max_width

    def read(self) -> float:
        return self._hand.read_once().width

    def move(self, width: float) -> float:
        """Jaws that meet something fail, which the width tells too."""
        with suppress(franka.CommandException):
            self._hand.move(min(width, self.max_width), _SPEED)
        return self.read()

    def grasp(self, width: float, force: float) -> float:
        try:
            self._hand.grasp(width, _SPEED, force, _ANY_WIDTH, _ANY_WIDTH)
        except franka.CommandException as error:
            raise DriverError(f"the hand did not grasp: {in_words(error)}", "aborted") from None
        return self.read()


def _serve(channel: Channel) -> None:
    try:
        session = _Session(**channel.options)
    except (franka.FrankaException, RuntimeError) as error:
        message = f"cannot connect to the hand at {channel.options['host']}: {in_words(error)}"
        return channel.reply(0, error=DriverError(f"{message} (for an arm without one, pass joints= to load)", "link"))
    channel.reply(0, (session.max_width, session.read()))
    while channel.is_open:
        channel.serve(session, None)


if __name__ == "__main__":
    _serve(Channel())
