"""`sync --push`: `run.py` is the loop, `reads.py` says what may be committed, and `merging.py` joins two histories."""
