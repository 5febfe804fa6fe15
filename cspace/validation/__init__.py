"""Checking motions. `certification` is the one place that issues proofs."""
