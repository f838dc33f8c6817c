"""What commands make of the rules that tests/conformance holds to pi."""

import os
import subprocess

import pytest

from tests.support.machine import RECONCILE, skill_text, snapshot, write

FOLDERS = (".pi/agent/skills", ".pi/agent/prompts", ".pi/agent/extensions", ".pi/agent/themes", ".agents/skills")


@pytest.mark.parametrize(
    ("header", "errors", "warnings"),
    [
        ('description: "Check the locks,\nthen leave."', ["invalid-resource"], []),
        ("description: |\n  Check.\n\t\nlicense: MIT", ["invalid-resource"], []),
        ("description: Check.\nargument-hint: {{door}}", [], []),
        ("description: Check \x1b[1mall\x1b[0m.", [], []),
        ("description: Check.\nalso: &a.b c", [], ["nonstandard"]),
    ],
)
def test_only_a_header_that_pi_surely_drops_is_refused(machine, header, errors, warnings):
    machine.source("skills/locks/SKILL.md", f"---\nname: locks\n{header}\n---\n")
    machine.declare(skills=["skills/*"])
    plan = machine.plan()
    assert (plan.codes("errors"), plan.codes("warnings")) == (errors, warnings)


@pytest.mark.parametrize(
    ("entry", "version", "is_off"),
    [
        ("!skills/{locks,keys}", "1.10.0", True),
        ("-skills/locks", "1.10.0", True),
        ("-../../.agents/skills/locks", "1.10.0", False),
        ("!~/.agents/skills/*", "1.10.0", True),
        ("!~/.agents/skills/*", "0.85.1", False),
    ],
)
def test_a_plan_reads_filters_on_shared_skills_as_that_release_does(machine, entry, version, is_off):
    machine.skill("locks")
    machine.edit(skills=[entry])
    skills = [{"path": "skills/locks", "into": "~/.agents/skills"}]
    machine.declare(skills=skills, pi={"version": version, "install": "private"})
    assert ("outranked" in machine.plan().codes("warnings")) == is_off


@pytest.mark.parametrize(("rules", "warnings"), [("*.MD\n", ["outranked"]), ("*\n!SKILL.md\n", [])])
def test_a_skill_can_be_hidden_by_its_own_ignore_file(machine, rules, warnings):
    machine.skill("locks", **{".gitignore": rules})
    machine.declare(skills=["skills/*"])
    assert machine.plan().codes("warnings") == warnings


def test_a_default_model_may_be_one_that_pi_learns_from_a_server(machine, new_pi):
    machine.declare(models={"default": "groq/next-year"})
    assert machine.plan().codes("warnings") == ["unknown-model"]
    machine.put("models-store.json", {"groq": {"lastModified": 9e12, "models": [{"id": "next-year"}]}})
    assert machine.plan().codes("warnings") == []
    machine.declare(models={"default": "llama.cpp/any.gguf"})
    assert machine.plan().codes("warnings") == []


@pytest.mark.parametrize(
    "server",
    [
        {"url": "https://m.test", "oauth": {"clientId": 42}},
        {"url": "https://m.test", "oauth": {"scope": ["read"]}},
        {"command": "serve", "type": "http"},
    ],
)
def test_a_server_that_pi_drops_is_refused(machine, server):
    machine.declare(mcp={"m": server})
    assert machine.plan().codes("errors") == ["invalid-server"]


def test_a_branch_that_pi_takes_for_a_subgroup_is_refused(machine):
    machine.declare(packages=["git:gitlab.com/team/kit@fix/typo"])
    assert "start the source with https://" in machine.plan().json["errors"][0]["message"]


def without_privileges(*arguments):
    """Root reads a closed folder, unless it gives up its capabilities."""
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    return subprocess.run([*drop, RECONCILE, *arguments], capture_output=True, text=True)


def test_looping_links_and_closed_folders_stop_no_command(machine, new_pi, request):
    for folder in (machine.home / name for name in FOLDERS):
        closed = write(folder / "closed/SKILL.md", skill_text("closed")).parent
        for name in ("loop", "loop.md", "loop.ts", "loop.json"):
            (folder / name).symlink_to(name)
        (folder / "through").symlink_to("closed/inner")
        write(folder / "shut.md", skill_text("shut")).chmod(0)
        closed.chmod(0)
        request.addfinalizer(lambda closed=closed: closed.chmod(0o700))
    machine.put("skills/mine/SKILL.md", skill_text("mine"))
    machine.skill("locks")
    machine.source("night.json", {"name": "night"})
    machine.declare(skills=["skills/*"], templates=[{"name": "t", "content": "T"}], themes=["night.json"])
    for command in ([], ["status"], ["inventory"], ["init", str(machine.home / "captured")]):
        finished = without_privileges(*command)
        assert finished.returncode == 0, (command, finished.stdout, finished.stderr)
    assert (machine.agent / "skills/locks/SKILL.md").exists()
    assert (machine.home / "captured/skills/mine/SKILL.md").exists()
    diagnosis = without_privileges("doctor").stdout
    assert "pi starts" in diagnosis
    assert "/closed" not in diagnosis and "/loop" not in diagnosis
    assert "shut.md: EACCES" in diagnosis  # Of a file that it cannot read, pi itself complains.


def test_a_closed_source_is_an_error_and_drops_nothing(machine):
    machine.skill("locks")
    machine.skill("keys")
    machine.apply(skills=["skills"])
    (machine.folder / "skills/keys").chmod(0)
    finished = without_privileges()
    (machine.folder / "skills/keys").chmod(0o700)
    assert finished.returncode == 2
    assert (machine.agent / "skills/keys/SKILL.md").exists()


@pytest.mark.parametrize(
    ("address", "closed"),
    [("templates", "prompts"), ("skills", "skills/stray"), ("skills", "skills/locks/notes"), ("files/kit", "kit")],
)
def test_exact_over_a_closed_folder_is_an_error_and_deletes_nothing(machine, address, closed):
    machine.skill("locks")
    machine.apply(skills=["skills/*"])
    machine.put(f"{closed}/mine.md", "Mine.")
    before = snapshot(machine.agent)
    machine.declare(skills=["skills/*"], ownership={address: "exact"})
    mode = (machine.agent / closed).stat().st_mode
    (machine.agent / closed).chmod(0)
    finished = without_privileges()
    (machine.agent / closed).chmod(mode)
    assert finished.returncode == 2
    assert f"{closed}: Permission denied" in finished.stderr
    assert snapshot(machine.agent) == before
