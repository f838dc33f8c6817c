"""What files will hold once the claims of the sections compiled so far are met."""

import os
import stat
from functools import cached_property

from reconciler.disk.overlay import NOTHING, Overlaid, Overlay
from reconciler.documents.document import Draft
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.location import Kind, Location
from reconciler.pi.install import node_modules
from reconciler.pi.install.node_modules import FOLDER, MANIFEST
from reconciler.sections.context import Context
from reconciler.system.errors import Address, Origin


class FutureFiles:
    """All paths are absolute."""

    def __init__(self, context: Context) -> None:
        self.context, self.live = context, context.live

    @cached_property
    def _claims(self) -> dict[str, list[Claim]]:
        found: dict[str, list[Claim]] = {}
        for claim in self.context.ownership.govern(self.context.compiled):
            if claim.location.kind in (Kind.FILE, Kind.NODE, Kind.VALUE):
                found.setdefault(self.live.path(claim.location.file), []).append(claim)
        return found

    @cached_property
    def _links(self) -> dict[str, str]:
        return {
            path: os.path.normpath(os.path.join(os.path.dirname(path), claims[0].value.detail))
            for path, claims in self._claims.items()
            if contents.is_link(claims[0].value)
        }

    def through_declared_links(self, path: str) -> str:
        folder = path
        while folder and folder not in self._links:
            folder = folder.rpartition("/")[0]
        return self._links[folder] + path[len(folder) :] if folder else path

    def places_for_packages(self, folder: str) -> list[str]:
        """Where the code in a folder looks for its node_modules.

        A linked `tree` links each file, and not the folder. pi 0.85.1 then looks beside the link, and 1.10.0 beside
        the file that it leads to.
        """
        manifest = f"{folder}/{MANIFEST}"
        if manifest in self._links and self._claims[manifest][0].address[0] != "files":
            return [folder, os.path.dirname(self._links[manifest])]
        return [self.through_declared_links(folder)]

    @cached_property
    def _linked_disk(self) -> Overlay:
        """The machine once this run has made and removed the profile's links."""
        live, left_at = self.live, {}
        for location in self.context.ledger.entries:
            entry = self.context.undone_if_dropped(location) if location.kind is Kind.NODE else None
            if entry and contents.is_link(entry.value) and entry.value == live.node(location.file):
                left_at[live.path(location.file)] = entry.prior.detail if contents.is_link(entry.prior) else ""
        disk = Overlay(live.disk)
        for path, text in (left_at | self._links).items():
            disk.put(live.disk.real_path(path, follow=False), Overlaid(stat.S_IFLNK, text) if text else NOTHING)
        return disk

    def real_path(self, path: str) -> str:
        return self._linked_disk.real_path(path)

    def content(self, path: str) -> bytes | None:
        if (linked := self.through_declared_links(path)) != path:
            return self.context.disk.read(linked)
        claims, location = self._claims.get(path, []), Location(Kind.FILE, self.live.file_key(path))
        if not claims:
            entry = self.context.undone_if_dropped(location)
            is_dropped = entry is not None and not contents.is_regular(entry.prior)
            return None if is_dropped else self.live.disk.read(path)
        if claims[0].location.kind is Kind.VALUE:
            draft = Draft(self.live.document(location.file), {})
            for claim in claims:
                if not claim.traits.container:
                    draft.put(claim.location.path, claim.value)
            return draft.data()
        value = claims[0].value
        present = self.live.disk.read(path) if claims[0].mode is Mode.DEFAULT else None
        if present is not None and self.live.file_value(location) != self.context.ledger.value_of(location):
            return present  # It is a default that the user has made their own.
        return self.live.library.read(value.detail) if contents.is_regular(value) else None

    def has_manifest(self, folder: str) -> bool:
        return self.content(f"{folder}/{MANIFEST}") is not None

    def has_module(self, folder: str, name: str) -> bool:
        is_copied = any(path.endswith(f"/{FOLDER}/{name}/{MANIFEST}") for path in self._claims)
        return is_copied or node_modules.find_from(self.live.disk, folder, name) is not None

    def declared_folders(self) -> list[str]:
        """The folders that may hold a package.json because the profile copies or links it there."""
        return [os.path.dirname(path) for path in self._claims if path.endswith(f"/{MANIFEST}")] + list(self._links)

    def extensions(self) -> dict[Address, tuple[Origin | None, list[str]]]:
        """The files of each extension that the profile copies."""
        found: dict[Address, tuple[Origin | None, list[str]]] = {}
        for claim in self.context.compiled:
            if claim.address[0] == "extensions" and claim.location.kind is Kind.FILE:
                found.setdefault(claim.address[:2], (claim.origin, []))[1].append(self.live.path(claim.location.file))
        return found
