"""What a project's plan leaves out, because it is about this machine and not about the files that are committed."""

from reconciler.documents.values import MISSING
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Action, Plan
from reconciler.engine.model.location import Kind
from reconciler.pi.project import is_trusted
from reconciler.planning.planned import NOT_INSTALLED
from reconciler.system.errors import Notice


def for_a_clone(plan: Plan, live: Live, *, applying: bool) -> Plan:
    """No clone has its dependencies, so only an apply installs them, and only where pi would run the project's code."""
    # Merging two branches can bring back the ledger's line for something that one of them has removed.
    changes = [each for each in plan.changes if each.action is not Action.RELEASE or each.before is not MISSING]
    plan = plan._replace(changes=tuple(changes))
    installs = [
        change
        for change in changes
        if change.location.kind is Kind.DEPENDENCIES
        and change.action in (Action.CREATE, Action.UPDATE)
        and not change.conditions.blocker
    ]
    may_install = bool(installs and live.is_real and is_trusted(live.target.project, live.target.agent_dir))
    if not installs or (applying and may_install):
        return plan
    hint = "`reconcile --project` installs them"
    if not may_install:
        hint = "npm could run the project's code, so first trust the folder in pi; then " + hint
    message = "these dependencies are not installed on this machine"
    warnings = [Notice(NOT_INSTALLED, message, each.address, each.origin, hint) for each in installs]
    return plan.without({each.location for each in installs}).with_notices(warnings=warnings if live.is_real else ())
