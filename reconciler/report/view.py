"""A plan with every secret masked, as plain data. It is the `--json` output, and all that other renderers see."""

import copy
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from reconciler.documents.document import Draft
from reconciler.documents.parsing import decode
from reconciler.documents.values import MISSING, Json, lookup, same
from reconciler.engine.machine.library import Library
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Change, Plan
from reconciler.engine.model.claim_values import DependencyState, PackageState, PatchSeries, Value
from reconciler.engine.model.contents import Content
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import FILE_KINDS, INSTALLATION_KINDS, Kind
from reconciler.engine.model.step import MovedError
from reconciler.engine.store.history import Record
from reconciler.pi.install import trees
from reconciler.pi.secret_files import learn_secrets
from reconciler.report.new_code import PackageNews, changed_text, masked_lines
from reconciler.report.notices import notice_json, origin_json
from reconciler.report.things import Entry, describe_whole_things, shown_text
from reconciler.secrets.names import is_secret_file
from reconciler.secrets.redactor import MASK, learn, learn_secret, mask_text, mask_value
from reconciler.sections.registry import SECTIONS
from reconciler.system import folders
from reconciler.system.errors import Address, Notice
from reconciler.system.setups import MAIN

Show = Callable[["PlanView"], None]  # Is given each plan before it is carried out.


@dataclass
class PlanView:
    status: str = "pending"
    changes: list[Entry] = field(default_factory=list)
    json_patch: dict[str, list[Entry]] = field(default_factory=dict)
    skipped: list[Notice] = field(default_factory=list)
    conflicts: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    errors: list[Notice] = field(default_factory=list)
    run: int | None = None  # its number in the history
    commit: str | None = None
    violations: list[Notice] = field(default_factory=list)  # What is live and outside the policy, whatever the status.
    profile: Entry | None = None  # From a command that edits the profile: its `name`, and the `changes` to its files.
    yours: list[Entry] = field(default_factory=list)  # Each `default` that the user has changed. None is a difference.
    kept: list[str] = field(default_factory=list)  # From `keep` and `sync`: what went into the profile.
    undeclared: list[str] = field(default_factory=list)  # From `sync`: what is here and not in the profile.
    git: dict[str, int] | None = None  # From `sync --push`: how many commits were made, pulled and pushed.
    setups: dict[str, "PlanView"] = field(default_factory=dict)  # In the main one's view: the others', by name.
    can_run: list[Entry] = field(default_factory=list)  # From `add`, `update`, `sync` and a plan for review.
    # From `uninstall`: each of our own files that goes, as its kind and its path; and all that stays.
    removed: list[tuple[str, str]] = field(default_factory=list)
    stays: list[Notice] = field(default_factory=list)
    # The rest is for people, and is not in the JSON.
    allowed: list[Notice] = field(default_factory=list)  # The warnings that the profile's `allow` lists.
    descriptions: dict[Address, str] = field(default_factory=dict)  # Of each thing that comes or goes whole.
    new_code: dict[str, list[str]] = field(default_factory=dict)  # The lines of each new script.
    packages: list[PackageNews] = field(default_factory=list)  # Unmasked, so only `code` may read it.
    is_for_review: bool = False
    moved_sources: list[str] = field(default_factory=list)  # From `--against`: a repository and a range of commits.
    has_pi: bool = True  # Where there is no pi, none can be running.
    is_project: bool = False
    has_edited_profile: bool = False  # The edit is saved, so other setups may have to follow it.
    follows_an_edit: bool = False  # It is a setup's second run in one command, for what another setup has edited.
    setup: str = ""  # Whose view this is. It is empty where the main one stands alone.

    @property
    def with_setups(self) -> list["PlanView"]:
        return [self, *self.setups.values()]

    def followed_by(self, later: "PlanView") -> "PlanView":
        """One view of two runs in the same setup."""
        both = {name: getattr(self, name) + getattr(later, name) for name in ("changes", "conflicts", "errors")}
        both["descriptions"] = self.descriptions | later.descriptions
        warnings = list(dict.fromkeys(self.warnings + later.warnings))
        status = later.status if self.status in ("in-sync", later.status) else "partial"
        return replace(self, status=status, run=self.run or later.run, warnings=warnings, **both)

    def without_allowed(self) -> "PlanView":
        return replace(self, warnings=[notice for notice in self.warnings if notice not in self.allowed])

    def code(self, *, verbose: bool) -> dict[str, list[str]]:
        """The text of what can run, by address, as lines of a diff."""
        if verbose:
            return self.new_code | dict(changed_text(self.packages))
        return self.new_code if self.is_for_review else {}

    @property
    def keep_command(self) -> str:
        return f"reconcile keep{self._narrowing}"

    @property
    def rollback_command(self) -> str:
        return f"reconcile rollback{self._narrowing} {self.run}"

    @property
    def _narrowing(self) -> str:
        return " --project" if self.is_project else f" --setup {self.setup}" if self.setup not in ("", MAIN) else ""

    @property
    def running_pi_needs(self) -> str | None:
        """`/reload` rereads settings and resources; pi itself, loaded packages and start-up choices need a restart."""
        made = [change for change in self.changes if change["action"] != "release" and change.get("done", True)]
        sections = {change["path"][0] for change in made}
        if any(section.needs_restart for name, section in SECTIONS.items() if name in sections):
            return "restart"
        return "reload" if sections & SECTIONS.keys() else None

    def conclude(self, plan: Plan, record: Record, warnings: list[Notice], failures: list[Notice]) -> None:
        """Turn the view of a plan into that of its result."""
        self.warnings += warnings
        self.errors += failures
        self.run = record.id if record.changes or record.returns_to_before else None
        has_saved_a_record = self.is_project and self.status == "pending"  # That alone makes no run.
        self.status = "applied" if self.run or has_saved_a_record else "in-sync"
        if self.errors:
            self.status, done = "partial", {change.location for change in record.changes}
            for entry, change in zip(self.changes, plan.shown, strict=True):
                entry["done"] = change.location in done

    def to_json(self) -> Entry:
        kinds = ("skipped", "conflicts", "warnings", "errors", "violations")
        notices = {name: list(map(notice_json, getattr(self, name))) for name in kinds}
        extras: Entry = {"run": self.run, "commit": self.commit, "runningPiNeeds": self.running_pi_needs}
        extras |= {"profile": self.profile, "yours": self.yours, "kept": self.kept, "undeclared": self.undeclared}
        extras |= {"git": self.git, "setups": {name: view.to_json() for name, view in self.setups.items()}}
        extras["canRun"] = self.can_run
        status = "violating" if self.status == "in-sync" and self.violations else self.status
        head = {"format": 1, "status": status, "changes": self.changes, "jsonPatch": self.json_patch}
        return head | notices | {key: value for key, value in extras.items() if value}


