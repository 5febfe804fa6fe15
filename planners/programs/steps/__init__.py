"""The steps of a program, one in each file."""
