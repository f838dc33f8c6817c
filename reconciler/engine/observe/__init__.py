"""Taking the snapshot of a machine that a plan is made from."""
