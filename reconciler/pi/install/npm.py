"""The one door to npm, and to pnpm or bun where pi's `npmCommand` names them.

The user's registry, credentials and rules for choosing versions apply. Settings that would send an install elsewhere,
or make it do nothing, do not.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from reconciler import git
from reconciler.disk import REAL
from reconciler.documents.values import Json
from reconciler.pi import locate
from reconciler.pi.install import node, node_modules
from reconciler.pi.project import FOLDER, is_trusted, settings_in
from reconciler.system import folders, processes
from reconciler.system.errors import ReconcileError, failure

FOR_ANY_SYSTEM = "--force"  # Without it, npm will not even plan for a package that needs another system or Node.

_FIXED_SETTINGS = {
    "global": "false",
    "location": "user",
    "dry_run": "false",
    "package_lock_only": "false",
    "save": "true",
    "save_dev": "false",
    "bin_links": "true",
    "install_strategy": "hoisted",
    "json": "false",
    "color": "false",
    "loglevel": "error",
    "audit": "false",
    "fund": "false",
    "update_notifier": "false",
}
NPMRC = "npm/.npmrc"  # In an agent directory or a project's `.pi`, this governs the installs of packages.
# A line that names a registry, and can give away no variable.
_REGISTRY_LINE = r"(?m)^\s*(?:@[\w.-]+:)?registry\s*=[^$\n]*$"


class _Flags(NamedTuple):
    """How one package manager is told each thing. Only npm takes its settings from our variables."""

    # As in pi's package-manager.js. pi itself provides the peers of its packages, so they are never installed.
    without_peers: tuple[str, ...] = ()
    without_dev: tuple[str, ...] = ()
    offline: tuple[str, ...] = ("--offline",)
    # Each now runs only the install scripts that a folder approves. These keys hold its approvals.
    approvals: tuple[str, ...] = ()
    all_scripts: tuple[str, ...] = ()
    approved_scripts: tuple[str, ...] = ()  # A script that is neither approved nor denied then fails the install.


_FLAGS = {
    "npm": _Flags(
        without_peers=("--legacy-peer-deps",),
        without_dev=("--omit=dev",),
        approvals=("allowScripts", "allow-scripts"),
        all_scripts=("--ignore-scripts=false", "--dangerously-allow-all-scripts=true"),
        approved_scripts=("--ignore-scripts=false", "--strict-allow-scripts=true"),
    ),
    "pnpm": _Flags(
        without_peers=(
            "--config.auto-install-peers=false",
            "--config.strict-peer-dependencies=false",
            "--config.strict-dep-builds=false",
        ),
        without_dev=("--prod",),
        offline=("--config.offline=true", "--config.update-notifier=false"),
        approvals=("allowBuilds", "BuiltDependencies"),
        all_scripts=("--config.ignore-scripts=false", "--config.dangerously-allow-all-builds=true"),
        approved_scripts=("--config.ignore-scripts=false", "--config.strict-dep-builds=true"),
    ),
    "bun": _Flags(without_peers=("--omit=peer",), without_dev=("--omit=dev",), approvals=("trustedDependencies",)),
}
_SAYS_NOTHING = r"\s*|npm (error|ERR!)\s*( A complete log.*)?"
_REMEDIES = (
    (
        r"SELF_SIGNED_CERT|UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)|CERT_UNTRUSTED",
        "npm does not trust the registry's certificate; name your CA's file in NODE_EXTRA_CA_CERTS or npm's `cafile`",
    ),
    (r"CERT_HAS_EXPIRED|CERT_NOT_YET_VALID|CERT_ALTNAME", "check this machine's clock, and the registry's certificate"),
    (r"\b(E401|E403|ENEEDAUTH)\b", "the registry refused you; check your token, or run `npm login`"),
    (
        r"\b(ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ECONNRESET|ETIMEDOUT|ENETUNREACH|E407)\b",
        "check the network, and npm's `registry` and `proxy` settings",
    ),
    (r"\bENOTCACHED\b|NO_OFFLINE_", "this run is offline, and the package manager's cache does not have this"),
    (r"\bEALLOW(GIT|REMOTE)\b", "from npm 12 on, its `allow-git` or `allow-remote` setting must permit that source"),
    (
        r"\bEINTEGRITY\b",
        "these are not the bytes that were published or pinned; find out why before you run `reconcile lock --update`",
    ),
    (r"\bENOSPC\b", "the disk is full"),
    (r"with a date before", "npm's `min-release-age` or `before` setting rules that release out"),
)


@dataclass(frozen=True)
class Npm:
    command: tuple[str, ...] = ("npm",)
    path: tuple[str, ...] = field(default_factory=lambda: tuple(os.get_exec_path()))  # Where it finds Node.
    variables: Mapping[str, str] = field(default_factory=dict)
    npmrc: str = ""  # The text of the `.npmrc` that will govern an install, and so governs a lookup too.
    is_offline: bool = False

    @classmethod
    def of(cls, agent_dir: str, project: str = "") -> Npm:
        """The package manager that pi would run for an agent directory, or in a project.

        A project that pi does not trust may name its registries, but no command and no other setting.
        """
        root = os.path.join(project, FOLDER) if project else agent_dir
        settings, npmrc = settings_in(agent_dir), text_of(f"{root}/{NPMRC}")
        if project and is_trusted(project, agent_dir):
            settings = settings | settings_in(root)
        elif project:
            npmrc = "\n".join(re.findall(_REGISTRY_LINE, npmrc))
        command = settings.get("npmCommand") or ["npm"]
        if not (isinstance(command, list) and all(isinstance(word, str) for word in command)):
            raise failure("npm", "the setting `npmCommand` is not a list of words", hint='an example is ["pnpm"]')
        npm = replace(cls.for_pi_itself(), command=tuple(command), npmrc=npmrc)
        # pi's own Node comes first on PATH, since native modules must be built by the Node that will load them.
        pi = locate.find_pi(agent_dir)
        if pis_node := pi and locate.with_its_node(pi).node:
            npm = npm.preferring(os.path.dirname(pis_node)).preferring(os.path.dirname(os.path.realpath(pis_node)))
        return npm

    @classmethod
    def for_pi_itself(cls, *data_dirs: str) -> Npm:
        """Plain npm. Where PATH has none, that of a Node which we fetched into a data directory serves."""
        fetched = (os.path.dirname(node.private_node_path(each)) for each in (folders.data_dir(), *data_dirs))
        return cls(path=(*os.get_exec_path(), *fetched))

    def preferring(self, folder: str) -> Npm:
        return replace(self, path=(folder, *self.path))

    def with_variables(self, variables: Mapping[str, str]) -> Npm:
        return replace(self, variables={**self.variables, **variables})

    def offline(self) -> Npm:
        return replace(self, is_offline=True).with_variables({"npm_config_offline": "true"})  # also for scripts

    @property
    def manager(self) -> str:
        """Which program this is, also behind a wrapper such as `mise exec node@22 -- pnpm`, as pi decides it."""
        names = [re.sub(r"(?i)\.(cmd|exe)$", "", os.path.basename(word)) for word in self.command]
        if "--" in names[:-1]:
            return names[len(names) - names[::-1].index("--")]
        return next((name for name in names if name in _FLAGS), names[0])

    @property
    def _flags(self) -> _Flags:
        return _FLAGS.get(self.manager, _Flags())

    def run(self, *arguments: str, cwd: str, timeout: float = 1800) -> processes.Finished:
        path = os.pathsep.join(self.path)
        if "/" not in self.command[0] and shutil.which(self.command[0], path=path) is None:
            hint = "install it, or name another program in pi's `npmCommand` setting"
            raise failure("cannot-run", f"cannot run {self.command[0]}: it is not on PATH", hint=hint)
        fixed = {f"npm_config_{name}": value for name, value in _FIXED_SETTINGS.items()}
        if self.manager != "npm":
            del fixed["npm_config_location"], fixed["npm_config_loglevel"]
        fixed |= self.variables
        # npm reads these names in any letter case, and with `-` for `_`.
        inherited = {name: value for name, value in os.environ.items() if name.lower().replace("-", "_") not in fixed}
        env = git.environment(inherited) | fixed | {"PATH": path}
        if self.is_offline and arguments[0] in ("install", "uninstall", "import"):
            # bun passes over a flag that it does not know.
            ask_for_help = [*self.command, "install", "-h"]
            if self.manager == "bun" and "--offline" not in processes.run(ask_for_help, env=env).stdout:
                raise failure("offline", "this bun cannot work offline", hint="upgrade bun, or leave out --offline")
            arguments += self._flags.offline
        return processes.run([*self.command, *arguments], cwd=cwd, env=env, timeout=timeout)

    def add(self, project: str, specs: Sequence[str], *options: str) -> processes.Finished:
        """Install packages such as `left-pad@^1` into a folder, and list them in its package.json."""
        without_peers = self._flags.without_peers or _FLAGS["npm"].without_peers
        return self._run_in_project(project, "install", *specs, *without_peers, *options)

    def remove(self, project: str, name: str) -> processes.Finished:
        without_peers = () if self.manager in ("pnpm", "bun") else _FLAGS["npm"].without_peers
        return self._run_in_project(project, "uninstall", name, *without_peers)

    def install_dependencies(self, folder: str, *options: str) -> processes.Finished:
        """Install what a folder's package.json needs in order to run: no dev dependencies, and no peers."""
        return self.run("install", *self._flags.without_dev, *self._flags.without_peers, *options, cwd=folder)

    def install_as_locked(self, folder: str, *, scripts: bool) -> processes.Finished:
        """Install a folder's dependencies at the versions in its lock file, if it has one, and save nothing.

        With `scripts` every install script runs, unless the folder has its own list of those that may.
        """
        real, flags = os.path.realpath(folder), self._flags
        settings = "".join(text_of(f"{real}/{name}") for name in ("package.json", ".npmrc", "pnpm-workspace.yaml"))
        has_approvals = any(key in settings for key in flags.approvals)
        with_scripts = flags.approved_scripts if has_approvals else flags.all_scripts
        options = list(with_scripts) if scripts else ["--ignore-scripts"]
        with _inputs_kept(real):
            shrinkwrap, lock = Path(real, "npm-shrinkwrap.json"), Path(real, "package-lock.json")
            if shrinkwrap.exists() and not lock.exists():  # From npm 12 on, only this name is read.
                shutil.copyfile(shrinkwrap, lock)
            if self.manager == "pnpm":
                return self._install_with_pnpm(real, options)
            if self.manager == "bun":
                return self._install_with_bun(real, options, runs_all_scripts=scripts and not has_approvals)
            own = {
                "npm": ["--no-save", "--package-lock", *self._only_in(real)],
                "yarn": ["--production", "--pure-lockfile"],
            }
            return self.install_dependencies(real, *own.get(self.manager, []), *options)

    def usual_address(self, project: str) -> Callable[[str, str], str]:
        """From a name and a version to where its registry most likely has the tarball, or to nothing.

        Given that address, npm does not ask for the package's list of releases. So none is given under a setting
        that npm heeds only as it reads such a list.
        """
        settings = dict(re.findall(r"(?m)^(\S+) = (.*)", self._run_in_project(project, "config", "list", "-l").stdout))
        must_ask = any(
            settings.get(key, "null") not in ("null", '""') for key in ("before", "min-release-age", "scope")
        )

        def address(name: str, version: str) -> str:
            scope, _, base = name.rpartition("/")
            # npm masks an address that holds a password, which then does not match.
            registry = re.fullmatch(
                r'"(http[^*]+?)/*"', settings.get(f"{scope}:registry", settings.get("registry", ""))
            )
            return f"{registry[1]}/{name}/-/{base}-{version}.tgz" if registry and not must_ask else ""

        return address

    def system(self) -> dict[str, str]:
        """What npm compares a package's `os`, `cpu` and `libc` with."""
        libc = "process.report.getReport().header.glibcVersionRuntime ? 'glibc' : 'musl'"
        program = shutil.which("node", path=os.pathsep.join(self.path))
        asked = program and processes.run([program, "-p", f"[process.platform, process.arch, {libc}].join(' ')"])
        return dict(zip(("os", "cpu", "libc"), asked.stdout.split() if asked else (), strict=False))

    def _install_with_pnpm(self, folder: str, options: list[str]) -> processes.Finished:
        alone = [] if os.path.exists(f"{folder}/pnpm-workspace.yaml") else ["--ignore-workspace"]
        own_lock = Path(folder, "pnpm-lock.yaml")
        if os.path.exists(f"{folder}/package-lock.json") and not own_lock.exists():
            imported = self.run("import", *self._flags.without_peers, *alone, cwd=folder)
            if imported.returncode != 0:
                return imported
        locking = "--frozen-lockfile" if own_lock.exists() else "--no-lockfile"
        return self.install_dependencies(folder, locking, *alone, *options)

    def _install_with_bun(self, folder: str, options: list[str], *, runs_all_scripts: bool) -> processes.Finished:
        """bun has no flag for all scripts. It runs the blocked ones on request, once it has saved a lock."""
        if not runs_all_scripts:
            return self.install_dependencies(folder, "--no-save", *options)
        finished = self.install_dependencies(folder, *options)
        if finished.returncode == 0 and re.search(r"Blocked \d+ postinstall", finished.stdout + finished.stderr):
            return self.run("pm", "trust", "--all", cwd=folder)
        return finished

    def _run_in_project(self, project: str, *arguments: str) -> processes.Finished:
        real = os.path.realpath(project)  # Given a prefix behind a link, npm writes a broken lock file.
        return self.run(*arguments, *self._only_in(real), cwd=real)

    def _only_in(self, folder: str) -> list[str]:
        """The options without which it would install into a workspace around the folder that it runs in."""
        if folders.ON_WINDOWS and self.manager == "npm":
            # There npm takes `--prefix` for its global folder, and a bare `install` then links the folder into itself.
            return [] if "workspaces" in REAL.package_json(folder) else ["--workspaces=false"]
        return ["--cwd" if self.manager == "bun" else "--prefix", folder]


