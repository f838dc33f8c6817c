"""The user's own clone. Here alone git runs with all their settings, since their hooks, filters and signing must hold.

Commits and merges are built in an index of their own, and the branch then moves in one step. So whenever this is cut
short, no merge is in progress, no file has markers, and the user's other work is where it was.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from reconciler.git.command import environment, explain, require
from reconciler.git.work_trees import WorkTree
from reconciler.system import native, processes
from reconciler.system.errors import failure

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Blob(NamedTuple):
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


class Sides(NamedTuple):
    base: Blob | None = None
    mine: Blob | None = None
    theirs: Blob | None = None


class Clone:
    """Files are named by their paths from the top of the work tree."""

    def __init__(self, tree: WorkTree) -> None:
        """Raises unless a branch is checked out, with nothing under way."""
        self.top, self.git_dir = tree.top, tree.git_dir or f"{tree.top}/.git"
        self._named = tree.options
        if not os.path.isdir(self.git_dir):  # In a submodule or a second work tree it is a file that names the folder.
            self.git_dir = self._git("rev-parse", "--absolute-git-dir")
        for mark, name in _UNFINISHED.items():
            if os.path.exists(f"{self.git_dir}/{mark}"):
                raise failure("git", f"a {name} is under way in {self.top}", hint=f"finish it, or `git {name} --abort`")
        self.branch = self._git("branch", "--show-current")
        if not self.branch:
            hint = "check one out with `git switch`; plain `reconcile sync` leaves git alone"
            raise failure("git", f"{self.top} is on no branch, so a commit there could get lost", hint=hint)
        settings = (each.partition("\n") for each in self._git("config", "--list", "-z").split("\0"))
        self._settings = {key: value for key, _, value in settings}
        self._upstream_ref = self._settings.get(f"branch.{self.branch}.merge", "")
        self.remote = self._settings.get(f"branch.{self.branch}.remote", "") if self._upstream_ref else ""

    def _run(self, *arguments: str, stdin: str = "", cwd: str = "", **variables: str) -> processes.Finished:
        env = environment(dict(os.environ)) | variables
        return processes.run(["git", *self._named, *arguments], cwd=cwd or self.top, env=env, stdin=stdin)

    def _git(self, *arguments: str, stdin: str = "", **variables: str) -> str:
        command = next(word for word in arguments if not word.startswith("-"))
        return require(self._run(*arguments, stdin=stdin, cwd="", **variables), f"git {command} failed")

    def _is_on(self, setting: str) -> bool:
        return setting in self._settings and self._git("config", "--type=bool", setting) == "true"

    def id_of(self, name: str) -> str:
        """Empty where there is none, as on a branch with no commit yet."""
        return self._run("rev-parse", "--quiet", "--verify", name).stdout.strip()

    def tips(self) -> tuple[str, str]:
        """The branch's commit and its upstream's."""
        both = self._run("rev-parse", "HEAD", "@{upstream}")
        head, upstream = (self.id_of("HEAD"), self.id_of("@{upstream}")) if both.returncode else both.stdout.split()
        return head, upstream

    def count(self, commit: str, without: str) -> int:
        """How many commits lead to `commit` and not to `without`."""
        if not commit or commit == without:
            return 0
        return int(self._git("rev-list", "--count", commit, *([f"^{without}"] if without else [])))

    def fetch(self) -> None:
        require(self._run("fetch", "--quiet", "--", self.remote), f"git cannot reach {self.remote}")

    def pushes_to_upstream(self) -> bool:
        """A branch may follow one that it is not meant to be pushed to."""
        named = self._settings.get(f"branch.{self.branch}.pushremote") or self._settings.get("remote.pushdefault")
        has_its_name = self._upstream_ref == f"refs/heads/{self.branch}"
        is_meant = has_its_name or self._settings.get("push.default") == "upstream"
        return is_meant and self.remote != "." and named in (None, self.remote)

    def push(self) -> None:
        pushed = self._run("push", "--quiet", "--", self.remote, f"refs/heads/{self.branch}:{self._upstream_ref}")
        require(pushed, f"{self.remote} did not take the push")

    def changed(self, within: Sequence[str]) -> dict[str, str]:
        """The files that differ from the last commit, with their two letters of `git status`."""
        options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
        rows = self._git("--literal-pathspecs", "status", *options, "--", *within).split("\0")
        return {row[3:]: row[:2] for row in rows if row}

    def read(self, blob: Blob | None) -> bytes | None:
        if blob is None:
            return None
        finished = self._run("cat-file", "blob", blob.id)
        require(finished, "git cannot read a file")
        return os.fsencode(finished.stdout)

    def store(self, data: bytes, mode: str) -> Blob:
        return Blob(mode, self._git("hash-object", "-w", "--stdin", stdin=os.fsdecode(data)))

    def differences(self, old: str, new: str) -> dict[str, tuple[Blob | None, Blob | None]]:
        """Each file that differs between two commits or trees, before and after. Without `old`, all are new."""
        old = old or self._git("mktree")
        fields = self._git("diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")
        found = {}
        for row, path in zip(fields[::2], fields[1::2], strict=False):
            modes, ids = row[1:].split()[:2], row.split()[2:4]
            before, after = (Blob(mode, name) if int(mode) else None for mode, name in zip(modes, ids, strict=True))
            found[path] = before, after
        return found

    def files_in(self, commit: str) -> dict[str, Blob | None]:
        return {name: blob for name, (_, blob) in self.differences("", commit).items()} if commit else {}

    @contextmanager
    def _index(self, tree: str, files: Iterable[str] = ()) -> Iterator[str]:
        """An index of our own: `tree`, with these files as they are in the work tree."""
        with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
            index = os.path.join(scratch, "index")
            self._git("read-tree", tree or "--empty", GIT_INDEX_FILE=index)
            self._stage(files, GIT_INDEX_FILE=index)
            yield index

    def _stage(self, files: Iterable[str], **variables: str) -> None:
        if names := "".join(f"{file}\0" for file in files):
            self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=names, **variables)

    def tree_with(self, head: str, files: Iterable[str]) -> str:
        with self._index(head, files) as index:
            return self._git("write-tree", GIT_INDEX_FILE=index)

    def commit(self, files: Mapping[str, str], message: str) -> None:
        """`files` are as `changed` gives them. `git commit --only` would hold the real index's lock while hooks run."""
        # Staged first, since after a kill an index that lags behind the commit would look like its reversal.
        self._stage(files)
        to_reset = [file for file, status in files.items() if status[0] in " ?"]
        try:
            with self._index(self.id_of("HEAD"), files) as index:
                finished = self._run("commit", "--quiet", "--file=-", stdin=message, GIT_INDEX_FILE=index)
            require(finished, "git did not commit, and the profile's files stay as they are")
            to_reset = list(files)  # A hook may have changed them.
        finally:
            if to_reset:
                options = ("--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
                self._run("--literal-pathspecs", "reset", *options, stdin="\0".join(to_reset))

    def refresh(self, files: Mapping[str, str]) -> None:
        """For files that have nothing to commit. One with new line ends still counts as changed, and blocks a pull."""
        self._stage(file for file, status in files.items() if status == " M")

    def merge_bases(self, head: str, upstream: str) -> list[str]:
        return require(self._run("merge-base", "--all", head, upstream), "the two branches share no commit").split()

    def merge(self, bases: Sequence[str], mine: str, theirs: str) -> tuple[str, dict[str, Sides]]:
        """The tree of git's own merge without the files in conflict, and those. `merge-tree` would need git 2.38."""
        conflicts: dict[str, Sides] = {}
        with self._index(mine) as index, tempfile.TemporaryDirectory(prefix="reconcile-") as work:
            options = (f"--git-dir={self.git_dir}", f"--work-tree={work}", "-c", "merge.directoryRenames=true")
            finished = self._run(
                *options, "merge-recursive", *bases, "--", mine, theirs, cwd=work, GIT_INDEX_FILE=index
            )
            for row in filter(None, self._git("ls-files", "--unmerged", "-z", GIT_INDEX_FILE=index).split("\0")):
                entry, _, path = row.partition("\t")
                mode, name, stage = entry.split()
                side = {Sides._fields[int(stage) - 1]: Blob(mode, name)}
                conflicts[path] = conflicts.get(path, Sides())._replace(**side)
            if finished.returncode and not conflicts:
                raise explain(finished, "git could not merge")
            return self._written(index, dict.fromkeys(conflicts)), conflicts

    def tree_holding(self, tree: str, files: Mapping[str, Blob | None]) -> str:
        with self._index(tree) as index:
            return self._written(index, files)

    def _written(self, index: str, files: Mapping[str, Blob | None]) -> str:
        gone = "".join(f"{path}\0" for path, blob in files.items() if blob is None)
        rows = "".join(f"{blob.mode} {blob.id}\t{path}\0" for path, blob in files.items() if blob)
        self._git("update-index", "--force-remove", "-z", "--stdin", stdin=gone, GIT_INDEX_FILE=index)
        self._git("update-index", "-z", "--index-info", stdin=rows, GIT_INDEX_FILE=index)
        return self._git("write-tree", GIT_INDEX_FILE=index)

    def merge_commit(self, tree: str, head: str, upstream: str, message: str) -> str:
        """Plumbing heeds no setting about signatures, so that is done here."""
        if self._is_on("merge.verifysignatures"):
            self._git("verify-commit", upstream)
        signing = ["--gpg-sign"] if self._is_on("commit.gpgsign") else []
        return self._git("commit-tree", *signing, "-p", head, "-p", upstream, tree, stdin=message)

    def advance(self, commit: str) -> None:
        """Move the branch and its files. Git refuses, with nothing changed, where uncommitted work is in the way."""
        options = ("--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore")
        with native.interrupts_held():
            require(self._run("merge", *options, commit), f"git cannot bring in what is new on {self.remote}")
