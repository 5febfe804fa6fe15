"""Motions that end in contact, or keep it."""
