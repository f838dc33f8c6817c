"""Where this machine keeps secrets, so that a view can hide those files and mask their content anywhere else."""

from __future__ import annotations

import os
from contextlib import suppress

from reconciler import disk, folders
from reconciler.documents.values import Json
from reconciler.engine.model.claims import Kind
from reconciler.engine.model.ledger import Ledger
from reconciler.errors import ReconcileError
from reconciler.pi import files
from reconciler.pi.interpolation import key_file_of, resolved_values, variables_in
from reconciler.secrets import redactor
from reconciler.sections.secret_references import key_folder

KEY_HOLDERS = (files.MODELS, files.MCP, files.AUTH)
_KEY_LIMIT = 1 << 20


def readable(agent_dir: str, file: str) -> Json:
    """A document's value; an empty one where it cannot be read."""
    try:
        return files.read_document(agent_dir, file).get(())
    except (ReconcileError, OSError):
        return {}


def key_files(agent_dir: str) -> list[str]:
    """Those that pi is told to read, present or not, and any other that we wrote."""
    texts = (text for file in KEY_HOLDERS for _, text in resolved_values(readable(agent_dir, file)))
    ours = [entry.path for entry in disk.listing(key_folder(folders.agent_state_dir(agent_dir)))]
    return list(dict.fromkeys([*filter(None, map(key_file_of, texts)), *ours]))


def merged_secrets(agent_dir: str, ledger: Ledger) -> list[tuple[str, tuple[str, ...], Json]]:
    """The file, place and value of each secret that `files.merge` wrote."""
    return [
        (os.path.join(agent_dir, location.file), location.path, entry.value)
        for location, entry in ledger.entries.items()
        if location.kind is Kind.VALUE and "secret" in entry.flags
    ]


def learn_secrets(agent_dir: str, ledger: Ledger) -> None:
    for file in (*files.CONFIG_FILES, *files.CREDENTIAL_FILES):
        document = readable(agent_dir, file)
        redactor.learn(document)
        for path, text in resolved_values(document):
            for name in variables_in(text):
                redactor.learn({name: os.environ.get(name, "")})
                redactor.learn({path[-1]: os.environ.get(name, "")})
    for login in readable(agent_dir, files.AUTH).values():
        for field in ("access", "refresh") if isinstance(login, dict) else ():
            redactor.learn_secret(str(login.get(field, "")))
    for key_file in key_files(agent_dir):
        with suppress(OSError):
            redactor.learn_secret((disk.read(key_file, _KEY_LIMIT) or b"").decode(errors="replace").strip())
    for _, _, value in merged_secrets(agent_dir, ledger):
        redactor.learn_secret(str(value))
