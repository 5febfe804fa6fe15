"""A trajectory says what was asked of each stretch, and keeps that when it is edited or saved."""

import json

import numpy as np
import pytest

import planners
import robots
from planners import Arc, Line
from tests.helpers import DATA, UR_HOME, down


@pytest.fixture(scope="module")
def job(ur_space):
    seam = {"end": Line(down(0.5, 0.1, 0.2), tool_speed=0.1), "bend": Arc((0.45, 0.15, 0.2), down(0.4, 0.1, 0.2))}
    waypoints = {"home": UR_HOME, "strike": down(0.5, -0.1, 0.2), **seam, "back": UR_HOME}
    return planners.plan_through(ur_space, waypoints, pause={"strike": 0.5}, blend={"bend": 0.02}, speed=0.5)


def test_segments_cover_the_motion_and_say_what_was_asked(job):
    assert [one.kind for one in job.segments] == ["move", "wait", "line", "arc", "blend", "move"]
    starts, ends = np.array([(one.start, one.end) for one in job.segments]).T
    np.testing.assert_allclose([*starts, job.duration], [0, *ends], atol=1e-9)
    line = job.segments[2]
    assert (line.tool_speed, line.deviation, line.speed, line.end) == (0.1, 0.001, 0.5, dict(job.marks)["end"])


def test_they_follow_the_motion_through_edits_and_files(job, tmp_path):
    slow = job.scaled(0.5).segments[2]
    assert (slow.tool_speed, slow.speed, slow.start) == (0.05, 0.25, 2 * job.segments[2].start)
    assert [one.kind for one in job.then(job, pause=1).segments[5:8]] == ["move", "wait", "move"]
    assert job.braking(1.0, 5.0).segments == ()
    job.save(tmp_path / "job.json")
    assert robots.Trajectory.load(tmp_path / "job.json").segments == job.segments


@pytest.mark.parametrize("change", [{"kind": "jump"}, {"speed": 2}, {"start": -1}, {"joints": ["x"]}, {"colour": 1}])
def test_a_damaged_segment_is_refused(job, tmp_path, change):
    job.save(path := tmp_path / "job.json")
    document = json.loads(path.read_text())
    document["segments"][0] |= change
    path.write_text(json.dumps(document))
    with pytest.raises(robots.ModelError, match=r"job\.json"):
        robots.Trajectory.load(path)


def test_the_sample_of_each_version_opens_with_its_proof():
    old, new = (robots.Trajectory.load(DATA / f"formats/trajectory-{version}.json") for version in (1, 2))
    assert old.proof and old.segments == ()
    assert new.proof.reliefs[0].reason == "goal"
    assert [one.kind for one in new.segments] == ["move", "wait", "move"]
