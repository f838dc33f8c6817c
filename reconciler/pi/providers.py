"""The providers in models.json and the logins in auth.json, by name only, without any URL or key."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reconciler.documents.values import as_map
from reconciler.pi import files
from reconciler.pi.catalog import model_ids
from reconciler.pi.precedence import Item
from reconciler.system.wording import counted

if TYPE_CHECKING:
    from reconciler.pi.setup import Setup

_LOGIN_TYPES = {"api_key": "API key", "oauth": "OAuth"}


def configured(setup: Setup) -> list[Item]:
    found = []
    for name, provider in as_map(setup.read(setup.user.path, files.MODELS).get("providers")).items():
        count = len(model_ids(provider))
        detail = counted(count, "model") if count else ""
        found.append(Item(name, f"{setup.user.path}/{files.MODELS}", setup.user.name, detail=detail))
    return found


def logins(setup: Setup) -> list[Item]:
    path, origin = f"{setup.user.path}/{files.AUTH}", setup.user.name
    types = {name: str(as_map(login).get("type")) for name, login in setup.read(setup.user.path, files.AUTH).items()}
    return [Item(name, path, origin, detail=_LOGIN_TYPES.get(type_, "")) for name, type_ in types.items()]
