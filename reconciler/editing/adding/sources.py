"""The SOURCE of `add`: whether it is a package, a local resource or a repository, and declaring a package."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from reconciler import git
from reconciler.capture.claude.reading import is_plugin
from reconciler.disk import REAL, Disk
from reconciler.documents.values import Json
from reconciler.documents.yaml_text import Node
from reconciler.editing import pinning
from reconciler.editing.editor import declare
from reconciler.editing.session import Editing
from reconciler.engine.model.claim_values import PackageState
from reconciler.pi import discovery
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.install import npm
from reconciler.pi.install.trees import as_text, can_have_one
from reconciler.pi.resource_kinds import EXTENSIONS, KINDS, LOADED_BY_PI, SKILLS, SUBAGENTS, TEMPLATES, ResourceKind
from reconciler.pi.sources import parse_source
from reconciler.planning.lock import version_here
from reconciler.planning.package_contents import NOTHING
from reconciler.profile.layers import Layer, YamlValue
from reconciler.profile.lockfile import exact_release, lock_key
from reconciler.report.new_code import INSTALL_SCRIPT
from reconciler.secrets.redactor import mask_text
from reconciler.sections.context import Context, Network
from reconciler.sections.packages import identity_of, locked_state, source_of, sources_in
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError, failure

_FORMS = "write npm:NAME, git:HOST/OWNER/REPO, a path that starts with ./, OWNER/REPO on GitHub, or a git URL"
_URL = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")
_SHORT = re.compile(r"(?:github\.com/)?([A-Za-z0-9][A-Za-z0-9-]*/[\w.-]+(?:[/?#].*)?)")
_ON_GITHUB = re.compile(r"(?P<url>https://github\.com/[^/]+/[^/]+)/(?P<path>.+)")
# A forge's page for a folder or a file. GitLab puts `/-` before `/tree`.
_PAGE = re.compile(r"(?P<url>https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/(?P<rest>.+)")
# What folders are called that hold one kind. Claude Code calls templates commands.
_KIND_OF_FOLDER = {name: kind for kind in KINDS for name in (kind.folder, kind.section)} | {"commands": TEMPLATES}


class PackageToAdd(NamedTuple):
    text: str  # As pi takes it. A local one is an absolute path.


class Local(NamedTuple):
    path: str


class Repository(NamedTuple):
    url: str
    ref: str | None = None
    path: str = "."


class Added(NamedTuple):
    """What one source comes to."""

    source: str
    contents: Mapping[str, Sequence[str]]  # The names of what it brings, by section.
    addresses: Sequence[Address]
    version: str | None = None  # Only what comes from a registry or a repository has one.
    skipped: Sequence[Notice] = ()

    def shown(self) -> dict[str, Json]:
        contents = {section: list(map(mask_text, names)) for section, names in self.contents.items() if names}
        entry: dict[str, Json] = {"source": mask_text(self.source), "contents": contents}
        return entry | {"version": self.version} if self.version else entry


def spelt_for(layer: Layer, path: str) -> str:
    """A local path as a layer writes it."""
    real = REAL.real_path(path, follow=False)
    return os.path.relpath(real, layer.folder) if folders.is_within(real, layer.folder) else folders.contract_home(path)


def warn_if_outside(editing: Editing, spelling: str) -> None:
    if folders.is_anchored(spelling) and not editing.layer_for_new().is_personal:
        message = f"{spelling} lies outside the profile's folder, so other machines need it in the same place"
        editing.warnings.append(Notice("outside-profile", message))


def read_source(
    disk: Disk, text: str, *, as_package: bool, has_kind: bool, offline: bool
) -> PackageToAdd | Local | Repository:
    """With `has_kind`, the user has said which kind of resource is wanted."""
    if mask_text(text) != text:
        hint = "let git or npm hold the login, and write the source without it"
        raise failure("secret", "this source holds a secret, which must not reach the profile", hint=hint)
    if text.startswith(".") or folders.is_anchored(text):
        return _local(disk, folders.absolute(text), as_package, has_kind)
    if text.startswith(("npm:", "git:")) and not text.startswith("git://"):
        return _package(text)
    if short := _SHORT.fullmatch(text):
        if disk.exists(text):
            hint = f"write ./{text} for the path, or https://github.com/{short[1]} for the repository"
            raise failure("ambiguous-source", f"{text} may be a path here or a repository on GitHub", hint=hint)
    elif not _URL.fullmatch(text):
        raise failure("invalid-source", f"cannot tell what `{text}` is", hint=_FORMS)
    repository = _repository(f"https://github.com/{short[1]}" if short else text, offline)
    if re.search(r"^[-+]|:", repository.ref or ""):
        raise failure("invalid-source", f"`{repository.ref}` is no branch, tag or commit")
    if not as_package:
        return repository
    if repository.path != ".":
        raise failure("invalid-source", "a package is a whole repository, and this URL names a part of one")
    url = repository.url.removeprefix("https://") if short else repository.url
    url = url if "://" in url else f"git:{url}"
    return _package(f"{url}@{repository.ref}" if repository.ref else url)


def _package(text: str) -> PackageToAdd:
    source = parse_source(text, "/")
    if source.kind == "local" or not source.name or (source.wanted or "").startswith("-"):
        raise failure("invalid-source", f"pi cannot take `{text}` as a package", hint=_FORMS)
    return PackageToAdd(text)


def _repository(text: str, offline: bool) -> Repository:
    """`#REF` names a ref. In an address from a browser, what follows `?` or `#` is only a place on the page."""
    address, _, ref = text.partition("#")
    url, has_query, _ = address.partition("?")
    url = url.rstrip("/")
    if page := _PAGE.fullmatch(url):
        return _on_page(page["url"], unquote(page["rest"]), offline)
    wanted = None if has_query or ref in ("", "readme") else unquote(ref)
    if part := _ON_GITHUB.fullmatch(url):
        return Repository(part["url"], wanted, unquote(part["path"]).removesuffix(f"/{SKILL_FILE}"))
    return Repository(url, wanted)


def _on_page(url: str, rest: str, offline: bool) -> Repository:
    """A branch may have slashes in its name, so only the remote can tell where the path begins."""
    names = rest.removesuffix(f"/{SKILL_FILE}").split("/")
    refs = git.Remote(url).refs() if len(names) > 1 and not offline else {}
    length = 1
    for end in range(2, len(names) + 1):
        if any(f"refs/{kind}/{'/'.join(names[:end])}" in refs for kind in ("heads", "tags")):
            length = end
    return Repository(url, "/".join(names[:length]), "/".join(names[length:]) or ".")


def _local(disk: Disk, path: str, as_package: bool, has_kind: bool) -> PackageToAdd | Local:
    if not disk.exists(path):
        raise failure("no-match", f"{folders.contract_home(path)} does not exist")
    path = path.removesuffix(f"/{SKILL_FILE}")
    if as_package:
        return PackageToAdd(path)
    if has_kind or is_plugin(path) or disk.is_file(path) or disk.is_file(f"{path}/{SKILL_FILE}"):
        return Local(path)
    if "pi" in disk.package_json(path) or any(disk.is_dir(f"{path}/{kind.folder}") for kind in LOADED_BY_PI):
        return PackageToAdd(path)
    return Local(path)


def kind_at(disk: Disk, path: str, shown: str, *, holds_skills: bool) -> ResourceKind:
    """What a file or folder is. `holds_skills` says that there is a SKILL.md somewhere in it."""
    is_file = disk.is_file(path)
    if not is_file and discovery.extension_entries(disk, path) and not disk.is_file(f"{path}/{SKILL_FILE}"):
        return EXTENSIONS
    if holds_skills:
        return SKILLS
    found = {kind: list(kind.candidates(disk, path, True)) for kind in KINDS}
    named = _KIND_OF_FOLDER.get(os.path.basename(os.path.dirname(path) if is_file else path))
    if named and found[named]:
        return named
    # Any Markdown file will do as a template. Only one with a name and a description may be something else.
    if all(each.fault for each in found[SUBAGENTS]):
        found[SUBAGENTS] = []
        found[SKILLS] = [] if found[TEMPLATES] else found[SKILLS]
    kinds = [kind for kind in KINDS if found[kind]]
    if not kinds:
        message = f"{shown} is no package, skill, template, extension or theme"
        raise failure("no-match", message, hint="other files go in the profile's `files` section")
    if len(kinds) > 1:
        hint = f"say which, with {' or '.join(f'--as {kind.noun}' for kind in kinds)}"
        raise failure("ambiguous-source", f"{shown} may be more than one kind of resource", hint=hint)
    return kinds[0]


def add_package(editing: Editing, package: PackageToAdd) -> Added:
    """Nothing of it is run. One that is declared already gets the new version or ref where it stands."""
    context, layer, source = editing.context_now(), editing.layer_for_new(), parse_source(package.text, "/")
    text = package.text
    if source.kind == "local":
        warn_if_outside(editing, text := spelt_for(layer, source.name))
        text = text if text.startswith(".") or folders.is_anchored(text) else f"./{text}"
    written = YamlValue(layer, Node(text, (0, 0)))
    identity = source_of(written).identity
    old = next((each for each in reversed(sources_in(context.profile)) if identity_of(context, each) == identity), None)
    if old and (old.value == text or source.wanted is None):
        written, source = old, source_of(old)
    else:
        declare(editing, ("packages", identity, "source"), text, editing.writable(old.layer) if old else layer)

    version, contents = None, NOTHING
    if source.kind == "local":
        contents = editing.reviewer.look_at(context, PackageState(source.name))
    elif context.network is not Network.OFFLINE:
        try:
            with editing.progress(f"Looking at {written.value}"):
                version, state = _what_will_come(editing, context, written)
                contents = editing.reviewer.look_at(context, state, also_for=locked_state(context, written))
        except ReconcileError as error:
            if editing.request.applying or error.notices[0].code != "cannot-run":
                raise
            editing.warnings.append(Notice("not-looked-at", f"what {text} brings is unknown: {error}"))
    scripts = [
        each.command if each.name == source.name else f"{each.name} {each.command}".rstrip()
        for each in contents.runs
        if each.kind == INSTALL_SCRIPT
    ]
    if version:
        editing.versions[lock_key(written)] = version
    return Added(written.value, contents.loads | {"installScripts": scripts}, [("packages", identity)], version)


def _what_will_come(editing: Editing, context: Context, written: YamlValue) -> tuple[str, PackageState]:
    """The version that the apply will leave (pinned, else installed and fitting, else newest), with its tree."""
    source = source_of(written)
    known = context.locks.pin_of(written) or version_here(written, context.live.target)
    if source.kind == "git":
        commit = git.Remote(source.clone_url).fetch(known or source.wanted)
        return commit, PackageState(source.at(commit))
    asked = npm.Npm.of(context.live.target.agent_dir, context.project)
    if not known and source.is_exact and can_have_one(source):
        known = str(source.wanted).removeprefix("v")
    version = known or npm.resolve(asked, source.alias_of or source.name, source.wanted)
    release = exact_release(written, version)
    tree = context.locks.tree_of(written) or (release and pinning.tree_for(editing, written, release))
    return version, PackageState(source.at(version) if release else written.value, tree=as_text(tree or {}))
