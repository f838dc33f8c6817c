"""Glob patterns as minimatch reads them, which is the library that pi uses."""

import re
from collections.abc import Callable
from functools import cache

_SPECIAL = re.compile(r"[*?\[{(\\]")
_PARENT_STEP = re.compile(r"(?<![^/])(?!(?:\.\.?|\*\*)/)[^/]+/\.\./")


def minimatch(pattern: str, path: str) -> bool:
    """`*` stops at a slash and `**` does not. Neither takes in a name that starts with a dot."""
    if pattern.startswith("#"):  # a comment
        return False
    glob = pattern.lstrip("!")
    is_negated = (len(pattern) - len(glob)) % 2 == 1
    return _matcher(glob)(path) != is_negated


@cache
def _matcher(pattern: str) -> Callable[[str], bool]:
    pattern = re.sub("//+", "/", pattern)
    while _PARENT_STEP.search(pattern):
        pattern = _PARENT_STEP.sub("", pattern, count=1)
    if not _SPECIAL.search(pattern):
        return lambda path: path == pattern
    matches = compiled(pattern, "BRACE", "EXTGLOB", "GLOBSTAR", "NODOTDIR")
    # In minimatch, a pattern that ends in a slash fits only a path that does too, and pi never passes such a path.
    return lambda path: not pattern.endswith("/") and matches(path)


def compiled(pattern: str, *features: str) -> Callable[[str], bool]:
    """`features` names wcmatch's flags. It is imported only here, since most plans have no pattern that needs it."""
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    try:
        return glob.compile(pattern, flags=sum(getattr(glob, name) for name in features)).match
    except (PatternLimitException, re.error):
        return lambda path: False


def expand(pattern: str, folder: str) -> list[str]:
    """The paths that a glob in a package's manifest finds, relative to `folder`. Hidden ones are left out."""
    from wcmatch import glob

    found = glob.glob(pattern, root_dir=folder, flags=glob.BRACE | glob.EXTGLOB | glob.GLOBSTAR, limit=0)
    return sorted(path.rstrip("/") for path in found if not re.search(r"(^|/)\.(?!\.?(/|$))", path))
