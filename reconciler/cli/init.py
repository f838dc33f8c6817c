import os
import shlex
from collections.abc import Iterable

import click

from reconciler.capture.claude import reading as claude
from reconciler.capture.tree import Capture
from reconciler.cli import options, output
from reconciler.editing.init import writing
from reconciler.editing.init.reading import capture_machine, capture_part
from reconciler.editing.init.writing import declared_sections, fragment_text, gaps_of, is_gap, require_room, save
from reconciler.engine.machine.fence import require_writable
from reconciler.engine.model.location import Target
from reconciler.planning.ignored import ignored_by_git
from reconciler.planning.scope import project_target
from reconciler.profile.loading import DEFAULT_FILE, display_name
from reconciler.report.notices import notice_text
from reconciler.report.text import notice_lines
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.system.errors import Notice
from reconciler.system.wording import counted


@click.command("init")
@click.argument("arguments", nargs=-1, type=click.Path(readable=False), metavar="[DIR | --print ADDRESS...]")
@click.option("--print", "only_print", is_flag=True, help="Print the YAML for each ADDRESS, and write nothing.")
@click.option(
    "--include",
    "included",
    multiple=True,
    type=click.Path(readable=False),
    metavar="PATH",
    help="Copy this file or folder even if it seems to hold a secret, or is large.",
)
@click.option("--project", is_flag=True, help="Capture DIR/.pi, as a profile with `scope: project`.")
@click.option("--from", "tool", type=click.Choice(["claude"]), help="Also bring your Claude Code setup.")
@options.json_and_agent_dir
def command(
    arguments: tuple[str, ...],
    only_print: bool,
    included: tuple[str, ...],
    project: bool,
    tool: str | None,
    as_json: bool,
    agent_dir: str,
) -> None:
    """Capture this machine's setup as DIR/pi.yaml, with its files beside it.

    DIR is the current folder by default. Secrets are left out, nothing is overwritten, and pi's own files are only
    read.
    """
    if only_print and not arguments:
        raise click.UsageError("--print needs an address, such as settings/theme")
    if only_print and tool:
        raise click.UsageError("--print does not go with --from")
    if not only_print and len(arguments) > 1:
        raise click.UsageError("init takes one folder; addresses go with --print")
    folder = folders.absolute(arguments[0] if arguments and not only_print else ".")
    target = project_target(folder, agent_dir) if project else Target.agent(agent_dir)
    if only_print:
        _print(capture_part(target, arguments, included), as_json)
    else:
        (_write_with_claude if tool else _write)(target, target.project or folder, included, as_json)


def _print(capture: Capture, as_json: bool) -> None:
    text = fragment_text(capture)
    if as_json:
        output.say_result(status="printed", yaml=text, skipped=capture.skipped, warnings=capture.warnings, errors=[])
        return
    output.say_masked((line, None) for line in text.splitlines())
    for notice in capture.skipped:
        output.say(f"left out: {notice_text(notice)}", err=True, colour="yellow")
    output.say_notices("warning", capture.warnings)


def _capture_into(target: Target, folder: str, included: tuple[str, ...]) -> tuple[Capture, list[str]]:
    require_room(folder)
    capture = capture_machine(target, included=included, folder=folder)
    for path in capture.contents:
        require_writable(target, os.path.join(folder, path))
    written = save(capture, folder)
    capture.warnings += ignored_by_git(os.path.join(folder, path) for path in written)
    return capture, written


def _write(target: Target, folder: str, included: tuple[str, ...], as_json: bool) -> None:
    capture, written = _capture_into(target, folder, included)
    profile = os.path.join(folder, DEFAULT_FILE)
    if claude.has_setup(target.project):
        hint = f"run this again with --from claude to bring it into {display_name(profile)}"
        capture.warnings.append(Notice("claude-setup", "there is a Claude Code setup here", hint=hint))
    if as_json:
        _say_written(capture, profile, written)
        return
    output.say_notices("warning", [warning for warning in capture.warnings if not is_gap(warning)])
    _say_summary(capture, profile, len(written) - 1, target.setup)
    _say_gaps(capture)


