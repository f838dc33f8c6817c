"""The `models` section: the default model, the thinking level and `enabledModels`."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from reconciler.documents.values import MISSING, Json, as_map, lookup
from reconciler.engine.model.claims import Claim, Mode, Traits
from reconciler.engine.model.ledger import Tenure
from reconciler.pi import catalog, files
from reconciler.pi.discovery import entries_of
from reconciler.pi.release import WITHOUT_CATALOG
from reconciler.profile.layers import Fields, YamlValue
from reconciler.sections.context import Context
from reconciler.sections.evidence import CONFIRMED, FROM_A_SERVER, UNCHECKED, UNCONFIRMED, Answer, Evidence, model_name
from reconciler.sections.json_values import JsonPlace, as_set, value_claims
from reconciler.sections.section import Inspecting, MachineReader, Section, Spelling
from reconciler.system.errors import Address, ReconcileError

SETTING_OF = {"default": files.DEFAULT_MODEL, **files.MODEL_SETTINGS}
PLACES = {key: JsonPlace(("models", key), files.SETTINGS, (setting,)) for key, setting in SETTING_OF.items()}


def claims(context: Context) -> Iterator[Claim]:
    fields = context.profile.merged("models", lambda _path, written: as_set(written))
    for key, field in fields.items():
        yield from value_claims(context, PLACES[key], field)
    enabled = fields["enabled"].inner if "enabled" in fields else {}
    for pattern, at in enabled.items():
        context.check_provider_name(pattern.partition("/")[0], ("models", "enabled", pattern), at)
    if default := context.wanted(PLACES["default"].address):
        yield from _enable_default(context, default, enabled)


def _enable_default(context: Context, default: YamlValue, declared: Fields) -> Iterator[Claim]:
    """pi passes over a default that a non-empty `enabledModels` leaves out."""
    place, entries = PLACES["enabled"], context.ledger.entries
    mode = context.ownership.mode_of(PLACES["default"].address, default.layer.rank)
    applied = entries.get(PLACES["default"].location)
    followed = (default.value, applied.value if applied else MISSING)
    is_users = mode is Mode.DEFAULT and context.settings.get(PLACES["default"].path) not in followed
    # What earlier runs added for a default. It stays as long as the user's own choice does, and then goes.
    added = [entry.address[-1] for entry in entries.values() if entry.traits.implied and entry.tenure is Tenure.CREATED]
    added = [name for name in added if name not in declared]

    def implied(name: str) -> Claim:
        claim = place.below(name).claim(name, default, Traits(implied=True))
        return claim._replace(mode=Mode.DEFAULT) if mode is Mode.DEFAULT else claim

    if is_users and not context.subset.resets(PLACES["default"].address):
        yield from map(implied, added)
        return
    yield from (place.below(name).claim(MISSING, default) for name in added if name != default.value)
    patterns = [name for name, at in declared.items() if context.wants((*place.address, name), at)]
    for pattern in entries_of(context.settings.get(place.path)):
        address, location = place.below(pattern).address, place.below(pattern).location
        # The entry that an earlier run claimed for this default must not count, or we would now give it up.
        is_our_entry = pattern in added or (pattern == default.value and location in entries)
        if not (is_our_entry or context.goes_unless_declared(address, location)):
            patterns.append(pattern)
    if patterns and not any(
        catalog.pattern_matches(each, default.value, partial(_known_ids, context, default.value)) for each in patterns
    ):
        yield implied(default.value)


def _known_ids(context: Context, default: str) -> set[str] | None:
    """All custom models, and the built-in ones of the default's provider; None where those cannot be read."""
    ids = catalog.built_in(context.release, default.partition("/")[0])
    if ids is None:
        return None
    listed = [each.value for section in context.profile.mentions("providers") for each in section.fields().values()]
    with suppress(ReconcileError):
        listed += as_map(context.live.document(files.MODELS).get(("providers",))).values()
    return ids.union(*(catalog.listed(context.release, each) for each in listed))


def capture(reader: MachineReader) -> None:
    settings = reader.keyed_documents[files.SETTINGS]
    for key, setting in SETTING_OF.items():
        if key == "default" and isinstance(settings.get(setting), dict):
            message = "settings.json does not give both defaultProvider and defaultModel as text"
            reader.capture.skip("not-captured", ("models", key), message)
        elif setting in settings:
            reader.values.add(("models", key), settings[setting])


def _confirm(evidence: Evidence, address: Address, claims: list[Claim]) -> Answer:
    wanted, chosen = str(claims[0].value), model_name(evidence.answers.state.get("model") or {})
    if wanted.partition("/")[0] in WITHOUT_CATALOG and wanted not in evidence.models:
        return FROM_A_SERVER
    if address[1] == "enabled":
        said = evidence.complaints_about(f'pattern "{wanted}"')
        if said and evidence.is_project:
            return UNCHECKED, "it matches no built-in model, so it must come from each person's own setup"
        return (UNCONFIRMED, said) if said else (CONFIRMED, "")
    if address[1] == "thinking":
        return _confirm_thinking(evidence, chosen, wanted)
    if chosen == wanted:
        return CONFIRMED, wanted
    if evidence.is_project and wanted not in evidence.models:
        return UNCHECKED, "it is no built-in model, so it must come from each person's own setup"
    reason = evidence.offers(*wanted.split("/", 1))[1] or "enabledModels leaves it out"
    return UNCONFIRMED, f"pi starts with {chosen if chosen in evidence.models else 'no model'}, not {wanted}: {reason}"


def _confirm_thinking(evidence: Evidence, model: str, wanted: str) -> Answer:
    state, settings = evidence.answers.state, evidence.settings.keyed
    level = state.get("thinkingLevel")
    if model != settings.get(files.DEFAULT_MODEL):
        return UNCHECKED, "it depends on the default model"
    if level == wanted:
        return CONFIRMED, wanted
    if level and as_map(settings.get("modelThinkingLevels")).get(model) == level:
        return UNCHECKED, f"modelThinkingLevels sets {level} for {model}"
    reason = "has no such level" if state["model"].get("reasoning") else "lacks `reasoning: true`"
    return UNCONFIRMED, f"pi starts at {level}, not {wanted}: {model} {reason}"


def _needs(context: Context, address: Address, value: Json) -> Address | None:
    """A model that only this machine's models.json has."""
    if context.project or address[1] == "thinking" or not isinstance(value, str):
        return None
    provider, _, model = value.partition("/")
    rows = ("providers", provider, "models")
    own = as_map(lookup(context.live.document(files.MODELS).keyed, rows))
    if model in own:
        return (*rows, model)
    return rows[:2] if own and "*" in model else None


SECTION = Section(
    "models",
    claims,
    Spelling(
        capture,
        is_list=lambda address: address[1:] == ("enabled",),
        needs=_needs,
        switched_daily=("default", "thinking"),
        summary=lambda _things: "your choice of models",
    ),
    Inspecting(thing_of=lambda address: None if address == ("models", "enabled") else address, confirm=_confirm),
    live_items=lambda _context: [place.live_item() for place in PLACES.values()],
    needs_restart=True,
)
