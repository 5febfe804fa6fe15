"""Drivers, one file for each device. A package adds its own under the entry-point group "cspace.drivers"."""
