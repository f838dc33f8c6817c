"""Installing one exact version of pi with npm, privately or in npm's global prefix."""

import os
import shutil
from pathlib import Path

from reconciler.disk.unfinished import Mark
from reconciler.pi import facts, locate
from reconciler.pi.install import node, npm, runtime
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
        runtime.write(os.path.dirname(launcher.node), chosen.path)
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
