"""What reviews and the review gate ask git about a workspace."""

import os
from collections.abc import Mapping

from reconciler import git
from reconciler.system import processes
from reconciler.system.errors import failure

_SETTINGS = ("core.quotePath=false", "diff.autoRefreshIndex=false", "core.splitIndex=false")
# `reconciler.git` leaves out the user's settings, but these decide what a working file becomes when it is committed.
# Without them, a file with CRLF line ends, or one that a filter cleans, would look changed in every line.
_CONTENT_SETTINGS = r"^(core\.(autocrlf|eol|attributesfile)|filter\..+)$"
# A repository's own settings still apply, so these options overrule the ones that shape a diff.
_PLAIN_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short", f"-O{os.devnull}")
_PLAIN_PATCH = ("--unified=3", "--src-prefix=a/", "--dst-prefix=b/", "-M")
_USUAL_DEFAULT_BRANCHES = ("main", "master", "trunk", "develop")


class Git:
    def __init__(self, workspace: str, env: Mapping[str, str] | None = None) -> None:
        self.workspace = workspace
        self._env = dict(env or {})
        usual_attributes = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", "attributes")
        settings = [*_SETTINGS, f"core.attributesFile={usual_attributes}", *self._users_settings(_CONTENT_SETTINGS)]
        self._options = [word for setting in settings for word in ("-c", setting)]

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
        return self.run(*_PLAIN_DIFF, *_PLAIN_PATCH, *span, "--", ".", *excluded)

    def has_commit(self, name: str) -> bool:
        return git.commit_of(self.workspace, name) is not None

    def fork_point(self, base: str) -> str:
        found = self._attempt("merge-base", "--end-of-options", base, "HEAD")
        if found.returncode != 0:
            hint = "name a branch, tag or commit"
            if not self.has_commit(base):
                why = "there is no such branch, tag or commit"
                if default := self.default_branch():
                    hint = f"the default branch here is {default}, and `--base auto` finds it"
            elif found.stderr:
                why = processes.last_words(found)
            else:
                why = "they share no history (is this a shallow clone?)"
            raise failure("bad-base", f"cannot compare this branch with {base!r}: {why}", hint=hint)
        return found.stdout.strip()

    def default_branch(self) -> str | None:
        """The branch that a remote names as its default, else the first with a usual name. No network is used."""
        remotes = sorted(self.run("remote").split(), key=lambda remote: remote != "origin")
        heads = [self._attempt("symbolic-ref", "--short", f"refs/remotes/{remote}/HEAD") for remote in remotes]
        candidates = [head.stdout.strip() for head in heads]
        preferred = [setting.partition("=")[2] for setting in self._users_settings(r"^init\.defaultbranch$")]
        for name in [*_USUAL_DEFAULT_BRANCHES, *preferred]:
            candidates += [*(f"{remote}/{name}" for remote in remotes), name]
        return next((name for name in candidates if name and self.has_commit(name)), None)

    def _attempt(self, *arguments: str, stdin: str = "") -> processes.Finished:
        return git.run(self.workspace, *self._options, *arguments, url=None, stdin=stdin, **self._env)

    def _users_settings(self, pattern: str) -> list[str]:
        """The settings whose names match, each as `name=value`. Only this call sees all of the user's settings."""
        command = ["git", "config", "-z", "--get-regexp", pattern]
        listed = processes.run(command, cwd=self.workspace, env=git.environment(dict(os.environ))).stdout
        return [entry.replace("\n", "=", 1) for entry in listed.split("\0")[:-1]]
