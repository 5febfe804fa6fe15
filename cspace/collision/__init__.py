"""The collision kernel. docs/proof.md states what it guarantees, and why."""
