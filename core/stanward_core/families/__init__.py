"""The model families. A new one is a folder here, its Stan program, and a line in the registry."""
