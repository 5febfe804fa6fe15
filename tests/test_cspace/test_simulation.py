"""Spaces that follow a live MuJoCo simulation, held against MuJoCo's own poses and distances."""

import contextlib
import copy
import gc
import pickle
import runpy
import weakref

import mujoco
import numpy as np
import pytest

import cspace
import planners
import robots
from cspace import Space
from tests.helpers import ROOT
from tests.test_robots.test_published_models import DRIVEN, LOOP, four_bar, model_of

ARM = """
<body name="{0}base" pos="{1}" {2}><geom type="cylinder" size="0.05 0.02" pos="0 0 0.03"/>
  <body name="{0}upper" pos="0 0 0.2"><joint name="{0}pan" range="-3 3"/><geom fromto="0 0 0 0.3 0 0"/>
    <body name="{0}fore" pos="0.3 0 0"><joint name="{0}bend" axis="0 1 0" range="-2 2"/>
      <geom name="{0}rod" fromto="0 0 0 0.25 0 0"/><site name="{0}tcp" pos="0.3 0 0"/>
</body></body></body>"""
WORLD = """
<mujoco><compiler angle="radian"/><default><geom type="capsule" size="0.02 0.02"/><joint damping="1"/></default>
  <asset><mesh name="wedge" vertex="0 0 0 0.1 0 0 0 0.1 0 0 0 0.1"/>
    <hfield name="hill" nrow="2" ncol="2" size="0.1 0.1 0.1 0.01" elevation="0 1 0.5 0"/></asset>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 1" pos="0 0 -0.4"/>
    <geom name="hill" type="hfield" hfield="hill" pos="-0.3 -0.4 0"/>
    {arms}
    <body name="cabinet" pos="0.3 0.45 0.2"><geom name="frame" type="box" size="0.05 0.05 0.1"/>
      <body name="door" pos="0 -0.06 0"><joint name="hinge"/><geom type="box" size="0.08 0.005 0.1" pos="0.08 0 0"/>
        <body name="knob" pos="0.14 -0.02 0"><geom type="sphere"/></body></body>
      <body name="drawer"><joint name="pull" type="slide" axis="-1 0 0"/><geom type="cylinder" size="0.04 0.03"/></body>
    </body>
    <body name="cube" pos="0.62 0 0.2"><freejoint name="cube"/><geom type="box" size="0.02 0.02 0.02"/></body>
    <body name="case" pos="-0.4 0 0.2"><freejoint name="case"/><geom type="mesh" mesh="wedge"/>
      <body name="lid"><joint name="lid" axis="1 0 0"/><geom fromto="0 0 0 0 0.15 0"/></body></body>
    <body name="egg" mocap="true" pos="0 0.4 0.3"><geom type="ellipsoid" size="0.03 0.04 0.06"/></body>
    <body name="marker" pos="0 -0.4 0.2"><geom name="ghost" contype="0" conaffinity="0"/></body>
  </worldbody>
  <actuator>{servos}</actuator>
</mujoco>"""


def simulation(base="", edit=lambda text: text):
    arms = ARM.format("", "0 0 0", base) + ARM.format("other_", "0.5 -0.5 0", "")
    servos = "".join(
        f'<position joint="{who}{joint}" kp="300"/>' for who in ("", "other_") for joint in ("pan", "bend")
    )
    model = mujoco.MjModel.from_xml_string(edit(WORLD.format(arms=arms, servos=servos)))
    return load(model), model, mujoco.MjData(model)


def load(model, **keywords):
    return robots.load(model, **{"joints": "base", "max_velocity": 2, "max_acceleration": 5} | keywords)


def shuffle(model, data, random):
    data.qpos = model.qpos0 + random.uniform(-0.2, 0.2, model.nq)
    data.joint("hinge").qpos, data.joint("other_pan").qpos, data.joint("lid").qpos = random.uniform(-2, 2, (3, 1))
    data.mocap_pos = model.body_pos[model.body_mocapid >= 0] + random.uniform(-0.1, 0.1, (model.nmocap, 3))
    data.mocap_quat = random.normal((3, 0, 0, 0), 0.5, (model.nmocap, 4))


