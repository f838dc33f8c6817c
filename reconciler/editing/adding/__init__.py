"""`add`: `sources.py` tells what a source is, a module for each sort declares it, and `run.py` plans for them all."""
