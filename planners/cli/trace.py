"""`cspace diagnose --trace`: a passive capture of one controller's traffic, through tcpdump."""

import argparse
import getpass
import re
import shutil
import socket
import subprocess
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from planners.cli.devices import driver_options
from planners.cli.terminal import Terminal
from robots.drivers.driver import driver_class
from robots.errors import DriverError, ModelError
from robots.units import quantity

_MAX_SECONDS = 86_400.0
# Of each packet, the headers and the start of its content. The ring has this many files of so many megabytes.
_SNAPSHOT_BYTES, _FILES, _MEGABYTES = 128, 4, 8
_START_SECONDS = _STOP_SECONDS = 5.0
_PACKET = re.compile(r"^(\d+\.\d+) .*?IP ([\d.]+)\.(\d+) > ([\d.]+)\.(\d+): (?:Flags \[(.*?)\])?", re.MULTILINE)


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    seconds, folder = quantity(options.trace, "s"), options.output or Path("trace")
    if not 0 < seconds <= _MAX_SECONDS:
        raise ModelError(f"--trace must be above 0 and at most {_MAX_SECONDS:g} s, not {options.trace}")
    if options.steps or options.resume:
        raise ModelError("--trace opens no driver, so it cannot go with --steps or --resume")
    host, ports = _endpoint(options)
    if not (program := shutil.which("tcpdump")):
        raise DriverError("--trace needs tcpdump, which is not on the PATH; install it")
    if folder.exists():
        raise ModelError(f"{folder} exists; give a new folder with -o")
    # The folder appears only once the capture has succeeded.
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".trace") as scratch:
        (ring := Path(scratch, "ring")).mkdir()
        expression = f"host {host} and ({' or '.join(f'port {port}' for port in ports)})"
        terminal.note(f"Listening to {expression} for {seconds:g} s. Ctrl-C stops.")
        dropped = _capture(program, options.interface, expression, ring, seconds)
        if not (rows := _summary(program, ring.iterdir(), host, ports)):
            raise DriverError(
                f"no packet passed to or from {host} on those ports; a trace only listens, so run it beside the "
                "program that talks to the arm",
                "link",
            )
        ring.rename(folder)
    terminal.table(["Port", "Direction", "Packets", "Median gap (ms)", "Longest gap (ms)", "Resets"], rows)
    if dropped:
        terminal.say(f"tcpdump missed {dropped} packets, so some gaps are its own.", "yellow")
    terminal.say(f"Wrote {folder}, with at most the last {_FILES * _MEGABYTES} MB. No driver was opened.")
    return 0


def _endpoint(options: argparse.Namespace) -> tuple[str, tuple[int, ...]]:
    """Only an address and numbers go into tcpdump's filter."""
    if not (ports := driver_class(options.driver).ports):
        raise DriverError(f"the driver {options.driver!r} has no host and ports of its own, so it cannot be traced")
    name = driver_options(options.driver, options.set)["host"]
    try:
        address = socket.gethostbyname(name)
    except (OSError, UnicodeError) as error:
        raise DriverError(f"cannot find the host {name!r}: {error}", "link") from None
    return address, tuple(map(int, ports))


def _capture(program: str, interface: str, expression: str, ring: Path, seconds: float) -> int:
    """Gives the number of packets that tcpdump dropped."""
    # It is not promiscuous, and looks no names up. As root it would become a user that cannot write here.
    command = [program, "-p", "-n", "--immediate-mode", f"--interface={interface}", "-Z", getpass.getuser()]
    command += ["-s", str(_SNAPSHOT_BYTES), "-C", str(_MEGABYTES), "-W", str(_FILES), "-w", "trace.pcap", expression]
    said, listening = list[str](), threading.Event()

    def hear() -> None:
        for line in process.stderr or ():
            said.append(line.strip())
            if "listening on" in line:
                listening.set()
        listening.set()

    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    process = subprocess.Popen(command, cwd=ring, text=True, start_new_session=True, **pipes)  # type: ignore[call-overload]
    (hearing := threading.Thread(target=hear, daemon=True)).start()
    has_failed = True
    try:
        if listening.wait(_START_SECONDS):
            process.wait(seconds)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        has_failed = False
    finally:
        process.terminate()
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        hearing.join(_STOP_SECONDS)
    if has_failed or process.returncode:
        words = "; ".join(line for line in said if line) or "it said nothing"
        raise DriverError(f"tcpdump failed: {words}. Capturing needs root, or the capability CAP_NET_RAW")
    return sum(map(int, re.findall(r"(\d+) packets? dropped", " ".join(said))))


def _summary(program: str, files: Iterable[Path], host: str, ports: tuple[int, ...]) -> list[list[str]]:
    times: dict[tuple[int, str], list[float]] = defaultdict(list)
    resets: dict[tuple[int, str], int] = defaultdict(int)
    for path in files:
        with path.open("rb") as file:
            read = subprocess.run([program, "-n", "-tt", "-r", "-"], stdin=file, capture_output=True, text=True)
        if read.returncode:
            raise DriverError(f"tcpdump cannot read what it captured: {read.stderr.strip()}")
        for time, source, source_port, _, port, flags in _PACKET.findall(read.stdout):
            is_its = source == host and int(source_port) in ports
            key = (int(source_port), "from the arm") if is_its else (int(port), "to the arm")
            times[key].append(float(time))
            resets[key] += "R" in flags
    rows = []
    for key, stamps in sorted(times.items()):
        gaps = np.diff(np.sort(stamps)) * 1000
        figures = [f"{np.median(gaps):.1f}", f"{gaps.max():.1f}"] if len(gaps) else ["", ""]
        rows.append([str(key[0]), key[1], str(len(stamps)), *figures, str(resets[key])])
    return rows
