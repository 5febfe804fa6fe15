"""ROS 2's messages as this library's values. They may be rclpy's, or any objects with the same fields."""

from typing import Any

import numpy as np

from robots.arguments import explains_arguments
from robots.drivers.ros2.node import Node, ros_module, wait_for
from robots.errors import DriverError, ModelError, listed
from robots.geometry.depth import MAX_PIXELS, fitted_camera
from robots.geometry.pose import Placement
from robots.geometry.shadows import viewpoint_over
from robots.geometry.shapes import MAX_POINTS, PointCloud, camera_error, with_viewpoint
from robots.values import FloatArray, positive

__all__ = ["depth_image", "joint_state", "point_cloud", "robot_description"]

# sensor_msgs/PointField's codes for floats, and the depth encodings with their metres a unit.
_FLOATS = {7: "f4", 8: "f8"}
_ENCODINGS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}


@explains_arguments
def robot_description(
    topic: str = "robot_description", *, namespace: str = "", node: Any = None, timeout: float = 10.0
) -> str:
    """The text that is latched on a topic, for `robots.load`. `namespace` and `node` are as for the `ros2` driver.

    Examples:
        >>> arm = robots.load(robots.ros.robot_description(timeout=5), max_acceleration=3)  # doctest: +SKIP
    """
    seconds, texts = positive(timeout, "timeout", DriverError), list[str]()
    ros = Node(node, namespace, use_sim_time=False)
    try:
        name = ros.resolved(topic)
        ros.subscribe(ros_module("std_msgs.msg").String, name, lambda message: texts.append(message.data), latched=True)
        if not wait_for(texts.copy, seconds):
            raise DriverError(f"nothing came on {name} within {seconds:g} s; is robot_state_publisher running?", "link")
    finally:
        ros.close()
    return texts[-1]


def joint_state(message: Any) -> dict[str, float]:
    """A sensor_msgs/JointState as positions by name, which serve as a configuration.

    Examples:
        >>> from types import SimpleNamespace
        >>> robots.ros.joint_state(SimpleNamespace(name=["joint1", "joint2"], position=[1.0, 0.0]))
        {'joint1': 1.0, 'joint2': 0.0}
    """
    names, positions = _fields(message, "JointState", "name", "position")
    if len(positions) != len(names) or len(set(names)) < len(names):
        raise ModelError(f"a JointState needs one position for each name, but has {len(positions)} for {listed(names)}")
    return dict(zip(names, map(float, positions), strict=True))


@explains_arguments
def point_cloud(message: Any, radius: float, *, at: Placement = None) -> PointCloud:
    """A sensor_msgs/PointCloud2, less its blanks. `at` is the pose of its `header.frame_id` in the world.

    Each point is a sphere of `radius` metres. A blank is NaN, or the point (0, 0, 0). If the cloud is organised, and
    is still in its camera's frame, what its points hide is solid, as with `PointCloud.from_depth`.

    Examples:
        >>> cloud = robots.ros.point_cloud(message, 0.003, at=arm.fk(start, message.header.frame_id))  # doctest: +SKIP
    """
    height, width, fields, point_step, row_step = _fields(
        message, "PointCloud2", "height", "width", "fields", "point_step", "row_step"
    )
    named = {field.name: field for field in fields}
    if height * width > MAX_POINTS:
        raise ModelError(f"a point cloud has {height * width:,} points, and the limit is {MAX_POINTS:,}; thin it")
    if not all(axis in named and named[axis].datatype in _FLOATS for axis in "xyz"):
        raise ModelError(f"a PointCloud2 needs floats called x, y and z, but its fields are {listed(named)}")
    # Some publishers of a single row leave its step at zero.
    steps = row_step if height > 1 else width * point_step, point_step
    axes = [_pixels(message, _FLOATS[named[axis].datatype], named[axis].offset, steps) for axis in "xyz"]
    points = np.stack(axes, axis=-1).astype(np.float64)
    # realsense-ros gives a pixel that has no depth as a point at the lens.
    points[(axes[0] == 0) & (axes[1] == 0) & (axes[2] == 0)] = np.nan
    cloud = PointCloud(points, camera_error(radius, "a point cloud's radius"), at=at)
    matrix = fitted_camera(points) if height > 1 else None
    return cloud if matrix is None else with_viewpoint(cloud, viewpoint_over(cloud.points, matrix))


def depth_image(image: Any, camera_info: Any) -> tuple[FloatArray, FloatArray]:
    """A sensor_msgs/Image and its CameraInfo, as depths in metres and intrinsics.

    They are the first two arguments of `PointCloud.from_depth` and of `OccupancyGrid.fused`. The image must be
    rectified. Where something was too near to measure, the pixel is a blank.

    Examples:
        >>> depths, intrinsics = robots.ros.depth_image(image, camera_info)  # doctest: +SKIP
        >>> cloud = cspace.PointCloud.from_depth(depths, intrinsics, 0.003, at=camera_pose)  # doctest: +SKIP
    """
    height, width, encoding, step = _fields(image, "Image", "height", "width", "encoding", "step")
    projection, matrix, info_height, info_width = _fields(camera_info, "CameraInfo", "p", "k", "height", "width")
    if encoding not in _ENCODINGS:
        raise ModelError(f"the encoding {encoding!r} is not one of depth: {listed(_ENCODINGS)}")
    if height * width > MAX_PIXELS:
        raise ModelError(f"a depth image has {height * width:,} pixels, and the limit is {MAX_PIXELS:,}")
    roi, binning = camera_info.roi, np.maximum([camera_info.binning_x, camera_info.binning_y], 1)
    size = np.array([roi.width or info_width, roi.height or info_height]) // binning
    if size.tolist() != [width, height]:
        raise ModelError(f"the image is {width} x {height}, but its CameraInfo is for one of {size[0]} x {size[1]}")
    fx, fy, cx, cy = np.take(projection, [0, 5, 2, 6]) if projection[0] else np.take(matrix, [0, 4, 2, 5])
    if not (fx > 0 and fy > 0):
        raise ModelError("the CameraInfo has no focal length; calibrate the camera")
    kind, scale = _ENCODINGS[encoding]
    depths = _pixels(image, kind, 0, (step, np.dtype(kind).itemsize)).astype(np.float64) * scale
    return depths, np.array([fx, fy, cx - roi.x_offset, cy - roi.y_offset]) / np.tile(binning, 2)


def _fields(message: Any, kind: str, *names: str) -> list[Any]:
    if not all(hasattr(message, name) for name in names):
        raise ModelError(f"a sensor_msgs/{kind} is needed, not a {type(message).__name__}")
    return [getattr(message, name) for name in names]


def _pixels(message: Any, kind: str, offset: int, steps: tuple[int, int]) -> Any:
    """One number of each pixel or point, shaped (height, width)."""
    dtype, shape = np.dtype((">" if message.is_bigendian else "<") + kind), (message.height, message.width)
    if not all(shape):
        return np.empty(shape)
    if offset + dtype.itemsize > steps[1] or steps[0] < shape[1] * steps[1] or len(message.data) < shape[0] * steps[0]:
        raise ModelError(
            f"the message's {len(message.data):,} bytes do not fit its {shape[0]} rows of {steps[0]:,} bytes, "
            f"each with {shape[1]} items of {steps[1]}"
        )
    return np.ndarray(shape, dtype, message.data, offset, steps)
