"""Moving a profile into the throwaway home: what it reads stays where it is, and all that it writes goes inside."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace

from reconciler.documents.values import MISSING, KeyPath
from reconciler.documents.yaml_text import Node
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location
from reconciler.pi import files
from reconciler.pi.install.node_modules import MANIFEST
from reconciler.profile.layers import Profile
from reconciler.sections.context import Context
from reconciler.sections.registry import SECTIONS
from reconciler.system import folders
from reconciler.system.errors import Notice
from reconciler.workflows.verify.throwaway import Throwaway


def rewritten(profile: Profile, change: Callable[[KeyPath, str], str]) -> Profile:
    """The profile with each string passed through `change`, and still on its line."""

    def visit(node: Node, keys: KeyPath) -> Node:
        if isinstance(node.value, str):
            return replace(node, value=change(keys, node.value))
        if not isinstance(node.value, dict | list):
            return node
        return node.with_children({key: visit(child, (*keys, key)) for key, child in node.children.items()})

    return Profile([layer._replace(root=visit(layer.root, ())) for layer in profile.layers])


def with_real_sources(profile: Profile) -> Profile:
    """Spell out the `~` of every source while it still means the real home. The `pi` section goes: we bring pi."""
    layers = []
    for layer in rewritten(profile, _source_spelt_out).layers:
        sections = {name: node for name, node in layer.root.children.items() if name != "pi"}
        if rules := sections.get("ownership"):  # A rule names a local package by its path.
            modes = rules.children.items()
            sections["ownership"] = rules.with_children(
                {_rule_spelt_out(str(address)): mode for address, mode in modes}
            )
        layers.append(layer._replace(root=layer.root.with_children(sections)))
    return Profile(layers)


def _source_spelt_out(keys: KeyPath, text: str) -> str:
    is_source = keys[0] in SECTIONS and SECTIONS[str(keys[0])].names_source(keys[1:])
    bang = "!" if text.startswith("!") else ""
    return bang + folders.expand_home(text.removeprefix(bang)) if is_source else text


def _rule_spelt_out(address: str) -> str:
    section, _, rest = address.partition("/")
    return f"packages/{folders.expand_home(rest)}" if section == "packages" and rest else address


def moved_in(context: Context, claims: list[Claim], home: Throwaway) -> list[Claim]:
    """The claims, none of which now lands outside the throwaway home."""
    live, kept, moved = context.live, [], []
    for claim in claims:
        location = claim.location
        if location.kind is Kind.DEPENDENCIES and not _is_copied_in(location, claims, home, context):
            message = "lies among the profile's own files, where `verify` installs nothing"
            hint = "run `npm install` there first"
            context.warnings.append(Notice("not-verified", message, claim.address, claim.origin, hint))
            continue
        if location.kind in INSTALLATION_KINDS and location.kind is not Kind.DEPENDENCIES:
            kept.append(claim)
            continue
        path = os.path.normpath(live.path(location.file))
        place = home.place_for(path)
        claim = claim._replace(location=location._replace(file=live.file_key(place)))
        if place != path and (claim.value is MISSING or claim.mode is Mode.ABSENT):
            continue  # It removes something that only the real machine has.
        if place != path:
            moved.append(path)
        kept.append(claim)
    return [_following(claim, moved, home) for claim in _without_ways_out(context, kept)]


def _is_copied_in(dependencies: Location, claims: list[Claim], home: Throwaway, context: Context) -> bool:
    manifest = f"{dependencies.file}/{MANIFEST}"
    is_inside = folders.is_within(context.live.path(manifest), home.home)
    return is_inside or any(claim.location.file == manifest for claim in claims)


def _without_ways_out(context: Context, claims: list[Claim]) -> Iterator[Claim]:
    """A link leads to the real machine, so none may lie where we or pi would write through it."""
    live = context.live
    written = {live.path(claim.location.file) for claim in claims} | {live.state_dir}
    stores = [live.path(name) for name in files.OWN_STATE]
    for claim in claims:
        link = live.path(claim.location.file) if contents.is_link(claim.value) else None
        if link and (
            any(path.startswith(link + "/") for path in (*written, *stores))
            or any(folders.is_within(link, store) for store in stores)
        ):
            message = "is left out, since files would be written through this link"
            context.warnings.append(Notice("not-verified", message, claim.address, claim.origin))
        else:
            yield claim


def _following(claim: Claim, moved: list[str], home: Throwaway) -> Claim:
    """An entry of a settings array, such as `skills`, follows the files that were moved from under it."""
    _, file, path = claim.location
    if file != files.SETTINGS or len(path) != 2 or path[0] not in files.RESOURCE_ARRAYS or claim.value is MISSING:
        return claim
    folder = folders.absolute(path[1], home.agent_dir)
    if not any(folders.is_within(each, folder) for each in moved):
        return claim
    place = home.place_for(folder)
    return claim._replace(location=claim.location._replace(path=(path[0], place)), value=place)