def is_pierced(model, data, geom):
    """MuJoCo 3.17 can find a gap where a capsule's axis goes right through a thin box."""
    rod, box = data.geom("rod"), data.geom(geom.id)
    axis = rod.xpos + np.linspace(-1, 1, 500)[:, None] * model.geom("rod").size[1] * rod.xmat[2::3]
    is_inside = (np.abs((axis - box.xpos) @ box.xmat.reshape(3, 3)) < geom.size).all(axis=1)
    return geom.type[0] == mujoco.mjtGeom.mjGEOM_BOX and is_inside.any()


def assert_agrees_with_mujoco(space, model, data, random):
    """On the distance from the forearm to each obstacle, at some poses."""
    data, seen = copy.copy(data), set()
    for q in random.uniform(space.robot.lower, space.robot.upper, (4, 2)):
        space.robot.write_qpos(model, data, q)
        mujoco.mj_kinematics(model, data)
        ours, theirs = {one.other: one.distance for one in space.distances(q, within=3) if one.link == "fore"}, {}
        for geom in map(model.geom, range(model.ngeom)):
            body = model.body(geom.bodyid[0]).name.replace("knob", "door").replace("lid", "case")
            if geom.contype and body not in ("base", "upper", "fore") and geom.name != "hill":
                name = geom.name or body
                gap = max(mujoco.mj_geomDistance(model, data, model.geom("rod").id, geom.id, 3, None), 0)
                theirs[name] = min(theirs.get(name, 3), 0 if is_pierced(model, data, geom) else gap)
        seen |= theirs.keys()
        for name, gap in theirs.items():
            assert gap - 1.5e-3 <= max(ours.get(name, 3), 0) <= gap + 1e-5, name
    assert seen | {"hill"} == set(space.scene)


@pytest.mark.parametrize("base", ["", 'mocap="true"'])
@pytest.mark.parametrize("option", ["", '<option><flag sleep="enable"/></option>'])
def test_the_world_is_as_the_data_has_it_whatever_came_before(base, option):
    (arm, model, data), random = (
        simulation(base, lambda text: text.replace("<asset>", option + "<asset>")),
        np.random.default_rng(0),
    )
    for _ in range(3):
        shuffle(model, data, random)
        before = data.xpos.copy()
        space = Space.from_mujoco(arm, model, data)
        assert (data.xpos == before).all()
        assert_agrees_with_mujoco(space, model, data, random)
        fresh = Space.from_mujoco(arm, model, copy.copy(data))
        assert (space.scene.digest, space.robot.digest) == (fresh.scene.digest, fresh.robot.digest)
        assert (space.robot is arm) == (not base)


def test_a_space_stays_right_when_the_base_moves_on():
    (arm, model, data), random, spaces = simulation('mocap="true"'), np.random.default_rng(4), []
    for _ in range(3):
        shuffle(model, data, random)
        spaces.append(Space.from_mujoco(arm, model, data))
    poses = random.uniform(arm.lower, arm.upper, (50, 2))
    for space in spaces:
        fresh = Space(load(model, base=space.robot.base), space.scene)
        np.testing.assert_allclose(space.clearance(poses), fresh.clearance(poses), atol=1e-5)
        assert (space.is_free(poses) == fresh.is_free(poses)).all()


def test_only_what_moved_is_made_again():
    arm, model, data = simulation()
    before = Space.from_mujoco(arm, model, data).scene
    data.joint("hinge").qpos = 1
    after = Space.from_mujoco(arm, model, data).scene
    assert [name for name in after if after[name] is not before[name]] == ["door"]
    assert after["door"].shapes is before["door"].shapes


def test_what_moved_keeps_its_trees_though_no_space_is_kept(monkeypatch):
    arm, model, data = simulation(edit=lambda text: text.replace("0.08 0.005 0.1", "0.08 0.006 0.1"))
    Space.from_mujoco(arm, model, data)
    monkeypatch.setattr("cspace.collision.model.scene_bvh.Assembly", lambda shape: pytest.fail(f"{shape} is rebuilt"))
    for angle in (0.5, 0.5, 1.0):
        data.joint("hinge").qpos = angle
        assert Space.from_mujoco(arm, model, data).scene["door"].at.rotvec[2] == pytest.approx(angle)


def first_geom(model, body):
    return model.geom(model.body(body).geomadr[0])


