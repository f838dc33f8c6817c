"""A program's arguments: options and operands, and which are paths and not a message, a pattern or a program."""

import os
import re
from collections.abc import Iterator


class Arguments:
    """`valued` names the options that take the next word. With `in_order`, the first operand ends the options."""

    def __init__(self, words: list[str], valued: str = "", *, in_order: bool = False) -> None:
        self.options: list[tuple[str, str]] = []
        self.operands: list[str] = []
        takes_value = valued.split()
        rest = iter(words)
        for word in rest:
            if word == "--":
                self.operands += rest
            elif word == "-" or not word.startswith("-"):
                self.operands += [word, *rest] if in_order else [word]
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                self.options.append((name, next(rest, "") if name in takes_value and not equals else value))
            else:
                for index, letter in enumerate(word[1:], 2):
                    name, attached = f"-{letter}", word[index:]
                    if name in takes_value or attached[:1] in ("/", ".", "~", "=", "@"):
                        self.options.append((name, attached or next(rest, "")))
                        break
                    self.options.append((name, ""))

    def values(self, names: str) -> list[str]:
        """The values given for these options. An abbreviated long option counts too, as getopt and git allow."""
        wanted = names.split()
        return [value for option, value in self.options if any(name.startswith(option) for name in wanted)]

    def has(self, names: str) -> bool:
        return bool(self.values(names))


def git_command(words: list[str]) -> tuple[Arguments, str, list[str]]:
    """git's own options, its subcommand, and the words after that."""
    own = Arguments(words, "-C -c --git-dir --work-tree --namespace --config-env", in_order=True)
    return own, "".join(own.operands[:1]), own.operands[1:]


def find_roots(words: list[str]) -> list[str]:
    """The folders in which `find` starts."""
    roots = []
    for word in words:
        if word not in ("-H", "-L", "-P", "-E", "-x"):
            if word.startswith("-") or word in ("(", "!"):
                break
            roots.append(word)
    return roots or ["."]


Use = tuple[str, str]  # a word, and its use as `AllowedPlaces.check` names it

_TAKES_NO_PATHS = "echo printf test [ true false : which type basename dirname seq sleep tr expr man yes read set"
_TEXT_OPTIONS = (
    "--message --title --body --notes --subject --description --grep --regexp --author --format --pretty --filter"
    " --exclude --exclude-dir --ignore --ignore-pattern --ignore-glob --delimiter --field-separator"
)
_GREP = "-e -A -B -C -m --context --max-count", "-f --file --include"
_AWK = "-F -v -e", "-f"
# For each program: further options whose value is text, and options whose value is a path.
_OPTIONS = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "git grep", "ag", "ack"), _GREP),
    **dict.fromkeys(("awk", "gawk", "mawk"), _AWK),
    **dict.fromkeys(("git commit", "git tag", "git stash", "git merge", "git notes"), ("-m", "-F")),
    **dict.fromkeys(("git log", "git diff", "git show"), ("-S -G", "")),
    **dict.fromkeys(("cp", "mv", "ln", "install"), ("", "-t --target-directory")),
    "rg": (_GREP[0] + " -t -T -r --type --replace", "-f --file -g --glob"),
    "sed": ("-e --expression", "-f --file"),
    "jq": ("", "-f --from-file"),
    "fd": ("-e -t -E -d", ""),
    "gh": ("-t -b -q --jq", ""),
    "cut": ("-d", ""),
    "sort": ("-t", "-o --output"),
    "tree": ("-I -P", ""),
    "pytest": ("-k -m", ""),
    "zip": ("-x", ""),
    "curl": ("-H -w --header --data-raw", "-o --output"),
    "wget": ("", "-O -P --output-document"),
}
_PATTERN_FIRST = ("grep", "egrep", "fgrep", "git grep", "rg", "ag", "ack", "sed", "awk", "gawk", "mawk", "jq", "fd")
_LOOKS_AT_NAMES = ("ls", "stat", "du", "tree", "file", "realpath", "readlink", "git ls-files", "git status")
_CHANGES_ALL = ("rm", "rmdir", "unlink", "mv", "touch", "mkdir", "tee", "truncate", "chmod", "chown", "chgrp")
_CHANGES_LAST = ("cp", "ln", "install", "rsync", "scp")
_OUTPUT_OPTIONS = ("-o", "-O", "-P", "-t", "--output", "--output-document", "--target-directory")
_READS_TREES = ("rg", "ag", "ack", "tar", "zip", "rsync", "7z")
_RECURSES_ON_REQUEST = ("grep", "egrep", "fgrep", "cp", "scp", "diff")


