"""`init` on one machine, and an apply on the next."""

import json
import os
import random
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from reconciler.pi import locate, probe
from tests.packages.support import extension
from tests.support.effort import cases
from tests.support.machine import Machine, commit_all, git, skill_text, snapshot, write
from tests.workflows.test_init import PROVIDER, init, left_out, profile, values_in

KEY = "q7Jd0rXUtnFEMI8k3_lm2pz"


@pytest.fixture
def elsewhere(machine, monkeypatch, tmp_path):
    """A context in which the home is another, whose machine has a clone of the profile's folder."""

    @contextmanager
    def second_machine():
        home = tmp_path / "another home"
        shutil.rmtree(home / "profile", ignore_errors=True)
        shutil.copytree(machine.folder, home / "profile", symlinks=True)
        with monkeypatch.context() as patch:
            patch.setenv("HOME", str(home))
            patch.chdir(home / "profile")
            yield Machine(home)

    return second_machine


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def offered_by_pi(machine):
    answers = probe.look(locate.find_pi(str(machine.agent)), str(machine.agent))
    assert answers.is_up, answers.complaints
    return {each["name"] for each in answers.commands}, {each["id"] for each in answers.models}


def test_real_pi_offers_the_same_with_dependencies_from_each_place(machine, elsewhere, registry, new_pi):
    places = {"own": "extensions/tool", "beside": "extensions", "above": "..", "script": "skills/fetch"}
    for name, place in places.items():
        registry.publish(name, "1.0.0", {"index.js": f'module.exports = "{name}";'})
        folder = machine.put(f"{place}/package.json", {"dependencies": {name: "^1.0.0"}}).parent
        subprocess.run(["npm", "install", "--no-audit"], cwd=folder, check=True, capture_output=True)
        registry.publish(name, "1.1.0", {"index.js": "throw new Error('the lock file was lost');"})
    imports = "".join(f'import {name} from "{name}";\n' for name in ("own", "beside", "above"))
    machine.put("extensions/tool/index.js", imports + extension("tool"))
    machine.put("skills/fetch/SKILL.md", skill_text("fetch"))
    machine.put("skills/plain/SKILL.md", skill_text("plain"))
    machine.put("skills/fetch/run.js", 'console.log(require("script"));')
    machine.put("models.json", {"providers": {"local": PROVIDER | {"models": [{"id": "small"}]}}})
    assert init(machine).json["skipped"] == []
    assert set(profile(machine)["dependencies"]) == {"extensions/*", "extensions", "~/.pi", "skills/*"}
    commands, models = offered_by_pi(machine)
    assert {"tool", "skill:fetch"} <= commands and "small" in models

    with elsewhere() as second:
        second.apply()
        assert offered_by_pi(second) == (commands, models)
        assert subprocess.check_output(["node", second.agent / "skills/fetch/run.js"]) == b"script\n"
    assert machine.apply().actions == {}

    shutil.rmtree(machine.folder / "skills/fetch")
    with elsewhere() as second:
        second.apply("--no-health-check")
    machine.apply("--no-health-check")
    assert os.listdir(machine.agent / "skills") == os.listdir(second.agent / "skills") == ["plain"]
    assert machine.run("rollback").code == 0
    assert subprocess.check_output(["node", machine.agent / "skills/fetch/run.js"]) == b"script\n"


def test_a_removed_skill_goes_from_both_machines_and_rollback_brings_it_back(machine, elsewhere):
    for name in ("stays", "goes"):
        machine.put(f"skills/{name}/SKILL.md", skill_text(name))
    machine.put("skills/goes/scripts/run.sh", "#!/bin/sh\n").chmod(0o755)
    init(machine)
    machine.apply()
    with elsewhere() as second:
        second.apply()
    shutil.rmtree(machine.folder / "skills/goes")

    def remove_and_roll_back(one):
        before = snapshot(one.agent)
        one.apply()
        assert os.listdir(one.agent / "skills") == ["stays"]
        assert one.run("rollback").code == 0
        assert snapshot(one.agent) == before

    remove_and_roll_back(machine)
    with elsewhere() as second:
        remove_and_roll_back(second)


