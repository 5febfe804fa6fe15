"""MJCF files, checked against MuJoCo's own poses and contacts."""

import re

import mujoco
import numpy as np
import pytest

import cspace
import planners
import robots
from robots.formats.mjcf import read_mjcf
from robots.model.robot import description_of

ARM = """<mujoco model="bras à trois">
  <default><joint range="-170 170"/><default class="rod"><geom type="capsule" size=".02"/></default></default>
  <worldbody>
    <site name="target" pos=".3 .2 .1"/>
    <geom name="floor" type="plane" size="1 1 .1" pos="0 0 -.1"/>
    <body name="table" pos=".5 0 0" euler="0 0 30"><geom type="box" size=".1 .2 .05"/><geom size=".03" pos="0 0 .1"/>
      <geom size=".5" contype="0" conaffinity="0"/></body>
    <body name="cube" pos="0 .5 .1"><freejoint/><geom name="part" type="box" size=".02 .02 .02"/></body>
    <body name="base" pos=".01 0 0" euler="0 0 10" childclass="rod"><geom type="cylinder" size=".04 .02"/>
      <body name="upper" pos="0 0 .1" euler="5 10 15">
        <inertial mass="2" pos="0 0 .1" fullinertia=".03 .02 .015 .001 .002 .003"/>
        <joint name="pan" axis="0 0 1" pos=".01 .02 0" ref="20" actuatorfrcrange="-30 30"/>
        <joint name="lift" type="slide" axis="0 1 1" range="0 .1" ref=".03"/>
        <joint name="tilt" axis="0 1 0" pos="0 .01 .03" ref="-10"/>
        <geom fromto="0 0 0 0 0 .25"/>
        <geom type="box" size=".01 .02 .03" pos="0 0 .1" contype="0" conaffinity="0" rgba="1 0 0 1"/>
        <body name="fore" pos="0 0 .3"><joint name="elbow" axis="0 1 0" pos="0 0 -.01" limited="false"/>
          <geom fromto="0 0 0 .2 0 0"/><site name="tcp" pos=".22 0 0" euler="0 90 0"/><site name="fore" pos="0 .1 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="tilt" gear="10" ctrlrange="-2 2"/><position joint="elbow" forcerange="-7 7"/>
    <motor joint="pan"/><motor joint="lift"/></actuator>
  <keyframe><key name="home" qpos="0 .5 .1 1 0 0 0 .1 .05 .3 -.4"/></keyframe>
</mujoco>"""
AXES = "1 0 0", "0 1 0", "0 0 1"
TETRAHEDRON_AND_DENT = 'vertex="0 0 0 .2 0 0 0 .15 0 0 0 .1 .02 .02 .02" face="0 2 1 0 1 3 0 3 2 1 2 4 2 3 4 3 1 4"'


