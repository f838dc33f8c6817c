"""`reconcile outdated` and `reconcile update`."""

import json
import threading

from reconciler.editing.updating.moves import survey
from reconciler.pi import facts
from reconciler.sections.upstream import Releases, Tracked
from reconciler.system.progress import silently
from tests.packages.support import BROKEN, QUICK, commands, package, version_of
from tests.support import tools
from tests.support.machine import commit_all, git, skill_text, snapshot

TEAM = "https://forge.invalid/team"


def skill(name, body):
    return {f"skills/{name}/SKILL.md": skill_text(name, body)}


def lock(machine):
    stored = json.loads((machine.folder / "pi.lock").read_text())
    return stored["packages"] | stored["git"]


def versions(result):
    return {item["address"]: (item["current"], item["wanted"], item["latest"]) for item in result.json["items"]}


def test_outdated_and_then_latest_for_every_kind_of_pin(machine, registry, forge):
    for version in (tools.OLD_PI, tools.NEW_PI):
        registry.publish(facts.PACKAGE, version)
    for name in ("ranged", "exact"):
        registry.publish(name, "1.0.0")
    tagged, branch = forge.push("tags", skill("tagged", "1"), "v1.9.0"), forge.push("branch", skill("branch", "1"))
    text = f"""
        pi: {{version: '{tools.OLD_PI}', install: private}}  # pinned
        packages:
          - npm:ranged@^1.0.0
          - {{source: "npm:exact@1.0.0", skills: []}}
          - git:forge.invalid/team/branch@{branch}
        skills:
          - {{git: {TEAM}/tags, ref: v1.9.0}}
          - git: {TEAM}/branch
    """
    path = machine.declare(text)
    machine.run("lock")
    for name, version in (("ranged", "1.1.0"), ("ranged", "2.0.0"), ("exact", "1.2.0")):
        registry.publish(name, version)
    newest, head = forge.push("tags", skill("tagged", "2"), "v1.10.0"), forge.push("branch", skill("branch", "2"))
    forge.push("tags", skill("tagged", "3"), "v2.0.0-rc.1")

    result = machine.run("outdated", "--check", "--json")
    assert result.code == 1
    assert versions(result) == {
        "pi/version": (tools.OLD_PI, tools.OLD_PI, tools.NEW_PI),
        "packages/npm:ranged": ("1.0.0", "1.1.0", "2.0.0"),
        "packages/npm:exact": ("1.0.0", "1.0.0", "1.2.0"),
        "packages/git:forge.invalid/team/branch": (branch, branch, head),
        "skills/tagged": (tagged, tagged, newest),
        "skills/branch": (branch, head, head),
    }

    expected = path.read_text()
    for old, new in [(tools.OLD_PI, tools.NEW_PI), ("^1.0.0", "^2.0.0"), ("t@1.0.0", "t@1.2.0"), ("v1.9", "v1.10")]:
        expected = expected.replace(old, new)
    result = machine.run("update", "--latest", "--no-apply", "--no-verify")
    assert result.code == 0, result.text
    assert path.read_text() == expected.replace(branch, head)
    assert lock(machine) == {"npm:ranged@^2.0.0": "2.0.0", f"{TEAM}/tags#v1.10.0": newest, f"{TEAM}/branch#HEAD": head}
    assert not machine.agent.exists()


def test_a_remote_that_fails_hides_nothing_and_stops_an_update(machine, forge):
    old = forge.push("here", skill("here", "1"))
    forge.push("gone", skill("gone", "1"))
    machine.apply(skills=[{"git": f"{TEAM}/gone"}, {"git": f"{TEAM}/here"}])
    assert machine.run("outdated", "--check").code == 0
    new = forge.push("here", skill("here", "2"))
    assert machine.run("outdated").code == 0
    (forge.folder / "gone").rename(forge.folder / "moved")
    result = machine.run("outdated")
    assert result.code == 2
    assert f"skills/here {old[:12]} {new[:12]} {new[:12]}" in result.text and "skills/gone: cannot reach" in result.text
    assert "(2 of 2)" in result.err
    before = snapshot(machine.folder), snapshot(machine.agent)
    assert machine.run("update", "--json").codes("errors") == ["git-fetch"]
    assert (snapshot(machine.folder), snapshot(machine.agent)) == before


def test_remotes_are_asked_side_by_side():
    all_asking = threading.Barrier(3, timeout=30)

    def ask():
        all_asking.wait()
        return Releases("2", "2")

    tracked = [Tracked((("packages", name),), name, (), "1", True, ask) for name in "abc"]
    assert len(survey(tracked, silently).behind) == 3