def paths_in(name: str, words: list[str], cwd: str) -> Iterator[Use]:
    for word, use in _uses(name, words):
        if use == "write":
            yield word, use
        else:
            yield from _readings(word, use, cwd)


def paths_in_code(code: str, cwd: str) -> Iterator[Use]:
    """Other languages are not parsed. A quoted string in them counts as a path if it names an existing file."""
    for literal in set(re.findall(r"""["']([~\w./-]+)["']""", code)):
        if os.path.lexists(os.path.join(cwd, os.path.expanduser(literal))):
            yield literal, "mention"


def _uses(name: str, words: list[str]) -> Iterator[Use]:
    if name == "git":
        own, command, words = git_command(words)
        yield from ((path, "read") for path in own.values("-C --git-dir --work-tree"))
        name = f"git {command}"
        if name == "git config":
            yield from _git_config(words)
            return
    if name in _TAKES_NO_PATHS.split() or name == "git check-ignore" or (name == "git rm" and "--cached" in words):
        return
    if name == "find":
        yield from ((root, "write" if "-delete" in words else "name") for root in find_roots(words))
    elif name == "dd":
        yield from ((word[3:], "write" if word[0] == "o" else "read") for word in words if word[:3] in ("if=", "of="))
    else:
        yield from _ordinary(name, words)


def _ordinary(name: str, words: list[str]) -> Iterator[Use]:
    text_options, path_options = _OPTIONS.get(name, ("", ""))
    text = f"{_TEXT_OPTIONS} {text_options}"
    arguments = Arguments(words, f"{text} {path_options}")
    for option, value in arguments.options:
        if value and option not in text.split():
            yield value, "write" if option in _OUTPUT_OPTIONS else "read"
    operands = arguments.operands
    if name == "sed" and operands[:1] == [""]:  # `sed -i ''`, as macOS needs it
        operands = operands[1:]
    gave_pattern = arguments.has("-f --file" if name in ("jq", "fd") else "-e -f --regexp --expression --file")
    if name in _PATTERN_FIRST and not gave_pattern:
        operands = operands[1:]
    if name in _CHANGES_ALL or (name == "sed" and arguments.has("-i --in-place")):
        use = "write"
    elif name in _READS_TREES or (name in _RECURSES_ON_REQUEST and arguments.has("-r -R -a --recursive --archive")):
        use = "tree"
    elif name in _LOOKS_AT_NAMES and not (name == "file" and arguments.options):  # `file -f` prints a file's lines
        use = "name"
    else:
        use = "read"
    if name in _CHANGES_LAST and len(operands) > 1 and not arguments.has("-t --target-directory"):
        yield operands.pop(), "write"
    yield from ((word, use) for word in operands)


def _git_config(words: list[str]) -> Iterator[Use]:
    arguments = Arguments(words, "-f --file")
    operands = arguments.operands
    reads = arguments.has("--get-all --get-regexp -l --list") or operands[:1] in (["get"], ["list"])
    changes = not reads and (len(operands) > 1 or arguments.has("--unset-all --remove-section -e --edit"))
    yield from ((path, "write" if changes else "read") for path in arguments.values("-f --file"))
    if changes and not arguments.has("-f --file"):
        yield "~/.gitconfig" if arguments.has("--global --system") else ".git/config", "write"


def _readings(word: str, use: str, cwd: str) -> Iterator[Use]:
    """The paths in words such as `file=@notes.txt`, `HEAD:.env` and `~/.aws:/root/.aws`."""
    word = word.removeprefix("file://")
    if "://" in word:
        return
    is_prose = len(word.split()) > 1 and not word.startswith(("/", "~", "./", "../"))
    if is_prose and not os.path.lexists(os.path.join(cwd, word)):
        return
    # A word such as `/api/users` looks like a path, but its first folder does not exist.
    is_route = word.startswith("/") and "*" not in word and not os.path.lexists("/" + word.split("/")[1])
    if use == "name":
        if not is_route:
            yield word, use
        return
    yield word, "mention" if is_route else use
    parts = word.replace("=", ":").replace(",", ":").replace("@", ":").split(":")
    if len(parts) > 1:
        yield from ((part, "mention") for part in parts if part)
        if "=" in word and not word.endswith("="):
            yield from _readings(word.rpartition("=")[2].lstrip("@"), use, cwd)
