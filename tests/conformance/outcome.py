from typing import NamedTuple

UNSURE = "we only warn"


class Outcome(NamedTuple):
    sort: str  # what pi did with the case, so that a run can show that it met every sort
    difference: str = ""


def outcome(sort, case, ours, pis):
    return Outcome(sort, "" if ours == pis else f"{case!a}\n    we: {ours!a}\n    pi: {pis!a}")
