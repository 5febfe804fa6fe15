"""Programs, their steps, and the calls that are short ways to write one."""
