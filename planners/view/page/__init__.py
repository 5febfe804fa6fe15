"""The viewer's page: all that talks to viser."""
