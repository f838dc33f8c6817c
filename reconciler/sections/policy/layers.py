"""Taking out of each layer what a weaker one's policy forbids, so that the layers merge as if it was never written."""

from collections.abc import Iterator

from reconciler.documents.values import MISSING, Json, Members, same
from reconciler.documents.yaml_text import Node
from reconciler.engine.model.ownership import Final, Only
from reconciler.pi import discovery, files
from reconciler.pi.release import Release
from reconciler.pi.resource_kinds import EXTENSIONS, KINDS
from reconciler.profile.layers import Profile, YamlValue
from reconciler.sections import packages
from reconciler.sections.context import Context
from reconciler.sections.json_values import as_set
from reconciler.sections.resources.sources import Pick
from reconciler.system import folders
from reconciler.system.errors import Address

# What an item of these declares is known only once its files are read, or a setup is a layer of its own.
_BOUND_LATER = (*(kind.section for kind in KINDS), "dependencies", "setups")
_LISTS = ("packages", "patches")
_SAME_EFFECT = {"command": "url", "url": "command", "enabled": "disabled", "disabled": "enabled"}  # In an MCP server.


def bound_profile(context: Context) -> Profile:
    pruner = _Pruner(context)
    return context.profile._replace(
        layers=[layer._replace(root=pruner.root(YamlValue(layer, layer.root))) for layer in context.profile.layers]
    )


class _Pruner:
    """It is given the layers in order, the weakest first."""

    def __init__(self, context: Context) -> None:
        self.context, self.policy = context, context.ownership.policy
        self.declared: dict[Address, Json] = {}  # A layer that only repeats one of these values is not reported.
        self.first_names: dict[Address, str] = {}  # A path keeps the spelling of the first layer that names it.

    def root(self, layer: YamlValue) -> Node:
        sections = set(self.context.section_names).difference(_BOUND_LATER)
        kept = {name: self.kept((name,), section) for name, section in layer.fields().items() if name in sections}
        return _with_children(layer.node, kept)

    def kept(self, address: Address, written: YamlValue) -> Node | None:
        """The node without what is forbidden; None if nothing is left of it."""
        if address[0] == "files" and len(address) == 2:
            return self.kept_file(address, written)
        return self.kept_value(address, written)

    def kept_file(self, address: Address, entry: YamlValue) -> Node | None:
        """The keys of `merge` are addressed directly below the file. Any other form replaces the whole entry."""
        if values := entry.get("merge"):
            merged = self.kept_value(address, values)
            return merged and _with_children(entry.node, {"merge": merged})
        return entry.node if self.is_allowed(address, entry, is_container=False) else None

    def kept_value(self, address: Address, written: YamlValue) -> Node | None:
        inner = self.inner(address, written)
        if not inner:
            is_allowed = self.is_allowed(address, written, is_container=inner is not None)
            return written.node if is_allowed else None
        fields = written.fields()
        kept = {key: self.kept(at, fields[key]) for key, at in inner.items()}
        is_left = any(kept.values())
        if is_left:
            self.declared.setdefault(address, {})
        elif _is_model_row(address):  # Its id alone still declares the model.
            is_left = not self.policy.objection(address, written.layer.rank)
        return _with_children(written.node, kept) if is_left else None

    def inner(self, address: Address, written: YamlValue) -> dict[str, Address] | None:
        """The address of each key or item that merges inside this value. None where the value is replaced whole."""
        section, fields = address[0], written.fields()
        if written.is_reference or (section in (*_LISTS, "instructions") and address[1:]):
            return None
        if len(address) == 1:
            return {key: (section, self.name(section, key, each)) for key, each in fields.items()}
        if _is_model_row(address):
            return {key: (*address, key) for key in fields if key not in files.row_identity(address[-1])}
        if isinstance(written.value, dict):
            return {key: (*address, key) for key in fields}
        if section == "providers" and address[2:] == ("models",):
            return {key: (*address, str(files.row_name(each.value))) for key, each in fields.items()}
        if _is_set(address) and as_set(written) is not None:
            return {key: (*address, each.value) for key, each in fields.items()}
        return None

    def name(self, section: str, key: str, written: YamlValue) -> str:
        """How an entry of a section is addressed, however it is spelt."""
        context = self.context
        if section in _LISTS:
            return packages.identity_of(context, written.get("source") or written.get("package") or written)
        if section == "files":
            return self.first_names.setdefault((section, context.resolve(key)), key)
        if section == "trust":
            path = context.live.lasting_path(written.resolve(key))
            return self.first_names.setdefault((section, context.live.real_folder(path)), folders.contract_home(path))
        return key

    def is_allowed(self, address: Address, written: YamlValue, *, is_container: bool) -> bool:
        value = {} if is_container else written.value
        clause = self.objection(address, written, is_container=is_container)
        if clause is None:
            self.declared[address] = value
        elif not same(self.declared.get(address, MISSING), value):
            is_whole_thing = self.policy.only_against(address, written.layer.rank) is not None
            self.context.refuse(clause, address[:2] if is_whole_thing else address, written.origin)
        return clause is None

    def objection(self, address: Address, written: YamlValue, *, is_container: bool) -> Final | Only | None:
        policy, rank = self.policy, written.layer.rank
        if is_container:
            return policy.objection(address, rank) if address[1:] else None
        for each in (address, *_also_changed(address, written, self.context.release)):
            if clause := policy.objection(each, rank) or policy.final_inside(each, rank):
                return clause
        if address == ("models", "default"):
            return policy.only_against(("providers", written.value.partition("/")[0]), rank)
        return None


def _is_set(address: Address) -> bool:
    is_array = len(address) == 2 and address[0] == "settings" and address[1] in files.RESOURCE_ARRAYS
    return is_array or address == ("models", "enabled")


def _is_model_row(address: Address) -> bool:
    return len(address) == 4 and (address[0], address[2]) == ("providers", "models")


def _also_changed(address: Address, written: YamlValue, release: Release) -> Iterator[Address]:
    """The other addresses whose effect this value would change."""
    section, rest = address[0], address[2:]
    if len(address) == 1:
        return
    if section == "packages":
        yield ("packages", packages.source_of(written.get("source") or written).installs)
    elif section == "patches":
        yield ("packages", address[1])
    elif section == "mcp" and len(rest) == 1 and rest[0] in _SAME_EFFECT:
        yield (*address[:2], _SAME_EFFECT[rest[0]])
    elif rest[2:] and files.is_in_a_model(address):
        kind = files.type_overridden_by(rest[0])
        row = str(files.row_name({"id": rest[1], "type": kind})) if kind else rest[1]
        yield (*address[:2], "models", row, *rest[2:])
        yield (*address[:2], *rest[2:])  # A model's own baseUrl or header outranks its provider's.
    elif section == "keybindings":
        yield (section, release.renamed_keybindings.get(address[1], address[1]))
    elif address == ("instructions", "block"):
        yield (section,)
    elif section == "settings" and rest != (written.value,):  # An item of a set has no older spelling.
        for path, value in release.migrated_setting(address[1:], written.value).items():
            yield from [(section, *path, item) for item in value] if isinstance(value, Members) else [(section, *path)]


def _with_children(node: Node, kept: dict[str, Node | None]) -> Node:
    """A child that `kept` does not name stays."""
    children = {key: child for key, old in node.children.items() if (child := kept.get(str(key), old))}
    return node.with_children(children)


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
