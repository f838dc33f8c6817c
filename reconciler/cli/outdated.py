from typing import Any

import click

from reconciler import git
from reconciler.cli import editing, options, output
from reconciler.cli.plans import Flags
from reconciler.editing.outdated import Releases, Tracked, survey, tracked_by, tracked_servers
from reconciler.editing.session import Editing
from reconciler.engine.machine.live import Live
from reconciler.engine.store.project_state import state_of
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_text
from reconciler.system.wording import listed


@click.command("outdated")
@click.option("--check", is_flag=True, help="Exit 1 if anything is behind.")
@options.profile_options
@options.json_and_agent_dir
def command(check: bool, files: tuple[str, ...], project: bool, as_json: bool, agent_dir: str) -> int:
    """List pi, each package, each git source and each server's models that are behind.

    `reconcile update` moves to Wanted, and `reconcile update --latest` to Latest.
    """
    request = editing.request_for(Flags(agent_dir, files=files, project=project))
    session = Editing(request, state_of(request.target).load_ledger()[0], Live(request.target), (), None)
    tracked = [*tracked_by(session, output.progress), *tracked_servers(session)]
    found = survey(tracked, output.progress)
    if as_json:
        items, errors = [_entry(*each) for each in found.behind], list(map(notice_json, found.errors))
        profile = {"name": mask_text(session.selection.name)}
        output.say_json({"format": 1, "profile": profile, "items": items, "errors": errors})
    else:
        output.say(f"Profile: {session.selection.name}", colour="bold")
        if found.behind:
            output.say_table(("Address", "Current", "Wanted", "Latest"), [_row(*each) for each in found.behind])
        elif not found.errors:
            output.say(f"Nothing is behind: {len(found.answers)} checked.")
        output.say_notices("error", found.errors)
    output.annotate("error", found.errors)
    if found.errors:
        return 2
    return 1 if check and found.behind else 0


def _entry(tracked: Tracked, releases: Releases) -> dict[str, Any]:
    addresses = [mask_text("/".join(address)) for address in tracked.addresses]
    entry = {"address": addresses[0], "addresses": addresses, "source": mask_text(tracked.source)}
    versions = {"current": tracked.current, "wanted": releases.wanted, "latest": releases.latest}
    return entry | versions | {"latestSpec": releases.spec}


def _row(tracked: Tracked, releases: Releases) -> list[str]:
    address, latest = listed(["/".join(each) for each in tracked.addresses], 1), git.short(releases.latest)
    if releases.spec and releases.latest not in releases.spec:
        latest += f" ({releases.spec})"
    return [address, git.short(tracked.current or "none"), git.short(releases.wanted), latest]
