"""`reconcile sessions`: pi's sessions, read straight from disk."""

import json
import os
import sys
from datetime import datetime
from itertools import islice
from typing import Any

import click

from reconciler.cli import output
from reconciler.cli.options import json_and_agent_dir
from reconciler.pi.sessions import Summary, find_session, list_sessions, mentions, short_ids
from reconciler.pi.sessions_format import conversation, passages, well_formed
from reconciler.secrets.redactor import mask_text, mask_value, scrub
from reconciler.system import folders
from reconciler.system.errors import failure
from reconciler.system.wording import fenced

_FOLDER_WIDTH = 22

session_dir_option = click.option(
    "--session-dir",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    metavar="DIR",
    help="Look only in this folder of session files.",
)


class _ListsByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Moves the subcommand to the front, so that options may stand on either side of it."""
        if args[:1] and args[0] in ctx.help_option_names:
            return super().parse_args(ctx, args)
        valued = {flag for option in list_.params if not getattr(option, "is_flag", True) for flag in option.opts}
        position = 0
        while position < len(args) and args[position].startswith("-"):
            position += 2 if args[position] in valued else 1
        name = args[position : position + 1] or ["list"]
        return super().parse_args(ctx, name + args[:position] + args[position + 1 :])


@click.group(cls=_ListsByDefault)
def command() -> None:
    """List, show and export pi's sessions. Their files are never changed.

    With no command, this is `list`; `reconcile sessions list --help` shows its options.
    """


@command.command("list")
@click.option("--cwd", metavar="DIR", help="Only the sessions of this folder.")
@click.option("-s", "--search", metavar="WORDS", help="Only those that mention all these words.")
@click.option("--since", type=click.DateTime(), metavar="DATE", help="Only those used since, as in 2026-01-31.")
@click.option("-n", "--limit", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@session_dir_option
@json_and_agent_dir
def list_(
    cwd: str | None,
    search: str | None,
    since: datetime | None,
    limit: int | None,
    session_dir: str | None,
    agent_dir: str,
    as_json: bool,
) -> None:
    """List sessions, newest first."""
    known = list_sessions(agent_dir, cwd and folders.absolute(cwd), session_dir)
    recent = (summary for summary in known if not since or summary.updated >= since.astimezone())
    found = list(islice((summary for summary in recent if not search or mentions(summary, search)), limit))
    if as_json:
        output.say_result(sessions=[_summary_json(summary) for summary in found])
    elif found:
        click.echo("\n".join(_table(found, short_ids(known))))
    else:
        output.say("No sessions found.", err=True)


@command.command()
@click.argument("session")
@click.option("--full", is_flag=True, help="Include thinking, and tool calls in full.")
@session_dir_option
@json_and_agent_dir
def show(session: str, full: bool, session_dir: str | None, agent_dir: str, as_json: bool) -> None:
    """Print a session's active branch.

    SESSION is a file, an id, or a part of an id.
    """
    summary = find_session(session, agent_dir, session_dir)
    if as_json:
        output.say_json(_session_json(summary))
        return
    output.say(_facts(summary))
    for heading, text in passages(conversation(summary.path), full=full):
        output.say(f"\n{heading}:", colour="cyan")
        output.say("  " + _plain(text).strip("\n").replace("\n", "\n  "))


@command.command()
@click.argument("session")
@click.option("-o", "--output", "target", metavar="FILE", help="Write to this new file.")
@session_dir_option
@json_and_agent_dir
def export(session: str, target: str | None, session_dir: str | None, agent_dir: str, as_json: bool) -> None:
    """Write a whole session as Markdown or JSON.

    SESSION is a file, an id, or a part of an id.
    """
    summary = find_session(session, agent_dir, session_dir)
    document = json.dumps(_session_json(summary), indent=2) if as_json else _markdown(summary)
    if target in (None, "-"):
        click.echo(document)
        return
    try:
        with open(folders.expand_home(str(target)), "x", encoding="utf-8") as file:
            print(document, file=file)
    except FileExistsError:
        raise failure("exists", f"{target} already exists", hint="name a new file") from None
    if as_json:
        output.say_result(file=target)


def _table(found: list[Summary], ids: dict[str, str]) -> list[str]:
    """Laid out by hand, as a table library takes seconds over thousands of rows."""
    on_terminal = sys.stdout.isatty()
    places = {cwd: scrub(folders.contract_home(cwd)) for cwd in {summary.cwd for summary in found}}
    if on_terminal:
        places |= {cwd: "…" + text[1 - _FOLDER_WIDTH :] for cwd, text in places.items() if len(text) > _FOLDER_WIDTH}
    rows = [("ID", "UPDATED", "FOLDER", "TITLE")]
    rows += [(scrub(ids[s.id]), _local(s.updated), places[s.cwd], scrub(s.title)) for s in found]
    id_width, folder_width = (max(len(row[column]) for row in rows) for column in (0, 2))
    lines = [f"{id_:{id_width}}  {time:16}  {cwd:{folder_width}}  {title}".rstrip() for id_, time, cwd, title in rows]
    if not on_terminal:
        return lines
    from rich.cells import cell_len, set_cell_size

    width = os.get_terminal_size().columns or 80
    return [line if cell_len(line) <= width else set_cell_size(line, width - 1) + "…" for line in lines]


def _local(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def _plain(text: str) -> str:
    return well_formed(text).replace("\r\n", "\n")


def _facts(summary: Summary) -> str:
    facts = {
        "Title": summary.title,
        "Id": summary.id,
        "Folder": folders.contract_home(summary.cwd),
        "Updated": _local(summary.updated),
        "File": folders.contract_home(summary.path),
    }
    return "\n".join(f"{name + ':':9}{value}" for name, value in facts.items())


def _markdown(summary: Summary) -> str:
    parts = [("# pi session", _facts(summary))]
    parts += [(f"## {heading}", text) for heading, text in passages(conversation(summary.path), full=True)]
    return "\n\n".join(f"{heading}\n\n{fenced(scrub(_plain(text)))}" for heading, text in parts)


def _summary_json(summary: Summary) -> dict[str, Any]:
    return {
        "id": summary.id,
        "title": mask_text(summary.title),
        "name": mask_text(summary.name) if summary.name else None,
        "cwd": summary.cwd,
        "created": summary.created.isoformat(),
        "updated": summary.updated.isoformat(),
        "file": summary.path,
        "parent": summary.parent,
    }


def _session_json(summary: Summary) -> dict[str, Any]:
    return {"format": 1, "session": _summary_json(summary), "messages": mask_value(conversation(summary.path))}
