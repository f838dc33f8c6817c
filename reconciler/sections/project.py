"""What is different about claims in a project. Each section says for itself whether it applies there."""

import os
from collections.abc import Iterator

from reconciler.engine.machine.fence import OutsideError, ProjectFence
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.contents import Content, with_lf
from reconciler.engine.model.location import Kind
from reconciler.sections.context import Context
from reconciler.sections.section import Section
from reconciler.system import folders

SKIPPED = "not-in-project"


def claims_of(section: Section, context: Context) -> Iterator[Claim]:
    """Only the claims that stay inside the project. The fence would refuse the others later, without their line."""
    if section.why_not_in_project:
        _skip(section, context)
        return
    fence, refused = ProjectFence(context.live.target), set()
    for claim in section.claims(context):
        if not context.ownership.wants(claim.address, claim.layer):
            yield claim
            continue
        try:
            fence.require_writable(context.live.path(claim.location.file), follow=claim.location.kind is not Kind.NODE)
        except OutsideError as error:
            if claim.address[:2] not in refused:
                context.errors.append(error.notices[0]._replace(address=claim.address[:2], origin=claim.origin))
            refused.add(claim.address[:2])
        else:
            yield _as_checked_out(context, claim)


def names_this_machine(path: str) -> bool:
    """Whether a path in a project's settings would lead elsewhere in another clone."""
    return folders.is_absolute(folders.expand_home(path))


def for_every_clone(live: Live, path: str) -> str:
    """A path into the project, spelt from `.pi`. Any other stays as it is."""
    if not (live.target.project and names_this_machine(path)):
        return path
    real = live.disk.real_path(folders.expand_home(path))
    return os.path.relpath(real, live.root) if folders.is_within(real, live.target.project) else path


def _skip(section: Section, context: Context) -> None:
    for mention in context.profile.mentions(section.name):
        for name, written in mention.fields().items():
            address = (section.name, name) if isinstance(mention.value, dict) else (section.name,)
            context.skip(SKIPPED, section.why_not_in_project, address, written)


def _as_checked_out(context: Context, claim: Claim) -> Claim:
    """Line ends are git's to choose, so a file that differs in nothing else meets the claim."""
    live, wanted = context.live, claim.value
    if not contents.is_regular(wanted):
        return claim
    found = live.file_value(claim.location)
    if not contents.is_regular(found) or found.detail == wanted.detail:
        return claim
    data = live.library.read_if_small(wanted.detail)
    if data is None or with_lf(live.library.read(found.detail)) != with_lf(data):
        return claim
    return claim._replace(value=Content(f"{wanted.form}:{found.detail}"))
