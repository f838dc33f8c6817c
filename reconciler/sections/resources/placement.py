"""What pi already finds beside a declared resource: where it lies, what outranks it, and what it would hide."""

from __future__ import annotations

import os
from functools import cached_property

from reconciler import disk, folders
from reconciler.engine.model.claims import Kind, Location, Mode
from reconciler.engine.model.ledger import Tenure
from reconciler.errors import Notice
from reconciler.pi import discovery
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.sections.context import Context
from reconciler.sections.resources.kinds import EXTENSIONS, SKILLS, SUBAGENTS, TEMPLATES, THEMES, ResourceKind
from reconciler.sections.resources.selection import Pick
from reconciler.sections.settings import resource_array

_INDEXES = ("index.ts", "index.js")


def _by_name(found: list[discovery.Found]) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for name, path in found:
        paths.setdefault(name, []).append(path)
    return paths


class Surroundings:
    def __init__(self, context: Context, kind: ResourceKind, picks: dict[str, Pick]) -> None:
        self.context, self.kind, self.picks = context, kind, picks
        self.root = f"{context.agent_dir}/{kind.folder}"
        self.is_read = not context.live.blank and kind is not SUBAGENTS
        self.array = resource_array(context, kind.folder) if kind is not SUBAGENTS else []
        self.ignore_files = discovery.IgnoreFiles(self.root)
        self.lying = self._find(self.root) if kind in (SKILLS, THEMES) else {}
        self.shared = self._find(discovery.shared_skills_dir()) if kind is SKILLS else {}
        named = discovery.named_in_settings(kind.folder, context.agent_dir, self.array) if self.is_read else []
        self.in_settings = _by_name(named)
        self.eclipse = self._eclipse()

    def _find(self, folder: str) -> dict[str, list[str]]:
        return _by_name(discovery.find(self.kind.folder, folder)) if self.is_read else {}

    def _eclipse(self) -> str | None:
        """A file that makes pi take the whole folder for one resource."""
        if not self.is_read:
            return None
        if self.kind is SKILLS:
            return path if disk.is_file(path := f"{self.root}/{SKILL_FILE}") else None
        return next(iter(discovery.extension_entries(self.root)), None) if self.kind is EXTENSIONS else None

    @cached_property
    def _applied(self) -> dict[str, str]:
        """Where we last put each skill or theme, which holds even when its name there has been edited away."""
        return {
            entry.address[1]: self.context.live.path(location.file)
            for location, entry in self.context.ledger.entries.items()
            if entry.address[0] == self.kind.section and entry.address[2:] in ((), (SKILL_FILE,))
        }

    def target_of(self, chosen: Pick) -> str:
        name, into = chosen.found.name, chosen.option("into")
        if into:
            folder = os.path.normpath(os.path.join(self.context.agent_dir, folders.expand_home(into)))
            return f"{folder}/{name}{self.kind.suffix}"
        for path in (*self.lying.get(name, ()), self._applied.get(name, "")):
            place = path.removesuffix("/" + SKILL_FILE)
            fits = not (chosen.found.is_folder and place.endswith(".md"))
            if fits and place.startswith(self.root + "/"):
                return place
        return f"{self.root}/{name}{self.kind.suffix}"

    def review(self, chosen: Pick, target: str) -> Notice | None:
        """Warn if pi will not use it, and return a conflict if creating it would hide something of the user's."""
        if not self.is_read:
            return None
        name, address = chosen.found.name, (self.kind.section, chosen.found.name)
        loaded = f"{target}/{SKILL_FILE}" if self.kind is SKILLS and not target.endswith(".md") else target
        if reason := self._why_unused(name, target, loaded):
            self.context.warn("outranked", f"pi will not use it: {reason}", address, chosen.item)
        hidden = self._would_hide(name, target, loaded)
        if hidden is None or disk.exists(loaded):
            return None
        message = f"installing it would hide {folders.contract_home(hidden)} from pi"
        return Notice("would-hide", message, address, chosen.item.origin, "move yours away, or use --force")

    def _why_unused(self, name: str, target: str, loaded: str) -> str | None:
        is_in_root = target.startswith(self.root + "/")
        stronger = self.in_settings.get(name, []) * (self.kind is not EXTENSIONS) + self.lying.get(name, [])
        for path in stronger:
            if path == loaded or os.path.realpath(path) == os.path.realpath(loaded):
                break
            if not self._goes(path) and (path not in self.lying.get(name, ()) or not is_in_root or path < loaded):
                return f"{folders.contract_home(path)} has the same name and comes first"
        if entry := discovery.excluding_entry(loaded, self.context.agent_dir, self.array):
            return f"`{entry}` in the `{self.kind.folder}` setting switches it off"
        if not is_in_root:
            return (
                None
                if self._is_read_by_pi(target)
                else f"it does not look in {folders.contract_home(os.path.dirname(target))}"
            )
        if self.eclipse and not folders.is_within(self.eclipse, target) and not self._goes(self.eclipse):
            return f"{folders.contract_home(self.eclipse)} hides everything beside it"
        if self.kind is EXTENSIONS and name not in _INDEXES and (index := self.picks.keys() & _INDEXES):
            return f"extensions/{index.pop()} hides everything beside it"
        ignore_file = self.ignore_files.hiding(loaded)
        return ignore_file and f"{folders.contract_home(ignore_file)} ignores it"

    def _is_read_by_pi(self, target: str) -> bool:
        added = [os.path.join(self.context.agent_dir, folders.expand_home(entry)) for entry in self.array]
        places = added + [discovery.shared_skills_dir()] * (self.kind is SKILLS)
        return any(folders.is_within(target, os.path.normpath(place)) for place in places)

    def _would_hide(self, name: str, target: str, loaded: str) -> str | None:
        others: list[str] = []
        if self.kind is SKILLS and loaded not in self.lying.get(name, ()):
            nested = [path for path in discovery.skill_files(target, loose=False) if path != loaded]
            weaker = [path for path in self.lying.get(name, ()) if path > loaded] + self.shared.get(name, [])
            others = nested + weaker * target.startswith(self.root + "/")
        elif self.kind is EXTENSIONS and name in _INDEXES:
            others = [each.path for each in discovery.find("extensions", self.root) if each.name not in self.picks]
        elif self.kind is TEMPLATES and self._has_commands_folder:
            others = [f"{self.context.agent_dir}/commands"]
        return next((path for path in others if not self._goes(path)), None)

    @cached_property
    def _has_commands_folder(self) -> bool:
        """pi renames `commands/` to `prompts/` at start-up, but only while there is no `prompts/`."""
        return not disk.exists(self.root) and disk.is_dir(f"{self.context.agent_dir}/commands")

    def _goes(self, path: str) -> bool:
        """Whether a file in the way is one that we made, or one that `exact` removes."""
        live, entries = self.context.live, self.context.ledger.entries
        places = [
            Location(kind, live.file_key(each))
            for each in (path, os.path.dirname(path))
            for kind in (Kind.FILE, Kind.NODE)
        ]
        is_ours = any(place in entries and entries[place].tenure is Tenure.CREATED for place in places)
        is_swept = (
            folders.is_within(path, self.root) and self.context.ownership.mode_of((self.kind.section,)) is Mode.EXACT
        )
        return is_ours or is_swept
