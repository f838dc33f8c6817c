"""The one door to npm, and to pnpm or bun where pi's `npmCommand` names them.

The user's registry, credentials and rules for choosing versions apply. Settings that would send an install elsewhere,
or make it do nothing, do not.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from reconciler import git
from reconciler.documents.values import Json
from reconciler.pi.install import node
from reconciler.pi.locate import Pi
from reconciler.pi.trust import settings_in
from reconciler.system import folders, processes
from reconciler.system.errors import ReconcileError, failure

LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "bun.lock", "bun.lockb", "yarn.lock")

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
# As in pi's package-manager.js. pi itself provides the peers of its packages, so they are never installed.
_WITHOUT_PEERS = {
    "npm": ("--legacy-peer-deps",),
    "bun": ("--omit=peer",),
    "pnpm": (
        "--config.auto-install-peers=false",
        "--config.strict-peer-dependencies=false",
        "--config.strict-dep-builds=false",
    ),
}
_WITHOUT_DEV = {"npm": ("--omit=dev",), "bun": ("--omit=dev",), "pnpm": ("--prod",)}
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
    (r"\bENOTCACHED\b", "npm is offline, and its cache does not have this"),
    (r"\bENOSPC\b", "the disk is full"),
    (r"with a date before", "npm's `min-release-age` or `before` setting rules that release out"),
)


@dataclass(frozen=True)
class Npm:
    command: tuple[str, ...] = ("npm",)
    path: tuple[str, ...] = field(default_factory=lambda: tuple(os.get_exec_path()))  # Where it finds Node.
    variables: Mapping[str, str] = field(default_factory=dict)
    store: str = ""  # The folder for which a lookup is made. Its `.npmrc` will govern the install.

    @classmethod
    def of_pi(cls, pi: Pi | None, npm_command: Json = None) -> Npm:
        """npm as this pi would run it, given its `npmCommand`.

        pi's own Node comes first on PATH, since native modules must be built by the Node that will load them.
        """
        npm = cls(path=(*os.get_exec_path(), os.path.dirname(node.private_node_path(folders.data_dir()))))
        if pi and pi.node:
            npm = npm.preferring(os.path.dirname(pi.node)).preferring(os.path.dirname(os.path.realpath(pi.node)))
        if not npm_command:
            return npm
        if not (isinstance(npm_command, list) and all(isinstance(word, str) for word in npm_command)):
            raise failure("npm", "the setting `npmCommand` is not a list of words", hint='an example is ["pnpm"]')
        return replace(npm, command=tuple(npm_command))

    @classmethod
    def for_lookups(cls, agent_dir: str) -> Npm:
        """The npm to ask about releases. `npmCommand` may give it a registry, but pnpm and bun cannot stand in."""
        npm = cls.of_pi(None, settings_in(agent_dir).get("npmCommand"))
        return replace(npm if npm.manager == "npm" else cls.of_pi(None), store=f"{agent_dir}/npm")

    def preferring(self, folder: str) -> Npm:
        return replace(self, path=(folder, *self.path))

    def with_variables(self, variables: Mapping[str, str]) -> Npm:
        return replace(self, variables={**self.variables, **variables})

    def offline(self) -> Npm:
        return self.with_variables({"npm_config_offline": "true"})

    @property
    def manager(self) -> str:
        """Which program this is, also behind a wrapper such as `mise exec node@22 -- pnpm`, as pi decides it."""
        names = [os.path.basename(word) for word in self.command]
        if "--" in names[:-1]:
            return names[len(names) - names[::-1].index("--")]
        return next((name for name in names if name in _WITHOUT_PEERS), names[0])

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
        return processes.run([*self.command, *arguments], cwd=cwd, env=env, timeout=timeout)

    def add(self, project: str, specs: Sequence[str]) -> processes.Finished:
        """Install packages such as `left-pad@^1` into a folder, and list them in its package.json."""
        without_peers = _WITHOUT_PEERS.get(self.manager, _WITHOUT_PEERS["npm"])
        return self._run_in_project(project, "install", *specs, *without_peers)

    def remove(self, project: str, name: str) -> processes.Finished:
        without_peers = () if self.manager in ("pnpm", "bun") else _WITHOUT_PEERS["npm"]
        return self._run_in_project(project, "uninstall", name, *without_peers)

    def install_dependencies(self, folder: str, *options: str) -> processes.Finished:
        """Install what a folder's package.json needs in order to run: no dev dependencies, and no peers."""
        only_needed = (*_WITHOUT_DEV.get(self.manager, ()), *_WITHOUT_PEERS.get(self.manager, ()))
        return self.run("install", *only_needed, *options, cwd=folder)

    def install_as_locked(self, folder: str, *, scripts: bool) -> processes.Finished:
        """Install a folder's dependencies at the versions in its lock file, if it has one, and save nothing."""
        real = os.path.realpath(folder)
        has_pnpm_lock = os.path.exists(f"{real}/pnpm-lock.yaml")
        options = {
            # Without `--prefix`, npm would install into a workspace around the folder.
            "npm": ["--no-save", "--package-lock", "--prefix", real],
            "pnpm": ["--frozen-lockfile" if has_pnpm_lock else "--no-lockfile"],
            "bun": ["--no-save"],
            "yarn": ["--production", "--pure-lockfile"],
        }.get(self.manager, [])
        if self.manager == "pnpm" and not os.path.exists(f"{real}/pnpm-workspace.yaml"):
            options.append("--ignore-workspace")
        if not scripts:
            options.append("--ignore-scripts")
        elif self.manager in ("npm", "pnpm"):
            options.append("--ignore-scripts=false")
        return self.install_dependencies(real, *options)

    def _run_in_project(self, project: str, *arguments: str) -> processes.Finished:
        real = os.path.realpath(project)  # Given a prefix behind a link, npm writes a broken lock file.
        return self.run(*arguments, "--cwd" if self.manager == "bun" else "--prefix", real, cwd=real)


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


def unpack(npm: Npm, name: str, version: str, folder: str) -> str:
    """Download one release into an empty folder, without running any of it. Returns the root of the package."""
    import tarfile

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
    """The version that npm would install now for a range, a tag or an alias. npm is asked to plan that install."""
    spec = f"{name}@{wanted}" if wanted else name
    only_plan = ("--package-lock-only", "--package-lock", "--lockfile-version=3", "--ignore-scripts")
    with tempfile.TemporaryDirectory(prefix="reconcile-") as project:
        with open(f"{project}/package.json", "w") as file:
            file.write("{}")
        if npm.store and os.path.isfile(f"{npm.store}/.npmrc"):
            shutil.copy(f"{npm.store}/.npmrc", project)
        finished = npm.run("install", *only_plan, *_WITHOUT_PEERS["npm"], "--", spec, cwd=project)
        if re.search(r"\bETARGET\b", finished.stderr) and f" {name}@" in finished.stderr:
            what_failed = f"no release of {name} matches {wanted or '*'}"
        else:
            what_failed = f"npm cannot look up {name}"
        require(finished, what_failed, if_no_release=f"`npm view {name} versions` lists the releases")
        with open(f"{project}/package-lock.json", "rb") as lock:
            version = json.load(lock)["packages"].get(f"node_modules/{name}", {}).get("version")
    if not isinstance(version, str):
        raise failure("npm", f"npm names no version for {spec}")
    return version
