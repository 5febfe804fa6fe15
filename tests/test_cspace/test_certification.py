"""The one gate: what it refuses, and that `verify` accepts whatever it has passed."""

import ast
import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cspace
import planners
import robots
from cspace.space import validator_of
from cspace.validation import certification
from cspace.validation.certification import certify, certify_path
from cspace.validation.limits import plainly_within, range_violations, rate_shares, rate_violations
from cspace.validation.swept import swept_as_proven, swept_by
from cspace.validation.violations import NotProvenError
from planners.inverse_kinematics.contact_escape import lift
from planners.problems.wall import SCENE, START
from planners.timing.limits import Limits
from planners.timing.polyline import along_edges
from planners.timing.profiles import PROFILES
from robots.model.limits import RATES
from robots.model.robot import joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.braking import braking_stop
from robots.trajectory.editing import rescaled, turned_to
from robots.trajectory.proof import Exemption, Relief
from robots.trajectory.rates import limit_fractions
from robots.trajectory.trajectory import from_pieces
from robots.values import assign
from tests.helpers import ROOT, collision, joint, link, slider, write_urdf

TABLE = {"table": cspace.Box((1, 1, 0.02), at=(0, 0, -0.01))}
RESTING = np.array([0, 0, 0.024])


@pytest.fixture(scope="module")
def crane(tmp_path_factory):
    return slider(tmp_path_factory.mktemp("crane"), collision('<sphere radius="0.005"/>'))


@pytest.fixture(scope="module")
def holding(crane):
    """The cube is 1 mm deep in the table."""
    return cspace.Space(crane, TABLE | {"cube": cspace.Box((0.02,) * 3, at=(0, 0, 0.009))}).attach("cube", RESTING)


def kinds(space, trajectory):
    return [violation.kind for violation in planners.verify(space, trajectory).violations]


def refusals(space, waypoints, pairs=(("cube", "table"),), **options):
    curve = planners.trapezoid(waypoints, 1, 1, joint_names=space.robot.joint_names)
    try:
        certify(space, curve, [Exemption("it says so", 0.0, curve.duration, pairs)], **options)
    except NotProvenError as error:
        return [violation.kind for violation in error.violations()]
    return []


def test_nothing_else_makes_a_proof():
    makers, attachers = set(), set()
    for path in (path for package in ("robots", "cspace", "planners") for path in (ROOT / package).rglob("*.py")):
        for call in (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call)):
            makers |= {path.name} if ast.unparse(call.func) == "Proof" else set()
            attaches = ast.unparse(call.func) == "with_proof" or any(word.arg == "proof" for word in call.keywords)
            attachers |= {path.name} if attaches else set()
    # The others carry a proof over from a motion that has one, or from its file.
    assert makers == {"certification.py", "proof.py", "trajectories.py"}
    assert attachers == {"braking.py", "certification.py", "editing.py", "path.py", "trajectory.py", "trajectories.py"}


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.integers(1, 3), st.sampled_from([1 - 1e-6, 1 + 1e-6]))
def test_the_kernel_and_numpy_agree_on_the_limits(crane, seed, orders, excess):
    """One smooth bump, whose position or one of whose rates peaks just inside or outside its limit."""
    random = np.random.default_rng(seed)
    bump = np.polynomial.Polynomial.fromroots([0, 0, 0, 1, 1, 1, *random.uniform(-1, 2, random.integers(4))]).coef
    pieces = polynomials.shifted(np.tile(np.outer(bump, random.normal(size=3)), (2, 1, 1)), np.array([0, 0.3]))
    curve = from_pieces(crane.joint_names, np.array([0, 0.3, 1]), pieces, np.zeros(3), RATES[:orders])
    order, t = random.integers(orders + 1), np.linspace(0, 1 - 1e-12, 20_001)
    limits = np.array([[-9.0] * 3, *[[9.0] * 3], *[[1e3] * 3] * 3])
    limits[1 + order] = np.abs(curve.at(t, order)).max(axis=0) / excess
    limits[0] = -limits[1]
    limits.setflags(write=False)
    robot = robots.Robot.__new__(robots.Robot)
    assign(
        robot,
        **vars(crane)
        | {
            "_joint_space": dataclasses.replace(joint_space_of(crane), limits=limits),
            "lower": limits[0],
            "upper": limits[1],
        },
    )
    found = [*range_violations(robot, curve, *limits[:2]), *rate_violations(robot, curve)]
    over = excess > 1 and (order > 0 or (excess - 1) * limits[1].max() > 3e-9)
    assert plainly_within(curve, limits) == (not found)
    assert bool(found) == over or not order


