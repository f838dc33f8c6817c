"""Where each kind of edit goes, and what `keep` and `sync` refuse."""

import json
import os
import shutil

import pytest

from reconciler.editing.keeping.keepers import split_like
from tests.keeping.support import LINES, change_json, declare_everything, keep, profile, replace
from tests.support import tools
from tests.support.machine import commit_all, skill_text, snapshot

KEY = "sk-ant-api03-" + "Zq7xT2vLp9Kd4RmW8nYb3HcJ6fGs1AeU" * 2
GATEWAY = ("providers", "gateway")
NOTES = "skills/review/notes.md"


@pytest.fixture
def applied(machine):
    declare_everything(machine)
    machine.apply()
    return machine


def everything(machine):
    return snapshot(machine.folder), snapshot(machine.home / ".pi")


def test_an_edit_changes_only_its_own_bytes_and_rollback_restores_them(applied):
    before = everything(applied)[0]
    text = profile(applied)
    applied.edit(theme="light", editorPaddingX=2)
    change_json(applied.agent / "models.json", (*GATEWAY, "models", 0, "maxTokens"), 100)
    change_json(applied.agent / "trust.json", (str(applied.home / "work"),), False)
    replace(applied.agent / "prompts/recap.md", "this session", "the day")
    replace(applied.agent / "AGENTS.md", "last 3\n", "last three\n")
    replace(applied.agent / "AGENTS.md", "briefly", "at length")
    edited = everything(applied)

    assert "Would keep" in applied.run("keep", "--dry-run").text
    assert everything(applied) == edited
    assert len(keep(applied).json["kept"]) == 6
    for old, new in {
        "'dark'": "'light'",
        "- small": "- {id: small, maxTokens: 100}",
        '"~/work/": true': '"~/work/": false',
        "this session": "the day",
        "briefly": "at length",
    }.items():
        text = text.replace(old, new)
    assert profile(applied) == text
    assert json.loads(profile(applied, "pi/settings.json"))["editorPaddingX"] == 2
    assert b"last 2\r\nlast three\r\n" in (applied.folder / "rules/last.md").read_bytes()
    assert everything(applied)[1] == edited[1]

    assert applied.run("rollback").code == 0
    assert everything(applied) == (before, edited[1])


def test_keep_applies_nothing_else_and_sync_does(machine):
    machine.apply(settings={"theme": "dark", "editorPaddingX": 1})
    machine.declare(settings={"theme": "dark", "editorPaddingX": 2}, files={"new.md": {"content": "New."}})
    machine.edit(theme="light", quietStartup=True)
    assert machine.run("keep", "--json").json["kept"] == ["settings/theme"]
    assert machine.plan().actions == {"settings/editorPaddingX": "update", "files/new.md": "create"}
    said = machine.run("sync")
    assert said.out.startswith("Profile: ~/profile/pi.yaml")
    assert "Here, but not in the profile: settings/quietStartup." in said.text
    assert machine.read() == {"theme": "light", "editorPaddingX": 2, "quietStartup": True}


def test_a_text_that_both_sides_changed_is_merged_even_after_the_history_is_gone(applied):
    applied.run("history", "prune", "--keep", "0")
    replace(applied.agent / NOTES, "line 2\n", "mine\n")
    replace(applied.folder / NOTES, "line 20\n", "theirs\n")
    replace(applied.agent / "AGENTS.md", "first 2\n", "mine\n")
    replace(applied.folder / "rules/first.md", "first 20\n", "theirs\n")
    keep(applied)
    merged = LINES.replace("line 2\n", "mine\n").replace("line 20\n", "theirs\n")
    assert profile(applied, NOTES) == (applied.agent / NOTES).read_text() == "Notes\n" + merged
    assert profile(applied, "rules/first.md") == merged.replace("line", "first")


@pytest.mark.parametrize("case", ["overlap", "value", "no base", "deleted there", "deleted here"])
def test_a_conflict_writes_nothing_and_force_takes_the_machines_side(applied, case):
    here, there = applied.agent / NOTES, applied.folder / NOTES
    applied.edit(editorPaddingX=2)  # This edit is in no conflict, and is not written either.
    if case == "value":
        applied.edit(defaultThinkingLevel="low")
        replace(applied.folder / "pi.yaml", "thinking: high", "thinking: medium")
    else:
        replace(here, "line 2\n", "mine\n")
        replace(there, "line 2\n" if case == "overlap" else "line 20\n", "theirs\n")
    if case == "no base":
        shutil.rmtree(applied.state / "bases")
    if case.startswith("deleted"):
        (here if case == "deleted here" else there).unlink()
    before = everything(applied)
    for command in ("keep", "sync"):
        result = applied.run(command, "--json")
        assert (result.code, result.codes("conflicts")) == (2, ["base-unknown" if "base" in case else "both-changed"])
        assert everything(applied) == before
    keep(applied, "--force")
    assert everything(applied)[1] == before[1]


