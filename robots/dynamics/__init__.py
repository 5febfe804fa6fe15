"""Rigid-body dynamics: the efforts that a motion needs, and proofs that they are within the limits."""
