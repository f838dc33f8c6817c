"""Commands that would loosen the guard or the sandbox. Only the user may decide that."""

from reconciler.delegate.guard.arguments import Arguments
from reconciler.delegate.guard.words import is_known


def how_it_loosens(name: str, words: list[str]) -> str | None:
    """The program is not looked at, since `reconcile` can also be started by `python -m`, `uvx` or `pipx run`."""
    if name in ("echo", "printf"):
        return None
    if name == "claude":
        return _claude(Arguments(words, "-s --scope"))
    if "delegate" not in words:
        return None
    rest = words[words.index("delegate") + 1 :]
    arguments = Arguments(rest, "--agent-dir --model --guard --guard-allow --guard-remove --sandbox")
    if arguments.operands[:2] == ["hook", "user-prompt-expansion"]:
        return "it would pass off a /pi: command as typed by the user"
    if "--no-sandbox" in rest:
        return "it runs a job's commands outside the sandbox"
    if arguments.operands[:1] != ["setup"]:
        return None
    if not all(map(is_known, rest)):
        return "it may change the guard's settings"
    for option, value in arguments.options:
        if option == "--guard-allow" or (option == "--guard" and value != "deny"):
            return f"`delegate setup {option}` loosens the guard"
        if option == "--sandbox" and value not in ("on", "auto"):
            return "it switches the sandbox of delegated runs off"
    return None


def _claude(arguments: Arguments) -> str | None:
    operands = arguments.operands
    removes = operands[:1] in (["plugin"], ["plugins"]) and {"disable", "uninstall", "remove", "rm"} & set(operands)
    is_ours = arguments.has("-a --all") or any(word == "pi" or "pi-reconciler" in word for word in operands)
    return "it switches off the plugin that holds the guard" if removes and is_ours else None
