"""Sensor messages, after a trip through ROS 2's wire format by rosbags."""

from types import SimpleNamespace

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore

import robots
from robots import ros

STORE = get_typestore(Stores.ROS2_JAZZY)


def sent(kind, **fields):
    types = STORE.types
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](1, 0), "camera")
    name = f"sensor_msgs/msg/{kind}"
    return STORE.deserialize_cdr(STORE.serialize_cdr(types[name](header=header, **fields), name), name)


def padded(rows, extra):
    return np.pad(rows.view(np.uint8).reshape(len(rows), -1), ((0, 0), (0, extra))).ravel()


def cloud_message(points, order="<", kind="f4", **changes):
    size, field = np.dtype(kind).itemsize, STORE.types["sensor_msgs/msg/PointField"]
    rows = np.pad(points[..., ::-1], ((0, 0), (0, 0), (1, 0))).astype(order + kind)
    fields = [field(name, size * place, 6 + size // 4, 1) for place, name in enumerate(("rgb", "z", "y", "x"))]
    height, width = points.shape[:2]
    layout = {"height": height, "width": width, "point_step": 4 * size, "row_step": 4 * size * width + 3}
    content = {"fields": fields, "is_bigendian": order == ">", "data": padded(rows, 3), "is_dense": False}
    return sent("PointCloud2", **layout | content | changes)


def camera_info(width, height, binning=0, roi=(0, 0, 0, 0), focal=500.0):
    region = STORE.types["sensor_msgs/msg/RegionOfInterest"](*roi, False)
    p = np.array([focal, 0, 4, 0, 0, focal + 10 * bool(focal), 3, 0, 0, 0, 1, 0.0])
    matrices = {"d": np.zeros(5), "k": np.zeros(9), "r": np.eye(3).ravel(), "p": p, "distortion_model": ""}
    return sent("CameraInfo", width=width, height=height, binning_x=binning, binning_y=binning, roi=region, **matrices)


def image_message(pixels, encoding):
    (height, width), big = pixels.shape, int(pixels.dtype.byteorder == ">")
    layout = {"height": height, "width": width, "step": width * pixels.itemsize + 2, "is_bigendian": big}
    return sent("Image", encoding=encoding, data=padded(pixels, 2), **layout)


def test_a_joint_state_serves_as_a_configuration(panda):
    names, q = [*panda.joint_names[::-1], "wheel"], np.linspace(0.01, 0.5, 9)
    message = sent("JointState", name=names, position=q, velocity=np.empty(0), effort=np.empty(0))
    assert np.array_equal(panda.fk(ros.joint_state(message)).matrix, panda.fk(q[7::-1]).matrix)
    with pytest.raises(robots.ModelError, match="one position for each name"):
        ros.joint_state(SimpleNamespace(name=names, position=[]))
    with pytest.raises(robots.ModelError, match="JointState is needed, not a dict"):
        ros.joint_state({})


@pytest.mark.parametrize(("order", "kind"), [("<", "f4"), (">", "f4"), ("<", "f8")])
def test_a_cloud_is_read_by_its_fields(order, kind):
    points = np.arange(36.0).reshape(3, 4, 3) / 8
    points[1, 2] = np.nan
    cloud = ros.point_cloud(cloud_message(points, order, kind), 0.01, at=(1, 0, 0))
    assert np.array_equal(cloud.points, np.delete(points.reshape(-1, 3), 6, axis=0)) and cloud.at.position[0] == 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"height": 4}, "do not fit"),
        ({"point_step": 8}, "do not fit"),
        ({"fields": []}, "x, y and z"),
        ({"width": 2**31}, "limit"),
    ],
)
def test_a_cloud_that_contradicts_itself_is_refused(changes, words):
    with pytest.raises(robots.ModelError, match=words):
        ros.point_cloud(cloud_message(np.ones((3, 4, 3)), **changes), 0.01)


@pytest.mark.parametrize(
    ("dtype", "encoding", "unit"), [("<u2", "16UC1", 1), (">u2", "16UC1", 1), ("<f4", "32FC1", 1e-3)]
)
def test_a_depth_image_comes_in_metres(dtype, encoding, unit):
    millimetres = 500 + np.arange(48).reshape(6, 8)
    depth, intrinsics = ros.depth_image(image_message((millimetres * unit).astype(dtype), encoding), camera_info(8, 6))
    np.testing.assert_allclose(depth, millimetres / 1000, rtol=1e-6)
    np.testing.assert_allclose(
        robots.PointCloud.from_depth(depth, intrinsics, 0.01).points[0], [-4 * 0.5 / 500, -3 * 0.5 / 510, 0.5]
    )


def test_binning_and_a_region_change_the_intrinsics():
    image = image_message(np.ones((2, 3), "<u2"), "16UC1")
    assert ros.depth_image(image, camera_info(8, 6, 2, (2, 1, 4, 6)))[1].tolist() == [250, 255, 1, 1]
    for info, words in ((camera_info(8, 6), "for one of 8 x 6"), (camera_info(3, 2, focal=0), "calibrate")):
        with pytest.raises(robots.ModelError, match=words):
            ros.depth_image(image, info)
    with pytest.raises(robots.ModelError, match="not one of depth"):
        ros.depth_image(image_message(np.ones((2, 3), "u1"), "mono8"), camera_info(3, 2))
