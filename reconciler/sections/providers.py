"""The `providers` section: models.json, with models merged by type and id beside the user's own."""

from collections.abc import Iterator

from reconciler.capture.tree import SecretPlaces
from reconciler.documents.document import Document
from reconciler.documents.values import Json, Path, as_map
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.location import Location
from reconciler.pi import catalog, files, schemas
from reconciler.pi.release import Release
from reconciler.pi.setup import Setup
from reconciler.profile.layers import Fields, YamlValue
from reconciler.sections import descriptions, discovered
from reconciler.sections.context import Context
from reconciler.sections.evidence import FAULT, UNCHECKED, UNCONFIRMED, Answer, Evidence, Finding
from reconciler.sections.json_values import CONTAINER, GUARDED, JsonPlace, plain_leaf, value_claims
from reconciler.sections.secret_references import command_leaf
from reconciler.sections.section import Inspecting, MachineReader, Section, Spelling
from reconciler.system.errors import Address
from reconciler.system.wording import did_you_mean

ROOT = JsonPlace(("providers",), files.MODELS, ("providers",))
API_ALIASES = {"anthropic": "anthropic-messages", "openai-chat": "openai-completions"}
_NEWER_PI = "it needs a newer pi"


def claims(context: Context) -> Iterator[Claim]:
    def rows_by_name(path: Path, written: YamlValue) -> Fields | None:
        if path[1:] != ("models",):
            return None
        rows: Fields = {}
        for row in written.each():
            name = str(files.row_name(row.value))
            if name in rows:
                message = f"this model is listed twice, first on line {rows[name].origin.line}"
                context.error("duplicate", message, (*ROOT.address, *path, name), row)
            rows[name] = row if isinstance(row.value, dict) else row.standing_for({})
        return rows

    listings = discovered.listings(context)
    for name, provider in context.profile.merged("providers", rows_by_name).items():
        place = ROOT.below(name).as_unit()
        context.check_provider_name(name, place.address, provider)
        if provider.merged is None:
            context.refuse_reference(place.address, provider)
        fields = {key: field for key, field in provider.inner.items() if key != "discover"}
        _check_fields(context, place, fields)
        rows = provider.inside("models")
        if rows or name in listings:
            fields.pop("models", None)
        if fields or "models" not in provider.inner:
            yield from value_claims(context, place, provider._replace(merged=fields), _leaf)
        declared: list[Claim] = []
        for model, row in rows.items():
            declared += _row_claims(context, place.below("models", model).as_unit(), row)
        yield from declared
        if name in listings:
            yield from discovered.claims(context, *listings[name], place.below("models"), declared)


def _check_fields(context: Context, place: JsonPlace, fields: Fields) -> None:
    known = context.release.provider_fields
    of_types = {key: field for key, field in fields.items() if files.type_overridden_by(key)}
    context.check_names(
        place.address, {key: fields[key] for key in fields if key not in of_types}, [*known, "discover"]
    )
    for key, overrides in of_types.items():
        if key in known:
            names = schemas.inner(schemas.inner(known[key])["*"])
            for model, override in overrides.inner.items():
                context.check_names(place.below(key, model).address, override.inner, names)
        elif not context.release.is_guessed:
            message = f"pi {context.version} ignores this field"
            context.warn("unknown-field", message, place.below(key).address, overrides, _NEWER_PI)


def _row_claims(context: Context, place: JsonPlace, row: YamlValue) -> Iterator[Claim]:
    identity, release = files.row_identity(place.path[-1]), context.release
    yield place.claim(identity, row, CONTAINER)
    if row.merged is None:
        context.refuse_reference(place.address, row)
    fields = row.inner
    kind = catalog.type_of(release, identity)
    if kind != identity.get("type", kind):
        message = f"pi {context.version} has no types of model, and takes this for a chat model"
        context.warn("unknown-field", message, place.address, row, _NEWER_PI)
    context.check_names(place.address, fields, release.row_fields.get(kind, ()))
    for key, field in fields.items():
        if key not in identity:
            yield from value_claims(context, place.below(key), field, _leaf)


