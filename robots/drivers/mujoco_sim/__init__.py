"""The arm and its scene in MuJoCo."""

from robots.drivers.mujoco_sim.driver import MujocoDriver

__all__ = ["MujocoDriver"]
