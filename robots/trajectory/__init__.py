"""Motions in time: the value, its polynomials, braking, proofs and plots."""
