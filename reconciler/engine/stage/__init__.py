"""Turning a plan, or the way back through the history, into steps on files. This reads the disk and writes nothing."""
