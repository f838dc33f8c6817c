"""What lies in a resource's folder, and is no part of it: links that lead out, and what it writes as it runs."""

from tests.support.machine import commit_all, git, skill_text, write

OUTPUT = ["logs/asked.txt", "cache/pages/1.html", "SKILL.md~", "run.sh.bak", ".venv/pyvenv.cfg", "out/report.txt"]
OWN = ["notes.md", "out/keep.txt", "lib/cache/index.js"]
IGNORES = "\ufeffout/*\r\n!out/keep.txt\r\nbroken\\\r\n"


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} - {"SKILL.md", ".gitignore"}


def test_init_names_a_link_that_leads_out_and_follows_it_only_if_included(machine):
    skill = machine.put("skills/mail/SKILL.md", skill_text("mail")).parent
    (skill / "inbox").symlink_to(write(machine.home / "Mail/inbox/1.eml", "Dear me").parent)
    (skill / "draft.txt").symlink_to(write(machine.home / "Mail/draft.txt", "Dear you"))
    (skill / "send.sh").symlink_to(write(machine.home / "stowed/mail/send.sh", "echo sent"))
    outcome = machine.run("init", str(machine.home / "first"), "--json")
    assert names_in(machine.home / "first/skills/mail") == {"send.sh"}
    assert all(f"--include skills/mail/{name}" in outcome.text for name in ("inbox", "draft.txt"))
    machine.run("init", str(machine.home / "second"), "--include", "skills/mail/inbox")
    assert names_in(machine.home / "second/skills/mail") == {"send.sh", "inbox/1.eml"}


def test_init_leaves_out_what_a_skill_writes(machine):
    machine.put("skills/mail/SKILL.md", skill_text("mail"))
    machine.put("skills/mail/.gitignore", IGNORES)
    for name in OUTPUT + OWN:
        machine.put(f"skills/mail/{name}", "text")
    machine.run("init", str(machine.home / "new"))
    assert names_in(machine.home / "new/skills/mail") == set(OWN)


def test_an_apply_leaves_out_new_output_but_not_what_is_tracked_or_installed(machine):
    machine.skill("mail")
    machine.source("skills/mail/out/early.txt", "text")
    machine.apply(skills=["skills/*"])
    for name in ("out/report.txt", "out/forced.txt", ".venv/pyvenv.cfg", "SKILL.md~", *OWN):
        machine.source(f"skills/mail/{name}", "text")
    machine.source("skills/mail/.gitignore", IGNORES)
    commit_all(machine.folder)
    git(machine.folder, "add", "-f", "skills/mail/out/forced.txt")
    machine.apply()
    assert names_in(machine.agent / "skills/mail") == {*OWN, "out/early.txt", "out/forced.txt"}


def test_sync_adds_neither_what_a_skill_writes_nor_what_a_link_leads_to(machine):
    machine.skill("mail")
    machine.source("skills/mail/.gitignore", IGNORES)
    machine.apply(skills=["skills/*"])
    for name in OUTPUT + OWN:
        machine.put(f"skills/mail/{name}", "text")
    (machine.agent / "skills/mail/draft.txt").symlink_to(write(machine.home / "Mail/draft.txt", "Dear you"))
    (machine.agent / "skills/mail/inbox").symlink_to(machine.home / "Mail")
    outcome = machine.run("sync", "--json")
    assert names_in(machine.folder / "skills/mail") == set(OWN)
    assert {notice["address"] for notice in outcome.json["skipped"]} == {"skills/mail/draft.txt", "skills/mail/inbox"}
    assert outcome.code == 0
