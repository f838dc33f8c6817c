"""The health check: whether a plan could stop pi from starting, and whether pi starts."""

import tempfile
from enum import Enum, auto

from reconciler.disk import REAL
from reconciler.engine.model.changes import Action, Plan
from reconciler.engine.model.location import Kind
from reconciler.engine.store.unchecked import Unchecked
from reconciler.pi import locate
from reconciler.pi.probe import ProbeResult, look
from reconciler.pi.project import is_trusted
from reconciler.sections.context import Context
from reconciler.sections.registry import SECTIONS
from reconciler.system.progress import Progress


class Health(Enum):
    STARTS = auto()
    UNKNOWN = auto()  # pi had neither started nor failed when the time was up.
    STILL_BROKEN = auto()
    NEWLY_BROKEN = auto()


def is_check_due(plan: Plan, context: Context, owed: Unchecked | None) -> bool:
    """`owed` is the check that an earlier run did not live to make."""
    if context.project and not is_trusted(context.project, context.live.target.agent_dir):
        return False  # pi loads nothing from an untrusted project, and a health check must not run its code.
    return owed is not None or _can_stop_pi(plan, context)


def _can_stop_pi(plan: Plan, context: Context) -> bool:
    made = [change for change in plan.shown if change.action is not Action.RELEASE and not change.conditions.blocker]
    for name, section in SECTIONS.items():
        own = [change for change in made if change.address[0] == name]
        if own and section.can_stop_pi and section.can_stop_pi(context, own):
            return True
    return False


class HealthCheck:
    """Make one before the run, and ask it afterwards. A run is not to blame if pi did not start before it either."""

    def __init__(self, plan: Plan, context: Context, progress: Progress, owed: Unchecked | None) -> None:
        self._agent_dir, self._progress, self._pi_before = context.live.target.agent_dir, progress, context.installed
        self._project = context.project
        # If no code is loaded and pi itself stays, an empty folder can later show whether pi was already broken. That
        # saves starting it now.
        changes_pi = any(change.location.kind is Kind.PI for change in plan.changes)
        self.was_broken: bool | None = None
        if owed:
            self.was_broken = owed.was_broken
        elif not self._pi_before:
            self.was_broken = False
        elif changes_pi or self._project or _loads_code(context):
            self.was_broken = self._fails_to_start(self._pi_before, self._agent_dir, "Trying pi before the change")

    def after_run(self) -> tuple[Health, str]:
        """The verdict, and what pi said."""
        pi = locate.find_pi(self._agent_dir)
        after = self._start(pi, self._agent_dir, "Checking that pi starts") if pi else None
        if after is None or after.is_up:
            return Health.STARTS, ""
        said = after.last_words or "it said nothing"
        if after.timed_out:
            return Health.UNKNOWN, said
        return Health.STILL_BROKEN if self._was_broken() else Health.NEWLY_BROKEN, said

    def _was_broken(self) -> bool:
        if self.was_broken is None and self._pi_before:
            with tempfile.TemporaryDirectory(prefix="reconcile-") as empty:
                return self._fails_to_start(self._pi_before, empty, "Checking whether pi starts with an empty setup")
        return bool(self.was_broken)

    def _fails_to_start(self, pi: locate.Pi, agent_dir: str, message: str) -> bool:
        answers = self._start(pi, agent_dir, message)
        return not (answers.is_up or answers.timed_out)

    def _start(self, pi: locate.Pi, agent_dir: str, message: str) -> ProbeResult:
        with self._progress(message):
            return look(pi, agent_dir, self._project)


def _loads_code(context: Context) -> bool:
    settings = context.settings.keyed
    return bool(settings.get("packages") or settings.get("extensions") or REAL.listing(f"{context.root}/extensions"))
