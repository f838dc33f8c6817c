"""`add`: declare packages, resources and providers, pin them, and plan for them alone."""

from collections.abc import Callable, Iterable, Sequence

from reconciler.capture.claude.reading import is_plugin
from reconciler.documents.edits import Delete
from reconciler.editing import pinning
from reconciler.editing.adding.claude import add_claude
from reconciler.editing.adding.packages import add_package
from reconciler.editing.adding.resources import add_local, add_repository
from reconciler.editing.adding.sources import Added, PackageToAdd, Repository, read_source
from reconciler.editing.editor import declare
from reconciler.editing.files import is_downloaded
from reconciler.editing.run import refusing_hidden_text
from reconciler.editing.session import Editing
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.ownership import Pattern
from reconciler.pi.resource_kinds import KINDS, SKILLS
from reconciler.planning.planned import Planned
from reconciler.sections import pin
from reconciler.sections.context import Network
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Address, ReconcileError, failure

Step = Callable[[Editing], Added]  # It declares one source.
_KINDS = {kind.noun: kind for kind in KINDS}
_SPELT_BY_SECTION = {each.inspecting.noun: each.spelling.added for each in SECTIONS.values() if each.spelling.added}
NOUNS = [*_KINDS, *_SPELT_BY_SECTION]  # What `--as` takes.


def add(editing: Editing, steps: Iterable[Step]) -> Planned:
    before = editing.declared_now()
    added = [step(editing) for step in steps]
    addresses = [address for each in added for address in each.addresses]
    for address in addresses:
        _lift_omission(editing, address)
    pinning.follow_edit(editing)
    editing.report["brings"] = [each.shown() for each in added]
    needs_pi = before.context.installed is None and any(address[0] == "packages" for address in addresses)
    planned = editing.plan_for_edit(before, [*addresses, pin.ADDRESS] if needs_pi else addresses)
    for address in addresses:
        _require_declared(planned, address)
    skipped = (*(notice for each in added for notice in each.skipped), *planned.plan.skipped)
    planned = planned._replace(plan=planned.plan._replace(skipped=skipped)).reviewed(editing.reviewer)
    remote = {address for each in added if each.version for address in each.addresses}
    touched = {change.address[:2] for change in planned.plan.changes}
    return refusing_hidden_text(planned, own=touched - remote - planned.context.commit_behind.keys())


def add_source(editing: Editing, text: str, noun: str | None, skills: Sequence[str], *, as_package: bool) -> Added:
    if skills and noun not in (None, SKILLS.noun):
        raise failure("usage", "--skill goes only with skills")
    if noun in _SPELT_BY_SECTION:
        address, value = _SPELT_BY_SECTION[noun](text)
        declare(editing, address, value)
        return Added(text, {address[0]: [address[1]]}, [address[:2]])
    kind, offline = SKILLS if skills else _KINDS.get(noun or ""), editing.request.network is Network.OFFLINE
    source = read_source(editing.live.sources, text, as_package=as_package, has_kind=bool(kind), offline=offline)
    if isinstance(source, PackageToAdd):
        if kind:
            hint = f"a package comes whole; for some of its {kind.section}, name its repository by URL"
            raise failure("usage", f"{'--skill' if skills else '--as'} does not go with the package {text}", hint=hint)
        return add_package(editing, source)
    if isinstance(source, Repository):
        return add_repository(editing, source, kind, skills)
    if not kind and is_plugin(source.path):
        return add_claude(editing, source.path)
    return add_local(editing, source, kind, skills)


def _lift_omission(editing: Editing, address: Address) -> None:
    """Take back the `omit` that `remove` wrote for something that a repository declares."""
    for section in editing.profile.mentions("ownership"):
        for text, mode in section.fields().items():
            pattern = Pattern(text)
            is_exactly_this = pattern.reading(address) == address
            if mode.value == Mode.OMIT and is_exactly_this and not is_downloaded(section.layer.file):
                editing.files.edit(section.layer, Delete(("ownership", text), prune=True))


def _require_declared(planned: Planned, address: Address) -> None:
    """A line that would have no effect is not saved."""
    if any(claim.address[:2] == address and claim.mode is not Mode.ABSENT for claim in planned.desired.claims):
        return
    if reasons := [notice for notice in planned.context.skipped if notice.address[:2] == address]:
        raise ReconcileError(*reasons)
    if rule := planned.context.ownership.rule_for(address, 0):
        message = f"the rule `{rule.pattern.text}: {rule.mode}` leaves this out"
        raise failure("left-out", message, address=address, origin=rule.origin, hint="change that rule first")
