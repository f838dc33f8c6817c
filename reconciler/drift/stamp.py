"""What the last comparison found and depended on. While none of that has moved, `status` need not compare again.

A shell prompt waits for this module, so it imports only what a bare interpreter already has.
"""

import marshal
import os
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
    words, agent_dir, remaining = [], None, iter(arguments)
    for word in remaining:
        if word.startswith("--agent-dir="):
            agent_dir = word.partition("=")[2]
        elif word == "--agent-dir":
            if (agent_dir := next(remaining, None)) is None:
                return None
        else:
            words.append(word)
    if words not in (["status"], ["status", "-q"], ["status", "--quiet"]):
        return None
    answer = fresh_answer(agent_dir)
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


def fresh_answer(agent_dir: str | None) -> Answer | None:
    try:
        key = _key(folders.agent_dir(agent_dir))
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
    key = _key(agent_dir)
    folders.replace_file(_path(key), marshal.dumps((key, trail.signatures, answer)))


def _is_racy(signature: Signature, started_ns: int) -> bool:
    """As in git: a file written within one tick of being read can be written again without its times changing."""
    for mtime, ctime in zip(signature[4::6], signature[5::6], strict=True):
        tick = _SECOND // 10 if mtime % _SECOND and ctime % _SECOND else 2 * _SECOND + _SECOND // 10
        if ctime > started_ns - tick or abs(mtime - started_ns) < tick:
            return True
    return False


def _key(agent_dir: str) -> str:
    named = os.environ.get("RECONCILE_PI", "")
    places = [*os.environ.get("PATH", "/").split(os.pathsep), folders.expand_home(named) if "/" in named else "/"]
    here = None if all(map(folders.is_absolute, places)) else os.getcwd()
    return ascii((_FORMAT, __version__, sys.version, agent_dir, here, *map(os.environ.get, VARIABLES)))


def _path(key: str) -> str:
    return os.path.join(folders.cache_dir(), "status", str(int.from_bytes(key.encode()) % _SLOTS))
