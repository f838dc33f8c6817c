"""Capturing the resources that pi finds on a machine, and naming those that it drops."""

import os

from reconciler.errors import Address, Notice
from reconciler.folders import contract_home
from reconciler.pi import discovery, files
from reconciler.pi.filters import IgnoreFiles
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.resource_kinds import EXTENSIONS, SKILLS, TEMPLATES, Candidate, ResourceKind
from reconciler.pi.sources import has_package
from reconciler.sections.capture.copies import MachineReader

_SHARED_SKILLS = "shared-skills"  # beside the profile


def capture(kind: ResourceKind, reader: MachineReader) -> None:
    root, taken = reader.live.path(kind.folder), dict[str, str]()
    if kind is SKILLS:
        for folder in (root, discovery.shared_skills_dir()):
            for file in discovery.skill_files(folder, loose=folder == root, loose_below=folder != root):
                for found in _candidates(reader, kind, file):
                    _add(reader, kind, found, folder, taken)
        return
    is_read = not kind.read_by or has_package(reader.packages, kind.read_by)
    for entry in discovery.visible_entries(root):
        candidates = _candidates(reader, kind, entry.path) if is_read else []
        for found in candidates:
            _add(reader, kind, found, root, taken)
        if not candidates and (kind is EXTENSIONS or kind.read_by):
            reader.files.add_support_files(entry.path)
        elif not candidates:
            reader.capture.skip("dropped-by-pi", (kind.section, entry.name), f"it is not {kind.looks_like}")


def _candidates(reader: MachineReader, kind: ResourceKind, path: str) -> list[Candidate]:
    is_named = kind is TEMPLATES and not os.path.isdir(path)  # to pi, even a README is a template
    try:
        return list(kind.candidates(path, is_named)) if os.path.exists(path) else []
    except OSError as error:
        reader.files.note_unreadable((kind.section,), path, error)
        return []


def _add(reader: MachineReader, kind: ResourceKind, found: Candidate, root: str, taken: dict[str, str]) -> None:
    """`taken` has the path of each name that is captured so far."""
    address, path, skip = (kind.section, found.name), found.path, reader.capture.skip
    is_shared, loaded = root != reader.live.path(kind.folder), [path]
    if found.is_folder:
        loaded = [f"{path}/{SKILL_FILE}"] if kind is SKILLS else discovery.extension_entries(path)
    if found.fault:
        skip("dropped-by-pi", address, f"pi drops {contract_home(path)}: {found.fault}", found.fault.hint)
    elif first := taken.get(found.name):
        if os.path.realpath(first) != os.path.realpath(path):
            skip("dropped-by-pi", address, f"pi drops {contract_home(path)}: {contract_home(first)} has the same name")
    elif not kind.read_by and (ignore_file := discovery.ignored_by(kind.folder, loaded[0], IgnoreFiles(root))):
        skip("dropped-by-pi", address, f"{contract_home(ignore_file)} hides it from pi")
    elif not found.has_usable_name:
        skip("not-captured", address, "its name cannot be a file's name", "rename it")
    elif path == root or (is_shared and path != f"{root}/{found.name}"):
        hint = f"move it to {contract_home(root)}/{found.name}"
        skip("not-captured", address, f"a profile cannot put it at {contract_home(path)}", hint)
    else:
        taken[found.name] = path
        copy = f"{_SHARED_SKILLS if is_shared else kind.folder}/{os.path.relpath(path, root)}"
        item = {"path": copy, "into": contract_home(root)} if is_shared else copy
        reader.files.add_copy(address, path, copy, item, loaded)
        if kind is SKILLS and os.path.dirname(path) != root:
            _warn_of_group_filters(reader, address, os.path.relpath(os.path.dirname(path), reader.live.root))


def _warn_of_group_filters(reader: MachineReader, address: Address, group: str) -> None:
    """A skill stays in its group's folder only on this machine, so a filter on that folder works only here."""
    for entry in discovery.entries_of(reader.live.document(files.SETTINGS).get(("skills",))):
        if entry[0] in "-!" and f"{group}/" in entry:
            message = f"another machine gets it at skills/{address[1]}, where `{entry}` does not switch it off"
            hint = "leave it out, or add a filter"
            reader.capture.warnings.append(Notice("moved-filter", message, address, hint=hint))