def test_sync_overwrites_nothing_that_was_here_before_the_profile(machine):
    machine.edit(theme="light")
    machine.put("notes.md", "Mine.")
    machine.declare(settings={"theme": "dark"}, files={"notes.md": {"content": "Ours."}})
    assert machine.run("sync", "--json").codes("conflicts") == ["base-unknown"] * 2
    keep(machine, "--force")
    assert "Mine." in profile(machine)


@pytest.mark.parametrize("wipe", ["all", "with the state", "and pi has started"])
def test_a_wiped_machine_never_empties_the_profile(applied, wipe):
    before = snapshot(applied.folder)
    shutil.rmtree(applied.home / ".pi")
    if wipe == "with the state":
        shutil.rmtree(applied.state)
    if wipe == "and pi has started":
        applied.edit(lastChangelogVersion="1.10.0", compaction={})
    for arguments in ([], ["--force"], ["--new"], ["skills", "settings", "providers/gateway/models"]):
        result = applied.run("keep", "--json", *arguments)
        assert (result.code, result.json["profile"]["changes"]) == (0, []), result.text
        assert ("missing" in result.codes("warnings")) == (wipe != "with the state")
    assert not (applied.agent / "skills").exists()
    assert applied.run("sync").code == applied.run("--check").code == 0
    assert snapshot(applied.folder) == before


def test_a_missing_thing_is_removed_only_by_its_name(applied):
    (applied.agent / "skills/review/SKILL.md").unlink()
    change_json(applied.agent / "models.json", (*GATEWAY, "models"), [{"id": "big", "reasoning": True}])
    change_json(applied.agent / "settings.json", ("editorPaddingX",))
    missing = ["providers/gateway/models/small", "settings/editorPaddingX", "skills/review"]
    result = applied.run("keep", "--json").json
    assert result["kept"] == ["providers/gateway/models/big/contextWindow"]
    assert sorted(each["address"] for each in result["warnings"] if each["code"] == "missing") == missing
    assert sorted(keep(applied, *missing).json["kept"]) == missing
    assert (applied.folder / "skills/review/SKILL.md").exists()


def test_a_secret_stays_on_the_machine_and_sync_does_not_overwrite_it(applied):
    change_json(applied.agent / "models.json", (*GATEWAY, "apiKey"), KEY)
    change_json(applied.agent / "mcp.json", ("mcpServers", "docs", "env", "DOCS_TOKEN"), "tok-Xk29fLq8Zr41mN7bVc")
    change_json(applied.agent / "models.json", ("providers", "own"), {"baseUrl": "https://own.example", "apiKey": KEY})
    replace(applied.agent / NOTES, "line 2\n", f"export ANTHROPIC_API_KEY={KEY}\n")
    applied.put("skills/review/.env", "DB_PASSWORD=h7Gq2LmZ90xPw\n")
    applied.put("skills/fresh/SKILL.md", skill_text("fresh", KEY))
    applied.edit(theme="light")
    live = everything(applied)[1]
    for arguments in (["keep", "--force"], ["sync"], ["sync", "--new"]):
        result = applied.run(*arguments)
        assert result.code == 0, result.text
        written = result.text + str(snapshot(applied.folder))
        assert not any(secret in written for secret in (KEY, "Xk29fLq8", "h7Gq2LmZ"))
        assert "Not kept" in result.text
        assert everything(applied)[1] == live
    assert "'light'" in profile(applied)
    assert profile(applied).count("fromEnv: DOCS_TOKEN") == 1
    assert "# apiKey: {fromEnv: OWN_API_KEY}" in profile(applied)


def test_a_default_of_the_first_file_is_kept_and_follows_again_and_one_of_a_base_only_by_name(machine):
    machine.declare(file="base.yaml", settings={"editorPaddingX": 1}, ownership={"settings/editorPaddingX": "default"})
    machine.apply(extends="base.yaml", settings={"theme": "dark"}, ownership={"settings/theme": "default"})
    machine.edit(theme="light", editorPaddingX=2)
    machine.apply()
    assert keep(machine).json["kept"] == ["settings/theme"]
    replace(machine.folder / "pi.yaml", "light", "dusk")
    machine.apply()
    assert machine.read() == {"theme": "dusk", "editorPaddingX": 2}
    keep(machine, "settings/editorPaddingX")
    assert '"editorPaddingX": 2' in profile(machine, "base.yaml")