def text_of(path: str) -> str:
    """Empty for what is no file, such as an .npmrc that is /dev/null."""
    return Path(path).read_text("utf-8", errors="replace") if os.path.isfile(path) else ""


@contextmanager
def _inputs_kept(folder: str) -> Iterator[None]:
    """Put back a folder's package.json and locks, and delete the locks that were only made for the install."""

    def read() -> dict[Path, bytes]:
        paths = (Path(folder, name) for name in node_modules.INPUT_FILES)
        return {path: path.read_bytes() for path in paths if path.is_file()}

    before = read()
    try:
        yield
    finally:
        after = read()
        for path in after.keys() - before.keys():
            path.unlink()
        for path, data in before.items():
            if after.get(path) != data:
                path.write_bytes(data)


def require(finished: processes.Finished, what_failed: str, code: str = "npm", *, if_no_release: str = "") -> None:
    if finished.returncode != 0:
        raise explain(finished, what_failed, code, if_no_release=if_no_release)


def explain(
    finished: processes.Finished, what_failed: str, code: str = "npm", *, if_no_release: str = ""
) -> ReconcileError:
    """An error in npm's own words, with the remedy where we know one. `if_no_release` is the hint for a bad version."""
    said = f"{finished.stderr}\n{finished.stdout}"
    remedies = (*_REMEDIES, (r"\bETARGET\b", if_no_release))
    hint = next((remedy for sign, remedy in remedies if re.search(sign, said)), "")
    lines = [line for line in said.split("\n") if not re.fullmatch(_SAYS_NOTHING, line)]
    if len(lines) > 12:  # npm gives the cause first, and a failed script gives it last.
        lines = [*lines[:5], "...", *lines[-6:]]
    words = "\n".join(lines) or f"exit status {finished.returncode}"
    return failure(code, f"{what_failed}:\n{words}", hint=hint)


