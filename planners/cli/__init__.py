"""The `cspace` command."""
