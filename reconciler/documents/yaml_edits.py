"""What can be asked of a YAML file. `yaml_editor` does it, and is loaded only then."""

from typing import NamedTuple

from reconciler.documents.values import Json, KeyPath


class Set(NamedTuple):
    """Missing maps and lists on the way are created. Of a map or list that is there, only what differs changes."""

    path: KeyPath
    value: Json


class Delete(NamedTuple):
    """With `prune`, the maps and lists that this leaves empty go too.

    One that holds a comment stays, and so does one in brackets after a block's key, since it may have been `[]`.
    """

    path: KeyPath
    prune: bool = False
    floor: int = 0  # What has a path of this length stays, however empty.


class Append(NamedTuple):
    path: KeyPath  # The path of the list, which is created if it is missing.
    value: Json


class Comment(NamedTuple):
    """Add `# key: value`, unless the key is there already, as an entry or as such a comment."""

    path: KeyPath  # The path ends with the key.
    value: Json


Edit = Set | Delete | Append | Comment
