"""Checking written addresses against the names in the profile, the ledger and the live state."""

from collections.abc import Iterable
from itertools import chain

from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ownership import Ownership, Pattern, PatternIndex, Subset, exact_spelling
from reconciler.engine.observe.strays import live_addresses
from reconciler.sections.context import Context
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Address, Notice, Origin, ReconcileError
from reconciler.system.wording import did_you_mean

_MOST_HINTS = 20  # Finding the nearest name is slow.


def check_addresses(context: Context, claims: list[Claim], subset: Subset) -> None:
    """An address that matches nothing is an error on the command line, and a warning in `ownership`."""
    from_flags = [*subset.only, *subset.skip, *subset.reset]
    checker = _AddressChecker(context, claims, [*from_flags, *(rule.pattern for rule in context.ownership.rules)])
    for pattern in from_flags:
        context.errors += checker.problems(pattern, None)
    for rule in context.ownership.rules:
        for notice in checker.problems(rule.pattern, rule.origin, may_match_nothing=rule.mode is Mode.ABSENT):
            is_typo = rule.pattern.parts[0] not in SECTIONS
            if notice.code == "ambiguous-address":
                context.errors.append(notice)
            elif is_typo or context.live.is_real or rule.mode not in (Mode.EXACT, Mode.IGNORE):
                # Those two modes may name something that only a real machine has.
                context.warnings.append(notice)


def reading_among(pattern: Pattern, addresses: Iterable[Address]) -> Address | None:
    """What a pattern names among these addresses, if anything. It raises if that could be more than one thing."""
    readings = set(filter(None, map(pattern.reading, addresses)))
    if len(readings) > 1:
        raise ReconcileError(ambiguous(pattern, readings))
    return next(iter(readings), None)


def ambiguous(pattern: Pattern, readings: set[Address], origin: Origin | None = None) -> Notice:
    spellings = " or ".join(exact_spelling(reading) for reading in sorted(readings))
    hint = f"write `~1` in place of a slash that is part of a name: {spellings}"
    return Notice("ambiguous-address", f"`{pattern.text}` has {len(readings)} readings", (), origin, hint)


def _unknown(pattern: Pattern, origin: Origin | None, hint: str) -> Notice:
    return Notice("unknown-address", f"`{pattern.text}` matches nothing", (), origin, hint)


class _AddressChecker:
    def __init__(self, context: Context, claims: list[Claim], patterns: list[Pattern]) -> None:
        self.context, self.claims = context, claims
        self.known: dict[str, list[Address]] = {}
        self.readings: dict[Pattern, set[Address]] = {pattern: set() for pattern in patterns}
        self.hints_left = _MOST_HINTS
        index = PatternIndex((pattern, pattern) for pattern in patterns)
        for section in {pattern.parts[0] for pattern in patterns if pattern.parts[1:]} & SECTIONS.keys():
            live = live_addresses(SECTIONS[section].live_items(context), context.live, index)
            self.known[section] = [*self.named_in(section), *live]
            for address in self.known[section]:
                for pattern in index.along(address):
                    if reading := pattern.reading(address):
                        self.readings[pattern].add(reading)

    def problems(self, pattern: Pattern, origin: Origin | None, *, may_match_nothing: bool = False) -> list[Notice]:
        section, readings = pattern.parts[0], self.readings[pattern]
        if section not in SECTIONS:
            return [_unknown(pattern, origin, did_you_mean(section, SECTIONS))]
        if len(readings) > 1:
            return [ambiguous(pattern, readings, origin)]
        if readings or len(pattern.parts) == 1 or may_match_nothing:
            return []
        self.hints_left -= 1
        known = self.known[section][:2000] if self.hints_left >= 0 else []
        names = {"/".join(address[:length]) for address in known for length in range(2, len(address) + 1)}
        return [_unknown(pattern, origin, did_you_mean(pattern.text, names))]

    def named_in(self, section: str) -> list[Address]:
        """All addresses of a section. It is compiled again without modes, to find those that a mode removed."""
        context, claims, notices = self.context, self.claims, self.context.skipped
        modes = {rule.mode for rule in context.ownership.rules if rule.pattern.parts[0] == section}
        if modes & {Mode.OMIT, Mode.ABSENT, Mode.IGNORE}:
            bare = context.afresh(ownership=Ownership())
            bare.compiled = context.compiled
            claims, notices = list(SECTIONS[section].claims(bare)), bare.skipped + bare.errors
        entries = (entry.address for entry in context.ledger.entries.values())
        addresses = chain((claim.address for claim in claims), (notice.address for notice in notices), entries)
        return [address for address in addresses if address[:1] == (section,)]
