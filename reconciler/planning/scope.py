"""Whether a command is about the agent directory or about a project, which a profile says with `scope`."""

import os
from collections.abc import Sequence

from reconciler.engine.machine.fence import ProjectFence
from reconciler.engine.model.location import Target
from reconciler.engine.store.history import History
from reconciler.engine.store.state import State
from reconciler.pi import project
from reconciler.planning.selection import Choice, as_file
from reconciler.profile.layers import Profile
from reconciler.profile.loading import DEFAULT_FILE, PROJECT_SCOPE, display_name, is_project_file
from reconciler.system import folders
from reconciler.system.errors import failure
from reconciler.system.wording import did_you_mean


def aim(agent_dir: str, choice: Choice, *, project: bool, only_if_named: bool = False) -> tuple[Target, Choice]:
    """`project` is the flag. With `only_if_named`, a project's ./pi.yaml does not count without that flag or -f."""
    if project and choice.repo:
        raise failure("usage", "--project does not go with --repo", hint="run it in a clone of that repository")
    if choice.repo or (only_if_named and not (project or choice.files)):
        return Target.agent(agent_dir), choice
    default = DEFAULT_FILE if project else os.environ.get("RECONCILE_PROFILE") or DEFAULT_FILE
    files = [as_file(file) for file in choice.files or [default]]
    if not (project or is_project_file(files[0])):
        return Target.agent(agent_dir), choice
    if not os.path.lexists(files[0]):
        hint = "run this in the project's own folder; `reconcile init --project` writes a profile"
        if around := _project_around(os.path.dirname(files[0])):
            hint = f"run this in the project's own folder, {folders.contract_home(around)}"
        raise failure("profile-missing", f"{display_name(files[0])} does not exist", hint=hint)
    return project_target(os.path.dirname(files[0]), agent_dir), choice._replace(files=tuple(files))


def target_of_history(agent_dir: str, *, project: bool) -> Target:
    """Whose history is meant. Like a plain apply, it is the project's beside a project's ./pi.yaml.

    The editing commands mean the user's own profile there, so after one of them the answer would be a guess.
    """
    own = Target.agent(agent_dir)
    has_profile = is_project_file(os.path.abspath(DEFAULT_FILE))
    if not (project or has_profile):
        return own
    target = project_target(os.getcwd(), agent_dir)
    if not project and _last_run_time(own) > _last_run_time(target):
        message = "this folder is a project, but the last run changed your own setup, so either could be meant"
        raise failure("usage", message, hint="add --project for the project; for your own, run this in another folder")
    if not (has_profile or _last_run_time(target)) and (around := _project_around(target.project)):
        hint = f"run this in the project's own folder, {folders.contract_home(around)}"
        raise failure("no-history", "nothing has been applied in this folder", hint=hint)
    return target


def _last_run_time(target: Target) -> int:
    return History(State(target.root)).last_written()


def _project_around(folder: str) -> str | None:
    """The nearest folder above this one that has a project's profile. It only serves hints: pi does not look there."""
    return next(
        (each for each in folders.upwards(folder)[1:] if is_project_file(os.path.join(each, DEFAULT_FILE))), None
    )


def project_target(folder: str, agent_dir: str) -> Target:
    real = os.path.realpath(folder)
    if folders.is_within(os.path.realpath(folders.home()), real):
        hint = "a project is a folder of its own, such as a repository"
        raise failure("usage", f"{folders.contract_home(real)} holds your whole home folder", hint=hint)
    target = Target(os.path.join(real, project.FOLDER), agent_dir, real)
    ProjectFence(target).require_writable(target.root, follow=True)
    return target


def require_scope(profile: Profile, paths: Sequence[str], target: Target) -> None:
    """The first file names the scope. A base or a further layer may leave it out, but not contradict it."""
    scopes = profile.mentions("scope")
    for written in scopes:
        if written.value == PROJECT_SCOPE and not target.project:
            hint = "run `reconcile --project` beside it; it cannot be a part of your own profile"
            raise failure("wrong-scope", "this describes a project", origin=written.origin, hint=hint)
        if written.value != PROJECT_SCOPE and target.project:
            message = "this describes the agent directory, not a project"
            raise failure("wrong-scope", message, origin=written.origin)
    if target.project and all(written.layer.file != os.path.realpath(paths[0]) for written in scopes):
        message = f"{display_name(paths[0])} does not say `scope: project`, so it describes your own agent directory"
        raise failure(
            "wrong-scope", message, hint="add that line, or read the file before you apply it without --project"
        )


def require_setup(profile: Profile, target: Target) -> None:
    if (name := target.setup) and name not in profile.setups():
        hint = did_you_mean(name, profile.setups()) or f"declare it first, as `setups: {{{name}: {{}}}}`"
        raise failure("unknown-setup", f"the profile has no setup `{name}`", hint=hint)
