"""Franka's FR3 and its hand, through pylibfranka."""
