import asyncio
import multiprocessing
import os
import queue
import signal
import subprocess
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partialmethod
from types import SimpleNamespace

import numpy as np
import pytest

import planners
import robots
from robots.children import shielded_from_ctrl_c
from robots.control.server import arm_server as client
from tests.emulators import faulty_arm

# Only a test that fails waits this long.
PATIENCE = 30


@pytest.fixture(scope="module")
def motion(planar_space):
    return planners.plan(planar_space, [1, 0], [-1, 0])


@pytest.fixture(scope="module")
def endless(planar_space):
    """It never ends within a test, and stays within the start's tolerance, so it can be played again and again."""
    return planners.plan(planar_space, [1, 0], [1.01, 0], profile="linear", duration=600)


@pytest.fixture(scope="module")
def brief(planar_space):
    return planners.plan(planar_space, [1, 0], [1, 0.01])


@pytest.fixture(autouse=True)
def punctual(monkeypatch):
    for name in ("start", "execute"):
        method = partialmethod(getattr(robots.ArmServer, name), clock=faulty_arm.PunctualClock())
        monkeypatch.setattr(robots.ArmServer, name, method)


@pytest.fixture
def server(planar_space, tmp_path, monkeypatch):
    faulty_arm.install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    server = robots.ArmServer("faulty", planar_space.robot, start=[1, 0], folder=str(tmp_path))
    yield server
    with suppress(robots.DriverError):
        server.close()
    assert server._child.poll() is not None


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def under_way(server, motion):
    before = server.read().q[0]
    future = server.start(motion)
    until(lambda: server.read().q[0] != before)
    return future


def is_still(server):
    before = server.read().q
    time.sleep(0.05)
    return np.array_equal(before, server.read().q)


def test_the_server_plays_reads_stops_and_cleans_up(planar_space, motion):
    with robots.ArmServer("sim", planar_space.robot, start=[1, 0]) as server:
        assert (server.status, server.read().q.tolist()) == ("ready", [1, 0])
        outcome = server.start(motion)
        while server.read().q[1] == 0:
            assert not outcome.done()
        server.stop()
        assert not outcome.result(10).completed
        q = server.read().q
        assert server.execute(planners.plan(planar_space, q, q + 0.01)).completed
        with pytest.raises(robots.DriverError, match="from the trajectory's start"):
            server.execute(planners.plan(planar_space, [2, 0], [2, 1]))
    assert (server.status, server.clean_up_errors) == ("cleaned", [])


def test_a_server_that_cannot_start_or_will_not_end_says_so(planar_space, endless):
    with pytest.raises(robots.DriverError, match="start has 3 values"):
        robots.ArmServer("sim", planar_space.robot, start=[1, 2, 3])
    with pytest.raises(robots.DriverError, match="no usable state"):
        robots.ArmServer("sim", planar_space.robot, ready_within=0.001)
    server = robots.ArmServer("sim", planar_space.robot, close_within=0.2)
    os.kill(server._child.pid, signal.SIGSTOP)
    larger_than_the_pipe = server.start(endless, log="x" * 2**22)
    with pytest.raises(robots.DriverError, match="did not close within"):
        server.close()
    assert (server.status, server._child.poll()) == ("cleaned", -signal.SIGKILL)
    assert isinstance(larger_than_the_pipe.exception(PATIENCE), robots.DriverError)


def test_cancelling_brakes_a_motion_or_drops_it(server, endless, brief):
    playing, queued = under_way(server, endless), server.start(brief)
    assert queued.cancel()
    assert not is_still(server)
    assert playing.cancel()
    assert not wait([playing, queued], PATIENCE).not_done
    assert is_still(server)
    assert server.read().q[1] == 0

    async def give_up(future):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(future), 0.01)

    asyncio.run(give_up(playing := under_way(server, endless)))
    assert wait([playing], PATIENCE).done
    assert is_still(server)

    playing, queued = under_way(server, endless), server.start(brief)
    server.stop()
    assert (playing.result(PATIENCE).completed, len(queued.result(PATIENCE).times)) == (False, 0)
    assert server.execute(brief).completed


@pytest.mark.parametrize("fault", ["suspend", "hang", "hold the GIL"])
def test_a_frozen_child_is_killed_and_fails_every_call(server, endless, fault, tmp_path, monkeypatch):
    futures = [under_way(server, endless)]
    if fault == "suspend":
        os.kill(server._child.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, server._child.pid, os.WSTOPPED | os.WNOWAIT)
    else:
        (tmp_path / fault).touch()
        until((tmp_path / "stuck").exists)
    futures.append(server.start(endless, log="x" * 2**22))
    monkeypatch.setattr(client, "_MAX_SILENCE_SECONDS", 0.5)
    with ThreadPoolExecutor(3) as pool:
        futures += [pool.submit(server.read), pool.submit(server.stop), pool.submit(server.execute, endless)]
        assert [future.exception(PATIENCE).kind for future in futures] == ["timeout"] * 5
    assert (server.status, server._child.wait(PATIENCE)) == ("failed", -signal.SIGKILL)
    for call in (server.read, server.reconnect, server.close):
        with pytest.raises(robots.DriverError, match="frozen"):
            call()


