"""Reading the `policy` of every layer, and the modes that it lets stand."""

import fnmatch
from collections.abc import Iterator

from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ownership import POLICY_CODE, Final, Only, Ownership, Pattern, Policy, Rule
from reconciler.pi.resource_kinds import KINDS
from reconciler.profile.layers import YamlValue
from reconciler.sections import instructions, models, packages, settings
from reconciler.sections.context import Context
from reconciler.system import folders
from reconciler.system.errors import Address, Notice
from reconciler.system.wording import did_you_mean

_FIXED_KEYS = {
    "pi": ("version", "install", "launcher"),
    "models": models.SETTING_OF,
    "instructions": instructions.FILES,
}
_NAMED_BY_PATH = ("files", "trust", "dependencies")


def read_policy(context: Context) -> Policy:
    policy = Policy()
    for written in context.profile.mentions("policy"):
        final, only = written.get("final"), written.get("only")
        if final:
            policy = policy._replace(final=(*policy.final, *_final_clauses(context, final)))
        if only:
            policy = policy._replace(only=(*policy.only, *_only_clauses(context, only, policy)))
    return policy


def _final_clauses(context: Context, final: YamlValue) -> Iterator[Final]:
    for item in final.each():
        pattern = Pattern(item.value)
        section, _, name = item.value.partition("/")
        if problem := _problem(pattern.parts, context.section_names):
            context.error("invalid-policy", f"`{item.value}` {problem[0]}", ("policy", "final"), item, problem[1])
            continue
        if section == "packages" and name and "~1" not in name:
            pattern = Pattern(f"packages/{_package_name(context, item.standing_for(name))}")
        yield Final(pattern, item.layer.rank, item.origin)


def _problem(parts: list[str], sections: list[str]) -> tuple[str, str] | None:
    """Why this address can never hold anything, and a hint. A policy must not seem to protect what it does not."""
    section, name = parts[0], parts[1] if parts[1:] else None
    if section not in sections:
        return "does not start with a section", did_you_mean(section, sections)
    if name is None:
        return None
    if section in _FIXED_KEYS and name not in _FIXED_KEYS[section]:
        return "names nothing", f"{section} has {', '.join(_FIXED_KEYS[section])}"
    if section == "settings" and name in settings.GOES_IN:
        return "has a section of its own", f"write {settings.GOES_IN[name].replace('.', '/')}"
    if section not in _NAMED_BY_PATH and "*" in ("/".join(parts) if section == "packages" else name):
        return "is a glob, and `final` takes addresses", f"`{section}` covers all of them; globs go in `only`"
    return None


def _only_clauses(context: Context, only: YamlValue, weaker: Policy) -> Iterator[Only]:
    for section, written in only.fields().items():
        globs = []
        for item in written.each():
            if item.value.startswith("!"):
                message, hint = "a glob cannot be negated", "list what is allowed, or ban a name with `absent`"
                context.error("invalid-policy", message, ("policy", "only", section), item, hint)
            glob = _package_name(context, item) if section == "packages" else item.value
            clause = weaker.only_against((section, glob), item.layer.rank)
            # This glob covers nothing that the weaker policy allows.
            if clause and not fnmatch.filter(clause.globs, glob):
                context.refuse(clause, ("policy", "only", section, glob), item.origin)
            globs.append(glob)
        yield Only(section, tuple(globs), written.layer.rank, written.origin)


def _package_name(context: Context, written: YamlValue) -> str:
    """Any spelling of a package means its identity. What is no whole source, such as `git:*`, stays as it is."""
    is_path = written.value.startswith(".") or folders.is_anchored(written.value)
    if packages.source_of(written).kind == "local" and not is_path:
        return str(written.value)
    return packages.identity_of(context, written)


def bound_ownership(context: Context, policy: Policy) -> Ownership:
    """The ownership rules, without those that would change something that the policy protects.

    A rule for a wider address stays, but has no effect on what is final inside it.
    """
    rules, written = [], context.ownership.written

    def refuse_if_changed(rule: Rule, clause: Final | Only, address: Address) -> None:
        weaker = Ownership([each for each in written if each.layer <= clause.layer])
        if rule.mode is not weaker.mode_of(address):
            context.refuse(clause, address, rule.origin, f"the mode `{rule.mode}` is not set, since ")

    for rule in written:
        parts = tuple(rule.pattern.parts)
        if clause := policy.final_over(parts, rule.layer) or _only_against_rule(policy, rule):
            refuse_if_changed(rule, clause, parts)
            continue
        rules.append(rule)
        for final in policy.final:
            if final.layer < rule.layer and rule.pattern.covers(inside := tuple(final.pattern.parts)):
                refuse_if_changed(rule, final, inside)
    return Ownership(rules, policy)


def _only_against_rule(policy: Policy, rule: Rule) -> Only | None:
    """A rule may remove what is outside `only`, and may not keep it. Each reading of its slashes counts."""
    section, *rest = rule.pattern.parts
    if not rest or rule.mode.sweeps:
        return None
    names = ["/".join(rest[:length]).replace("~1", "/") for length in range(1, len(rest) + 1)]
    return next((each for each in policy.only_of(section, rule.layer) if not any(map(each.allows, names))), None)


def review(context: Context, claims: list[Claim]) -> None:
    """Warn where the policy does not fit its own and weaker layers, and drop the warnings about what it refused."""
    policy = context.ownership.policy
    context.warnings[:] = [notice for notice in context.warnings if not _is_about_what_was_refused(context, notice)]
    things = {claim.address[:2]: claim for claim in claims if claim.mode is not Mode.ABSENT}
    for thing in things:
        if thing not in context.shared_files and (clause := policy.only_against(thing)):
            message = "is declared by a layer that this policy does not bind, and will be a violation of it"
            context.warnings.append(Notice(POLICY_CODE, message, thing, clause.origin, "allow it, or drop it"))
    ruled = [tuple(rule.pattern.parts) for rule in context.ownership.rules]
    known = [*things, *(notice.address[:2] for notice in (*context.skipped, *context.refused)), *ruled]
    for final in policy.final:
        section, *rest = final.pattern.parts
        if not rest or any(final.pattern.covers(each) or final.pattern.lies_below(each) for each in known if each[1:]):
            continue
        # A policy may make an address final in order to keep it empty, so only a likely typo is reported.
        if hint := did_you_mean("/".join(rest), [thing[1] for thing in things if thing[0] == section]):
            message = "is final, and nothing declares it"
            context.warnings.append(Notice("unknown-address", message, (section, *rest), final.origin, hint))


def _is_about_what_was_refused(context: Context, warning: Notice) -> bool:
    if any(warning.origin == each.origin for each in context.refused):
        return True
    # Resources are placed before the entries of a settings array are judged, so a refused entry seems to outrank them.
    arrays = [("settings", kind.folder) for kind in KINDS if warning.address[:1] == (kind.section,)]
    return warning.code == "outranked" and any(each.address[:2] in arrays for each in context.refused)
