"""Planners, one file for each."""
