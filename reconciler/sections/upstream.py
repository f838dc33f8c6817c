"""What a section takes from elsewhere, and asking npm or git for its releases. No plan imports this."""

import re
from collections.abc import Callable
from typing import NamedTuple

import nodesemver

from reconciler import git
from reconciler.pi.install import npm
from reconciler.pi.sources import EXACT_VERSION
from reconciler.profile.layers import YamlValue
from reconciler.system.errors import Address, failure

_VERSION_TAG = re.compile(r"(.*?)(\d+(?:\.\d+)*)")


class Releases(NamedTuple):
    """The newest release that a source allows, and the newest of all. Each is a version or a commit."""

    wanted: str
    latest: str
    spec: str | None = None  # The version, range or ref to write in order to get `latest`, if that is not `wanted`.


class Tracked(NamedTuple):
    """Such as pi, a package or a server's models. Unless it is a package or from git, its address holds its version."""

    addresses: tuple[Address, ...]  # A git source has one for each resource that it brings.
    source: str
    written: tuple[YamlValue, ...]  # pi's version, a package's source, or each item that names the git source.
    current: str | None  # What the profile or its lock pins, or else what this machine has.
    floats: bool  # Whether it is for pi.lock to pin.
    ask: Callable[[], Releases]
    is_package: bool = False

    @property
    def address(self) -> Address:
        return self.addresses[0]


def of_npm(asked: npm.Npm, name: str, spec: str | None, current: str | None) -> Releases:
    """A tag such as `next` is followed as it is. No answer is older than what is in use."""
    exact = EXACT_VERSION.fullmatch(spec or "")
    wanted = exact[1] if exact else npm.resolve(asked, name, spec)
    if spec is None or nodesemver.valid_range(spec, False) is None:
        return Releases(wanted, wanted)
    if current and nodesemver.satisfies(current, spec) and nodesemver.gt(current, wanted, False):
        wanted = current
    latest = npm.resolve(asked, name, None)
    if not nodesemver.gt(latest, wanted, False):
        return Releases(wanted, wanted)
    operator = "" if exact else "~" if spec.startswith("~") else "^"
    return Releases(wanted, latest, operator + latest)


def of_git(url: str, ref: str | None) -> Releases:
    """A branch has no release beyond its head. After a tag comes the highest of its kind; after a commit, `HEAD`."""
    remote = git.Remote(url)
    refs = remote.refs()
    tags = {name.removeprefix("refs/tags/"): commit for name, commit in refs.items() if name.startswith("refs/tags/")}
    tag = re.sub(r"^(refs/)?tags/", "", ref or "")
    if ref and tag in tags:
        newest = _highest_like(tag, list(tags))
        spec = ref.removesuffix(tag) + newest  # It is spelt as the old one is.
        return Releases(tags[tag], tags[newest], spec if tags[newest] != tags[tag] else None)
    if head := refs.get(ref or "HEAD") or refs.get(f"refs/heads/{ref}") or refs.get(f"refs/{ref}"):
        return Releases(head, head)
    if not re.fullmatch(r"[0-9a-f]{7,64}", ref or ""):
        raise failure("git-fetch", f"{url} has no branch or tag {ref or 'HEAD'}")
    wanted = str(ref) if git.is_commit(ref) else remote.fetch(ref)
    latest = refs.get("HEAD", wanted)
    return Releases(wanted, latest, latest if latest != wanted else None)


def _highest_like(tag: str, tags: list[str]) -> str:
    """Of the tags with the same prefix and as many numbers, so `v1.2.0` never leads to `v2` or `v2.0.0-rc.1`."""
    parsed = {name: found for name in tags if (found := _VERSION_TAG.fullmatch(name))}
    if tag not in parsed:
        return tag
    prefix, length = parsed[tag][1], parsed[tag][2].count(".")
    alike = [name for name, found in parsed.items() if found[1] == prefix and found[2].count(".") == length]
    return max(alike, key=lambda name: [int(number) for number in parsed[name][2].split(".")])
