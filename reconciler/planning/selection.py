"""Which profile a command means: the files named, or those that the last apply remembered."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reconciler import git
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.ledger import LastApply, Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.store.state import State
from reconciler.profile.loading import DEFAULT_FILE, Machine, display_name, is_project_file, login_name
from reconciler.sections.context import Network
from reconciler.system import folders, native, setups
from reconciler.system.errors import Notice, ReconcileError, failure


class Selection(NamedTuple):
    files: tuple[str, ...]  # These are absolute paths, or with a repository, paths inside it.
    repo: str | None = None
    ref: str | None = None
    host: str = ""
    commit: str | None = None  # The commit of that repository.
    signers: str | None = None  # The file of the keys that may sign that commit.
    user: str = ""

    @classmethod
    def of(cls, last: LastApply | None) -> Selection | None:
        if last is None or not last.files:
            return None
        return cls(last.files, last.repo, last.ref, last.host, last.commit, last.signers, last.user)

    @property
    def name(self) -> str:
        return (
            f"{self.repo} ({', '.join(self.files)})" if self.repo else ", ".join(map(folders.contract_home, self.files))
        )

    @property
    def root(self) -> str:
        """The checkout that the files are relative to."""
        return git.Remote(self.repo).checkout(str(self.commit)) if self.repo else "/"

    @property
    def checkout(self) -> str | None:
        return os.path.realpath(self.root) if self.repo else None

    def paths(self) -> list[str]:
        return [as_file(os.path.join(self.root, file)) for file in self.files] if self.repo else list(self.files)

    def name_of(self, path: str) -> str:
        is_inside = self.repo and folders.is_within(path, self.root)
        return os.path.relpath(path, self.root) if is_inside else display_name(path)

    def machine(self, system: str | None = None) -> Machine:
        return Machine(
            self.host, (system or native.system_name()).replace("macos", "darwin"), self.user or login_name()
        )

    def continues(self, last: Selection) -> bool:
        """Whether applying this keeps every file that `last` was made of."""
        files, last_files = (
            [file if each.repo else os.path.realpath(file) for file in each.files] for each in (self, last)
        )
        return self.repo == last.repo and files[0] == last_files[0] and set(last_files) <= set(files)

    def may_have_moved_from(self, last: Selection) -> bool:
        """Whether the first file of `last` is gone, and this one has its name."""
        has_its_name = os.path.basename(self.files[0]) == os.path.basename(last.files[0])
        return has_its_name and not (self.repo or last.repo or os.path.exists(last.files[0]))


class Choice(NamedTuple):
    """What the command line says."""

    files: Sequence[str] = ()
    repo: str | None = None
    ref: str | None = None
    host: str | None = None
    switch: bool = False
    signers: str | None = None
    user: str | None = None

    def names_a_profile(self) -> bool:
        return bool(self.files or self.repo or _default_file())


def last_selection(target: Target) -> Selection | None:
    return None if target.project else followed(target, State(target.root).load_ledger()[0])


def followed(target: Target, ledger: Ledger) -> Selection | None:
    """The profile that is meant where none is named. A setup that is new here follows the main one."""
    own, chosen = Selection.of(ledger.last_apply), target.agent_dir
    if target.setup and not (own and setups.is_applied(chosen)):
        return last_selection(Target.agent(setups.main_of(chosen))) or own
    return own


def select(choice: Choice, last: Selection | None) -> Selection:
    repo, files = choice.repo, list(choice.files)
    if repo and (folders.is_absolute(repo) or ":" not in repo.partition("/")[0]):
        repo = folders.absolute(repo)
    if repo:
        files = [_inside_repository(file) for file in files]
    else:
        files = [as_file(file) for file in files or filter(None, [_default_file()])]
    if not (files or repo or last):
        hint = "name one with -f, or write one from this machine with `reconcile init`"
        raise failure("profile-missing", f"there is no {DEFAULT_FILE} here, and none has been applied", hint=hint)
    chosen = Selection(tuple(files or [DEFAULT_FILE]), repo, None, native.host_name(), user=login_name())
    names_nothing = not (files or repo)
    if last and (names_nothing or (not files and repo == last.repo and not choice.switch)):
        chosen = last
    elif last and not choice.switch and _has_same_first_file(chosen, last):
        # Naming only the first file keeps the further layers that the last apply had.
        chosen = last if len(files) == 1 else last._replace(files=chosen.files)
    elif last and not choice.switch and len(files) == 1 and chosen.may_have_moved_from(last):
        old, new = os.path.dirname(last.files[0]), os.path.dirname(chosen.files[0])
        moved = (new + file.removeprefix(old) if folders.is_within(file, old) else file for file in last.files)
        chosen = last._replace(files=tuple(moved))
    if choice.ref and not chosen.repo:
        raise failure("usage", "--ref goes with --repo")
    if choice.ref and choice.ref != chosen.ref:
        chosen = chosen._replace(ref=choice.ref, commit=None)
    chosen = with_signers(chosen, choice.signers, last)
    return chosen._replace(host=choice.host or chosen.host, user=choice.user or chosen.user)


def _has_same_first_file(chosen: Selection, last: Selection) -> bool:
    return chosen._replace(files=chosen.files[:1]).continues(last._replace(files=last.files[:1]))


def _default_file() -> str | None:
    """A project's profile is never taken for the machine's. A command that means the project has named it by now."""
    if named := os.environ.get("RECONCILE_PROFILE"):
        return named
    return DEFAULT_FILE if os.path.lexists(DEFAULT_FILE) and not is_project_file(DEFAULT_FILE) else None


def with_signers(chosen: Selection, named: str | None, last: Selection | None) -> Selection:
    """The signers stay with their repository, also through a switch to other files in it."""
    if named is None:
        return chosen._replace(signers=last.signers if last and last.repo == chosen.repo else None)
    if not chosen.repo:
        raise failure("usage", "--signers goes with --repo")
    if not named:  # An unset variable in a script must not turn the check off.
        raise failure("usage", "--signers needs a file", hint="`--signers none` stops checking signatures")
    return chosen._replace(signers=signers_path(named))


def signers_path(named: str | None) -> str | None:
    return folders.absolute(named) if named and named != "none" else None


def as_file(name: str) -> str:
    path = folders.absolute(name)
    return os.path.join(path, DEFAULT_FILE) if os.path.isdir(path) else path


def _inside_repository(name: str) -> str:
    path = os.path.normpath(name)
    if os.path.isabs(path) or path.split("/")[0] in ("..", "~"):
        hint = "what belongs to one machine goes into pi.local.yaml in its agent directory"
        raise failure("usage", f"with --repo, -f names a file inside the repository, and {name} is not", hint=hint)
    return path


def broken_commit(selection: Selection) -> list[Notice]:
    """What to add to the errors of an apply whose profile came from a repository."""
    if not selection.repo:
        return []
    message = f"commit {str(selection.commit)[:12]} of {selection.repo} was not applied"
    return [Notice("commit-not-applied", message, hint="this machine stays as it is")]


def checked_out(selection: Selection, network: Network, *, only_cached: bool = False) -> Selection:
    """The selection with its commit in the cache. Unless `network` refreshes, that is the commit last applied."""
    if not selection.repo:
        return selection
    remote = git.Remote(selection.repo)
    wanted = selection.ref if network is Network.REFRESH else selection.commit or selection.ref
    commit = None if network is Network.REFRESH else remote.known_commit(wanted)
    is_out_of_reach = network in (Network.OFFLINE, Network.UNNEEDED) and remote.needs_network
    if commit is None and (only_cached or is_out_of_reach):
        raise failure("offline", f"{selection.repo} is not in the cache yet", hint="run once without --offline")
    try:
        return selection._replace(commit=commit or remote.fetch(wanted, in_use=[selection.commit]))
    except ReconcileError as error:
        hint = "this machine stays as it is"
        if selection.commit:
            hint += "; --offline uses the commit last applied"
        notices = [each._replace(hint=f"{each.hint}; {hint}" if each.hint else hint) for each in error.notices]
        raise ReconcileError(*notices) from None


def switch_refusal(
    selection: Selection, last: Selection | None, ledger: Ledger | None = None, claims: Iterable[Claim] = ()
) -> Notice | None:
    """A profile that has moved is the same profile. Its `claims` name at least half of what was applied."""
    if last is None or selection.continues(last):
        return None
    if ledger and selection.may_have_moved_from(last):
        applied = {entry.address[:2] for entry in ledger.entries.values()}
        if 2 * len(applied - {claim.address[:2] for claim in claims}) <= len(applied):
            return None
    message = f"the last profile applied here was {last.name}, and what only that one declares would be dropped"
    return Notice("other-profile", message, hint="see what goes with --dry-run, then apply with --switch")


def commit_of(selection: Selection) -> str | None:
    """The commit to name in the history: that of `--repo`, or that of the work tree around the profile."""
    if selection.repo:
        return selection.commit
    top = git.top_of(os.path.dirname(os.path.realpath(selection.files[0])))
    return top and git.commit_of(top, "HEAD")
