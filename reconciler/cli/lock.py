import click

from reconciler.cli import options, output
from reconciler.editing.pinning import save_lock
from reconciler.engine.machine.fence import disk_for
from reconciler.planning.ignored import ignored_by_git
from reconciler.planning.lock import resolve_lock
from reconciler.planning.scope import aim, require_scope
from reconciler.planning.selection import Choice, last_selection, select
from reconciler.profile.loading import display_name
from reconciler.profile.lockfile import Lock
from reconciler.secrets.redactor import mask_text
from reconciler.sections.registry import load_profile
from reconciler.servers.listing import summary
from reconciler.system.errors import failure


@click.command("lock")
@options.profile_options
@click.option("--update", is_flag=True, help="Look everything up again, also what is pinned.")
@options.json_and_agent_dir
def command(files: tuple[str, ...], project: bool, update: bool, as_json: bool, agent_dir: str) -> None:
    """Write pi.lock beside the profile, with an exact version or commit for each floating package and git source.

    It also pins the models of each provider that says `discover`, unless its server is on loopback.
    """
    target, choice = aim(agent_dir, Choice(files), project=project)
    selection = select(choice, last_selection(target))
    if selection.repo:
        raise failure("usage", "pi.lock belongs in the profile's repository", hint="run this in a clone of it")
    require_scope(load_profile(disk_for(target), selection.paths(), lambda _when: False), selection.paths(), target)
    path, old, new = resolve_lock(selection, target, update=update, progress=output.progress)
    if new != old:
        save_lock(target, path, old, new)
        output.say_notices("warning", ignored_by_git([path], selection.paths()[0]))
    if as_json:
        pins = {key: {mask_text(name): pin for name, pin in getattr(new, key).items()} for key in ("packages", "git")}
        if new.models:
            pins["models"] = {mask_text(name): models for name, models in new.models.items()}
        output.say_json({"format": 1, "file": path, "changed": old != new, **pins})
        return
    before, after = _in_words(old or Lock()), _in_words(new)
    for name in before | after:
        if before.get(name) != after.get(name):
            sign = "+" if name not in before else "-" if name not in after else "~"
            output.say(f"  {sign} {name}: {' -> '.join(filter(None, [before.get(name), after.get(name)]))}")
    output.say(f"{display_name(path)} {'is up to date' if old == new else 'was written'}: {len(after)} pinned.")


def _in_words(lock: Lock) -> dict[str, str]:
    return lock.packages | lock.git | {name: summary(models) for name, models in lock.models.items()}
