"""Which release of pi a profile is proved on, and a private copy of it in the cache."""

import os

import nodesemver

from reconciler.pi import facts, locate
from reconciler.pi.install import npm, program, runtime
from reconciler.pi.launcher import Launcher, private_launcher
from reconciler.pi.sources import parse_source
from reconciler.profile.layers import Profile
from reconciler.sections.json_values import value_of
from reconciler.system import folders
from reconciler.system.errors import failure
from reconciler.system.progress import Progress


def downloads_dir() -> str:
    """Laid out as the data directory is: `pi/<version>`, and `node` where one had to be fetched."""
    return os.path.join(folders.cache_dir(), "verify")


def choose(profile: Profile, wanted: str | None, agent_dir: str, *, offline: bool) -> str:
    """`wanted`, else the pin. Without an exact pin: the installed pi or the newest that we know, if it fits."""
    spec = (wanted or value_of(profile.merged("pi").get("version")) or "*").strip()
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


def fetch(version: str, *, offline: bool, progress: Progress) -> Launcher:
    """The user's own private install serves as it is; any other release is kept in the cache."""
    own = private_launcher(folders.data_dir(), version, "")
    if runtime.is_ready(own.node) and locate.describe(own.script).version == version:
        return own
    return program.install_private(version, downloads_dir(), "", offline=offline, progress=progress)