def test_groups_shared_files_and_links_keep_their_places(machine, elsewhere):
    machine.put("skills/group/a/SKILL.md", skill_text("alpha"))
    machine.put("skills/group/b/SKILL.md", skill_text("b"))
    machine.put("skills/group/common.sh", "echo\n")
    link(machine.agent / "skills/group/b/common.sh", "../common.sh")
    link(machine.agent / "skills/alias", "group/a")
    machine.put("themes/mine.json", {"name": "dusk", "colors": {}})
    machine.put("mcp.json", {"mcpServers": {"a": {"command": "x"}}, "imports": ["cursor"]})
    for number in range(64):
        write(machine.home / f".agents/skills/s{number}/SKILL.md", skill_text(f"s{number}"))
    assert init(machine).json["skipped"] == []
    shared = {"path": "shared-skills/*", "into": "~/.agents/skills"}
    assert profile(machine)["skills"] == [{"path": "skills", "tree": True}, shared]
    with elsewhere() as second:
        second.apply()
    assert values_in(second.home) == values_in(machine.home)


def test_unknown_files_travel_as_defaults_and_a_machines_own_state_does_not(machine, elsewhere):
    unknown = ["rules.md", "sounds/done.wav", "state.json", ".hidden", "$odd"]
    code = ["bin/tool", "extensions/cache/index.ts", "extensions/auth/index.ts", "kit/prompts/a.md"]
    state = ["sessions/a.jsonl", "pi-debug.log", "mcp-cache.json", "cache/x", "memory/all.sqlite", "npm/package.json"]
    state += ["bin/rg", "install/current-version", "auth.json.bak", "mcp-oauth/a/t.json", "extensions/auth/out.log"]
    for name in unknown + code + state:
        machine.put(name, "{}")
    machine.edit(packages=["./kit"])
    result = init(machine)
    assert (result.json["skipped"], result.json["warnings"]) == ([], [])
    assert len(result.json["passedOver"]) == len(state)
    assert profile(machine)["ownership"].keys() == {
        *("files/rules.md", "files/sounds", "files/state.json", "files/.hidden", "files/./$odd")
    }
    with elsewhere() as second:
        second.apply("--strict")
        assert values_in(second.home).keys() == {f".pi/agent/{name}" for name in [*unknown, *code, "settings.json"]}
        second.put("state.json", {"runs": 2})
        assert second.run("--check").code == 0


def test_a_secret_in_an_unknown_file_or_in_a_backup_stays_behind(machine):
    machine.put("voice.json", {"apiKey": KEY, "speed": 2})
    machine.put("models.json.bak", {"providers": {"old": PROVIDER | {"apiKey": "my-dog-rex"}}})
    machine.put("tool/.env", "A=1\n")
    assert left_out(init(machine)).keys() == {"files/voice.json/apiKey", "files/models.json.bak", "files/tool/.env"}
    assert profile(machine)["files"] == {"voice.json": {"merge": {"speed": 2}}}
    assert os.listdir(machine.folder) == ["pi.yaml"]


def test_a_checksum_does_not_keep_a_lock_file_behind(machine):
    checksum = "sha512-" + "aB3d" * 19 + "c+Q7e4ZxPw=="
    machine.put("extensions/bun.lock", f'"a": ["a@1", "{checksum}"],\n\n"@scope/clipboard-linux-x64-gnu": []\n')
    assert "extensions/bun.lock" in init(machine).json["files"]


def test_paths_into_the_home_get_a_tilde_and_the_summary_ends_with_what_will_be_missing(machine, elsewhere):
    home = machine.home
    write(home / "more/a/SKILL.md", skill_text("a"))
    write(home / "code/kit/prompts/a.md", "A.")
    machine.put("auth.json", {"openai": {"type": "api_key", "key": KEY}})
    machine.put("mcp.json", {"mcpServers": {"a": {"command": f"{home}/bin/a", "args": ["-c", f"{home}/a.toml"]}}})
    machine.edit(skills=[f"{home}/more"], shellPath=f"{home}/bin/sh", packages=[f"{home}/code/kit"])
    machine.edit(shellCommandPrefix=f". {home}/env")
    before = snapshot(machine.agent)
    summary, _, gaps = machine.run("init").out.partition("THE NEXT MACHINE WILL LACK 4 THINGS:")
    assert "3 settings, 1 package, 1 MCP server" in summary
    assert all(name in gaps for name in ("~/more", "~/code/kit", "shellCommandPrefix", "auth.json"))
    assert gaps.count("hint: ") == 4
    assert (machine.folder / "pi.yaml").read_text().count(str(home)) == 1
    machine.apply()
    assert snapshot(machine.agent) == before
    with elsewhere() as second:
        assert set(second.plan().codes("warnings")) == {"dead-path", "package-missing"}
        second.apply("--skip=packages")
        assert (second.read()["skills"], second.read()["shellPath"]) == (["~/more"], "~/bin/sh")


