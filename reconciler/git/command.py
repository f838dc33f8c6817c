"""Running git, and saying why it failed. Few of the user's settings apply, so that no other can change a result."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from reconciler.system import folders, processes
from reconciler.system.errors import ReconcileError, failure

# Credentials, proxies, URL rewriting and what git may trust. Git LFS and the list of ignored names are kept too,
# since without them an untouched clone would look edited.
_KEPT_SETTING = re.compile(
    r"(credential|https?|url|ssh|lfs|filter\.lfs)\..+"
    r"|core\.(sshcommand|askpass|gitproxy|excludesfile)|protocol\.(.+\.)?allow|safe\.directory|remote\.origin\.proxy"
)
_KEPT_VARIABLE = re.compile(
    r"GIT_(SSH|SSL|PROXY|HTTP|AUTHOR|COMMITTER|TEST)(_.+)?"
    r"|GIT_(ASKPASS|ALLOW_PROTOCOL|EXEC_PATH|CEILING_DIRECTORIES|DISCOVERY_ACROSS_FILESYSTEM)"
)
# These are given on the command line, where they also outrank a repository's own settings.
_FIXED_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "core.fsmonitor=false",
    # We never check out CRLF. On Windows the user's git may have, and that is no change.
    "core.autocrlf=input" if folders.ON_WINDOWS else "core.autocrlf=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
OPTIONS = tuple(word for setting in _FIXED_SETTINGS for word in ("-c", setting))
_FIXED_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "LANGUAGE": "en",  # We recognise some of git's messages.
}
# Inside a git hook these point at the hook's repository, whatever folder git is run in.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


def environment(base: dict[str, str]) -> dict[str, str]:
    """The environment for another program that runs git, such as npm."""
    kept = {name: value for name, value in base.items() if name not in _REPOSITORY_VARIABLES}
    return kept | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}


@contextmanager
def _filtered_environment(folder: str, url: str | None) -> Iterator[dict[str, str]]:
    """An environment in which git reads a private copy of the kept settings in place of the user's files."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or _KEPT_VARIABLE.fullmatch(name)
    }
    with tempfile.NamedTemporaryFile(prefix="reconcile-git-") as file:
        file.write(os.fsencode("".join(_as_config(key, value) for key, value in _kept_settings(folder, url))))
        file.flush()
        yield inherited | _FIXED_VARIABLES | {"GIT_CONFIG_GLOBAL": file.name}


def _kept_settings(folder: str, url: str | None) -> Iterator[tuple[str, str]]:
    # An `includeIf` may choose credentials by the remote's address.
    remote = ["-c", f"remote.origin.url={url}"] if url else []
    command = ["git", *remote, "config", "--list", "--show-scope", "-z"]
    fields = processes.run(command, cwd=folder, env=environment(dict(os.environ)), timeout=60).stdout.split("\0")
    for scope, setting in zip(fields[::2], fields[1::2], strict=False):
        key, has_value, value = setting.partition("\n")
        if scope not in ("local", "worktree") and _KEPT_SETTING.fullmatch(key):
            yield key, value if has_value else "true"


