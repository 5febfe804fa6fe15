"""Measurements beside other tools. docs/benchmarks.md says how to run them."""