def _write_with_claude(target: Target, folder: str, included: tuple[str, ...], as_json: bool) -> None:
    """A profile that is there already gets what has changed in Claude Code."""
    from reconciler.editing.adding.claude import import_into

    claude.require_setup(target.project)
    profile = os.path.join(folder, DEFAULT_FILE)
    is_new = not os.path.lexists(profile)
    capture, written = _capture_into(target, folder, included) if is_new else (Capture(), [])
    added, differences, changed = import_into(target, profile)
    capture.warnings += ignored_by_git(os.path.join(folder, path) for path in changed)
    written = list(dict.fromkeys([*written, *changed]))
    if as_json:
        capture.skipped[:0], capture.warnings[:0] = added.skipped, differences
        _say_written(capture, profile, written, added.contents)
        return
    name = display_name(profile)
    output.say(f"Wrote {counted(len(written), 'file')} for {name}." if written else "Nothing has changed.")
    if is_new and not capture.is_starter:
        output.say_prose(f"From pi: {', '.join(writing.what_was_captured(capture)) or 'nothing'}.")
    counts = [f"{section} ({len(names)})" for section, names in added.contents.items()]
    output.say_prose(f"From Claude Code: {', '.join(counts) or 'nothing'}.")
    output.say()
    warnings = [*differences, *(warning for warning in capture.warnings if not is_gap(warning))]
    output.say_masked(
        notice_lines("Not carried over", added.skipped, None) + notice_lines("Warnings", warnings, "yellow")
    )
    if "hooks" in added.contents:
        output.say("Hooks run only while the profile says `runHooks: true`.")
    _say_next_step(profile, bool(target.project))
    _say_gaps(capture)


def _say_written(capture: Capture, profile: str, written: list[str], from_claude: Iterable[str] | None = None) -> None:
    about = {
        "status": "starter" if capture.is_starter and from_claude is None else "captured",
        "file": profile,
        "sections": list(dict.fromkeys([*declared_sections(capture), *(from_claude or ())])),
        "files": list(map(mask_text, written)),
        "passedOver": [{"path": mask_text(name), "kind": kind} for name, kind in capture.passed_over.items()],
    }
    output.say_result(**about, skipped=capture.skipped, warnings=capture.warnings, errors=[])


def _say_next_step(profile: str, is_project: bool, setup: str = "") -> None:
    name = display_name(profile)
    if setup:
        output.say(f"To make it a setup, name it in your profile: setups: {{{setup}: {{extends: [{name}]}}}}")
        return
    option = "" if name == DEFAULT_FILE else " -f " + shlex.quote(name if name[0] != "~" else profile)
    output.say(f"Read it over, then run: reconcile{option}{' --project' if is_project else ''} --dry-run")


def _say_summary(capture: Capture, profile: str, files_written: int, setup: str) -> None:
    name = display_name(profile)
    if capture.is_starter:
        output.say(f"There is no setup to capture, so {name} is a starter.")
    else:
        beside = f" and {counted(files_written, 'file')} beside it" if files_written else ""
        output.say(f"Wrote {name}{beside}.")
        output.say_prose(f"Captured: {', '.join(writing.what_was_captured(capture)) or 'nothing'}.")
    if passed_over := writing.what_was_passed_over(capture):
        output.say_prose(f"Passed over: {', '.join(passed_over)}.")
    _say_next_step(profile, capture.is_project, setup)
    if capture.is_project:
        output.say("Apply it once, and commit the result with .pi/reconciled.json.")
    elif not capture.is_starter:
        output.say("Apply it once here too, so that what you later take out of it also goes from this machine.")


def _say_gaps(capture: Capture) -> None:
    gaps = gaps_of(capture)
    if not gaps:
        return
    output.say()
    heading = "THE PROFILE LEAVES OUT" if capture.is_project else "THE NEXT MACHINE WILL LACK"
    output.say(f"{heading} {counted(len(gaps), 'thing').upper()}:", colour="yellow")
    for gap in gaps:
        output.say_prose("  ! " + notice_text(gap).replace("\n", "\n  "), colour="yellow")
