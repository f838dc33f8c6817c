"""What a plan brings that can run: a line for each, and the text that a reviewer should read."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.documents.parsing import decode
from reconciler.documents.values import Json
from reconciler.engine.machine.library import Library
from reconciler.report.things import TEXT_LIMIT, Entry, text_of
from reconciler.secrets.names import is_secret_file
from reconciler.secrets.redactor import mask_file_text, mask_text
from reconciler.sections import hooks
from reconciler.system.errors import Address
from reconciler.system.wording import clipped, first_lines

EXTENSION, INSTALL_SCRIPT, SCRIPT = "extension", "install script", "script"
_CODE_SUFFIXES = (
    *(".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".node", ".wasm"),
    *(".sh", ".bash", ".zsh", ".py", ".rb", ".pl", ".ps1", ".cmd", ".bat", ".exe"),
)
_LINES_OF_A_FILE = 200
_LINES_IN_ALL = 1_000
_LONGEST_LINE = 300


class Runnable(NamedTuple):
    kind: str
    name: str
    command: str = ""


class PackageNews(NamedTuple):
    address: Address
    runs: dict[Runnable, bool]  # Whether each is new. If not, its code has changed.
    files: dict[str, tuple[bytes, bytes]]  # Those that differ between two versions, or that a new package starts.


def is_code(name: str, data: bytes) -> bool:
    return name.endswith(_CODE_SUFFIXES) or data.startswith((b"#!", b"\x7fELF"))


def can_run(
    changes: Sequence[Entry], packages: Iterable[PackageNews], commands: Mapping[Address, list[Json]], library: Library
) -> list[Entry]:
    """The `canRun` of a plan. `commands` has the words of each MCP server that is a program, with secrets masked."""
    found = [(news.address, each, is_new) for news in packages for each, is_new in news.runs.items()]
    for change in changes:
        if "after" in change and change["action"] != "release" and (each := _runnable(change, commands, library)):
            found.append((tuple(change["path"][:2]), each, "before" not in change))
    entries: dict[tuple[Address, Runnable], Entry] = {}
    for address, each, is_new in found:
        fields = {"address": "/".join(address), **each._asdict()}
        entries.setdefault((address, each), {key: mask_text(text) for key, text in fields.items() if text})
        entries[address, each].setdefault("isNew", is_new)
    return list(entries.values())


def _runnable(change: Entry, commands: Mapping[Address, list[Json]], library: Library) -> Runnable | None:
    path, after = tuple(change["path"]), change["after"]
    if _is_a_file_of_code(change, library):
        name = "/".join(path[3:] if path[0] == "packages" else path[2:])
        return Runnable(EXTENSION if path[0] == "extensions" else SCRIPT, name)
    if path[0] == "extensions" and change["kind"] == "file" and isinstance(after, dict) and "link" in after:
        return Runnable(EXTENSION, after["link"])
    if path[0] == "hooks" and path[2:] == ("command",):
        return Runnable("hook", "", str(after))
    if path[:2] in commands and path[2:3] in (("command",), ("args",)):
        return Runnable("MCP command", "", shlex.join(map(str, commands[path[:2]])))
    if change["kind"] == "dependencies" and isinstance(after, dict) and after["scripts"]:
        return Runnable(INSTALL_SCRIPT, "", f"any that {', '.join(after['packages'])} or their dependencies have")
    return None


def _is_a_file_of_code(change: Entry, library: Library) -> bool:
    after = change.get("after")
    if change["kind"] != "file" or not (isinstance(after, dict) and "sha256" in after):
        return False
    if tuple(change["path"]) == hooks.RUNNER or change["path"][0] in ("pi", "setups"):  # These are our own.
        return False
    return after["executable"] or is_code(change["file"], text_of(change, library).encode(errors="replace"))


def new_code(changes: Iterable[Entry], library: Library) -> dict[str, list[str]]:
    """Masked lines of a diff, by address. A file whose text is left out is still named, with the reason."""
    shown, lines_left = {}, _LINES_IN_ALL
    for change in changes:
        # An edited file has a diff already. One that takes the place of a link or a folder has none.
        if not _is_a_file_of_code(change, library) or "sha256" in change.get("before", {}):
            continue
        if not (text := text_of(change, library)):
            lines = ["(not shown: it is empty, binary, very large or named like a secret)"]
        elif lines_left <= 0:
            lines = ["(not shown: too much code comes before it)"]
        else:
            lines = ["+" + clipped(line, _LONGEST_LINE) for line in masked_lines(text, change["file"])]
            lines = first_lines(lines, _LINES_OF_A_FILE)
        lines_left -= len(lines)
        shown[change["address"]] = lines
    return shown


def masked_lines(text: str, file: str) -> list[str]:
    """Unicode tags are escaped, since no terminal or browser shows them."""
    shown = re.sub("[\U000e0000-\U000e007f]", lambda tag: ascii(tag[0]).strip("'"), mask_file_text(text, file))
    return shown.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def changed_text(packages: Iterable[PackageNews]) -> Iterator[tuple[str, list[str]]]:
    """The diff of each file that differs between two versions of a package."""
    from reconciler.report.diffs import unified_diff

    for news in packages:
        for name, sides in news.files.items():
            if is_secret_file(name) or any(len(side) > TEXT_LIMIT or b"\0" in side for side in sides):
                lines = ["(not shown: it is binary, very large or named like a secret)"]
            else:
                lines = list(unified_diff(*(masked_lines(decode(side), name) for side in sides)))
            yield "/".join((*news.address, name)), lines or ["(only line ends or hidden values differ)"]


def can_run_lines(entries: Iterable[Entry]) -> Iterator[str]:
    """Each command has a line of its own. Files share one with the others of their kind."""
    groups: dict[tuple[bool, str, str, str], list[str]] = {}
    for each in entries:
        names = groups.setdefault((each["isNew"], each["address"], each["kind"], each.get("command", "")), [])
        names += [each["name"]] if "name" in each else []
    for (is_new, address, kind, command), names in groups.items():
        what = f"{kind}{'s' if names[1:] else ''} {', '.join(names)}".rstrip()
        line = f"{address}: {'new' if is_new else 'changed'} {what}" + (f" ({command})" if command else "")
        yield line.replace("\n", "\\n")