@pytest.mark.parametrize("thickness", [0.0003, 0.0007])
def test_a_thin_object_does_not_go_through_its_support(crane, thickness):
    wafer = cspace.Cylinder(0.15, thickness, at=(0.2, 0, thickness / 2))
    scene, q = {"shelf": cspace.Box((0.2, 0.2, 0.001), at=(0, 0, -0.0005)), "wafer": wafer}, [0.36, 0, 0]
    space, below = cspace.Space(crane, scene).attach("wafer", q), [0.36, 0, -0.05]
    for start, goal in ((q, below), (below, q)):
        with pytest.raises(planners.PlanningError, match="'shelf'"):
            planners.plan_line(space, start, planners.PoseGoal(goal))
    assert planners.plan_line(space, q, planners.PoseGoal((0.36, 0, 0.05))).proof
    lift = planners.plan(space, q, below)
    assert lift.at(lift.proof.exemptions[0].end)[2] > 0.005


def test_an_exemption_is_checked(holding):
    up, deeper = RESTING + (0, 0, 0.02), RESTING - (0, 0, 0.002)
    assert refusals(holding, [RESTING, up]) == refusals(holding, [up, RESTING]) == []
    assert refusals(holding, [up, deeper]) == ["penetration"], "it is set down 3 mm deep"
    assert refusals(holding, [RESTING, RESTING - (0, 0, 3e-4), up]) == ["penetration"], "it dips first"
    assert refusals(holding, [up, RESTING, up]) == ["penetration"], "it touches in passing"
    assert refusals(holding, [up, RESTING - (0, 0, 0.1)]) == ["penetration", "collision"]
    assert refusals(holding, [RESTING, up], pairs=(("body", "table"),)) == ["collision"]


def test_a_link_may_leave_an_obstacle_but_not_enter_it(crane):
    space, pairs = cspace.Space(crane, TABLE), (("body", "table"),)
    assert refusals(space, [[0, 0, 0.002], [0, 0, 0.02]], pairs) == []
    assert refusals(space, [[0, 0, 0.02], [0, 0, 0.004]], pairs) == ["penetration"]
    assert refusals(space, [[0, 0, 0.02], [0, 0, 0.004]], pairs, grasping=True) == []
    assert refusals(space, [[0, 0, 0.3], [0, 0, -0.3]], pairs, grasping=True) == ["penetration"], "that is no grasp"


def test_every_pause_in_contact_is_covered(holding):
    poses = [("rest", RESTING), ("up", [0, 0, 0.2]), ("again", RESTING), ("away", [0.1, 0, 0.2]), ("end", RESTING)]
    tour = planners.plan_through(holding, poses, pause={"rest": 1, "again": 1, "end": 1})
    still = tour.braking(tour.duration, 1)
    for motion in (tour, tour.scaled(0.3), still, still.then(still, pause=2), tour.braking(0.5, 1)):
        t = np.linspace(0, motion.duration, 500)
        covered = np.any([(e.start <= t) & (t <= e.end) for e in motion.proof.exemptions], axis=0)
        assert covered[motion.at(t)[:, 2] < 0.025].all()
        assert kinds(holding, motion) == []


def test_an_exemption_does_not_hold_where_the_table_is_higher(holding):
    motion = planners.plan(holding, [0, 0, 0.2], RESTING)
    assert planners.verify(holding.with_scene(TABLE | {"far": cspace.Sphere(0.1, at=(1, 1, 1))}), motion)
    assert "penetration" in kinds(holding.with_scene({"table": TABLE["table"].moved((0, 0, -0.007))}), motion)


def test_verify_accepts_each_step_of_a_pick_and_a_recovery(so101):
    scene = {"table": SCENE["table"], "cube": cspace.Box((0.025,) * 3, at=(0.22, 0.17, 0.0125))}
    job = planners.plan_pick(cspace.Space(so101, scene), (0, -1, 0.6, 1, 0, 0.6), "cube", to=(0.22, 0.05, 0.0125))
    wall = cspace.Space(so101, SCENE)
    folded = planners.plan(wall, np.radians([0, -110, 96, 60, 0, 0]), START, recover=True)
    for space, motion in [*zip(job.spaces.values(), job.steps.values(), strict=True), (wall, folded)]:
        verdict = planners.verify(space, motion)
        assert (verdict.violations, verdict.trajectory.proof.exemptions) == ((), motion.proof.exemptions)
    bigger = job.spaces["grasp"].with_scene(scene | {"cube": cspace.Box((0.032,) * 3, at=scene["cube"].at)})
    assert "penetration" in kinds(bigger, job.steps["grasp"]), "a grasp holds only in its own scene"


