"""The `settings` section: the keys of settings.json that no other section has."""

from collections.abc import Iterator

from reconciler.capture.copies import MachineReader
from reconciler.documents.values import MISSING, Json, Members, Path, lookup, same
from reconciler.engine.model.claims import Claim, Mode
from reconciler.pi import discovery, facts, files, migrations
from reconciler.pi.discovery import entries_of
from reconciler.pi.filters import includes_among, is_glob
from reconciler.pi.project import AGENT_ONLY_SETTINGS
from reconciler.profile.layers import Merged, YamlValue, merge, written_at
from reconciler.sections.context import Context
from reconciler.sections.json_values import (
    JsonPlace,
    as_set,
    check_provider_name,
    in_live_spelling,
    inner_fields,
    plain_leaf,
    value_claims,
    with_tilde,
)
from reconciler.sections.project import SKIPPED, for_every_clone
from reconciler.sections.section import Inspecting, Section, Spelling
from reconciler.system import folders
from reconciler.system.errors import Address, Notice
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


def resource_sets(path: Path, written: YamlValue) -> dict[str, YamlValue] | None:
    return as_set(written) if len(path) == 1 and path[0] in files.RESOURCE_ARRAYS else None


def claims(context: Context) -> Iterator[Claim]:
    fields = _migrated(context, context.profile.merged("settings", resource_sets))
    known = context.release.schema("settings")["properties"] if fields else {}
    as_read = migrations.settings(context.settings.keyed, context.release) if fields else {}
    for key, field in fields.items():
        place, written = SETTINGS.below(key), written_at(field)
        if key in GOES_IN:
            hint = f"use `{GOES_IN[key]}`"
            context.error("has-section", "this has a section of its own", place.address, written, hint)
        elif key in facts.BOOKKEEPING:
            message = "pi writes this itself, so it would always drift"
            context.error("bookkeeping", message, place.address, written, "remove it")
        elif context.project and key in AGENT_ONLY_SETTINGS:
            context.skip(SKIPPED, _AGENT_ONLY, place.address, written)
        elif key in files.RESOURCE_ARRAYS and isinstance(written.value, dict):
            context.error("invalid-setting", "expected a list, and found a map", place.address, written)
        else:
            if key not in known:
                hint = f"it goes in the section `{_MISPLACED[key]}`" if key in _MISPLACED else did_you_mean(key, known)
                hint = hint or "if an extension reads it, put its address in `allow`"
                context.warn(
                    "unknown-setting", f"pi {context.version} has no such setting", place.address, written, hint
                )
            elif isinstance(field, Merged) and key == "modelThinkingLevels":
                for model, at in field.fields.items():
                    check_provider_name(context, model.partition("/")[0], place.below(model).address, written_at(at))
            elif isinstance(field, Merged) and (inner := known[key].get("properties")):
                _check_inner_names(context, place, field, inner)
            claims = list(value_claims(context, place, field, _path_leaf if key in files.HOME_SETTINGS else plain_leaf))
            yield from unless_met_in_old_spelling(context, claims, as_read, together=key == "skills")


def _path_leaf(context: Context, place: JsonPlace, written: YamlValue) -> Iterator[Claim]:
    if context.project and len(place.path) == 2 and isinstance(written.value, str):
        # The file is committed, so a relative entry takes the place of an absolute one.
        array, entry = SETTINGS.below(place.path[0]), for_every_clone(context.live, written.value)
        for other in entries_of(context.settings.get(array.path)):
            if other != entry and for_every_clone(context.live, other) == entry:
                yield array.below(other).claim(MISSING, written)._replace(mode=Mode.ABSENT)
        place, written = array.below(entry), written.standing_for(entry)
    if len(place.path) == 2 and context.settings.get(place.path) is MISSING:  # An item of a set is its own key.
        spelt_out = place._replace(path=(place.path[0], folders.expand_home(place.path[1])))
        if context.settings.get(spelt_out.path) is not MISSING:
            place = spelt_out
    yield from plain_leaf(context, place, in_live_spelling(context, place, written))