@pytest.mark.parametrize("key", ["none", KEY])
def test_a_long_models_json_is_imported_unless_it_holds_a_secret(machine, elsewhere, key):
    rows = [{"id": f"m{number}", "contextWindow": 8000} for number in range(40)]
    machine.put(
        "models.json", f"// Key: apiKey={key}\n" + json.dumps({"providers": {"a": PROVIDER | {"models": rows}}})
    )
    assert "providers" in init(machine).json["sections"]
    assert ("import" in profile(machine), "providers" in profile(machine)) == (key != KEY, key == KEY)
    assert KEY not in repr(snapshot(machine.folder))
    with elsewhere() as second:
        second.apply()
        assert second.read("models.json")["providers"]["a"]["models"] == rows


DOTFILES = {
    "AGENTS.md": "Be brief.\n",
    "settings.json": {"theme": "dark", "lastChangelogVersion": "1.0.0"},
    "skills/group/a/SKILL.md": skill_text("a"),
    "skills/group/a/.env": f"TOKEN={KEY}\n",
    "skills/group/common.sh": "echo\n",
    "prompts/fix.md": "Fix.\n",
    "sounds/done.wav": "RIFF",
    "sandbox.json": {"on": True},
}


@pytest.mark.parametrize("style", ["each file", "each folder", "the agent directory"])
@pytest.mark.parametrize("inside", [".", "pi/.pi/agent"])
def test_dotfiles_are_used_where_they_are(machine, elsewhere, style, inside):
    dotfiles = machine.folder / inside
    for name, content in DOTFILES.items():
        write(dotfiles / name, content)
    names = {"each file": DOTFILES, "each folder": os.listdir(dotfiles), "the agent directory": [""]}[style]
    for name in names:
        link(machine.agent / name, dotfiles / name)
    assert machine.run("init", "--json").json["files"] == ["pi.yaml"]
    assert profile(machine).keys() >= {"import"} and "settings" not in profile(machine)
    machine.apply()

    machine.put("AGENTS.md", "Edited here.\n")
    machine.edit(editorPaddingX=1)
    assert machine.apply().actions == {}
    assert (dotfiles / "AGENTS.md").read_text() == "Edited here.\n"
    with elsewhere() as second:
        second.apply()
        assert values_in(second.home).keys() == {f".pi/agent/{name}" for name in DOTFILES if ".env" not in name}
        assert second.read() == {"theme": "dark", "editorPaddingX": 1}


def test_dotfiles_reach_as_far_as_their_work_tree_and_may_have_other_names(machine):
    link(machine.agent / "AGENTS.md", machine.source("agents/rules.md", "Be brief.\n"))
    link(machine.agent / "prompts/fix.md", machine.source("agents/mend.md", "Fix.\n"))
    machine.source("kit/prompts/a.md", "A.")
    machine.edit(packages=["~/profile/kit"])
    commit_all(machine.folder)
    result = machine.run("init", "pi", "--json")
    assert (result.json["files"], result.json["warnings"]) == (["pi.yaml"], [])
    text = (machine.folder / "pi/pi.yaml").read_text()
    assert all(part in text for part in ("agents: ../agents/rules.md", "{source: ../agents/mend.md}", "[../kit]"))
    assert machine.run("-f", "pi", "--check").code == 0


