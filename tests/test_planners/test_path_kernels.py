"""The small kernels under timing and tool paths, each against something plain."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cspace
import robots
from cspace.space import validator_of
from cspace.validation import sweeps
from planners.cartesian.frames import between, turns_between
from planners.inverse_kinematics.damped_least_squares import DIRECTION, FULL
from planners.inverse_kinematics.targets import Targets
from planners.timing.corridor import nearby
from planners.timing.tool_caps import Points
from robots.trajectory import polynomials
from robots.trajectory.trajectory import from_pieces

AXIS = np.array([0.0, 0.6, 0.8])


def targets(rotations, mode):
    frames = np.zeros((len(rotations), 3, 4))
    frames[..., :3] = rotations.as_matrix()
    return Targets(frames, np.full(len(frames), mode))


@pytest.mark.parametrize("angle", [1e-9, 0.3, 1.6, 3.1, np.pi - 1e-9, np.pi])
def test_a_turn_is_the_least_that_takes_one_frame_to_the_other(angle):
    axes = Rotation.random(50, 0).apply([1, 0, 0])
    old = Rotation.random(50, 1)
    new = Rotation.from_rotvec(angle * axes) * old
    turns = turns_between(first := targets(old, FULL), targets(new, FULL), AXIS)
    np.testing.assert_allclose(np.abs((turns * axes).sum(axis=1)), angle, atol=1e-12)
    for fraction, wanted in ((1.0, new), (0.3, Rotation.from_rotvec(0.3 * turns) * old)):
        frames = between(first.frames, np.zeros(3), turns, np.full(50, fraction))
        np.testing.assert_allclose(frames[..., :3], wanted.as_matrix(), atol=1e-12)


@pytest.mark.parametrize("angle", [0.3, 3.0, np.pi])
def test_a_turn_of_a_direction_has_no_spin(angle):
    old = Rotation.random(50, 2)
    new = old * Rotation.from_rotvec([angle, 0, 0]) * Rotation.from_rotvec(1.1 * AXIS)
    turns = turns_between(targets(old, FULL), targets(new, DIRECTION), AXIS)
    np.testing.assert_allclose(np.linalg.norm(turns, axis=1), angle, atol=1e-9)
    np.testing.assert_allclose((Rotation.from_rotvec(turns) * old).apply(AXIS), new.apply(AXIS), atol=1e-9)


@pytest.mark.parametrize("reach", [0.0, 0.7, 4.0, 100.0])
def test_the_greatest_nearby_is_that_of_a_plain_search(reach):
    random = np.random.default_rng(0)
    values, times = random.normal(size=(60, 3)), np.append(0.0, random.random(60).cumsum())
    near = (times[1:] >= times[:-1, None] - reach) & (times[:-1] <= times[1:, None] + reach)
    np.testing.assert_array_equal(nearby(values, times, reach), [values[row].max(axis=0) for row in near])


def test_the_velocities_of_points_are_differences_of_their_positions():
    arm, random = robots.load("panda"), np.random.default_rng(0)
    points = Points.of_tools(arm, {})
    q, dq = random.uniform(arm.lower, arm.upper, (5, 8)), random.normal(size=(5, 8))

    def positions(q):
        frames = {link: arm.fk(q, link).matrix[:, :3] for link in points.on_links}
        return np.concatenate([frames[n][..., :3] @ p.T + frames[n][..., 3:] for n, p in points.on_links.items()], 2)

    differences = (positions(q + 1e-6 * dq) - positions(q - 1e-6 * dq)) / 2e-6
    np.testing.assert_allclose(points.velocities(q, dq), differences, atol=1e-7)


@pytest.mark.parametrize("degree", [1, 2, 5, 9])
@pytest.mark.parametrize("seconds", [1e-6, 1.0, 1e6])
def test_a_sweep_of_many_pieces_agrees_with_one_of_each(degree, seconds):
    """With degree 1 the velocity jumps at each knot, so no two pieces may share a sweep."""
    arm, random, verdicts = robots.planar([0.3, 0.25]), np.random.default_rng(degree), []
    space = cspace.Space(arm, {"wire": cspace.Box((0.002, 0.002, 1), at=(0.5, 0, 0))}, margin=0)
    checker = validator_of(space).checker
    for _ in range(40):
        pieces, spans = random.normal(size=(30, degree + 1, 2)) * 0.03, random.uniform(0.2, 1, 30)
        pieces[0, 0] = 0.15, 0.0
        for piece in range(1, 30):
            for order in range(min(degree, 2)):
                pieces[piece, order] = polynomials.value_of(pieces[piece - 1], spans[piece - 1], order)
            pieces[piece, 2:3] -= 0.7 * pieces[piece, 1] + 0.1 * (pieces[piece, 0] - pieces[0, 0])
        end = polynomials.value_of(pieces[-1], spans[-1], 0)
        stretched = polynomials.stretched(pieces, np.full(30, 1 / seconds))
        curve = from_pieces(arm.joint_names, seconds * np.append(0.0, spans.cumsum()), stretched, end)
        verdicts.append(sweeps.is_free(checker, curve))
        assert verdicts[-1] == (sweeps.first_collision(checker, curve) is None)
    assert any(verdicts) and not all(verdicts)
