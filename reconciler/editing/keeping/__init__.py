"""`keep` and `sync`: this machine's edits go into the profile.

`keepers.py` and `new_things.py` write them. `run.py` then plans again, and `guard.py` refuses that
plan if it would overwrite anything that a person wrote.
"""
