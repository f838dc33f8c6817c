"""The commands of every day, with Windows's pi as the judge."""

import json
import os
import shutil
import subprocess

import pytest

from reconciler.system import native
from tests.support.fake_llm import Reply, ToolCall

NO_RM = '#!/bin/bash\nread -r call\n[[ $call == *"rm "* ]] && { echo "no deleting" >&2; exit 2; }\nexit 0\n'


def end(process):
    native.kill(process.pid)
    process.communicate()


def launch(pc, line):
    """As it is typed in cmd, with the launchers on PATH."""
    env = os.environ | {"PATH": f"{pc.home / '.local' / 'bin'};{os.environ['PATH']}"}
    done = subprocess.run(f"cmd /c {line}", env=env, input=b"", capture_output=True)
    assert (done.returncode, done.stdout.strip()) == (0, b"ok"), done.stderr


@pytest.mark.short
def test_apply_check_status_keep_and_rollback(pc, llm):
    source, copy = pc.skill("review"), pc.agent_dir / "skills/review/SKILL.md"
    pc.declare(settings={"theme": "dark"}, skills=["./skills/*"], files={"~/notes/é.md": {"content": "a\n"}})
    pc.apply("-f", ".\\pi.yaml")
    assert (pc.home / "notes/é.md").read_bytes() == b"a\n"
    pc.run("--check")
    pc.call("reconcile", "status")

    copy.write_bytes(copy.read_bytes().replace(b"\n", b"\r\n"))
    pc.run("status")
    copy.write_bytes(copy.read_bytes() + b"Twice.\r\n")
    pc.run("status", code=1)
    pc.run("keep", "--yes")
    assert source.read_bytes().endswith(b"---\nDo it.\nTwice.\n")

    pc.declare(settings={"theme": "light"})
    assert "~/notes/é.md" in pc.apply()
    assert (pc.settings(), copy.exists()) == ({"theme": "light"}, False)
    pc.run("rollback")
    assert (pc.settings(), copy.exists()) == ({"theme": "dark"}, True)
    assert "Does review." in pc.prompt_of_pi(llm)


@pytest.mark.short
def test_init_writes_what_it_would_write_anywhere(pc):
    pc.write(pc.agent_dir / "skills/review/SKILL.md", "---\nname: review\ndescription: Reviews.\n---\n")
    pc.write(pc.home / "code/tool/package.json", '{"name": "tool"}')
    paths = {"skills": ["~\\more"], "prompts": [str(pc.home / "texts")]}
    pc.write(pc.agent_dir / "settings.json", json.dumps({"theme": "dark", "packages": ["..\\..\\code\\tool"]} | paths))
    pc.write(pc.agent_dir / "trust.json", json.dumps({str(pc.home / "code"): True}))
    pc.run("init")
    profile = (pc.folder / "pi.yaml").read_bytes().decode()
    assert "~/code/tool" in profile and "~/code: true" in profile and "skills/" in profile
    assert "skills: [~/more]" in profile and "prompts: [~/texts]" in profile
    assert not {"\\", "\r", "ë"} & set(profile)
    pc.run("--check")


@pytest.mark.short
def test_pi_has_the_key_the_package_the_trust_and_the_hook(pc, llm, with_model, registry):
    registry.publish("tidy", "1.0.0", {"skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Sweeps up.\n---\n"})
    pc.write("hooks/no-rm.sh", NO_RM)
    pc.write(".pi/skills/local/SKILL.md", "---\nname: local\ndescription: Only when trusted.\n---\n")
    hooks = {"no-rm": {"event": "PreToolUse", "matcher": "Bash", "command": ". ./hooks/no-rm.sh", "timeout": 100}}
    pc.declare(**with_model, packages=["npm:tidy@^1.0.0"], trust={"~/profile": True}, runHooks=True, hooks=hooks)
    pc.run("--yes")
    pc.run("--check")
    key = os.environ.pop("TEAM_KEY")

    llm.script(Reply(tool_calls=[ToolCall("bash", {"command": "rm pi.yaml"})]), Reply(text="Not allowed, Łu."))
    assert "Not allowed, Łu." in pc.call("reconcile", "chat", "Delete it")
    first, second = (json.dumps(request["messages"]) for request in llm.requests)
    assert "Sweeps up." in first and "Only when trusted." in first and "no deleting" in second
    assert llm.authorizations == [f"Bearer {key}"] * 2


