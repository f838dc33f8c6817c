"""The `when` of an overlay, and the machine that it is matched against."""

import getpass
import hashlib
import os
from fnmatch import fnmatchcase
from typing import NamedTuple

from reconciler.profile.layers import YamlValue
from reconciler.system import native
from reconciler.system.errors import Origin


class Machine(NamedTuple):
    host: str
    system: str
    user: str
    assumed: tuple[Origin, ...] = ()  # The conditions at these places count as met, whatever they say.

    def matches(self, when: YamlValue) -> bool:
        if when.origin in self.assumed:
            return True
        hosts, users, systems, percent = map(when.get, ("host", "user", "os", "percent"))
        if hosts and not _fits(hosts, self.host, self.host.partition(".")[0]):
            return False
        if users and not _fits(users, self.user):
            return False
        if percent and place_in_fleet(self.host) >= percent.value:
            return False
        return not systems or self.system in [each.value.replace("macos", "darwin") for each in systems.each()]


def _fits(globs: YamlValue, *names: str) -> bool:
    return any(fnmatchcase(name.lower(), glob.value.lower()) for glob in globs.each() for name in names)


def place_in_fleet(host: str) -> float:
    """A host's fixed place, from 0 to below 100, which `percent` is compared with.

    This formula must never change, or hosts would move in and out of staged rollouts. Only the short name counts, since
    a laptop's domain changes with the network that it is on.
    """
    digest = hashlib.sha256(os.fsencode(host.lower().partition(".")[0])).digest()
    return int.from_bytes(digest[:8]) % 10_000 / 100


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a user id that has no name.
        return native.user_id()