def _as_config(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    header = f"{section} {_quoted(subsection)}" if "." in rest else section
    return f"[{header}]\n{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


# A file in Git LFS stays a pointer, so that one which no profile uses costs nothing and cannot fail.
WITHOUT_LFS = ("-c", "filter.lfs.process=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false")
_MOST_CONFLICTS = 127  # `git merge-file` exits with their number, and with a higher code where it fails.
_REMEDIES = (
    (
        r"dubious ownership|unsafe repository",
        "another user owns that repository; if you trust it, run `git config --global --add safe.directory PATH`",
    ),
    (
        r"object file .* is empty|object .* is corrupt",
        "that repository is damaged; if it lies in pi-reconciler's download cache, you can delete it",
    ),
    (
        r"certificate",
        "git does not trust the server's certificate; name your CA's file with `git config --global http.sslCAInfo`",
    ),
    (
        r"terminal prompts disabled|Authentication failed|Permission denied \(",
        "git cannot ask for a password here; check the address, and set up a credential helper or an SSH key",
    ),
)


class OwnBare(str):
    """The path of a bare repository that we made. From 3.0 on, git uses a bare one only where it is named."""

    def init(self, hashing: str = "") -> None:
        """Make it if it is not there."""
        folders.make_private_dir(self)
        options = [f"--object-format={hashing}"] if hashing else []
        require(run(self, "init", "--bare", "--quiet", "--template=", *options), "git cannot write its cache")


def hashing_of(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"


def run(folder: str, *arguments: str, url: str | None = None, stdin: str = "", **variables: str) -> processes.Finished:
    """Run git in `folder`. Give the `url` of any remote that it will reach, since credentials may depend on it."""
    with _filtered_environment(folder, url) as env:
        named = [f"--git-dir={folder}"] if isinstance(folder, OwnBare) else []
        command = ["git", *OPTIONS, *named, *arguments]
        return processes.run(command, cwd=folder, env=env | variables, stdin=stdin, timeout=900)


def ask(folder: str, *arguments: str, stdin: str = "", **variables: str) -> str | None:
    """What git prints, or None where it fails or is not installed."""
    if not (os.path.isdir(folder) and shutil.which("git")):
        return None
    finished = run(folder, *arguments, url=None, stdin=stdin, **variables)
    return finished.stdout.rstrip("\n") if finished.returncode == 0 else None


def require(finished: processes.Finished, what_failed: str, code: str = "git") -> str:
    """What git printed, if it succeeded."""
    if finished.returncode != 0:
        raise explain(finished, what_failed, code)
    return finished.stdout.rstrip("\n")


def explain(finished: processes.Finished, what_failed: str, code: str = "git") -> ReconcileError:
    """An error in git's own words, with the remedy where we know one."""
    hint = next((remedy for sign, remedy in _REMEDIES if re.search(sign, finished.stderr)), "")
    return failure(code, f"{what_failed}:\n{processes.last_words(finished, 12)}", hint=hint)


def is_commit(ref: str | None) -> bool:
    """Whether this is a whole commit id, of SHA-1 or SHA-256."""
    return bool(re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", ref or ""))


def short(ref: str) -> str:
    """A whole commit id as people quote it. Any other ref or version stays as it is."""
    return ref[:12] if is_commit(ref) else ref


def commit_of(folder: str, ref: str) -> str | None:
    """The commit that a ref names. Nothing is fetched, since a repository's settings could make that run a command."""
    arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    return ask(folder, *arguments, GIT_ALLOW_PROTOCOL="none")


def top_of(folder: str) -> str | None:
    """The top of the work tree that a real path lies in. No git is run."""
    return next((each for each in folders.upwards(folder) if os.path.exists(f"{each}/.git")), None)


def is_tracked(path: str) -> bool:
    folder, name = os.path.split(os.path.realpath(path))
    return bool(ask(folder, "--literal-pathspecs", "ls-files", "--", name))


def export(repository: str, commit: str, destination: str, options: Sequence[str] = ()) -> None:
    """Write a commit's files, with those of the submodules at hand. The repository is untouched."""
    with tempfile.TemporaryDirectory() as scratch:
        index = os.path.join(scratch, "index")
        for step in (["read-tree", commit], [f"--work-tree={destination}", "checkout-index", "--all"]):
            require(run(repository, *options, *step, GIT_INDEX_FILE=index), f"git could not read {commit[:12]}")
    for inner, path in submodules_in(repository, commit) if os.path.exists(f"{destination}/.gitmodules") else ():
        if os.path.exists(f"{repository}/{path}/.git") and commit_of(f"{repository}/{path}", inner):
            export(f"{repository}/{path}", inner, f"{destination}/{path}", options)


def submodules_in(repository: str, commit: str) -> list[tuple[str, str]]:
    """The commit and the path of each."""
    return re.findall(r"(?:^|\0)160000 commit (\w+)\t([^\0]+)", ask(repository, "ls-tree", "-r", "-z", commit) or "")


def export_untrusted(repository: str, commit: str, destination: str) -> None:
    """Like `export`, but without submodules, and without any filter that the repository's settings name."""
    arguments = ("rev-parse", "--show-object-format", "--git-path", "objects")
    hashing, objects = require(run(repository, *arguments), "git cannot read the repository").split("\n", 1)
    with tempfile.TemporaryDirectory() as scratch:
        (empty := OwnBare(scratch)).init(hashing)
        Path(empty, "objects/info/alternates").write_bytes(os.fsencode(os.path.join(repository, objects)))
        export(empty, commit, destination, WITHOUT_LFS)


def merge_texts(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """The changes of both sides together, or None where they overlap."""
    text, overlaps = _merge_file(base, ours, theirs)
    return None if overlaps else text


def joined_texts(base: bytes, ours: bytes, theirs: bytes, *, marked: bool = False) -> bytes:
    """Where the changes overlap, the result has both: one after the other, or between conflict markers."""
    return _merge_file(base, ours, theirs, *([] if marked else ["--union"]))[0]


def _merge_file(base: bytes, ours: bytes, theirs: bytes, *options: str) -> tuple[bytes, int]:
    with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
        for name, data in (("mine", ours), ("base", base), ("theirs", theirs)):
            Path(scratch, name).write_bytes(data)
        finished = run(scratch, "merge-file", "--stdout", "--quiet", *options, "mine", "base", "theirs")
    if not 0 <= finished.returncode <= _MOST_CONFLICTS:
        raise explain(finished, "git could not merge the two versions")
    return os.fsencode(finished.stdout), finished.returncode


def changed_lines(old: bytes, new: bytes) -> list[tuple[range, range]]:
    """Each run of lines in `old` that gives way to one in `new`, counted from 0. Either may be empty."""
    with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
        Path(scratch, "old").write_bytes(old)
        Path(scratch, "new").write_bytes(new)
        finished = run(scratch, "diff", "--no-index", "--text", "--unified=0", "old", "new")
    if finished.returncode not in (0, 1):
        raise explain(finished, "git could not compare the two versions")

    def lines(first: str, count: str) -> range:
        start = int(first) if count == "0" else int(first) - 1  # An empty run is named by the line before it.
        return range(start, start + int(count or 1))

    hunks = re.findall(r"(?m)^@@ -(\d+),?(\d*) \+(\d+),?(\d*) @@", finished.stdout)
    return [(lines(*hunk[:2]), lines(*hunk[2:])) for hunk in hunks]


def unmerged_files(top: str) -> list[str]:
    """The files of a work tree in which a merge has left a conflict."""
    rows = (ask(top, "ls-files", "--unmerged", "-z") or "").split("\0")
    return sorted({os.path.join(top, row.partition("\t")[2]) for row in rows if row})


def remove_stale_locks(git_dir: str) -> None:
    """Delete the lock files that a killed git left. The caller must know that no git is at work there."""
    for lock in Path(git_dir).rglob("*.lock"):
        lock.unlink()
