"""What a profile asks for that Windows cannot do, by Microsoft's "Naming Files, Paths, and Namespaces"."""

import os
import re
from collections.abc import Iterable, Iterator

from reconciler.documents.values import MISSING
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS
from reconciler.sections.context import Context
from reconciler.system.errors import Notice

_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?")
_ELSEWHERE = "or declare it in an overlay with `when: {os: [linux, macos]}`"


def check_for_windows(context: Context, claims: Iterable[Claim]) -> None:
    """One error for each bad name. Windows would not even refuse `ce:review`, but write a hidden stream of `ce`."""
    spellings: dict[str, str] = {}
    faults: dict[str, Notice] = {}
    for claim in claims:
        if claim.value is MISSING or claim.location.kind not in (*FILE_KINDS, *DOCUMENT_KINDS):
            continue
        for path, fault in _faults(os.path.splitdrive(claim.location.file)[1], spellings):
            notice = Notice("windows-name", fault, claim.address[:2], claim.origin, f"rename it, {_ELSEWHERE}")
            faults.setdefault(path, notice)
        if context.project and contents.is_link(claim.value):  # A junction cannot be relative.
            message = "on Windows, this link can be made only in Developer Mode"
            hint = f"leave `link` out, {_ELSEWHERE}"
            context.warnings.append(Notice("windows-link", message, claim.address[:2], claim.origin, hint))
    context.errors.extend(faults.values())


def _faults(file: str, spellings: dict[str, str]) -> Iterator[tuple[str, str]]:
    path = ""
    for name in file.split("/"):
        path += f"/{name}"
        if sign := re.search(r'[<>:"\\|?*\x00-\x1f]', name):
            yield path, f"Windows allows no `{sign[0]}` in a name such as `{name}`"
        elif _DEVICE.fullmatch(name):
            yield path, f"Windows keeps the name `{name}` for a device"
        elif name.endswith((".", " ")):
            yield path, f"Windows drops the dot or space at the end of `{name}`"
        elif (first := spellings.setdefault(path.lower(), name)) != name:
            yield path, f"Windows takes `{name}` and `{first}` for one name"
