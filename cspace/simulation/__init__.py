"""Spaces that follow a simulation."""
