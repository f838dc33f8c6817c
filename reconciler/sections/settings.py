"""The `settings` section: the keys of settings.json that no other section has."""

import os
import re
from collections.abc import Iterator

from reconciler.documents.values import MISSING, Json, Members, Path, as_map, lookup, same
from reconciler.engine.model.claims import Claim, Mode
from reconciler.pi import discovery, facts, files
from reconciler.pi.discovery import entries_of
from reconciler.pi.filters import includes_among, is_glob
from reconciler.pi.project import AGENT_ONLY_SETTINGS
from reconciler.profile.layers import Fields, YamlValue, merge
from reconciler.sections.context import Context
from reconciler.sections.json_values import JsonPlace, as_set, in_live_spelling, plain_leaf, value_claims, with_tilde
from reconciler.sections.project import SKIPPED, for_every_clone
from reconciler.sections.section import Inspecting, MachineReader, Section, Spelling
from reconciler.system import folders
from reconciler.system.errors import Address
from reconciler.system.wording import did_you_mean

SETTINGS = JsonPlace(("settings",), files.SETTINGS, ())
GOES_IN = {
    "defaultProvider": "models.default",
    "defaultModel": "models.default",
    files.DEFAULT_MODEL: "models.default",
    **{setting: f"models.{key}" for key, setting in files.MODEL_SETTINGS.items()},
    "packages": "packages",
    "apiKeys": "providers",  # pi would move these into auth.json.
}
_AGENT_ONLY = "pi reads this setting only from the agent directory"
_MISPLACED = {"providers": "providers", "models": "models", "mcpServers": "mcp", "keybindings": "keybindings"}


def resource_sets(path: Path, written: YamlValue) -> Fields | None:
    return as_set(written) if len(path) == 1 and path[0] in files.RESOURCE_ARRAYS else None


def claims(context: Context) -> Iterator[Claim]:
    fields = _migrated(context, context.profile.merged("settings", resource_sets))
    known = context.release.schema("settings")["properties"] if fields else {}
    as_read = context.release.migrated_settings(context.settings.keyed) if fields else {}
    for key, field in fields.items():
        place = SETTINGS.below(key)
        if key in GOES_IN:
            context.error("has-section", "this has a section of its own", place.address, field, f"use `{GOES_IN[key]}`")
        elif key in facts.BOOKKEEPING:
            message = "pi writes this itself, so it would always drift"
            context.error("bookkeeping", message, place.address, field, "remove it")
        elif context.project and key in AGENT_ONLY_SETTINGS:
            context.skip(SKIPPED, _AGENT_ONLY, place.address, field)
        elif key in ("shellPath", "sessionDir") and _is_of_another_system(context, str(field.value)):
            context.skip("other-system", "this is a path of another operating system", place.address, field)
        elif key in files.RESOURCE_ARRAYS and isinstance(field.value, dict):
            context.error("invalid-setting", "expected a list, and found a map", place.address, field)
        else:
            if key not in known:
                hint = f"it goes in the section `{_MISPLACED[key]}`" if key in _MISPLACED else did_you_mean(key, known)
                hint = hint or "if an extension reads it, put its address in `allow`"
                context.warn("unknown-setting", f"pi {context.version} has no such setting", place.address, field, hint)
            elif key == "modelThinkingLevels":
                for model, at in field.inner.items():
                    context.check_provider_name(model.partition("/")[0], place.below(model).address, at)
            elif field.inner and (names := known[key].get("properties")):
                context.check_names(place.address, field.inner, names, "setting")
            claims = list(value_claims(context, place, field, _path_leaf if key in files.HOME_SETTINGS else plain_leaf))
            yield from unless_met_in_old_spelling(context, claims, as_read, together=key == "skills")


def _is_of_another_system(context: Context, path: str) -> bool:
    """With such a `shellPath`, pi fails every command. On Windows it does know `/c/Users` and `//server`."""
    return bool(re.match(r"/\w\w" if context.is_for_windows else r"[A-Za-z]:[/\\]", path))


def _path_leaf(context: Context, place: JsonPlace, written: YamlValue) -> Iterator[Claim]:
    if context.project and len(place.path) == 2 and isinstance(written.value, str):
        # The file is committed, so a relative entry takes the place of an absolute one.
        array, entry = SETTINGS.below(place.path[0]), for_every_clone(context.live, written.value)
        for other in entries_of(context.settings.get(array.path)):
            if other != entry and for_every_clone(context.live, other) == entry:
                yield array.below(other).claim(MISSING, written)._replace(mode=Mode.ABSENT)
        place, written = array.below(entry), written.standing_for(entry)
    if len(place.path) == 2 and context.settings.get(place.path) is MISSING:  # An item of a set is its own key.
        live, wanted = entries_of(context.settings.get(place.path[:1])), folders.from_native(place.path[1])
        if spelt := next((each for each in live if with_tilde(each) == wanted), None):
            place = place._replace(path=(place.path[0], spelt))
    yield from plain_leaf(context, place, in_live_spelling(context, place, written))


def _declared_arrays(context: Context) -> dict[str, Fields]:
    fields = context.profile.merged("settings", resource_sets)
    return {key: fields[key].inner for key in files.RESOURCE_ARRAYS if key in fields}


def warn_of_dead_paths(context: Context) -> None:
    """pi passes over a path that does not exist, in silence. Call this once every section has named its targets."""
    for key, items in _declared_arrays(context).items():
        for entry in includes_among(entries_of(list(items))):
            path = context.resolve(entry.strip())
            if not is_glob(entry) and not context.is_coming(path) and not context.live.disk.exists(path):
                message = "does not exist on this machine, so pi loads nothing from it"
                hint = "bring it with `files`, or put the entry in an overlay for the machines that have it"
                context.warn("dead-path", message, ("settings", key, entry), items[entry], hint)


