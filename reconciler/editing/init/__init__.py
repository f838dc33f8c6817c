"""`init`: the live setup as a profile. It is read, screened for secrets, proved by the planner and only then saved."""
