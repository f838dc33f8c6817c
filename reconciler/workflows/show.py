"""pi's config files in a form that can be pasted into a bug report."""

import os
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.documents.parsing import SIZE_LIMIT, decode
from reconciler.documents.values import MISSING, Json, lookup
from reconciler.engine.store.state import State
from reconciler.pi import files, secret_files
from reconciler.secrets.redactor import MASK, mask_text, mask_value
from reconciler.sections.registry import SECTION_OF_FILE
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.wording import did_you_mean

_USUAL = tuple(dict.fromkeys([*files.CONFIG_FILES, *SECTION_OF_FILE, *files.CREDENTIAL_FILES]))


class Shown(NamedTuple):
    """One file, masked. It has a JSON value, or text, or a reason why nothing of it is shown."""

    path: str
    value: Json = MISSING
    text: str | None = None
    hidden: str = ""


def show(agent_dir: str, name: str | None) -> tuple[list[Shown], list[Notice]]:
    """One file, or all that pi has; and an error for each that does not parse."""
    merged = State(agent_dir).load_ledger()[0].secrets()
    secret_files.learn_secrets(agent_dir, merged.values())
    usual = [*(f"{agent_dir}/{file}" for file in _USUAL), *secret_files.key_files(agent_dir)]
    shown: list[Shown] = []
    errors: list[Notice] = []
    paths = [_named(agent_dir, name)] if name else list(filter(os.path.exists, usual))
    for path in paths:
        try:
            if secret_files.is_secret_file(agent_dir, path):
                shown.append(Shown(path, hidden="it holds secrets"))
            else:
                shown.append(
                    _masked(path, [at.path for at in merged if _is_same(os.path.join(agent_dir, at.file), path)])
                )
        except ReconcileError as error:
            errors += error.notices
            shown.append(Shown(path, hidden="it does not parse, so its secrets cannot be told from the rest"))
    return shown, errors


def _named(agent_dir: str, name: str) -> str:
    path = folders.absolute(name, agent_dir)
    if found := next(filter(os.path.isfile, (path, path + ".json")), None):
        return found
    hint = did_you_mean(name, set(_USUAL) - {name}) or "name a file from the agent directory, such as models.json"
    problem = "is not a file" if os.path.exists(path) else "does not exist"
    raise failure("no-file", f"{folders.contract_home(path)} {problem}", hint=hint)


def _is_same(path: str, other: str) -> bool:
    return os.path.exists(path) and os.path.samefile(path, other)


def _masked(path: str, secret_places: list[tuple[str, ...]]) -> Shown:
    """JSON is shown as its value: a comment, or a key that a later one overrides, may hold an old secret."""
    if path.lower().endswith(".md"):
        return Shown(path, text=mask_text(decode(REAL.read(path, SIZE_LIMIT) or b"")))
    if not path.lower().endswith((".json", ".jsonc")):
        return Shown(path, hidden="secrets can be masked only in JSON and Markdown")
    value = mask_value(files.read_document(*os.path.split(path)).get(()))
    for place in secret_places:
        holder = lookup(value, place[:-1])
        if isinstance(holder, dict) and place[-1] in holder:
            holder[place[-1]] = MASK
    return Shown(path, value)
