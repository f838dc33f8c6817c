"""What one version of a package holds. It is fetched into a folder of its own, and nothing of it is run."""

import os
import re
import tempfile
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from reconciler import git
from reconciler.disk import LARGEST_FILE, REAL, Disk
from reconciler.documents.values import as_map
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.install import node_modules, receipts, trees
from reconciler.pi.install.trees import Tree
from reconciler.pi.resource_kinds import EXTENSIONS, LOADED_BY_PI
from reconciler.pi.setup import brought_by
from reconciler.pi.sources import Source
from reconciler.report.new_code import EXTENSION, INSTALL_SCRIPT, SCRIPT, Runnable, is_code
from reconciler.sections.context import Context

_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall")


class Contents(NamedTuple):
    loads: dict[str, list[str]]  # The names of what pi would load, by section.
    files: dict[str, bytes]  # Its own, and of its dependencies those that an install script names.
    runs: dict[Runnable, str]  # Each with a digest that changes with its code.

    def started(self) -> set[str]:
        """The files at which its code begins."""
        named = {each.name for each in self.runs} | {word for each in self.runs for word in _paths_in(each.command)}
        return {name for name in self.files if name in named or name.startswith(f"{node_modules.FOLDER}/")}


NOTHING = Contents({}, {}, {})


def contents_of(context: Context, source: Source, tree: Tree, *, leaves_no_trace: bool) -> Contents:
    """Of the release or commit that the source means now. Without a `tree`, its dependencies are today's."""
    from reconciler.pi.install import npm, npm_store

    if source.kind == "local":
        return contents_at(context, source, source.name, context.disk)
    asked = npm.Npm.of(context.live.target.agent_dir, context.project)
    with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
        scratch = os.path.realpath(scratch)
        if leaves_no_trace:
            asked = asked.with_variables({"npm_config_cache": f"{scratch}/.cache"})
        if source.kind == "git":
            remote = git.Remote(source.clone_url)
            root = remote.checkout(
                (source.is_exact and remote.known_commit(source.wanted)) or remote.fetch(source.wanted)
            )
            return _with_scripts_in(
                contents_at(context, source, root), npm_store.dependencies_of_clone(asked, root, scratch)
            )
        npm.prepare_lookup(asked, scratch)
        if asked.manager != "npm":
            spec = f"{source.base.removeprefix('npm:')}@{source.wanted or 'latest'}"
            return contents_at(context, source, npm.installed_aside(asked, source.name, spec, scratch))
        if not (tree := tree or npm_store.resolve_tree(asked, source)):
            root = npm.unpack(asked, source.alias_of or source.name, source.wanted or "latest", scratch)
            return contents_at(context, source, root)
        aside = {source.name: trees.without_git(tree)}
        npm_store.install_trees(asked, scratch, aside, "--ignore-scripts", npm.FOR_ANY_SYSTEM)
        return _with_scripts_in(contents_at(context, source, f"{scratch}/{node_modules.FOLDER}/{source.name}"), tree)


def contents_at(context: Context, source: Source, root: str, disk: Disk = REAL) -> Contents:
    """Of a package that lies at `root`, with whatever it needs that is installed around it."""
    loads = {kind.section: brought_by(disk, source, root, kind, context.version) for kind in LOADED_BY_PI}
    files = dict(files_in(disk, root))
    code = {name: sha256(data).hexdigest() for name, data in files.items() if is_code(name, data)}
    # An extension may import any file of its package, and an install script may run any.
    all_code, in_skills = sha256(repr(code).encode()).hexdigest(), skill_files(files)
    runs = {Runnable(EXTENSION, name): all_code for name in loads[EXTENSIONS.section]}
    runs |= {Runnable(SCRIPT, name): digest for name, digest in code.items() if name in in_skills}
    if source.kind != "local":  # pi installs nothing for a local one.
        runs |= dict.fromkeys(_install_scripts(root, source.name), all_code)
        for folder in node_modules.needed_by(root):
            manifest = REAL.package_json(folder)
            for script in _install_scripts(folder, f"{manifest.get('name')}@{manifest.get('version')}"):
                runs[script] = ""
                prefix, named = f"{node_modules.FOLDER}/{manifest.get('name')}/", _paths_in(script.command)
                files |= {prefix + name: data for name, data in files_in(REAL, folder) if name in named}
    return Contents(loads, files, runs)


def files_in(disk: Disk, folder: str, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for entry in sorted(disk.listing(folder), key=lambda each: each.name):
        if entry.is_symlink() or entry.name in (node_modules.FOLDER, ".git", *receipts.NO_WORK):
            continue
        if entry.is_dir():
            yield from files_in(disk, entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file():
            yield prefix + entry.name, disk.read(entry.path, LARGEST_FILE) or b""


def skill_files(files: dict[str, bytes]) -> set[str]:
    skills = tuple(name.removesuffix(SKILL_FILE) for name in files if os.path.basename(name) == SKILL_FILE)
    return {name for name in files if name.startswith(skills)}


def _paths_in(command: str) -> set[str]:
    """The files that a command may name. Node needs no suffix."""
    words = [word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)]
    return {*words, *(f"{word}.js" for word in words)}


def _install_scripts(folder: str, name: str) -> list[Runnable]:
    scripts = as_map(REAL.package_json(folder).get("scripts"))
    if not scripts.keys() & {"preinstall", "install"} and os.path.exists(f"{folder}/binding.gyp"):
        scripts = scripts | {"install": "node-gyp rebuild"}  # npm runs this unasked.
    return [Runnable(INSTALL_SCRIPT, name, f"{each}: {scripts[each]}") for each in _INSTALL_SCRIPTS if each in scripts]


def _with_scripts_in(contents: Contents, tree: Tree) -> Contents:
    """Add the install scripts of what was not unpacked, such as a package for another system."""
    seen = {each.name for each in contents.runs}
    for name, row in trees.releases(tree).items():
        if trees.is_from_git(row):
            contents.runs[Runnable(INSTALL_SCRIPT, name, f"any that {row['resolved']} has")] = ""
        elif row.get("hasInstallScript") and name not in seen:
            contents.runs[Runnable(INSTALL_SCRIPT, name)] = ""
    return contents
