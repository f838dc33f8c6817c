"""The exit code of each command, in the situations that scripts meet."""

import json
import shutil

import pytest

from tests.released import recording, setting
from tests.support.fake_llm import Reply
from tests.support.machine import write


@pytest.fixture
def rich(machine, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", setting.KEY)
    setting.users_own_setup(machine)
    setting.rich_profile(machine)


def test_an_apply_from_conflict_to_rollback(machine, release, rich):
    release.run("validate --json")
    assert release.run("--json").json["conflicts"]
    for command in ("--check", "--dry-run", "--dry-run --force", "--force --strict", "status", "rollback"):
        release.run(command)
    release.run("--force --no-health-check --offline --host laptop --json")
    assert machine.read()["defaultModel"] == "big"
    machine.edit(theme="solar")
    for command in ("status -q", "--check --format markdown", "status --json", "--format json", "status"):
        release.run(command)
    release.run("history 2 --json")
    machine.edit(theme="later")
    for command in ("rollback --json", "rollback --force --dry-run --json", "rollback 2 --force --offline --json"):
        release.run(command)


def test_choosing_what_to_plan(machine, release, rich, monkeypatch):
    machine.declare(file="more.yaml", settings={"theme": "more"})
    setting.commit_reproducibly(machine.folder)
    for options in (
        "--only settings/theme --only templates/recap",
        "--only settings --skip settings/theme --skip settings/compaction",
        "--only settings/theme --host build-1",
        "--only settings/shellPath --host mac --os darwin",
        "--only settings/theme -f pi.yaml --file more.yaml",
        "-f more.yaml --agent-dir elsewhere",
        "--only settings/theme --repo . --ref main",
    ):
        release.run(f"--dry-run --json {options}")
    machine.declare(setting.PROFILE.replace("theme: dark", "theme: next"))
    release.run("--check --against HEAD --json")
    monkeypatch.setenv("RECONCILE_PROFILE", "more.yaml")
    monkeypatch.setenv("PI_CODING_AGENT_DIR", "~/other")
    release.run("--json")
    assert json.loads((machine.home / "other/settings.json").read_text()) == {"theme": "more"}
    machine.declare(file="third.yaml", settings={"theme": "third"})
    release.run("-f third.yaml --json")
    release.run("-f third.yaml --switch --json")


def test_failures(machine, release):
    for command in ("", "status", "rollback", "history 7", "--no-such-flag", "--os linux", "--dry-run rollback"):
        release.run(f"{command} --json")
    for command in ("show nothing", "sessions show nothing", "delegate cancel", "delegate review"):
        release.run(f"{command} --json")
    assert release.run("init ../starter --json").json["status"] == "starter"
    for profile in ("setings: {}", "settings: [", "skills: [nothing/*]", "packages: [npm:floating]"):
        machine.declare(profile)
        release.run("validate pi.yaml --locked --json")
    machine.declare("providers: {anthropic: {apiKey: {fromEnv: UNSET_KEY}}}\nsettings: {theme: dark}")
    assert release.run("--json").json["status"] == "partial"
    release.run("--only nothing --json")
    machine.put("settings.json", "{")
    release.run("--check --json")
    release.run("show settings --json")


def test_looking_at_a_machine(machine, release):
    release.open_home("laptop")
    machine.put("auth.json", {"other": {"type": "api_key", "key": setting.KEY}})
    release.run("show --json")
    release.run("inventory --json")
    release.run("init --print settings/theme --json")
    release.run("init ../captured --json")
    release.run("init ../captured --json")


def test_watch_and_service(machine, release):
    machine.apply(settings={"theme": "dark"})
    for system in ("linux", "darwin"):
        release.run(f"service install --print --os {system} --heal --interval 2m --json")
    release.run("service status --json")


def test_verify_and_doctor(machine, release, new_pi):
    setting.share_downloads(machine.home)
    machine.skill("review")
    machine.declare("""
        providers:
          gateway: {api: openai-chat, baseUrl: "https://llm.example.com/v1", apiKey: {fromEnv: KEY}, models: [big]}
        models: {default: gateway/big}
        skills: [skills/*]
        hooks: {check: {event: PreToolUse, command: ./check.sh}}
    """)
    release.run("verify --pi 1.10.0 --offline --json")
    machine.put("skills/broken/SKILL.md", "No frontmatter.\n")
    release.run("doctor --json")


def test_chat_and_delegation(machine, release, new_pi, llm):
    llm.write_pi_config(machine.agent)
    llm.script(Reply(text="Hello."), Reply(text=setting.REVIEW))
    chat = machine.spawn("chat", "--json", "-m", "fake/fake-2", "Hi", input="")
    assert (chat.code, json.loads(chat.out.splitlines()[-1])["text"]) == (0, "Hello.")
    setting.workspace_with_a_change(machine)
    release.run("delegate review --wait --json")
    setting.commit_reproducibly(machine.folder)
    release.run("delegate review --json")
    said = {"type": "user", "uuid": "1", "parentUuid": None, "message": {"role": "user", "content": "Why?"}}
    write(machine.home / "transcript.jsonl", json.dumps(said) + "\n")
    release.run("delegate transfer --source ~/transcript.jsonl --json")


@pytest.mark.parametrize(
    "profile", ["starter/pi", "gitops/pi", "team/laptop", "team/server"], ids=lambda name: name.replace("/", "-")
)
def test_an_example(machine, release, monkeypatch, profile):
    shutil.copytree(recording.FIXTURES / "examples", machine.folder, dirs_exist_ok=True)
    monkeypatch.setenv("GATEWAY_KEY", setting.KEY)
    release.run(f"validate {profile}.yaml --strict --json")
    plan = f"-f {profile}.yaml --dry-run --offline --host build-1 --os linux --json"
    release.run(plan)
    downloads = ["pi", "packages", "patches"] if profile.startswith("team") else ["pi"]
    release.run(f"-f {profile}.yaml --host laptop --offline --skip " + " --skip ".join(downloads))