def test_pi_reads_a_key_without_bash(pc, llm, with_model, monkeypatch):
    pc.declare(**with_model)
    pc.apply()
    monkeypatch.setenv("PATH", os.pathsep.join(os.path.dirname(shutil.which(name)) for name in ("node", "pi.cmd")))
    for name in ("ProgramFiles", "ProgramFiles(x86)"):
        monkeypatch.setenv(name, str(pc.home))
    pc.call("pi.cmd", "-p", "Hello")
    assert llm.authorizations == ["Bearer " + os.environ["TEAM_KEY"]]


@pytest.mark.timeout(1800)  # npm unpacks some ten thousand files.
def test_a_private_pi_and_a_setup_have_launchers(pc, llm, with_model, monkeypatch):
    monkeypatch.setenv("npm_config_prefer_offline", "true")
    setups = {"poet": {"instructions": {"agents": [{"content": "Answer in verse."}]}}}
    pc.declare(**with_model, pi={"version": "1.11.0", "install": "private"}, setups=setups)
    pc.apply()
    pc.run("--check")
    assert "providers/team" in pc.run("verify", "--json", "--setup", "default")
    monkeypatch.setenv("PATH", os.environ["SYSTEMROOT"] + "\\System32")
    for launcher in ("pi", "pi-poet"):
        launch(pc, f'{launcher} -p "a & b"')
    assert ["Answer in verse." in json.dumps(request) for request in llm.requests] == [False, True]
    assert "a & b" in json.dumps(llm.requests[1])


def test_a_setup_runs_the_users_own_pi(pc, llm, with_model):
    pc.declare(**with_model, setups={"poet": {"instructions": {"agents": [{"content": "Answer in verse."}]}}})
    pc.apply()
    launch(pc, 'pi-poet -p "a ^ & b"')
    assert "Answer in verse." in json.dumps(llm.requests) and "a ^ & b" in json.dumps(llm.requests)


def test_one_turn_in_an_editor(pc, llm):
    llm.write_pi_config(pc.agent_dir)
    llm.script(Reply(text="Hello, Łu."))
    agent, heard = pc.start("reconcile", "acp", stderr=None), []

    def ask(method, **params):
        agent.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
        agent.stdin.flush()
        while "method" in (message := json.loads(agent.stdout.readline())):
            heard.append(message["params"]["update"].get("content"))
        return message["result"]

    ask("initialize", protocolVersion=1)
    session = ask("session/new", cwd=str(pc.folder), mcpServers=[])["sessionId"]
    answer = ask("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Hello"}])
    agent.communicate(timeout=60)
    assert (answer["stopReason"], agent.returncode) == ("end_turn", 0)
    assert {"type": "text", "text": "Hello, Łu."} in heard
    assert "Hello" in pc.run("sessions")


def test_watch_heals(pc, llm):
    pc.skill("review")
    pc.declare(skills=["./skills/*"])
    pc.apply()
    watch, copy = pc.start("reconcile", "watch", "--heal"), pc.agent_dir / "skills/review/SKILL.md"
    try:
        assert watch.stdout.readline()
        copy.unlink()
        pc.wait_for(copy.exists)
    finally:
        end(watch)
    assert "Does review." in pc.prompt_of_pi(llm)


@pytest.mark.short
def test_a_killed_apply_is_undone_by_the_next(pc, llm):
    pc.skill("big")
    pc.skill("later")
    for number in range(400):
        pc.write(f"skills/later/{number}.md", str(number))
    (pc.agent_dir / "skills").mkdir(parents=True)  # A new folder appears whole, so each skill must be one of its own.
    pc.declare(skills=["./skills/*"])
    apply = pc.start("reconcile", "--yes", "--no-health-check")
    pc.wait_for((pc.agent_dir / "skills/big").exists)
    end(apply)
    assert "an interrupted run was undone" in pc.apply()
    pc.run("--check")
    assert "Does big." in pc.prompt_of_pi(llm)


@pytest.mark.short
def test_a_file_that_is_held_open_is_a_clear_error_and_nothing_is_lost(pc):
    pc.write(pc.agent_dir / "settings.json", '{"theme": "dark"}')
    pc.skill("review")
    pc.declare(settings={"quietStartup": True}, skills=["./skills/*"])
    with open(pc.agent_dir / "settings.json"):
        said = " ".join(pc.apply(code=2).split())
    assert "settings.json: another program holds it open" in said
    assert (pc.settings(), os.listdir(pc.agent_dir)) == ({"theme": "dark"}, ["settings.json"])


