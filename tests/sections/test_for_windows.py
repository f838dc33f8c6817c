"""What any system can say about Windows. The tests that run there are in tests/windows."""

import json
from xml.etree import ElementTree

import pytest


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


def test_a_link_to_a_file_gets_a_warning_and_one_to_a_folder_none(machine):
    machine.source("notes/a.md", "x")
    machine.declare(files={name: {"source": f"./{name}", "link": True} for name in ["notes"]})
    assert machine.plan("--os", "windows").codes("warnings") == []
    machine.declare(files={"a.md": {"source": "./notes/a.md", "link": True}})
    assert machine.plan("--os", "windows").codes("warnings") == ["windows-link"]


def test_the_task_holds_a_users_text_where_task_scheduler_cannot_expand_it(machine):
    machine.apply(settings={"theme": "dark"})
    unit = machine.run("service", "--print", "--json", "--os", "windows", "--notify", '<%PATH% & "$(Arg0)">').json[
        "unit"
    ]
    arguments = ElementTree.fromstring(unit.encode("utf-16")).findtext(".//{*}Arguments")
    assert not {"%", "$"} & set(arguments)
    orders = arguments.split(" ", 3)[3][1:-1].replace('\\"', '"').replace('\\\\"', '\\"')
    assert any(word.endswith('<%PATH% & "$(Arg0)">') for word in json.loads(orders)[0])
