"""Choosing how to take hold of an object, and how to put it down."""
