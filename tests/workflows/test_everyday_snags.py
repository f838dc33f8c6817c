"""Small things that stop a person in the middle of ordinary work."""

import os
import tracemalloc

import pytest

from reconciler.pi.setup import Setup
from reconciler.workflows import doctor
from tests.packages.support import QUICK, commands, extension, package, version_of
from tests.support.machine import commit_all

HOST = {"baseUrl": "http://127.0.0.1:9/v1", "api": "openai-completions", "models": ["m"]}
SCOUT = "---\nname: scout\ndescription: Looks around.\n---\nLook.\n"


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("!no-such-vault show ai/rack", "runs no-such-vault, which is not on PATH"),
        ("! STORE=~/x no-such-vault", "runs no-such-vault"),
        ("op://Work/rack/key", "!op read"),
        ("!echo key > ~/ran", None),
        ("!if true; then echo key; fi", None),
    ],
)
def test_doctor_finds_a_key_that_pi_cannot_get(machine, key, words):
    machine.put("models.json", {"providers": {"rack": HOST | {"apiKey": key}}})
    (finding,) = doctor.variables(Setup(str(machine.agent), None, None))
    assert (finding.status == doctor.FAULT) == bool(words)
    assert (words or "") in finding.message + finding.fix and not (machine.home / "ran").exists()


def test_a_bare_1password_reference_in_a_profile_is_a_warning(machine):
    machine.declare(providers={"rack": HOST | {"apiKey": "op://Work/rack/key"}})
    assert "!op read" in machine.run("validate").text


def test_doctor_has_a_remedy_for_what_pi_says_as_it_starts(machine, new_pi):
    machine.put("settings.json", {"enabledModels": ["nobody/nothing"]})
    pi, _ = doctor.installation(str(machine.agent))
    (said,) = [each for each in doctor.start_up(pi, str(machine.agent)) if each.message.startswith("pi says")]
    assert "out of `enabledModels`" in said.fix


def test_a_stored_key_outlasts_a_switch_and_goes_with_its_line(machine, monkeypatch):
    office = {"providers": {"rack": HOST | {"apiKey": {"fromEnv": "RACK_KEY"}}}}
    monkeypatch.setenv("RACK_KEY", "office-secret")
    machine.apply(**office)
    monkeypatch.delenv("RACK_KEY")
    machine.apply("--switch", "-f", machine.declare(file="sofa.yaml", settings={"theme": "dark"}))
    machine.apply("-f", "sofa.yaml")
    assert machine.apply("--switch", "-f", "pi.yaml").codes("warnings") == []
    assert [path.read_text() for path in machine.state.glob("keys/*")] == ["office-secret"]
    machine.drop_all()
    assert list(machine.state.glob("keys/*")) == []


def test_a_switch_leaves_the_key_of_a_provider_that_it_ignores(machine, monkeypatch):
    monkeypatch.setenv("RACK_KEY", "office-secret")
    machine.apply(providers={"rack": HOST | {"apiKey": {"fromEnv": "RACK_KEY"}}})
    machine.apply("--switch", "-f", machine.declare(file="sofa.yaml", ownership={"providers/rack": "ignore"}))
    assert "rack" in machine.read("models.json")["providers"]
    assert [path.read_text() for path in machine.state.glob("keys/*")] == ["office-secret"]


def test_an_allowed_warning_is_printed_only_on_request(machine):
    machine.declare(settings={"ofAnExtension": 1, "ofAnother": 2}, allow=["settings/ofAnExtension"])
    for arguments in ([], [], ["validate"], ["--dry-run", "--format", "markdown"]):
        assert machine.run(*arguments).text.count("no such setting") == 1
    assert machine.run("--verbose").text.count("no such setting") == 2
    assert machine.plan().codes("warnings") == ["unknown-setting"] * 2


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("apply -f pi.yaml", "reconcile"),
        ("plan", "reconcile --dry-run"),
        ("diff", "reconcile --dry-run"),
        ("undo", "reconcile rollback"),
        ("help", "reconcile --help"),
        ("help keep", "reconcile keep --help"),
    ],
)
def test_another_tools_word_leads_to_our_command(machine, typed, meant):
    result = machine.run(*typed.split())
    assert (result.code, f"run `{meant}`" in result.text) == (2, True), result.text


def test_a_number_that_json_lacks_hides_no_other_error(machine):
    machine.declare("settings: {a: .nan, b: [-.inf], deviceId: x}\nskils: []")
    errors = machine.plan().json["errors"]
    assert {each["address"] for each in errors} == {"settings/a", "settings/b/0", "skils", "settings/deviceId"}


def test_a_final_pin_from_a_repository_holds_back_only_itself(machine, registry, new_pi, monkeypatch):
    for name in ("fixed", "free"):
        registry.publish(name, "1.0.0", package(name))
        registry.publish(name, "2.0.0", package(name))
    machine.declare(packages=["npm:fixed@1.0.0", "npm:free@1.0.0"], policy={"final": ["packages/npm:fixed"]})
    commit_all(machine.folder)
    monkeypatch.chdir(machine.home)
    machine.apply("--repo", machine.folder, QUICK)
    result = machine.run("update", "--latest", "--no-verify", QUICK)
    assert (result.code, "stays, though 2.0.0 is out" in result.text) == (0, True), result.text
    assert (version_of(machine, "fixed"), version_of(machine, "free")) == ("1.0.0", "2.0.0")


def test_an_extension_may_have_a_unicode_space_in_its_name_where_pi_finds_it(machine, any_pi):
    machine.source("two\u2003words.js", extension("spaced"))
    machine.declare(extensions=["*.js"])
    if any_pi == "0.85.1":
        assert machine.plan().codes("errors") == ["invalid-name"]
    else:
        machine.apply("--strict", QUICK)
        assert "spaced" in commands(machine)


@pytest.mark.parametrize("how", ["declared", "on the machine", "in the settings", "only its config"])
def test_sub_agents_are_installed_for_pis_example_extension(machine, how):
    machine.source("scout.md", SCOUT)
    path = machine.source("subagent/index.ts", extension("sub"))
    sections = {"declared": {"extensions": ["subagent"]}, "in the settings": {"settings": {"extensions": [str(path)]}}}
    if how in ("on the machine", "only its config"):
        machine.put(f"extensions/subagent/{'index.ts' if how == 'on the machine' else 'config.json'}", "{}")
    machine.apply(subagents=["scout.md"], **sections.get(how, {}))
    assert (machine.agent / "agents/scout.md").exists() == (how != "only its config")


def test_init_captures_the_agents_of_that_extension(machine):
    machine.put("extensions/subagent/index.ts", extension("sub"))
    machine.put("agents/scout.md", SCOUT)
    assert machine.run("init").code == 0
    assert "subagents:" in (machine.folder / "pi.yaml").read_text()


def test_a_plan_holds_no_large_file_whole(machine):
    size = 64 << 20
    machine.skill("heavy")
    for path in (machine.source("skills/heavy/weights.bin", ""), machine.put("skills/heavy/weights.bin", "other")):
        os.truncate(path, size)
    machine.declare(skills=["skills/*"], files={"data.bin": {"source": "skills/heavy/weights.bin"}})
    tracemalloc.start()
    try:
        actions = machine.plan("--force").actions
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (actions["skills/heavy/weights.bin"], actions["files/data.bin"]) == ("update", "create")
    assert peak < size / 2


def test_init_takes_a_name_with_a_unicode_space(machine):
    machine.put("extensions/two\u00a0words.js", extension("spaced"))
    assert machine.run("init", "--json").json["skipped"] == []
    assert (machine.folder / "extensions/two\u00a0words.js").exists()
