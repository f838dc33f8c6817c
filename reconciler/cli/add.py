from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import click

from reconciler.cli import editing, options, output
from reconciler.report.text import Styled
from reconciler.report.view import Entry
from reconciler.workflows.editing.add import Wanted, add
from reconciler.workflows.editing.run import How, edit_profile

_HEADINGS = {"installScripts": "runs when it is installed"}


@click.command("add")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--skill", "skills", multiple=True, metavar="NAME", help="Take only this skill; repeatable.")
@click.option("--package", "as_package", is_flag=True, help="Take a URL or a path as a pi package.")
@click.option("--force", is_flag=True, help="Take over what is in its way on this machine.")
@options.files_option
@options.project_option
@editing.to_option
@editing.dry_run_option
@options.verbose_option
@editing.no_apply_option
@editing.no_health_check_option
@options.offline_option
@options.json_option
@options.agent_dir_option
def command(
    sources: tuple[str, ...],
    skills: tuple[str, ...],
    as_package: bool,
    force: bool,
    files: tuple[str, ...],
    project: bool,
    to: str | None,
    dry_run: bool,
    verbose: bool,
    no_apply: bool,
    no_health_check: bool,
    offline: bool,
    as_json: bool,
    agent_dir: str,
) -> int:
    """Declare each SOURCE in the profile, pin it in pi.lock if there is one, and apply it.

    A source is a package (npm:NAME, git:HOST/OWNER/REPO), a path that starts with ., / or ~, or a repository of
    skills: OWNER/REPO on GitHub, a git URL, or a forge's /tree/REF/PATH URL.
    """
    request = editing.request_for(agent_dir, files, project=project, offline=offline, health_check=not no_health_check)
    decide = partial(add, Wanted(sources, skills, as_package), output.progress)
    printer, how = editing.EditPrinter(as_json, _brings, verbose=verbose), How(dry_run, not no_apply, to)
    view = edit_profile(replace(request, force=force), decide, how, printer.show_plan, output.progress)
    return printer.conclude(view, "The profile and this machine have this already.")


def _brings(profile: Entry) -> Iterator[Styled]:
    for each in profile.get("brings", ()):
        version = f" ({editing.short(each['version'])})" if "version" in each else ""
        if each["contents"] or version:
            yield f"{each['source']}{version} brings", "bold"
            for section, names in each["contents"].items():
                yield f"  {_HEADINGS.get(section, section)}: {', '.join(names)}".replace("\n", "\\n"), None
            if not each["contents"]:
                yield "  nothing that pi loads", "yellow"
            yield "", None
