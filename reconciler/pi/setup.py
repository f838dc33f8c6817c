"""What pi would load if it were started in a folder, read from the disk alone."""

import glob
import os
from collections.abc import Iterator

from reconciler import disk
from reconciler.documents.values import Json, as_map
from reconciler.errors import Notice
from reconciler.pi import discovery, facts, files, locate, mcp, packages
from reconciler.pi.discovery import Found
from reconciler.pi.precedence import ACTIVE, NOT_INSTALLED, UNTRUSTED, ConfigFolder, Item, Search, judged, ranked
from reconciler.pi.resource_kinds import EXTENSIONS, TEMPLATES, ResourceKind
from reconciler.pi.sources import Source, parse_source
from reconciler.pi.trust import is_trusted, read_leniently


class Setup:
    def __init__(self, agent_dir: str, cwd: str | None, pi: locate.Pi | None) -> None:
        """Without `cwd`, this is what pi loads in every folder."""
        project = os.path.join(cwd or "/", ".pi")
        settings = read_leniently(f"{project}/{files.SETTINGS}") if cwd else {}
        self.project = ConfigFolder("project", project, settings, is_trusted(cwd, agent_dir) if cwd else False)
        self.user = ConfigFolder("user", agent_dir, read_leniently(f"{agent_dir}/{files.SETTINGS}"))
        self.configs = (self.project, self.user) if cwd else (self.user,)  # The stronger comes first.
        self.version = (pi and pi.version) or facts.NEWEST_KNOWN
        self.pi_root = pi.root if pi else None
        self.warnings: list[Notice] = []  # about the files that could not be read
        listed = [source.identity for config in self.configs if config.is_trusted for source, _ in _packages(config)]
        self.mcp_reader = mcp.reader_of(self.version, listed)

    def packages(self) -> list[Item]:
        return ranked([_package_item(config, source) for config in self.configs for source, _ in _packages(config)])

    def resources(self, kind: ResourceKind) -> list[Item]:
        """In the order in which they outrank each other."""
        found = [config.unless_untrusted(each) for config in self.configs for each in Search(kind, config).items()]
        seen_packages: set[str] = set()
        for config in self.configs:
            for source, filters in _packages(config):
                if source.identity not in seen_packages:
                    found += map(config.unless_untrusted, _in_package(kind, config, source, filters))
                if config.is_trusted:
                    seen_packages.add(source.identity)
        by_file: dict[str, Item] = {}  # pi takes a file once, however many links lead to it
        for each in found:
            real = os.path.realpath(each.path)
            if real not in by_file or by_file[real].state == UNTRUSTED:
                by_file.pop(real, None)
                by_file[real] = _with_header_checked(each) if kind is TEMPLATES else each
        return list(by_file.values()) if kind is EXTENSIONS else ranked(list(by_file.values()))


def _with_header_checked(template: Item) -> Item:
    """A template's name does not depend on its header, so the search has not read that."""
    fault = discovery.header_of(template.path).fault if template.state == ACTIVE else None
    return judged(template, "", str(fault or ""))


def _packages(config: ConfigFolder) -> Iterator[tuple[Source, dict[str, Json]]]:
    """Each source, with its filters."""
    entries = config.settings.get("packages")
    if isinstance(entries, list):
        for entry in entries:
            if text := files.package_source(entry):
                yield parse_source(text, config.path), as_map(entry)


def _package_item(config: ConfigFolder, source: Source) -> Item:
    item = Item(source.identity, source.folder(config.path), config.name)
    if not config.is_trusted:
        return config.unless_untrusted(item)
    if not os.path.exists(item.path):
        return item._replace(state=NOT_INSTALLED, detail="it is not installed")
    if source.kind == "local":
        return item
    version = packages.installed(source, config.path) or "nothing"
    if source.kind == "git":  # pi loads a clone at whatever commit it is
        return item._replace(detail=version[:12])
    if packages.is_satisfied(source, config.path):
        return item._replace(detail=version)
    return item._replace(state=NOT_INSTALLED, detail=f"{version} is installed, not {source.wanted}")


def _in_package(kind: ResourceKind, config: ConfigFolder, source: Source, filters: dict[str, Json]) -> Iterator[Item]:
    root, patterns = source.folder(config.path), discovery.entries_of(filters.get(kind.folder))
    includes = discovery.includes_among(patterns)
    added = [pattern[1:].removeprefix("./") for pattern in patterns if pattern[0] == "+"]
    has_empty_filter = isinstance(filters.get(kind.folder), list) and not patterns
    package = source.identity if config.name == "user" else None
    for name, path, fault in _package_files(kind, root, is_filtered=bool(filters), is_local=source.kind == "local"):
        why_off = discovery.why_filtered_out(path, root, patterns, includes)
        is_listed = includes or any(discovery.matches(pattern, path, root) for pattern in added)
        if has_empty_filter or (filters.get("autoload") is False and not is_listed):
            why_off = "the package's filters leave it out"
        if kind is EXTENSIONS and path != root:
            name = os.path.relpath(path, root)
        yield judged(Item(name, path, source.identity, package=package), why_off, fault)


def _package_files(kind: ResourceKind, root: str, *, is_filtered: bool, is_local: bool) -> list[Found]:
    if os.path.isfile(root):
        return discovery.find(kind.folder, root) if kind is EXTENSIONS else []
    manifest = as_map(locate.read_manifest(root).get("pi"))
    if isinstance(manifest.get(kind.folder), list):
        entries, found = discovery.entries_of(manifest[kind.folder]), []
        for entry in discovery.includes_among(entries):
            paths = sorted(glob.glob(entry, root_dir=root, recursive=True)) if discovery.is_glob(entry) else [entry]
            for path in paths:
                found += discovery.find(kind.folder, os.path.normpath(os.path.join(root, path)), deep=True)
        return [each for each in found if not discovery.why_filtered_out(each.path, root, entries, [])]
    has_lists = not manifest.keys().isdisjoint(files.RESOURCE_ARRAYS)
    if has_lists and not is_filtered:
        return []
    is_bare = is_local and not has_lists and not any(disk.exists(f"{root}/{key}") for key in files.RESOURCE_ARRAYS)
    if is_bare and kind is EXTENSIONS:
        return [Found(os.path.basename(root), path) for path in discovery.extension_entries(root)]
    return discovery.find(kind.folder, f"{root}/{kind.folder}", deep=True)