def test_a_child_that_is_connecting_idle_or_playing_is_not_frozen(server, endless, tmp_path, monkeypatch):
    (tmp_path / "slow to connect").touch()
    monkeypatch.setattr(client, "_MAX_SILENCE_SECONDS", 1.5)
    playing = under_way(server, endless)
    with robots.ArmServer("faulty", server.robot, folder=str(tmp_path)) as idle:
        assert not playing.done()
        assert server.reconnect() is not None
        assert (server.status, idle.status, playing.result(0).completed) == ("ready", "ready", False)


def test_reconnecting_drops_earlier_motions_and_can_be_stopped(server, endless, brief, tmp_path):
    playing, queued = under_way(server, endless), server.start(brief)
    server.read()
    (tmp_path / "glitch").touch()
    assert [future.exception(PATIENCE).kind for future in (playing, queued)] == ["link", "link"]
    (tmp_path / "unplugged").touch()
    with ThreadPoolExecutor(1) as pool:
        reconnecting = pool.submit(server.reconnect, timeout=PATIENCE)
        until((tmp_path / "reopened").exists)
        assert server.start(brief).exception(PATIENCE).kind == "busy"
        server.stop()
        assert reconnecting.result(PATIENCE) is None
    with pytest.raises(robots.DriverError, match=r"not restored within 0\.1 s"):
        server.reconnect(timeout=0.1)
    with pytest.raises(robots.DriverError, match="timeout must be"):
        server.reconnect(timeout=np.nan)
    (tmp_path / "unplugged").unlink()
    assert server.reconnect().q[1] == 0
    playing, queued = under_way(server, endless), server.start(brief)
    assert server.reconnect().q[1] == 0
    assert (playing.result(0).completed, queued.result(0).completed) == (False, False)
    assert server.execute(brief).completed


class Unloadable:
    def __reduce__(self):
        return int, ("no number",)


def test_what_cannot_be_pickled_fails_one_call(server, brief, tmp_path):
    for fault, words in {
        "unpicklable error": "cause",
        "unloadable error": "cause",
        "unpicklable state": "State",
    }.items():
        (tmp_path / fault).touch()
        with pytest.raises(robots.DriverError, match=words):
            server.read()
    with pytest.raises(robots.DriverError, match="cannot be sent"):
        server.start(brief, stop=threading.Event())
    with pytest.raises(robots.DriverError, match="cannot load"):
        server.execute(brief, log=Unloadable())
    assert server.execute(brief).completed


def test_ctrl_c_brakes_and_a_callback_may_call_the_server(server, endless, brief):
    def interrupt():
        until(lambda: server.read().q[0] != 1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        server.execute(endless)
    assert is_still(server)

    results, playing = queue.Queue(), under_way(server, endless)
    playing.add_done_callback(lambda _: results.put((server.execute(brief).completed, server.close())))
    server.stop()
    assert (results.get(timeout=PATIENCE), server.status) == ((True, None), "cleaned")


def test_a_listener_that_dies_ends_the_child(server, endless, brief, monkeypatch):
    monkeypatch.setattr(warnings, "showwarning", lambda *_: 1 / 0)
    futures = [server.start(brief, guard=faulty_arm.warning_guard), server.start(endless)]
    assert all("ZeroDivisionError" in str(future.exception(PATIENCE)) for future in futures)
    assert (server.status, server._child.poll() is None) == ("failed", False)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_makes_the_child_brake_and_close(server, endless, name, tmp_path):
    playing = under_way(server, endless)
    os.kill(server._child.pid, signal.Signals[name])
    report = playing.result(PATIENCE)
    assert (report.completed, server._child.wait(PATIENCE)) == (False, 0)
    assert float((tmp_path / "closed").read_text()) == report.commanded[-1, 0]


def test_a_forked_worker_does_not_hide_its_parents_death(server, endless, tmp_path):
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(3 * PATIENCE,))
    worker.start()
    try:
        playing = under_way(server, endless)
        # This is all that the child sees of the death.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), server._child.stdin.fileno())
        assert not playing.result(PATIENCE).completed
    finally:
        worker.kill()


def test_each_platform_keeps_ctrl_c_from_the_child(planar_space, monkeypatch):
    assert shielded_from_ctrl_c("linux") == shielded_from_ctrl_c("darwin") == {"start_new_session": True}

    def refuse(command, **options):
        raise OSError(options)

    monkeypatch.setattr(subprocess, "Popen", refuse)
    monkeypatch.setattr(client, "sys", SimpleNamespace(platform="win32"))
    with pytest.raises(OSError, match="'creationflags': 512") as error:
        robots.ArmServer("sim", planar_space.robot)
    assert "start_new_session" not in str(error.value)
