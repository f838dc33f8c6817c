"""Where this machine keeps secrets, so that a view can hide those files and mask their content anywhere else."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from reconciler.disk import REAL
from reconciler.documents.values import Json, Path
from reconciler.pi import files
from reconciler.pi.interpolation import key_file_of, resolved_values, variables_in
from reconciler.secrets import names, redactor
from reconciler.system import folders
from reconciler.system.errors import ReconcileError
from reconciler.system.state_folders import state_folder_of

_KEY_LIMIT = 1 << 20


def readable(agent_dir: str, file: str) -> Json:
    """A document's value; an empty one where it cannot be read."""
    try:
        return files.read_document(agent_dir, file).get(())
    except (ReconcileError, OSError):
        return {}


def key_folder(state_dir: str) -> str:
    return os.path.join(state_dir, "keys")


def key_files(agent_dir: str) -> list[str]:
    """The key files that pi is told to read, whether or not they exist, and any others that we wrote."""
    texts = (text for file in folders.KEY_HOLDERS for _, text in resolved_values(readable(agent_dir, file)))
    ours = [entry.path for entry in REAL.listing(key_folder(state_folder_of(agent_dir)))]
    return list(dict.fromkeys([*filter(None, map(key_file_of, texts)), *ours]))


def is_secret_file(agent_dir: str, path: str) -> bool:
    """Whether this is a known secret file, through any link, or is named like one, as `auth.json.bak` is."""
    known = [*key_files(agent_dir), *(f"{agent_dir}/{file}" for file in files.CREDENTIAL_FILES)]
    spellings = (path, os.path.realpath(path))
    return (
        any(os.path.exists(file) and os.path.samefile(path, file) for file in known)
        or folders.is_within(spellings[1], os.path.realpath(folders.state_dir()))
        or any(names.is_secret_file(each) or re.search(r"(?i)(\b|_)o?auth(\b|_)[^/]*$", each) for each in spellings)
    )


def learn_secrets(agent_dir: str, merged: Iterable[str]) -> None:
    """Tell the redactor of every secret in pi's files, and of those that were `merged` into other files."""
    for file in (*files.CONFIG_FILES, *files.CREDENTIAL_FILES):
        document = readable(agent_dir, file)
        redactor.learn(document)
        for path, value in variables_used_in(document):
            redactor.learn(value, path)
    for login in readable(agent_dir, files.AUTH).values():
        if isinstance(login, dict):
            redactor.learn_secret(str(login.get("access", "")), str(login.get("refresh", "")))
    redactor.learn_secret(*map(key_in, key_files(agent_dir)), *merged)


def key_in(key_file: str) -> str:
    """The content of a key file, which is empty if it cannot be read."""
    with suppress(OSError):
        return (REAL.read(key_file, _KEY_LIMIT) or b"").decode(errors="replace").strip()
    return ""


def variables_used_in(document: Json) -> Iterator[tuple[Path, str]]:
    """The value of each variable that pi would put in. Its own name or the field's may show that it is a secret."""
    for path, text in resolved_values(document):
        for name in variables_in(text):
            yield (name,), os.environ.get(name, "")
            yield path[-1:], os.environ.get(name, "")
