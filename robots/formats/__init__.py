"""Readers and writers of files. Each reader refuses what it cannot read whole, and names the file."""