EDITS = {
    "size": lambda model: first_geom(model, "cube").size.__imul__(3),
    "body": lambda model: model.body("cabinet").pos.__iadd__(0.1),
    "part": lambda model: model.body("knob").pos.__iadd__(0.1),
    "geom": lambda model: first_geom(model, "door").pos.__iadd__(0.1),
    "geom that MuJoCo keeps in its body's frame": lambda model: model.geom("frame").pos.__iadd__(0.1),
    "axis": lambda model: model.joint("pull").axis.__imul__(-1),
    "mask": lambda model: model.geom("ghost").contype.fill(1),
    "mesh": lambda model: model.mesh_vert.__imul__(1.5),
    "base": lambda model: model.body("base").pos.__iadd__(0.1),
    "turned base": lambda model: model.body("base").quat.__setitem__(slice(None), (0.8, 0, 0, 0.6)),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_of_the_model_is_seen(edit):
    (arm, model, data), random = simulation(), np.random.default_rng(1)
    shuffle(model, data, random)
    Space.from_mujoco(arm, model, data)
    edit(model)
    assert_agrees_with_mujoco(Space.from_mujoco(arm, model, data), model, data, random)


def test_an_edited_height_field_is_seen():
    arm, model, data = simulation()
    Space.from_mujoco(arm, model, data)
    model.hfield_data[:] = 0.25
    assert Space.from_mujoco(arm, model, data).scene["hill"].vertices[:, 2].max() == pytest.approx(0.025)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.geom("rod").size.__imul__(1.1), "link 'fore' lacks the model's geom 'rod'"),
        (lambda model: model.body("fore").pos.__iadd__((0.002, 0, 0)), "body 'fore' 2 mm"),
        (lambda model: model.joint("bend").axis.__imul__(-1), "body 'fore'"),
        (lambda model: model.joint("bend").range.__imul__(0.5), "keeps joint 'bend' from -1 to 1"),
    ],
)
def test_a_robot_that_was_edited_must_be_loaded_again(edit, message):
    arm, model, data = simulation()
    Space.from_mujoco(arm, model, data)
    edit(model)
    with pytest.raises(cspace.SpaceError, match=message + r".*robots\.load\(model\)"):
        Space.from_mujoco(arm, model, data)
    assert_agrees_with_mujoco(Space.from_mujoco(load(model), model, data), model, data, np.random.default_rng(2))


@pytest.mark.parametrize("fixed", [{}, {"finger_drive": 0.3}])
def test_a_floating_robot_with_a_linkage_stands_where_its_free_joint_has_it(fixed):
    model = mujoco.MjModel.from_xml_string(model_of(four_bar(0.04), LOOP + DRIVEN, "<freejoint/>"))
    arm, data = load(model, fixed=fixed, gripper=()), mujoco.MjData(model)
    data.qpos[:7] = 1, 2, 3, 0.5, 0.5, -0.5, 0.5
    arm.write_qpos(model, data, q := np.full(len(arm.joint_names), 0.3))
    placed = Space.from_mujoco(arm, model, data).robot
    mujoco.mj_kinematics(model, data)
    np.testing.assert_allclose(placed.fk(q, "fore").position, data.body("fore").xpos, atol=1e-12)


def test_an_edited_equality_is_seen():
    pinned = '<equality><joint joint1="bend" polycoef="0.4 0 0 0 0"/></equality><actuator>'
    arm, model, data = simulation(edit=lambda text: text.replace("<actuator>", pinned))
    assert Space.from_mujoco(arm, model, data).robot.joint_names == ("pan",)
    model.eq_data[0, 0] = 0.5
    with pytest.raises(cspace.SpaceError, match="ties joint 'bend' as the robot does not"):
        Space.from_mujoco(arm, model, data)


def test_the_floor_goes_on_under_a_base_that_has_gone_far():
    arm, model, data = simulation('mocap="true"')
    data.mocap_pos[0] = 300, -40, -0.5
    assert [one.other for one in Space.from_mujoco(arm, model, data).contacts((0, 1))] == ["floor"]


def test_furniture_stays_as_the_simulation_has_it():
    _, model, data = simulation()
    space = Space.from_mujoco(load(model, fixed={"hinge": 1.0}), model, data)
    for again in (space.with_scene(space.scene.without("cube")), Space(space.robot, space.scene)):
        for one in (again, pickle.loads(pickle.dumps(again))):
            assert one.scene["door"] == space.scene["door"]
            assert one.scene.keys() <= space.scene.keys()


