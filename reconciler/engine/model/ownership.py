"""Addresses as users write them, the modes that they put on claims, and the policies that bind stronger layers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Generic, NamedTuple, TypeVar

from reconciler.engine.model.claims import Claim, Mode
from reconciler.system.errors import Address, Origin

Item = TypeVar("Item")
_UNWANTED = (Mode.OMIT, Mode.ABSENT, Mode.IGNORE)


def escape(name: str) -> str:
    return name.replace("/", "~1")


def exact_spelling(address: Address) -> str:
    """The way to write this address that has no other reading, whatever slashes its names hold."""
    return "/" + "/".join(map(escape, address))


class Pattern:
    """An address as a user wrote it.

    A name may itself hold slashes, as a model's id does. In a pattern that starts with a slash, every slash parts two
    names, and one inside a name must be written `~1`.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.is_strict = text.startswith("/")
        self.parts = text.strip("/").split("/")

    def reading(self, address: Address) -> Address | None:
        """The prefix of `address` that this pattern names, or None if it names none."""
        parts, position = self.parts, 0
        for count, name in enumerate(address, 1):
            if parts[position] in (name, escape(name)):
                position += 1
            elif "/" in name and not self.is_strict and (spelt := self._spelt_out(name, position)):
                position += spelt
            else:
                return None
            if position == len(parts):
                return address[:count]
        return None

    def covers(self, address: Address) -> bool:
        return self.reading(address) is not None

    def lies_below(self, address: Address) -> bool:
        """Whether this may name something inside `address`."""
        return "/".join(self.parts).replace("~1", "/").startswith("/".join(address).rstrip("/") + "/")

    def _spelt_out(self, name: str, position: int) -> int:
        """How many parts, from `position` on, spell this name that holds slashes. It is 0 if they do not."""
        pieces = name.rstrip("/").split("/")
        return len(pieces) if self.parts[position : position + len(pieces)] == pieces else 0


class PatternIndex(Generic[Item]):
    """Finds the few patterns that may concern an address among thousands, as a tree of the words between slashes."""

    def __init__(self, items: Iterable[tuple[Pattern, Item]] = ()) -> None:
        self._next: dict[str, PatternIndex[Item]] = {}
        self._here: list[Item] = []
        self._below: list[Item] = []
        for pattern, item in items:
            node = self
            for word in _words(pattern.parts):
                node._below.append(item)
                node = node._next.setdefault(word, PatternIndex())
            node._here.append(item)

    def along(self, address: Address) -> list[Item]:
        """The items whose pattern may name this address, or one above it."""
        found, node = list(self._here), self
        for word in _words(address):
            if word not in node._next:
                break
            node = node._next[word]
            found += node._here
        return found

    def below(self, address: Address) -> list[Item]:
        """The items whose pattern may name something inside this address."""
        node = self
        for word in _words(address):
            if word not in node._next:
                return []
            node = node._next[word]
        return node._below


def _words(names: Iterable[str]) -> Iterable[str]:
    return filter(None, "/".join(names).replace("~1", "/").split("/"))


class Rule(NamedTuple):
    pattern: Pattern
    mode: Mode
    layer: int
    origin: Origin | None = None

    def __str__(self) -> str:
        return f"{self.mode} {self.pattern.text}"


class Ownership:
    def __init__(self, rules: Sequence[Rule] = (), policy: Policy | None = None) -> None:
        self.written, self.policy = rules, policy or Policy()
        omissions = PatternIndex((rule.pattern, rule) for rule in rules if rule.mode is Mode.OMIT)

        def omissions_of(rule: Rule) -> list[Rule]:
            address = tuple(rule.pattern.parts)
            return [
                each for each in omissions.along(address) if each.layer > rule.layer and each.pattern.covers(address)
            ]

        self._omitted_by = {rule: omissions_of(rule) for rule in rules if rule.mode is not Mode.OMIT}
        # Under a policy, a rule that a stronger layer omits may still hold where that layer has no say.
        self.rules = [rule for rule in rules if self.policy or not self._omitted_by.get(rule)]
        self._index = PatternIndex((rule.pattern, rule) for rule in self.rules)

    def rules_below(self, address: Address) -> list[Rule]:
        return [rule for rule in self._index.below(address) if rule.pattern.lies_below(address)]

    def rule_for(self, address: Address, layer: int = -1) -> Rule | None:
        """The longest address wins, then the strongest layer; no rule covers what a stronger layer declares."""
        best, best_rank = None, (0, 0)
        for rule in self._index.along(address):
            reach = rule.layer - 1 if rule.mode is Mode.OMIT else rule.layer
            if (rule.mode is not Mode.OMIT or layer >= 0) and layer <= reach:
                reading = rule.pattern.reading(address)
                if reading and (len(reading), rule.layer) > best_rank and self._holds_at(rule, address):
                    best, best_rank = rule, (len(reading), rule.layer)
        return best

    def _holds_at(self, rule: Rule, address: Address) -> bool:
        if not self.policy:
            return True
        if self.policy.final_over(address, rule.layer):
            return False
        if not rule.mode.sweeps and self.policy.only_against(address, rule.layer):
            return False
        return not any(self._holds_at(omit, address) for omit in self._omitted_by.get(rule, ()))

    def mode_of(self, address: Address, layer: int = -1) -> Mode:
        """The mode of what `layer` declares; without a layer, of what nothing declares."""
        rule = self.rule_for(address, layer) if self.rules else None
        return rule.mode if rule else Mode.ENFORCE

    def sweeps(self) -> tuple[str, ...]:
        """The rules that delete what is not declared."""
        return tuple(str(rule) for rule in self.rules if rule.mode.sweeps)

    def wants(self, address: Address, layer: int) -> bool:
        return self.mode_of(address, layer) not in _UNWANTED

    def govern(self, claims: list[Claim]) -> list[Claim]:
        """The claims that remain, each with its mode. One that a section made `absent` stays so."""
        if not self.rules:
            return claims
        ruled = ((claim, self.rule_for(claim.address, claim.layer)) for claim in claims)
        return [
            claim._replace(mode=rule.mode) if rule and claim.mode is not Mode.ABSENT else claim
            for claim, rule in ruled
            if not (rule and rule.mode in _UNWANTED)
        ]


