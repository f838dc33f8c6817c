"""What a review looks at: the diff of the working tree or of a branch, file by file."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from reconciler import git
from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.system import folders, processes
from reconciler.system.errors import Notice, failure
from reconciler.system.wording import counted, listed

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
        usual_attributes = os.path.join(folders.config_home(), "git", "attributes")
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


AUTO_BASE = "auto"
LARGEST_NEW_FILE = 4_000_000
_MOST_NEW_TEXT = 16_000_000


@dataclass
class Changes:
    target: str
    patches: dict[str, str] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # new files that are too large to hold
    warnings: list[Notice] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not self.patches and not self.unread

    def within(self, room: int) -> tuple[str, list[str]]:
        """The diff cut to `room` characters, small files first, and the names of the files that did not fit."""
        shown, left_out = {}, []
        for name, patch in sorted(self.patches.items(), key=lambda item: len(item[1])):
            if len(patch) <= room:
                shown[name] = patch
            else:
                left_out.append(name)
                if start := patch[: patch.rfind("\n", 0, max(room, 0)) + 1]:
                    shown[name] = f"{start}[the rest of this file's diff is left out]\n"
            room -= len(patch)
        return "".join(shown[name] for name in sorted(shown)), sorted(left_out + self.unread)


def require_repository(workspace: str) -> None:
    if not os.path.exists(os.path.join(workspace, ".git")):
        raise failure("not-a-repository", f"{workspace} is not in a git repository, so there is no diff to review")


def collect(workspace: str, base: str | None, places: AllowedPlaces) -> Changes:
    """Uncommitted work, or with `base` the commits since this branch left it."""
    require_repository(workspace)
    git = Git(workspace)
    if base is None:
        changes = Changes("the working tree")
        start = git.head() or git.run("hash-object", "-t", "tree", "--stdin").strip()
        add_diff(changes, git, [start], git.untracked(), places)
        return changes
    if base == AUTO_BASE and not git.has_commit(base):
        base = git.default_branch()
        if base is None:
            raise failure("bad-base", "cannot tell which branch is the default", hint="name it: --base BRANCH")
    changes = Changes(f"this branch since {base}")
    span = [git.fork_point(base), "HEAD"]
    if git.names("status", "--porcelain", "--untracked-files=normal"):
        hint = "review them without --base"
        changes.warnings.append(Notice("uncommitted", "uncommitted changes are not part of this review", hint=hint))
    add_diff(changes, git, span, [], places)
    return changes


def how_to_review_commits(workspace: str) -> str:
    """Advice for a user whose working tree is clean."""
    git = Git(workspace)
    default = git.default_branch()
    if default and git.head() and (count := int(git.run("rev-list", "--count", f"{default}..HEAD", "--"))):
        commits = counted(count, "commit")
        return f"This branch is {commits} ahead of {default}. To review that, add --base auto (or --base {default})."
    return "For committed work, give --base REF."


def add_diff(
    changes: Changes, git: Git, span: list[str], untracked: list[str], places: AllowedPlaces, skip: Collection[str] = ()
) -> None:
    """Add `git diff SPAN` and the untracked files, without credentials and without the files in `skip`."""
    names = [name for name in git.changed(*span) + untracked if name not in skip]
    withheld = [name for name in names if places.is_credential(os.path.join(git.workspace, name))]
    if withheld:
        message = f"not shown to the model, as they hold credentials: {listed(withheld, 20)}"
        changes.warnings.append(Notice("credentials-withheld", message))
    # Credentials are left out by git, not below, so that no rename or odd file name can bring their text in.
    skipped_credentials = [name for name in skip if places.is_credential(os.path.join(git.workspace, name))]
    for section in re.split(r"(?m)^(?=diff --git )", git.patch(span, withheld + skipped_credentials))[1:]:
        name = re.split(r' "?b/', section.partition("\n")[0])[-1].removesuffix('"')
        if name not in skip:
            _add(changes, name, os.fsencode(section))
    _add_new_files(changes, git.workspace, [name for name in untracked if name not in withheld])


def _add(changes: Changes, name: str, patch: bytes) -> None:
    changes.patches[name] = changes.patches.get(name, "") + patch.decode(errors="replace")


def _add_new_files(changes: Changes, workspace: str, names: list[str]) -> None:
    room = _MOST_NEW_TEXT
    for name in names:
        path = os.path.join(workspace, name)
        if os.path.islink(path):
            body = b"A symbolic link to " + os.fsencode(os.readlink(path)) + b"\n"
        elif os.path.isdir(path):
            body = b"A nested repository\n"
        elif os.path.getsize(path) > min(room, LARGEST_NEW_FILE) or not os.access(path, os.R_OK):
            changes.unread.append(name)
            continue
        else:
            with open(path, "rb") as file:
                content = file.read()
            lines = content.removesuffix(b"\n").split(b"\n") if content else []
            hunk = b"@@ -0,0 +1,%d @@\n" % len(lines) + b"".join(b"+" + line + b"\n" for line in lines)
            body = b"A binary file\n" if b"\0" in content else hunk
        room -= len(body)
        _add(changes, name, os.fsencode(f"diff --git a/{name} b/{name}\n--- /dev/null\n+++ b/{name}\n") + body)