@pytest.fixture
def write(tmp_path):
    def write(text, name="robot.xml", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return write


@pytest.fixture
def load(write):
    return lambda text, **options: robots.load(write(text), max_velocity=1, max_acceleration=2, **options)


def chain(extra="", geoms=("",) * 4, joints=("",) * 4):
    """Four balls in a row on a fixed one, with attributes for each geom and joint."""
    bodies = "".join(
        f'<body name="b{i}" pos=".2 0 0"><joint name="j{i}" range="-170 170" {joint}/>'
        f'<geom name="g{i}" size=".05" {g}/>'
        for i, (g, joint) in enumerate(zip(geoms, joints, strict=True))
    )
    return f'<mujoco><worldbody><body name="base"><geom size=".05"/>{bodies}{"</body>" * 5}</worldbody>{extra}</mujoco>'


def posed(model, robot, q):
    data, description, values = (
        mujoco.MjData(model),
        description_of(robot),
        dict(zip(robot.joint_names, q, strict=True)),
    )
    for name, joint in description.joints.items():
        if joint.kind != "fixed":
            drive = description.leader(joint)
            data.joint(name).qpos = drive.multiplier * values[drive.leader] + drive.offset
    mujoco.mj_forward(model, data)
    return data


def random_poses(robot, count):
    low, high = np.maximum(robot.lower, -3), np.minimum(robot.upper, 3)
    return np.random.default_rng(0).uniform(low, high, (count, len(low)))


def assert_same_pose(pose, theirs):
    np.testing.assert_allclose([*pose.position, *pose.rotation.ravel()], [*theirs.xpos, *theirs.xmat], atol=1e-12)


def test_bodies_and_sites_are_where_mujoco_puts_them(load):
    robot, model = load(ARM), mujoco.MjModel.from_xml_string(ARM)
    assert (robot.name, robot.joint_names, robot.tool) == ("bras à trois", ("pan", "lift", "tilt", "elbow"), "tcp")
    assert not {"table", "cube"} & set(robot.links)
    np.testing.assert_allclose(robot.upper, [np.radians(170), 0.1, np.radians(170), np.inf])
    for q in random_poses(robot, 5):
        data = posed(model, robot, q)
        for body in ("base", "upper", "fore"):
            assert_same_pose(robot.fk(q, body), data.body(body))
        for site, link in (("tcp", "tcp"), ("target", "target"), ("fore", "fore_site")):
            assert_same_pose(robot.fk(q, link), data.site(site))


def test_keyframes_inertias_visuals_and_efforts_are_kept():
    description, semantics = read_mjcf(ARM)
    assert semantics.states == {"home": {"pan": 0.1, "lift": 0.05, "tilt": 0.3, "elbow": -0.4}}
    assert [description.joints[name].effort for name in ("pan", "lift", "tilt", "elbow")] == [30, np.inf, 20, 7]
    inertia, (visual,) = description.inertias["upper"], description.visuals["upper"]
    tensor = inertia.at.rotation @ np.diag(inertia.tensor[:3]) @ inertia.at.rotation.T
    np.testing.assert_allclose(tensor[np.triu_indices(3)], [0.03, 0.001, 0.002, 0.02, 0.003, 0.015], atol=1e-7)
    assert (inertia.mass, inertia.at.position.tolist()) == (2, [0, 0, 0.1])
    assert visual.geometry == cspace.Box((0.02, 0.04, 0.06))
    assert (visual.at.position.tolist(), visual.rgba) == ([0, 0, 0.1], (1, 0, 0, 1))
    assert len(description.links["upper"]) == 1


def test_a_plan_in_a_files_own_scene_makes_no_contact(load, write):
    robot, scene, model = load(ARM), cspace.Scene.from_mjcf(write(ARM)), mujoco.MjModel.from_xml_string(ARM)
    assert set(scene) == {"floor", "table", "part"}
    space, poses = cspace.Space(robot, scene, margin=0, self_margin=0), random_poses(robot, 200)
    free = space.is_free(poses)

    def touches(q):
        # MuJoCo alone checks the first link against a base that is fixed to the world.
        pairs = ({model.body(body).name for body in model.geom_bodyid[c.geom]} for c in posed(model, robot, q).contact)
        return any(pair != {"base", "upper"} for pair in pairs)

    touching = np.array([touches(q) for q in poses])
    assert not (free & touching).any()
    assert touching.sum() > 20 > 5 > (~free & ~touching).sum()
    trajectory = planners.plan(space, "home", poses[free][0])
    assert not any(map(touches, trajectory.at(np.linspace(0, trajectory.duration, 50))))


@pytest.mark.parametrize(
    "geom",
    [
        'type="sphere" size=".1"',
        'type="capsule" size=".05 .08"',
        'type="cylinder" size=".07 .1"',
        'type="box" size=".05 .08 .12"',
        'type="ellipsoid" size=".04 .08 .15"',
        'type="mesh" mesh="dented"',
        'type="box" mesh="dented"',
        'type="plane" size=".01 .01 .1"',
        'type="hfield" hfield="hills"',
    ],
)
def test_each_kind_of_geom_blocks_what_mujoco_collides_and_at_most_a_millimetre_more(load, write, geom):
    slides = "".join(
        f'<joint name="{n}" type="slide" axis="{a}" range="-1 1"/>' for n, a in zip("xyz", AXES, strict=True)
    )
    text = f"""<mujoco><asset><mesh name="dented" {TETRAHEDRON_AND_DENT} scale="1 -1.2 1.5"/>
      <hfield name="hills" nrow="3" ncol="4" size=".2 .15 .15 .3" elevation="0 1 0 .5 1 0 .8 0 .2 1 0 1"/></asset>
      <worldbody><body pos=".01 .02 0" euler="10 5 30"><geom {geom} pos="0 .01 -.02" euler="5 0 20"/></body>
      <body name="probe">{slides}<geom name="probe" size=".02"/></body></worldbody></mujoco>"""
    space = cspace.Space(load(text), cspace.Scene.from_mjcf(write(text)), margin=0)
    points = np.random.default_rng(0).uniform(-0.17, 0.17, (3000, 3))

    def touching(radius):
        model = mujoco.MjModel.from_xml_string(text.replace('size=".02"', f'size="{radius}"'))
        data = mujoco.MjData(model)
        for data.qpos in points:
            mujoco.mj_fwdPosition(model, data)
            yield data.ncon > 0

    free, hit, near = space.is_free(points), np.array([*touching(0.01999)]), np.array([*touching(0.021)])
    assert hit.sum() > 50
    assert not (free & hit).any()
    assert (free | near).all()


def test_a_distance_field_is_enclosed(write):
    text = f"""<mujoco><asset><mesh name="m" {TETRAHEDRON_AND_DENT}/></asset>
      <worldbody><geom name="field" type="sdf" mesh="m"/></worldbody></mujoco>"""
    shape = cspace.Scene.from_mjcf(write(text))["field"]
    corners = shape.at @ shape.vertices
    assert (corners.min(axis=0) < 0).all()
    np.testing.assert_array_less((0.2, 0.15, 0.1), corners.max(axis=0))


NEIGHBOURS = {("b0", "b1"), ("b1", "b2"), ("b2", "b3")}
GHOST = 'contype="0" conaffinity="0"'


@pytest.mark.parametrize(
    ("extra", "geoms", "excluded"),
    [
        ('<contact><exclude body1="b3" body2="b0"/></contact>', ("",) * 4, {("b0", "b3")}),
        ("", ('contype="2" conaffinity="0"', 'contype="0"', 'contype="1" conaffinity="2"', 'contype="0"'), set()),
        (
            '<contact><exclude body1="b0" body2="b2"/><pair geom1="g0" geom2="g2"/></contact>',
            (GHOST, "", "", ""),
            set(),
        ),
    ],
)
def test_only_neighbours_and_what_the_file_excludes_are_ignored(load, extra, geoms, excluded):
    assert load(chain(extra, geoms)).ignore_pairs == NEIGHBOURS | excluded


@pytest.mark.parametrize("masks", ['contype="1" conaffinity="0"', GHOST])
def test_masks_do_not_let_links_pass_through_each_other_or_through_obstacles(load, write, masks):
    text = chain(f"<default><geom {masks}/></default>").replace(
        "<worldbody>", '<worldbody><geom size=".05" pos=".2 .6 0"/>'
    )
    space = cspace.Space(load(text), cspace.Scene.from_mjcf(write(text)))
    assert {(one.link, one.other) for one in space.contacts([0, 2 * np.pi / 3, 2 * np.pi / 3, 2 * np.pi / 3])} == {
        ("b3", "b0")
    }
    assert space.contacts([np.pi / 2, 0, 0, 0]) == [cspace.Contact("b3", "world", 0.0)]


def test_a_pair_has_adjacent_links_checked(load):
    text = chain('<contact><pair geom1="g1" geom2="g0"/></contact>', geoms=("", 'pos=".2 0 0"', "", ""))
    assert cspace.Contact("b1", "b0", 0.0) in cspace.Space(load(text)).contacts([0, 2.9, 0, 0])


def test_what_is_welded_to_a_link_is_checked_against_the_link_before(load):
    camera = '<geom name="g3" size=".05" /><body name="camera" pos="0 .2 0"><geom size=".02"/></body>'
    space = cspace.Space(load(chain().replace('<geom name="g3" size=".05" />', camera)))
    assert space.contacts([0, 0, 0, np.pi / 2]) == [cspace.Contact("camera", "b2", 0.0)]


@pytest.mark.parametrize("kind", ["sphere", "capsule", "cylinder", "box", "ellipsoid", "plane"])
def test_a_geom_is_inflated_by_a_large_margin(load, write, kind):
    text = f"""<mujoco><worldbody><geom type="{kind}" size=".1 .1 .1" margin=".05"/>
      <body><body><joint type="slide" range="0 1"/><geom size=".02"/></body></body></worldbody></mujoco>"""
    space, model = cspace.Space(load(text), cspace.Scene.from_mjcf(write(text))), mujoco.MjModel.from_xml_string(text)
    data, gap = mujoco.MjData(model), space.clearance([1])
    for data.qpos[0], contacts in ((1 - gap + 1e-3, 0), (1 - gap - 1e-3, 1)):
        mujoco.mj_forward(model, data)
        assert data.ncon == contacts


MOTORS = '<actuator><motor joint="j0"/><motor joint="j2"/><motor joint="j3"/></actuator>'
TENDON = '<tendon><fixed name="t"><joint joint="j1" coef="1"/><joint joint="j2" coef="-1.5"/></fixed></tendon>'


@pytest.mark.parametrize(
    ("equalities", "extra", "independent"),
    [
        ('<joint joint1="j2" joint2="j1" polycoef=".1 -.5 0 0 0"/>', "", "j0 j1 j3"),
        ('<joint joint1="j2" joint2="j1" polycoef=".1 2"/>', MOTORS, "j0 j2 j3"),
        ('<joint joint1="j2" joint2="j1" polycoef=".1 2"/><joint joint1="j2" joint2="j3"/>', "", "j0 j3"),
        ('<joint joint1="j2" joint2="j1"/><joint joint1="j1" joint2="j2"/>', "", "j0 j1 j3"),
        ('<joint joint1="j2" joint2="j1" active="false"/>', "", "j0 j1 j2 j3"),
        ('<tendon tendon1="t" polycoef=".2"/>', TENDON, "j0 j1 j3"),
    ],
)
def test_equalities_become_mimics_that_leave_mujoco_no_error(load, equalities, extra, independent):
    text = chain(f"{extra}<equality>{equalities}</equality>", joints=("", 'ref="10"', 'ref="-25"', ""))
    robot, model = load(text), mujoco.MjModel.from_xml_string(text)
    assert robot.joint_names == tuple(independent.split())
    for q in random_poses(robot, 3):
        data = posed(model, robot, q)
        assert data.ne == model.eq_active0.sum()
        np.testing.assert_allclose(data.efc_pos[: data.ne], 0, atol=1e-12)
        assert_same_pose(robot.fk(q, "b3"), data.body("b3"))


def test_a_joint_that_an_equality_holds_is_fixed_there(load):
    robot = load(chain('<equality><joint joint1="j1" polycoef=".4"/></equality>', joints=("", 'ref="10"', "", "")))
    assert robot.joint_names == ("j0", "j2", "j3")
    np.testing.assert_allclose(robot.fk([0, 0, 0], "b3").rotvec, (0, 0, 0.4), atol=1e-12)


LOOP = '<equality><connect body1="b3" anchor="0 0 0"/></equality>'
BALL = '<joint name="j3" range="0 90" type="ball"/>'


@pytest.mark.parametrize(
    ("text", "message", "fault", "remedy"),
    [
        (
            chain(LOOP),
            'closes a loop.*active="false"',
            "/></eq",
            ' active="false"/></eq',
        ),
        (
            chain().replace('<joint name="j3" range="-170 170" />', BALL),
            "'b3' has a ball joint.*three hinge",
            BALL,
            "".join(f'<joint axis="{axis}"/>' for axis in AXES),
        ),
        (chain('<equality><joint joint1="j1" joint2="j0" polycoef="0 1 2"/></equality>'), "not linear", " 1 2", " 1"),
        (chain(TENDON.replace('name="t"', 'name="t" range="0 1"')), "'t' bounds joints 'j1', 'j2'", 'range="0 1"', ""),
        (chain('<actuator><position joint="j0" ctrlrange="4 5"/></actuator>'), "'j0'.*no travel", "4 5", "1 2"),
        (chain(geoms=('colour="red"', "", "", "")), "MuJoCo cannot compile.*colour", 'colour="red"', ""),
    ],
)
def test_what_is_refused_gets_a_way_out_that_works(load, text, message, fault, remedy):
    with pytest.raises(robots.ModelError, match=message):
        load(text)
    assert load(text.replace(fault, remedy)).joint_names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (chain(geoms=("", 'contype="0" conaffinity="0" rgba="1 0 0 .5"', "", "")), "'b1' have only see-through"),
        (chain('<actuator><motor joint="j2"/></actuator>'), "'j0', 'j1' have no actuator.*joints="),
        (chain().replace("-170 170", "-3.14 3.14"), 'past 3.14 degrees.*angle="radian"'),
        (chain().replace('<body name="base">', "").replace("</body>", "", 1), "jointed to the world"),
    ],
)
def test_likely_mistakes_get_a_warning(load, text, message):
    with pytest.warns(robots.ModelWarning, match=message):
        load(text)


