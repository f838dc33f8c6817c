"""A home that lasts for one run: the environment that points everything at it, and the release of pi that it gets."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from shlex import quote
from typing import NamedTuple

import nodesemver

from reconciler.disk import REAL
from reconciler.pi import facts, locate
from reconciler.pi.install import npm, program
from reconciler.pi.launcher import Launcher, private_launcher
from reconciler.pi.locate import Pi
from reconciler.pi.sources import parse_source
from reconciler.profile.layers import Profile
from reconciler.system import folders
from reconciler.system.errors import failure
from reconciler.system.progress import Progress

_OUTSIDE = ".outside"
# These would lead a program back to the real home, so the throwaway one does not inherit them.
_XDG_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_NOT_INHERITED = (*_XDG_VARIABLES, "PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")


class Throwaway(NamedTuple):
    home: str
    agent_dir: str
    pi: Pi
    real_home: str
    real_agent_dir: str

    def place_for(self, path: str) -> str:
        """Where in this home an absolute path goes."""
        if folders.is_within(path, self.home):
            return os.path.normpath(path)
        for real, ours in ((self.real_agent_dir, self.agent_dir), (self.real_home, self.home)):
            if folders.is_within(path, real):
                return os.path.normpath(os.path.join(ours, os.path.relpath(path, real)))
        return folders.below(f"{self.home}/{_OUTSIDE}", path)

    def shortened(self, text: str) -> str:
        """A message with its paths as they would be on a real machine."""
        for outside in (f"{self.home}/{_OUTSIDE}/", f"~/{_OUTSIDE}/"):
            text = text.replace(outside, "/")
        return text.replace(self.home, "~")


@contextmanager
def throwaway_home(launcher: Launcher, real_agent_dir: str) -> Iterator[tuple[Throwaway, dict[str, str]]]:
    """Gives the home, and the environment for a process that is to live in it."""
    with tempfile.TemporaryDirectory(prefix="reconcile-verify-") as scratch:
        scratch = os.path.realpath(scratch)
        home, tools = f"{scratch}/home", f"{scratch}/bin"
        agent_dir = folders.USUAL_AGENT_DIR.replace("~", home)
        os.makedirs(home)
        pi = program.write_launcher(launcher._replace(agent_dir=agent_dir), f"{tools}/pi")
        _write_git_shim(tools)
        changes = {
            "HOME": home,
            "XDG_CACHE_HOME": os.path.dirname(folders.cache_dir()),
            "RECONCILE_PI": pi.path,
            "PATH": os.pathsep.join([tools, *os.get_exec_path()]),
        }
        if folders.ON_WINDOWS:  # There pi and we go by USERPROFILE, and git by HOME, so git keeps the real home.
            changes |= {"USERPROFILE": folders.to_native(home), "HOME": os.environ.get("HOME") or folders.home()}
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        yield Throwaway(home, agent_dir, pi, folders.home(), real_agent_dir), inherited | changes


def _write_git_shim(folder: str) -> None:
    """git alone keeps the real home: its includes, credential helpers and .netrc all start from there."""
    if not folders.ON_WINDOWS and (git := shutil.which("git")):
        kept = {name: os.environ[name] for name in _XDG_VARIABLES if name in os.environ} | {"HOME": folders.home()}
        exports = "".join(f"export {name}={quote(value)}\n" for name, value in kept.items())
        script = f'#!/bin/sh\n{exports}exec {quote(os.path.abspath(git))} "$@"\n'
        folders.replace_file(f"{folder}/git", os.fsencode(script), 0o755)


def lend_npm_settings(root: str, other_root: str, other_home: str) -> dict[str, str]:
    """Let installs in another home reach the registries that those for `root` do. Returns the variables to set."""
    given = {name.lower(): value for name, value in os.environ.items() if name.lower().startswith("npm_config_")}
    config = folders.expand_home(given.get("npm_config_userconfig") or "~/.npmrc")
    # pnpm and bun look for the user's file in the home, whatever the variable says.
    for original, copy in ((config, f"{other_home}/.npmrc"), (f"{root}/{npm.NPMRC}", f"{other_root}/{npm.NPMRC}")):
        if os.path.isfile(original):
            folders.replace_file(copy, REAL.read(original) or b"", 0o600)
    settings = {"npm_config_userconfig": config, "npm_config_cache": "~/.npm"}
    for name, value in re.findall(r"(?m)^\s*(cache|cafile)\s*=\s*[\"']?(.*?)[\"']?\s*$", npm.text_of(config)):
        settings[f"npm_config_{name}"] = os.path.expandvars(value)
    return {name: folders.expand_home(given.get(name, value)) for name, value in settings.items()}


def downloads_dir() -> str:
    """Laid out as the data directory is: `pi/<version>`, and `node` where one had to be fetched."""
    return os.path.join(folders.cache_dir(), "verify")


def choose_release(profile: Profile, wanted: str | None, agent_dir: str, *, offline: bool) -> str:
    """`wanted`, else the pin. Without an exact pin: the installed pi or the newest that we know, if it fits."""
    spec = (wanted or profile.value("pi", "version") or "*").strip()
    source = parse_source(f"npm:{facts.PACKAGE}@{spec}", "/")
    version = spec.removeprefix("v") if source.is_exact else None
    if version is None and not wanted:
        installed = locate.find_and_identify(agent_dir)
        at_hand = [installed.version] if installed and installed.version else []
        supported = filter(facts.is_supported, [*at_hand, facts.NEWEST_KNOWN])
        version = next((each for each in supported if nodesemver.satisfies(each, spec)), None)
    if version is None and offline:
        raise failure("offline", f"only the registry knows which pi `{spec}` means", hint="give --pi an exact version")
    version = version or npm.resolve(npm.Npm.for_pi_itself(downloads_dir()), facts.PACKAGE, spec)
    if not facts.is_supported(version):
        raise failure("invalid-version", f"pi {version} is older than {facts.OLDEST}, the oldest that is supported")
    return version


def fetch_release(version: str, *, offline: bool, progress: Progress) -> Launcher:
    """The user's own private install serves as it is; any other release is kept in the cache."""
    own = private_launcher(folders.data_dir(), version, "")
    if program.runtime_is_ready(own.node) and locate.describe(own.script).version == version:
        return own
    return program.install_private(version, downloads_dir(), "", offline=offline, progress=progress)
