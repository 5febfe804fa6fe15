"""What version 0.1.0 promised. The files in data/released were written by it, and are never written again."""

import ast
import hashlib

import numpy as np
import pytest

import cspace
import planners
import robots
from cspace.validation.certification import is_proven_in
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from tests.public_api import public_lines
from tests.released_spaces import FOLDER, spaces

TRAJECTORIES = sorted(path.stem for path in FOLDER.glob("*.json"))


class Hardware(SimDriver):
    simulated = False


def test_the_files_are_as_released():
    content = b"".join(path.name.encode() + path.read_bytes() for path in sorted(FOLDER.glob("[a-z]*")))
    assert hashlib.sha256(content).hexdigest() == "3d229d8c84271ddafe908e4f71eaab96a190d56a8ed51cfb3bb46a75e2a3f460"


@pytest.mark.parametrize("name", TRAJECTORIES)
def test_a_trajectory_keeps_its_proof_matches_its_space_and_plays(name, tmp_path):
    space, trajectory = spaces()[name], robots.Trajectory.load(FOLDER / f"{name}.json")
    trajectory.save(tmp_path / "again.json")
    for motion in (trajectory, robots.Trajectory.load(tmp_path / "again.json"), trajectory.scaled(0.5)):
        assert is_proven_in(space, motion)
        assert not is_proven_in(space.with_scene({"new": cspace.Sphere(0.1)}), motion)
        assert planners.verify(space, motion).violations == ()
        with Hardware(space.robot, start=motion.start) as driver:
            assert robots.execute(motion, driver, clock=SimulatedClock()).completed


@pytest.mark.parametrize("name", ["so101", "panda", "ur5e"])
def test_digests_that_were_unambiguous_keep_their_values(name):
    space, proof = spaces()[name], robots.Trajectory.load(FOLDER / f"{name}.json").proof
    assert (proof.robot, proof.scene) == (space.robot.digest, space.scene.digest)


def test_a_proof_is_refused_for_another_robot():
    trajectory = robots.Trajectory.load(FOLDER / "planar.json")
    longer = robots.planar([0.3, 0.26], lower=-3, upper=3)
    with Hardware(longer, start=trajectory.start) as driver, pytest.raises(robots.DriverError, match="no proof"):
        robots.execute(trajectory, driver)


def test_the_map_and_the_roadmap_serve_their_space():
    space = spaces()["planar"]
    cells, roadmap = cspace.Map.load(FOLDER / "map.npz", space), planners.Roadmap.load(FOLDER / "roadmap.npz")
    assert np.array_equal(cells.blocked, space.rasterize(None, 0.1).blocked)
    for path in (planners.astar(cells, [1, 0], [-1, 0]), roadmap(space, [1, 0], [-1, 0])):
        assert path.proof
        assert len(path.waypoints) > 2
    with pytest.raises(cspace.SpaceError, match="another robot, scene or margin"):
        cspace.Map.load(FOLDER / "map.npz", space.with_scene(space.scene.without("mast")))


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
                and default in (None, new[key][2])
                for key, (place, by_name, default) in old.items()
            )
        else:
            # A class may gain a public constructor, but an attribute may not become a method.
            kept = not old and (not new or name.rpartition(".")[2][0].isupper())
        broken += [] if kept else [line]
    return broken


def test_no_released_name_signature_or_flag_is_broken():
    assert breaks((FOLDER / "public_api.txt").read_text().splitlines(), list(public_lines())) == []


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