def test_an_edit_goes_to_the_winning_layer_and_a_deletion_does_not_bare_a_weaker_one(machine):
    machine.declare(file="base.yaml", settings={"theme": "dark", "retry": {"enabled": True, "maxRetries": 1}})
    overlay = {"when": {"host": "*"}, "settings": {"theme": "dusk", "retry": {"maxRetries": 2}}}
    machine.apply(extends="base.yaml", overlays=[overlay])
    base = profile(machine, "base.yaml")
    machine.edit(theme="light", retry={"enabled": True})
    keep(machine)
    assert profile(machine, "base.yaml") == base
    assert machine.read() == {"theme": "light", "retry": {"enabled": True}}
    machine.edit(retry={"enabled": False})
    keep(machine)
    assert '"enabled": false' in profile(machine, "base.yaml")


def test_a_value_may_change_its_kind(machine):
    machine.apply(files={"tool.json": {"merge": {"a": {"b": 1, "c": 2}, "d": 1}}})
    machine.put("tool.json", {"a": False, "d": {"e": 1}})
    result = keep(machine)
    assert (result.json["changes"], result.json["warnings"]) == ([], [])
    assert machine.read("tool.json") == {"a": False, "d": {"e": 1}}
    machine.declare(files={"tool.json": {"merge": {"a": {"b": 1}, "d": 1}}})
    assert machine.run("sync").code == 0
    assert machine.read("tool.json") == {"a": {"b": 1}, "d": 1}


def test_with_a_repository_values_go_to_the_personal_file_and_a_file_is_an_error(machine, monkeypatch):
    machine.skill("review")
    machine.declare(settings={"theme": "dark", "retry": {"enabled": True, "maxRetries": 1}}, skills=["skills/*"])
    commit_all(machine.folder)
    monkeypatch.chdir(machine.home)
    machine.apply("--repo", machine.folder)
    machine.edit(theme="light", retry={"enabled": True})
    machine.put("skills/review/mine.md", "Mine.")
    keep(machine)
    assert "theme: light" in (machine.agent / "pi.local.yaml").read_text()
    machine.put("skills/review/SKILL.md", skill_text("review", "Mine."))
    before = everything(machine)
    result = machine.run("sync")
    assert result.code == 2
    assert "make the edit in a clone" in result.text
    assert everything(machine) == before


def test_what_exact_would_delete_is_a_conflict_unless_it_is_kept_or_was_ours(machine):
    for name in ("old", "review"):
        machine.skill(name)
    exact = {"skills": "exact", "mcp": "exact"}
    machine.apply(skills=["skills/*"], mcp={"old": {"command": "old", "env": {"A": "b"}}}, ownership=exact)
    shutil.rmtree(machine.folder / "skills/old")
    text = machine.declare(skills=["skills/*"], ownership=exact).read_text()
    mine = machine.put("skills/mine/SKILL.md", skill_text("mine"))
    result = machine.run("sync", "--json")
    assert (result.code, [each["address"] for each in result.json["conflicts"]]) == (2, ["skills/mine"])
    assert machine.run("sync", "--new").code == 0
    assert (profile(machine), profile(machine, "skills/mine/SKILL.md")) == (text, mine.read_text())
    assert sorted(path.name for path in machine.agent.glob("skills/*")) == ["mine", "review"]


def test_new_things_are_taken_by_name_or_all_at_once(applied):
    applied.declare(file="more.yaml")
    applied.apply("-f", "pi.yaml", "-f", "more.yaml")
    applied.edit(quietStartup=True, hideThinkingBlock=True, enabledModels=["gateway/big", "gateway/small", "x/y"])
    models = applied.read("models.json")["providers"]["gateway"]["models"]
    change_json(applied.agent / "models.json", (*GATEWAY, "models"), [*models, {"id": "tiny"}])
    for name in ("skills/a/SKILL.md", "skills/b/SKILL.md"):
        applied.put(name, skill_text(name[7]))
    for name in ("extensions/x.ts", "prompts/p.md", "skills/README.md", "tool-state.json", "sessions/s.jsonl"):
        applied.put(name, "{}")
    assert "kept" not in keep(applied).json
    assert applied.run("keep", "skills/c").code == applied.run("keep", "--to", "other.yaml").code == 2

    text = profile(applied)
    assert keep(applied, "skills/a").json["kept"] == ["skills/a"]
    keep(applied, "settings/quietStartup", "--to", "more.yaml")
    assert (profile(applied), "quietStartup: true" in profile(applied, "more.yaml")) == (text, True)
    assert sorted(keep(applied, "--new").json["kept"]) == [
        *("extensions/x.ts", "files/tool-state.json", "models/enabled/x/y", "providers/gateway/models/tiny"),
        *("settings/hideThinkingBlock", "skills/README.md", "skills/b", "templates/p"),
    ]
    assert "files/tool-state.json: default" in profile(applied)
    again = applied.run("sync", "--new", "--json").json
    assert (again["status"], "undeclared" in again) == ("in-sync", False)


