"""`lock`, `outdated` and `update`: pinning what floats, and moving the pins."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import click

from reconciler import git
from reconciler.cli import editing, options, output
from reconciler.cli.plans import Flags
from reconciler.editing.pinning import save_lock
from reconciler.editing.session import Editing, How
from reconciler.editing.updating.moves import survey, tracked_by, tracked_servers
from reconciler.editing.updating.run import update
from reconciler.engine.machine.fence import disk_for
from reconciler.engine.machine.live import Live
from reconciler.engine.store.project_state import state_of
from reconciler.pi.install.trees import TOP
from reconciler.planning.bases import Bases
from reconciler.planning.ignored import ignored_by_git
from reconciler.planning.lock import resolve_lock
from reconciler.planning.planned import Request
from reconciler.planning.scope import aim, require_scope, require_setup
from reconciler.planning.selection import Choice, last_selection, select
from reconciler.planning.setups import each_setup
from reconciler.profile.loading import display_name
from reconciler.profile.lockfile import Lock
from reconciler.report.text import Styled, block
from reconciler.report.things import Entry
from reconciler.secrets.redactor import mask_text
from reconciler.sections.context import Network
from reconciler.sections.registry import load_profile
from reconciler.sections.upstream import Releases, Tracked
from reconciler.servers.listing import summary
from reconciler.system.errors import Notice, failure
from reconciler.system.wording import listed


@click.command("lock")
@options.profile_options
@click.option("--update", is_flag=True, help="Look everything up again, also what is pinned.")
@options.json_and_agent_dir
def lock_command(files: tuple[str, ...], project: bool, update: bool, as_json: bool, agent_dir: str) -> None:
    """Write pi.lock beside the profile, with an exact version or commit for each floating package and git source.

    It also pins the models of each provider that says `discover`, unless its server is on loopback.
    """
    target, choice = aim(agent_dir, Choice(files), project=project)
    selection = select(choice, last_selection(target))
    if selection.repo:
        raise failure("usage", "pi.lock belongs in the profile's repository", hint="run this in a clone of it")
    require_scope(load_profile(disk_for(target), selection.paths(), lambda _when: False), selection.paths(), target)
    if target.setup:
        find = Bases(disk_for(target), selection, Network.IF_MISSING).find
        require_setup(load_profile(disk_for(target), selection.paths(), lambda _when: True, find_base=find), target)
    path, old, new = resolve_lock(selection, target, update=update, progress=output.progress)
    if new != old:
        save_lock(target, path, old, new)
        output.say_notices("warning", ignored_by_git([path], selection.paths()[0]))
    if as_json:
        pins = {key: {mask_text(name): pin for name, pin in getattr(new, key).items()} for key in ("packages", "git")}
        if new.models:
            pins["models"] = {mask_text(name): models for name, models in new.models.items()}
        output.say_result(file=path, changed=old != new, **pins)
        return
    before, after = _in_words(old or Lock()), _in_words(new)
    for name in before | after:
        if before.get(name) != after.get(name):
            sign = "+" if name not in before else "-" if name not in after else "~"
            output.say(f"  {sign} {name}: {' -> '.join(filter(None, [before.get(name), after.get(name)]))}")
        elif old and old.trees.get(name) != new.trees.get(name):
            output.say(f"  ~ {name}: {after[name]}, with its checksum and what it needs")
    output.say(f"{display_name(path)} {'is up to date' if old == new else 'was written'}: {len(after)} pinned.")


def _in_words(lock: Lock) -> dict[str, str]:
    words = lock.packages | lock.git | {name: summary(models) for name, models in lock.models.items()}
    return {name: tree[TOP]["version"] for name, tree in lock.trees.items() if tree} | words


@click.command("outdated")
@click.option("--check", is_flag=True, help="Exit 1 if anything is behind.")
@options.profile_options
@options.json_and_agent_dir
def outdated_command(check: bool, files: tuple[str, ...], project: bool, as_json: bool, agent_dir: str) -> int:
    """List pi, each package, each git source and each server's models that are behind.

    `reconcile update` moves to Wanted, and `reconcile update --latest` to Latest.
    """
    request = editing.request_for(Flags(agent_dir, files=files, project=project))
    selection = select(request.choice, last_selection(request.target))
    unreadable: list[Notice] = []

    def tracked_in(request: Request) -> list[Tracked]:
        ledger = state_of(request.target).load_ledger()[0]
        session = Editing(request, ledger, Live(request.target), how=How(progress=output.progress))
        return [*tracked_by(session), *tracked_servers(session)]

    def failed(errors: list[Notice]) -> list[Tracked]:
        unreadable.extend(errors)
        return []

    main, others = each_setup(replace(request, selection=selection), tracked_in, failed)
    tracked = {(each.addresses, each.source, each.current): each for each in chain(main, *others.values())}
    found = survey(list(tracked.values()), output.progress)
    found.errors.extend(unreadable)
    if as_json:
        items = [_entry(*each) for each in found.behind]
        output.say_result(profile={"name": mask_text(selection.name)}, items=items, errors=found.errors)
    else:
        output.say(f"Profile: {selection.name}", colour="bold")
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


@click.command("update")
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
@click.option("--latest", is_flag=True, help="Move the profile's own pins too, pi's included.")
@click.option("--no-verify", is_flag=True, help="Do not try the updates in a throwaway home first.")
@editing.no_apply_option
@editing.shared_options
def update_command(addresses: tuple[str, ...], latest: bool, no_verify: bool, **shared: Any) -> int:
    """Move pi.lock to the newest releases that the profile allows, prove them on a real pi, and apply them.

    An update that fails the proof is held back and named with pi's message, the others are taken, and the exit code
    is 2. A dry run proves nothing.
    """
    decide = partial(update, addresses=addresses, latest=latest, verify=not no_verify)
    unchanged = "Nothing to update." if latest else "Nothing to update without --latest."
    return editing.run(Flags(**shared), decide, _updates, unchanged, once=False)


def _updates(profile: Entry) -> list[Styled]:
    lines = []
    for each in profile.get("updates", ()):
        move = f"{each['address']}: {git.short(each.get('before', 'none'))} -> {git.short(each['after'])}"
        if each.get("before") == each["after"] and each["address"].startswith("packages/"):
            move = f"{each['address']}: the dependencies of {each['after']}"
        lines.append((f"  ~ {move}", "yellow") if each["taken"] else (f"  ! {move}  (held back)", "red"))
    return block("Updates", lines)
