"""Poses and shapes."""