def test_an_object_is_attached_followed_carried_and_released():
    arm, model, data = simulation()
    holding = Space.from_mujoco(arm, model, data, margin=0.01).attach("cube", (0, 0), mass=0.1)
    # It slips by 5 mm as the arm turns, and the door swings.
    arm.write_qpos(model, data, (0.3, 0))
    data.joint("cube").qpos[:3], data.joint("hinge").qpos = arm.fk((0.3, 0)) @ (0.025, 0, 0), 0.5
    space = Space.from_mujoco(holding, model, data)
    assert space.margin == 0.01
    assert space.scene == Space.from_mujoco(arm, model, data).scene.without("cube")
    motion = planners.plan(space, arm.read_qpos(model, data), (-0.2, -0.5))
    put = space.release("cube", motion.end)
    np.testing.assert_allclose(put.scene["cube"].at.position, arm.fk(motion.end) @ (0.025, 0, 0), atol=1e-9)
    assert Space.from_mujoco(put, model, data).scene == Space.from_mujoco(arm, model, data).scene
    with pytest.raises(cspace.SpaceError, match=r"'cube' is 2\d mm from where it was attached to 'tcp'.*release it"):
        for _ in range(100):
            data.joint("cube").qpos[2] -= 0.001
            space = Space.from_mujoco(space, model, data)


def test_two_arms_are_one_robot_unless_one_is_named():
    _, model, data = simulation()
    both = load(model, joints=None)
    assert both.joint_names == ("pan", "bend", "other_pan", "other_bend")
    assert "other_rod" not in Space.from_mujoco(both, model, data).scene
    model.body("other_base").pos[0] += 0.1
    with pytest.raises(cspace.SpaceError, match="one has moved against the other"):
        Space.from_mujoco(both, model, data)
    with pytest.raises(robots.ModelError, match="'marker', which carries no joint"):
        load(model, joints="marker")


def test_what_would_give_a_wrong_space_is_refused():
    arm, model, data = simulation()
    longer = simulation(
        edit=lambda text: text.replace('<site name="tcp"', '<body name="awl"><geom/></body><site name="tcp"')
    )
    data.joint("bend").qpos = 0.1
    for arguments, message in [
        ((load(model, fixed={"bend": 0}), model, data), "'bend' is at 0.1 in the simulation, but is held fixed"),
        ((arm, *longer[1:]), "'awl' rides on the robot"),
        ((arm, model, longer[2]), "made for another model"),
        ((arm, data, model), "must be a mujoco.MjModel and its mujoco.MjData"),
        ((robots.load("ur5e"), model, data), "unknown joint 'shoulder_pan_joint'"),
        ((model, model, data), "needs a Robot"),
    ]:
        with pytest.raises(cspace.SpaceError, match=message):
            Space.from_mujoco(*arguments)
    with pytest.raises(cspace.SpaceError, match="keeps its own margins"):
        Space.from_mujoco(Space(arm), model, data, margin=0.1)
    data.joint("hinge").qpos = np.nan
    with pytest.raises(cspace.SpaceError, match="'door' is not finite"):
        Space.from_mujoco(arm, model, data)


def test_a_simulation_is_not_kept_alive():
    arm, model, data = simulation()
    space, kept = Space.from_mujoco(arm, model, data), weakref.ref(model)
    del model, data
    gc.collect()
    assert kept() is None
    assert space.is_free((0, -1))


def test_a_scene_moves_obstacles_by_name():
    parts = [cspace.Box((0.1, 0.1, 0.1), at=(0, 0.1 * k, 0)) for k in range(12)]
    scene = cspace.Scene({"row": cspace.Compound(parts), "ball": cspace.Sphere(0.1)})
    pose = robots.Pose((0.4, -0.5, 0.2), rpy=(0.1, 0.2, 0.3))
    moved, arm = scene.moved({"row": pose, "ball": (0, 0, 0)}), simulation()[0]
    assert moved["ball"] is scene["ball"]
    apart = {str(k): part.moved(pose @ part.at) for k, part in enumerate(parts)}
    spaces = Space(arm, scene).with_scene(moved.without("ball")), Space(arm, apart)
    poses = np.random.default_rng(3).uniform(arm.lower, arm.upper, (50, 2))
    np.testing.assert_allclose(*([space.clearance(q) for q in poses] for space in spaces), atol=1e-4)
    with pytest.raises(cspace.SpaceError, match="unknown obstacle 'bal'"):
        scene.moved({"bal": pose})