def test_a_named_edit_for_the_personal_layer_never_reaches_the_shared_profile(machine):
    machine.skill("a")
    settings = {"shellPath": "/bin/bash", "retry": {"enabled": True, "maxRetries": 2}}
    machine.apply(skills=["skills/a"], settings=settings, mcp={"docs": {"command": "cat"}})
    machine.put("mcp.json", {})
    machine.edit(shellPath="/bin/sh", retry={"enabled": True})
    machine.put("skills/a/notes.md", "Mine.")
    before = snapshot(machine.folder)
    assert machine.run("keep", "settings/shellPath", "settings/retry", "mcp/docs", "--to", "pi.local.yaml").code == 0
    assert machine.run("keep", "skills/a", "--to", "pi.local.yaml", "--json").codes("errors") == ["not-kept"]
    assert (snapshot(machine.folder), machine.plan().actions) == (before, {})


def test_what_is_excluded_ignored_or_only_state_is_no_addition(machine):
    machine.skill("review")
    item = {"path": "skills/review", "exclude": ["*.bak"]}
    machine.apply(skills=[item], ownership={"skills/review/mine.md": "ignore"})
    for name in ("old.bak", "mine.md", "run.log", "node_modules/x/index.js", ".DS_Store", "new.md"):
        machine.put(f"skills/review/{name}", "x")
    assert keep(machine).json["kept"] == ["skills/review/new.md"]


def test_without_prune_a_file_that_the_profile_deleted_does_not_come_back(machine):
    machine.skill("review")
    machine.apply(skills=["skills/*"])
    added = machine.put("skills/review/more.md", "More.")
    keep(machine)
    (machine.folder / "skills/review/more.md").unlink()
    assert machine.run("sync").code == machine.run("sync").code == 0
    assert not added.exists()
    assert not (machine.folder / "skills/review/more.md").exists()


def test_two_copies_of_one_source_cannot_overwrite_each_others_edits(machine):
    machine.source("notes.md", LINES)
    machine.apply(files={"a.md": {"source": "notes.md"}, "b.md": {"source": "notes.md"}})
    machine.put("a.md", "One.")
    machine.put("b.md", "Two.")
    before = everything(machine)
    assert machine.run("sync").code == 2
    assert everything(machine) == before


def test_a_read_only_profile_or_an_edit_that_pi_would_drop_changes_nothing(applied):
    applied.edit(theme="light")
    replace(applied.agent / "skills/review/SKILL.md", "description:", "desc:")
    before = everything(applied)
    assert "pi would drop it" in applied.run("sync").text
    assert everything(applied) == before
    (applied.folder / "pi.yaml").chmod(0o444)
    result = applied.run("keep", "settings/theme")
    assert (result.code, "read-only" in result.text) == (2, True)
    assert "'dark'" in profile(applied)


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("a\nnew\n\nb\nc", [b"a\nnew\n", b"\xef\xbb\xbfb\r\nc\r\n"]),
        ("a\n\nnew\nb\nc\nend", [b"a\n", b"\xef\xbb\xbfnew\r\nb\r\nc\r\nend\r\n"]),
        ("top\na\n\nc", [b"top\na\n", b"\xef\xbb\xbfc\r\n"]),
    ],
)
def test_a_joined_text_is_split_as_its_fragments_were(edited, expected):
    assert split_like([b"a\n", b"\xef\xbb\xbfb\r\nc\r\n"], edited.encode()) == expected


def test_a_server_may_change_its_transport_and_an_exact_order_needs_force(machine):
    exact = {"models/enabled": "exact"}
    machine.apply(
        mcp={"docs": {"command": "docs", "args": ["-q"]}}, models={"enabled": ["a/a", "b/b"]}, ownership=exact
    )
    machine.put("mcp.json", {"mcpServers": {"docs": {"url": "https://docs.example/mcp"}}})
    assert keep(machine).json["changes"] == []
    machine.edit(enabledModels=["b/b", "a/a"])
    assert machine.run("sync", "--json").codes("conflicts") == ["base-unknown"]
    keep(machine, "--force")
    assert '["b/b", "a/a"]' in profile(machine)


def test_an_updated_pi_moves_the_pin(machine, monkeypatch, real_tools):
    path = os.environ["PATH"]
    monkeypatch.setenv("PATH", f"{launcher_folder(machine, tools.OLD_PI)}:{path}")
    machine.apply(pi={"version": tools.OLD_PI, "install": "external"})
    monkeypatch.setenv("PATH", f"{launcher_folder(machine, tools.NEW_PI)}:{path}")
    assert keep(machine).json["kept"] == ["pi/version"]
    assert tools.NEW_PI in profile(machine)


def launcher_folder(machine, version):
    (machine.home / version).mkdir()
    (machine.home / version / "pi").symlink_to(tools.real_pi(version))
    return machine.home / version
