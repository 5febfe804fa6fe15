"""The robot: its links, joints, limits, gripper and kinematics."""
