"""One attempt at editing the profile: what it is now, where a change goes, and the plan with the changes made."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from reconciler.documents.values import Json, same
from reconciler.documents.yaml_text import Node
from reconciler.editing.edits import Edit
from reconciler.editing.files import ProfileFiles, is_downloaded
from reconciler.editing.joining import Spares, with_edits_spared
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.ledger import Entry, Ledger
from reconciler.engine.model.location import Kind
from reconciler.engine.model.ownership import Subset
from reconciler.pi.install.trees import Tree
from reconciler.pi.sources import Source
from reconciler.planning.plan import load, prepare
from reconciler.planning.planned import Loaded, Planned, Request
from reconciler.planning.review import Reviewer
from reconciler.planning.selection import checked_out, followed, select
from reconciler.profile.layers import Layer, Profile
from reconciler.profile.loading import PERSONAL_FILE, display_name
from reconciler.report.view import PlanView
from reconciler.secrets import redactor
from reconciler.sections.context import Context
from reconciler.sections.model_servers import Trust
from reconciler.sections.registry import SECTIONS, compile_profile, ownership_of
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, failure, prefixes
from reconciler.system.progress import Progress, silently
from reconciler.workflows.questions import Answers


class How(NamedTuple):
    """How a command is run, whatever its edit is."""

    dry_run: bool = False
    apply: bool = True  # Without it, the profile is saved and the plan is only shown.
    to: str | None = None  # The file that takes what is new.
    progress: Progress = silently
    answers: Answers | None = None  # None where there is no one to ask.


class Declared(NamedTuple):
    context: Context  # Its errors are not raised, so that a command can take out what is faulty.
    claims: list[Claim]


class Editing:
    """Nothing is loaded or planned until it is asked for, and nothing twice."""

    def __init__(
        self, request: Request, ledger: Ledger, live: Live, warnings: Sequence[Notice] = (), how: How | None = None
    ):
        chosen = request.selection or select(request.choice, followed(request.target, ledger))
        self.selection = checked_out(chosen, request.network)
        self.request = replace(request, selection=self.selection)
        self.ledger, self.live, self.warnings = ledger, live, list(warnings)
        self.how = how or How()
        self.progress = self.how.progress
        self.files = ProfileFiles(self.live.sources)
        self.report: dict[str, Json] = {}  # More fields for the view's `profile`, with secrets masked.
        self.versions: dict[str, str] = {}  # What each new floating source comes to, by `lock_key`, for a lock to pin.
        self.trees: dict[Source, Tree | None] = {}  # What npm has resolved, so that no plan asks again.
        self.reviewer = Reviewer()
        self.conclude: Callable[[PlanView], None] = lambda _view: None  # Adds the command's own result to the run's.

    @cached_property
    def loaded(self) -> Loaded:
        """The profile before any change. An invalid one raises."""
        return load(self.request, self.selection, self.live)

    @property
    def profile(self) -> Profile:
        return self.loaded.profile

    @property
    def trust(self) -> Trust:
        return Trust.DRY_RUN if self.how.dry_run else Trust.FULL

    @cached_property
    def context(self) -> Context:
        """For spelling an address, which does not depend on the changes."""
        return self._context_of(self.loaded, self.live)

    def context_now(self) -> Context:
        """A context for the profile with the changes so far. Nothing is compiled yet."""
        live = Live(self.request.target, self.files.preview())
        loaded = load(self.request, self.selection, live, self.ledger)
        live.disk = self.live.disk
        return self._context_of(loaded, live if self.files else self.live)

    def _context_of(self, loaded: Loaded, live: Live) -> Context:
        profile, network = loaded.profile.seen_from(live.root), self.request.network
        redactor.learn([layer.root.value for layer in profile.layers])
        return Context(
            profile, live, self.ledger, ownership_of(profile), loaded.locks, network, checkout=self.selection.checkout
        )

    def declared_now(self) -> Declared:
        context = self.context_now()
        return Declared(context, compile_profile(context, Subset()).claims)

    def plan_before(self, subset: Subset | None = None) -> Planned:
        """The plan for the profile as it is. Its layers have the same nodes as `profile`, so `keys_of` takes both."""
        request = replace(self.request, loaded=self.loaded, subset=subset or self.request.subset)
        return prepare(request, self.ledger, self.live, self.warnings)

    def plan_after(
        self, subset: Subset | None = None, ledger: Ledger | None = None, spares: Spares = lambda _edit: True
    ) -> Planned:
        """The plan for the profile with the changes in `files`. It raises if they make the profile invalid.

        `ledger` is what to plan from, if not the machine's own. The edits that it `spares` stay on the machine.
        """
        request = replace(self.request, subset=subset or self.request.subset)
        live = Live(request.target, self.files.preview())
        planned = prepare(request, ledger or self.ledger, live, self.warnings)
        live.disk = self.live.disk  # The run that saves the changes must find what is really there.
        return with_edits_spared(planned, spares)

    def plan_for_edit(self, before: Declared, named: Sequence[Address] = (), ledger: Ledger | None = None) -> Planned:
        """Plan for what is `named`, and for all else that the edit changed, such as the dependencies of a new skill.

        Other differences between the machine and the profile are left alone. With a `ledger`, the plan prunes.
        """
        after = self.declared_now()
        old, new = ({claim.location: claim for claim in each.claims} for each in (before, after))
        touched, asked_for = set(named), set(named)
        for location in old.keys() | new.keys():
            if not (location in old and location in new and same(old[location].value, new[location].value)):
                address = (new.get(location) or old[location]).address
                touched.add(address if location.kind is Kind.VALUE else address[:2])
        # An address that was never applied and is no longer declared would be an error in a subset.
        known: list[Claim | Entry] = [*after.claims, *(ledger or self.ledger).entries.values()]
        only = sorted(touched & {outer for each in known for outer in prefixes(each.address)[1:]})
        self.request = replace(self.request, prunes=ledger is not None)

        def spares(edit: Edit) -> bool:
            """A value that the command itself sets is the user's newer word."""
            is_named = not asked_for.isdisjoint(prefixes(edit.address)[1:])
            return not (is_named and edit.location.kind is Kind.VALUE and edit.has_changed_in_profile)

        return self.plan_after(Subset.exactly(only) if only else Subset.of((), SECTIONS), ledger, spares)

    @contextmanager
    def trying(self) -> Iterator[None]:
        """The changes that are made in the block last only as long as it does."""
        kept, self.files = self.files, self.files.copy()
        try:
            yield
        finally:
            self.files = kept

    def discard_changes(self) -> None:
        self.files = ProfileFiles(self.live.sources)

    def first_layer(self) -> Layer:
        return self._layer_of(self.selection.paths()[0])

    def is_writable(self, layer: Layer) -> bool:
        """One from git is not. Nor does a setup write to a layer that the others share."""
        is_shared = self.request.target.setup and not (layer.setup or layer.is_personal)
        return not (is_shared or is_downloaded(layer.file))

    def writable(self, layer: Layer, *, for_all: bool = False) -> Layer:
        """Where a change to this layer goes: to itself, or else to the setup's own layer, or else to pi.local.yaml.

        A change that is meant `for_all` setups stays in a layer that they share.
        """
        if self.is_writable(layer) or (for_all and not is_downloaded(layer.file)):
            return layer
        own = [each for each in self.profile.layers if each.setup and self.is_writable(each) and each.rank > layer.rank]
        return own[-1] if own else self.personal_layer()

    def layer_for_new(self) -> Layer:
        """`--to`, or else the first profile file, or where a change to that goes."""
        if self.how.to is None:
            return self.writable(self.profile.layers[0] if self.request.target.setup else self.first_layer())
        path = folders.absolute(self.how.to)
        is_personal = os.path.realpath(path) == os.path.realpath(self.live.path(PERSONAL_FILE))
        is_personal = is_personal or (self.how.to == PERSONAL_FILE and not os.path.exists(path))
        if is_personal and not self.request.target.project:
            return self.personal_layer()
        return self._layer_of(path)

    def personal_layer(self) -> Layer:
        """pi.local.yaml, which the first edit creates if it is missing.

        A project has none. Its first file is stronger than anything from git, and so serves instead.
        """
        if self.request.target.project:
            return self.first_layer()
        path = self.live.path(PERSONAL_FILE)
        if os.path.exists(path):
            return self._layer_of(path)
        real, rank = os.path.realpath(path), len(self.profile.layers)
        return Layer(rank, display_name(path), os.path.dirname(real), Node({}, (1, 1)), is_personal=True, file=real)

    def _layer_of(self, path: str) -> Layer:
        real = os.path.realpath(path)
        for layer in self.profile.layers:
            if layer.file == real and not (layer.keys or layer.imported):
                return layer
        shared = (layer for layer in self.profile.layers if not (layer.is_personal or layer.imported))
        names = [layer.name for layer in shared if not is_downloaded(layer.file)]
        if not self.request.target.project:
            names.append(PERSONAL_FILE)
        hint = f"name one of: {', '.join(dict.fromkeys(names))}"
        raise failure("usage", f"{display_name(path)} is not a YAML file of this profile", hint=hint)
