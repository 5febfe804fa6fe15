"""What each release promised. The samples were written by, or for, that release, and are never written again."""

import ast
import hashlib
import json
import shutil

import numpy as np
import pytest

import cspace
import planners
import robots
from cspace.space import changed, given_margin
from cspace.validation.certification import is_proven_in
from planners.cli.main import main
from planners.problems.arms import read_arms
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from robots.trajectory.proof import tracking_margin
from tests.public_api import public_lines
from tests.released_spaces import FOLDERS, spaces

HASHES = {
    "0.1.0": "3d229d8c84271ddafe908e4f71eaab96a190d56a8ed51cfb3bb46a75e2a3f460",
    "0.2.0": "2f1ac1e3734826f01ecb18654be881d04d0bb3530e5512b6911312900d8c24d8",
}
V1, V2 = FOLDERS["0.1.0"], FOLDERS["0.2.0"]
TRAJECTORIES = [
    (release, path.stem)
    for release, folder in FOLDERS.items()
    for path in sorted(folder.glob("*.json"))
    if path.stem != "diagnosis"
]
# A parameter, its released default and its present one. Each has its upgrade step in the changelog.
CHANGED_DEFAULTS = {
    ("profile", "'trapezoid'", "None"),
    ("self_margin", "0.0", "None"),
    ("margin", "0.005", "None"),
    ("lookahead", "0.1", "0.03"),
}


class Hardware(SimDriver):
    simulated = False


def plays(robot, motion):
    with Hardware(robot, start=motion.start) as driver:
        return robots.execute(motion, driver, clock=SimulatedClock()).completed


