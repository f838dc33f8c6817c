"""The text of the extensions and scripts that a plan adds, since a reviewer should read what will run."""

from collections.abc import Iterable

from reconciler.engine.machine.library import Library
from reconciler.report.things import Entry, text_of
from reconciler.secrets.redactor import mask_file_text
from reconciler.sections import hooks
from reconciler.system.wording import clipped, first_lines

_CODE_SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".sh", ".bash", ".zsh", ".py", ".rb")
_LINES_OF_A_FILE = 200
_LINES_IN_ALL = 1_000
_LONGEST_LINE = 300


def new_code(changes: Iterable[Entry], library: Library) -> dict[str, list[str]]:
    """Masked lines of a diff, by address. A file whose text is left out is still named, with the reason."""
    shown, lines_left = {}, _LINES_IN_ALL
    for change in changes:
        if _sets_a_hook(change):
            shown[change["address"]] = ["+" + line for line in str(change["after"]).splitlines()]
        if not _adds_a_file(change) or change["path"] == list(hooks.RUNNER):  # The runner is our own code.
            continue
        text = text_of(change, library)
        if not (change["after"]["executable"] or change["file"].endswith(_CODE_SUFFIXES) or text.startswith("#!")):
            continue
        if not text:
            lines = ["(not shown: it is empty, binary, very large or named like a secret)"]
        elif lines_left <= 0:
            lines = ["(not shown: too much code comes before it)"]
        else:
            lines = mask_file_text(text).replace("\r\n", "\n").removesuffix("\n").split("\n")
            lines = first_lines(["+" + clipped(line, _LONGEST_LINE) for line in lines], _LINES_OF_A_FILE)
        lines_left -= len(lines)
        shown[change["address"]] = lines
    return shown


def _sets_a_hook(change: Entry) -> bool:
    is_command = change["kind"] == "value" and change["path"][0] == "hooks" and change["path"][2:] == ["command"]
    return is_command and "after" in change and change["action"] != "release"


def _adds_a_file(change: Entry) -> bool:
    """An edited file has a diff already. One that takes the place of a link or a folder has none."""
    has_content = change["kind"] == "file" and isinstance(change.get("after"), dict) and "sha256" in change["after"]
    return has_content and "sha256" not in change.get("before", {})