def test_a_relief_is_granted_only_where_it_is_due(planar_space):
    tour = planners.plan_through(planar_space, {"a": [1, 0], "near": [0.097, 0], "b": [1, 0]})
    assert planners.verify(planar_space, tour).trajectory.proof == tour.proof
    through = planners.trapezoid([[1, 0], [0.097, 0], [1, 0]], 1, 2)
    claim = Relief("link2", "post", 0.0, (1.0, 0.0), 10.0)
    for reliefs in ((), (claim,), (dataclasses.replace(claim, end=(0.097, 0.0), margin=-1.0),)):
        assert kinds(planar_space, through._with(proof=dataclasses.replace(tour.proof, reliefs=reliefs))) == [
            "collision"
        ]


def test_verify_lists_every_kind_of_violation(planar_space):
    space = planar_space.with_cone((1, 0, 0), 2, axis=(1, 0, 0))
    verdict = planners.verify(space, planners.trapezoid([[1, 0], [3.2, 0], [-1, 0]], 2, 5))
    found = {violation.kind: violation for violation in verdict.violations}
    assert list(found) == ["velocity", "acceleration", "cone", "position", "collision"]
    assert (verdict.time, verdict.violation) == (0, found["velocity"].message)
    assert "'post'" in found["collision"].message


def test_a_proof_is_not_carried_past_the_robots_limits(planar_space):
    path = planners.rrt_connect(planar_space, [1, 0], [-1, 0])
    assert planners.trapezoid(path, 1, 2).proof
    assert planners.trapezoid(path, 1.5, 2).proof is None
    assert planners.trapezoid(path, 1, 2, joint_names=["joint2", "joint1"]).proof is None
    motion = planners.plan(planar_space, [1, 0], [2.8, 0])
    assert (bool(motion.braking(1, 2).proof), bool(motion.braking(1, 3).proof)) == (True, False)


def test_only_a_planned_motion_is_excused_from_acceleration(planar_space):
    assert kinds(planar_space, planners.plan(planar_space, [1, 0], [2, 0], profile="linear")) == []
    assert kinds(planar_space, planners.trapezoid([[1, 0], [2, 0]], 1, profile="linear")) == ["acceleration"]


def test_a_stop_can_be_braked_again_and_again(planar_space):
    motion = planners.plan(planar_space, [1, 0], [-1, 0], profile="minimum_jerk")
    for limit in np.linspace(0.3, 2, 12):
        motion = motion.braking(0.3 if motion.duration > 3 else motion.duration / 20, limit)
        assert motion.proof
        assert kinds(planar_space, motion) == []


def test_noise_past_a_limit_is_forgiven_only_at_a_start(planar_space):
    out, inside = [3.0005, 0], [2, 0]
    assert kinds(planar_space, planners.plan(planar_space, out, inside)) == []
    assert (planar_space.is_motion_free(out, inside), planar_space.is_motion_free(inside, out)) == (True, False)
    detour = cspace.JointPath([inside, out, [2, 1]])
    for call in (
        lambda: planners.shorten(planar_space, detour),
        lambda: planners.plan(planar_space, inside, [2, 1], planner=lambda *_, **__: detour),
        lambda: planners.follow(planar_space, detour, tolerance=0),
        lambda: planners.plan(planar_space, inside, out),
    ):
        with pytest.raises(planners.PlanningError, match="past its upper limit"):
            call()
    assert planners.follow(planar_space, detour).sample(2000)[1].max() <= 3
    assert kinds(planar_space, planners.trapezoid(detour, 1, 2)) == ["position"]


def mimicking(folder, limits, multiplier, kind="revolute"):
    mimic = f'<mimic joint="leader" multiplier="{multiplier}" offset="0.2"/>'
    links = link("a"), link("b"), link("c", collision('<sphere radius="0.01"/>'))
    joints = joint("leader", "a", "b", kind, limits=(-2, 2)), joint("follower", "b", "c", limits=limits, extra=mimic)
    return robots.load(write_urdf(folder, *links, *joints), max_acceleration=2)


