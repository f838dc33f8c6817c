"""Paths under the home folder. A profile spells them with `~`, and a machine may have them spelt out."""

from reconciler import folders
from reconciler.documents.values import Json, Members
from reconciler.profile.layers import YamlValue
from reconciler.sections.context import Context
from reconciler.sections.json_values import JsonPlace


def with_tilde(value: Json) -> Json:
    """A path, or each path of a list. One after the sign of a filter is left as it is."""
    if isinstance(value, Members):
        return Members({with_tilde(key): with_tilde(item) for key, item in value.items()})
    if isinstance(value, list):
        return list(map(with_tilde, value))
    return folders.contract_home(value) if isinstance(value, str) else value


def in_live_spelling(context: Context, place: JsonPlace, written: YamlValue) -> YamlValue:
    """Where the machine has the same paths spelt out, its value is the one to claim, and so is no difference."""
    found = context.live.document(place.file).get(place.path)
    return written.standing_for(found) if found != written.value and with_tilde(found) == written.value else written
