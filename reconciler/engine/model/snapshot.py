"""All that planning knows of a machine."""

from dataclasses import dataclass, field

from reconciler.documents.document import Document
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.contents import Manifest
from reconciler.engine.model.location import DocumentKey, Location


@dataclass(frozen=True)
class Snapshot:
    documents: dict[DocumentKey, Document] = field(default_factory=dict)
    values: dict[Location, Value] = field(default_factory=dict)  # What is there, for files and installations.
    files_in: dict[Location, list[str]] = field(default_factory=dict)  # Where a folder is there, the files in it.
    linked_to: dict[Location, str] = field(default_factory=dict)  # Real paths, where links lead elsewhere.
    sources: set[Location] = field(default_factory=set)  # These are files that the profile itself reads.
    # The user's work that reinstalling would destroy.
    local_work: dict[Location, list[str]] = field(default_factory=dict)
    lost: set[Location] = field(default_factory=set)  # The content that dropping these would restore is gone.
    restored: dict[str, Manifest] = field(default_factory=dict)  # The folders that dropping brings back.
    # For a dropped location, the claim that now reaches the same place by another name.
    successors: dict[Location, Location] = field(default_factory=dict)
    respelt: set[Location] = field(default_factory=set)  # Their successors differ only in letter case or Unicode form.
