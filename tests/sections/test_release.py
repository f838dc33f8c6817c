"""What we know of pi comes from the release that the plan is for, also from one that is newer than we are."""

import json

import pytest

from reconciler.pi import facts
from reconciler.pi.release import Release
from tests.packages.support import QUICK
from tests.support.machine import write

VOICE = {"id": "solo", "type": "speech", "api": "say-it", "voices": {"low": [1, 2]}}
FUTURE = {
    "rack": {"baseUrl": "http://127.0.0.1:9", "apiKey": "none", "region": {"near": True}, "models": [VOICE]},
    "groq": {"speechModelOverrides": {"x": {"name": "Y"}}},
}


@pytest.fixture
def future_pi(machine, monkeypatch):
    """The files of a pi 9.0.0 with speech models, one more API and one more renamed setting and key."""
    root = machine.home / "prefix/lib/node_modules" / facts.PACKAGE
    models, settings = (json.loads(json.dumps(Release().schema(name))) for name in ("models", "settings"))
    provider = models["properties"]["providers"]["patternProperties"]["^.*$"]["properties"]
    speech = {"type": "object", "required": ["type"], "properties": {"type": {"const": "speech"}}}
    provider["models"]["items"]["anyOf"].append(speech)
    provider["speechModelOverrides"] = provider["imageModelOverrides"]
    old = {"type": "string", "deprecated": True, "description": "Legacy setting migrated to look."}
    settings["properties"] |= {"theme": old, "look": {"type": "string"}}
    texts = {
        "package.json": {"name": facts.PACKAGE, "version": "9.0.0"},
        "dist/cli.js": "#!/bin/sh\n",
        "schemas/models.schema.json": models,
        "schemas/settings.schema.json": settings,
        "dist/core/provider-composer.js": 'Error(`must specify "baseUrl", or "speechModelOverrides".`)',
        "dist/core/keybindings.js": 'const KEYBINDING_NAME_MIGRATIONS = {\n "app.exit": "app.leave",\n};',
        "../pi-ai/dist/types.d.ts": 'export type KnownSpeechApi = "say-it";',
    }
    for name, text in texts.items():
        write(root / name, text)
    (root / "dist/cli.js").chmod(0o755)
    monkeypatch.setenv("RECONCILE_PI", str(root / "dist/cli.js"))


def test_a_newer_pis_names_are_known_and_its_fields_pass_through(machine, future_pi):
    machine.put("models.json", {"providers": FUTURE})
    assert machine.run("init").code == 0
    assert machine.apply(QUICK).codes("warnings") == []
    edited = json.loads(json.dumps(FUTURE).replace("[1, 2]", "[3]").replace("true", "false"))
    machine.put("models.json", {"providers": edited})
    assert machine.run("keep").code == 0
    (machine.agent / "models.json").unlink()
    machine.apply(QUICK)
    assert machine.read("models.json") == {"providers": edited}


def test_a_newer_pis_renamings_are_followed(machine, future_pi):
    machine.declare(settings={"theme": "dusk"}, keybindings={"app.exit": "f4"})
    assert machine.plan().actions == {"settings/look": "create", "keybindings/app.leave": "create"}


def test_a_pinned_release_that_we_cannot_read_yet_may_know_more(machine):
    machine.declare(pi={"version": "9.0.0", "install": "private"}, providers=FUTURE)
    assert machine.run("validate", "--json").codes("errors") == []
    machine.declare(pi={"version": facts.NEWEST_KNOWN, "install": "private"}, providers=FUTURE)
    assert machine.run("validate", "--json").codes("errors") == ["invalid-models"]


@pytest.mark.parametrize(
    ("version", "has_notices", "types"),
    [("0.85.1", False, 1), ("1.6.0", False, 1), ("1.7.0", True, 1), ("1.10.5", True, 1), ("1.11.0", True, 3)],
)
def test_without_pi_the_record_of_that_release_stands_in(version, has_notices, types):
    release = Release(version)
    assert ("notices" in release.schema("settings")["properties"], len(release.row_fields)) == (has_notices, types)
    assert (("showCacheMissNotices",) in release.old_settings) == has_notices
