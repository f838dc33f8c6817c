"""What is live and outside a policy's `only`."""

import os
from collections.abc import Iterator

from reconciler.disk import trail
from reconciler.engine.model.ownership import POLICY_CODE, Policy
from reconciler.pi import discovery, files
from reconciler.pi.locate import Pi
from reconciler.pi.precedence import DISABLED, UNSUPPORTED, UNTRUSTED, Item
from reconciler.pi.resource_kinds import KINDS
from reconciler.pi.setup import Setup
from reconciler.secrets.redactor import mask_text
from reconciler.sections.context import Context
from reconciler.system import folders
from reconciler.system.errors import Notice, Origin

_NOT_IN_USE = (DISABLED, UNSUPPORTED, UNTRUSTED)
_KINDS = {kind.section: kind for kind in KINDS}


def violations(policy: Policy, setup: Setup) -> list[Notice]:
    """All that pi would use in `setup` against the policy, be it the user's or a trusted project's."""
    found = []
    for section in dict.fromkeys(clause.section for clause in policy.only):
        for item in _items(policy, section, setup):
            clause = policy.only_against((section, item.name))
            if clause and item.state not in _NOT_IN_USE:
                is_login = item.path == f"{setup.user.path}/{files.AUTH}"
                message = f"there is a login for it, and {clause}" if is_login else str(clause)
                hint = "run /logout in pi" if is_login else "remove it"
                origin = Origin(folders.contract_home(item.path))
                found.append(Notice(POLICY_CODE, mask_text(message), (section, item.name), origin, hint))
    return list(dict.fromkeys(found))


def violations_on_machine(context: Context) -> list[Notice]:
    """The violations on the disk at this moment. The result is the same whichever folder the command runs in."""
    policy = context.ownership.policy
    if not (policy.only and context.live.is_real):
        return []
    if context.project:
        return violations_in_project(policy, context.project, context.installed)
    setup = Setup(context.live.target.agent_dir, os.devnull, context.installed)
    trail.note(f"{setup.user.path}/{files.SETTINGS}")
    return violations(policy, setup)


def violations_in_project(policy: Policy, project: str, pi: Pi | None) -> list[Notice]:
    """What the project itself brings against the policy, once it is trusted. It is the same on every machine."""
    found = violations(policy, Setup(os.devnull, project, pi, as_if_trusted=True))
    return [each for each in found if each.origin and folders.is_within(folders.expand_home(each.origin.file), project)]


def _items(policy: Policy, section: str, setup: Setup) -> Iterator[Item]:
    if section == "providers":
        yield from (*setup.providers(), *setup.logins())
    elif section == "mcp":
        yield from setup.servers()
    elif section == "packages":
        for config, source in setup.sources():
            for name in (source.identity, source.installs):
                yield config.unless_untrusted(Item(name, f"{config.path}/{files.SETTINGS}", config.name))
    elif _KINDS[section].read_by:
        kind = _KINDS[section]
        for config in setup.configs:
            for entry in discovery.visible_entries(setup.disk, f"{config.path}/{kind.folder}"):
                if entry.name.endswith(kind.suffix):
                    yield config.unless_untrusted(Item(entry.name.removesuffix(kind.suffix), entry.path, config.name))
    else:
        # Where the policy lists the packages, what one of them brings is judged with that package.
        judged = {source.identity for _, source in setup.sources()} if policy.only_of("packages") else set()
        yield from (item for item in setup.resources(_KINDS[section]) if item.origin not in judged)