def prepare_lookup(npm: Npm, folder: str) -> None:
    """Make an empty folder a project that reaches the registries which an install would."""
    Path(folder, "package.json").write_text("{}")
    folders.replace_file(f"{folder}/.npmrc", npm.npmrc.encode(), 0o600)


def installed_aside(npm: Npm, name: str, spec: str, folder: str) -> str:
    """pnpm and bun have their own registries and rules for choosing, and an install is the one way to ask both."""
    require(npm.add(folder, [spec], "--ignore-scripts"), f"{npm.manager} cannot look up {spec}")
    return os.path.realpath(f"{folder}/node_modules/{name}")


def unpack(npm: Npm, name: str, version: str, folder: str) -> str:
    """Have npm itself download one release into an empty folder, without running any of it. Returns its root."""
    import tarfile

    prepare_lookup(npm, folder)
    finished = npm.run("pack", "--ignore-scripts", "--", f"{name}@{version}", cwd=folder)
    require(finished, f"npm cannot download {name}")
    root = os.path.join(folder, "package")
    with tarfile.open(os.path.join(folder, finished.stdout.split()[-1])) as archive:
        for member in archive:
            # As npm does, this drops the top folder whatever its name, and takes only plain files.
            path = os.path.normpath(os.path.join(root, member.name.partition("/")[2]))
            if member.isfile() and path.startswith(f"{root}/") and (content := archive.extractfile(member)):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as file:
                    shutil.copyfileobj(content, file)
    return root


