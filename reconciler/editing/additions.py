"""What the two halves of `add` share."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reconciler.documents.values import Json
from reconciler.documents.yaml_editor import Delete
from reconciler.editing.files import is_downloaded
from reconciler.editing.session import Editing
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.ownership import Pattern
from reconciler.profile.layers import Layer
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.system.errors import Address, Notice


class Added(NamedTuple):
    """What one source comes to."""

    source: str
    version: str | None
    contents: Mapping[str, Sequence[str]]  # The names of what it brings, by section.
    addresses: Sequence[Address]
    pins: Mapping[str, str]  # For pi.lock, by `lock_key`.
    warnings: Sequence[Notice] = ()

    def shown(self) -> dict[str, Json]:
        contents = {section: list(map(mask_text, names)) for section, names in self.contents.items() if names}
        entry: dict[str, Json] = {"source": mask_text(self.source), "contents": contents}
        return entry | {"version": self.version} if self.version else entry


def spelt_for(layer: Layer, path: str) -> tuple[str, list[Notice]]:
    """A local path as a layer writes it, and a warning if it will not travel with the profile."""
    real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    if folders.is_within(real, layer.folder):
        return os.path.relpath(real, layer.folder), []
    spelling = folders.contract_home(path)
    message = f"{spelling} lies outside the profile's folder, so other machines need it in the same place"
    return spelling, [] if layer.is_personal else [Notice("outside-profile", message)]


def lift_omission(editing: Editing, address: Address) -> None:
    """Take back the `omit` that `remove` wrote for something that a repository declares."""
    for section in editing.profile.mentions("ownership"):
        for text, mode in section.fields().items():
            pattern = Pattern(text)
            is_exactly_this = pattern.reading(address) == address
            if mode.value == Mode.OMIT and is_exactly_this and not is_downloaded(section.layer.file):
                editing.files.edit(section.layer, Delete(("ownership", text), prune=True))