def test_only_what_is_named_moves_and_the_new_lock_pins_the_rest_where_it_is(machine, forge):
    first = {name: forge.push(name, skill(name, "Old.")) for name in ("one", "two")}
    machine.apply(skills=[{"git": f"{TEAM}/{name}"} for name in first])
    second = {name: forge.push(name, skill(name, "New.")) for name in first}
    before = snapshot(machine.folder), snapshot(machine.agent)
    assert "+New." in machine.run("update", "--dry-run").text
    assert (snapshot(machine.folder), snapshot(machine.agent)) == before
    result = machine.run("update", "skills/one", "--no-verify", "--json")
    assert (result.code, result.actions) == (0, {"skills/one/SKILL.md": "update"})
    assert lock(machine) == {f"{TEAM}/one#HEAD": second["one"], f"{TEAM}/two#HEAD": first["two"]}
    assert machine.run("--check", "--locked").code == 0
    assert machine.run("rollback").code == 0
    assert (snapshot(machine.folder), snapshot(machine.agent)) == before


def test_the_lock_of_a_repository_is_not_ours_to_move(machine, forge, monkeypatch):
    forge.push("kit", skill("one", "Old."))
    machine.declare(skills=[{"git": f"{TEAM}/kit"}])
    commit_all(machine.folder)
    monkeypatch.chdir(machine.home)
    machine.apply("--repo", machine.folder)
    forge.push("kit", skill("one", "New."))
    result = machine.run("update")
    assert result.code == 2 and "in a clone of that repository" in result.text


def test_of_three_updates_the_one_that_breaks_pi_is_held_back(machine, new_pi, downloads, registry):
    names = ("first", "second", "third")
    for name in names:
        registry.publish(name, "1.0.0", package(f"{name}-old"))
    machine.apply(QUICK, packages=[f"npm:{name}@^1" for name in names])
    for name in names:
        registry.publish(name, "1.1.0", {"extensions/main.js": BROKEN} if name == "third" else package(f"{name}-new"))

    result = machine.run("update", "--json", QUICK)
    assert (result.code, result.json["status"]) == (2, "partial"), result.text
    (error,) = result.json["errors"]
    assert error["address"] == "packages/npm:third" and "the flux capacitor is missing" in error["message"]
    assert [each["taken"] for each in result.json["profile"]["updates"]] == [True, True, False]
    assert list(lock(machine).values()) == [version_of(machine, name) for name in names] == ["1.1.0", "1.1.0", "1.0.0"]
    assert {"first-new", "second-new", "third-old"} <= commands(machine)
    assert machine.run("--check", "--locked").code == 0


def test_a_new_pi_is_proved_on_itself(machine, downloads, registry):
    """The extension refuses the new release, so only a proof on that release can find it out."""
    registry.publish(facts.PACKAGE, tools.NEW_PI)
    picky = f"""
        import {{ VERSION }} from "{facts.PACKAGE}";
        if (VERSION !== "{tools.OLD_PI}") throw new Error(`cannot run on ${{VERSION}}`);
        export default () => {{}};
    """
    machine.source("picky.ts", picky)
    machine.declare(pi={"version": tools.OLD_PI, "install": "private"}, extensions=["picky.ts"])
    before = snapshot(machine.folder)
    result = machine.run("update", "--latest", "--no-apply")
    assert result.code == 2 and f"cannot run on {tools.NEW_PI}" in result.text
    assert snapshot(machine.folder) == before


def test_where_latest_fails_wanted_is_taken_and_an_old_fault_holds_nothing_back(machine, forge, downloads):
    """The tag v1 moves, as those of GitHub's actions do. pi loads nothing from the local package, before or after."""
    forge.push("tools", {"tool.js": "export default () => {};\n"}, "v1")
    machine.source("empty/prompts/notes.txt", "No template.")
    path = machine.declare(extensions=[{"git": f"{TEAM}/tools", "ref": "v1"}], packages=["./empty"])
    machine.run("lock")
    git(forge.folder / "tools", "tag", "-d", "v1")
    wanted = forge.push("tools", {"tool.js": "export default () => {};  // better\n"}, "v1")
    forge.push("tools", {"tool.js": BROKEN}, "v2")
    before = path.read_bytes()
    result = machine.run("update", "--latest", "--no-apply", "--json")
    assert (result.code, result.codes("errors")) == (2, ["update-failed"])
    assert "Proving the profile as it is" in result.err
    assert (path.read_bytes(), lock(machine)) == (before, {f"{TEAM}/tools#v1": wanted})


def test_what_floats_in_the_personal_layer_is_pinned_beside_it(machine, forge):
    shared, mine = forge.push("shared", skill("shared", "1")), forge.push("mine", skill("mine", "1"))
    machine.put("pi.local.yaml", f"apiVersion: 1\nskills: [{{git: {TEAM}/mine}}]\n")
    machine.apply(skills=[{"git": f"{TEAM}/shared"}])
    head = forge.push("mine", skill("mine", "2"))
    assert versions(machine.run("outdated", "--json")) == {"skills/mine": (mine, head, head)}

    result = machine.run("update", "--no-verify")
    assert result.code == 0, result.text
    assert lock(machine) == {f"{TEAM}/shared#HEAD": shared}
    assert machine.read("pi.lock")["git"] == {f"{TEAM}/mine#HEAD": head}
    assert (machine.agent / "skills/mine/SKILL.md").read_text() == skill_text("mine", "2")
    assert machine.run("remove", "skills/mine").code == 0
    assert machine.read("pi.lock")["git"] == {}