@pytest.mark.parametrize(
    ("limits", "multiplier", "kind", "expected"),
    [
        ((-1, 1), 2, "revolute", (-0.6, 0.4)),
        ((-1, 1), -2, "continuous", (-0.4, 0.6)),
        ((0, 9), 1, "prismatic", (-0.2, 2)),
        ((0, 0), 2, "revolute", (-2, 2)),
    ],
)
def test_a_mimic_joints_range_narrows_its_leader(tmp_path, limits, multiplier, kind, expected):
    arm = mimicking(tmp_path, limits, multiplier, kind)
    assert (*arm.lower, *arm.upper) == pytest.approx(expected)


def test_a_mimic_joints_range_is_explained(tmp_path):
    with pytest.raises(planners.PlanningError, match=r"upper limit of 0\.4 rad.*'follower'"):
        planners.plan(cspace.Space(mimicking(tmp_path, (-1, 1), 2)), [0], [2])
    with pytest.warns(robots.ModelWarning, match="'follower'.*no travel"):
        assert mimicking(tmp_path, (3, 4), 1).upper == [2]


def test_an_obstacle_is_not_taken_for_the_link_of_its_name():
    arm, scene = robots.planar([0.3] * 3), {"link1": cspace.Sphere(0.03, at=(0.75, 0, 0))}
    assert not cspace.Space(arm, scene).is_free([0, 0, 0])
    for call in (
        lambda: cspace.Space(arm, scene, allow=[("link1", "link3")]),
        lambda: cspace.Space(arm, allow=[("link1", "link3")]).with_scene(scene),
    ):
        with pytest.raises(cspace.SpaceError, match="both a link and an obstacle"):
            call()


def test_a_joint_with_no_speed_limit_is_still_held_to_the_others(tmp_path):
    mimic = joint("follower", "b", "c", "continuous", extra='<mimic joint="leader" multiplier="2"/>')
    leader = '<joint name="leader" type="continuous"><parent link="a"/><child link="b"/></joint>'
    links = link("a"), link("b"), link("c", collision('<sphere radius="0.01"/>'))
    space = cspace.Space(robots.load(write_urdf(tmp_path, *links, leader, mimic), max_acceleration=10))
    assert kinds(space, planners.trapezoid([[0], [9]], 0.6, 10, joint_names=["leader"])) == ["velocity"]
    endless = cspace.Space(robots.planar([0.3], max_velocity=np.inf))
    assert kinds(endless, planners.trapezoid([[0], [1], [0]], 1, profile="linear")) == ["acceleration"]


def test_a_stop_of_very_short_pieces_can_be_braked():
    """Each piece is shorter than any cell, and of a degree that doubling would take past the limit."""
    power = np.polynomial.Polynomial([1, 1]) ** 16
    times = np.arange(41) * 2e-5
    pieces = np.zeros((40, 17, 1))
    pieces[:, :2, 0] = np.column_stack([1e-3 * times[:-1], np.full(40, 1e-3)])
    pieces[:, 2:, 0] = 1e-18 * power.coef[2:] / 2e-5 ** np.arange(2, 17)
    stop = braking_stop(from_pieces(["a"], times, pieces, np.array([8e-7])), 0.0, np.array([10.0]))
    assert stop.coefficients.shape[1] <= polynomials.MAX_DEGREE + 1
    assert stop.rates[-1] == 0


def test_a_way_out_that_the_planner_accepts_passes_the_gate(so101):
    """The depth peaks a hair below what is allowed, between the instants at which the planner measures it."""
    bead = cspace.Sphere(0.001, at=(0.06492843433348448, 0.04823571236825359, 0.35145304948145784))
    space = cspace.Space(so101, {"bead": bead}, margin=0.002)
    start = [-0.364560002, -1.581204714, 0.667632380, -0.211098931, 1.429754691, 0.457553885]
    motion = planners.plan(space, start, [0.5, 0, 0, 0, 0, 0], recover=True)
    assert motion.proof.exemptions
    assert kinds(space, motion) == []


@pytest.mark.parametrize("profile", ["smooth", "minimum_jerk"])
def test_a_motion_of_nanoseconds_keeps_its_limits_when_it_is_delayed(profile):
    space = cspace.Space(robots.planar([0.3, 0.25]))
    for step in range(1, 30):
        slow = planners.plan(space, [0, 0], [1, 0], duration=9 + step / 7)
        twitch = planners.plan(space, [1, 0], [1, step * 1e-15], profile=profile)
        joined = slow.then(twitch)
        assert planners.verify(space, joined)
        assert planners.verify(space, joined.scaled(1 - 1e-9))