def test_a_project_record_is_the_same_without_run_bits_and_with_crlf(pc):
    pc.skill("review")
    pc.write("skills/review/run.sh", "#!/bin/sh\n")
    pc.declare(scope="project", skills=["./skills/*"])
    pc.apply("--project")
    record = pc.folder / ".pi/reconciled.json"
    as_from_linux = record.read_bytes().replace(b'"value": "file:', b'"value": "program:')
    record.write_bytes(as_from_linux)
    for path in [*pc.folder.rglob("SKILL.md"), *pc.folder.rglob("run.sh")]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    pc.run("--project", "--check")
    pc.apply("--project")
    assert record.read_bytes() == as_from_linux and b"\\" not in as_from_linux


def test_the_commands_that_only_look(pc, with_model):
    pc.skill("review")
    pc.declare(**with_model, skills=["./skills/*"])
    pc.apply()
    for command in ("validate", "history", "inventory", "lock", "report", "doctor", "uninstall --dry-run"):
        assert os.environ["TEAM_KEY"] not in pc.run(*command.split())
    assert "fromEnv: TEAM_KEY" in pc.run("init", "--print", "providers")


def test_a_profile_in_git(pc):
    pc.skill("review")
    pc.declare(skills=["./skills/*"])
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        pc.call("git", *step)
    pc.skill("review", "Changed.\n")
    assert "skills/review" in pc.run("--dry-run", "--against", "HEAD")
    pc.apply("--repo", str(pc.folder))
    assert (pc.agent_dir / "skills/review/SKILL.md").read_bytes().endswith(b"Do it.\n")


def test_add_and_sync_push_in_a_clone_with_crlf(pc, registry):
    registry.publish("tidy", "1.0.0")
    pc.write("pi.yaml", "apiVersion: 1\r\nsettings:\r\n  theme: dark\r\n")
    pc.write(pc.home / "code/review/SKILL.md", "---\nname: review\ndescription: Reviews.\n---\n")
    remote = (pc.home / "remote.git").as_posix()
    for step in ("init -qb main", "config core.autocrlf true", "add .", "commit -qm First"):
        pc.call("git", *step.split())
    pc.call("git", "clone", "-q", "--bare", ".", remote)
    pc.call("git", "remote", "add", "origin", remote)
    pc.call("git", "push", "-qu", "origin", "main")
    pc.apply()
    pc.run("add", str(pc.home / "code/review"), "npm:tidy@^1.0.0")
    pc.run("lock")
    pc.write(pc.agent_dir / "settings.json", json.dumps(pc.settings() | {"theme": "light"}))
    pc.run("sync", "--push", "--yes")
    profile, lock = (pc.call("git", "show", f"origin/main:{name}") for name in ("pi.yaml", "pi.lock"))
    assert "theme: light" in profile and "review" in profile and "tidy" in lock
    assert not {"\\", "\r", "ë"} & set(profile + lock)


def test_a_delegated_job_runs_in_the_background_but_has_no_sandbox(pc, llm):
    llm.write_pi_config(pc.agent_dir)
    llm.script(Reply(text="All is well."))
    assert "inside WSL" in pc.run("delegate", "rescue", "--allow-bash", "Look", code=2)
    job = json.loads(pc.run("delegate", "rescue", "--no-sandbox", "--background", "--json", "Look"))
    pc.run("delegate", "status", "--wait", job["id"])
    assert "All is well." in pc.run("delegate", "result", job["id"])


@pytest.mark.short
def test_sync_follows_a_name_that_changes_only_in_case_in_a_checkout_with_crlf(pc):
    pc.skill("tool")
    source = pc.write("skills/tool/go.sh", "echo\n")
    pc.declare(skills=["./skills/*"])
    pc.apply()
    source.unlink()
    pc.write("skills/tool/Go.sh", "echo\r\n")
    pc.run("sync")
    assert sorted(os.listdir(pc.agent_dir / "skills/tool")) == ["Go.sh", "SKILL.md"]
    pc.run("--check")


def test_a_link_to_a_file_is_a_copy_whose_edits_are_kept(pc):
    sources = [pc.write(name, "One.\n") for name in ("fix.md", "notes.txt")]
    pc.declare(templates=[{"path": "fix.md", "link": True}], files={"notes.txt": {"source": "notes.txt", "link": True}})
    pc.apply()
    for name in ("prompts/fix.md", "notes.txt"):
        assert not pc.write(pc.agent_dir / name, "Two.\n").is_symlink()
    pc.run("sync")
    assert [source.read_text() for source in sources] == ["Two.\n"] * 2


def test_a_shell_of_linux_is_skipped(pc):
    pc.declare(settings={"shellPath": "/bin/zsh", "theme": "dark"})
    assert "settings/shellPath" in pc.apply()
    assert pc.settings() == {"theme": "dark"}
