"""Which parts of space a mesh's triangles enclose."""
