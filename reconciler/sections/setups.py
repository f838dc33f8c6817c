"""The `setups` section: what makes an agent directory a setup, and what a setup leaves to the main one."""

import os
import re
from collections.abc import Iterable, Iterator

from reconciler.documents.values import MISSING
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Claim, Conditions, Traits
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location
from reconciler.pi import locate
from reconciler.pi.launcher import Launcher, launcher_at, launches, private_launcher, setup_launcher_path
from reconciler.profile.layers import Profile, YamlValue, without
from reconciler.secrets.detect import is_real_key
from reconciler.sections.context import Context
from reconciler.sections.section import Inspecting, Section, Spelling
from reconciler.servers.listing import origin_of
from reconciler.system import folders, setups
from reconciler.system.errors import Address, Notice

NAME = "setups"


def claims(context: Context) -> Iterator[Claim]:
    live, chosen, declared = context.live, context.live.target.agent_dir, context.profile.setups()
    for name, written in declared.items():
        if live.is_real and live.target.setup in ("", name):
            _require_free_command(context, name, written)
    if not (isinstance(chosen, setups.SetupDir) and live.target.setup in declared):
        return
    written, path = declared[chosen.name], setup_launcher_path(chosen.name)
    script = live.library.keep(os.fsencode(_launcher(context).text(path)))
    parts = {
        "launcher": (Location(Kind.NODE, live.file_key(path)), contents.file_value(script, folders.RUNNABLE)),
        "record": (Location(Kind.FILE, setups.record_path(chosen)), live.library.keep_file(setups.record_of(chosen))),
    }
    for part, (location, value) in parts.items():
        claim = Claim((NAME, chosen.name, part), location, value, written.origin, written.layer.rank)
        yield claim._replace(traits=Traits(hidden=part == "record"), conditions=Conditions(takes_over=True))


def _launcher(context: Context) -> Launcher:
    """A private pi is started directly, since its own launcher leads to the main directory."""
    pi, pins = context.installed, [claim for claim in context.compiled if claim.location.kind is Kind.PI]
    if pins and pins[0].location.file == "private":
        return private_launcher(folders.data_dir(), str(pins[0].value), context.root)
    if pi and pi.installer == "private" and not context.is_pinned:
        return Launcher(pi.command[0], pi.command[1], context.root)
    return Launcher("", "", context.root)


def _require_free_command(context: Context, name: str, written: YamlValue) -> None:
    disk, path = context.live.disk, setup_launcher_path(name)
    own_dir = disk.real_path(setups.setup_dir(setups.main_of(context.live.target.agent_dir), name))
    if disk.is_link(path) or disk.exists(path):
        taken = None if launches(path, own_dir) else path
    else:
        on_path = locate.which(os.path.basename(path).removesuffix(folders.SCRIPT_ENDING))
        taken = None if on_path and launcher_at(on_path) else on_path
    if taken:
        message = f"its command `{os.path.basename(path)}` would take the place of {folders.contract_home(taken)}"
        context.error("command-taken", message, (NAME, name), written, "rename that program, or the setup")


def keys_for_other_servers(profile: Profile) -> Iterator[tuple[Address, YamlValue]]:
    """The shared keys of each provider or MCP server that a setup sends elsewhere, which must not get them."""
    if not any(layer.setup for layer in profile.layers):
        return
    for section in ("providers", "mcp"):
        for name in profile.merged(section):
            things = list(filter(None, (each.get(name) for each in profile.mentions(section))))
            shared = [each for each in things if not (each.layer.setup or each.layer.is_personal)]
            if _destinations(each for each in things if each.layer.setup) - _destinations(shared):
                yield from (key for thing in shared for key in _keys_in(thing, (section, name)))


def _destinations(things: Iterable[YamlValue]) -> set[object]:
    """Each host that they name anywhere, as in a model or an argument, and each program."""
    found: set[object] = set()
    for keys, node in (each for thing in things for each in thing.node.walk()):
        found.update(map(origin_of, re.findall(r"\w+://[^\s\"']+", node.spelling)))
        if keys == ("command",):
            found.add(node.spelling)
    return found


def _keys_in(written: YamlValue, address: Address) -> Iterator[tuple[Address, YamlValue]]:
    text = written.value if isinstance(written.value, str) and address[-1] not in ("baseUrl", "url", "command") else ""
    if written.is_reference or text.startswith("!") or "$" in text or is_real_key(address[-1], text):
        yield address, written
    elif isinstance(written.value, dict):
        for name, inner in written.fields().items():
            yield from _keys_in(inner, (*address, name))


def with_keys_apart(profile: Profile) -> Profile:
    """The profile without `keys_for_other_servers`."""
    layers = {layer.rank: layer for layer in profile.layers}
    for address, written in keys_for_other_servers(profile):
        layer = layers[written.layer.rank]
        layers[layer.rank] = layer._replace(root=without(layer.root, [address]))
    return profile._replace(layers=list(layers.values()))


def keep_keys_apart(context: Context) -> None:
    withheld = list(keys_for_other_servers(context.profile))
    context.profile = with_keys_apart(context.profile)
    for address, written in withheld:
        field = context.profile.merged(address[0]).get(address[1])
        for name in address[2:]:
            field = field and field.inner.get(name)
        if field is None:
            message = "this setup names another server, so it does not get the key that the others share"
            context.warn("key-not-shared", message, address, written, "declare one in the setup's own layer")


def is_mains(context: Context, location: Location) -> bool:
    """Whether this is a setup's plan, and the location lies outside that setup or is the main one's too."""
    live = context.live
    if not live.target.setup or (location.kind in INSTALLATION_KINDS and location.kind is not Kind.DEPENDENCIES):
        return False
    path = os.path.normpath(live.path(location.file))
    if not folders.is_within(path, live.root):
        return not (folders.is_within(path, live.state_dir) or path == setup_launcher_path(live.target.setup))
    real, main = live.linked_to(location), setups.main_of(live.target.agent_dir)
    in_main = location._replace(file=f"{main}/{location.file}")  # Both may be links into one stowed folder.
    return bool(real) and (folders.is_within(real, live.real_folder(main)) or real == live.real_path(in_main))


def without_mains(context: Context, claims: list[Claim]) -> list[Claim]:
    """The main one's plan has the shared claims among these. Any that only this setup makes are reported."""
    kept, layers, told = [], context.profile.layers, set()
    for claim in claims:
        if not is_mains(context, claim.location):
            kept.append(claim)
        elif claim.value is not MISSING and (layers[claim.layer].setup or layers[claim.layer].is_personal):
            told.add((claim.address[:2], claim.origin))
    message = "lies outside this setup's directory, where only the main one writes"
    context.skipped += [Notice("outside-setup", message, *each) for each in sorted(told, key=str)]
    return kept


SECTION = Section(
    NAME,
    claims,
    Spelling(capture=None),
    Inspecting(thing_of=lambda _address: None),
    why_not_in_project="a project has one .pi folder",
)
