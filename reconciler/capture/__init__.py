"""From a machine to a profile: what the sections share when they capture."""
