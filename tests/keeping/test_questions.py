"""The five questions, each on a real pseudo-terminal."""

import os
import shutil
import subprocess

import pytest

from tests.keeping.terminal import CTRL_C, END_OF_INPUT, ENTER, at_terminal
from tests.support.machine import RECONCILE, commit_all, skill_text, snapshot, write

SKIPS = ["s", ENTER, END_OF_INPUT]


@pytest.fixture
def applied(machine):
    machine.skill("review", **{"notes.md": "Read the tests first.\n"})
    machine.source("prompts/plan.md", "Plan.\n")
    machine.apply(settings={"theme": "dark", "quietStartup": True}, skills=["skills/*"], templates=["prompts/*.md"])
    return machine


def files(machine):
    return snapshot(machine.agent), snapshot(machine.folder)


def change_profile(machine, old, new):
    text = (machine.folder / "pi.yaml").read_text()
    assert old in text
    machine.source("pi.yaml", text.replace(old, new))


def plan_texts(machine):
    return [(root / "prompts/plan.md").read_text() for root in (machine.agent, machine.folder)]


@pytest.mark.parametrize("command", [[], ["sync"]])
@pytest.mark.parametrize("keys", ["y", "n", ENTER, END_OF_INPUT, CTRL_C])
def test_a_first_apply_shows_its_code_and_needs_a_yes(machine, command, keys):
    machine.source("hello.ts", "export default () => greet();\n")
    machine.declare(extensions=["hello.ts"])
    before = snapshot(machine.home)
    result = at_terminal(*command, types=[keys])
    assert "+export default () => greet();" in result.out
    assert command or result.out.count("+ extensions/hello") == 1
    if keys == "y":
        assert result.code == machine.run("--check").code == 0
    else:
        assert (result.code, snapshot(machine.home)) == (2, before)


def test_a_yes_holds_only_for_the_code_that_was_shown(machine):
    machine.source("hello.ts", "one();\n")
    machine.declare(extensions=["hello.ts"])
    result = at_terminal(types=[lambda: machine.source("hello.ts", "two();\n") and "y", "n"])
    assert "+two();" in result.out
    assert not machine.agent.exists()


def test_a_switch_is_a_first_apply(applied):
    other = applied.declare(file="other.yaml", settings={"theme": "light"})
    assert at_terminal("-f", other, "--switch", types=["n"]).code == 2
    assert applied.read()["theme"] == "dark"


@pytest.mark.parametrize("options", [["--yes"], ["--json"], ["--format", "json"], ["--dry-run"], ["--check"]])
def test_these_options_ask_nothing(applied, options):
    applied.edit(theme="light")
    at_terminal(*options)
    assert applied.read()["theme"] == ("light" if options[0] in ("--dry-run", "--check") else "dark")


@pytest.mark.parametrize(
    ("keys", "here", "there"),
    [("k", "Mine.\n", "Mine.\n"), ("o", "Plan.\n", "Plan.\n"), *((each, "Mine.\n", "Plan.\n") for each in SKIPS)],
)
def test_an_apply_asks_before_it_overwrites(applied, keys, here, there):
    applied.put("prompts/plan.md", "Mine.\n")
    change_profile(applied, '"dark"', '"light"')
    result = at_terminal(types=[keys])
    assert "+Mine." in result.out
    assert (result.code, plan_texts(applied), applied.read()["theme"]) == (0, [here, there], "light")


@pytest.mark.parametrize("keys", "kos")
def test_an_apply_asks_before_exact_deletes_what_was_made_here(machine, keys):
    machine.skill("review")
    machine.apply(skills=["skills/*"], ownership={"skills": "exact"})
    machine.put("skills/mine/SKILL.md", skill_text("mine"))
    assert at_terminal(types=[keys]).code == 0
    found = [(root / "skills/mine/SKILL.md").exists() for root in (machine.agent, machine.folder)]
    assert found == [keys != "o", keys == "k"]


@pytest.mark.parametrize("piped", ["stdin", "stdout"])
def test_half_a_terminal_is_none(applied, piped):
    applied.edit(theme="light")
    ours, theirs = os.openpty()
    with subprocess.Popen([RECONCILE], **{"stdin": theirs, "stdout": theirs, piped: subprocess.PIPE}) as process:
        try:
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()
            os.close(ours), os.close(theirs)
    assert applied.read()["theme"] == "dark"


