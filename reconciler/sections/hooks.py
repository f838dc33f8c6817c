"""The `hooks` section, which is always skipped."""

from collections.abc import Iterator

from reconciler.engine.model.claims import Claim
from reconciler.profile.layers import written_at
from reconciler.sections.context import Context
from reconciler.sections.section import Section, Spelling


def claims(context: Context) -> Iterator[Claim]:
    for name, hook in context.profile.merged("hooks").items():
        context.skip("no-hooks", "pi has no hooks; an extension can do this", ("hooks", name), written_at(hook))
    return iter(())


SECTION = Section("hooks", claims, Spelling(capture=None))
