"""In a CSV of poses or of a trajectory, no row or column is taken for something else."""

import numpy as np
import pytest

import robots
from planners.problems.pose_csv import read_pose_csv

SEAM = "a,0.3,0.1,0.1\nb,0.4,0.3,0.1\nc,0.5,0.1,0.2\n"
BARE = "0.3,0.1,0.1\n0.4,0.3,0.1\n0.5,0.1,0.2\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8-sig")
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z,roll,pitch,yaw\n1.2,-0.05,0.25,180°,0°,-5°",
        "x,y,z,roll,pitch,yaw\n1200 mm,\u221250mm,25\u00a0cm,180\u00ba,0 deg,\u20135 degrees",
        "x (mm);y (mm);z (mm);roll (deg);pitch (deg);yaw (deg)\n1.200,0;-50;250,0 mm;180°;0;-5",
        "x (mm);y (mm);z (mm);roll (deg);pitch (deg);yaw (deg)\n1\u202f200;'-50;250;180;0;\u200e-5",
        'x,y,z,roll (deg),pitch (deg),yaw (deg)\n"1,2","-0,05","0,25",180,0,-5',
        'x_mm,y_mm,z_mm,roll_deg,pitch_deg,yaw_deg\n"1,200.00",-50.00,250.00,180,0,-5',
        "x,y,z,roll_deg,pitch_deg,yaw_deg,note,date\n1.2,-0.05,0.25,180,0,-5,2nd pass; 3 mm gap,2026-01-31 12:00",
        "Unnamed: 0,name,x,y,z,roll,pitch,yaw\n-,-,m,m,m,deg,°,deg\n7,12,1.2,-0.05,0.25,180,0,-5",
        "A 3 mm fillet\n#|x|y|z|roll_deg|pitch_deg|yaw_deg\n#1|1.2|-0.05|0.25|180|0|-5",
    ],
)
def test_a_pose_reads_right_however_its_cells_are_spelt(saved, text):
    (goal,) = read_pose_csv(saved(text))
    expected = robots.Pose((1.2, -0.05, 0.25), rpy=np.radians([180, 0, -5]))
    np.testing.assert_allclose(goal.pose.matrix, expected.matrix, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        *(
            (f"name,x,y,z\n{SEAM}{word},1,2,3", f"line 5.*{word}")
            for word in ("Total", "Grand total:", "Max value", "Summe", "合计")
        ),
        (f"name,x,y,z\n{SEAM}Yhteensä,1.2,0.5,0.4", "line 5.*sum"),
        (f"name,x,y,z\n{SEAM}Keskiarvo,0.4,0.167,0.133", "line 5.*mean"),
        (f"name,x,y,z\n{SEAM},1.2,0.5,0.4", "line 5.*sum"),
        (f"name,x,y,z\n{SEAM},0.5,0.3,0.2", "line 5.*greatest"),
        (f"name,x,y,z\n{SEAM}so far,1.2,0.5,0.4\nd,0.3,0.3,0.3", "line 5.*sum"),
        (f"name,x,y,z\nall,1.2,0.5,0.4\n{SEAM}", "line 2.*sum"),
        (f"x,y,z\n{BARE}\n1.2,0.5,0.4", "line 6.*sum"),
        ("n,x,y,z\n1,0.3,0.1,0.1\n2,0.4,0.3,0.1\n3,0.5,0.1,0.2\n6,1.2,0.5,0.4", "line 5.*sum"),
        (f"x,y,z\n{BARE}#N/A,#N/A,#N/A", "line 5: '#N/A' in column 'x'"),
        (f"name,x,y,z\n{SEAM}# d,0.3,0.3,0.3", "line 5.*column 'name' may begin a comment"),
        (f"x,y,z\n{BARE}x,y,z\n{BARE}", "line 5 repeats the header"),
        (f"# x,y,z\n{BARE}# z,y,x\n{BARE}", "line 5 names other columns"),
        (f"0.1,0.2,0.3\nx,y,z\n{BARE}", "line 1 is a row of numbers above the header"),
        ('x,y,z,note\n1,2,3,weld\n2,2,3,"\n3,2,3,"\n', "line 3: a quotation mark in column 'note'"),
        *(
            (f"x,y,z,lean\n1,2,3,{cell}", "column 'lean.*' is not known")
            for cell in ("180°", "\u22125", "50%", "pi/2", "12°30'", "[0 0 1]", '"0,5"', "5 grad", "=PI()", "#REF!")
        ),
        ("x,y,z,A,B,C\n0.4,0,0.1,180°,0°,5°", "column 'A' is not known"),
        ("x,y,z,lean\n1,2,3,5°\n2,2,3,n/a\n4,2,3,n/a", "column 'lean' is not known"),
        ("x,y,z,orientation\n1,2,3,down", "column 'orientation' is not known"),
        ("x,y,,z\n1,2,3,4", "line 2: '3' in column 3 has no header"),
        ("x,y,z,X\n1,2,3,4", "'X' appears twice"),
        ("x,y,z,unit\n1,2,3,mm", "line 2: 'mm' in column 'unit' is a unit"),
        ("Units: mm\nx,y,z\n1,2,3", "line 1 speaks of mm"),
        ("x,y,z,frame\n1,2,3,world\n1,2,4,camera", "line 3: 'camera' in column 'frame'"),
        ("x,y,z\n1mm,2mm,3mm\n1cm,2mm,3mm", "line 3: '1cm' in column 'x' is not in mm"),
        ("x,y,z\n1mm,2mm,3mm\n1,2mm,3mm", "line 3: '1' in column 'x' has no unit"),
        ("x (m),y (m),z (m)\n1mm,2,3", "line 2: '1mm' in column 'x .m.' is not in m"),
        ("x,y,z,qx,qy,qz,qw\n1,2,3,0.707,0,0,0.0707", "line 2: its quaternion has a length of 0.711"),
        ("x,y,z,mode\n1,2,3,abs\n0,0,0.1,rel", "line 3: 'rel' in column 'mode' makes the pose relative"),
        ("index,x,y,z\n1,1,2,3\n10,2,2,3\n2,4,2,3", "line 4: '2' in column 'index' is below the row before"),
        ("x,y,z\n1°,2°,3°", "wrong kind of unit"),
        ("x,y,z\n1,2,30%", "line 2: '30%' in column 'z'"),
        ("x_mm\ty_mm\tz_mm\n1,200\t300\t40", "line 2: '1,200' in column 'x_mm' may be 1.2 or 1200"),
        ("x_mm;y_mm;z_mm\n950;0;0\n1.050;0;0", "line 3.*may be 1.05 or 1050"),
        ("x_mm;y_mm;z_mm\n1.200;0,5;0", "line 2.*may be 1.2 or 1200"),
    ],
)
def test_a_doubtful_pose_is_refused_with_its_place(saved, text, words):
    with pytest.raises(robots.ModelError, match=words):
        read_pose_csv(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z\n0.1,0.1,0.1\n0.2,0.2,0.2\n0.3,0.3,0.3",
        "x,y,z\n0.4,0,0.1\n0.5,0,0.1\n0.3,0,0.1\n0.4,0,0.1",
        "x,y,z,note\n0.3,0,0.1,\n0.4,0,0.1,\n0.4,0.1,0.1,\n0.3,0.1,0.1,\n0.3,0,0.1,closed",
        "name,x,y,z\nP1,0.3,0,0.1\nP2,0.5,0,0.1\nP3,0.4,0,0.1",
        "name,x,y,z\nmax reach,0.3,0,0.1\nsummit,0.5,0,0.1\n,0.45,0.2,0.1",
        "x;y;z\n1,571;0;0\n1,234;0;0",
    ],
)
def test_rows_that_only_resemble_a_summary_are_poses(saved, text):
    assert len(read_pose_csv(saved(text))) == text.count("\n")


