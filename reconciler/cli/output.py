"""Writing to the terminal. Data goes to stdout; progress, warnings and errors go to stderr."""

import errno
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise, zip_longest
from typing import Any, TextIO

import click

from reconciler.report.notices import github_annotation, notice_json, notice_text, wrapped
from reconciler.secrets.redactor import mask_text, scrub, visible
from reconciler.system.errors import Notice, ReconcileError, failure, notices_of

_CANNOT_PRINT = "stdout"


def _write(text: str, *, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    try:
        if stream is None:
            raise OSError(errno.EBADF, "it is closed")
        click.echo(text, err=err)
    except OSError as error:
        if stream is not None:  # Python would fail again at exit, on what is still in the buffer.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not err:  # Without stderr there is no one to tell, and the work can go on.
            raise failure(_CANNOT_PRINT, f"cannot write to stdout: {error.strerror}") from None


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def wants_colour(stream: TextIO) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str = "", *, err: bool = False, colour: str | None = None) -> None:
    """Print a line with secrets masked and control characters spelt out."""
    say_masked([(mask_text(text), colour)], err=err)


def say_prose(text: str, *, err: bool = False, colour: str | None = None) -> None:
    """As `say`, but wrapped on a terminal. A log keeps each line whole, where it can be searched for."""
    lines = mask_text(text).split("\n")
    if is_terminal(sys.stderr if err else sys.stdout):
        lines = [piece for line in lines for piece in wrapped(line, shutil.get_terminal_size().columns) or [""]]
    say_masked([(line, colour) for line in lines], err=err)


def say_masked(lines: Iterable[tuple[str, str | None]], *, err: bool = False) -> None:
    """Print lines, each with its colour or `bold`, that a renderer has already masked."""
    coloured = wants_colour(sys.stderr if err else sys.stdout)

    def styled(line: str, colour: str | None) -> str:
        if not (colour and coloured):
            return line
        return click.style(line, bold=True) if colour == "bold" else click.style(line, fg=colour)

    shown = [styled(visible(line), colour) for line, colour in lines]
    if shown:
        _write("\n".join(shown), err=err)


def say_json(data: Any, *, one_line: bool = False) -> None:
    """Print data that its renderer has already masked. ASCII only, so no control character is raw."""
    _write(json.dumps(data, indent=None if one_line else 2).replace("\x7f", "\\u007f"))


def result(**fields: Any) -> dict[str, Any]:
    """A command's JSON object. The notices in a list are masked here, and all else must be masked already."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [notice_json(each) if isinstance(each, Notice) else each for each in value]
        return value

    return {"format": 1} | {name: plain(value) for name, value in fields.items()}


def say_result(**fields: Any) -> None:
    say_json(result(**fields))


def say_notices(label: str, notices: Iterable[Notice]) -> None:
    for notice in notices:
        say_prose(f"{label}: {notice_text(notice)}", err=True, colour="red" if label.startswith("error") else "yellow")


def annotate(level: str, notices: Iterable[Notice]) -> None:
    """On GitHub Actions, put notices on the profile's lines. The runner reads stderr too, so stdout stays data."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        say_masked([(github_annotation(level, notice), None) for notice in notices], err=True)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Long cells are folded only on a terminal. A pipe has no width, and a folded path cannot be searched for."""
    from rich.cells import cell_len

    lines = [list(headings)]
    for row in rows:
        lines += map(list, zip_longest(*(scrub(cell).split("\n") for cell in row), fillvalue=""))
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if is_terminal(sys.stdout) and sum(widths) + 2 * (len(widths) - 1) > shutil.get_terminal_size().columns:
        _say_folded_table(lines)
        return
    texts = [
        "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        for line in lines
    ]
    say_masked([(texts[0], "bold"), *((text, None) for text in texts[1:])])


def _say_folded_table(lines: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in lines[0]:
        table.add_column(heading, overflow="fold")
    for line in lines[1:]:
        table.add_row(*map(Text, line))
    console = Console(force_terminal=wants_colour(sys.stdout))
    with console.capture() as captured:
        console.print(table)
    _write("\n".join(line.rstrip() for line in captured.get().rstrip("\n").split("\n")))


@contextmanager
def progress(message: str) -> Iterator[None]:
    """A spinner on a terminal, and one line anywhere else."""
    if not is_terminal(sys.stderr):
        say(f"{message}...", err=True)
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(scrub(message))):
        yield


def report_failure(error: BaseException, arguments: list[str]) -> int:
    """Any exception as notices: on stderr for people, or as one JSON object for programs."""
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
        return 2
    notices = notices_of(error)
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        notices = (
            Notice("usage", error.format_message(), hint=f"see `{context.command_path} --help`" if context else ""),
        )
    elif isinstance(error, KeyboardInterrupt | click.Abort):
        notices = (Notice("interrupted", "interrupted"),)
    wants_json = "--json" in arguments or "--format=json" in arguments or ("--format", "json") in pairwise(arguments)
    if wants_json and notices[0].code != _CANNOT_PRINT:
        empty: dict[str, object] = {"changes": [], "jsonPatch": {}, "skipped": [], "conflicts": [], "warnings": []}
        try:
            say_json(result(status="failed", **empty, errors=list(notices)), one_line=True)
        except ReconcileError as cannot_print:
            say_notices("error", notices + cannot_print.notices)
    else:
        say_notices("error", notices)
    annotate("error", notices)
    if os.environ.get("RECONCILE_DEBUG") and notices[0].code == "internal":
        import traceback

        say("".join(traceback.format_exception(error)), err=True)
    return 2
