"""Where the frames that a MoveIt planning scene names stand in the world."""

import dataclasses
import math
import warnings
from pathlib import Path

import numpy as np

from cspace.moveit.messages import by_name, frame_name, frame_of, items_of, mapping_of, read_pose
from robots.errors import ModelWarning, listed, unknown
from robots.formats.yaml_files import Entry
from robots.geometry.pose import IDENTITY, Pose
from robots.model.description import Mimic
from robots.model.kinematics import WORLD, Kinematics
from robots.model.robot import Robot, description_of, joint_space_of, kinematics_of

# If a file does not name its planning frame, the first of these that an object uses is taken for it.
_USUAL_PLANNING_FRAMES = ("world", "map", "odom", "odom_combined")
# A held joint's recorded value may differ from the robot's by this much, in radians or metres, without a warning.
_MAX_JOINT_NOISE = 1e-3


class Frames:
    """The robot's links as the file's state poses them, the planning frame, fixed frames, and objects."""

    def __init__(self, robot: Robot, state: dict[str, Entry], transforms: list[Entry]) -> None:
        self._robot = robot
        joint_state = by_name(mapping_of(state, "joint_state"), "name", "position")
        self._recorded = {name: entry.number() for name, entry in joint_state.items()}
        self._q = np.array([self._recorded.get(name, math.nan) for name in robot.joint_names])
        self._kinematics = self._recorded_kinematics()
        # Each object's frame and subframes, with the link that they ride on, if any.
        self._objects: dict[str, tuple[str | None, Pose]] = {}

        multi_dof = mapping_of(state, "multi_dof_joint_state")
        self._planning_name = self._read_planning_name(multi_dof, transforms)
        mount = self._virtual_joint(multi_dof)
        self._planning_frame = robot.base if mount is None else robot.base @ mount.inverse()
        if self._planning_name in robot.links and self._planning_name != description_of(robot).root:
            self._planning_frame = kinematics_of(robot).pose_for_digests(
                joint_space_of(robot).zero(), self._planning_name
            )
        stamped = [entry.mapping(needed=["transform"]) for entry in transforms]
        self._fixed = {frame_of(one): self._planning_frame @ read_pose(one["transform"]) for one in stamped}

    def add(self, name: str, link: str | None, pose: Pose) -> None:
        self._objects.setdefault(name, (link, pose))

    def pose(self, name: str, link: str | None, entry: Entry) -> Pose:
        """The frame `name` in the frame of `link`, or in the world. Errors are laid on `entry`."""
        carrier, pose = (link, IDENTITY) if link and not name else self._find(name, entry)
        if carrier == link:
            return pose
        pose = pose if carrier is None else self._link(carrier, entry) @ pose
        return pose if link is None else self._link(link, entry).inverse() @ pose

    def warn_of_held_joints(self, path: Path) -> None:
        recorded = {
            name: self._recorded[name]
            for name, value in self._robot.fixed.items()
            if abs(self._recorded.get(name, value) - value) > _MAX_JOINT_NOISE
        }
        if recorded:
            held = ", ".join(f"{name!r} at {self._robot.fixed[name]:g}" for name in recorded)
            message = (
                f"the robot holds {held}, unlike {path}; to plan for the robot that it shows, pass fixed={recorded}"
            )
            warnings.warn(f"{message} to robots.load", ModelWarning, stacklevel=5)

    def _find(self, name: str, entry: Entry) -> tuple[str | None, Pose]:
        if name in self._robot.links:
            return name, IDENTITY
        if name in ("", self._planning_name):
            return None, self._planning_frame
        if name in self._objects:
            return self._objects[name]
        if name in self._fixed:
            return None, self._fixed[name]
        if not self._planning_name and name in _USUAL_PLANNING_FRAMES:
            self._planning_name = name
            return None, self._planning_frame
        known = dict.fromkeys([self._planning_name or "world", *self._fixed, *self._robot.links, *self._objects])
        raise entry.error(unknown("frame", name, filter(None, known)))

    def _link(self, link: str, entry: Entry) -> Pose:
        kinematics = self._kinematics
        needed = [kinematics.bodies[body - 1].source for body in kinematics.lineage(kinematics.mounts[link][0])]
        if missing := [self._robot.joint_names[joint] for joint in needed if math.isnan(self._q[joint])]:
            raise entry.error(
                f"link {link!r} moves, and robot_state does not say where its joints are: {listed(missing)}"
            )
        for joint in description_of(self._robot).joints_above(link):
            if joint.kind == "fixed" and (value := self._recorded.get(joint.name)):
                raise entry.error(
                    f"link {link!r} hangs from joint {joint.name!r}, which robot_state has at {value:g} but the URDF "
                    "fixes; load the URDF that the scene was made with"
                )
        return kinematics.pose_for_digests(np.nan_to_num(self._q), link)

    def _recorded_kinematics(self) -> Kinematics:
        """The robot's kinematics, with the file's values for the joints that it holds still and for mimic joints."""
        robot, recorded = self._robot, self._recorded
        description, order = description_of(robot), {name: index for index, name in enumerate(recorded)}
        joints = dict(description.joints)
        for name in recorded.keys() & joints.keys():
            drive = description.leader(joints[name])
            # MoveIt sets the joints in the file's order, and setting a leader also sets its mimics.
            if order[name] > order.get(drive.leader, -1):
                derived = drive.multiplier * recorded.get(drive.leader, math.nan) + drive.offset
                if not abs(derived - recorded[name]) < 1e-9:
                    joints[name] = dataclasses.replace(joints[name], mimic=Mimic(drive.leader, 0.0, recorded[name]))
        fixed = {name: recorded.get(name, value) for name, value in robot.fixed.items()}
        return Kinematics(dataclasses.replace(description, joints=joints), robot.joint_names, fixed, robot.base)

    def _read_planning_name(self, multi_dof: dict[str, Entry], transforms: list[Entry]) -> str:
        """The planning frame's name, or "" if the file does not give it.

        Against tf's custom, each fixed transform has the planning frame as its child, and gives the pose of its
        header's frame in that.
        """
        robot = self._robot
        name = frame_of(multi_dof) if items_of(multi_dof, "transforms") else ""
        pairs = [(frame_of(one.mapping()), frame_name(one.mapping().get("child_frame_id"))) for one in transforms]
        likely = {*_USUAL_PLANNING_FRAMES, *robot.links}
        confirmed = {name, *likely, *(child for frame, child in pairs if frame in ("", child))}
        for entry, (frame, child) in zip(transforms, pairs, strict=True):
            name = name or child
            moves = child in robot.links and kinematics_of(robot).mounts[child][0] != WORLD
            if child and (child != name or moves or (frame in likely and child not in confirmed)):
                raise entry.error(
                    f"the child_frame_id {child!r} is not the planning frame. In fixed_frame_transforms, MoveIt has "
                    "the planning frame as each child_frame_id, and the frame to be placed as the header's frame_id"
                )
        return name

    def _virtual_joint(self, multi_dof: dict[str, Entry]) -> Pose | None:
        """The pose of the root link in the planning frame, if the file gives it."""
        if items_of(multi_dof, "joint_names"):
            entries = by_name(multi_dof, "joint_names", "transforms")
        else:
            entries = {f"[{index}]": entry for index, entry in enumerate(items_of(multi_dof, "transforms"))}
        poses = {name: read_pose(entry) for name, entry in entries.items()}
        virtual = [name for name in poses if name not in description_of(self._robot).joints]
        for name, pose in poses.items():
            if [name] != virtual and pose != IDENTITY:
                raise entries[name].error(
                    f"the multi-DOF joint {name!r} is moved; only one virtual joint, which places the root link, may be"
                )
        return poses[virtual[0]] if virtual else None
