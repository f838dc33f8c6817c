"""Whether a command is about the agent directory or about a project, which a profile says with `scope`."""

import os
from collections.abc import Sequence

from reconciler import folders
from reconciler.engine.machine.fence import ProjectFence
from reconciler.engine.model.location import Target
from reconciler.errors import failure
from reconciler.pi import project
from reconciler.profile.layers import Profile
from reconciler.profile.loading import PROJECT_SCOPE, display_name, is_project_file
from reconciler.workflows.selection import DEFAULT_FILE, Choice, as_file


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
        raise failure("profile-missing", f"{display_name(files[0])} does not exist", hint=hint)
    return project_target(os.path.dirname(files[0]), agent_dir), choice._replace(files=tuple(files))


def target_here(agent_dir: str, *, project: bool) -> Target:
    """The target of a command that reads no profile, such as `rollback`."""
    is_project = project or is_project_file(os.path.abspath(DEFAULT_FILE))
    return project_target(os.getcwd(), agent_dir) if is_project else Target.agent(agent_dir)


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
