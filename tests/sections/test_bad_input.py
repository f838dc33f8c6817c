"""Bad input gets a clear error, all at once, and loses nothing."""

import subprocess

import pytest

from tests.support.machine import RECONCILE, snapshot

PROVIDER = {"api": "openai-chat", "baseUrl": "http://localhost/v1", "apiKey": "none"}


@pytest.mark.parametrize("command", [["--dry-run"], ["validate"]])
def test_errors_of_form_come_with_all_the_others(machine, command):
    machine.declare(
        skils=[],
        instructions={"agent": "x"},
        packages=[{"source": "npm:a", "skill": []}],
        patches=[{"package": "npm:a", "version": "1.0.0", "file": "a.patch"}],
        templates=["nowhere.md"],
        providers={"g": PROVIDER | {"models": [{"id": "m", "cost": {"input": 1}}]}},
    )
    errors = machine.run(*command, "--json").json["errors"]
    assert {error["address"] for error in errors} == {
        *("skils", "instructions/agent", "packages/0/skill", "templates", "providers/g/models/m/cost")
    }


@pytest.mark.parametrize(
    ("sections", "code"),
    [
        ({"skills": [{"path": "skills/a", "into": "/"}]}, "invalid-profile"),
        ({"themes": [{"path": "auth.json", "into": "."}]}, "reserved-file"),
        ({"files": {"/": {"source": "skills"}}}, "reserved-file"),
        ({"files": {"copy": {"source": "~"}}}, "copy-into-itself"),
        ({"files": {"~/profile/skills/copy": {"source": "skills"}}}, "copy-into-itself"),
        ({"files": {"copy": {"source": "~/.local"}}}, "copy-into-itself"),
    ],
)
def test_a_place_that_cannot_work_is_an_error(machine, sections, code):
    machine.skill("a")
    machine.source("auth.json", {"name": "auth"})
    machine.declare(**sections)
    result = machine.run("--json")
    assert (result.code, result.codes("errors"), snapshot(machine.agent)) == (2, [code], {})


@pytest.mark.parametrize("odd", [{"npm:a": {"source": "npm:a"}, "x": 1}, "text", 5, None])
@pytest.mark.parametrize("mode", ["exact", "absent"])
@pytest.mark.parametrize("declares", [True, False])
def test_a_live_value_of_the_wrong_type_is_replaced_or_named(machine, odd, mode, declares):
    machine.put("settings.json", dict.fromkeys(("packages", "enabledModels", "prompts"), odd))
    machine.put("models.json", {"providers": {"g": PROVIDER | {"models": odd}}})
    machine.put("mcp.json", {"mcpServers": odd})
    machine.source("tool/index.ts", "")
    sections = {"packages": ["./tool"], "models": {"enabled": ["g/m"]}, "settings": {"prompts": ["more"]}}
    ownership = dict.fromkeys(("packages", "models/enabled", "settings/prompts", "providers/g/models", "mcp"), mode)
    machine.declare(ownership=ownership, **(sections if declares else {}))
    result = machine.run("--json")
    assert result.code == (2 if result.json["errors"] else 0)
    if result.code == 0:
        assert machine.run("--check").code == 0
        if not declares:
            assert "packages" not in machine.read() or "wrong-type" in result.codes("warnings")


def test_an_editors_leavings_in_a_source_are_passed_over(machine):
    machine.skill("a", **{".SKILL.md.swp": "swap"})
    (machine.folder / "skills/a/.#SKILL.md").symlink_to("user@host.1234")
    assert machine.apply(skills=["skills/*"]).actions == {"skills/a/SKILL.md": "create"}


def test_a_warning_that_is_allowed_does_not_say_to_allow_it(machine):
    machine.declare(settings={"zzFirst": 1, "zzSecond": 2}, allow=["settings/zzFirst"])
    assert ["`allow`" in warning.get("hint", "") for warning in machine.plan().json["warnings"]] == [False, True]


@pytest.mark.parametrize("ownership", [{"providers": "exact"}, {"providers/mine/models/m": "absent"}])
def test_removing_the_users_own_default_model_gets_a_warning(machine, ownership):
    machine.put(
        "models.json", {"providers": {"mine": PROVIDER | {"api": "openai-completions", "models": [{"id": "m"}]}}}
    )
    machine.edit(defaultProvider="mine", defaultModel="m")
    providers, ownership = {"g": PROVIDER | {"models": ["big"]}}, ownership | {"models/default": "default"}
    result = machine.apply(providers=providers, models={"default": "g/big"}, ownership=ownership)
    assert result.codes("warnings") == ["default-removed"]


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-", "| true"])
@pytest.mark.parametrize("arguments", ["--check --json", "--json -f nowhere.yaml", "inventory"])
def test_a_stdout_that_cannot_be_written_is_an_error(machine, redirection, arguments):
    machine.declare(settings={"theme": "dark"})
    command = f'set -o pipefail; "$0" {arguments} {redirection}'
    finished = subprocess.run(["bash", "-c", command, RECONCILE], capture_output=True, text=True)
    assert finished.returncode == 2
    assert "cannot write to stdout" in finished.stderr
    assert "Traceback" not in finished.stderr


def test_an_agent_directory_may_start_with_two_slashes(machine):
    machine.apply("--agent-dir", f"/{machine.agent}", templates=[{"name": "a", "content": "A."}])
    assert (machine.agent / "prompts/a.md").read_text().strip() == "A."
    assert machine.run("--check").code == 0


@pytest.mark.parametrize("row", [1, {}, {"id": "a"}])
def test_a_map_in_place_of_the_list_of_models_is_replaced_and_restored(machine, row):
    provider = {"api": "openai-completions", "baseUrl": "http://127.0.0.1:9", "apiKey": "$KEY"}
    machine.put("models.json", {"providers": {"p": provider | {"models": {"a": row}}}})
    before = machine.read("models.json")
    machine.apply(providers={"p": provider | {"models": ["a"]}})
    assert machine.read("models.json")["providers"]["p"]["models"] == [{"id": "a"}]
    assert machine.run("uninstall").code == 0
    assert machine.read("models.json") == before
