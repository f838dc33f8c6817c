"""Which pi would run, who installed it, and its version, read from disk wherever it can be."""

import json
import os
import re
from dataclasses import dataclass

from reconciler import disk, folders
from reconciler.errors import ReconcileError, failure
from reconciler.pi import facts
from reconciler.pi.launcher import parse_launcher

# A sign in the resolved path, the installer, and its command for one exact version.
_INSTALLERS = (
    ("/install/global/node_modules/", "bun", "bun add -g {spec}"),
    ("/pnpm/", "pnpm", "pnpm add -g {spec}"),
    ("/.pnpm/", "pnpm", "pnpm add -g {spec}"),
    ("/yarn/", "yarn", "yarn global add {spec}"),
    ("/.yarn/", "yarn", "yarn global add {spec}"),
    ("/nix/store/", "nix", "nix profile upgrade"),
    ("/Cellar/", "brew", "brew upgrade pi-coding-agent"),
    ("/mise/installs/npm-", "mise", "mise use -g npm:{spec}"),
    ("/mise/installs/pi/", "mise", "mise use -g pi@{version}"),
    ("/lib/node_modules/", "npm", "npm install -g --ignore-scripts {spec}"),
)


@dataclass(frozen=True)
class Pi:
    """One installation of pi."""

    path: str
    command: tuple[str, ...]
    installer: str
    version: str | None = None
    root: str | None = None  # the folder with its package.json
    package: str = facts.PACKAGE

    @property
    def node(self) -> str | None:
        """The Node that a private install names; other installs find theirs on PATH."""
        return self.command[0] if self.installer == "private" else None

    def environment(self, agent_dir: str) -> dict[str, str]:
        """The environment in which `command` runs on `agent_dir`."""
        env = {**os.environ, "PI_CODING_AGENT_DIR": agent_dir}
        if agent_dir == folders.expand_home("~/.pi/agent") and "PI_CODING_AGENT_DIR" not in os.environ:
            del env["PI_CODING_AGENT_DIR"]  # some packages look for their config elsewhere once it is set
        if self.node:
            env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), os.path.dirname(self.node)])
        return env

    def install_command(self, version: str) -> str | None:
        """How its own installer would move it to `version`."""
        commands = {name: command for _, name, command in _INSTALLERS} | {"pi's own installer": "pi update"}
        command = commands.get(self.installer)
        from shlex import quote

        return command and command.format(spec=quote(f"{facts.PACKAGE}@{version}"), version=quote(version))


def launcher_record(agent_dir: str) -> str:
    """The file that holds the path of the private launcher last applied."""
    return os.path.join(folders.agent_state_dir(agent_dir), "launcher")


def find_pi(agent_dir: str) -> Pi | None:
    """`RECONCILE_PI`, else the private install last applied, else PATH."""
    if named := os.environ.get("RECONCILE_PI"):
        path = which(folders.expand_home(named))
        if path is None:
            raise failure("pi-missing", f"RECONCILE_PI names {named}, which is not a program", hint="fix or unset it")
        return describe(path)
    recorded = os.fsdecode(_head(launcher_record(agent_dir)))
    if recorded and disk.exists(recorded):
        return describe(recorded)
    return pi_on_path()


def require_pi(agent_dir: str) -> Pi:
    pi = find_pi(agent_dir)
    if pi is None:
        hint = "pin it in a profile (`pi: {version: ..., install: private}`) and apply, or set RECONCILE_PI"
        raise failure("pi-missing", "pi is not installed", hint=hint)
    return pi


def pi_on_path() -> Pi | None:
    path = which("pi")
    return describe(path) if path else None


def which(name: str) -> str | None:
    """As `shutil.which`, but every place that it looks in is on the trail."""
    for folder in [""] if "/" in name else os.get_exec_path():
        path = os.path.abspath(os.path.join(folder, name))
        if disk.is_file(path) and os.access(path, os.X_OK):
            return path
    return None


def describe(path: str) -> Pi:
    """What can be told about the program at `path` without running it."""
    head = _head(path)
    real = os.path.realpath(path)
    if launcher := parse_launcher(head):
        return _with_package(path, (launcher.node, launcher.script), "private", os.path.realpath(launcher.script))
    if managed := re.search(rb"PI_MANAGED_INSTALL_ROOT=[\"']?([^\"'\n]+)", head):
        root = os.path.expandvars(os.fsdecode(managed[1]))
        if re.search(rb"\$(?!\{?HOME\b)", managed[1]):
            disk.note_untraceable()
        version = _head(os.path.join(root, "current-version")).decode(errors="replace").strip()
        return Pi(path, (path,), "pi's own installer", version or None)
    fallback = "unknown" if head.startswith(b"#!") else "standalone"
    installer = next((name for sign, name, _ in _INSTALLERS if sign in real), fallback)
    return _with_package(path, (path,), installer, real)


def version_of(pi: Pi) -> str | None:
    """Its version, asking the program only where the disk does not say."""
    if pi.version or pi.installer == "private":
        return pi.version
    from reconciler import processes

    disk.note_untraceable()
    try:
        finished = processes.run([*pi.command, "--version"], env={**os.environ, "PI_OFFLINE": "1"}, timeout=30)
    except ReconcileError:
        return None
    found = re.search(r"^v?(\d+\.\d+\.\d+\S*)\s*$", finished.stdout, re.MULTILINE)
    return found[1] if found and finished.returncode == 0 else None


def read_manifest(folder: str) -> dict[str, object]:
    """A folder's package.json, or nothing where it is missing or broken."""
    try:
        manifest = json.loads(disk.read(os.path.join(folder, "package.json")) or b"")
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


def _with_package(path: str, command: tuple[str, ...], installer: str, script: str) -> Pi:
    folder = script
    for _ in range(3 if disk.exists(script) else 0):  # as deep as <root>/dist/bundle/cli.js
        folder = os.path.dirname(folder)
        manifest = read_manifest(folder)
        if manifest.get("name") in (facts.PACKAGE, facts.DEPRECATED_PACKAGE):
            return Pi(path, command, installer, str(manifest.get("version")), folder, str(manifest["name"]))
    return Pi(path, command, installer)


def _head(path: str) -> bytes:
    disk.note(path)
    try:
        with open(path, "rb") as file:
            return file.read(8192)
    except OSError:
        return b""
