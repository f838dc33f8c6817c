"""Where a declared resource goes, whether pi will use it there, and what it would hide."""

import os
from collections.abc import Iterator, Set
from functools import cached_property

from reconciler.engine.model.claims import Mode
from reconciler.engine.model.ledger import Tenure
from reconciler.engine.model.location import Kind, Location
from reconciler.pi import discovery
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.precedence import ConfigFolder, Search
from reconciler.pi.resource_kinds import EXTENSIONS, SKILLS, TEMPLATES, THEMES, ResourceKind
from reconciler.sections.context import Context
from reconciler.sections.resources.sources import Pick
from reconciler.sections.settings import resource_array
from reconciler.system import folders
from reconciler.system.errors import Notice


class Placement:
    def __init__(self, context: Context, kind: ResourceKind, declared: Set[str]) -> None:
        self.context, self.kind, self.declared, self.disk = context, kind, declared, context.live.disk
        settings = {kind.folder: resource_array(context, kind.folder)}
        scope = "project" if context.project else "user"
        self.search = Search(kind, ConfigFolder(scope, context.root, settings, True, context.version, self.disk))
        self.root = self.search.root
        # Where we last put each skill or theme, which holds even when its name there has been edited away.
        self._applied: dict[str, str] = {}
        for location, entry in context.ledger.entries.items() if kind in (SKILLS, THEMES) else ():
            if entry.address[0] == kind.section and entry.address[2:] in ((), (SKILL_FILE,)):
                name = entry.address[1]
                self._applied[name] = path = context.live.path(location.file)
                if entry.tenure is not Tenure.YIELDED and name in declared:
                    self.search.known[path] = name

    def target_of(self, chosen: Pick) -> str:
        """A skill or theme carries its name inside, so one that is already there may lie at any path."""
        name, into = chosen.found.name, chosen.option("into")
        if into:
            return f"{self.context.resolve(into)}/{name}{self.kind.suffix}"
        for path in self._known_paths(name):
            place = path.removesuffix("/" + SKILL_FILE)
            fits = not (chosen.found.is_folder and place.endswith(".md"))
            if fits and place.startswith(self.root + "/") and not self._is_link_for_another(name, place):
                return place
        return f"{self.root}/{name}{self.kind.suffix}"

    def _known_paths(self, name: str) -> Iterator[str]:
        if self.kind in (SKILLS, THEMES):
            yield from self.search.files_by_name.get(name, ())
            yield self._applied.get(name, "")

    def _is_link_for_another(self, name: str, place: str) -> bool:
        """A link that we made shows the new name as soon as its source is renamed. Nobody chose that place for it."""
        entry = self.context.undone_if_dropped(Location(Kind.NODE, self.context.live.file_key(place)))
        return entry is not None and entry.address[0] == self.kind.section and entry.address[1] != name

    def review(self, chosen: Pick, target: str, may_have_ignore_file: bool) -> Notice | None:
        """Warn if pi will not use it, and return a conflict if creating it would hide something of the user's."""
        if self.kind.read_by:
            return None
        name, address = chosen.found.name, (self.kind.section, chosen.found.name)
        file = f"{target}/{SKILL_FILE}" if self.kind is SKILLS and not target.endswith(".md") else target
        stronger, weaker = self.search.rivals(name, file)
        # A skill's own ignore files come with it. Looking for them beside every skill would slow a large plan down.
        own_folder = None
        if file != target:
            own_folder = chosen.found.path if may_have_ignore_file else ""
        if reason := self._why_unused(name, target, file, stronger) or self.search.why_off(file, own_folder):
            self.context.warn("outranked", f"pi will not use it: {reason}", address, chosen.item)
        hidden = self._first_that_stays(self._would_hide(name, target, file, weaker))
        if hidden is None or self.disk.exists(file):
            return None
        message = f"installing it would hide {hidden} from pi"
        return Notice("would-hide", message, address, chosen.item.origin, "move yours away, or use --force")

    def _why_unused(self, name: str, target: str, file: str, stronger: list[str]) -> str:
        if winner := self._first_that_stays([path for path in stronger if not self._is_pruned(path)]):
            return f"{winner} has the same name and comes first"
        if target.startswith(self.root + "/"):
            cover = self.search.covering_file
            if cover and not folders.is_within(cover, target) and self._first_that_stays([cover]):
                return f"{folders.contract_home(cover)} hides everything beside it"
            indexes = self.declared & discovery.INDEXES if self.kind is EXTENSIONS else set()
            if indexes and name not in indexes:
                return f"extensions/{min(indexes)} hides everything beside it"
        elif not self.search.looks_at(file):
            return f"it does not look in {folders.contract_home(os.path.dirname(target))}"
        return ""

    def _would_hide(self, name: str, target: str, file: str, weaker: list[str]) -> list[str]:
        if self.kind is SKILLS and file not in self.search.files_by_name.get(name, ()):
            nested = [path for path in discovery.skill_files(self.disk, target, loose=False) if path != file]
            return nested + weaker if target.startswith(self.root + "/") else nested
        if self.kind is EXTENSIONS and name in discovery.INDEXES:
            return [
                each.path
                for each in discovery.find(self.disk, "extensions", self.root)
                if each.name not in self.declared
            ]
        return self._commands_folder if self.kind is TEMPLATES else []

    @cached_property
    def _commands_folder(self) -> list[str]:
        """pi renames `commands/` to `prompts/` at start-up, but only while there is no `prompts/`."""
        folder = f"{self.context.root}/commands"
        return [folder] if not self.disk.exists(self.root) and self.disk.is_dir(folder) else []

    def _is_pruned(self, rival: str) -> bool:
        """An adopted resource that moves to another folder leaves no rival behind if `prune` deletes it."""
        entry = self.context.undone_if_dropped(Location(Kind.FILE, self.context.live.file_key(rival)))
        return entry is not None and entry.traits.pruned and not entry.linked_to

    def _first_that_stays(self, paths: list[str]) -> str | None:
        """A file that we made, or that `exact` removes, is not in the way."""
        live, entries = self.context.live, self.context.ledger.entries
        for path in paths:
            keys = (live.file_key(path), live.file_key(os.path.dirname(path)))
            places = [Location(kind, key) for key in keys for kind in (Kind.FILE, Kind.NODE)]
            is_ours = any(place in entries and entries[place].tenure is Tenure.CREATED for place in places)
            is_exact = self.context.ownership.mode_of((self.kind.section,)) is Mode.EXACT
            if not is_ours and not (is_exact and folders.is_within(path, self.root)):
                return folders.contract_home(path)
        return None
