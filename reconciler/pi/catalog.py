"""pi's built-in providers and models, and the rules by which it composes them with models.json."""

import json
import os
from collections.abc import Callable
from datetime import datetime

from reconciler.disk import REAL, Disk
from reconciler.documents.values import Json, as_map
from reconciler.pi import facts, globs

_REASONS_TO_EXIST = ("models", "baseUrl", "headers", "compat", "apiKey", "oauth")
# These ask a server for their models. llama.cpp comes from a built-in extension, and so is in no catalog.
_WITHOUT_CATALOG = frozenset({"radius", "llama.cpp"})


class Catalog:
    def __init__(self, version: str, pi_root: str | None) -> None:
        self.providers = facts.built_in_providers(version) | _WITHOUT_CATALOG
        self._folder = None
        if not pi_root:
            return
        # npm nests pi's dependencies in a global install; bun and yarn put them beside it.
        for holder in ("node_modules/@earendil-works", ".."):
            folder = os.path.join(pi_root, holder, "pi-ai/dist/providers/data")
            names = {entry.name.removesuffix(".json") for entry in REAL.listing(folder)}
            if names:
                self.providers, self._folder = (names - {".manifest"}) | _WITHOUT_CATALOG, folder
                break

    @property
    def is_from_pi(self) -> bool:
        return self._folder is not None

    def models_of(self, provider: str) -> set[str] | None:
        """The ids of a provider's built-in models; None where they cannot be read."""
        if provider not in self.providers:
            return set()
        data = REAL.read(os.path.join(self._folder, f"{provider}.json")) if self._folder else None
        try:
            return {row["id"] for rows in json.loads(data or b"").values() for row in rows.values()}
        except (ValueError, AttributeError, KeyError, TypeError):
            return None

    def downloaded_models_of(self, disk: Disk, provider: str, agent_dir: str) -> set[str]:
        """The ids that pi adds from models-store.json, unless its own catalog is the newer one."""
        if provider not in self.providers:
            return set()
        try:
            stored = json.loads(disk.read(f"{agent_dir}/models-store.json") or b"")[provider]
            manifest = json.loads((self._folder and REAL.read(f"{self._folder}/.manifest.json")) or b"{}")
            built = manifest.get("generatedAt")
            if built and stored["lastModified"] <= datetime.fromisoformat(built).timestamp() * 1000:
                return set()
        except (OSError, ValueError, KeyError, TypeError):
            return set()
        return model_ids(stored)

    def why_dropped(self, name: str, provider: Json) -> str | None:
        """Why pi would drop a provider that passes the schema."""
        if not is_configured(provider):
            return "it needs a baseUrl, apiKey, headers, compat, modelOverrides or models"
        if provider.get("oauth") and not provider.get("baseUrl"):
            return "oauth needs a baseUrl"
        inherited = {"api", "baseUrl"} if name in self.providers else set(provider)
        for row in provider.get("models", []):
            for field in ("api", "baseUrl"):
                if field not in row and field not in inherited:
                    return f"model {row['id']} has no {field}, and neither has the provider"
            for field in ("contextWindow", "maxTokens"):
                if row.get(field, 1) <= 0:
                    return f"model {row['id']} needs a {field} above 0"
            inherited |= {"api", "baseUrl"}  # pi fills these in for later rows from the earlier ones.
        return None


def model_ids(provider: Json) -> set[str]:
    """The ids of a provider's models, in models.json or in a profile, where a row may be just its id."""
    rows = as_map(provider).get("models")
    if not isinstance(rows, list):
        return set()
    ids = [row.get("id") if isinstance(row, dict) else row for row in rows]
    return {each for each in ids if isinstance(each, str)}


def is_configured(provider: Json) -> bool:
    if "authHeader" in provider or provider.get("modelOverrides"):
        return True
    return any(provider.get(field) not in (None, "", []) for field in _REASONS_TO_EXIST)


def pattern_matches(pattern: str, model: str, known_ids: Callable[[], set[str] | None]) -> bool:
    """Whether an `enabledModels` entry takes in `provider/id`.

    A part of an id picks only one model, so it must fit no other.
    """
    base, _, level = pattern.lower().rpartition(":")
    spellings = {pattern.lower(), base if level in facts.THINKING_LEVELS else pattern.lower()}
    names = (model.lower(), model.lower().partition("/")[2])
    if any(spelling == name or globs.minimatch(spelling, name) for spelling in spellings for name in names):
        return True
    part = min(spellings, key=len)
    ids = known_ids() if part and part in names[1] else None
    return ids is not None and {each.lower() for each in ids if part in each.lower()} == {names[1]}
