"""Joining an edit that was made here with the profile's changes to the same text."""

from collections.abc import Callable

from reconciler import git
from reconciler.documents.parsing import decode, encode
from reconciler.documents.values import MISSING
from reconciler.editing.edits import BOTH_CHANGED, Edit, Findings, undoing
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.location import Kind
from reconciler.engine.stage.staging import stage
from reconciler.engine.store.bases import is_text, read_base
from reconciler.planning.planned import Planned
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Notice

Spares = Callable[[Edit], bool]


def text_of(live: Live, value: Value) -> bytes:
    """Of a file or a block."""
    if contents.is_regular(value):
        return live.library.read(value.detail)
    return b"" if value is MISSING else encode(f"{value}\n")


def base_text(live: Live, edit: Edit) -> bytes | None:
    if contents.is_regular(edit.base):
        return read_base(live, edit.base.detail)
    return text_of(live, edit.base) if edit.location.kind is Kind.BLOCK and edit.base is not MISSING else None


def merged_text(live: Live, edit: Edit) -> bytes | None:
    """This machine's text with the profile's own changes, or None where the two cannot be joined."""
    here, declared = text_of(live, edit.here), text_of(live, edit.declared)
    if not edit.has_changed_in_profile or (edit.declared is not MISSING and declared == here):
        return here
    base = base_text(live, edit)
    if base is None or edit.declared is MISSING:
        return None
    for convert in (contents.with_lf, contents.with_crlf):  # git or an editor may have changed all ends of one side.
        if convert(base) != base and any(b"\n" in side and convert(side) == side for side in (here, declared)):
            base, here, declared = map(convert, (base, here, declared))
            break
    if base in (here, declared):  # On one side only the run bit or the line ends have changed.
        return declared if base == here else here
    return git.merge_texts(base, here, declared) if all(map(is_text, (base, here, declared))) else None


def with_edits_spared(planned: Planned, spares: Spares) -> Planned:
    """The plan, with these edits left on the machine. Where the profile has changed too, it merges or has a conflict.

    The base then moves to the profile's text, which the machine now holds with the edit on top.
    """
    live, plan = planned.context.live, planned.plan
    changes, untouched, conflicts = {change.location: change for change in plan.changes}, set(), []
    for edit in Findings(planned).edits() if changes else ():
        # pi's entry for a package goes with the installed code, which holds no edit.
        is_bookkeeping = edit.address[-1] in SECTIONS[edit.address[0]].inspecting.bookkeeping
        is_at_stake = edit.location in changes and edit.base is not MISSING and not edit.is_only_the_run_bit
        if not is_at_stake or is_bookkeeping or edit.location.kind is Kind.PI or not spares(edit):
            continue
        if not edit.has_changed_in_profile:
            untouched.add(edit.location)
        elif (merged := _merged_value(live, edit)) is not MISSING:
            changes[edit.location] = changes[edit.location]._replace(after=merged, edited=None)
        else:
            message = "was edited here, and the new version changes the same place"
            hint = f"to give the edit up, run {undoing(edit.address)}; the history keeps it"
            conflicts.append(Notice(BOTH_CHANGED, message, edit.address, edit.claim.origin, hint))
    spared = plan._replace(changes=tuple(changes[change.location] for change in plan.changes)).without(untouched)
    if spared.changes == plan.changes and not conflicts:
        return planned
    spared = spared._replace(conflicts=(*plan.conflicts, *conflicts))
    return planned._replace(plan=spared, staged=stage(spared, planned.snapshot.documents, planned.context.ledger, live))


def _merged_value(live: Live, edit: Edit) -> Value:
    is_block = edit.location.kind is Kind.BLOCK and edit.here is not MISSING
    is_file = contents.is_regular(edit.here) and contents.is_regular(edit.declared)
    if not (is_block or is_file) or (text := merged_text(live, edit)) is None:
        return MISSING
    if is_block:
        return decode(text).removesuffix("\n")
    return contents.file_value(live.library.keep(text), 0o100 if contents.is_program(edit.declared) else 0)
