"""Random changes are made on an Overlay and on a real disk, which must then give the same answers."""

import os
import random
import shutil
import stat
from functools import partial
from itertools import product

import pytest

from reconciler.disk import REAL
from reconciler.disk.overlay import NOTHING, Overlaid, Overlay
from reconciler.system import folders
from tests.support.effort import cases

PATHS = ["/".join(names) for depth in (1, 2, 3) for names in product("abc", repeat=depth)]


def change(dice, root, overlay=None, overlaid=""):
    """Make one change below `root`, and the same on the overlay, whose files lie below `overlaid`."""
    path = REAL.real_path(f"{root}/{dice.choice(PATHS[:20])}", follow=False)
    if not (os.path.isdir(os.path.dirname(path)) and path.startswith(f"{root}/")):
        return
    folders.remove(path)
    kind, entry = dice.choice(["file", "folder", "folder", "link", "nothing"]), NOTHING
    if kind == "file":
        data = dice.randbytes(4)
        folders.replace_file(path, data)
        entry = Overlaid(stat.S_IFREG | 0o600, read=partial(bytes, data))
    elif kind == "folder":
        os.mkdir(path, 0o700)
        entry = Overlaid(stat.S_IFDIR | 0o700)
    elif kind == "link":
        text = os.path.relpath(f"{root}/{dice.choice(PATHS[:12])}", os.path.dirname(path))
        os.symlink(text, path)
        entry = Overlaid(stat.S_IFLNK, text)
    if overlay:
        overlay.put(overlaid + path.removeprefix(root), NOTHING)
        overlay.put(overlaid + path.removeprefix(root), entry)


def answers(disk, root, name):
    path = f"{root}/{name}"
    if not disk.exists(path):
        return disk.link_text(path)
    inside = disk.read(path) if disk.is_file(path) else [(e.name, e.is_symlink()) for e in disk.listing(path)]
    return disk.real_path(path).removeprefix(root), disk.mode(path), disk.link_text(path), inside


@pytest.mark.parametrize("is_empty", [False, True])
def test_an_overlay_answers_as_the_disk_does_after_the_same_changes(home, is_empty):
    for seed in range(cases(40)):
        dice, changed, untouched = random.Random(seed), f"{home}/changed{seed}", f"{home}/untouched{seed}"
        os.mkdir(changed, 0o700)
        for _ in range(0 if is_empty else 15):
            change(dice, changed)
        shutil.copytree(changed, untouched, symlinks=True)
        before = [answers(REAL, untouched, name) for name in PATHS]
        overlay = Overlay(None if is_empty else REAL)
        for folder in overlay.missing_folders(untouched):
            overlay.put(folder, Overlaid(stat.S_IFDIR | 0o700))
        for _ in range(15):
            change(dice, changed, overlay, untouched)
            for name in PATHS:
                assert answers(overlay, untouched, name) == answers(REAL, changed, name), (seed, name)
        assert [answers(REAL, untouched, name) for name in PATHS] == before


@pytest.mark.parametrize("text", ["", "[1]", '{"a": ', "[" * 100_000], ids=["empty", "a list", "torn", "too deep"])
def test_what_is_no_json_object_reads_as_an_empty_one(tmp_path, text):
    (tmp_path / "package.json").write_text(text)
    assert REAL.package_json(str(tmp_path)) == {}