def test_an_arm_in_pybullet_goes_round_what_it_would_have_hit():
    bullet = pytest.importorskip("pybullet")
    names = runpy.run_path(str(ROOT / "examples/simulators/bullet.py"))
    bullet.disconnect()
    assert names["touches"] == 0
    assert not names["space"].is_motion_free(names["q"][0], names["q"][-1])


@pytest.mark.parametrize(
    "extra",
    [
        '<contact><pair geom1="rod" geom2="frame" margin="0.05"/></contact>',
        '<option o_margin="0.05"><flag override="enable"/></option>',
    ],
)
def test_the_margin_of_a_pair_or_an_override_is_kept(extra):
    arm, model, data = simulation(edit=lambda text: text.replace("<asset>", extra + "<asset>"))
    space, pair, seen = Space.from_mujoco(arm, model, data), {model.geom("rod").id, model.geom("frame").id}, set()
    for pan in np.linspace(1.05, 1.5, 30):
        arm.write_qpos(model, data, (pan, 0))
        mujoco.mj_forward(model, data)
        seen.add(pushes := any({*one.geom} == pair and one.efc_address >= 0 for one in data.contact))
        gap = next(one.distance for one in space.distances((pan, 0), 1) if (one.link, one.other) == ("fore", "frame"))
        assert gap <= 0 if pushes else gap > -0.025
    assert seen == {True, False}


def with_equality(equality):
    return simulation(
        'mocap="true"', lambda text: text.replace("<actuator>", f"<equality>{equality}</equality><actuator>")
    )


@pytest.mark.parametrize("kind", ["hinge", "slide", "ball"])
def test_a_free_object_is_carried_with_its_lid_as_that_stands(kind):
    arm, model, data = simulation(
        edit=lambda text: text.replace('"lid" axis', f'"lid" type="{kind}" pos="0 .1 0" axis')
    )
    space = Space.from_mujoco(arm, model, data)
    data.joint("lid").qpos = (1, 0.3, -0.2, 0.4) if kind == "ball" else 0.1
    data.joint("case").qpos[:3] = 0.65, 0, 0.2
    mujoco.mj_kinematics(model, data)
    holding = Space.from_mujoco(Space.from_mujoco(space, model, data).attach("case", (0, 0)), model, data)
    assert not {"case", "lid"} & holding.scene.keys()
    case = holding.release("case", (1, 0)).scene["case"]
    lid = robots.Pose(rpy=(0, 0, 1)) @ data.geom_xpos[first_geom(model, "lid").id]
    np.testing.assert_allclose((case.at @ case.shapes[1].at).position, lid, atol=1e-9)


@pytest.mark.parametrize("ends", ['body1="fore" body2="cube"', 'body1="cube" body2="fore" anchor="0.1 0.2 0"'])
def test_an_object_is_held_for_as_long_as_it_is_welded_on(ends):
    arm, model, data = with_equality(f'<weld name="grip" {ends} active="false"/>')
    apart = Space.from_mujoco(arm, model, data)
    data.eq_active[0] = True
    for given in (arm, apart, apart.attach("cube", (0, 0))):
        space = Space.from_mujoco(given, model, data)
        assert list(space.held) == ["cube"] and "cube" not in space.scene
        put = space.release("cube", (1, 0)).scene["cube"].at.position
        np.testing.assert_allclose(put, (0.62 * np.cos(1), 0.62 * np.sin(1), 0.2), atol=1e-9)
    with pytest.raises(cspace.SpaceError, match="attached to 'base', but equality 'grip' holds it on 'fore'"):
        Space.from_mujoco(apart.attach("cube", (0, 0), link="base"), model, data)
    welded = Space.from_mujoco(arm, model, data)
    assert welded.attach("cube", (0, 0), link="fore", mass=0.1).held
    data.joint("cube").qpos[2] += 0.1
    with pytest.raises(cspace.SpaceError, match=r"'grip' is pulling 'cube'.*100 mm"):
        Space.from_mujoco(arm, model, data)
    data.eq_active[0] = False
    assert not Space.from_mujoco(welded, model, data).held


