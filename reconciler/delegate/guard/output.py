"""What a command prints, as far as it matters to a command that reads it."""

import os

from reconciler.delegate.guard.arguments import Arguments
from reconciler.delegate.guard.places import resolve
from reconciler.delegate.guard.words import DOWNLOADED, UNKNOWN, unescape_c
from reconciler.delegate.guard.wrappers import found_by_find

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
