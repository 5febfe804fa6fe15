"""Signed distances and their gradients."""

from cspace.collision.distances.stacks import Distance, Distances, signed_distances

__all__ = ["Distance", "Distances", "signed_distances"]
