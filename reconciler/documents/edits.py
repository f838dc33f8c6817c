"""The edits that a YAML file takes, as values. Sections name them, and every plan imports those, but not the editor."""

from dataclasses import dataclass

from reconciler.documents.values import Json, KeyPath


@dataclass(frozen=True)
class Set:
    """Missing maps and lists on the way are created. Of a map or list that is there, only what differs changes."""

    path: KeyPath
    value: Json


@dataclass(frozen=True)
class Delete:
    """With `prune`, the maps and lists that this leaves empty go too.

    One that holds a comment stays, and so does one in brackets after a block's key, since it may have been `[]`.
    """

    path: KeyPath
    prune: bool = False
    floor: int = 0  # What has a path of this length stays, however empty.


@dataclass(frozen=True)
class Append:
    path: KeyPath  # The path of the list, which is created if it is missing.
    value: Json


@dataclass(frozen=True)
class Comment:
    """Add `# key: value`, unless the key is there already, as an entry or as such a comment."""

    path: KeyPath  # The path ends with the key.
    value: Json


Edit = Set | Delete | Append | Comment
