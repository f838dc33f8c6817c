import shutil

import pytest

from tests.packages.support import QUICK, clone_of, commands, diff, extension, npm_folder, package, version_of
from tests.support.machine import commit_all, snapshot, write

TOOL = "git:forge.invalid/team/tool"
RENAME = diff(extension("plain"), extension("patched"))


def patch(machine, text, version="1.0.0", name="rename.patch", to="npm:alpha"):
    machine.source(name, text)
    return {"package": to, "version": version, "file": name}


@pytest.fixture
def installed(machine):
    """The file to patch, in a package that the user installed."""
    machine.put("npm/node_modules/alpha/package.json", {"name": "alpha", "version": "1.0.0"})
    machine.put("settings.json", {"packages": ["npm:alpha"]})
    return machine.put("npm/node_modules/alpha/extensions/main.js", extension("plain"))


def test_a_patch_comes_back_after_a_reinstall_and_moves_with_its_package(machine, registry, new_pi):
    registry.publish("alpha", "1.0.0", package("plain"))
    registry.publish("alpha", "2.0.0", package("newer"))
    main = npm_folder(machine, "alpha") / "extensions/main.js"
    commit_all(machine.home)  # git apply skips paths when it runs below another repository's root
    machine.apply(QUICK, packages=["npm:alpha@1.0.0"], patches=[patch(machine, RENAME)])
    assert "patched" in commands(machine)

    shutil.rmtree(machine.agent / "npm")
    assert machine.apply(QUICK).actions == {"packages/npm:alpha": "create", "patches/npm:alpha": "create"}
    assert main.read_text() == extension("patched")

    machine.declare(packages=["npm:alpha@2.0.0"], patches=[patch(machine, RENAME)])
    assert "the patch is for 1.0.0, and the package is pinned at 2.0.0" in machine.run().text

    again = patch(machine, diff(extension("newer"), extension("newer-patched")), "2.0.0")
    bump = machine.apply(QUICK, packages=["npm:alpha@2.0.0"], patches=[again]).json["changes"][-1]
    assert (bump["address"], bump["action"], bump["cause"]) == ("patches/npm:alpha", "update", "profile")
    assert '++  pi.registerCommand("newer-patched"' in bump["diff"]
    assert main.read_text() == extension("newer-patched")
    assert machine.run("rollback").code == 0
    assert (version_of(machine, "alpha"), main.read_text()) == ("1.0.0", extension("patched"))

    machine.declare(packages=["npm:alpha@2.0.0"], patches=[patch(machine, RENAME, "2.0.0")])
    misfit = machine.run("--json", QUICK)
    assert (misfit.code, misfit.json["status"], misfit.codes("errors")) == (2, "partial", ["patch-misfit"])
    assert main.read_text() == extension("newer")


def test_a_series_grows_shrinks_heals_and_is_reversed(machine, installed):
    rename = patch(machine, RENAME)
    note = patch(machine, diff(extension("patched"), extension("patched", "second")), name="note.patch")
    for series, expected in (([rename], "first"), ([rename, note], "second"), ([rename], "first")):
        machine.apply(patches=series)
        assert installed.read_text() == extension("patched", expected)

    installed.write_text(extension("mine"))
    assert "a patched file was edited since" in machine.run().text
    installed.write_text(extension("plain"))
    assert [change["cause"] for change in machine.apply().json["changes"]] == ["drift"]

    (machine.folder / "rename.patch").unlink()
    assert machine.drop_all().actions == {"patches/npm:alpha": "delete"}
    assert installed.read_text() == extension("plain")
    assert machine.run("rollback").code == 0
    assert installed.read_text() == extension("patched")


def test_patches_of_one_name_in_two_folders_are_both_applied(machine, installed):
    note = diff(extension("patched"), extension("patched", "second"))
    machine.apply(patches=[patch(machine, RENAME, name="a/fix.patch"), patch(machine, note, name="b/fix.patch")])
    assert installed.read_text() == extension("patched", "second")


@pytest.mark.parametrize("saved", [RENAME.replace("\n", "\r\n"), "\ufeff" + RENAME, RENAME.rstrip("\n")])
def test_a_patch_as_an_editor_saved_it(machine, installed, saved):
    machine.apply(patches=[patch(machine, saved)])
    assert installed.read_bytes() == extension("patched").encode()


def test_a_patch_to_a_file_with_crlf_keeps_them(machine, installed):
    old, new = (extension(name).replace("\n", "\r\n") for name in ("plain", "patched"))
    write(installed, old)
    machine.apply(patches=[patch(machine, diff(old, new))])
    assert installed.read_bytes() == new.encode()


@pytest.mark.parametrize(
    ("text", "options", "code"),
    [
        (RENAME, {"version": "1.1.0"}, "patch-version"),
        (RENAME, {"version": "^1"}, "patch-version"),
        (RENAME, {"to": "npm:other"}, "invalid-patch"),
        (diff(extension("other"), extension("patched")), {}, "patch-misfit"),
        (diff("a\n", "b\n", "../beta/index.js"), {}, "invalid-patch"),
        ("not a diff\n", {}, "invalid-patch"),
        ("", {}, "invalid-patch"),
    ],
)
def test_a_bad_patch_stops_the_run_before_anything_is_written(machine, installed, text, options, code):
    machine.declare(patches=[patch(machine, text, **options)], settings={"theme": "dark"})
    before = snapshot(machine.agent)
    result = machine.run("--json")
    assert (result.code, result.codes("errors"), snapshot(machine.agent)) == (2, [code], before)
    assert result.json["errors"][0]["origin"]["file"] == "pi.yaml"


def test_a_patch_to_pi_itself_is_skipped(machine):
    machine.declare(patches=[patch(machine, RENAME, "1.11.0", to="npm:@earendil-works/pi-coding-agent")])
    assert machine.plan().codes("skipped") == ["no-core-patches"]


def test_our_patch_does_not_make_a_clone_dirty_and_outlives_its_move(machine, forge, registry, new_pi):
    forge.push("tool", package("plain") | {"package.json": {"name": "tool", "version": "1.0.0"}}, "v1")
    forge.push("tool", {"README.md": "more"}, "v1-docs")
    forge.push("tool", {"package.json": {"name": "tool", "version": "2.0.0"}}, "v2")
    main, patches = clone_of(machine, "tool") / "extensions/main.js", [patch(machine, RENAME, to=TOOL)]
    machine.apply(QUICK, packages=[f"{TOOL}@v1"], patches=patches)

    main.write_text(extension("patched", "mine"))
    machine.declare(packages=[f"{TOOL}@v1-docs"], patches=patches)
    assert machine.plan().codes("conflicts") == ["local-changes"]
    main.write_text(extension("patched"))
    machine.apply(QUICK)
    assert main.read_text() == extension("patched")

    machine.declare(packages=[f"{TOOL}@v2"], patches=patches)
    outgrown = machine.run("--json", QUICK)
    assert (outgrown.code, outgrown.codes("errors")) == (2, ["patch-version"])
    assert machine.run("rollback").code == 0
    assert main.read_text() == extension("patched")


def test_a_patch_to_a_secret_file_is_not_shown(machine, installed):
    machine.put("npm/node_modules/alpha/.env", "LICENCE=none\n")
    for word in ("battery", "staple"):
        result = machine.apply(patches=[patch(machine, diff("LICENCE=none\n", f"LICENCE={word}\n", ".env"))])
        assert word not in result.text