def test_one_cell_with_both_marks_shows_which_groups_the_thousands(saved):
    goals = read_pose_csv(saved("x_mm;y_mm;z_mm\n1.200,5;0;0\n1.250;0;0"))
    assert [goal.position[0] for goal in goals] == [1.2005, 1.25]


def test_random_paths_are_not_taken_for_summaries(saved):
    rng = np.random.default_rng(0)
    for _ in range(200):
        points = rng.uniform(-0.5, 0.5, (rng.integers(3, 12), 3)).round(2)
        goals = read_pose_csv(saved("x,y,z\n" + "\n".join(",".join(map(str, point)) for point in points)))
        np.testing.assert_array_equal([goal.position for goal in goals], points)


@pytest.mark.parametrize(
    "text",
    [
        "time,a,b\n0 ms,0,\u22120.5\n2000 ms,180°,\u22120.5",
        "t,a,b,a.velocity,b.velocity\n0s,0deg,-500mm,90deg/s,0mm/s\n2s,180deg,-500mm,90deg/s,0mm/s",
        'time,a (deg),b,clock\n0,0,"-0,5",12:00:00\n2,180,"-0,5",12:00:02',
    ],
)
def test_a_joint_is_not_dropped_for_the_spelling_of_its_cells(saved, text):
    motion = robots.Trajectory.load(saved(text))
    assert motion.joint_names == ("a", "b")
    np.testing.assert_allclose(motion.at([1, 2]), [[np.pi / 2, -0.5], [np.pi, -0.5]])


def test_a_dash_in_a_joints_name_is_no_minus(saved):
    motion = robots.Trajectory.load(saved("t,axis\u20131\n0,\u20135e\u22121"))
    assert (motion.joint_names, motion.end.tolist()) == (("axis\u20131",), [-0.5])


def test_a_steady_motion_whose_last_row_is_the_sum_of_the_others_is_read(saved):
    assert robots.Trajectory.load(saved("t,a\n0,0\n1,1\n2,0\n3,1")).duration == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("step,t,a\nA,0,0\nB,1,1\nTotal,5,1", "line 4.*'Total'"),
        (",t,a\n0,0,0.1\n1,1,0.3\n2,2,0.2\n,3,0.6", "line 5.*sum"),
        ("t,a\n0,0.1\n1,0.3\n2,0.2\n3,0.1\n6,0.7", "line 6.*sum"),
        ("t,a\n0,0.1\n1,0.3\n2,0.2\n0.5,0.9", "line 5: '0.5' in column 't' is no later"),
        ("t,a,gripper\n0,0,10%\n1,1,50%", "line 2: '10%' in column 'gripper'"),
        ("t,a,b\n0,0,nan\n1,1,nan", "line 2: 'nan' in column 'b'"),
        ("t,a,b,a.velocity,b.velocity\n0,0,,0,0", "column 'b' holds no numbers"),
        ("t,,a\n0,5,0", "line 2: '5' in column 2 has no header"),
        ("# angles in degrees\nt (s),a\n0,0\n1,3", "line 1 speaks of degrees"),
        ("t,a\n0,0\n#REF!,#REF!\n2,1", "line 3"),
    ],
)
def test_a_doubtful_sample_is_refused_with_its_place(saved, text, words):
    with pytest.raises(robots.ModelError, match=words):
        robots.Trajectory.load(saved(text))
