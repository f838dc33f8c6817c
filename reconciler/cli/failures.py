"""Turning any exception into notices: on stderr for people, or as one JSON object for programs."""

import os
import traceback
from itertools import pairwise

import click

from reconciler.cli import output
from reconciler.system.errors import Notice, ReconcileError, notices_of


def report_failure(error: BaseException, arguments: list[str]) -> int:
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
    if wants_json and notices[0].code != output.CANNOT_PRINT:
        empty: dict[str, object] = {"changes": [], "jsonPatch": {}, "skipped": [], "conflicts": [], "warnings": []}
        try:
            output.say_json(output.result(status="failed", **empty, errors=list(notices)), one_line=True)
        except ReconcileError as cannot_print:
            output.say_notices("error", notices + cannot_print.notices)
    else:
        output.say_notices("error", notices)
    output.annotate("error", notices)
    if os.environ.get("RECONCILE_DEBUG") and notices[0].code == "internal":
        output.say("".join(traceback.format_exception(error)), err=True)
    return 2
