"""Installing one exact version of pi with npm, privately or in npm's global prefix."""

import os
import shutil
from pathlib import Path
from shlex import quote

from reconciler.disk import REAL
from reconciler.disk.unfinished import Mark
from reconciler.pi import facts, locate
from reconciler.pi.install import node, npm
from reconciler.pi.launcher import Launcher, npm_layout, private_launcher, private_prefix, script_in
from reconciler.system import folders
from reconciler.system.errors import ReconcileError, failure
from reconciler.system.progress import Progress, silently


def install_private(
    version: str, data_dir: str, agent_dir: str, *, offline: bool = False, progress: Progress = silently
) -> Launcher:
    """Make sure that `version` and a Node for it are in `data_dir`; return the launcher that would run them."""
    from filelock import FileLock

    prefix = private_prefix(data_dir, version)
    os.makedirs(os.path.dirname(prefix), exist_ok=True)
    with FileLock(os.path.join(data_dir, "install.lock")):
        chosen = node.usable_node(data_dir)
        installed = _version_in(prefix) == version
        if offline and not (chosen and installed):
            raise failure("offline", f"pi {version} is not downloaded yet", hint="run once without --offline")
        if chosen is None:
            with progress("Fetching Node from conda-forge"):
                chosen = node.fetch_node(data_dir)
        if not installed:
            with progress(f"Installing pi {version}"):
                _install_then_rename(npm.Npm().preferring(os.path.dirname(chosen.path)), version, prefix)
        launcher = private_launcher(data_dir, version, agent_dir)
        _write_runtime(os.path.dirname(launcher.node), chosen.path)
    return launcher


def _install_then_rename(installer: npm.Npm, version: str, prefix: str) -> None:
    staging, mark = prefix + ".partial", Mark(prefix + ".unfinished")
    variables = mark.begin()
    shutil.rmtree(staging, ignore_errors=True)
    try:
        _npm_install(installer.with_variables(variables), version, staging)
        shutil.rmtree(prefix, ignore_errors=True)
        os.rename(staging, prefix)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        mark.end()


def write_launcher(launcher: Launcher, path: str) -> locate.Pi:
    """Write a launcher that no ledger tracks, as throwaway homes need."""
    path += folders.SCRIPT_ENDING
    folders.replace_file(path, os.fsencode(launcher.text()), 0o755)
    return locate.describe(path)


def global_prefix() -> str:
    """Where `npm install -g` writes. npm's own answer hides folder names that look like tokens, so ask a child."""
    script = "process.stdout.write(process.env.npm_config_global_prefix)"
    finished = npm.Npm().run("exec", "--offline", "--logs-max=0", "-c", f'node -e "{script}"', cwd="/", timeout=60)
    npm.require(finished, "npm could not name its global prefix")
    return folders.from_native(finished.stdout.strip())


def global_mark() -> Mark:
    return Mark(os.path.join(folders.data_dir(), "global-pi.unfinished"))


def install_global(version: str, prefix: str, progress: Progress = silently) -> None:
    programs, packages = npm_layout(prefix)
    mark, package = global_mark(), Path(packages, facts.PACKAGE)
    was_cut_short = mark.is_set()
    variables = mark.begin()
    aside, link, target = package.with_name(f".{package.name}-unfinished"), Path(programs, "pi"), None
    if was_cut_short:
        # npm would take half a package for a whole one, and stumble over the copies that it had moved out of its way.
        for leftover in package.parent.glob(f".{package.name}-*"):
            shutil.rmtree(leftover)
        if package.exists():
            package.rename(aside)
        if link.is_symlink() and not link.exists():
            target = link.readlink()
            link.unlink()  # npm makes the program executable only when it makes this link.
    try:
        with progress(f"Installing pi {version} with npm"):
            _npm_install(npm.Npm().with_variables(variables), version, prefix)
    except ReconcileError:
        if aside.exists() and not package.exists():
            aside.rename(package)
            if target and not link.is_symlink():
                link.symlink_to(target)
        if not was_cut_short:
            mark.end()  # npm has undone its own work.
        raise
    shutil.rmtree(aside, ignore_errors=True)
    mark.end()