def resource_array(context: Context, kind: str) -> list[str]:
    """A settings array such as `skills`: what is live, and what the profile adds."""
    declared = _declared_arrays(context).get(kind, ())
    return list(dict.fromkeys(entries_of(context.settings.get((kind,))) + entries_of(list(declared))))


def unless_met_in_old_spelling(
    context: Context, claims: list[Claim], as_read: dict[str, Json], *, together: bool = False
) -> Iterator[Claim]:
    """A value that pi already reads from an old key is not written. With `together`, all are written if one is."""

    def is_settled(claim: Claim) -> bool:
        found = lookup(as_read, claim.location.path)
        is_default = context.ownership.mode_of(claim.address, claim.layer) is Mode.DEFAULT
        return found is not MISSING if is_default else same(found, claim.value)

    met = list(map(is_settled, claims))
    for claim, is_met in zip(claims, met, strict=True):
        _, file, path = claim.location
        is_only_old = is_met and lookup(context.live.document(file).keyed, path) is MISSING
        may_stay = is_only_old and (all(met) or not together) and claim.location not in context.ledger.entries
        if may_stay and context.ownership.mode_of(claim.address, claim.layer) is not Mode.EXACT:
            claim = claim._replace(value=MISSING)
        yield claim


def _migrated(context: Context, fields: Fields) -> Fields:
    """Rename old keys as pi does when it saves. Otherwise each save by pi would be drift."""
    fields = dict(fields)
    for old in context.release.old_settings if fields else ():
        holder = fields if len(old) == 1 else fields[old[0]].inner if old[0] in fields else {}
        if old[-1] not in holder or (written := holder[old[-1]]).is_reference:
            continue
        given = written.value
        if old == ("websockets",):  # Profiles have always been free to write this switch as a word or a number.
            given = bool(given) and str(given).lower() not in ("no", "off", "false")
        new = context.release.migrated_setting(old, given)
        if new == {old: written.value}:
            continue
        del holder[old[-1]]
        names = ", ".join(".".join(path) for path in new)
        message = f"pi {context.version} rewrites this setting, so it is written as {names or 'nothing'}"
        context.warn("migrated-setting", message, ("settings", *old), written, "use the new spelling")
        for path, value in new.items():
            respelt = written.standing_for(list(value) if isinstance(value, Members) else value)
            _put_unless_declared(fields, path, merge(None, respelt, resource_sets, path))
    return fields


def _put_unless_declared(fields: Fields, path: Path, field: YamlValue) -> None:
    for key in path[:-1]:
        parent = fields.setdefault(key, field.standing_for({})._replace(merged={}))
        if parent.merged is None:
            return
        fields = parent.merged
    fields.setdefault(path[-1], field)


def capture(reader: MachineReader) -> None:
    settings = reader.release.migrated_settings(reader.keyed_documents[files.SETTINGS])
    if "apiKeys" in settings:
        hint = "declare each as a provider's `apiKey: {fromEnv: NAME}`"
        reader.capture.skip("secret", ("settings", "apiKeys"), "these are keys, which pi moves into auth.json", hint)
    for key, value in settings.items():
        if reader.capture.is_project and key in AGENT_ONLY_SETTINGS:
            reader.capture.warn(SKIPPED, ("settings", key), _AGENT_ONLY)
        elif key not in GOES_IN and key not in facts.BOOKKEEPING:
            if reader.capture.is_project and key in files.RESOURCE_ARRAYS and isinstance(value, Members):
                spelt = {name: for_every_clone(reader.live, name) for name in value}
                value = Members({new: value[old] if new == old else new for old, new in spelt.items()})
            reader.values.add(("settings", key), with_tilde(value) if key in files.HOME_SETTINGS else value)


def _name_gaps(reader: MachineReader) -> None:
    settings, project = as_map(reader.capture.tree.get("settings")), reader.live.target.project
    for key in files.RESOURCE_ARRAYS:
        for entry in entries_of(list(as_map(settings.get(key)))):
            path = folders.absolute(entry, reader.live.root)
            if project and folders.is_within(path, project):
                continue  # It travels with the repository.
            if entry[0] not in "!+-" and os.path.exists(path) and not reader.brings(path):
                message = "lies outside the agent directory, so what it holds is not captured"
                hint = (
                    f"put it at the same path there, or see `reconcile init --print files/{reader.files.name_of(path)}`"
                )
                reader.capture.warn("outside-path", ("settings", key, entry), message, hint)


def _needs(context: Context, address: Address, value: Json) -> Address | None:
    """A theme from this machine's own folder."""
    own = discovery.find(context.live.disk, "themes", context.live.path("themes")) if address[1:] == ("theme",) else []
    return ("themes", value) if any(theme.name == value for theme in own) else None


SECTION = Section(
    "settings",
    claims,
    Spelling(
        capture,
        comment="settings.json. Keys that are not named here stay as they are.",
        is_list=lambda address: len(address) == 2 and address[1] in files.RESOURCE_ARRAYS,
        needs=_needs,
        name_gaps=_name_gaps,
        switched_daily=("theme",),
    ),
    Inspecting(noun="setting"),
    live_items=lambda _context: [SETTINGS.live_item(*GOES_IN, *facts.BOOKKEEPING)],
    file=files.SETTINGS,
    can_stop_pi=lambda _context, changes: any(change.address[1:2] == ("extensions",) for change in changes),
)
