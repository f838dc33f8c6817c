"""A whole home folder as one JSON file, which opens at any path."""

import base64
import hashlib
import os
import stat
import zlib

from tests.released import recording
from tests.support import tools
from tests.support.machine import snapshot, write

STATE = ".local/state/pi-reconciler"


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def placeholders(home):
    """What belongs to this machine. How state folders are named is restated here, since that is a promise too."""
    return {
        "{{home}}": str(home),
        "{{home-as-json-pointer}}": str(home).replace("/", "~1"),
        "{{agent-id}}": digest(f"{home}/.pi/agent")[:16],
        "{{project-id}}": digest(f"{home}/profile/.pi")[:16],
        "{{kit-id}}": digest(f"{home}/kit")[:16],
        "{{tools-id}}": digest(f"{home}/tools")[:16],
        "{{workspace-id}}": digest(f"{home}/profile")[:16],
        "{{session-folder}}": f"-{home}/profile--".replace("/", "-"),
        "{{downloads}}": str(tools.DATA.resolve()),
    }


def replace_all(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def to_placeholders(places):
    """Longest first, since one path may lie inside another."""
    return {places[name]: name for name in sorted(places, key=lambda name: -len(places[name]))}


def read_files(home, left_out):
    """Each path with its mode and its text, or its link's target."""
    files = {}
    for name, (mode, content) in sorted(snapshot(home).items()):
        if any(f"/{part}/" in f"/{name}/" for part in left_out):
            continue
        if stat.S_ISLNK(mode):
            files[name] = {"link": content}
        elif stat.S_ISDIR(mode):
            files[name] = {"mode": f"{stat.S_IMODE(mode):o}"}
        elif b"\0" in content:
            files[name] = {"mode": f"{stat.S_IMODE(mode):o}", "zlib": base64.b64encode(zlib.compress(content)).decode()}
        else:
            files[name] = {"mode": f"{stat.S_IMODE(mode):o}", "text": content.decode()}
    return files


def relocated(files, replacements):
    """State names content by its digest, so a file that mentions a path changes each file that names that one."""
    while replacements:
        moved = {
            replace_all(name, replacements): {key: replace_all(value, replacements) for key, value in entry.items()}
            for name, entry in files.items()
        }
        pairs = zip(files.values(), moved.values(), strict=True)
        replacements = {
            digest(old["text"]): digest(new["text"]) for old, new in pairs if old.get("text") != new.get("text")
        }
        files = moved
    return files


def freeze(name, home, places, left_out=()):
    files = read_files(home, (".git", ".gitconfig", ".cache", ".npm", ".local/share", "forge", *left_out))
    recording.record(f"homes/{name}", relocated(files, to_placeholders(places)))


def thaw(name, home, places):
    for relative, entry in relocated(recording.load(f"homes/{name}"), places).items():
        path = home / relative
        if "link" in entry:
            path.symlink_to(entry["link"])
            continue
        if "text" in entry:
            write(path, entry["text"])
        elif "zlib" in entry:
            write(path, zlib.decompress(base64.b64decode(entry["zlib"])))
        else:
            path.mkdir(exist_ok=True)
        path.chmod(int(entry["mode"], 8))
    # A lock of pi's that a killed run left is long stale by the time that someone upgrades.
    for lock in home.glob(".pi/agent/*.json.lock"):
        os.utime(lock, (0, 0))
