"""Package sources, read as pi reads them: what is one package, and where it lies on disk."""

import os
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from reconciler.system import folders

_HOSTED = {"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org", "gist": "gist.github.com"}
_HOSTED |= {"sourcehut": "git.sr.ht"}
# pi tidies a source on a well-known host, if it has one of these schemes and its path has this form.
_TWO_NAMES = r"(?P<repo>[^/]+/[^/]+)"
_WELL_KNOWN = {
    "github.com": ("https http ssh scp git", _TWO_NAMES + r"(?:/tree/(?P<ref>[^/]+).*|/)?"),
    "gitlab.com": ("https ssh scp", r"(?!.*/-/)(?P<repo>.+/[^/]+)"),
    "bitbucket.org": ("https ssh scp", _TWO_NAMES + r"(?!/get\b)(?:/.*)?"),
    "gist.github.com": ("https ssh scp git", r"(?P<repo>[^/]+(?:/[^/]+)?)(?!/raw\b)(?:/.*)?"),
    "git.sr.ht": ("https scp", _TWO_NAMES + r"(?!/archive\b)(?:/.*)?"),
}
_NPM = re.compile(r"(@?[^@]+(?:/[^@]+)?)(?:@(.+))?")
_GIT = re.compile(
    r"(?P<start>(?P<scheme>https?|ssh|git)://(?:[^/@]*@)?(?P<url_host>[^/:]+)(?::\d+)?/+|git@(?P<scp_host>[^:]+):"
    rf"|(?P<site>{'|'.join(_HOSTED)}):|(?P<user_first>)(?=[^\s@:/.][^\s@:/#]*/[^\s@:/#]+(?:[@#]|$))|(?://)?(?P<host>[^/]+)/)"
    r"(?P<path>[^@#]+)(?:(?P<sign>[@#])(?P<ref>.+))?"
)

EXACT_VERSION = re.compile(r"v?(\d+\.\d+\.\d+(?:[-+][\w.+-]+)?)")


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
        exact = EXACT_VERSION if self.kind == "npm" else r"[0-9a-f]{40}|[0-9a-f]{64}"
        return self.kind == "local" or bool(re.fullmatch(exact, self.wanted or ""))

    @property
    def alias_of(self) -> str | None:
        """The package that `npm:NAME@npm:OTHER` installs under another name."""
        _, is_alias, other = self.base.partition("@npm:")
        return other if self.kind == "npm" and is_alias else None

    @property
    def installs(self) -> str:
        """The identity of the code itself. npm lets any name stand for another package, a URL or a path."""
        if self.kind == "npm" and re.search(r"[:/]|^\.|\.t(gz|ar)", self.wanted or ""):
            return str(self.wanted)
        return f"npm:{self.alias_of}" if self.alias_of else self.identity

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
    path = folders.as_path(text.strip())
    return Source("local", os.path.normpath(os.path.join(relative_to, path)), text)


def parse_identity(identity: str, agent_dir: str) -> Source:
    """A source for this package. Not every identity is one: pi takes `git:work/me/tool` for a local path."""
    if not identity.startswith("git:"):
        return parse_source(identity, agent_dir)
    name = identity.removeprefix("git:")
    spellings = (_parse_git(start + name) for start in ("git:", "https://", "ssh://", "http://"))
    return next((each for each in spellings if each and each.name == name), Source("git", name, identity))


def has_package(identities: Iterable[str], name: str) -> bool:
    """Whether one of these packages has exactly this name, be it from npm, from git or in a folder.

    One that is listed counts before it is installed, since pi installs it at start-up.
    """
    return any(re.split("[:/]", identity)[-1] == name for identity in identities)


def _parse_git(text: str) -> Source | None:
    """None where pi takes the text for a local path. pi strips a leading `git:` even from `git://`."""
    if not text.startswith(("git:", "http://", "https://", "ssh://")):
        return None
    found = _GIT.fullmatch(text.removeprefix("git:").strip())
    if found is None:
        return None
    start = ("git:" if text.startswith("git:") else "") + found["start"]
    path, ref = found["path"], found["ref"]
    if found["site"] or found["user_first"] is not None:  # `gitlab:user/repo`, or just `user/repo`
        return _git_source(_HOSTED[found["site"] or "github"], start, path, ref)
    host = found["url_host"] or found["scp_host"] or found["host"]
    scheme = "scp" if found["scp_host"] else found["scheme"] or "https"
    tidy_host = host if scheme in ("ssh", "git") else host.lower()
    if found["scheme"] and found["sign"] == "@":
        path = path.removesuffix("/")
    elif found["start"] in ("gitlab.com/", "www.gitlab.com/") and found["sign"] == "@" and "/" in ref:
        path = f"{path}@{ref}"  # pi takes the branch for a subgroup
    schemes, form = _WELL_KNOWN.get(tidy_host.removeprefix("www."), ("", ""))
    if scheme in schemes.split() and (known := re.fullmatch(form, path)):
        return _git_source(tidy_host.removeprefix("www."), start, known["repo"], known.groupdict().get("ref") or ref)
    if "/" not in path or text.startswith("git://") or (found["host"] and "." not in host and host != "localhost"):
        return None
    if found["sign"] == "#" and not found["scheme"]:  # pi takes it for a part of the repository's name
        path, ref = f"{path}#{ref}", None
    return _git_source(tidy_host if found["scheme"] else host, start, path, ref)


def _git_source(host: str, start: str, path: str, ref: str | None) -> Source | None:
    if ".." in [host, *path.split("/")]:
        return None
    folder = path if "/" in path else f"null/{path}"  # pi's folder for a gist that is named without its owner
    return Source("git", f"{host}/{folder.removesuffix('.git').rstrip('/')}", start + path, ref)
