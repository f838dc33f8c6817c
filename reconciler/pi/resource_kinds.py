"""What makes a path a skill, a template, an extension, a theme or a sub-agent, and where pi wants each."""

import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from reconciler.disk import Disk
from reconciler.documents.yaml_text import YamlError
from reconciler.pi import discovery, frontmatter
from reconciler.pi.frontmatter import SKILL_FILE


def has_unicode_space(name: str) -> bool:
    return not name.isascii() and any(unicodedata.category(each) == "Zs" for each in name.replace(" ", ""))


def is_printable(name: str) -> bool:
    return name.isprintable() or all(each.isprintable() or has_unicode_space(each) for each in name)


class Candidate(NamedTuple):
    name: str
    path: str  # the file or folder to copy
    is_folder: bool = False
    fault: YamlError | None = None  # why pi would drop it
    caveat: str = ""  # what pi would only warn about
    # The content and mode of the file, or of a folder's SKILL.md, so that copying need not read it again.
    as_read: tuple[bytes, int] | None = None

    @property
    def has_usable_name(self) -> bool:
        """A file of this name would stay inside its folder, and pi would see it."""
        name = self.name
        return name[0] != "." and name != "node_modules" and is_printable(name) and not {"/", "\\"} & set(name)

    @property
    def main_file(self) -> str:
        return f"{self.path}/{SKILL_FILE}" if self.is_folder and self.fault else self.path


class ResourceKind(NamedTuple):
    section: str
    noun: str
    folder: str  # Its folder in the agent directory. Its array in the settings has the same name.
    suffix: str  # What is added to a resource's name to make its file name.
    # What is at a path. The flag says that the path was named, and not just matched by a glob.
    candidates: Callable[[Disk, str, bool], Iterator[Candidate]]
    looks_like: str
    read_by: str = ""  # the package that reads them, where pi itself does not


def _skills(disk: Disk, path: str, is_named: bool) -> Iterator[Candidate]:
    is_loose = path.endswith(".md") and disk.is_file(path)
    files = [path] if is_loose else discovery.skill_files(disk, path, must_read=True)
    for file in files:
        as_read = disk.read_with_mode(file)
        header = frontmatter.read_header(as_read[0] if as_read else b"")
        fault, is_folder = frontmatter.skill_fault(header), file.endswith("/" + SKILL_FILE)
        name = frontmatter.skill_name(header, file)
        is_faulty_skill = header.fault and not file.lower().endswith("/readme.md")
        if not (fault or is_folder or is_loose) and file.lower().endswith("/" + SKILL_FILE.lower()):
            fault = YamlError(f"a skill's file is {SKILL_FILE}, in that exact case", hint="rename it")
        elif fault and not (is_folder or is_faulty_skill or (is_named and is_loose)):
            continue  # a README among skills
        caveat = ""
        if header.doubt:
            caveat = header.doubt
        elif not frontmatter.is_standard_skill_name(name):
            caveat = "pi warns unless a name is up to 64 lower-case letters, digits and single hyphens"
        elif not fault and len(header.fields["description"]) > 1024:
            caveat = "pi warns about a description of over 1024 characters"
        yield Candidate(name, file.rpartition("/")[0] if is_folder else file, is_folder, fault, caveat, as_read)


def _files(disk: Disk, path: str, is_named: bool, suffix: str) -> Iterator[tuple[str, bytes, int]]:
    """A file with this suffix, or those in a folder that was named. A README is one only where it is named."""
    paths = [path]
    if is_named and disk.is_dir(path):
        paths = [entry.path for entry in discovery.visible_entries(disk, path, must_read=True)]
    for file in paths:
        is_readme = file.lower().endswith("/readme.md") and not (is_named and file == path)
        if file.endswith(suffix) and not is_readme and disk.is_file(file):
            yield file, *(disk.read_with_mode(file) or (b"", 0))


def _stem(file: str) -> str:
    return file.rpartition("/")[2].rpartition(".")[0]


def _templates(disk: Disk, path: str, is_named: bool) -> Iterator[Candidate]:
    for file, data, mode in _files(disk, path, is_named, ".md"):
        header = frontmatter.read_header(data)
        yield Candidate(_stem(file), file, fault=header.fault, caveat=header.doubt, as_read=(data, mode))


def _subagents(disk: Disk, path: str, is_named: bool) -> Iterator[Candidate]:
    """pi-subagents reads its header line by line, and not as YAML."""
    for file, data, _ in _files(disk, path, is_named, ".md"):
        header = re.match(r"(?s)---\r?\n(.*?)\n---", data.decode("utf-8-sig", "replace"))
        lacking = [key for key in ("name", "description") if not (header and re.search(rf"(?m)^{key}:", header[1]))]
        yield Candidate(
            _stem(file), file, fault=YamlError(f"its frontmatter has no `{lacking[0]}`") if lacking else None
        )


def _themes(disk: Disk, path: str, is_named: bool) -> Iterator[Candidate]:
    for file, data, _ in _files(disk, path, is_named, ".json"):
        fault = None
        try:
            theme = json.loads(data)
        except ValueError as error:
            theme, fault = {}, YamlError("it is not JSON", (getattr(error, "lineno", 1), getattr(error, "colno", 1)))
        name = discovery.theme_name(data)
        if not (fault or name) and ((is_named and file == path) or (isinstance(theme, dict) and "colors" in theme)):
            fault = YamlError("it has no `name`")
        if name or fault:
            yield Candidate(name or _stem(file), file, fault=fault)


def _extensions(disk: Disk, path: str, is_named: bool) -> Iterator[Candidate]:
    if disk.is_dir(path) and discovery.extension_entries(disk, path):
        yield Candidate(os.path.basename(path), path, is_folder=True)
    elif disk.is_dir(path):
        if is_named:
            for entry in discovery.visible_entries(disk, path, must_read=True):
                yield from _extensions(disk, entry.path, False)
    elif path.endswith(discovery.SUFFIXES["extensions"]) and (is_named or not path.endswith(".d.ts")):
        yield Candidate(os.path.basename(path), path)


SKILLS = ResourceKind("skills", "skill", "skills", "", _skills, "a folder with a SKILL.md, in that exact case")
TEMPLATES = ResourceKind("templates", "template", "prompts", ".md", _templates, "a .md file")
EXTENSIONS = ResourceKind(
    "extensions", "extension", "extensions", "", _extensions, "a .ts or .js file, or a folder with an index"
)
THEMES = ResourceKind("themes", "theme", "themes", ".json", _themes, "a .json file with a name")
SUBAGENTS = ResourceKind("subagents", "subagent", "agents", ".md", _subagents, "a .md file", "pi-subagents")
# pi's own example extension is `subagent`, and the packages that read the same folder are named alike.
READS_SUBAGENTS = re.compile(r"(?i)(^|[:/])(pi-)?sub-?agents?(/index)?(\.[jt]s)?/?$")
KINDS = (SKILLS, TEMPLATES, EXTENSIONS, THEMES, SUBAGENTS)
LOADED_BY_PI = tuple(kind for kind in KINDS if not kind.read_by)
