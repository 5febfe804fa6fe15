"""Choosing postures, whole turns, grasps, the order and the base with the whole program in view."""