def test_a_file_with_no_robot_is_only_a_scene(load, write):
    text = '<mujoco><worldbody><body name="ball"><freejoint/><geom size=".1"/></body></worldbody></mujoco>'
    with pytest.raises(robots.ModelError, match=r"Scene\.from_mjcf"):
        load(text)
    assert dict(cspace.Scene.from_mjcf(write(text))) == {"ball": cspace.Sphere(0.1)}
    with pytest.raises(cspace.SpaceError, match="takes the path"):
        cspace.Scene.from_mjcf(3)
    with pytest.raises(robots.ModelError, match="not MJCF"):
        cspace.Scene.from_mjcf(write("<robot/>"))


@pytest.mark.parametrize(
    ("name", "encoding"), [("cell.xml", "utf-8-sig"), ("cell.mjcf", "utf-16"), ("c.XML", "cp1252")]
)
def test_includes_and_their_meshes_are_found_however_the_files_were_saved(write, name, encoding):
    write("v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n", "parts/tip.obj")
    write(chain(geoms=("", "", "", 'type="mesh" mesh="tip"')).replace("j0", "épaule"), "parts/chain.xml", encoding)
    write(
        '<mujoco><asset><mesh file="tip.obj"/></asset><include file="chain.xml"/></mujoco>', "parts/arm.xml", encoding
    )
    robot = robots.load(write('<mujoco><include file="parts/arm.xml"/></mujoco>', name, encoding), max_velocity=1)
    assert (robot.joint_names[0], len(robot.links["b3"][0].faces)) == ("épaule", 4)