def view_of(
    plan: Plan, drafts: dict[tuple[Kind, str], Draft], live: Live, ledger: Ledger, *, with_diffs: bool = True
) -> PlanView:
    """Diffs are read from the files, so this must come before the plan is applied."""
    library = live.library
    if plan.changes or plan.yours:
        if live.is_real:
            learn_secrets(live.target.agent_dir, ledger.secrets().values())
        learn([document.keyed for document in live.documents.values()])
        learn_declared_secrets(plan.changes)
        _learn_changing_keys(plan.changes, library)
    changes = [change_entry(change, library, with_diff=with_diffs) for change in plan.shown]
    drafts = drafts if with_diffs else {}
    patches = {folders.contract_home(file): _masked_patch(file, draft, plan) for (_, file), draft in drafts.items()}
    skipped, conflicts, warnings, errors = (
        [notice._replace(message=mask_text(notice.message)) for notice in dict.fromkeys(each)]
        for each in (plan.skipped, plan.conflicts, plan.warnings, plan.errors)
    )
    status = "pending" if plan.changes or plan.conflicts else "in-sync"
    patches = {file: patch for file, patch in patches.items() if patch}
    yours = [change_entry(change) for change in plan.yours]
    view = PlanView(
        status, changes, patches, skipped, conflicts, warnings, errors, yours=yours, setup=live.target.setup
    )
    if changes:
        view.descriptions = describe_whole_things(changes, _untouched(plan, ledger), library if with_diffs else None)
    return view


def learn_declared_secrets(changes: Iterable[Change]) -> None:
    """A value that a profile declared as a secret may also stand in another change, such as the diff of its file."""
    for change in changes:
        if change.traits.secret:
            learn_secret(*(side for side in (change.before, change.after) if isinstance(side, str)))


def _learn_changing_keys(changes: Iterable[Change], library: Library) -> None:
    """A key file that is written or restored holds a key that is not yet on the machine."""
    for change in changes:
        if change.traits.secret and contents.is_regular(change.after):
            with suppress(MovedError):
                learn_secret(decode(library.read(change.after.detail)).strip())


def _untouched(plan: Plan, ledger: Ledger) -> list[Address]:
    """The addresses of what we know to be there, and the plan leaves as it is."""
    changed = {change.location for change in plan.changes}
    known = [*ledger.entries.items(), *plan.records.items()]
    return [entry.address for location, entry in known if entry and location not in changed and not entry.traits.hidden]


