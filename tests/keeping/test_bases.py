"""One machine's work never replaces another's. A change in the profile's folder stands for a pull."""

import json
import os
import shutil

import pytest

from reconciler.editing import pinning
from reconciler.planning import lock
from tests.keeping.support import LINES, profile, replace, sync
from tests.support.machine import commit_all, skill_text, snapshot, write

OWN_PROVIDER = {"api": "openai-completions", "baseUrl": "http://127.0.0.1:9/v1", "apiKey": "none"}
KEY = "sk-ant-api03-" + "Hc7xT2vLp9Kd4RmW8nYb3ZqJ6fGs1AeU" * 2


@pytest.mark.parametrize("between", [[], ["keep", "settings/quietStartup"]])
def test_a_run_between_a_pull_and_a_sync_does_not_move_the_base(machine, between):
    source = machine.source("diary.md", LINES)
    machine.apply(
        files={"diary.md": {"source": "diary.md"}},
        settings={"theme": "dark", "quietStartup": True},
        ownership={"files": "default", "settings/theme": "default"},
    )
    replace(source, "line 3\n", "theirs\n")
    replace(machine.folder / "pi.yaml", "dark", "theirs")
    replace(machine.agent / "diary.md", "line 20\n", "mine\n")
    machine.edit(theme="mine", quietStartup=False)
    assert machine.run(*between).code == 0
    assert [each["address"] for each in machine.run("sync", "--json").json["conflicts"]] == ["settings/theme"]
    machine.run("--only", "settings/theme", "--reset", "settings/theme")
    sync(machine)
    merged = LINES.replace("line 3\n", "theirs\n").replace("line 20\n", "mine\n")
    assert source.read_text() == (machine.agent / "diary.md").read_text() == merged


@pytest.mark.parametrize("first", [[], ["sync"]])
def test_what_a_machine_had_before_it_joined_is_no_edit(machine, first):
    machine.skill("ship")
    machine.declare(
        skills=["skills/*"],
        models={"default": "openai/gpt-5"},
        mcp={"docs": {"command": "docs"}},
        ownership={"models/default": "default"},
    )
    machine.put("skills/ship/SKILL.md", skill_text("ship"))
    machine.put("skills/ship/private.md", "Mine.\n")
    machine.put("mcp.json", {"mcpServers": {"docs": {"command": "docs", "env": {"HOME_DIR": "mine"}}}})
    machine.edit(defaultProvider="openai", defaultModel="o3")
    before = snapshot(machine.folder)
    assert machine.run(*first).code == 0
    assert sync(machine)["undeclared"] == ["mcp/docs/env", "skills/ship/private.md"]
    assert (snapshot(machine.folder), machine.read()["defaultModel"]) == (before, "o3")

    machine.put("skills/ship/added.md", "New.\n")
    assert sync(machine)["kept"] == ["skills/ship/added.md"]
    assert sync(machine, "--new")["kept"] == ["mcp/docs/env/HOME_DIR", "skills/ship/private.md"]
    machine.edit(defaultModel="o4-mini")
    assert machine.run("sync", "--json").codes("conflicts") == ["base-unknown"]


@pytest.mark.parametrize(
    ("values", "address", "needed"),
    [
        ({"defaultProvider": "lab", "defaultModel": "tiny"}, "models/default", "providers/lab"),
        ({"theme": "dusk"}, "settings/theme", "themes/dusk"),
    ],
)
def test_a_value_is_kept_with_what_it_needs_or_not_at_all(machine, values, address, needed):
    machine.apply(models={"default": "openai/gpt-5"}, settings={"theme": "dark"})
    machine.put("models.json", {"providers": {"lab": OWN_PROVIDER | {"models": [{"id": "tiny"}]}}})
    machine.put("themes/dusk.json", {"name": "dusk", "colors": {}})
    machine.edit(**values)
    before = profile(machine)
    (left,) = sync(machine)["skipped"]
    assert (left["address"], profile(machine)) == (address, before)
    assert values.items() <= machine.read().items()
    assert f"`reconcile keep {needed} {address}`" in left["hint"]
    assert set(machine.run("keep", needed, address, "--json").json["kept"]) == {needed, address}


