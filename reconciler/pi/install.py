"""Installing one exact version of pi with npm, privately or in npm's global prefix."""

import os
import shutil

from reconciler import processes
from reconciler.errors import failure
from reconciler.pi import facts, locate, node
from reconciler.pi.launcher import Launcher, private_launcher, private_prefix
from reconciler.progress import Progress, silently


def install_private(
    version: str, data_dir: str, agent_dir: str, *, offline: bool = False, progress: Progress = silently
) -> Launcher:
    """Make sure that `version` and a Node for it are in `data_dir`; return the launcher that would run them."""
    from filelock import FileLock

    prefix = private_prefix(data_dir, version)
    os.makedirs(os.path.dirname(prefix), exist_ok=True)
    with FileLock(os.path.join(data_dir, "install.lock")):
        runtime = node.usable_node(data_dir)
        installed = _version_in(prefix) == version
        if offline and not (runtime and installed):
            raise failure("offline", f"pi {version} is not downloaded yet", hint="run once without --offline")
        if runtime is None:
            with progress("Fetching Node from conda-forge"):
                runtime = node.fetch_node(data_dir)
        if not installed:
            staging = prefix + ".partial"
            shutil.rmtree(staging, ignore_errors=True)
            try:
                with progress(f"Installing pi {version}"):
                    _npm_install(version, staging, os.path.dirname(runtime.path))
                shutil.rmtree(prefix, ignore_errors=True)
                os.rename(staging, prefix)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        launcher = private_launcher(data_dir, version, agent_dir)
        _link_runtime(runtime, os.path.dirname(launcher.node))
    return launcher


def _link_runtime(runtime: node.Node, folder: str) -> None:
    """Links to the chosen Node, so that a launcher's text is known before any Node is."""
    os.makedirs(folder, exist_ok=True)
    for name in ("node", "npm", "npx"):
        target = shutil.which(name, path=os.path.dirname(runtime.path)) or shutil.which(name)
        link = os.path.join(folder, name)
        if target and os.path.realpath(link) != os.path.realpath(target):
            if os.path.lexists(link):
                os.unlink(link)
            os.symlink(os.path.realpath(target), link)


def write_launcher(launcher: Launcher, path: str) -> locate.Pi:
    """Write a launcher that no ledger tracks, as throwaway homes need."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(os.fsencode(launcher.text()))
    os.chmod(path, 0o755)
    return locate.describe(path)


def global_prefix() -> str:
    """Where `npm install -g` writes. npm's own answer hides folder names that look like tokens, so ask a child."""
    script = "process.stdout.write(process.env.npm_config_global_prefix)"
    finished = processes.run(["npm", "exec", "--offline", "--logs-max=0", "-c", f"node -e '{script}'"], timeout=60)
    if finished.returncode != 0:
        raise failure("npm", f"npm could not name its global prefix:\n{processes.last_words(finished)}")
    return finished.stdout.strip()


def install_global(version: str, prefix: str, progress: Progress = silently) -> None:
    with progress(f"Installing pi {version} with npm"):
        _npm_install(version, prefix, None)


def _npm_install(version: str, prefix: str, node_folder: str | None) -> None:
    path = os.pathsep.join(filter(None, [node_folder, os.environ.get("PATH")]))
    command = ["npm", "install", "-g", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    finished = processes.run(
        [*command, "--prefix", prefix, f"{facts.PACKAGE}@{version}"], env={**os.environ, "PATH": path}
    )
    if _version_in(prefix) != version:
        raise failure(
            "pi-install",
            f"npm could not install pi {version}:\n{processes.last_words(finished)}",
            address=("pi", "version"),
            hint=f"`npm view {facts.PACKAGE} versions` lists the releases",
        )


def _version_in(prefix: str) -> str | None:
    return locate.describe(os.path.join(prefix, "bin", "pi")).version
