"""Reading a machine: the real one, or an empty one for plans that need none."""
