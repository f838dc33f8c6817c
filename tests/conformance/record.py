"""`make record PI=X`: add releases of pi to the record that stands in for them in a run without pi."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jsonpatch

from reconciler.disk import REAL
from reconciler.pi import facts, release
from reconciler.pi.install import npm
from tests.support import tools

_FOR_EDITORS = ("description", "title", "default", "examples", "$comment", "$id")


def _without_notes(schema, *, holds_names=False):
    if isinstance(schema, list):
        return [_without_notes(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    # The description of a deprecated setting names its successor.
    dropped = () if holds_names or schema.get("deprecated") else _FOR_EDITORS
    return {
        key: _without_notes(value, holds_names=key == "properties" and not holds_names)
        for key, value in schema.items()
        if key not in dropped
    }


def _download(name, version, place):
    with tempfile.TemporaryDirectory(dir=tools.CACHE) as folder, tools.fetching():
        place.parent.mkdir(parents=True, exist_ok=True)
        os.rename(npm.unpack(npm.Npm(), name, version, folder), place)


def _settings_without_schema(root, later):
    """The keys that the release declares for TypeScript, with the forms that the next release gives them."""
    declared = (root / "dist/core/settings-manager.d.ts").read_text()
    keys = re.findall(r"(?m)^    (\w+)\?:", re.search(r"(?s)export interface Settings \{.*?\n\}", declared)[0])
    known = later["properties"]
    kept = {key: form for key, form in known.items() if key in keys or key == "$schema" or form.get("deprecated")}
    return later | {"properties": kept | {key: {} for key in keys if key not in known}}


def parts_of(root, later=None):
    """`later` holds the parts of the next release, which one that ships no schemas needs."""
    parts = {name: read(str(root)) for name, read in release.READERS.items()}
    if not parts["models"]:
        _download("typebox", REAL.package_json(str(root))["dependencies"]["typebox"], root / "node_modules/typebox")
        command = [tools.node_bin() / "node", Path(__file__).with_name("record.mjs"), root]
        parts["models"] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        parts["settings"] = _settings_without_schema(root, later["settings"])
    assert all(parts.values()), f"this release does not tell its {[name for name in parts if not parts[name]]}"
    return parts | {name: _without_notes(parts[name]) for name in ("models", "settings")}


def _text(releases):
    """One line for each part of the newest release, and for each difference of an older one."""
    blocks, later = [], None
    for version in sorted(releases, key=facts.release, reverse=True):
        parts = releases[version]
        if later is None:
            lines, brackets = [f"{json.dumps(name)}: {json.dumps(part)}" for name, part in parts.items()], "{}"
        else:
            patch = jsonpatch.make_patch(later, parts).patch
            assert jsonpatch.apply_patch(later, patch) == parts
            lines, brackets = [json.dumps(step) for step in patch], "[]"
        blocks.append(f'"{version}": {brackets[0]}\n  ' + ",\n  ".join(lines) + f"\n{brackets[1]}")
        later = parts
    return "{\n" + ",\n".join(blocks) + "\n}\n"


def record(versions):
    releases = dict(release.recorded_releases()) if os.path.exists(release.RECORD) else {}
    for version in sorted(versions, key=facts.release, reverse=True):
        newer = [each for each in releases if facts.release(each) > facts.release(version)]
        with tempfile.TemporaryDirectory(dir=tools.CACHE) as scratch:
            root = Path(scratch, "pi")
            _download(facts.PACKAGE, version, root)
            _download("@earendil-works/pi-ai", version, Path(scratch, "pi-ai"))
            releases[version] = parts_of(root, releases[min(newer, key=facts.release)] if newer else None)
        Path(release.RECORD).write_text(_text(releases))
        print(f"recorded pi {version}", flush=True)


if __name__ == "__main__":
    record(sys.argv[1:] or [facts.NEWEST_KNOWN])
