"""Checking written addresses against the names in the profile, the ledger and the live state."""

from itertools import chain

from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ownership import Ownership, Pattern, Subset, escape
from reconciler.engine.observe.strays import live_addresses
from reconciler.errors import Address, Notice, Origin
from reconciler.profile.validation import did_you_mean
from reconciler.sections.context import Context
from reconciler.sections.registry import SECTIONS


def check_addresses(context: Context, claims: list[Claim], subset: Subset) -> None:
    """An address that matches nothing is an error on the command line, and a warning in `ownership`."""
    checker = _Checker(context, claims)
    for pattern in (*subset.only, *subset.skip, *subset.reset):
        context.errors += checker.problems(pattern, None)
    for rule in context.ownership.rules:
        for notice in checker.problems(rule.pattern, rule.origin):
            is_typo = rule.pattern.parts[0] not in SECTIONS
            if notice.code == "ambiguous-address":
                context.errors.append(notice)
            elif is_typo or rule.mode not in (Mode.ABSENT, Mode.EXACT, Mode.IGNORE):
                context.warnings.append(notice)
            elif rule.mode is not Mode.ABSENT:  # These two may name something that only a real machine has.
                context.warnings += context.live.about_this_machine([notice])


def ambiguous(pattern: Pattern, readings: set[Address], origin: Origin | None = None) -> Notice:
    spellings = " or ".join("/" + "/".join(map(escape, reading)) for reading in sorted(readings))
    hint = f"write `~1` in place of a slash that is part of a name: {spellings}"
    return Notice("ambiguous-address", f"`{pattern.text}` has {len(readings)} readings", (), origin, hint)


def _unknown(pattern: Pattern, origin: Origin | None, hint: str) -> Notice:
    return Notice("unknown-address", f"`{pattern.text}` matches nothing", (), origin, hint)


class _Checker:
    def __init__(self, context: Context, claims: list[Claim]) -> None:
        self.context, self.claims = context, claims
        self._declared: dict[str, list[Address]] = {}

    def problems(self, pattern: Pattern, origin: Origin | None) -> list[Notice]:
        section = pattern.parts[0]
        if section not in SECTIONS:
            return [_unknown(pattern, origin, did_you_mean(section, SECTIONS))]
        if len(pattern.parts) == 1:
            return []
        live = live_addresses(SECTIONS[section].live_items(self.context), self.context.live, pattern)
        known = list(chain(self.named_in(section), live))
        readings = set(filter(None, map(pattern.reading, known)))
        if len(readings) > 1:
            return [ambiguous(pattern, readings, origin)]
        if readings:
            return []
        names = {"/".join(address[:length]) for address in known[:2000] for length in range(2, len(address) + 1)}
        return [_unknown(pattern, origin, did_you_mean(pattern.text, names))]

    def named_in(self, section: str) -> list[Address]:
        """All addresses of a section. To find those that a mode removed, it is compiled again without modes."""
        if section not in self._declared:
            context = self.context
            notices = [notice.address for notice in context.skipped]
            claims = self.claims
            modes = {rule.mode for rule in context.ownership.rules if rule.pattern.parts[0] == section}
            if modes & {Mode.OMIT, Mode.ABSENT, Mode.IGNORE}:
                bare = Context(
                    context.profile, context.live, context.ledger, Ownership(), context.locks, version=context.version
                )
                bare.compiled = context.compiled
                claims = list(SECTIONS[section].claims(bare))
                notices = [notice.address for notice in bare.skipped + bare.errors if notice.address]
            entries = (entry.address for entry in context.ledger.entries.values())
            addresses = chain((claim.address for claim in claims), notices, entries)
            self._declared[section] = [address for address in addresses if address[0] == section]
        return self._declared[section]
