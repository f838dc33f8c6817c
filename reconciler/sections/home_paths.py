"""Paths under the home folder. A profile spells them with `~`, and a machine may have them spelt out."""

from reconciler import folders
from reconciler.documents.values import Json, Members
from reconciler.profile.layers import YamlValue
from reconciler.sections.context import Context
from reconciler.sections.json_values import JsonPlace


def with_tilde(value: Json) -> Json:
    """A path, or each path of a list, with `~` for the home folder. One after a filter's sign stays as it is."""
    if isinstance(value, Members):
        return Members({with_tilde(key): with_tilde(item) for key, item in value.items()})
    if isinstance(value, list):
        return list(map(with_tilde, value))
    return folders.contract_home(value) if isinstance(value, str) else value


def in_live_spelling(context: Context, place: JsonPlace, written: YamlValue) -> YamlValue:
    """The value to claim. If the machine has the same paths without `~`, that is its own, so that nothing differs."""
    found = context.live.document(place.file).get(place.path)
    return written.standing_for(found) if found != written.value and with_tilde(found) == written.value else written
