"""The health check: whether a plan could stop pi from starting, and whether pi starts."""

from reconciler.engine.model.changes import Action, Plan
from reconciler.pi import locate
from reconciler.pi.probe import look
from reconciler.progress import Progress
from reconciler.sections.context import Context
from reconciler.sections.registry import SECTIONS


def can_stop_pi(plan: Plan, context: Context) -> bool:
    made = [change for change in plan.shown if change.action is not Action.RELEASE and not change.conditions.blocker]
    for name, section in SECTIONS.items():
        own = [change for change in made if change.address[0] == name]
        if own and section.can_stop_pi and section.can_stop_pi(context, own):
            return True
    return False


def complaint_at_start(agent_dir: str, progress: Progress) -> str | None:
    """What pi says if it does not start. None if it does, or if there is no pi to ask."""
    if (pi := locate.find_pi(agent_dir)) is None:
        return None
    with progress("Checking that pi starts"):
        answers = look(pi, agent_dir)
    return None if answers.started else answers.last_words or "it said nothing"