def test_a_sweep_is_evidence_only_in_its_own_space_and_on_its_own_path():
    arm = robots.planar([0.3, 0.25], lower=-3, upper=3)
    empty, blocked = cspace.Space(arm), cspace.Space(arm, {"post": cspace.Sphere(0.03, at=(0.45, 0, 0))})
    motion = planners.plan(empty, [1, 0], [-1, 0])
    swept = swept_as_proven(motion, motion.proof)
    assert certify(empty, swept.retimed(rescaled, 0.5)).duration == pytest.approx(2 * motion.duration)
    with pytest.raises(NotProvenError):
        certify(blocked, swept)
    with pytest.raises(NotProvenError):
        certify(blocked, swept.patched(motion, validator_of(blocked)))
    with pytest.raises(NotProvenError):
        certify_path(blocked, swept_by(validator_of(empty), np.array([motion.start, motion.end])))
    with pytest.raises(cspace.SpaceError, match="keeps_path"):
        swept.retimed(turned_to, motion.start)


def test_a_lift_is_evidence_only_under_its_own_exemption(holding):
    edge = lift(holding, RESTING).edge
    leg = edge.retimed(along_edges, Limits.of(holding.robot, np.ones(3, bool), 2), PROFILES["trapezoid"])
    whole = Exemption("it rests", 0.0, leg.motion.duration, edge.touching)
    assert certify(holding, leg, [whole]).proof.exemptions == (whole,)
    higher = holding.with_scene({"table": TABLE["table"].moved((0, 0, 0.02))})
    late, other = dataclasses.replace(whole, start=whole.end / 100), dataclasses.replace(whole, pairs=())
    for space, exemptions in ((holding, []), (holding, [late]), (holding, [other]), (higher, [whole])):
        with pytest.raises(NotProvenError):
            certify(space, leg, exemptions)


@pytest.mark.parametrize("powers", [2, 3, 4, 6, 10])
def test_the_kernel_and_numpy_agree_on_the_shares(panda, powers):
    pieces = np.random.default_rng(powers).normal(size=(3, powers, 8))
    # These joints' rates do not jump.
    pieces[..., :4] = polynomials.shifted(pieces[[0, 0, 0]], np.arange(3) / 2)[..., :4]
    curve = from_pieces(panda.joint_names, np.arange(4) / 2, pieces, np.zeros(8), RATES)
    expected = limit_fractions(curve, joint_space_of(panda).limits[2:]).max(axis=1)
    np.testing.assert_allclose(rate_shares(panda, curve), expected, rtol=1e-8)


def test_a_verdicts_clearance_is_zero_inside_a_mesh_and_infinite_with_no_scene(crane):
    corners, faces = np.eye(4, 3) * 9 - 1, [(0, 1, 2), (0, 3, 1), (0, 2, 3), (1, 3, 2)]
    motion = planners.trapezoid([[0, 0, 0], [0.1, 0, 0]], 1, 1, joint_names=crane.joint_names)
    assert planners.verify(cspace.Space(crane, {"rock": cspace.Mesh(corners, faces)}), motion).clearance == 0
    assert planners.verify(cspace.Space(crane), motion).clearance == np.inf


def test_a_sweep_under_a_relief_is_no_evidence_without_it():
    arm = robots.planar([0.3, 0.25], lower=-3, upper=3)
    space = cspace.Space(arm, {"post": cspace.Sphere(0.03, at=(0.45, 0, 0))}, margin=0.02)
    close = next([angle, 0] for angle in np.arange(0, 1, 0.01) if space.clearance([angle, 0]) > 0.005)
    motion = planners.plan(space, [1, 0], close)
    assert motion.proof.reliefs
    with pytest.raises(NotProvenError):
        certify(space, swept_as_proven(motion, motion.proof))


@pytest.mark.parametrize(
    "options", [{}, {"profile": "jerk_limited"}, {"profile": "trapezoid", "effort": 2}, {"torque": 0.9}]
)
def test_the_gate_does_not_sweep_again_what_a_plan_has_swept(options, monkeypatch):
    arm = robots.load("panda")
    space = cspace.Space(arm, {"post": cspace.Box((0.1, 0.1, 0.6), at=(0.4, 0, 0.3))})
    start, goal = ([turn, 0, 0, -2, 0, 2, 0.8, 0.04] for turn in (-1, 1))
    with monkeypatch.context() as patch:
        patch.delattr(certification, "sweeps")
        motion = planners.plan(space, start, goal, **options)
    assert planners.verify(space, motion)