class Subset(NamedTuple):
    """`--only`, `--skip` and `--reset`."""

    only: tuple[Pattern, ...] = ()
    skip: tuple[Pattern, ...] = ()
    reset: tuple[Pattern, ...] = ()  # A `default` here follows the profile again, though the user had changed it.

    @classmethod
    def of(cls, only: Iterable[str], skip: Iterable[str], reset: Iterable[str] = ()) -> Subset:
        return cls(tuple(map(Pattern, only)), tuple(map(Pattern, skip)), tuple(map(Pattern, reset)))

    @classmethod
    def exactly(
        cls, only: Iterable[Address] = (), skip: Iterable[Address] = (), reset: Iterable[Address] = ()
    ) -> Subset:
        return cls.of(*(map(exact_spelling, each) for each in (only, skip, reset)))

    def resets(self, address: Address) -> bool:
        return any(pattern.covers(address) for pattern in self.reset)

    def covers(self, address: Address) -> bool:
        if self.only and not any(pattern.covers(address) for pattern in self.only):
            return False
        return not (self.skip and any(pattern.covers(address) for pattern in self.skip))

    def touches(self, address: Address) -> bool:
        """Whether a notice about `address` concerns this run."""
        return not address or self.covers(address) or any(pattern.lies_below(address) for pattern in self.only)


POLICY_CODE = "policy"
ABOVE_ALL = 1 << 30  # The rank of what no layer declares, such as a hand edit. Every policy binds it.


class Final(NamedTuple):
    pattern: Pattern
    layer: int
    origin: Origin

    def __str__(self) -> str:
        return f"the policy makes {self.pattern.text} final ({self.origin})"


class Only(NamedTuple):
    section: str
    globs: tuple[str, ...]
    layer: int
    origin: Origin

    def allows(self, name: str) -> bool:
        return any(name == glob or fnmatchcase(name, glob) for glob in self.globs)

    def __str__(self) -> str:
        if self.globs:
            return f"the policy allows only these {self.section}: {', '.join(self.globs)} ({self.origin})"
        return f"the policy allows no {self.section} ({self.origin})"


class Policy(NamedTuple):
    """The clauses of all layers, the weakest first. Each holds by itself, so a further one can only tighten it."""

    final: tuple[Final, ...] = ()
    only: tuple[Only, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.final or self.only)

    def final_over(self, address: Address, layer: int) -> Final | None:
        return next((each for each in self.final if each.layer < layer and each.pattern.covers(address)), None)

    def final_inside(self, address: Address, layer: int) -> Final | None:
        return next((each for each in self.final if each.layer < layer and each.pattern.lies_below(address)), None)

    def only_of(self, section: str, layer: int = ABOVE_ALL) -> list[Only]:
        return [each for each in self.only if each.layer < layer and each.section == section]

    def only_against(self, address: Address, layer: int = ABOVE_ALL) -> Only | None:
        if len(address) < 2:
            return None
        return next((each for each in self.only_of(address[0], layer) if not each.allows(address[1])), None)

    def objection(self, address: Address, layer: int) -> Final | Only | None:
        """The clause that forbids `layer` to declare this address."""
        return self.only_against(address, layer) or self.final_over(address, layer)

    def governing(self, section: str, layer: int) -> Final | Only | None:
        """Any clause that binds `layer` somewhere in this section."""
        clauses = self.only_of(section, layer)
        if clauses:
            return clauses[0]
        return self.final_over((section,), layer) or self.final_inside((section,), layer)

    def reaches_inside(self, address: Address) -> bool:
        """Whether something inside `address` may have another mode than a stronger layer gives the whole."""
        return bool(self.final_inside(address, ABOVE_ALL) or (len(address) == 1 and self.only_of(address[0])))
