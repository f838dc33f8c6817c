"""Finding the updates that a real pi accepts, by trying them as `verify` does."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from reconciler.editing import moves
from reconciler.editing.moves import Move
from reconciler.editing.session import Editing
from reconciler.engine.model.ownership import Subset, exact_spelling
from reconciler.sections.evidence import UNCONFIRMED
from reconciler.system.errors import Notice, ReconcileError
from reconciler.system.progress import Progress
from reconciler.workflows.verify import verify

_UNCONFIRMED = "unconfirmed"


class Prover:
    """`choices` holds, for each thing, its moves from the best down."""

    def __init__(self, editing: Editing, choices: Sequence[list[Move]], progress: Progress) -> None:
        self._editing, self._choices, self._progress = editing, choices, progress
        self.taken: list[Move] = []
        self.refused: list[tuple[Move, list[Notice]]] = []

    def prove(self) -> None:
        """All at once, so one trial is usually enough. A group that fails is halved until the faulty one is alone."""
        self._take(self._choices)
        if not self.taken and (errors := [each for each in self._without_updates if each.code != _UNCONFIRMED]):
            message = "the profile fails `reconcile verify` without any update too, so none can be proved"
            raise ReconcileError(*errors, Notice("unproved", message, hint="--no-verify updates all the same"))

    def _take(self, group: Sequence[list[Move]], known_faults: list[Notice] | None = None) -> list[Notice]:
        """Returns the faults of the group as a whole."""
        best = [choice[0] for choice in group]
        faults = known_faults or self._faults_of(best)
        if not faults:
            self.taken += best
        elif len(group) > 1:
            half = len(group) // 2
            # If the first half passes, the second on top of it is the very trial that has just failed.
            self._take(group[half:], None if self._take(group[:half]) else faults)
        else:
            self.refused.append((best[0], faults))
            if group[0][1:]:
                self._take([group[0][1:]])
        return faults

    def _faults_of(self, more: list[Move]) -> list[Notice]:
        """What pi does not confirm even without the updates is not their fault."""
        names = more[0].tracked.source if len(more) == 1 else f"{len(more)} updates"
        faults = self._trial([*self.taken, *more], names)
        if errors := [each for each in faults if each.code != _UNCONFIRMED]:
            return errors
        return [each for each in faults if each.address not in {old.address for old in self._without_updates}]

    @cached_property
    def _without_updates(self) -> list[Notice]:
        return self._trial([], "the profile as it is")

    def _trial(self, made: list[Move], what: str) -> list[Notice]:
        editing, saved = self._editing, self._editing.files
        # What is neither pinned nor installed has no version to stay at, so a trial that holds it back leaves it out.
        absent = [choice[0].tracked for choice in self._choices if choice[0].tracked.current is None]
        held = [each for each in absent if each.floats and all(move.tracked is not each for move in made)]
        skip = [exact_spelling(each.address) for each in held if each.address[0] == "packages"]
        request = replace(editing.request, subset=Subset.of((), skip), applying=False)
        editing.files = saved.copy()
        try:
            moves.make(editing, made)
            with self._progress(f"Proving {what} on a real pi"):
                verdict = verify(request, sources=editing.files.preview())
        except ReconcileError as error:
            return list(error.notices)
        finally:
            editing.files = saved
        checks = [each for each in verdict.checks if each.status == UNCONFIRMED and request.subset.covers(each.address)]
        return verdict.errors + [Notice(_UNCONFIRMED, each.detail, each.address) for each in checks]