def test_what_git_ignores_among_the_dotfiles_is_named_and_stops_no_clone(machine, monkeypatch, tmp_path):
    for name in ("state.json", "settings.json", "extensions/a/index.ts", "extensions/a/dist/out.js"):
        machine.put(name, {"theme": "dark"})
    machine.put(".gitignore", "state.json\nsettings.json\ndist/\n")
    commit_all(machine.agent.parent)
    gaps = machine.run("init", machine.agent.parent).out.partition("WILL LACK 2 THINGS")[2]
    assert "state.json" in gaps and "dist/out.js" in gaps
    commit_all(machine.agent.parent)
    git(tmp_path, "clone", "-q", machine.agent.parent, "profile")
    monkeypatch.setenv("HOME", str(tmp_path))
    second = Machine(tmp_path)
    second.apply("-f", second.folder, "--no-health-check")
    assert second.read() == {"theme": "dark"}


FOLDERS = ["skills", "skills/a", "skills/g", "skills/g/b", "skills/g/b/in", "prompts", "prompts/sub", "extensions"]
FOLDERS += ["extensions/e", "extensions/lib", "themes", "agents", ".", "data", "data/[x] y", "../../.agents/skills"]
FOLDERS += ["../../.agents/skills/a", "../../.agents/skills/team/c"]
NAMES = ["SKILL.md", "SKILL.md", "one.md", "README.md", "index.ts", "two.ts", "config.json", "t.json", "run.sh"]
NAMES += [".gitignore", ".env", "caf\u00e9 *.txt", "x.log", "!.md", "AGENTS.md"]


def generate_setup(machine, chance):
    def text_for(name):
        if name.endswith(".json"):
            return chance.choice([{"name": chance.choice("tu"), "colors": {}}, {"apiKey": KEY, "on": 1}, [1], {}])
        if name == ".gitignore":
            return chance.choice(["a\n", "*.md\n", "lib/\n"])
        return chance.choice([skill_text(chance.choice("abcde"))] * 4 + ["Plain.\r\n", f"API_KEY={KEY}\n", ""])

    paths = []
    for _ in range(chance.randint(1, 25)):
        name = chance.choice(NAMES)
        path = machine.agent.joinpath(chance.choice(FOLDERS), name).resolve()
        write(path, text_for(name)).chmod(chance.choice([0o644, 0o755]))
        paths.append(path)
    for number in range(chance.randint(0, 3)):
        target, folder = chance.choice(paths), chance.choice(paths).parent
        link(folder / f"link{number}{target.suffix}", os.path.relpath(target, folder))
    values = {"theme": "dark", "editorPaddingX": 2, "mine": {"list": [1, {"a": None}], "none": {}}, "skills": ["data"]}
    settings = dict(chance.sample(sorted(values.items()), chance.randint(1, 4)))
    machine.put("settings.json", settings)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PYTEST_SETUPS", cases(30)))))
def test_any_setup_arrives_as_it_is_or_a_notice_names_the_difference(machine, elsewhere, seed):
    generate_setup(machine, random.Random(seed))
    result = init(machine).json
    assert KEY not in repr(snapshot(machine.folder))
    with elsewhere() as second:
        second.apply("--no-health-check")

    here, there = files_in(machine.home), files_in(second.home)
    assert there.keys() <= here.keys()
    for name in (name for name in here if here[name] != there.get(name)):
        assert is_named(machine, name, result), (name, result["skipped"])


def files_in(home):
    """With links read as what they lead to."""
    found = {}
    for path in (home / top / name for top in (".pi", ".agents") for name in snapshot(home / top)):
        if path.is_file():
            content = json.loads(path.read_bytes()) if path.suffix == ".json" else path.read_bytes()
            found[str(path.relative_to(home))] = (content, path.suffix == ".sh" and os.access(path, os.X_OK))
    return found


def is_named(machine, name, result):
    """By its own path, or by that of the file without which its skill or extension is of no use."""
    spellings = (name.removeprefix(".pi/agent/"), f"~/{name}")
    if any(each["path"] in spellings for each in result["passedOver"]):
        return True
    for notice in result["skipped"]:
        is_a_value_in_it = any(notice["address"].startswith(f"files/{each}/") for each in spellings)
        if is_a_value_in_it or notice["message"].startswith(f"~/{name}"):
            path = machine.home / name
            leads_out = path.is_symlink() and not path.resolve().is_relative_to(path.parent)
            return notice["code"] == "secret" or (leads_out and "outside what is copied" in notice["message"])
        folder, _, entry = notice["message"].partition(" seems")[0].partition(":")[0].rpartition("/")
        if entry in ("SKILL.md", "index.ts") and f"~/{name}".startswith(f"{folder}/"):
            return True
    # pi loads a skill once, however many of its folders link to it.
    path = machine.home / name
    return name.startswith(".agents") and any(each.resolve() == path.resolve() for each in machine.agent.rglob("link*"))