def _leaf(context: Context, place: JsonPlace, written: YamlValue) -> Iterator[Claim]:
    key, is_own_field = place.path[-1], len(place.address) - 1 in place.units
    if (key == "apiKey" and is_own_field) or place.path[-2] == "headers":
        yield from command_leaf(context, place, written)
    elif key == "api" and is_own_field and isinstance(written.value, str):
        api = API_ALIASES.get(written.value, written.value)
        known = [name for names in context.release.apis.values() for name in names]
        if api not in known:
            hint = did_you_mean(api, [*known, *API_ALIASES]) or "it works only if an extension adds it"
            context.warn("unknown-api", f"pi {context.version} has no api `{api}`", place.address, written, hint)
        yield place.claim(api, written)
    elif key == "baseUrl" and is_own_field and isinstance(written.value, str):
        if "$" in written.value:
            context.warn("not-interpolated", "pi does not expand variables in a baseUrl", place.address, written)
        yield place.claim(written.value, written, when=GUARDED)
    else:
        yield from plain_leaf(context, place, written)


def capture(reader: MachineReader) -> None:
    places = SecretPlaces(lambda at: at[2:] == ("apiKey",) or at[-2] == "headers", "`apiKey` or `headers`")
    for name, provider in as_map(reader.keyed_documents[files.MODELS].get("providers")).items():
        reader.values.add(("providers", name), provider, places)


def _stands_alone(location: Location, remainder: Json) -> bool:
    return len(location.path) == 2 and catalog.is_configured(Release(), remainder) and not remainder.get("models")


def _diagnose(setup: Setup, document: Document) -> Iterator[Finding]:
    value = document.get(())
    faults = catalog.faults(setup.release, value)
    for fault in map(schemas.fault_text, faults):
        yield Finding(files.MODELS, FAULT, f"{fault}, so pi ignores the whole file", "correct that value")
    if not faults:
        for name, provider in value["providers"].items():
            if reason := catalog.why_dropped(setup.release, name, provider):
                message = f"pi drops the provider {name}: {reason}"
                yield Finding(files.MODELS, FAULT, message, "complete it, or remove it")


def _confirm(evidence: Evidence, address: Address, _claims: list[Claim]) -> Answer:
    name = address[1]
    if not address[2:]:
        return evidence.offers(name, None)
    kind = files.type_overridden_by(address[2])
    model = {"id": address[3], "type": kind} if kind else files.row_identity(address[3])
    if model.get("type", files.CHAT) == files.CHAT:
        return evidence.offers(name, model["id"])
    said = evidence.complaints_about(f'"{name}"', files.MODELS)
    return (UNCONFIRMED, said) if said else (UNCHECKED, "pi takes the provider, but lists only chat models")


def _spell_row(name: str, row: Json) -> Json:
    whole = files.row_identity(name) | row
    return whole if len(whole) > 1 else whole["id"]


SECTION = Section(
    "providers",
    claims,
    Spelling(
        capture,
        spell_item=_spell_row,
        comment="models.json. Models that you add there by hand stay.",
        name_of_item=lambda _context, _folder, row: files.row_name(row),
        is_list=lambda address: address[2:] == ("models",),
    ),
    Inspecting(
        noun="provider",
        thing_of=lambda at: at[:4] if files.is_in_a_model(at) else at[:2],
        describe=descriptions.provider_or_model,
        confirm=_confirm,
        inventory=Setup.providers,
        diagnose=_diagnose,
    ),
    live_items=lambda _context: [ROOT.live_item()],
    file=files.MODELS,
    why_not_in_project="pi reads providers only from the agent directory",
    needs_restart=True,
    stands_alone=_stands_alone,
)
