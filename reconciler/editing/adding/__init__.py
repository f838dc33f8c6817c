"""`add`: `sources.py` tells what a source is, and `run.py` has each sort declared and plans for them all."""