def _npm_install(installer: npm.Npm, version: str, prefix: str) -> None:
    spec = f"{facts.PACKAGE}@{version}"
    finished = installer.run("install", "--global", "--ignore-scripts", "--prefix", prefix, spec, cwd="/")
    if finished.returncode != 0 or _version_in(prefix) != version:
        hint = f"`npm view {facts.PACKAGE} versions` lists the releases"
        error = npm.explain(finished, f"npm could not install pi {version}", "pi-install", if_no_release=hint)
        raise ReconcileError(error.notices[0]._replace(address=("pi", "version")))


def _version_in(prefix: str) -> str | None:
    return locate.describe(script_in(prefix)).version


_CHOSEN = "chosen-node"  # A link to the Node, which dangles once an upgrade has taken that away.
_ADVICE = "the Node that this pi was set up with is gone; run `reconcile` to choose another"


def runtime_is_ready(node_script: str) -> bool:
    link = os.path.join(os.path.dirname(node_script), _CHOSEN)
    return REAL.exists(node_script) and (REAL.exists(link) or not REAL.is_link(link))


def _write_runtime(folder: str, node: str) -> None:
    """The `node`, `npm` and `npx` scripts of a private pi, which lead to the Node chosen for it.

    They let a launcher's text be known before any Node is. They are not links, because some version managers' `npm`
    finds its files from the path that it was started by.
    """
    os.makedirs(folder, exist_ok=True)
    if folders.ON_WINDOWS:
        _write_for_windows(folder, node)
        return
    others = os.pathsep.join(each for each in os.get_exec_path() if not os.path.islink(f"{each}/{_CHOSEN}"))
    for name in ("npm", "npx"):
        if found := shutil.which(name, path=os.path.dirname(node)) or shutil.which(name, path=others):
            _write_script(folder, name, os.path.join(os.path.realpath(os.path.dirname(found)), name))
    _write_script(folder, "node", node)
    link = os.path.join(folder, _CHOSEN)
    if os.path.lexists(link + ".new"):
        os.unlink(link + ".new")
    os.symlink(_seen_from(folder, node), link + ".new")
    os.replace(link + ".new", link)


def _write_for_windows(folder: str, node: str) -> None:
    """Node is one file there. A copy takes arguments that no `.cmd` file could, and outlasts an upgrade."""
    from reconciler.system import batch

    for name in ("npm", "npx"):
        found = shutil.which(name, path=os.path.dirname(node)) or shutil.which(name)
        if found and os.path.dirname(found) != folder:
            program = [f"{folder}/node.exe", script] if (script := batch.npm_script(found)) else [found]
            folders.replace_file(f"{folder}/{name}.cmd", batch.script(program).encode(), 0o755)
    copy, data = f"{folder}/node.exe", REAL.read(node)
    if data and REAL.read(copy) != data:
        folders.replace_file(copy, data, 0o755)


def _seen_from(folder: str, program: str) -> str:
    """Relative where both are in the home folder, so that a copy of that home uses its own Node."""
    home, start, parent = map(os.path.realpath, (folders.home(), folder, os.path.dirname(program)))
    if folders.is_root(home) or not (folders.is_within(start, home) and folders.is_within(parent, home)):
        return program
    return os.path.relpath(os.path.join(parent, os.path.basename(program)), start)


def _write_script(folder: str, name: str, program: str) -> None:
    """If the program is gone, the script says so and goes on with the one on PATH."""
    path = _seen_from(folder, program)
    word = quote(path) if os.path.isabs(path) else f'"${{0%/*}}"/{quote(path)}'
    text = (
        "#!/bin/sh\n"
        f'[ -x {word} ] && exec {word} "$@"\n'
        f"echo {quote(f'pi-reconciler: {_ADVICE}')} >&2\n"
        "set -f; IFS=:; others=\n"
        f'for each in $PATH; do [ -L "$each/{_CHOSEN}" ] || others=${{others:+$others:}}$each; done\n'
        f'PATH=$others; exec {name} "$@"\n'
    )
    folders.replace_file(os.path.join(folder, name), os.fsencode(text), 0o755)
