"""The lease on a serial port whose name may be a symbolic link."""

import os
from collections.abc import Callable

from robots.drivers.lease import take_lease
from robots.errors import DriverError


class PortLease:
    """Holds the device behind a port's name. An adapter that is plugged in again may come back as another device."""

    def __init__(self, port: str) -> None:
        self._port, self._ended = port, False
        self._device = os.path.realpath(port)
        self._release: Callable[[], None] | None = take_lease(self._device)

    def renew(self) -> None:
        """Move to the device that the name leads to. While it leads nowhere, the old lease is kept."""
        device = os.path.realpath(self._port)
        if device != self._device and os.path.exists(device):
            # The old device goes first, so that two arms which have swapped devices do not block each other for good.
            self._drop()
            self._device = device
        self._release = self._release or take_lease(self._device)
        if self._ended:
            self._drop()
            raise DriverError("the driver is closed; connect again")

    def end(self) -> None:
        self._ended = True
        self._drop()

    def _drop(self) -> None:
        release, self._release = self._release, None
        if release:
            release()
