"""The health check: whether a plan could stop pi from starting, and whether pi starts."""

from reconciler.engine.model.changes import Action, Plan
from reconciler.folders import is_within
from reconciler.pi import locate
from reconciler.pi.probe import look
from reconciler.pi.sources import parse_source
from reconciler.progress import Progress
from reconciler.sections.context import Context
from reconciler.sections.packages import local_folders
from reconciler.sections.settings import resource_array

_CAN_STOP_PI = ("pi", "packages", "extensions", "patches")


def can_stop_pi(plan: Plan, context: Context) -> bool:
    listed = (parse_source(entry, context.root).name for entry in resource_array(context, "extensions"))
    code = [context.live.path("extensions"), *listed, *local_folders(context)]
    for change in plan.shown:
        if change.action is Action.RELEASE or change.conditions.blocker:
            continue
        if change.address[0] in _CAN_STOP_PI or change.address[:2] == ("settings", "extensions"):
            return True
        path = context.live.path(change.location.file)
        if change.address[0] == "files" and any(is_within(path, folder) for folder in code):
            return True
    return False


def complaint_at_start(agent_dir: str, progress: Progress) -> str | None:
    """What pi says if it does not start. None if it does, or if there is no pi to ask."""
    if (pi := locate.find_pi(agent_dir)) is None:
        return None
    with progress("Checking that pi starts"):
        sight = look(pi, agent_dir)
    return None if sight.started else sight.last_words or "it said nothing"