def test_a_file_that_changes_while_the_question_waits_is_asked_about_again(applied):
    def edit_again():
        assert applied.run("keep", "settings").code == 0  # No lock is held.
        applied.put("prompts/plan.md", "Newer.\n")
        return "o"

    applied.put("prompts/plan.md", "Mine.\n")
    assert "+Newer." in at_terminal(types=[edit_again, "s"]).out
    assert plan_texts(applied) == ["Newer.\n", "Plan.\n"]


def test_each_edit_gets_its_own_answer_and_a_capital_answers_the_rest(applied):
    applied.edit(theme="light", quietStartup=False)
    applied.put("prompts/plan.md", "Mine.\n")
    assert at_terminal(types=["what?", "o", "K"]).code == 0
    assert (applied.read()["theme"], applied.read()["quietStartup"]) == ("dark", False)
    assert plan_texts(applied) == ["Mine.\n"] * 2
    assert applied.run("--check").code == 0


def test_a_question_shows_no_secret_and_a_secret_is_neither_kept_nor_overwritten(applied):
    key = "sk-ant-api03-" + "Zq8vT3kLm9Xw2RbN7cYd" * 4
    applied.put("prompts/plan.md", f"Use {key}\n")
    assert key not in at_terminal(types=["k"]).out
    assert plan_texts(applied) == [f"Use {key}\n", "Plan.\n"]


@pytest.mark.parametrize(
    ("command", "before_it"), [([], []), (["sync"], []), (["sync"], ["r"]), (["sync"], ["r", "a"])]
)
def test_ctrl_c_changes_nothing(applied, command, before_it):
    shutil.rmtree(applied.agent / "skills/review")
    applied.edit(editorPaddingX=2, theme="light")
    change_profile(applied, '"dark"', '"solar"')
    before = files(applied)
    assert at_terminal(*command, types=[*before_it, CTRL_C]).code == 2
    assert files(applied) == before


@pytest.mark.parametrize(
    ("keys", "is_here", "is_declared"), [("r", 0, 0), ("p", 1, 1), *((each, 0, 1) for each in SKIPS)]
)
def test_sync_asks_about_a_package_that_was_removed(machine, keys, is_here, is_declared):
    machine.source("kit/package.json", {"name": "kit"})
    machine.apply(packages=["./kit"], settings={"theme": "dark"})
    machine.edit(packages=[], theme="light")
    result = at_terminal("sync", types=[keys])
    profile = (machine.folder / "pi.yaml").read_text()
    assert (result.code, len(machine.read().get("packages", [])), profile.count("./kit")) == (0, is_here, is_declared)
    assert "light" in profile
    assert ("Skipped packages/" in result.text, "In sync" in result.text) == (keys in SKIPS, False)


@pytest.mark.parametrize(
    ("types", "names"), [(["r"], ["audit"]), (["s"], ["audit"]), (["p", "s"], ["audit", "review"])]
)
def test_a_rename_is_one_question(applied, types, names):
    (applied.agent / "skills/review").rename(applied.agent / "skills/audit")
    applied.put("skills/audit/SKILL.md", skill_text("audit"))
    assert "skills/review was renamed here to skills/audit" in at_terminal("sync", types=types).text
    assert sorted(path.name for path in (applied.agent / "skills").iterdir()) == names
    assert (applied.folder / "skills/audit/notes.md").exists() == (types == ["r"])
    assert applied.run("--check").code == (types == ["s"])


@pytest.mark.parametrize("mode", ["enforce", "exact"])
@pytest.mark.parametrize("keys", ["a", "i", *SKIPS])
def test_sync_asks_about_what_is_new(machine, keys, mode):
    machine.source("prompts/plan.md", "Plan.\n")
    machine.apply(templates=["prompts/*.md"], ownership={"templates": mode})
    machine.put("prompts/recap.md", "Recap.\n")
    result = at_terminal("sync", types=[keys])
    assert result.code == 0, result.text
    assert (machine.agent / "prompts/recap.md").exists()
    assert (machine.folder / "prompts/recap.md").exists() == (keys == "a")
    at_terminal("sync", types=["s"] if keys in SKIPS else [])


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ("m", "Mine.\n"),
        ("t", "Theirs.\n"),
        ("b", "Mine.\nTheirs.\n"),
        ("e", "Mine.\nand\nTheirs.\n"),
        *((each, None) for each in SKIPS),
    ],
)
def test_both_sides_appended_to_a_text(applied, monkeypatch, keys, text):
    monkeypatch.setenv("EDITOR", "sed -i -e '/^[<>]/d' -e 's/^=======/and/'")
    applied.put("prompts/plan.md", "Plan.\nMine.\n")
    applied.source("prompts/plan.md", "Plan.\nTheirs.\n")
    applied.edit(theme="light")
    result = at_terminal("sync", types=[keys])
    assert "+Mine." in result.out
    assert "+Theirs." in result.out
    assert plan_texts(applied) == ([f"Plan.\n{text}"] * 2 if text else ["Plan.\nMine.\n", "Plan.\nTheirs.\n"])
    assert (result.code, "light" in (applied.folder / "pi.yaml").read_text()) == (0, True)
    assert applied.run("--check").code == (text is None)


