"""pi's config files in a form that can be pasted into a bug report."""

import os

from reconciler.disk import REAL
from reconciler.documents.parsing import SIZE_LIMIT, decode
from reconciler.documents.values import Json, lookup
from reconciler.engine.store.state import State
from reconciler.pi import files, secret_files
from reconciler.secrets.redactor import MASK, mask_text, mask_value
from reconciler.sections.registry import JSON_FILES
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.wording import did_you_mean


def show(agent_dir: str, name: str | None) -> tuple[list[dict[str, Json]], list[Notice]]:
    """One file, or all that pi has; and an error for each that does not parse.

    Each is masked, and has a JSON `value`, a `text`, or a `reason` why nothing of it is shown.
    """
    merged = State(agent_dir).load_ledger()[0].secrets()
    secret_files.learn_secrets(agent_dir, merged.values())
    usual = [*(f"{agent_dir}/{file}" for file in JSON_FILES), *secret_files.key_files(agent_dir)]
    shown, errors = [], list[Notice]()
    for path in [_named(agent_dir, name)] if name else filter(os.path.exists, usual):
        places = [at.path for at in merged if _is_same(os.path.join(agent_dir, at.file), path)]
        try:
            said = (
                {"reason": "it holds secrets"}
                if secret_files.is_secret_file(agent_dir, path)
                else _masked(path, places)
            )
        except ReconcileError as error:
            errors += error.notices
            said = {"reason": "it does not parse, so its secrets cannot be told from the rest"}
        shown.append({"path": mask_text(path), "hidden": "reason" in said, **said})
    return shown, errors


def _is_same(path: str, other: str) -> bool:
    return os.path.exists(path) and os.path.samefile(path, other)


def _named(agent_dir: str, name: str) -> str:
    path = folders.absolute(name, agent_dir)
    if found := next(filter(os.path.isfile, (path, path + ".json")), None):
        return found
    hint = did_you_mean(name, set(JSON_FILES) - {name}) or "name a file from the agent directory, such as models.json"
    problem = "is not a file" if os.path.exists(path) else "does not exist"
    raise failure("no-file", f"{folders.contract_home(path)} {problem}", hint=hint)


def _masked(path: str, secret_places: list[tuple[str, ...]]) -> dict[str, Json]:
    """JSON is shown as its value: a comment, or a key that a later one overrides, may hold an old secret."""
    if path.lower().endswith(".md"):
        return {"text": mask_text(decode(REAL.read(path, SIZE_LIMIT) or b""))}
    if not path.lower().endswith((".json", ".jsonc")):
        return {"reason": "secrets can be masked only in JSON and Markdown"}
    value = mask_value(files.read_document(*os.path.split(path)).get(()))
    for place in secret_places:
        holder = lookup(value, place[:-1])
        if isinstance(holder, dict) and place[-1] in holder:
            holder[place[-1]] = MASK
    return {"value": value}
