"""The guard: one policy for shell commands and pi's tools. It reads command lines, and so only stops accidents."""

LOOSENS_GUARD = "loosens-guard"


class GuardRefusal(Exception):
    """The message is the reason. docs/guard.md lists the values of `rule`."""

    def __init__(self, rule: str, reason: str) -> None:
        super().__init__(reason)
        self.rule = rule
        # The allow pattern that would let the refused command pass, where there is one.
        self.pattern: str | None = None
        # What else is refused in the same script.
        self.others: list[GuardRefusal] = []


def cannot_judge(why: str) -> GuardRefusal:
    return GuardRefusal("cannot-judge", f"the command cannot be judged: {why}")
