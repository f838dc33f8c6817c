"""Package sources, read as pi reads them: what is one package, and where it lies on disk."""

import os
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from reconciler import folders

_HOSTED = {"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
_WELL_KNOWN_HOSTS = (*_HOSTED.values(), "gist.github.com", "git.sr.ht")
_NPM = re.compile(r"(@?[^@]+(?:/[^@]+)?)(?:@(.+))?")
_GIT = re.compile(
    r"(?P<repo>(?:\w+://(?:[^/@]*@)?(?P<url_host>[^/:]+)(?::\d+)?/+|git@(?P<scp_host>[^:]+):|(?P<host>[^/]+)/)"
    r"(?P<path>[^@#]+))(?:[@#](?P<ref>.+))?"
)


class Source(NamedTuple):
    kind: Literal["npm", "git", "local"]
    name: str  # the npm name, `host/path`, or an absolute path
    base: str  # the source as written, without its version or ref
    wanted: str | None = None  # a version, range or tag; or a git ref

    @property
    def identity(self) -> str:
        return folders.contract_home(self.name) if self.kind == "local" else f"{self.kind}:{self.name}"

    @property
    def is_exact(self) -> bool:
        """Whether it means the same code on every machine, today and later."""
        exact = r"v?\d+\.\d+\.\d+(?:[-+][\w.+-]+)?" if self.kind == "npm" else r"[0-9a-f]{40}|[0-9a-f]{64}"
        return self.kind == "local" or bool(re.fullmatch(exact, self.wanted or ""))

    @property
    def alias_of(self) -> str | None:
        """The package that `npm:NAME@npm:OTHER` installs under another name."""
        _, is_alias, other = self.base.partition("@npm:")
        return other if self.kind == "npm" and is_alias else None

    @property
    def clone_url(self) -> str:
        url = self.base if self.base.startswith("git://") else self.base.removeprefix("git:").strip()
        return url if "://" in url or url.startswith("git@") else f"https://{self.name}"

    def at(self, version: str) -> str:
        return f"{self.base}@{version}"

    def folder(self, agent_dir: str) -> str:
        return os.path.join(agent_dir, {"npm": "npm/node_modules", "git": "git", "local": ""}[self.kind], self.name)


def parse_source(text: str, relative_to: str) -> Source:
    if text.startswith("npm:"):
        spec = text.removeprefix("npm:").strip()
        found = _NPM.fullmatch(spec)
        name, version = found.groups() if found else (spec, None)
        if version and version.startswith("npm:"):
            other = parse_source(version, relative_to)
            return Source("npm", name, f"npm:{name}@{other.base}", other.wanted)
        return Source("npm", name, f"npm:{name}", version)
    if git := _parse_git(text.strip()):
        return git
    path = folders.expand_home(text.strip().removeprefix("file://"))
    return Source("local", os.path.normpath(os.path.join(relative_to, path)), text)


def has_package(identities: Iterable[str], name: str) -> bool:
    """Whether one of these packages has exactly this name, be it from npm, from git or in a folder.

    One that is listed counts before it is installed, since pi installs it at start-up.
    """
    return any(re.split("[:/]", identity)[-1] == name for identity in identities)


def _parse_git(text: str) -> Source | None:
    prefix = "git:" if text.startswith("git:") and not text.startswith("git://") else ""
    if not prefix and not re.match(r"(https?|ssh|git)://", text):
        return None
    found = _GIT.fullmatch(text.removeprefix(prefix).strip())
    if found is None:
        return None
    host = found["url_host"] or found["scp_host"] or found["host"]
    path = found["path"].rstrip("/").removesuffix(".git")
    if found["host"] and "/" not in path and "." not in host:  # `user/repo`, or `gitlab:user/repo`
        site, _, user = host.rpartition(":")
        host, path = _HOSTED.get(site or "github", site), f"{user}/{path}"
    if "/" not in path or ".." in [host, *path.split("/")]:
        return None
    host = _folder_of_host(host, found["repo"] if prefix or not text.startswith("git://") else "")
    if text.startswith("git://") and host not in _WELL_KNOWN_HOSTS:
        return None  # pi takes the `git:` for its own prefix, and can read the rest only for these hosts.
    return Source("git", f"{host}/{path}", prefix + found["repo"], found["ref"])


def _folder_of_host(host: str, repository: str) -> str:
    """pi tidies the names of the well-known hosts. Any other stays as written, but for what a URL parser does."""
    keeps_case = repository.startswith(("ssh://", "git://"))
    usual = (host if keeps_case else host.lower()).removeprefix("www.")
    if usual in _WELL_KNOWN_HOSTS:
        return usual
    return host.lower() if repository.startswith(("http://", "https://")) else host
