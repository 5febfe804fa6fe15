"""Collision checking. Code outside this package imports nothing from its subfolders, nor `queries`."""