def test_two_hands_that_are_welded_together_are_refused():
    weld = '<equality><weld body1="fore" body2="other_fore" active="false"/></equality>'
    _, model, data = simulation(edit=lambda text: text.replace("<actuator>", weld + "<actuator>"))
    both = load(model, joints=None)
    data.eq_active[0] = True
    with pytest.raises(cspace.SpaceError, match="is switched on"):
        Space.from_mujoco(both, model, data)
    model.eq_active0[0] = True
    with pytest.raises(cspace.SpaceError, match="closes a linkage that the robot lacks"):
        Space.from_mujoco(both, model, data)


def test_an_object_that_is_welded_to_two_hands_keeps_them_together():
    _, model, data = with_equality(
        "".join(f'<weld body1="{n}fore" body2="cube" active="false"/>' for n in ("", "other_"))
    )
    data.eq_active[:] = True
    space = Space.from_mujoco(load(model, joints=None), model, data)
    assert space.is_free([(0, 0, 0, 0), (0, 0, -0.1, 0)]).tolist() == [True, False]


@pytest.mark.parametrize(
    "equality",
    [
        '<joint joint1="bend" joint2="pan"/>',
        '<joint joint1="bend"/>',
        '<joint joint1="bend" joint2="pan" active="false"/>',
    ],
)
def test_a_tie_of_joints_that_is_switched_needs_the_robot_loaded_again(equality):
    arm, model, data = with_equality(equality)
    Space.from_mujoco(arm, model, data)
    data.eq_active[0] = not data.eq_active[0]
    with pytest.raises(cspace.SpaceError, match=r"equality 0 is switched.*eq_active0\[0\]"):
        Space.from_mujoco(arm, model, data)
    if "joint2" in equality:
        with pytest.raises(robots.ModelError, match="is switched"):
            arm.write_ctrl(model, data, arm.read_qpos(model, data))
    model.eq_active0[0] = data.eq_active[0]
    with pytest.raises(cspace.SpaceError, match="ties joint 'bend'"):
        Space.from_mujoco(arm, model, data)
    assert Space.from_mujoco(load(model), model, data).robot.joint_names != arm.joint_names


@pytest.mark.parametrize(
    ("equality", "message"),
    [
        ('connect body1="fore" body2="cube" anchor="0 0 0"', "joins 'fore' to 'cube', so the robot cannot move"),
        ('weld body1="knob" body2="fore"', "joins 'fore' to 'knob'"),
        ('weld body1="fore"', "joins 'fore' to 'world'"),
        ('weld body1="fore" body2="base"', "switched on"),
        ('weld body1="cube" body2="case"', "'cube' cannot be carried.*joins 'case' to 'cube'"),
        ('weld body1="cube" body2="egg"', "'cube' cannot be carried.*'egg'"),
        ('weld body1="cube"', "'cube' cannot be carried.*'world'"),
    ],
)
def test_a_tie_that_would_hold_the_robot_back_is_refused(equality, message):
    arm, model, data = with_equality(f'<{equality} active="false"/>')
    holding = Space.from_mujoco(Space.from_mujoco(arm, model, data).attach("cube", (0, 0)), model, data)
    data.eq_active[0] = True
    with pytest.raises(cspace.SpaceError, match=message):
        Space.from_mujoco(holding, model, data)


@pytest.mark.parametrize(
    ("at", "to", "is_held"),
    [
        ((0.6, 0.15, 0.2), (0.6, -0.15, 0.2, 1, 0, 0, 0), False),
        ((0.6, 0, 0.21), (0.6, 0, 0.18, 1, 0, 0, 0), False),
        ((0.62, 0, 0.2), (0.62, 0, 0.2, 0, 0, 0, 1), True),
    ],
    ids=["to the other side", "left behind", "spun"],
)
def test_an_object_is_held_while_it_stays_where_it_was_gripped(at, to, is_held):
    arm, model, data = simulation()
    data.joint("cube").qpos[:3] = at
    holding = Space.from_mujoco(arm, model, data).attach("cube", (0, 0))
    data.joint("cube").qpos = to
    with contextlib.nullcontext() if is_held else pytest.raises(cspace.SpaceError, match="so it is not held"):
        assert Space.from_mujoco(holding, model, data).held


