"""Programs that run other commands: what exactly they would run."""

from collections.abc import Iterator

from reconciler.delegate.guard.arguments import Arguments, find_roots, git_command
from reconciler.delegate.guard.words import UNKNOWN

SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "csh", "tcsh")
# For each language, the options that give the program as text.
INTERPRETERS = {"python": "-c", "node": "-e -p --eval --print", "perl": "-e -E", "ruby": "-e", "php": "-r"}

# For each program that runs the rest of its words: its options with a value, and how many operands are its own.
_PREFIXES = {
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "busybox", "coproc", "unbuffer", "chronic"), ("", 0)),
    **dict.fromkeys(("noglob", "bundle exec", "poetry run", "pipenv run", "pnpm exec", "yarn exec"), ("", 0)),
    "env": ("-u -C -S -P --unset --chdir --split-string", 0),
    "exec": ("-a", 0),
    "time": ("-f -o --format --output", 0),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n --class", 0),
    "stdbuf": ("-i -o -e", 0),
    "caffeinate": ("-t -w", 0),
    "strace": ("-e -o -p -s", 0),
    "timeout": ("-k -s --kill-after --signal", 1),
    "flock": ("-w -E --timeout", 1),
    "taskset": ("", 1),
    "chroot": ("", 1),
    "npx": ("-p --package", 0),
    "npm exec": ("-p --package", 0),
    "uv run": ("-p --python --with --extra --group --project --directory --env-file", 0),
}
_XARGS_OPTIONS = "-a -d -E -I -J -L -n -P -s -j --arg-file --delimiter --max-args --max-procs --jobs"
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")


def behind_prefix(name: str, words: list[str]) -> tuple[Arguments, list[str]] | None:
    """For `env`, `timeout` and their like: their own arguments, and the command that they run."""
    if words and f"{name} {words[0]}" in _PREFIXES:
        name, words = f"{name} {words[0]}", words[1:]
    if name not in _PREFIXES:
        return None
    valued, own_operands = _PREFIXES[name]
    arguments = Arguments(words, valued, in_order=True)
    if name == "command" and arguments.has("-v -V"):
        return arguments, ["which", *arguments.operands]
    command = arguments.operands[own_operands:]
    if name == "env":
        command = [*" ".join(arguments.values("-S --split-string")).split(), *command]
    while command and (command[0] == "-" or ("=" in command[0] and command[0].partition("=")[0].isidentifier())):
        command = command[1:]
    return arguments, ["sh", *command] if command[:1] == ["-c"] else command


def commands_run(name: str, words: list[str], stdin: str) -> Iterator[list[str]]:
    """The commands that a program runs besides its own work."""
    if name in ("xargs", "parallel"):
        arguments = Arguments(words, _XARGS_OPTIONS, in_order=True)
        command = arguments.operands or ["echo"]
        marker = "".join(arguments.values("-I -J")[-1:]) or "{}"
        if name == "parallel":
            yield ["sh", "-c", " ".join(command).replace(marker, UNKNOWN)]
        elif any(marker in word for word in command):
            yield from ([word.replace(marker, line) for word in command] for line in stdin.splitlines())
        else:
            yield command + stdin.split()
    elif name == "find":
        for start in (index + 1 for index, word in enumerate(words) if word in _FIND_ACTIONS):
            end = next((index for index in range(start, len(words)) if words[index] in (";", "+")), None)
            yield from ([word.replace("{}", path) for word in words[start:end]] for path in found_by_find(words))
    elif name == "fd":
        starts = (index + 1 for index, word in enumerate(words) if word in ("-x", "-X", "--exec", "--exec-batch"))
        yield from (words[start:] for start in starts)
    elif name == "watch":
        yield ["sh", "-c", " ".join(Arguments(words, "-n --interval", in_order=True).operands)]
    elif name == "trap":
        yield from (["sh", "-c", script] for script in Arguments(words).operands[:-1][:1])
    elif name == "alias":
        yield from (["sh", "-c", word.partition("=")[2]] for word in words)
    elif name == "git":
        _, subcommand, rest = git_command(words)
        if subcommand == "rebase":
            yield from (["sh", "-c", script] for script in Arguments(rest, "-x --exec").values("-x --exec"))
        elif (subcommand, *rest[:1]) in (("submodule", "foreach"), ("bisect", "run")):
            yield ["sh", "-c", " ".join(Arguments(rest[1:], in_order=True).operands)]


def found_by_find(words: list[str]) -> list[str]:
    """Stand-ins for the paths that `find` would give."""
    names = [
        words[index + 1]
        for index, word in enumerate(words[:-1])
        if word in ("-name", "-iname") and words[index - 1] not in ("!", "-not") and "-prune" not in words[index:][:3]
    ]
    return [f"{root}/{name}" for root in find_roots(words) for name in names or [UNKNOWN]]
