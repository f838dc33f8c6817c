"""The `providers` section: models.json, with models merged by id beside the user's own."""

from collections.abc import Iterator

from reconciler.capture.copies import MachineReader
from reconciler.capture.json_values import SecretPlaces
from reconciler.documents.document import Document
from reconciler.documents.values import Json, Path, as_map
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.location import Location
from reconciler.pi import facts, files, schemas
from reconciler.pi.catalog import Catalog, is_configured
from reconciler.pi.providers import configured
from reconciler.pi.setup import Setup
from reconciler.profile.layers import Merged, YamlValue, written_at
from reconciler.sections import descriptions
from reconciler.sections.context import Context
from reconciler.sections.findings import FAULT, Finding
from reconciler.sections.json_values import (
    CONTAINER,
    GUARDED,
    JsonPlace,
    check_names,
    check_provider_name,
    inner_fields,
    plain_leaf,
    refuse_reference,
    value_claims,
)
from reconciler.sections.secret_references import command_leaf
from reconciler.sections.section import Section
from reconciler.system.wording import did_you_mean

ROOT = JsonPlace(("providers",), files.MODELS, ("providers",))
API_ALIASES = {"anthropic": "anthropic-messages", "openai-chat": "openai-completions"}
_PROVIDER_FIELDS, _MODEL_FIELDS = schemas.provider_and_model_fields()


def claims(context: Context) -> Iterator[Claim]:
    def rows_by_id(path: Path, written: YamlValue) -> dict[str, YamlValue] | None:
        if path[1:] != ("models",):
            return None
        rows: dict[str, YamlValue] = {}
        for row in written.each():
            name = row.value if isinstance(row.value, str) else row.value["id"]
            if name in rows:
                message = f"this model is listed twice, first on line {rows[name].origin.line}"
                context.error("duplicate", message, (*ROOT.address, *path, name), row)
            rows[name] = row if isinstance(row.value, dict) else row.standing_for({})
        return rows

    for name, provider in context.profile.merged("providers", rows_by_id).items():
        place = ROOT.below(name).as_unit()
        check_provider_name(context, name, place.address, written_at(provider))
        if isinstance(provider, YamlValue):
            refuse_reference(context, place.address, provider)
        fields = dict(inner_fields(provider))
        check_names(context, place, fields, _PROVIDER_FIELDS)
        for model, override in inner_fields(fields.get("modelOverrides")).items():
            check_names(context, place.below("modelOverrides", model), inner_fields(override), _MODEL_FIELDS)
        rows = fields.get("models")
        if inner_fields(rows):
            del fields["models"]
        if fields or rows is None:
            yield from value_claims(context, place, Merged(written_at(provider), fields), _leaf)
        for model, row in inner_fields(rows).items():
            yield from _row_claims(context, place.below("models", model).as_unit(), row)


def _row_claims(context: Context, place: JsonPlace, row: Merged | YamlValue) -> Iterator[Claim]:
    yield place.claim({"id": place.path[-1]}, written_at(row), CONTAINER)
    if isinstance(row, YamlValue):
        refuse_reference(context, place.address, row)
    fields = inner_fields(row)
    check_names(context, place, fields, _MODEL_FIELDS)
    for key, field in fields.items():
        if key != "id":
            yield from value_claims(context, place.below(key), field, _leaf)


def _leaf(context: Context, place: JsonPlace, written: YamlValue) -> Iterator[Claim]:
    key, is_own_field = place.path[-1], len(place.address) - 1 in place.units
    if (key == "apiKey" and is_own_field) or place.path[-2] == "headers":
        yield from command_leaf(context, place, written)
    elif key == "api" and is_own_field and isinstance(written.value, str):
        api, known = API_ALIASES.get(written.value, written.value), facts.apis(context.version)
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
    return len(location.path) == 2 and is_configured(remainder) and not remainder.get("models")


def _diagnose(setup: Setup, document: Document) -> Iterator[Finding]:
    value, catalog = document.get(()), Catalog(setup.version, setup.pi_root)
    faults = list(schemas.faults(schemas.schema_for("models", setup.version, setup.pi_root), value))
    for fault in map(schemas.fault_text, faults):
        yield Finding(files.MODELS, FAULT, f"{fault}, so pi ignores the whole file", "correct that value")
    if not faults:
        for name, provider in value["providers"].items():
            if reason := catalog.why_dropped(name, provider):
                yield Finding(
                    files.MODELS, FAULT, f"pi drops the provider {name}: {reason}", "complete it, or remove it"
                )


SECTION = Section(
    "providers",
    claims,
    capture,
    lambda _context: [ROOT.live_item()],
    file=files.MODELS,
    why_not_in_project="pi reads providers only from the agent directory",
    needs_restart=True,
    stands_alone=_stands_alone,
    spell_item=lambda name, row: {"id": name} | row if row else name,
    comment="models.json. Models that you add there by hand stay.",
    confirm=lambda evidence, address, _claims: evidence.offers(address[1], address[3] if address[2:] else None),
    thing_of=lambda at: at[:4] if at[3:] and at[2] in ("models", "modelOverrides") else at[:2],
    describe=descriptions.provider_or_model,
    noun="provider",
    inventory=configured,
    diagnose=_diagnose,
)