def resolve(npm: Npm, name: str, wanted: str | None) -> str:
    """The version that npm would install now for a range, a tag or an alias."""
    if npm.manager == "npm":
        version = planned_for(npm, name, wanted).get(f"node_modules/{name}", {}).get("version")
    else:
        with tempfile.TemporaryDirectory(prefix="reconcile-") as project:
            prepare_lookup(npm, project)
            installed = installed_aside(npm, name, f"{name}@{wanted}" if wanted else name, project)
            version = REAL.package_json(installed).get("version")
    if not isinstance(version, str):
        raise failure("npm", f"npm names no version for {name}")
    return version


def plan_install(npm: Npm, project: str, *specs: str) -> processes.Finished:
    """Have npm write a project's lock and no more. No package in it shares a dependency with another."""
    only_plan = ("--package-lock-only", "--package-lock", "--lockfile-version=3", "--ignore-scripts")
    options = (*only_plan, *_FLAGS["npm"].without_peers, "--install-strategy=shallow", FOR_ANY_SYSTEM)
    return npm.run("install", *options, "--", *specs, cwd=project)


def planned_for(npm: Npm, name: str, wanted: str | None) -> dict[str, dict[str, Json]]:
    """The rows of the lock that npm would write for this one package. They serve every system. Nothing is run."""
    with tempfile.TemporaryDirectory(prefix="reconcile-") as project:
        prepare_lookup(npm, project)
        finished = plan_install(npm, project, f"{name}@{wanted}" if wanted else name)
        if re.search(r"\bETARGET\b", finished.stderr) and f" {name}@" in finished.stderr:
            what_failed = f"no release of {name} matches {wanted or '*'}"
        else:
            what_failed = f"npm cannot look up {name}"
        require(finished, what_failed, if_no_release=f"`npm view {name} versions` lists the releases")
        return node_modules.locked_rows(project)
