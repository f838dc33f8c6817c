"""`keep` and `sync`: this machine's edits go into the profile.

`finding.py` and `additions.py` find the edits, `undeclared.py` what is here beside them. `values.py`, `texts.py` and
`new_things.py` write them into the profile's files. `run.py` then plans again, and `guard.py` refuses that plan if it
would overwrite anything that a person wrote.
"""
