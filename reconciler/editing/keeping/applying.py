"""An apply with a person at hand, who is asked before an edit is overwritten."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.editing.edits import Wishes
from reconciler.editing.keeping.asking import difference, name_of
from reconciler.editing.keeping.run import keep
from reconciler.editing.session import How
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Action, Cause, Change, Edited, action_between
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.ownership import Subset
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Planned, Request
from reconciler.report.view import PlanView, Show
from reconciler.system.errors import Address, Notice
from reconciler.system.progress import Progress
from reconciler.workflows.apply import converge, with_consent
from reconciler.workflows.questions import Answers, Question, Topic


class _KeepFirstError(Exception):
    """Every question is answered, and some edits go into the profile before the apply."""


def apply_as_answered(request: Request, answers: Answers, show: Show, show_kept: Show, progress: Progress) -> PlanView:
    request = with_consent(request, answers)
    to_keep: list[Address] = []

    def plan(request: Request, ledger: Ledger, live: Live, warnings: Sequence[Notice]) -> Planned:
        planned = prepare(request, ledger, live, warnings)
        edited = [each for each in planned.plan.changes if _loses_an_edit(each, planned)]
        if not edited or planned.plan.errors or planned.plan.conflicts:
            return planned
        planned.view(with_diffs=False)  # This learns the secrets that a question must mask.
        # An edit that could not be kept stays as it is, like one that is skipped.
        letters = {
            each.address: "s" if each.address in to_keep else answers.to(_about(each, live)).letter for each in edited
        }
        answers.require_all()
        if not to_keep and "k" in letters.values():
            to_keep.extend(address for address, letter in letters.items() if letter == "k")
            raise _KeepFirstError
        staying = [address for address, letter in letters.items() if letter != "o"]
        if not staying:
            return planned
        subset = request.subset._replace(skip=(*request.subset.skip, *Subset.exactly(staying).only))
        request = replace(request, subset=subset, selection=planned.selection, network=request.network.once_asked)
        planned = prepare(request, ledger, live, warnings)
        skipped = (Notice("skipped", "was edited here, and stays as it is", address) for address in staying)
        return planned._replace(plan=planned.plan._replace(skipped=(*planned.plan.skipped, *skipped)))

    try:
        return converge(request, show, progress, plan)
    except _KeepFirstError:
        keeping = replace(request, subset=Subset(), force=False, network=request.network.once_asked)
        kept = keep(keeping, Wishes(Subset.exactly(to_keep).only), How(progress=progress, answers=answers))
    if kept.errors or kept.conflicts:
        return kept
    if not request.rehearsal:
        show_kept(kept)
    view = converge(request, show, progress, plan)
    view.has_edited_profile = kept.has_edited_profile
    return view


def _loses_an_edit(change: Change, planned: Planned) -> bool:
    """What was made here and `exact` would delete counts too. What `--reset` names is given up already."""
    is_stray = change.action is Action.DELETE and change.cause is Cause.DRIFT and change.displaces
    is_swept = is_stray and planned.context.ownership.mode_of(change.address) is Mode.EXACT
    return bool(change.edited or is_swept) and not planned.request.subset.resets(change.address)


def _about(change: Change, live: Live) -> Question:
    where = "here, and changed in the profile" if change.edited is Edited.BOTH else "here"
    edit = change._replace(action=action_between(change.after, change.before), before=change.after, after=change.before)
    lines = difference("From the profile's to yours", edit, live.library)
    heading = f"{name_of(change.address)} was edited {where}"
    if not change.edited:
        heading = f"{name_of(change.address)} is new here, and `exact` would delete it"
    return Question(Topic.OVERWRITE, heading, repr((change.before, change.after)), lines)
