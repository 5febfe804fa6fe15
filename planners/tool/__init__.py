"""Inverse kinematics, and goals and motions that are stated for the tool."""