def holds_all_of(new, old):
    """A later version may add keys to a document, and may lose none."""
    if isinstance(old, dict):
        return all(key in new and holds_all_of(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


@pytest.mark.parametrize("release", FOLDERS)
def test_the_files_are_as_released(release):
    content = b"".join(path.name.encode() + path.read_bytes() for path in sorted(FOLDERS[release].glob("[a-z]*")))
    assert hashlib.sha256(content).hexdigest() == HASHES[release]


@pytest.mark.parametrize(("release", "name"), TRAJECTORIES)
def test_a_trajectory_opens_whole(release, name, tmp_path):
    path, again = FOLDERS[release] / f"{name}.json", tmp_path / "again.json"
    robots.Trajectory.load(path).save(again)
    stored = {key: value for key, value in json.loads(path.read_text()).items() if key not in ("version", "checksum")}
    assert stored["proof"]
    assert holds_all_of(json.loads(again.read_text()), stored)


@pytest.mark.parametrize(("release", "name"), [sample for sample in TRAJECTORIES if sample[1] != "pick"])
def test_a_trajectory_keeps_its_proof_matches_its_space_and_plays(release, name, tmp_path):
    space, trajectory = spaces(release)[name], robots.Trajectory.load(FOLDERS[release] / f"{name}.json")
    trajectory.save(tmp_path / "again.json")
    as_then = changed(space, margin=0.005) if given_margin(space) is None else space
    for motion in (trajectory, robots.Trajectory.load(tmp_path / "again.json"), trajectory.scaled(0.5)):
        assert is_proven_in(space, motion)
        assert not is_proven_in(space.with_scene({"new": cspace.Sphere(0.1)}), motion)
        assert motion.proof.torque == {"torque": 0.8, "tool": 0.9}.get(name)
        assert plays(space.robot, motion)
        # One ends 30 mm inside a margin of 60 mm, and one passes itself by a hair. Today's rules refuse both.
        assert bool(planners.verify(as_then, motion)) == (name not in ("wide_reliefs", "recovery"))


def test_a_stored_motion_that_passes_close_to_itself_verifies_at_the_self_margin_of_its_day():
    space = spaces("0.1.0")["recovery"]
    as_then = cspace.Space(space.robot, space.scene, margin=0.005, self_margin=0)
    assert planners.verify(as_then, robots.Trajectory.load(V1 / "recovery.json"))


def test_a_pick_whose_proof_names_several_spaces_plays():
    assert plays(robots.load("so101"), robots.Trajectory.load(V2 / "pick.json"))


@pytest.mark.parametrize("name", ["so101", "panda", "ur5e"])
def test_digests_that_were_unambiguous_keep_their_values(name):
    space, proof = spaces("0.1.0")[name], robots.Trajectory.load(V1 / f"{name}.json").proof
    assert (proof.robot, proof.scene) == (space.robot.digest, space.scene.digest)


def test_a_proof_is_refused_for_another_robot():
    trajectory = robots.Trajectory.load(V1 / "planar.json")
    longer = robots.planar([0.3, 0.26], lower=-3, upper=3)
    with Hardware(longer, start=trajectory.start) as driver, pytest.raises(robots.DriverError, match="no proof"):
        robots.execute(trajectory, driver)


@pytest.mark.parametrize(
    ("release", "name", "obstacle", "start", "goal"),
    [
        ("0.1.0", "planar", "mast", [1, 0], [-1, 0]),
        ("0.2.0", "so101", "wall", [0, -1.71, 1.06, 0.87, 0, 0], [0, 0.52, -0.45, 0.87, 0, 0]),
    ],
)
def test_a_map_and_a_roadmap_at_the_default_margins_serve_their_space(release, name, obstacle, start, goal):
    folder, released = FOLDERS[release], spaces(release)[name]
    stored, roadmap = cspace.Map.load(folder / "map.npz", released), planners.Roadmap.load(folder / "roadmap.npz")
    as_then = cspace.Space(released.robot, released.scene, margin=0.005, self_margin=0, allow=released.allow)
    drawn = as_then.rasterize(stored.joints, 0.1, fixed=stored.fixed)
    assert np.array_equal(stored.blocked, drawn.blocked)
    assert np.array_equal(stored.self_shadow, drawn.self_shadow)
    assert np.array_equal(stored.shadows[obstacle], drawn.shadows[obstacle])
    for space in (as_then, released):
        cells = cspace.Map.load(folder / "map.npz", space)
        for path in (planners.astar(cells, start, goal), roadmap(space, start, goal)):
            assert (tracking_margin(path.proof), path.proof.self_margin) == (space.margin, space.self_margin)
            assert len(path.waypoints) > 2
        with pytest.raises(cspace.SpaceError, match="another robot, scene or margin"):
            cspace.Map.load(folder / "map.npz", space.with_scene(space.scene.without(obstacle)))


def test_a_problem_file_gives_the_space_of_the_motion_that_it_gave():
    problem, stored = planners.load_problem(V2 / "problem.yaml"), robots.Trajectory.load(V2 / "margins.json")
    assert is_proven_in(problem.space, stored)
    assert problem.options == {"profile": "trapezoid", "speed": 0.5, "seed": 3, "timeout": 30}
    motion = problem.plan()
    np.testing.assert_allclose([motion.start, motion.end], [stored.start, stored.end], atol=1e-12)


def test_a_problem_file_of_a_cell_follows_its_csv_of_poses():
    problem = planners.load_problem(V2 / "problem_cell.yaml")
    robot, motion = problem.space.robot, problem.plan()
    assert robot.digest == robots.Trajectory.load(V2 / "rail.json").proof.robot
    assert len(problem.path["poses"]) == 3
    for q, y, yaw in ((motion.start, 0, 0), (motion.end, 0.1, np.radians(10))):
        np.testing.assert_allclose(
            robot.fk(q).matrix, robots.Pose((-0.5, y, 0.3), rpy=(np.pi, 0, yaw)).matrix, atol=2e-3
        )


def test_a_problem_file_of_a_pick_plans():
    problem, stored = planners.load_problem(V2 / "problem_pick.yaml"), robots.Trajectory.load(V2 / "pick.json")
    assert problem.retries == 2
    assert [name for name, _ in problem.plan().marks] == [name for name, _ in stored.marks]


def test_an_arms_file_opens_whole():
    arms = read_arms(V2 / "arms.yaml")
    leader, follower = arms.roles("left", None)
    assert arms.mapping == {"mirror": True, "scale": 0.5, "anchored": True}
    assert arms.limits == {"max_velocity": pytest.approx(np.pi / 2)}
    np.testing.assert_allclose(follower.options["start"], np.radians([0, -98, 61, 50, 0, 0]))
    assert (arms.space_of(leader).margin, arms.space_of(follower).margin) == (0.02, 0.008)
    assert dict(arms.space_of(follower).margins) == {"table": 0.006}


def test_a_trajectory_csv_opens_whole():
    motion, rows = robots.Trajectory.load(V2 / "so101.csv"), np.loadtxt(V2 / "so101.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(motion.at(rows[:, 0]), rows[:, 1:7], atol=1e-12)
    np.testing.assert_allclose(motion.at(rows[:, 0], 1), rows[:, 7:13], atol=1e-9)
    assert motion.joint_names == robots.load("so101").joint_names


@pytest.mark.parametrize("name", ["flight_log", "teleop_log"])
def test_a_flight_log_opens_whole(name):
    header, *ticks, last = map(json.loads, (V2 / f"{name}.jsonl").read_text().splitlines())
    log = robots.FlightLog.load(V2 / f"{name}.jsonl")
    assert holds_all_of(log.header, header)
    assert log.ending == last["end"]
    for key in ticks[0]:
        assert getattr(log, "times" if key == "t" else key).tolist() == [tick[key] for tick in ticks]


def test_a_diagnosis_is_resumed_with_its_figures(tmp_path):
    path = shutil.copy(V2 / "diagnosis.json", tmp_path / "d.json")
    assert main(["diagnose", "so101", "--driver", "sim", "--resume", "--joints", "elbow_flex", "-o", str(path)]) == 0
    stored, resumed = (json.loads(file.read_text())["joints"] for file in (V2 / "diagnosis.json", path))
    assert resumed == stored | {"elbow_flex": resumed["elbow_flex"]}


def parameters(signature):
    """Each name's way of being passed, its place if that counts, and its default."""
    arguments = ast.parse(f"def f({signature}: pass").body[0].args
    by_place = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(by_place) - len(arguments.defaults)) + arguments.defaults
    found = {
        argument.arg: (place, argument in arguments.args, default and ast.unparse(default))
        for place, (argument, default) in enumerate(zip(by_place, defaults, strict=True))
    }
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        found[argument.arg] = None, True, default and ast.unparse(default)
    return found | {
        star: (None, False, "") for star, rest in (("*", arguments.vararg), ("**", arguments.kwarg)) if rest
    }


def breaks(released, current):
    """The released lines that some program could rely on, and that the current ones do not honour."""

    def split(line):
        if line.startswith("cspace "):
            words = line.split()
            return tuple(word for word in words if word.islower() and word[0] != "-"), words
        return line.partition("(")[::2]

    now, broken = dict(map(split, current)), []
    for line in released:
        name, old = split(line)
        new = now.get(name)
        if new is None:
            kept = False
        elif isinstance(name, tuple):
            kept = set(old) <= set(new) and [w for w in old if w.isupper()] == [w for w in new if w.isupper()]
        elif old and new:
            old, new = parameters(old), parameters(new)
            kept = all(default is not None for key, (_, _, default) in new.items() if key not in old) and all(
                key in new
                and place in (None, new[key][0])
                and by_name <= new[key][1]
                and (default in (None, new[key][2]) or (key, default, new[key][2]) in CHANGED_DEFAULTS)
                for key, (place, by_name, default) in old.items()
            )
        else:
            # A class may gain a public constructor, but an attribute may not become a method.
            kept = not old and (not new or name.rpartition(".")[2][0].isupper())
        broken += [] if kept else [line]
    return broken


@pytest.mark.parametrize("release", FOLDERS)
def test_no_released_name_signature_or_flag_is_broken(release):
    assert breaks((FOLDERS[release] / "public_api.txt").read_text().splitlines(), list(public_lines())) == []


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("m.f(a, b=1, *, c=2)", "m.f(a, b=1, d=0, *, e=None, c=2)", False),
        ("m.f(a, *, c=2)", "m.f(a=0, c=2)", False),
        ("cspace run FILE --yes", "cspace run FILE --log --yes", False),
        *(("m.f(a, b=1, *, c=2)", f"m.f({new})", True) for new in ("a, b=1", "a, b=2, *, c=2", "x, b=1, *, c=2")),
        *(("m.f(a, b=1)", f"m.f({new})", True) for new in ("a, b", "a, *, b=1", "a, /, b=1", "a, d=0, b=1")),
        ("m.f(a)", "m.f(a, *, needed)", True),
        ("m.f(a, **options)", "m.f(a)", True),
        ("m.f(a)", "m.g(a)", True),
        ("m.C.size", "m.C.size()", True),
        ("cspace run FILE --yes", "cspace run FILE --ok", True),
        ("cspace run FILE --yes", "cspace run FILE OTHER --yes", True),
    ],
)
def test_what_counts_as_a_break(old, new, broken):
    assert bool(breaks([old], [new])) == broken