@pytest.mark.parametrize("grid", ['count="4 1 1" dim="1"', 'count="4 3 1" dim="2"', 'count="3 3 2" dim="3"'])
def test_a_flex_is_an_obstacle_in_the_form_that_it_has(grid):
    flex = f"""<flexcomp name="soft" type="grid" {grid} spacing=".05 .05 .05" pos=".3 -.3 .2" radius=".01">
        <edge equality="true"/><pin id="0"/></flexcomp>"""
    texts = []

    def with_flex(before):
        def edit(text):
            texts.append(text.replace('<joint damping="1"/>', "").replace(before, flex + before))
            return texts[-1]

        return simulation(edit=edit)

    arm, model, data = with_flex("</worldbody>")
    assert cspace.Scene.from_mjcf(texts[0])["soft"] == Space.from_mujoco(arm, model, data).scene["soft"]
    loose = 3 * (model.nflexvert - 1)
    data.qpos[-loose:] = np.random.default_rng(5).uniform(-0.015, 0.015, loose)
    space, seen = Space.from_mujoco(arm, model, data), set()
    for pan in np.linspace(-1.3, -0.3, 40):
        arm.write_qpos(model, data, (pan, 0))
        mujoco.mj_forward(model, data)
        seen.add(touches := any(model.geom("rod").id in one.geom and 0 in one.flex for one in data.contact))
        gap = min(one.distance for one in space.distances((pan, 0), 1) if (one.link, one.other) == ("fore", "soft"))
        assert gap <= 1e-4 if touches else gap > -1e-3
    assert seen == {True, False}
    with pytest.raises(cspace.SpaceError, match="it is a flex"):
        Space.from_mujoco(space.attach("soft", (pan, 0)), model, data)
    with pytest.raises(robots.ModelError, match="flex 'soft' is on the robot's body 'fore'"):
        with_flex('<site name="tcp"')


@pytest.mark.parametrize("squeeze", [0, 0.005])
def test_a_pick_that_is_played_as_the_guide_says_holds_its_object(squeeze):
    jaw = """<body name="{0}"><joint name="{0}" axis="0 {1}1 0" range="0 0.04"/>
        <geom size="0.01 0.004 0.025" pos="0 {1}0.004 -0.045"/></body>"""
    servos = "".join(f'<position joint="{name}" kp="2000"/>' for name in ("x", "y", "z", "left"))
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option integrator="implicitfast" cone="elliptic" impratio="10"/>
        <default><geom type="box"/><joint type="slide" range="-0.4 0.4" damping="60" armature="0.5"/></default>
        <worldbody><geom type="plane" size="1 1 1"/>
          <body name="cube" pos="0.2 0.1 0.02"><freejoint/><geom size="0.02 0.02 0.02"/></body>
          <body name="palm" pos="0 0 0.3"><geom size="0.02 0.05 0.015"/>
            <site name="tcp" pos="0 0 -0.055" quat="0 1 0 0"/>
            <joint name="x" axis="1 0 0"/><joint name="y" axis="0 1 0"/><joint name="z"/>
            {jaw.format("left", "")}{jaw.format("right", "-")}</body></worldbody>
        <equality><joint joint1="right" joint2="left"/></equality><actuator>{servos}</actuator></mujoco>"""
    )
    arm, data = load(model, joints=None), mujoco.MjData(model)
    program = planners.plan_program(Space.from_mujoco(arm, model, data), (0, 0, 0, 0), [planners.Pick("cube")])
    marks = dict(program.trajectory.marks)
    waits = [marks["descend"], marks["grasp"], marks["lift"]]
    for time, q in zip(*program.trajectory.sample(500)[:2], strict=True):
        # With no squeeze, the jaws are left a hair apart, as on an object that is smaller than was thought.
        arm.write_ctrl(model, data, q - (0, 0, 0, (squeeze or -0.001) * (time >= marks["grasp"])))
        mujoco.mj_step(model, data, 200 if waits and time >= waits[0] and waits.pop(0) else 1)
    with contextlib.nullcontext() if squeeze else pytest.raises(cspace.SpaceError, match="so it is not held"):
        assert Space.from_mujoco(program.space, model, data).held
    assert (data.body("cube").xpos[2] > 0.04) == bool(squeeze)
