"""From what a user typed to the address that it names."""

import os
from collections.abc import Collection

from reconciler.engine.model.ownership import Pattern
from reconciler.pi.sources import parse_source
from reconciler.sections.addresses import reading_among
from reconciler.system.errors import Address, failure
from reconciler.system.wording import did_you_mean


def address_named(text: str, known: Collection[Address], what: str) -> Address:
    """An address, a name without its section, or a package's source. `what` completes "X is not ..." in the error."""
    spellings = [text, f"packages/{parse_source(text.removeprefix('packages/'), os.getcwd()).identity}"]
    for spelling in spellings:
        if reading := reading_among(Pattern(spelling), known):
            return reading
    things = sorted({address[:2] for address in known if address[1:2] in ((text,), (f"npm:{text}",))})
    if len(things) > 1:
        hint = f"name one of: {', '.join(map('/'.join, things))}"
        raise failure("ambiguous-address", f"`{text}` names {len(things)} things", hint=hint)
    if not things:
        names = {"/".join(address[:2]) for address in known}
        raise failure("unknown-address", f"`{text}` is not {what}", hint=did_you_mean(text, names))
    return things[0]