def warn_of_dead_paths(context: Context) -> None:
    """pi passes over a path that does not exist, in silence. Call this once every section has named its targets."""
    fields = context.profile.merged("settings", resource_sets)
    for key in files.RESOURCE_ARRAYS:
        items = inner_fields(fields.get(key))
        for entry in includes_among(entries_of(list(items))):
            path = context.resolve(entry.strip())
            if not is_glob(entry) and not context.is_coming(path) and not context.live.disk.exists(path):
                message = "does not exist on this machine, so pi loads nothing from it"
                hint = "bring it with `files`, or put the entry in an overlay for the machines that have it"
                context.warn("dead-path", message, ("settings", key, entry), written_at(items[entry]), hint)


def resource_array(context: Context, kind: str) -> list[str]:
    """A settings array such as `skills`: what is live, and what the profile adds."""
    declared = inner_fields(context.profile.merged("settings", resource_sets).get(kind))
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
        is_only_old = (
            is_met and lookup(context.live.document(claim.location.file).keyed, claim.location.path) is MISSING
        )
        may_stay = is_only_old and (all(met) or not together) and claim.location not in context.ledger.entries
        if may_stay and context.ownership.mode_of(claim.address, claim.layer) is not Mode.EXACT:
            claim = claim._replace(value=MISSING)
        yield claim


def _check_inner_names(context: Context, place: JsonPlace, field: Merged, known: dict[str, Json]) -> None:
    for key, inner in field.fields.items():
        if key not in known and (hint := did_you_mean(key, known)):
            context.warn("unknown-setting", "pi has no such setting", place.below(key).address, written_at(inner), hint)


def _migrated(context: Context, fields: dict[str, Merged | YamlValue]) -> dict[str, Merged | YamlValue]:
    """Rename old keys as pi does when it saves. Otherwise each save by pi would be drift."""
    fields = dict(fields)
    for old in context.release.old_settings if fields else ():
        holder = inner_fields(fields.get(old[0])) if old[1:] else fields
        if old[-1] not in holder or (written := written_at(holder[old[-1]])).is_reference:
            continue
        given = written.value
        if old == ("websockets",):  # Profiles have always been free to write this switch as a word or a number.
            given = bool(given) and str(given).lower() not in ("no", "off", "false")
        new = migrations.as_read(old, given, context.release)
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


def _put_unless_declared(fields: dict[str, Merged | YamlValue], path: Path, field: Merged | YamlValue) -> None:
    for key in path[:-1]:
        parent = fields.setdefault(key, Merged(written_at(field).standing_for({}), {}))
        if not isinstance(parent, Merged):
            return
        fields = parent.fields
    fields.setdefault(path[-1], field)


def capture(reader: MachineReader) -> None:
    settings = migrations.settings(reader.keyed_documents[files.SETTINGS], reader.release)
    if "apiKeys" in settings:
        hint = "declare each as a provider's `apiKey: {fromEnv: NAME}`"
        reader.capture.skip("secret", ("settings", "apiKeys"), "these are keys, which pi moves into auth.json", hint)
    for key, value in settings.items():
        if reader.capture.is_project and key in AGENT_ONLY_SETTINGS:
            reader.capture.warnings.append(Notice(SKIPPED, _AGENT_ONLY, ("settings", key)))
        elif key not in GOES_IN and key not in facts.BOOKKEEPING:
            if reader.capture.is_project and key in files.RESOURCE_ARRAYS and isinstance(value, Members):
                spelt = {name: for_every_clone(reader.live, name) for name in value}
                value = Members({new: value[old] if new == old else new for old, new in spelt.items()})
            reader.values.add(("settings", key), with_tilde(value) if key in files.HOME_SETTINGS else value)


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
        switched_daily=("theme",),
    ),
    Inspecting(noun="setting"),
    live_items=lambda _context: [SETTINGS.live_item(*GOES_IN, *facts.BOOKKEEPING)],
    file=files.SETTINGS,
    can_stop_pi=lambda _context, changes: any(change.address[1:2] == ("extensions",) for change in changes),
)
