"""pi's built-in providers and models, and the rules by which it composes them with models.json."""

import json
from collections.abc import Callable
from datetime import datetime

from reconciler.disk import Disk
from reconciler.documents.values import Json, as_list, as_map
from reconciler.pi import facts, filters, schemas
from reconciler.pi.files import CHAT, type_overridden_by
from reconciler.pi.release import Release

_ENDPOINT = frozenset({"api", "baseUrl"})


def built_in(release: Release, provider: str, kind: str = CHAT) -> set[str] | None:
    """The ids of a provider's built-in models of one type; None where they cannot be read."""
    if provider not in release.providers:
        return set()
    try:
        by_api = release.catalog_file(provider).values()
        return {row["id"] for rows in by_api for row in rows.values() if row.get("type", CHAT) == kind}
    except (AttributeError, KeyError, TypeError):
        return None


def downloaded(release: Release, disk: Disk, agent_dir: str, provider: str, kind: str = CHAT) -> set[str]:
    """The ids that pi adds from models-store.json, unless its own catalog is the newer one."""
    if provider not in release.providers:
        return set()
    try:
        stored = json.loads(disk.read(f"{agent_dir}/models-store.json") or b"")[provider]
        built = as_map(release.catalog_file(".manifest")).get("generatedAt")
        if built and stored["lastModified"] <= datetime.fromisoformat(built).timestamp() * 1000:
            return set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    return listed(release, stored, kind)


def listed(release: Release, provider: Json, kind: str = CHAT) -> set[str]:
    """The ids of a provider's models of one type, in models.json or in a profile, where a row may be just its id."""
    rows = as_list(as_map(provider).get("models"))
    ids = [row.get("id") if isinstance(row, dict) else row for row in rows if type_of(release, row) == kind]
    return {each for each in ids if isinstance(each, str)}


def type_of(release: Release, row: Json) -> str:
    """A release that has no types takes every row for a chat model."""
    return str(as_map(row).get("type", CHAT)) if len(release.row_fields) > 1 else CHAT


def faults(release: Release, document: Json) -> list[schemas.Fault]:
    """Why pi would ignore all of models.json."""
    found = schemas.faults(release.schema("models"), document)
    # A release that we can only guess at may have a new type of model.
    return [fault for fault in found if not (release.is_guessed and fault[0][2::2] == ["models", "type"])]


def why_dropped(release: Release, name: str, provider: Json) -> str | None:
    """Why pi would drop a provider that passes the schema."""
    if not is_configured(release, provider):
        return f"it needs one of {', '.join(release.provider_needs)}"
    if provider.get("oauth") and not provider.get("baseUrl"):
        return "oauth needs a baseUrl"
    earlier: dict[str, set[str] | None] = {}  # The models of each type that a row may take its endpoint from.
    for row in provider.get("models", []):
        kind, model = type_of(release, row), row["id"]
        if kind not in release.row_fields:
            continue
        if kind not in earlier:
            is_replaced = provider.get("oauth", name) != name  # A gateway takes the built-in provider's place.
            earlier[kind] = set() if is_replaced else built_in(release, name, kind)
        others = earlier[kind]
        # A chat model takes them from any other, and another type only from the model that it replaces.
        inherits = others is None or (bool(others) if kind == CHAT else model in others)
        given = {key: provider[key] for key in _ENDPOINT & provider.keys() if kind == CHAT or key != "api"} | row
        if not inherits and (lacking := min(_ENDPOINT - given.keys(), default="")):
            is_own = kind != CHAT and lacking == "api"
            reason = "the provider's is for chat models" if is_own else "neither has the provider"
            return f"model {model} has no {lacking}, and {reason}"
        for other, apis in release.apis.items():
            if other != kind and given.get("api") in apis:
                return f"model {model} has the type {kind}, and {given['api']} is an api for the type {other}"
        for field in ("contextWindow", "maxTokens") if kind == CHAT else ():
            if row.get(field, 1) <= 0:
                return f"model {model} needs a {field} above 0"
        if others is not None:
            others.add(model)
    return None


def is_configured(release: Release, provider: Json) -> bool:
    if release.is_guessed and provider.keys() - release.provider_fields.keys():
        return True
    given = (key for key in release.provider_needs if provider.get(key) not in (None, "", []))
    return any(provider[key] or not type_overridden_by(key) for key in given)


def pattern_matches(pattern: str, model: str, known_ids: Callable[[], set[str] | None]) -> bool:
    """Whether an `enabledModels` entry takes in `provider/id`.

    A part of an id picks only one model, so it must fit no other.
    """
    base, _, level = pattern.lower().rpartition(":")
    spellings = {pattern.lower(), base if level in facts.THINKING_LEVELS else pattern.lower()}
    names = (model.lower(), model.lower().partition("/")[2])
    if any(spelling == name or filters.minimatch(spelling, name) for spelling in spellings for name in names):
        return True
    part = min(spellings, key=len)
    ids = known_ids() if part and part in names[1] else None
    return ids is not None and {each.lower() for each in ids if part in each.lower()} == {names[1]}