@pytest.mark.parametrize("mode", ["enforce", "default"])
@pytest.mark.parametrize("is_edited", [False, True])
def test_what_a_pull_deletes_and_an_apply_releases_stays_deleted(machine, mode, is_edited):
    machine.skill("ship", **{"old.md": "Old.\n"})
    shutil.copytree(machine.folder / "skills", machine.agent / "skills")
    machine.put("mcp.json", {"mcpServers": {"docs": {"command": "docs", "cwd": "/srv"}}})
    modes = {"skills": mode, "mcp": mode}
    machine.apply(skills=["skills/*"], mcp={"docs": {"command": "docs", "cwd": "/srv"}}, ownership=modes)
    (machine.folder / "skills/ship/old.md").unlink()
    machine.apply(skills=["skills/*"], mcp={"docs": {"command": "docs"}}, ownership=modes)
    pulled = snapshot(machine.folder)
    if is_edited:
        machine.put("skills/ship/old.md", "Still of use.\n")
        assert machine.run("sync", "--json").codes("conflicts") == ["both-changed"]
    else:
        sync(machine, "--new")
        assert not (machine.agent / "skills/ship/old.md").exists()
        assert machine.read("mcp.json") == {"mcpServers": {"docs": {"command": "docs"}}}
    assert snapshot(machine.folder) == pulled


def test_a_field_that_a_drop_restores_is_no_edit(machine):
    machine.put("mcp.json", {"mcpServers": {"docs": {"command": "docs", "cwd": "/mine"}}})
    machine.apply(mcp={"docs": {"command": "docs", "cwd": "/srv"}})
    machine.apply(mcp={"docs": {"command": "docs"}})
    assert ("kept" in sync(machine), machine.read("mcp.json")["mcpServers"]["docs"]["cwd"]) == (False, "/mine")


def test_a_deleted_default_is_not_said_to_come_back(machine):
    machine.apply(files={"todo.md": {"content": "Ours.\n"}}, ownership={"files": "default"})
    (machine.agent / "todo.md").unlink()
    assert [each["message"] for each in sync(machine)["warnings"]] == ["is missing here, and stays declared"]


@pytest.mark.parametrize("is_set", [True, False])
def test_init_tells_a_variables_name_from_a_key_by_the_environment(machine, monkeypatch, is_set):
    if is_set:
        monkeypatch.setenv("LAB_DOOR", KEY)
    machine.put("models.json", {"providers": {"lab": OWN_PROVIDER | {"apiKey": "LAB_DOOR", "models": [{"id": "m"}]}}})
    assert ("apiKey: LAB_DOOR" in machine.run("init", "--print", "providers/lab").out) == is_set


def test_a_second_name_for_a_file_is_not_kept_as_a_copy(machine):
    machine.skill("ship")
    machine.apply(skills=["skills/*"])
    (machine.agent / "skills/ship/INDEX.md").symlink_to("SKILL.md")
    assert [each["address"] for each in sync(machine)["skipped"]] == ["skills/ship/INDEX.md"]
    write(machine.folder / "skills/ship/SKILL.md", skill_text("ship") + "More.\n")
    sync(machine)
    assert (machine.agent / "skills/ship/INDEX.md").read_text().endswith("More.\n")


@pytest.mark.parametrize("misspelt", ["promts/*.md", "prompts/*.nd"])
def test_a_misspelt_glob_does_not_prune_the_only_template(machine, misspelt):
    machine.source("prompts/recap.md", "Recap.\n")
    machine.apply(prune=True, templates=["prompts/*.md"])
    machine.declare(prune=True, templates=[misspelt])
    assert machine.run("sync", "--json").codes("errors") == ["no-match"]


def test_remove_takes_a_default_off_the_machine_too(machine):
    machine.put("todo.md", "Mine.\n")
    ownership = {"files": "default", "settings": "default"}
    machine.apply(files={"todo.md": {"content": "Ours.\n"}}, settings={"theme": "dark"}, ownership=ownership)
    assert machine.run("remove", "files/todo.md", "settings/theme").code == 0
    assert not {"todo.md", "settings.json"} & set(os.listdir(machine.agent))
    assert (machine.run("rollback").code, (machine.agent / "todo.md").read_text()) == (0, "Mine.\n")


@pytest.fixture
def upstream(machine):
    for name in ("audit", "lint"):
        write(machine.home / name / f"skills/{name}/SKILL.md", skill_text(name, LINES))
        write(machine.home / name / f"skills/{name}/unwanted.md", "Not for me.\n")
        commit_all(machine.home / name)
    machine.declare()
    machine.run("lock")
    assert machine.run("add", *(f"file://{machine.home / name}" for name in ("audit", "lint"))).code == 0

    def change(name, old, new):
        replace(machine.home / name / f"skills/{name}/SKILL.md", old, new)
        commit_all(machine.home / name)

    return change


