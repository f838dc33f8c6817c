"""Asking git about a workspace, in a way that the user's git configuration does not change."""

import os
from collections.abc import Mapping

from reconciler import processes
from reconciler.errors import failure

_SETTINGS = ("core.quotePath=false", "diff.autoRefreshIndex=false", "core.splitIndex=false", "core.safecrlf=false")
_PLAIN_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short")
_USUAL_DEFAULT_BRANCHES = ("main", "master", "trunk", "develop")


class Git:
    def __init__(self, workspace: str, env: Mapping[str, str] | None = None) -> None:
        self.workspace = workspace
        self._env = {**os.environ, **(env or {})}

    def run(self, *arguments: str, stdin: str = "") -> str:
        finished = self._attempt(*arguments, stdin=stdin)
        if finished.returncode != 0:
            raise failure("git", f"git {arguments[0]} failed: {processes.last_words(finished)}")
        return finished.stdout

    def names(self, command: str, *arguments: str) -> list[str]:
        return self.run(command, "-z", *arguments).split("\0")[:-1]

    def head(self) -> str:
        """The current commit, or an empty string before the first one."""
        return self.run("rev-parse", "--revs-only", "HEAD").strip()

    def untracked(self) -> list[str]:
        return self.names("ls-files", "--others", "--exclude-standard")

    def changed(self, *span: str) -> list[str]:
        return self.names(*_PLAIN_DIFF, "--name-only", "--no-renames", *span, "--")

    def patch(self, span: list[str], without: list[str]) -> str:
        excluded = [f":(exclude,literal){name}" for name in without]
        return self.run(*_PLAIN_DIFF, "--src-prefix=a/", "--dst-prefix=b/", "-M", *span, "--", ".", *excluded)

    def has_commit(self, name: str) -> bool:
        return self._attempt("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").returncode == 0

    def fork_point(self, base: str) -> str:
        found = self._attempt("merge-base", "--end-of-options", base, "HEAD")
        if found.returncode != 0:
            why = processes.last_words(found) if found.stderr else "they share no history (is this a shallow clone?)"
            message = f"cannot compare this branch with {base}: {why}"
            raise failure("bad-base", message, hint="name a branch, tag or commit")
        return found.stdout.strip()

    def default_branch(self) -> str | None:
        """The branch that a remote names as its default, else the first with a usual name. No network is used."""
        remotes = sorted(self.run("remote").split(), key=lambda remote: remote != "origin")
        heads = [self._attempt("symbolic-ref", "--short", f"refs/remotes/{remote}/HEAD") for remote in remotes]
        candidates = [head.stdout.strip() for head in heads]
        for name in [*_USUAL_DEFAULT_BRANCHES, *self._attempt("config", "init.defaultBranch").stdout.split()]:
            candidates += [*(f"{remote}/{name}" for remote in remotes), name]
        return next((name for name in candidates if name and self.has_commit(name)), None)

    def _attempt(self, *arguments: str, stdin: str = "") -> processes.Finished:
        options = [word for setting in _SETTINGS for word in ("-c", setting)]
        command = ["git", "--no-optional-locks", *options, *arguments]
        return processes.run(command, cwd=self.workspace, env=self._env, stdin=stdin)
