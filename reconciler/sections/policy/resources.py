"""Checking a layer's skills, templates, extensions, themes and sub-agents against the policy, by their names."""

from reconciler.engine.model.ownership import Final, Only
from reconciler.pi import discovery
from reconciler.pi.resource_kinds import EXTENSIONS
from reconciler.profile.layers import YamlValue
from reconciler.sections.context import Context
from reconciler.sections.resources.sources import Pick


def bound_picks(
    context: Context, section: str, written: YamlValue, before: dict[str, Pick], after: dict[str, Pick]
) -> dict[str, Pick]:
    """The resources `after` the layer `written`, except that each one that it may not change stays as `before`."""
    policy, rank = context.ownership.policy, written.layer.rank
    if policy:
        context.shared_files |= {(section, each.found.name) for each in after.values() if each.is_shared}
    if not policy.governing(section, rank):
        return after
    picks = {}
    for key, either in (before | after).items():
        address, old, new = (section, either.found.name), before.get(key), after.get(key)
        clause: Final | Only | None = policy.final_over(address, rank) or policy.final_inside(address, rank)
        if new and not new.is_shared:
            clause = policy.only_against(address, rank) or clause
        if new and section == EXTENSIONS.section and key in discovery.INDEXES:  # It would hide all the others.
            clause = clause or policy.final_inside((section,), rank)
        if clause and new is not old and not _is_the_same(old, new):
            context.refuse(clause, address, (new.item if new else written).origin)
        chosen = old if clause else new
        if chosen:
            picks[key] = chosen
    return picks


def _is_the_same(old: Pick | None, new: Pick | None) -> bool:
    if old is None or new is None:
        return False
    has_same_options = all(old.option(key) == new.option(key) for key in ("content", "into", "link"))
    return has_same_options and old._replace(item=new.item) == new


def may_install_in(context: Context, folder: str, item: YamlValue, weaker: YamlValue | None) -> bool:
    """Whether a `dependencies` item counts. An install changes its folder, so a final resource takes none."""
    policy, address, rank = context.ownership.policy, ("dependencies", folder), item.layer.rank
    final = policy.final_over(address, rank) or policy.final_over(tuple(folder.split("/")), rank)
    if final and (weaker is None or weaker.value != item.value):
        context.refuse(final, address, item.origin)
    return final is None