def test_an_update_merges_with_an_edit_and_an_overlap_holds_it_back(machine, upstream):
    audit, lint = (machine.agent / f"skills/{name}/SKILL.md" for name in ("audit", "lint"))
    for name, path, line in (("audit", audit, "line 20\n"), ("lint", lint, "line 5\n")):
        replace(path, "line 5\n", "mine\n")
        upstream(name, line, "theirs\n")
    (machine.agent / "skills/audit/unwanted.md").unlink()
    result = machine.run("update", "--no-verify", "--json")
    assert (result.code, [each["address"] for each in result.json["errors"]]) == (2, ["skills/lint"])
    assert ("mine" in lint.read_text(), "theirs" in lint.read_text()) == (True, False)

    upstream("audit", "line 10\n", "later\n")
    assert machine.run("update", "--no-verify", "audit").code == 0
    assert machine.run("add", f"file://{machine.home / 'audit'}").code == 0
    assert {each["code"] for each in sync(machine)["skipped"]} == {"not-kept"}
    merged = LINES.replace("line 5\n", "mine\n").replace("line 20\n", "theirs\n").replace("line 10\n", "later\n")
    assert audit.read_text() == skill_text("audit", merged)
    assert not (machine.agent / "skills/audit/unwanted.md").exists()


def test_lock_keeps_a_pin_that_was_written_while_it_asked_a_remote(machine, monkeypatch):
    write(machine.home / "kit/skills/kit/SKILL.md", skill_text("kit"))
    commit = commit_all(machine.home / "kit")
    machine.declare(skills=[{"git": f"file://{machine.home}/kit"}])
    resolve = lock.resolve

    def slowly(*given):
        machine.source("pi.lock", {"format": 1, "git": {}, "packages": {"npm:other": "1.2.3"}})
        return resolve(*given)

    monkeypatch.setattr(lock, "resolve", slowly)
    assert machine.run("lock").code == 0
    pins = json.loads(profile(machine, "pi.lock"))
    assert (list(pins["git"].values()), pins["packages"]) == ([commit], {"npm:other": "1.2.3"})


def test_lock_on_a_full_disk_leaves_no_file(machine, monkeypatch):
    def full(*_given):
        raise OSError(28, "No space left on device")

    machine.declare()
    before = snapshot(machine.folder)
    with monkeypatch.context() as patch:
        patch.setattr(pinning.os, "write", full)
        result = machine.run("lock")
    assert (result.code, "No space left" in result.text, snapshot(machine.folder)) == (2, True, before)


@pytest.mark.parametrize("is_the_same", [True, False])
def test_a_moved_profile_is_the_same_profile(machine, monkeypatch, is_the_same):
    machine.skill("ship")
    machine.declare(settings={"theme": "dark"}, skills=["skills/*"])
    machine.declare(settings={"quietStartup": True}, file="work.yaml")
    machine.apply("-f", "pi.yaml", "-f", "work.yaml")
    machine.edit(theme="light")
    machine.folder = machine.folder.rename(machine.home / "dotfiles")
    monkeypatch.chdir(machine.home)
    assert all("the last apply named it" in machine.run("sync", *more).text for more in ([], ["--push"]))
    monkeypatch.chdir(machine.folder)
    if is_the_same:
        assert sync(machine)["kept"] == ["settings/theme"]
        assert ("light" in profile(machine), machine.read()["quietStartup"]) == (True, True)
    else:
        machine.declare(keybindings={"app.exit": "ctrl+q"})
        assert machine.run("--json").codes("errors") == ["other-profile"]


@pytest.mark.parametrize("between", [["sync"], []])
def test_what_was_enabled_for_a_default_model_goes_with_it(machine, between):
    machine.edit(enabledModels=["google/*"])
    machine.apply(models={"default": "openai/one"}, ownership={"models/default": "default"})
    for model in ("two", "three", "four"):
        machine.edit(defaultModel=model)
        assert machine.run(*between).code == 0
        assert sync(machine)["undeclared"] == ["models/enabled/google/*"]
        assert machine.read()["enabledModels"] == ["google/*", f"openai/{model}"]


@pytest.mark.parametrize("command", [[], ["sync"]])
def test_the_uncommented_line_of_init_takes_the_key_that_is_there(machine, command):
    machine.put("models.json", {"providers": {"lab": OWN_PROVIDER | {"apiKey": KEY, "models": [{"id": "tiny"}]}}})
    machine.put("web-search.json", {"exaApiKey": KEY[::-1], "workflow": "none"})
    machine.run("init")
    machine.apply()
    write(machine.folder / "pi.yaml", profile(machine).replace("# apiKey: {", "apiKey: {").replace("# exa", "exa"))
    assert profile(machine).count(" exaApiKey: {fromEnv") == 1
    assert machine.run(*command).code == 0
    assert machine.read("models.json")["providers"]["lab"]["apiKey"].startswith("!cat ")
    assert KEY.encode() in {data for _, data in snapshot(machine.state).values()}
    assert machine.read("web-search.json")["exaApiKey"] == KEY[::-1]
    assert sync(machine)["skipped"] == []


