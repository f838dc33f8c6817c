"""What `watch` is asked to do, and which profile that means as the ledger and the remote move on."""

from __future__ import annotations

from typing import NamedTuple

from reconciler.planning.selection import Choice, Selection, select, signers_path, with_signers
from reconciler.profile.loading import DEFAULT_FILE
from reconciler.system import setups
from reconciler.system.errors import failure


class Orders(NamedTuple):
    agent_dir: str
    files: tuple[str, ...] = ()
    repo: str | None = None
    ref: str | None = None
    interval: float | None = None
    heal: bool = False
    notify: str | None = None
    signers: str | None = None
    locked: bool = False
    strict: bool = False
    report: str | None = None
    report_format: str | None = None

    def anchored(self) -> Orders:
        """These orders with absolute paths. With no profile named or at hand, they follow the last one applied."""
        orders = self._replace(signers=signers_path(self.signers) or self.signers)
        choice = Choice(self.files, self.repo, self.ref)
        if not choice.names_a_profile():
            return orders
        chosen = select(choice, None)
        return orders._replace(files=self.files if self.repo else chosen.files, repo=chosen.repo)

    def selection(self, last: Selection | None) -> Selection:
        if self.files or self.repo:
            return select(Choice(self.files, self.repo, self.ref, signers=self.signers), last)
        if last is None:
            hint = "apply one with `reconcile`, or name one with -f or --repo"
            raise failure("profile-missing", f"there is no {DEFAULT_FILE} here, and none has been applied", hint=hint)
        if self.ref and not last.repo:
            raise failure("usage", "--ref goes with --repo")
        followed = last._replace(ref=self.ref, commit=None) if self.ref not in (None, last.ref) else last
        return with_signers(followed, self.signers, last)

    def arguments(self) -> list[str]:
        """The arguments of the `watch` command that carries out these orders."""
        flags = {"heal": self.heal, "locked": self.locked, "strict": self.strict}
        named = {
            "setup": self.agent_dir.name if isinstance(self.agent_dir, setups.SetupDir) else None,
            "repo": self.repo,
            "ref": self.ref,
            "signers": self.signers,
            "interval": f"{self.interval:.10g}" if self.interval else None,
            "notify": self.notify,
            "report": self.report,
            "report-format": self.report_format,
        }
        return [
            "watch",
            *(f"--{name}" for name, is_set in flags.items() if is_set),
            f"--agent-dir={setups.main_of(self.agent_dir)}",
            *(f"--file={file}" for file in self.files),
            *(f"--{name}={value}" for name, value in named.items() if value),
        ]
