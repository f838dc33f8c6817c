"""Turning any exception into notices: on stderr for people, or as one JSON object for programs."""

import os
import traceback
from itertools import pairwise

import click

from reconciler.cli import output
from reconciler.report.notices import notice_json
from reconciler.system.errors import Notice, ReconcileError


def report_failure(error: BaseException, arguments: list[str]) -> int:
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
        return 2
    notices = notices_of(error)
    wants_json = "--json" in arguments or "--format=json" in arguments or ("--format", "json") in pairwise(arguments)
    if wants_json and notices[0].code != output.CANNOT_PRINT:
        empty: dict[str, object] = {"changes": [], "jsonPatch": {}, "skipped": [], "conflicts": [], "warnings": []}
        errors = [notice_json(notice) for notice in notices]
        try:
            output.say_json({"format": 1, "status": "failed", **empty, "errors": errors}, one_line=True)
        except ReconcileError as cannot_print:
            output.say_notices("error", notices + cannot_print.notices)
    else:
        output.say_notices("error", notices)
    output.annotate("error", notices)
    if os.environ.get("RECONCILE_DEBUG") and notices[0].code == "internal":
        output.say("".join(traceback.format_exception(error)), err=True)
    return 2


def notices_of(error: BaseException) -> tuple[Notice, ...]:
    if isinstance(error, ReconcileError):
        return error.notices
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        hint = f"see `{context.command_path} --help`" if context else ""
        return (Notice("usage", error.format_message(), hint=hint),)
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return (Notice("interrupted", "interrupted"),)
    if isinstance(error, OSError):
        return (Notice("io", f"{error.filename}: {error.strerror}" if error.filename else str(error)),)
    hint = "this is a bug in pi-reconciler; RECONCILE_DEBUG=1 shows where"
    return (Notice("internal", f"{type(error).__name__}: {error}", hint=hint),)
