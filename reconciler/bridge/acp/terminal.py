"""A command's output: piece by piece for an editor that draws a terminal, and as clean text for any other."""

import re

from reconciler.pi.sessions_format import Json, text_of, well_formed

_SKIPPED = "\n[some output is not shown]\n"
_ESCAPES = re.compile(
    r"""\x1b\[ [0-?]* [ -/]* [@-~]                 # colours and cursor movements
      | \x1b\] [^\x07\x1b\n]* (?:\x07|\x1b\\)?     # window titles and links
      | \x1b [ -/]* [0-~]                          # short sequences
      | [\x00-\x08\x0b\x0c\x0e-\x1f\x7f]           # other control characters""",
    re.VERBOSE,
)


def clean_text(output: str) -> str:
    """Without escape sequences. Of a line that was redrawn, such as a progress bar, only the last state is kept."""
    lines = _ESCAPES.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


class OutputStream:
    """pi sends all of the output with each update, or its tail once it is long. This finds what is new."""

    def __init__(self) -> None:
        self._shown = b""  # the last update's text
        self._total = 0  # how many bytes the command had written by then

    def update(self, partial_result: Json) -> str:
        text = well_formed(text_of(partial_result)).encode()
        match partial_result:
            case {"details": {"truncation": {"totalBytes": int(total)}}}:
                new = self._new_in_tail(text, total - self._total)
            case _:
                total, new = len(text), self._after_shown(text)
        self._shown, self._total = text, total
        return new.decode(errors="replace")

    def finish(self, result: Json) -> str:
        """The result repeats the last update, and adds pi's notes, such as where the full output is."""
        return self._after_shown(well_formed(text_of(result)).encode()).decode(errors="replace")

    def _after_shown(self, text: bytes) -> bytes:
        return text[len(self._shown) :] if text.startswith(self._shown) else b"\n" + text

    def _new_in_tail(self, tail: bytes, growth: int) -> bytes:
        # pi drops a final line feed from a tail, so either text may be one byte short.
        for length in (growth, growth - 1, growth + 1):
            if 0 <= length < len(tail):
                start = len(tail) - length
                if self._shown.endswith(tail[:start]) or (self._shown and tail[:start].endswith(self._shown)):
                    return tail[start:]
        return _SKIPPED.encode() + tail


def exit_code(result: Json, failed: bool) -> int | None:
    """None for a command that was refused or stopped."""
    if not failed:
        return 0
    found = re.search(r"Command exited with code (\d+)$", text_of(result))
    return int(found[1]) if found else None
