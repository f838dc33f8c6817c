"""What the last comparison found and depended on. While none of that has moved, `status` need not compare again.

A shell prompt waits for this module, so it imports only what a bare interpreter already has.
"""

import marshal
import os
import stat
import sys

from reconciler import __version__
from reconciler.disk.trail import Signature, Trail, has_moved
from reconciler.system import folders

Answer = tuple[int, str]  # The exit code, and the line to print if it is known.
# The variables that decide which files a plan reads.
VARIABLES = ("HOME", "PATH", "RECONCILE_PI", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_FORMAT = 2
_SLOTS = 251  # Shells with different PATHs get a stamp each, and this bounds how many files there can be.
_SECOND = 1_000_000_000


def answer_if_fresh(arguments: list[str]) -> int | None:
    """Answer a plain `status` from the stamp, and return its exit code. Any doubt is left to the full command."""
    words, remaining = [], iter(arguments)
    given: dict[str, str | None] = {}
    for word in remaining:
        option, equals, value = word.partition("=")
        if option in ("--agent-dir", "--setup"):
            given[option] = value if equals else next(remaining, None)
        else:
            words.append(word)
    if None in given.values():
        return None
    if words not in (["status"], ["status", "-q"], ["status", "--quiet"]):
        return None
    answer = fresh_answer(given.get("--agent-dir"), given.get("--setup"))
    if answer is None:
        return None
    code, line = answer
    if words == ["status"]:
        if not line:
            return None
        try:
            os.write(1, os.fsencode(f"{line}\n"))
        except (OSError, UnicodeError):
            return None
    return code


def fresh_answer(agent_dir: str | None, setup: str | None = None) -> Answer | None:
    try:
        key = _key(folders.agent_dir(agent_dir), setup)
        with open(_path(key), "rb") as file:
            stamped_key, signatures, (code, line) = marshal.loads(file.read())
        if stamped_key == key and signatures and not has_moved(signatures):
            return code, line
    except Exception:  # A damaged stamp can raise nearly anything.
        return None
    return None


def save(agent_dir: str, trail: Trail, started_ns: int, answer: Answer) -> None:
    """Stamp a comparison that began at `started_ns`, unless a later change could go unnoticed."""
    if not trail.complete or has_moved(trail.signatures):
        return
    if any(_is_racy(signature, started_ns) for signature in trail.signatures.values()):
        return
    from reconciler.system import setups

    keys = [_key(setups.main_of(agent_dir), agent_dir.name if isinstance(agent_dir, setups.SetupDir) else None)]
    if setups.is_applied(agent_dir):  # It is also asked about from inside, with no --setup.
        keys.append(_key(str(agent_dir), None))
    for key in keys:
        folders.replace_file(_path(key), marshal.dumps((key, _essential(trail.signatures), answer)))


def _essential(signatures: dict[tuple[str, bool], Signature]) -> dict[tuple[str, bool], Signature]:
    """Without those that cannot move alone. A listed folder moves whenever a name in it comes, goes or is replaced."""
    parents = {os.path.dirname(path) for path, _ in signatures}

    def is_implied(path: str, found: Signature) -> bool:
        parent = os.path.dirname(path)
        if (path, True) in signatures:
            return True
        if found:
            return (parent, True) in signatures and stat.S_ISDIR(found[0]) and path in parents
        return (parent, True) in signatures or signatures.get((parent, False)) == ()

    return {key: found for key, found in signatures.items() if key[1] or not is_implied(key[0], found)}


def _is_racy(signature: Signature, started_ns: int) -> bool:
    """As in git: a file written within one tick of being read can be written again without its times changing."""
    for mtime, ctime in zip(signature[4::6], signature[5::6], strict=True):
        tick = _SECOND // 10 if mtime % _SECOND and ctime % _SECOND else 2 * _SECOND + _SECOND // 10
        if ctime > started_ns - tick or abs(mtime - started_ns) < tick:
            return True
    return False


def _key(agent_dir: str, setup: str | None) -> str:
    named = os.environ.get("RECONCILE_PI", "")
    places = [*os.environ.get("PATH", "/").split(os.pathsep), folders.expand_home(named) if "/" in named else "/"]
    here = None if all(map(folders.is_absolute, places)) else os.getcwd()
    return ascii((_FORMAT, __version__, sys.version, agent_dir, setup, here, *map(os.environ.get, VARIABLES)))


def _path(key: str) -> str:
    return os.path.join(folders.cache_dir(), "status", str(int.from_bytes(key.encode()) % _SLOTS))
