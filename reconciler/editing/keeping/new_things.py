"""Taking in what is not declared, with `--new` or by its address. What there is to take, `init`'s capture decides."""

import re
from collections.abc import Iterator

from reconciler.capture.tree import Capture, Copy, Merge, is_declared, walk
from reconciler.documents.values import Json, Members, as_map
from reconciler.editing.init.reading import capture_machine, target_of
from reconciler.editing.keeping.drafts import Drafts, references_in
from reconciler.editing.keeping.edited_values import address_text
from reconciler.editing.keeping.finding import Findings
from reconciler.editing.keeping.model import Outcome, Wishes
from reconciler.editing.keeping.new_copies import take_copies
from reconciler.editing.keeping.undeclared import Declared, undeclared
from reconciler.editing.session import Editing
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.ownership import Pattern
from reconciler.sections.addresses import reading_among
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Address, Notice, ReconcileError, failure
from reconciler.system.wording import did_you_mean


class NewThings:
    def __init__(self, editing: Editing, findings: Findings, wishes: Wishes, drafts: Drafts, outcome: Outcome) -> None:
        self.editing, self.planned, self.wishes, self.outcome = editing, findings.planned, wishes, outcome
        self.draft = drafts.of(editing.layer_for_new())
        # What the profile has just dropped comes back only by name.
        self.declared = Declared(self.planned, with_drops=not wishes.named)
        notices = (*outcome.left, *outcome.conflicts, *outcome.errors)
        self.settled = {*outcome.addresses, *(notice.address for notice in notices)}
        self.known = self.settled | {claim.address for claim in findings.claims.values()}

    def take(self) -> None:
        if not self._needs_capture():
            return
        root, layer = self.editing.live.root, self.draft.layer
        targets = list(filter(None, (target_of(root, pattern) for pattern in self.wishes.named)))
        capture = capture_machine(self.editing.live.target, targets, folder=None if layer.is_personal else layer.folder)
        capture.skipped = list(map(_without_include_flag, capture.skipped))
        self._check_names(capture)
        copies = {}
        for address, value, lists in self._wanted_in(capture.tree, (), frozenset()):
            if forbidden := self._forbidden(address, value):
                (self.outcome.errors if self.wishes.names(address) else self.outcome.left).append(forbidden)
            elif isinstance(value, Copy):
                copies[address] = value
            else:
                self._take_value(address, value, lists)
        take_copies(copies, self.editing, self.planned.context, self.draft, self.wishes, self.outcome)
        self._take_rules(capture)
        self.outcome.left += [notice for notice in capture.skipped if self._concerns(notice)]

    def _needs_capture(self) -> bool:
        """A capture reads the whole machine, which is spared where each address names only what is declared."""
        if self.wishes.new:
            return True
        others = undeclared(self.planned)
        return any(
            len(pattern.parts) == 1 or not reading_among(pattern, self.known) or any(map(pattern.covers, others))
            for pattern in self.wishes.named
        )

    def _check_names(self, capture: Capture) -> None:
        captured = {address for address, _ in walk(capture.tree)}
        for pattern in self.wishes.named:
            is_in_a_copy = any(pattern.lies_below(at) for at, value in walk(capture.tree) if isinstance(value, Copy))
            if pattern.text in SECTIONS or reading_among(pattern, self.known | captured) or is_in_a_copy:
                continue
            if reasons := [notice for notice in capture.skipped if _is_about(pattern, notice)]:
                raise ReconcileError(*reasons)
            known = self.known | captured
            namesakes = sorted({"/".join(address[:2]) for address in known if address[1:2] == (pattern.text,)})
            hint = did_you_mean(pattern.text, map("/".join, known))
            if namesakes:
                hint = f"name it with its section: {', '.join(namesakes)}"
            raise failure("unknown-address", f"`{pattern.text}` matches nothing here or in the profile", hint=hint)

    def _wanted_in(
        self, holder: Json, outer: Address, lists: frozenset[int]
    ) -> Iterator[tuple[Address, Json, frozenset[int]]]:
        """Each widest address that is asked for and of which nothing is declared, with the lists around it."""
        if isinstance(holder, Members) or (len(outer) == 1 and SECTIONS[outer[0]].is_list):
            lists |= {len(outer)}
        for name, value in holder.items():
            address = (*outer, name)
            if address in self.settled or self.declared.has(address) or self._is_declared_file(address, value):
                continue
            is_divisible = isinstance(value, dict) and len(outer) not in lists
            is_named_inside = any(pattern.lies_below(address) for pattern in self.wishes.named)
            if not outer or self.declared.has_part_of(address):
                if isinstance(value, dict) and not (address == ("pi",) and self.declared.has_part_of(address)):
                    yield from self._wanted_in(value, address, lists)
            elif self.wishes.asks_for_new(address) or (is_named_inside and not is_divisible):
                yield address, value, lists
            elif is_named_inside:
                yield from self._wanted_in(value, address, lists)

    def _forbidden(self, address: Address, value: Json) -> Notice | None:
        policy = self.planned.context.ownership.policy
        for inner in [(), *(inner for inner, _ in walk(as_map(value)))]:
            if clause := policy.objection((*address, *inner), self.draft.layer.rank):
                return Notice("not-kept", str(clause), address)
        return None

    def _is_declared_file(self, address: Address, value: Json) -> bool:
        """The profile may reach the same file under another address, or be read from it."""
        context = self.planned.context
        if isinstance(value, Merge):
            return not self.declared.has_part_of(address) and self.declared.has_path(context.resolve(address[1]))
        return isinstance(value, Copy) and self.declared.has_or_reads(value.origin)

    def _take_value(self, address: Address, value: Json, lists: frozenset[int]) -> None:
        keys = SECTIONS[address[0]].keys_of(address)
        if is_declared(value):
            self.draft.set(keys, dict(value) if isinstance(value, Merge) else value, lists)
            self.outcome.taken.append(address)
        for place, reference in references_in(value, keys):
            self.draft.comment(place, reference, lists)

    def _take_rules(self, capture: Capture) -> None:
        """As in `init`: a file that may hold an extension's state is a `default`, and its settings are allowed."""
        for address in self.outcome.taken:
            if address in capture.defaults:
                self.draft.set_at(("ownership", address_text(address)), Mode.DEFAULT.value)
            if "/".join(address) in capture.allowed:
                self.draft.append("allow", "/".join(address))

    def _concerns(self, notice: Notice) -> bool:
        address = notice.address
        if any(self.declared.has(address[:length]) for length in range(1, len(address) + 1)):
            return False
        is_asked_for = self.wishes.asks_for_new(address) or any(_is_about(each, notice) for each in self.wishes.named)
        return is_asked_for and address not in self.settled


def _without_include_flag(notice: Notice) -> Notice:
    """Only `init` has that option."""
    return notice._replace(hint=re.sub(r"add --include .*", "put it in the profile yourself", notice.hint))


def _is_about(pattern: Pattern, notice: Notice) -> bool:
    return pattern.covers(notice.address) or (len(notice.address) > 1 and pattern.lies_below(notice.address))