def test_an_init_that_was_killed_in_a_write_can_be_run_again(machine, monkeypatch):
    machine.put("skills/ship/SKILL.md", skill_text("ship"))
    machine.put("skills/ship/steps.md", LINES)
    replace_file, left = os.replace, machine.home / "left"

    def note_what_a_kill_would_leave(old, new):
        if new == str(machine.folder / "skills/ship/steps.md"):
            os.truncate(shutil.copytree(machine.folder, left) / os.path.relpath(old, machine.folder), 9)
        replace_file(old, new)

    monkeypatch.setattr(os, "replace", note_what_a_kill_would_leave)
    assert machine.run("init").code == machine.run("init", left).code == 0
    assert snapshot(left) == snapshot(machine.folder)


@pytest.mark.parametrize("folder", ["", "skills", "skills/ship", "prompts", "extensions", "themes", "notes"])
def test_new_passes_over_a_loop_of_links(machine, folder):
    machine.skill("ship")
    machine.apply(skills=["skills/*"])
    machine.put("prompts/plan.md", "Plan.\n")
    (machine.agent / folder).mkdir(exist_ok=True)
    (machine.agent / folder / "loop").symlink_to("loop")
    result = machine.run("keep", "--new", "--json")
    assert (result.code, result.json["kept"]) == (0, ["templates/plan"])


def test_inventory_does_not_wait_for_a_pipe(machine):
    machine.source(".pi/prompts/plan.md", "Plan.\n")
    machine.edit(theme="dark")
    os.mkfifo(machine.agent / "trust.json")
    assert "untrusted" in machine.spawn("inventory", timeout=20).out


def test_joined_instructions_of_many_similar_lines_are_kept(machine):
    first, second = machine.source("a.md", "rule\n\n" * 7500 + "a\n"), machine.source("b.md", "b\n" + "rule\n" * 15000)
    machine.apply(instructions={"agents": ["a.md", "b.md"]})
    machine.put("AGENTS.md", f"top\n{(machine.agent / 'AGENTS.md').read_text()}end\n")
    sync(machine)
    assert (first.read_text(), second.read_text()) == (
        "top\n" + "rule\n\n" * 7500 + "a\n",
        "b\n" + "rule\n" * 15000 + "end\n",
    )


def test_a_default_server_follows_the_profile_again_once_its_edit_is_kept(machine):
    machine.apply(mcp={"docs": {"command": "docs"}}, ownership={"mcp": "default"})
    machine.put("mcp.json", {"mcpServers": {"docs": {"command": "mine"}}})
    machine.apply(mcp={"docs": {"command": "docs", "cwd": "/srv"}}, ownership={"mcp": "default"})
    sync(machine)
    assert machine.read("mcp.json")["mcpServers"]["docs"] == {"command": "mine", "cwd": "/srv"}
    machine.put("mcp.json", {"mcpServers": {"docs": {"url": "https://docs.example/mcp"}}})
    assert "mcp/docs/url" in sync(machine)["kept"]


def test_new_says_that_it_pins_pi(machine, new_pi, monkeypatch):
    (machine.home / "bin").mkdir()
    (machine.home / "bin/pi").symlink_to(os.environ["RECONCILE_PI"])
    monkeypatch.setenv("PATH", str(machine.home / "bin"), prepend=os.pathsep)
    machine.apply(settings={"theme": "dark"})
    result = machine.run("keep", "--new", "--json")
    assert ("pinned" in result.codes("warnings"), new_pi in profile(machine)) == (True, True)


@pytest.mark.parametrize("applies_first", [False, True])
def test_a_default_field_that_both_sides_add_is_a_conflict_until_one_gives_way(machine, applies_first):
    machine.apply(mcp={"docs": {"command": "docs"}}, ownership={"mcp": "default"})
    machine.put("mcp.json", {"mcpServers": {"docs": {"command": "docs", "cwd": "/mine"}}})
    machine.declare(mcp={"docs": {"command": "docs", "cwd": "/theirs"}}, ownership={"mcp": "default"})
    if applies_first:
        machine.apply()
    assert machine.run("sync", "--json").codes("conflicts") == ["base-unknown"]
    machine.put("mcp.json", {"mcpServers": {"docs": {"command": "docs"}}})
    sync(machine)
    assert machine.read("mcp.json")["mcpServers"]["docs"]["cwd"] == "/theirs"


def test_a_merge_that_was_rolled_back_can_be_made_again(machine):
    source = machine.source("diary.md", LINES)
    machine.apply(files={"diary.md": {"source": "diary.md"}})
    replace(source, "line 3\n", "theirs\n")
    replace(machine.agent / "diary.md", "line 20\n", "mine\n")
    sync(machine)
    assert machine.run("rollback").code == 0
    sync(machine)
    assert source.read_text() == LINES.replace("line 3\n", "theirs\n").replace("line 20\n", "mine\n")