@pytest.mark.parametrize("mode", ["enforce", "default"])
@pytest.mark.parametrize(("types", "value"), [(["m"], "light"), (["b", "t"], "solar"), (["e"], "dusk")])
def test_both_sides_changed_a_value(machine, monkeypatch, types, value, mode):
    monkeypatch.setenv("EDITOR", "sed -i -n -e 's/light/dusk/p'")
    machine.apply(settings={"theme": "dark"}, ownership={"settings/theme": mode})
    machine.edit(theme="light")
    change_profile(machine, '"dark"', '"solar"')
    result = at_terminal("sync", types=types)
    assert 'Mine: "dark" -> "light" Theirs: "dark" -> "solar"' in result.text
    assert (result.code, machine.read()["theme"], machine.run("--check").code) == (0, value, 0)
    assert value in (machine.folder / "pi.yaml").read_text()


@pytest.mark.parametrize("editor", ["true", "false"])
def test_an_editor_that_settles_nothing_leads_back_to_the_question(applied, monkeypatch, editor):
    monkeypatch.setenv("EDITOR", editor)
    applied.put("prompts/plan.md", "Mine.\n")
    applied.source("prompts/plan.md", "Theirs.\n")
    at_terminal("sync", types=["e", "s"])
    assert plan_texts(applied) == ["Mine.\n", "Theirs.\n"]


@pytest.mark.parametrize("keys", "mts")
@pytest.mark.parametrize(
    ("mine", "theirs", "name"), [("A\n", None, "notes"), (None, "B\n", "notes"), ("A\n", "B\n", "new")]
)
def test_a_file_that_one_side_deleted_or_both_added(applied, keys, mine, theirs, name):
    paths = [root / f"skills/review/{name}.md" for root in (applied.agent, applied.folder)]
    for path, text in zip(paths, (mine, theirs), strict=True):
        write(path, text) if text else path.unlink()

    def texts():
        return [path.read_text() if path.exists() else None for path in paths]

    result = at_terminal("sync", types=[keys])
    assert result.code == 0, result.text
    assert texts() == {"m": [mine] * 2, "t": [theirs] * 2, "s": [mine, theirs]}[keys]
    if keys == "s":
        at_terminal("sync", types=["s"])
    else:
        assert applied.run("rollback").code == 0
    assert texts() == [mine, theirs]


def test_a_skill_from_git_can_only_take_their_side(machine):
    write(machine.home / "up/skills/a/SKILL.md", skill_text("a"))
    commit_all(machine.home / "up")
    machine.apply(skills=[{"git": f"file://{machine.home}/up", "path": "skills/a"}])
    machine.put("skills/a/SKILL.md", skill_text("a", "Mine."))
    write(machine.home / "up/skills/a/SKILL.md", skill_text("a", "Theirs."))
    commit_all(machine.home / "up")
    for types, body in ((["m", "s"], "Mine."), (["t"], "Theirs.")):
        result = at_terminal("sync", types=types)
        assert (result.code, (machine.agent / "skills/a/SKILL.md").read_text()) == (0, skill_text("a", body))


@pytest.mark.parametrize("keys", "bmt")
def test_a_machine_that_joins_settles_its_own_file_and_keeps_its_notes_private(machine, keys):
    machine.skill("review")
    machine.declare(skills=["skills/*"])
    machine.put("skills/review/SKILL.md", skill_text("review", "Mine."))
    machine.put("skills/review/private.md", "Not for git.\n")
    assert at_terminal("sync", types=["y", "s", keys]).code == machine.run("--check").code == 0
    assert ("Mine." in (machine.folder / "skills/review/SKILL.md").read_text()) == (keys != "t")
    assert machine.run("sync").code == 0
    assert not (machine.folder / "skills/review/private.md").exists()


def test_a_key_that_the_machine_had_before_is_not_offered(machine):
    provider = {"api": "openai-completions", "baseUrl": "http://127.0.0.1:9/v1", "models": [{"id": "one"}]}
    machine.put("models.json", {"providers": {"lab": provider | {"apiKey": "sk-Hq72vRn5Lw1pXc8Tk3Yd"}}})
    machine.apply(providers={"lab": provider})
    assert at_terminal("sync").code == 0
