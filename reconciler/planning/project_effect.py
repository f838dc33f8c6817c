"""What a project overrides of the user's own setup, and what in it breaks the machine's policy."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.documents.values import MISSING, Json, Members, as_map, same
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.model.ownership import POLICY_CODE, Ownership, Policy
from reconciler.engine.store.project_state import ProjectState
from reconciler.pi import facts, files, mcp, project
from reconciler.pi.locate import Pi
from reconciler.pi.precedence import ACTIVE, DISABLED, SHADOWED
from reconciler.pi.project import AGENT_ONLY_SETTINGS
from reconciler.pi.resource_kinds import LOADED_BY_PI
from reconciler.pi.setup import Setup
from reconciler.planning.plan import load
from reconciler.planning.planned import Request
from reconciler.planning.scope import project_target
from reconciler.planning.selection import checked_out, last_selection
from reconciler.sections import instructions, models
from reconciler.sections.context import Context, Network
from reconciler.sections.policy.reading import read_policy
from reconciler.sections.policy.violations import violations_in_project
from reconciler.sections.registry import SECTIONS
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, Origin, ReconcileError

# pi joins these lists with the user's, or does not read them from a project at all.
_NOT_OVERRIDDEN = ("packages", *files.RESOURCE_ARRAYS, *AGENT_ONLY_SETTINGS, *facts.BOOKKEEPING)


class ProjectEffect(NamedTuple):
    """Where the folder is not trusted yet, this is what trusting it would do."""

    is_trusted: bool
    ledger: Ledger
    overrides: list[Address]
    violations: list[Notice]
    warnings: list[Notice]


def effect_of_project(agent_dir: str, cwd: str, pi: Pi | None) -> ProjectEffect:
    effect = ProjectEffect(project.is_trusted(cwd, agent_dir), Ledger(), [], [], [])
    if not project.project_resources(cwd) or folders.is_within(os.path.realpath(folders.home()), os.path.realpath(cwd)):
        return effect
    try:
        effect = effect._replace(ledger=ProjectState(project_target(cwd, agent_dir)).load_ledger()[0])
    except ReconcileError as error:
        effect.warnings.extend(error.notices)
    setup = Setup(agent_dir, cwd, pi, as_if_trusted=True)
    changed = dict([*_changed_settings(setup, effect.warnings), *_replaced_things(setup, Setup(agent_dir, None, pi))])
    effect.overrides.extend(address for address, is_users in changed.items() if is_users)
    try:
        policy = _machines_policy(agent_dir)
    except ReconcileError as error:
        effect.warnings.append(Notice(POLICY_CODE, f"this machine's policy could not be read: {error}"))
        return effect
    effect.violations.extend(violations_in_project(policy, cwd, pi))
    for address in changed:
        if clause := next((each for each in policy.final if each.pattern.covers(address)), None):
            origin = Origin(folders.contract_home(setup.project.path))
            effect.violations.append(Notice(POLICY_CODE, str(clause), address, origin, "remove it"))
    return effect


def _changed_settings(setup: Setup, warnings: list[Notice]) -> Iterator[tuple[Address, bool]]:
    """Each value that the project makes different, and whether the user has one of their own."""

    def differences(address: Address, projects: Json, users: Json) -> Iterator[tuple[Address, bool]]:
        if isinstance(projects, Members):  # A list replaces the user's whole.
            projects, users = list(projects), list(users) if isinstance(users, Members) else users
        if isinstance(projects, dict) and (users is MISSING or isinstance(users, dict)) and address[0] != "models":
            for key, value in projects.items():
                yield from differences((*address, key), value, as_map(users).get(key, MISSING))
        elif not same(projects, users):
            yield address, users is not MISSING

    try:
        own = files.read_document(setup.project.path, files.SETTINGS).keyed
    except ReconcileError as error:
        warnings.extend(error.notices)
        return
    users = files.format_of(files.SETTINGS, setup.user.path).to_keyed((), setup.user.settings)
    addresses = {setting: ("models", key) for key, setting in models.SETTING_OF.items()}
    for key, value in own.items():
        if key not in _NOT_OVERRIDDEN:
            yield from differences(addresses.get(key, ("settings", key)), value, users.get(key, MISSING))


def _replaced_things(here: Setup, elsewhere: Setup) -> Iterator[tuple[Address, bool]]:
    """What the user has in every other folder, and the project replaces or switches off."""
    for kind in LOADED_BY_PI:
        usual = {item.path for item in elsewhere.resources(kind) if item.state == ACTIVE}
        lost = (item for item in here.resources(kind) if item.path in usual and item.state in (SHADOWED, DISABLED))
        yield from (((kind.section, item.name), True) for item in lost)
    packages = [{source.identity for config, source in here.sources() if config is each} for each in here.configs]
    yield from ((("packages", identity), True) for identity in sorted(set.intersection(*packages)))
    servers = [set(as_map(REAL.read_object(f"{each.path}/{files.MCP}").get(mcp.SERVERS))) for each in here.configs]
    if here.mcp_reader:
        yield from ((("mcp", name), True) for name in sorted(set.intersection(*servers)))
    for key in ("system", "appendSystem"):
        projects, users = (os.path.isfile(f"{each.path}/{instructions.FILES[key]}") for each in here.configs)
        if projects:
            yield ("instructions", key), users


def _machines_policy(agent_dir: str) -> Policy:
    """The policy of the profile that was last applied, read without the network."""
    target = Target.agent(agent_dir)
    selection = last_selection(target)
    if selection is None:
        return Policy()
    live, request = Live(target), Request(target, network=Network.OFFLINE, only_cached=True)
    loaded = load(request, checked_out(selection, Network.OFFLINE, only_cached=True), live)
    profile = loaded.profile.seen_from(live.root)
    return read_policy(Context(profile, live, Ledger(), Ownership(), loaded.locks, section_names=list(SECTIONS)))
