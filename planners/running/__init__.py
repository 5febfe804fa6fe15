"""Keeping a motion free while it runs: checking it again, detours, and resuming on its path."""
