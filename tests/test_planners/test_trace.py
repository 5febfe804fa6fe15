"""`cspace diagnose --trace`, on loopback and on the ports of our UR mock."""

import os
import shutil
import socket
import subprocess

import pytest

import robots
from planners.cli.main import main
from tests.emulators.ur_controller import UrController
from tests.helpers import UR_HOME

pytestmark = pytest.mark.skipif(not shutil.which("tcpdump") or os.geteuid(), reason="it needs tcpdump, and root")


@pytest.fixture
def controller():
    # Each has an address of its own, so no capture sees the closing packets of an earlier test's connections.
    yield (mock := UrController(UR_HOME))
    mock.unplug()


def trace(controller, folder, *more):
    words = ["diagnose", "ur5e", "--driver", "ur", "--set", f"host={controller.host}", "--interface", "lo"]
    return main([*words, "--trace", "0.5", "-o", str(folder / "out"), *more])


def test_only_the_controllers_ports_are_captured(controller, ur5e, tmp_path, capsys):
    pytest.importorskip("rtde_control")
    with robots.connect("ur", ur5e, host=controller.host), socket.create_server((controller.host, 0)) as other:
        chatter = subprocess.Popen(
            [
                "bash",
                "-c",
                "for i in {1..60}; do echo > /dev/tcp/$0/$1; sleep 0.02; done",
                *map(str, other.getsockname()),
            ]
        )
        assert trace(controller, tmp_path) == 0
        chatter.wait()
    assert "30004" in (said := capsys.readouterr().out) and "from the arm" in said and controller.uploads == 1
    (path,) = (tmp_path / "out").iterdir()
    with path.open("rb") as file:
        lines = subprocess.run(["tcpdump", "-nr", "-"], stdin=file, capture_output=True, text=True).stdout.splitlines()
    assert len(lines) > 50 and all(f"{controller.host}.30004" in line for line in lines)
    assert int.from_bytes(path.read_bytes()[16:20], "little") == 128


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ((), "no packet passed"),
        (("--interface", "absent0"), "tcpdump failed"),
        (("--trace", "0"), "above 0"),
        (("--steps",), "opens no driver"),
        (("--driver", "sim"), "cannot be traced"),
    ],
)
def test_an_empty_or_failed_capture_is_an_error(controller, more, words, tmp_path, capsys):
    assert trace(controller, tmp_path, *more) != 0
    assert words in capsys.readouterr().err and not list(tmp_path.iterdir())
