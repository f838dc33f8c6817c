"""Reading the SOURCE of `add`: a package, a local resource, or a repository of skills."""

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

from reconciler import git
from reconciler.disk import Disk
from reconciler.pi import discovery
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.locate import read_manifest
from reconciler.pi.resource_kinds import EXTENSIONS, LOADED_BY_PI, SKILLS, TEMPLATES, THEMES, ResourceKind
from reconciler.pi.sources import parse_source
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.system.errors import failure

_FORMS = "write npm:NAME, git:HOST/OWNER/REPO, a path that starts with ./, OWNER/REPO on GitHub, or a git URL"
_URL = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")
_ON_GITHUB = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*/[\w.-]+")
# A forge's page for a folder or a file. GitLab puts `/-` before `/tree`.
_PAGE = re.compile(r"(?P<url>https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/(?P<rest>[^?#]+?)/?(?:[?#].*)?")


class Package(NamedTuple):
    text: str  # As pi takes it. A local one is an absolute path.


class Local(NamedTuple):
    kind: ResourceKind
    path: str


class Repository(NamedTuple):
    url: str
    ref: str | None = None
    path: str = "."


def read_source(
    disk: Disk, text: str, *, as_package: bool, wants_skills: bool, offline: bool
) -> Package | Local | Repository:
    if mask_text(text) != text:
        hint = "let git or npm hold the login, and write the source without it"
        raise failure("secret", "this source holds a secret, which must not reach the profile", hint=hint)
    if text.startswith((".", "/", "~")):
        return _local(disk, folders.absolute(text), as_package, wants_skills)
    if text.startswith(("npm:", "git:")) and not text.startswith("git://"):
        return _package(text)
    if _ON_GITHUB.fullmatch(text):
        if disk.exists(text):
            hint = f"write ./{text} for the path, or https://github.com/{text} for the repository"
            raise failure("ambiguous-source", f"{text} may be a path here or a repository on GitHub", hint=hint)
        return _package(f"git:github.com/{text}") if as_package else Repository(f"https://github.com/{text}")
    if not _URL.fullmatch(text):
        raise failure("invalid-source", f"cannot tell what `{text}` is", hint=_FORMS)
    page = _PAGE.fullmatch(text)
    repository = _on_page(page["url"], unquote(page["rest"]), offline) if page else Repository(text.rstrip("/"))
    if not as_package:
        return repository
    if repository.path != ".":
        raise failure("invalid-source", "a package is a whole repository, and this URL names a part of one")
    url = repository.url if "://" in repository.url else f"git:{repository.url}"
    return _package(f"{url}@{repository.ref}" if repository.ref else url)


def _package(text: str) -> Package:
    source = parse_source(text, "/")
    if source.kind == "local" or not source.name or (source.wanted or "").startswith("-"):
        raise failure("invalid-source", f"pi cannot take `{text}` as a package", hint=_FORMS)
    return Package(text)


def _on_page(url: str, rest: str, offline: bool) -> Repository:
    """A branch may have slashes in its name, so only the remote can tell where the path begins."""
    names = rest.removesuffix(f"/{SKILL_FILE}").split("/")
    refs = git.Remote(url).refs() if len(names) > 1 and not offline else {}
    length = 1
    for end in range(2, len(names) + 1):
        if any(f"refs/{kind}/{'/'.join(names[:end])}" in refs for kind in ("heads", "tags")):
            length = end
    return Repository(url, "/".join(names[:length]), "/".join(names[length:]) or ".")


def _local(disk: Disk, path: str, as_package: bool, wants_skills: bool) -> Package | Local:
    if not disk.exists(path):
        raise failure("no-match", f"{folders.contract_home(path)} does not exist")
    path = path.removesuffix(f"/{SKILL_FILE}")
    if as_package:
        return Package(path)
    if wants_skills or disk.is_file(f"{path}/{SKILL_FILE}"):
        return Local(SKILLS, path)
    if disk.is_file(path):
        kinds = [kind for kind in (TEMPLATES, THEMES, EXTENSIONS) if path.endswith(discovery.SUFFIXES[kind.folder])]
    elif "pi" in read_manifest(path, disk=disk) or any(disk.is_dir(f"{path}/{kind.folder}") for kind in LOADED_BY_PI):
        return Package(path)
    elif discovery.extension_entries(disk, path):
        kinds = [EXTENSIONS]
    else:
        # A template with a description would pass for a skill too, so a folder's own name counts first.
        kinds = sorted(LOADED_BY_PI, key=lambda kind: kind.folder != os.path.basename(path))
    for kind in kinds:
        if any(kind.candidates(disk, path, True)):
            return Local(kind, path)
    message = f"{folders.contract_home(path)} is no package, skill, template, extension or theme"
    raise failure("no-match", message, hint="other files go in the profile's `files` section")
