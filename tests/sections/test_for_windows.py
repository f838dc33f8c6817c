"""What any system can say about Windows. The tests that run there are in tests/windows."""

import json
import os
from xml.etree import ElementTree

import pytest

from tests.support.tools import ROOT


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["ce:review/a.md"], "no `:`"),
        (["aux/a.md", "aux/b.md"], "`aux` for a device"),
        (["notes/NUL.tar.gz"], "for a device"),
        (["draft./a.md"], "dot or space"),
        (["Docs/a.md", "docs/b.md"], "for one name"),
        (["auxiliary/com10.md", "Zoë & Łu.md"], None),
    ],
)
def test_a_dry_run_names_each_file_that_windows_cannot_hold(machine, names, said):
    machine.declare(files={name: {"content": "x"} for name in names})
    errors = machine.run("--dry-run", "--json", "--os", "windows").json["errors"]
    assert [said in error["message"] for error in errors] == ([True] if said else [])
    assert machine.run("--dry-run", "--os", "linux").code == 0


def test_an_overlay_keeps_a_skill_from_windows(machine):
    machine.skill("aux")
    machine.declare(skills=["./skills/*"])
    assert machine.run("--dry-run", "--json", "--os", "windows").codes("errors") == ["windows-name"]
    overlays = [
        {"when": {"os": "linux"}, "skills": ["./skills/*"]},
        {"when": {"os": "windows"}, "settings": {"theme": "dark"}},
    ]
    machine.declare(overlays=overlays)
    assert list(machine.plan("--os", "windows").actions) == ["settings/theme"]


def test_a_link_to_a_file_becomes_a_copy_and_one_to_a_folder_stays(machine):
    machine.source("notes/a.md", "x")
    machine.declare(files={name: {"source": f"notes/{to}", "link": True} for name, to in [("a", "a.md"), ("b", ".")]})
    plan = machine.plan("--os", "windows")
    assert ["link" in change["after"] for change in plan.json["changes"]] == [False, True]
    assert plan.codes("warnings") == []


def test_a_link_in_a_project_gets_a_warning(machine):
    machine.skill("a")
    machine.declare(scope="project", skills=[{"path": "skills/a", "link": True}])
    assert "windows-link" in machine.plan("--project", "--os", "windows").codes("warnings")


@pytest.mark.parametrize(
    ("path", "fits"),
    [
        ("C:/Git/bash.exe", ["windows"]),
        ("d:\\sh.exe", ["windows"]),
        ("/bin/zsh", ["linux"]),
        ("~/sh", ["linux", "windows"]),
    ],
)
def test_a_shell_of_the_other_system_is_skipped(machine, path, fits):
    machine.declare(settings={"shellPath": path})
    for system in ("linux", "windows"):
        plan = machine.plan("--os", system)
        expected = (["settings/shellPath"], []) if system in fits else ([], ["other-system"])
        assert (list(plan.actions), plan.codes("skipped")) == expected


def test_a_shell_of_this_machine_does_not_replace_that_of_the_other_system(machine):
    theirs = "/bin/zsh" if os.name == "nt" else "C:/Git/bash.exe"
    machine.edit(shellPath="~/sh")
    machine.apply(prune=True, settings={"shellPath": theirs})
    assert machine.run("sync", "--new").code == 0
    assert (machine.declared()["settings"], machine.read()) == ({"shellPath": theirs}, {"shellPath": "~/sh"})


def test_what_explorer_leaves_in_a_folder_is_not_copied(machine):
    machine.skill("a", **{"desktop.ini": "x", "Thumbs.db": "x"})
    machine.apply(skills=["skills/a"])
    assert os.listdir(machine.agent / "skills/a") == ["SKILL.md"]


def test_the_task_holds_a_users_text_where_task_scheduler_cannot_expand_it(machine):
    machine.apply(settings={"theme": "dark"})
    unit = machine.run("service", "--print", "--json", "--os", "windows", "--notify", '<%PATH% & "$(Arg0)">').json[
        "unit"
    ]
    arguments = ElementTree.fromstring(unit.encode("utf-16")).findtext(".//{*}Arguments")
    assert not {"%", "$"} & set(arguments)
    orders = arguments.split(" ", 3)[3][1:-1].replace('\\"', '"').replace('\\\\"', '\\"')
    assert any(word.endswith('<%PATH% & "$(Arg0)">') for word in json.loads(orders)[0])


def test_each_test_in_the_list_for_windows_is_still_there():
    for line in (ROOT / "tests/windows/portable.txt").read_text().splitlines():
        path, _, name = line.removeprefix("--deselect=").partition("::")
        if path.startswith("tests/"):
            assert (ROOT / path).exists() and (not name or f"def {name}(" in (ROOT / path).read_text("utf-8")), line
