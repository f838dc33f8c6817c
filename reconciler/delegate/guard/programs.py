"""What a program does for the rest of a script: which other commands it runs, and what it prints."""

import os
from collections.abc import Iterator

from reconciler.delegate.guard.operands import Arguments, find_roots, git_command
from reconciler.delegate.guard.places import resolve
from reconciler.delegate.guard.words import DOWNLOADED, UNKNOWN, unescape_c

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


_DOWNLOADERS = ("curl", "wget", "fetch", "http", "https", "xh", "aria2c", "nc", "ncat")
_SILENT = ("cd", "pushd", "popd", "true", ":", "set")
SOME_FILE = f"./{UNKNOWN}"


def printed_by(name: str, words: list[str], stdin: str, cwd: str, temp_folder: str | None) -> str:
    if name in _DOWNLOADERS:
        return DOWNLOADED
    if name in _SILENT:
        return ""
    if name == "echo":
        has_flag = words[:1] in (["-n"], ["-e"], ["-ne"], ["-en"])
        return unescape_c(" ".join(words[1:] if has_flag else words)) + "\n"
    if name == "printf" and words:
        text = unescape_c(words[0])
        for word in words[1:]:
            text = text.replace("%s", word, 1) if "%s" in text else f"{text}{word}\n"
        return text
    if name == "pwd" or (name, *words) == ("git", "rev-parse", "--show-toplevel"):
        return cwd
    if name == "mktemp" and temp_folder and set(words) <= {"-d", "--directory", "-q"}:
        return f"{temp_folder}/{UNKNOWN}"
    if name in ("which", "realpath", "readlink") and words:
        return words[-1]
    if name == "dirname" and words:
        return os.path.dirname(words[-1]) or "."
    if name == "basename" and words:
        return os.path.basename(words[0]).removesuffix("".join(words[1:2]))
    if name == "find":
        return "\n".join(found_by_find(words))
    if name == "tee" or (name in ("cat", "sort", "uniq", "head", "tail") and not Arguments(words, "-n").operands):
        return stdin
    if DOWNLOADED in stdin or DOWNLOADED in words:
        return DOWNLOADED
    if name == "ls":
        return _listed(Arguments(words).operands, cwd)
    if name == "git" and "ls-files" in words:
        return _listed(Arguments(words[words.index("ls-files") + 1 :]).operands, cwd)
    lists_files = name == "fd" or (name in ("grep", "rg") and Arguments(words).has("-l --files"))
    return SOME_FILE if lists_files or (name == "git" and "--name-only" in words) else UNKNOWN


def _listed(paths: list[str], cwd: str) -> str:
    """Listing a credentials file is harmless, but `ls .env | xargs cat` is not, so the names are passed on."""
    names = [f"{path}/{UNKNOWN}" if os.path.isdir(resolve(path, cwd)) else path for path in paths]
    return "\n".join(names) or SOME_FILE