def change_entry(change: Change, library: Library | None = None, *, with_diff: bool = True) -> Entry:
    address, location = mask_text("/".join(change.address)), change.location
    is_plain = MASK not in address
    entry: Entry = {
        "address": address,
        "path": list(change.address if is_plain else map(mask_text, change.address)),
        "action": change.action.value,
        "cause": change.cause.value,
        "kind": "file" if location.kind in FILE_KINDS else location.kind.value,
    }
    if location.kind not in INSTALLATION_KINDS:
        entry["file"] = folders.contract_home(location.file)
        entry["file"] = entry["file"] if is_plain else mask_text(entry["file"])
    is_secret = change.traits.secret or (
        location.kind in FILE_KINDS and change.address[0] == "files" and is_secret_file(location.file)
    )
    for key, value in (("before", change.before), ("after", change.after)):
        if value is not MISSING:
            plain = _described(value)
            entry[key] = (
                MASK if is_secret else plain if location.kind in FILE_KINDS else mask_value(plain, location.path)
            )
            if entry[key] is not plain and not same(entry[key], plain):
                entry["sensitive"] = True
    if change.units:
        unit = "/".join(change.address[: change.units[-1]])
        entry["unit"] = unit if is_plain else mask_text(unit)
    if change.displaces:
        entry["displaces"] = True
    if change.edited:
        entry["edited"] = change.edited.value
    if change.origin:
        entry["origin"] = origin_json(change.origin)
    if with_diff and not is_secret and change.address[0] != "pi" and (diff := _diff(change, library)):
        entry["diff"] = diff
    return entry


def _described(value: Value) -> Json:
    if isinstance(value, PatchSeries):
        return [patch.name for patch in value.patches]
    if isinstance(value, PackageState | DependencyState):
        return value.to_json()
    if not isinstance(value, Content):
        return value
    if value.form == "link":
        return {"link": mask_text(folders.contract_home(value.detail))}
    return {"folder": True} if value.form == "tree" else {"sha256": value.detail, "executable": value.form == "program"}


def _digests(change: Change) -> list[list[str]]:
    """The digests of the text on each side, where there is text to show."""
    before, after = change.before, change.after
    if isinstance(before, PatchSeries) and isinstance(after, PatchSeries):
        return [[patch.digest for patch in side.patches] for side in (before, after)]
    if contents.is_regular(before) and contents.is_regular(after) and not is_secret_file(change.location.file):
        return [[before.detail], [after.detail]]
    return []


def _diff(change: Change, library: Library | None) -> str:
    sides = (change.before, change.after)
    if change.action is Action.RELEASE:
        return ""
    if isinstance(change.before, PackageState) and isinstance(change.after, PackageState) and change.after.tree:
        return _tree_diff(change.before, change.after)
    if change.location.kind is Kind.BLOCK:
        texts = ["" if side is MISSING else f"{side}\n" for side in sides]
    elif library and MISSING not in sides and (digests := _digests(change)):
        texts = [text for side in digests if (text := shown_text(library, *side)) is not None]
        if len(texts) < len(digests):
            return ""
        patched = re.findall(r"(?m)^\+\+\+ (\S+)", "".join(texts)) if change.location.kind is Kind.PATCHES else []
        if any(map(is_secret_file, patched)):
            return ""
    else:
        return ""
    from reconciler.report.diffs import unified_diff

    lines = list(unified_diff(*(masked_lines(text, change.location.file) for text in texts)))
    return "\n".join(lines) or ("(only line ends or hidden values differ)" if texts[0] != texts[1] else "")


def _tree_diff(before: PackageState, after: PackageState) -> str:
    """The dependencies that go and come, and each release that comes with other bytes."""
    if not before.tree:
        return "(with the dependencies that pi.lock pins)"
    old, new = (trees.releases(trees.from_text(side.tree)) for side in (before, after))
    if before.source == after.source:
        old[before.source], new[after.source] = (trees.from_text(side.tree)[trees.TOP] for side in (before, after))
    lines = []
    for name in sorted(old.keys() | new.keys()):
        if name not in new or name not in old:
            lines.append(f"{'+' if name in new else '-'}{name}")
        elif any(old[name].get(key) != new[name].get(key) for key in ("integrity", "resolved")):
            lines.append(f"~{name} has other bytes")
    return mask_text("\n".join(lines))


def _masked_patch(file: str, draft: Draft, plan: Plan) -> list[Entry]:
    secrets = [change.location.path for change in plan.changes if change.traits.secret and change.location.file == file]
    operations = draft.format.patch(draft.document.data, draft.keyed)
    for operation in operations:
        path = tuple(part.replace("~1", "/").replace("~0", "~") for part in operation["path"].split("/")[1:])
        operation["path"] = mask_text(operation["path"])
        if "value" in operation:
            holder = {"value": copy.deepcopy(operation["value"]) if secrets else operation["value"]}
            for secret in (("value", *each[len(path) :]) for each in secrets if each[: len(path)] == path):
                if isinstance(parent := lookup(holder, secret[:-1]), dict) and secret[-1] in parent:
                    parent[secret[-1]] = MASK
            operation["value"] = mask_value(holder["value"], path)
    return operations
