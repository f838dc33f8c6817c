"""What `sync` and an apply ask about this machine's edits, and how each question is shown."""

import json
from difflib import SequenceMatcher

from reconciler import git
from reconciler.documents.values import MISSING, Json, same
from reconciler.editing.edits import Edit, Findings, is_ours_alone
from reconciler.editing.joining import base_text, text_of
from reconciler.engine.machine.library import Library
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Cause, Change, action_between
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.location import FILE_KINDS, Kind
from reconciler.engine.store.bases import is_text
from reconciler.report.outline import one_line, outline
from reconciler.report.text import COLOURS, Styled
from reconciler.report.view import PlanView, change_entry
from reconciler.system.errors import Address
from reconciler.workflows.questions import Question, Topic

_ALIKE = 0.6  # The share of its words that a renamed file still has.


def name_of(address: Address) -> str:
    return one_line("/".join(address))


def difference(label: str, change: Change, library: Library) -> list[Styled]:
    """One side's change, masked as in a plan."""
    [[line]] = outline(PlanView(changes=[change_entry(change, library)]), verbose=True).values()
    what = "deleted" if change.after is MISSING else one_line(line.what)
    details = [(f"    {each}".rstrip(), COLOURS.get(each[:1])) for each in line.details]
    return [(f"  {label}: {what}".rstrip(), None), *details]


def both_sides(change: Change, base: Value, library: Library) -> list[Styled]:
    """`change` leads from mine to theirs. Where the two have no base, that is all there is to show."""
    if base is MISSING:
        return difference("From mine to theirs", change, library)
    sides = {"Mine": change.before, "Theirs": change.after}
    changes = {
        label: change._replace(action=action_between(base, side), before=base, after=side)
        for label, side in sides.items()
    }
    return [line for label, each in changes.items() for line in difference(label, each, library)]


def about_values(heading: str, lines: list[Styled], mine: Json, theirs: Json) -> Question:
    texts = (
        "" if side is MISSING else json.dumps(side, indent=2, ensure_ascii=False) + "\n" for side in (mine, theirs)
    )
    draft = "<<<<<<< mine\n{}=======\n{}>>>>>>> theirs\n".format(*texts)
    return Question(Topic.BOTH_CHANGED, heading, draft, lines, "b", draft.encode(), is_value=True)


def about_texts(heading: str, lines: list[Styled], texts: tuple[bytes, bytes, bytes]) -> Question:
    """`texts` are the base, mine and theirs."""
    return Question(Topic.BOTH_CHANGED, heading, repr(texts), lines, draft=git.joined_texts(*texts, marked=True))


def texts_of(live: Live, edit: Edit) -> tuple[bytes, bytes, bytes] | None:
    """The base, mine and theirs, where both sides are text."""
    is_block = edit.location.kind is Kind.BLOCK
    if not all(contents.is_regular(side) or (is_block and side is not MISSING) for side in (edit.here, edit.declared)):
        return None
    texts = base_text(live, edit) or b"", text_of(live, edit.here), text_of(live, edit.declared)
    return texts if all(map(is_text, texts)) else None


def about_both_sides(live: Live, edit: Edit, *, can_keep: bool = True) -> Question:
    heading, base = f"{name_of(edit.address)} differs here and in the profile", edit.base
    if edit.replaces_a_map or edit.claim.traits.ordering:
        base = MISSING
    elif contents.is_regular(base):
        text = base_text(live, edit)
        base = MISSING if text is None else live.library.keep_file(text)
    declared = "a map" if edit.replaces_a_map else edit.declared
    action = action_between(edit.here, declared)
    change = Change(edit.address, edit.location, action, Cause.DRIFT, edit.here, declared, traits=edit.claim.traits)
    lines = both_sides(change, base, live.library)
    if can_keep and (texts := texts_of(live, edit)):
        return about_texts(heading, lines, texts)
    if can_keep and edit.location.kind is Kind.VALUE and not (edit.replaces_a_map or edit.claim.traits.ordering):
        return about_values(heading, lines, edit.here, edit.declared)
    return Question(Topic.BOTH_CHANGED, heading, repr((edit.here, edit.declared)), lines, "be" if can_keep else "mbe")


def about_deleted(thing: Address, claims: list[Claim], new_name: Address | None) -> Question:
    heading, content = f"{name_of(thing)} was deleted here", repr([claim.value for claim in claims])
    if new_name is None:
        return Question(Topic.DELETED, heading, content)
    lines = [("  Removing the old name from the profile adds the new one.", None)]
    return Question(Topic.DELETED, f"{name_of(thing)} was renamed here to {name_of(new_name)}", content, lines)


def about_new(address: Address, *, can_ignore: bool) -> Question:
    heading = f"{name_of(address)} is here, and not in the profile"
    return Question(Topic.NEW, heading, "", without="" if can_ignore else "i")


def new_name_of(thing: Address, claims: list[Claim], new: list[Address], findings: Findings) -> Address | None:
    """The undeclared thing beside a deleted one that holds most of what that held."""
    claims = [claim for claim in claims if not is_ours_alone(claim) and not claim.traits.container]
    if len(claims) == 1 and claims[0].location.kind not in FILE_KINDS:
        return None  # Two settings that are both `true` have nothing to do with each other.
    siblings = (address for address in new if address[:-1] == thing[:-1])
    for sibling in siblings:
        if 2 * sum(_is_found_as(claim, thing[-1], sibling[-1], findings) for claim in claims) > len(claims):
            return sibling
    return None


def _is_found_as(claim: Claim, old: str, new: str, findings: Findings) -> bool:
    kind, file, path = claim.location
    if kind is Kind.VALUE:
        moved = claim.location._replace(path=tuple(new if key == old else key for key in path))
        return moved != claim.location and same(findings.found(moved), claim.value)
    found = findings.found(claim.location._replace(file=f"/{file}".replace(f"/{old}", f"/{new}", 1)[1:]))
    if not (contents.is_regular(found) and contents.is_regular(claim.value)):
        return False
    before, after = (text_of(findings.context.live, side) for side in (claim.value, found))
    renamed = before.replace(old.encode(), new.encode())
    return SequenceMatcher(None, renamed.split(), after.split()).quick_ratio() > _ALIKE