@pytest.mark.parametrize("place", ["only", "group/only"])
def test_the_last_skill_of_a_glob_or_a_tree_goes_like_any_other(machine, elsewhere, place):
    machine.put(f"skills/{place}/SKILL.md", skill_text("only"))
    init(machine)
    machine.apply()
    with elsewhere() as second:
        second.apply()
    shutil.rmtree(machine.folder / "skills")  # git keeps no empty folder
    with elsewhere() as second:
        assert second.apply().codes("warnings") == ["no-match"]
    machine.apply()
    assert not (machine.agent / "skills" / place).exists() and not (second.agent / "skills" / place).exists()
    assert machine.run("rollback").code == 0
    assert (machine.agent / "skills" / place / "SKILL.md").read_text() == skill_text("only")


def test_a_misspelt_glob_does_not_prune_a_collection_and_an_emptied_folder_does(machine):
    for name in "ab":
        machine.skill(name)
    machine.apply(prune=True, skills=["skills/*"])
    for misspelt in ("skils/*", "skills/*x"):
        machine.declare(prune=True, skills=[misspelt])
        assert machine.run("--json").codes("errors") == ["no-match"]
    assert sorted(os.listdir(machine.agent / "skills")) == ["a", "b"]

    for name in "ab":
        shutil.rmtree(machine.folder / "skills" / name)
    machine.declare(skills=["skills/*"])
    assert machine.plan().codes("errors") == ["no-match"]
    assert set(machine.apply(prune=True, skills=["skills/*"]).actions.values()) == {"delete"}


def test_a_file_of_pis_that_says_nothing_is_named(machine):
    machine.put("mcp.json", {"$schema": "mcp.schema.json", "mcpServers": {}})
    machine.put("keybindings.json", {})
    machine.put("models.json", "{broken")
    machine.edit(theme="dark")
    passed_over = {each["path"]: each["kind"] for each in init(machine).json["passedOver"]}
    assert passed_over == {"mcp.json": "empty files", "keybindings.json": "empty files"}


def test_what_an_extension_imports_from_outside_the_capture_is_named(machine):
    repository = machine.home / "src/tools"
    write(repository / "node_modules/pad/package.json", {"name": "pad"})
    write(repository / "shared/util.ts", "export default 1;")
    write(repository / "tool/own.ts", "export default 1;")
    paths = ("../shared/util.js", "./own", "pad/lib", "node:fs", "../gone")
    write(repository / "tool/index.ts", "".join(f'import "{path}";\n' for path in paths))
    link(machine.agent / "extensions/tool", repository / "tool")
    machine.put("lib/index.ts", "export default 1;")
    machine.put("extensions/whole.ts", 'import "../lib";\nimport "./tool/own.js";\n')
    (warning,) = init(machine).json["warnings"]
    assert (warning["code"], warning["address"]) == ("outside-import", "extensions/tool")
    assert "imports ~/src/tools/shared/util.js, pad, which" in warning["message"]


def test_a_package_inside_an_unusual_agent_directory_is_named(machine):
    agent = machine.home / ".config/pi"
    write(agent / "kit/prompts/a.md", "Hello.")
    write(agent / "settings.json", {"packages": ["./kit"]})
    closing_list = machine.run("init", "--agent-dir", agent).text.partition("WILL LACK")[2]
    assert "packages/~/.config/pi/kit: is named by its path in this agent directory" in closing_list


def test_a_database_inside_a_skill_is_named_as_lacking_and_can_be_included(machine):
    machine.put("skills/atlas/SKILL.md", skill_text("atlas"))
    for name in ("skills/atlas/places.db", "skills/atlas/places.db-wal", "memory/all.sqlite"):
        machine.put(name, "rows")
    gaps = machine.run("init", machine.home / "first").out.partition("WILL LACK 1 THING:")[2]
    assert "places.db" in gaps and "--include" in gaps
    assert "WILL LACK" not in machine.run("init", "--include", "skills/atlas/places.db").out
    assert (machine.folder / "skills/atlas/places.db").read_text() == "rows"
