"""The ways in which driving pi fails. Each carries its cause, with secrets masked."""

import re

from reconciler.secrets.redactor import mask_text
from reconciler.system.errors import Notice, ReconcileError


class BridgeError(ReconcileError):
    """The base of them all, and itself raised for a launch or a call that cannot work."""

    code = "bridge"

    def __init__(self, message: str, *, hint: str = "") -> None:
        super().__init__(Notice(self.code, mask_text(message), hint=hint))


class CommandError(BridgeError):
    """pi refused a command. The message is pi's own."""

    code = "pi-refused"


class ProviderError(BridgeError):
    """The model's provider failed, after any retries. The message is the provider's own."""

    code = "provider-error"


class PiExited(BridgeError):
    code = "pi-exited"

    def __init__(self, returncode: int, stderr: str) -> None:
        self.returncode = returncode
        self.stderr = mask_text(stderr)
        how = f"was killed by signal {-returncode}" if returncode < 0 else f"exited with status {returncode}"
        last_words = "\n".join(self.stderr.strip().split("\n")[-12:])
        hint = ""
        if "--list-models" in last_words:  # pi's advice names an option of its own, which our commands lack
            hint = "`pi --list-models` shows the models that you can name"
        super().__init__(f"pi {how}: {last_words}" if last_words else f"pi {how}", hint=hint)


class IdleTimeout(BridgeError):
    code = "idle-timeout"

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        super().__init__(f"pi sent nothing for {seconds:g} s, so the turn was stopped")


class NotArmed(BridgeError):
    code = "approval-not-armed"

    def __init__(self) -> None:
        super().__init__("the tool approval extension is not armed, so nothing may run")


def needs_login(error: Exception) -> bool:
    """Whether pi has no credentials for its model. pi's errors have no codes, so this goes by its wording."""
    return isinstance(error, CommandError | ProviderError) and bool(
        re.match("No API key found|No model selected|Authentication failed for", str(error))
    )