def test_an_attached_model_is_read(load, write):
    write(chain(), "parts/chain.xml")
    robot = load(
        """<mujoco><asset><model name="c" file="parts/chain.xml"/></asset>
        <worldbody><body pos="0 0 1"><attach model="c" body="base" prefix="a_"/></body></worldbody></mujoco>"""
    )
    np.testing.assert_allclose(robot.fk([0] * 4, "a_b3").position, (0.8, 0, 1))


def test_files_past_the_limits_are_refused(load, write):
    def including(*names):
        return f"<mujoco>{''.join(f'<include file={name!r}/>' for name in names)}</mujoco>"

    for level in range(12):
        write(including(f"deep{level + 1}.xml"), f"deep{level}.xml")
    write("<mujoco><option/></mujoco>", "leaf.xml")
    write(including(*["leaf.xml"] * 30), "wide.xml")
    copies = '<replicate count="1000">' * 3 + '<geom size="1"/>' + "</replicate>" * 3
    for text, message in (
        (including("robot.xml"), "includes it in turn"),
        ('<mujoco><asset><model file="robot.xml"/></asset></mujoco>', "includes it in turn"),
        (including("deep0.xml"), "more than 10 deep"),
        (including(*["wide.xml"] * 30), "the limit is 500 files"),
        (including("absent.xml"), "cannot read .*absent.xml"),
        (f"<mujoco><worldbody>{copies}</worldbody></mujoco>", re.escape("more than 50,000 elements")),
    ):
        with pytest.raises(robots.ModelError, match=message):
            load(text)


@pytest.mark.parametrize(("flag", "joints"), [("", 1), ('equality="disable"', 2), ('constraint="disable"', 2)])
def test_equalities_that_a_flag_switches_off_tie_nothing(flag, joints):
    text = f"""<mujoco><option><flag {flag}/></option><worldbody><body><joint name="a"/><geom size=".1"/>
    <body pos="1 0 0"><joint name="b"/><geom size=".1"/></body></body></worldbody>
    <equality><joint joint1="b" joint2="a"/></equality></mujoco>"""
    assert len(robots.load(text, max_velocity=1, gripper=()).joint_names) == joints
