"""Picking an object up and putting it down."""
