"""A robot and a scene as the kernel's tables, and which of their pairs need checking."""
