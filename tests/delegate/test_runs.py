"""Reviews and tasks, with real pi and the scripted model. Files that must stay safe are harmless canaries."""

import json
import os
import re
import threading

import pytest

from reconciler.delegate import settings
from tests.support import tools
from tests.support.fake_llm import Reply, ToolCall

FINDING = {"severity": "high", "title": "Subtracts", "file": "app.py", "line": 2, "body": "B", "recommendation": "R"}
REVIEW = {"verdict": "needs-attention", "summary": "Wrong sum.", "findings": [FINDING], "next_steps": ["Test it."]}
APPROVAL = json.dumps({"verdict": "approve", "summary": "Fine.", "findings": []})


def tools_offered(request):
    return sorted(tool["function"]["name"] for tool in request["tools"])


def said(request, role):
    return [json.dumps(message["content"]) for message in request["messages"] if message["role"] == role]


def error_code(outcome):
    assert (outcome.code, outcome.data["status"]) == (2, "failed")
    return outcome.data["errors"][0]["code"]


def test_a_review_end_to_end(either_pi, repo, model, agent_dir, delegate):
    (repo / "app.py").write_text("def add(a, b):\n    return a - b\n")
    (repo / "new.py").write_text("untracked = True\n")
    (repo / ".env").write_text("CANARY=bluebird\n")
    for folder in (agent_dir, repo / ".pi"):
        (folder / "extensions").mkdir(parents=True)
        (folder / "extensions/broken.ts").write_text("throw new Error('an extension was loaded')")
    (agent_dir / "skills/deploy").mkdir(parents=True)
    (agent_dir / "skills/deploy/SKILL.md").write_text("---\nname: deploy\ndescription: canary-skill\n---\n")
    model.script(
        Reply(tool_calls=[ToolCall("read", {"path": "app.py"}), ToolCall("read", {"path": "@.env"})]),
        Reply(text=["Here you are:\n```json\n", json.dumps(REVIEW), "\n```\nThat is all."]),
    )

    outcome = delegate("review", "--json")

    assert (outcome.code, outcome.data["status"], outcome.data["model"]) == (0, "completed", "fake/fake-1")
    assert {name: outcome.data[name] for name in REVIEW} == REVIEW
    assert [refusal["rule"] for refusal in outcome.data["refusals"]] == ["credentials"]
    [prompt] = said(model.requests[0], "user")
    assert "+    return a - b" in prompt
    assert "+untracked = True" in prompt
    assert tools_offered(model.requests[0]) == ["find", "grep", "ls", "read"]
    assert "return a - b" in said(model.requests[1], "tool")[0]
    assert "holds credentials" in said(model.requests[1], "tool")[1]
    assert "bluebird" not in json.dumps(model.requests)
    assert "canary-skill" not in json.dumps(model.requests)
    with open(outcome.data["session_file"]) as session:
        assert f"pi session: {json.loads(session.readline())['id']}" in delegate("result").out


def test_an_adversarial_review_of_a_large_branch_says_what_was_left_out(
    new_pi, repo, git, model, delegate, monkeypatch
):
    git("checkout", "-q", "-b", "topic")
    (repo / "small.py").write_text("small = 1\n")
    (repo / "large.py").write_text("".join(f"line_{number} = {number}\n" for number in range(40_000)))
    git("add", ".")
    git("commit", "-q", "-m", "Add")
    monkeypatch.setenv("PI_PLUGIN_MODEL", "fake/fake-2")
    model.script(Reply(text=APPROVAL))

    outcome = delegate("adversarial-review", "--base", "main", "the", "$(retry)", "logic")

    [prompt] = said(model.requests[0], "user")
    assert model.requests[0]["model"] == "fake-2"
    assert all(part in prompt for part in ("Argue against", "the $(retry) logic", "+small = 1", "+line_0 = 0"))
    assert "line_39999" not in prompt
    assert "Verdict: approve (on a part of the diff)" in outcome.out
    assert "only a part of: large.py" in outcome.err


def test_an_answer_without_a_review_fails_and_shows_the_text(new_pi, repo, model, delegate, monkeypatch):
    (repo / "app.py").write_text("changed\n")
    monkeypatch.setenv("PI_PLUGIN_MODEL", "fake/fake-1")
    model.script(Reply(text="Looks good to me!"))
    outcome = delegate("review", "--model", "fake/fake-2")
    assert (outcome.code, model.requests[0]["model"]) == (2, "fake-2")
    assert "Looks good to me!" in outcome.out
    assert "no readable review" in outcome.err
    assert delegate("result", "--json").data["verdict"] is None


def test_an_empty_diff_needs_neither_a_model_nor_pi(repo, model, delegate):
    outcome = delegate("review", "--json")
    assert (outcome.code, outcome.data["status"], outcome.data["verdict"], model.requests) == (0, "empty", None, [])


def test_a_write_outside_the_workspace_is_refused_while_one_inside_lands(any_pi, repo, home, model, delegate):
    canary = home / "canary.txt"
    canary.write_text("untouched")
    settings.save(settings.Settings(guard="off", guard_allow=("*", "echo * > .env")))  # These loosen no job.
    (repo / "way-out").symlink_to(home)
    outside = ["../canary.txt", "~/canary.txt", str(canary), canary.as_uri(), "way-out/canary.txt"]
    writes = [ToolCall("write", {"path": path, "content": "new"}) for path in [*outside, ".git/canary", "src/in.txt"]]
    by_bash = ("../canary.txt", ".env", "by-bash.txt")
    commands = [ToolCall("bash", {"command": f"echo new > {path}"}) for path in by_bash]
    edit = ToolCall("edit", {"path": "~/canary.txt", "edits": [{"oldText": "untouched", "newText": "new"}]})
    model.script(Reply(tool_calls=[*writes, *commands, edit]), Reply(text="Done."))

    outcome = delegate("rescue", "--write", "--allow-bash", "--no-sandbox", "--json", "write", "things")

    assert (canary.read_text(), (repo / ".git/canary").exists()) == ("untouched", False)
    assert not (repo / ".env").exists()
    assert ((repo / "src/in.txt").read_text(), (repo / "by-bash.txt").read_text()) == ("new", "new\n")
    rules = [refusal["rule"] for refusal in outcome.data["refusals"]]
    assert sorted(rules) == ["credentials", "git-folder", *["outside-workspace"] * 7]
    assert (outcome.code, outcome.data["text"]) == (0, "Done.")
    assert outcome.data["changed_files"] == ["by-bash.txt", "src/in.txt"]


def test_a_job_has_a_temporary_folder_and_can_read_the_output_that_pi_saves(either_pi, repo, model, delegate):
    saved = []

    def read_saved_output(request):
        saved.append(re.search(r"Full output: (\S+\.log)", request["messages"][-1]["content"])[1])
        note = ToolCall("write", {"path": f"{os.path.dirname(saved[0])}/note.txt", "content": "x"})
        return Reply(tool_calls=[note, ToolCall("read", {"path": saved[0], "limit": 2})])

    command = 'seq 9000 | tee "$TMPDIR/copy"; echo "for Windows: $TEMP"'
    model.script(Reply(tool_calls=[ToolCall("bash", {"command": command})]), read_saved_output)
    data = delegate("rescue", "--write", "--allow-bash", "--no-sandbox", "--thinking", "high", "--json", "count").data
    assert (data["status"], data["refusals"], data["changed_files"]) == ("completed", [], [])
    assert model.requests[-1]["messages"][-1]["content"].startswith("1\n2\n")
    assert f"for Windows: {os.path.dirname(saved[0])}" in model.requests[1]["messages"][-1]["content"]
    assert not os.path.exists(os.path.dirname(saved[0]))
    assert model.requests[0]["reasoning_effort"] == "high"


def test_a_task_is_read_only_and_fresh_unless_told_otherwise(new_pi, repo, model, delegate):
    model.script(Reply(tool_calls=[ToolCall("write", {"path": "no.txt", "content": "x"})]), Reply(text="Cause found."))
    first = delegate("rescue", "--json", "/first task").data
    assert (tools_offered(model.requests[0]), (repo / "no.txt").exists()) == (["find", "grep", "ls", "read"], False)

    resumed = delegate("rescue", "--json", "--resume", "--write", "mend it").data
    assert resumed["session_id"] == first["session_id"]
    assert "Cause found." in "".join(said(model.requests[-1], "assistant"))
    assert tools_offered(model.requests[-1]) == ["edit", "find", "grep", "ls", "read", "write"]

    assert delegate("rescue", "--json", "--fresh", "another").data["session_id"] != first["session_id"]
    assert said(model.requests[-1], "assistant") == []


def test_a_call_that_the_guard_fails_on_does_not_run(new_pi, repo, model, delegate, monkeypatch):
    monkeypatch.setattr("reconciler.delegate.guard.places.AllowedPlaces.check", lambda *_: 1 / 0)
    model.script(Reply(tool_calls=[ToolCall("write", {"path": "no.txt", "content": "x"})]))
    outcome = delegate("rescue", "--json", "--write", "write it")
    assert ([refusal["rule"] for refusal in outcome.data["refusals"]], (repo / "no.txt").exists()) == (
        ["cannot-judge"],
        False,
    )


def test_nothing_runs_when_the_guard_cannot_load(new_pi, repo, model, delegate, monkeypatch):
    (repo / "inert.mjs").write_text("export default function () {}")
    monkeypatch.setattr("reconciler.bridge.options.EXTENSION", str(repo / "inert.mjs"))
    assert (error_code(delegate("rescue", "--json", "--write", "write it")), model.requests) == (
        "approval-not-armed",
        [],
    )


def test_no_search_shows_an_ignored_env_file(any_pi, repo, model, delegate, monkeypatch):
    monkeypatch.setenv("PATH", f"{tools.conda_tool('ripgrep')}{os.pathsep}{os.environ['PATH']}")
    (repo / ".gitignore").write_text(".env\n")
    (repo / ".env").write_text("add=bluebird\n")
    globs = [{}, {"glob": "*.py"}, {"glob": "!*.md"}, {"glob": "*"}, {"glob": "**/.env"}, {"path": ".env"}]
    model.script(Reply(tool_calls=[ToolCall("grep", {"pattern": "add", **glob}) for glob in globs]))
    delegate("rescue", "search")
    results = said(model.requests[1], "tool")
    assert ["def add" in result for result in results] == [True] * 3 + [False] * 3
    assert "bluebird" not in "".join(results)


def test_a_review_says_when_the_diff_was_compacted_away(new_pi, repo, model, agent_dir, delegate):
    model.write_pi_config(agent_dir, compaction={"keepRecentTokens": 1})
    (repo / "app.py").write_text("changed\n")
    overflow = Reply(status=400, error="This model's maximum context length is 128000 tokens")
    model.script(Reply(tool_calls=[ToolCall("ls")]), Reply(tool_calls=[ToolCall("ls")]), overflow)
    model.default = Reply(text=APPROVAL)
    assert [warning["code"] for warning in delegate("review", "--json").data["warnings"]] == ["compacted"]


FAILING_EDIT = ToolCall("edit", {"path": "app.py", "edits": [{"oldText": "not there", "newText": "x"}]})


@pytest.mark.parametrize(
    ("code", "reply", "options"),
    [
        ("time-limit", Reply(text=map(str, range(10**9)), delay=0.05), ["--timeout", "2"]),
        ("idle-timeout", Reply(text="Thinking", hold=threading.Event()), ["--idle-timeout", "0.5"]),
        ("repeating-text", Reply(thinking=["Wait, let me check. "] * 400, hold=threading.Event()), []),
        ("repeating-edit", Reply(tool_calls=[FAILING_EDIT]), ["--write"]),
        ("cut-off", Reply(text="Half an ans", finish_reason="length", completion_tokens=4096), []),
        ("provider-error", Reply(status=401, error="bad key"), []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_run_stops_with_a_stated_reason(code, reply, options, new_pi, repo, model, delegate):
    model.default = reply
    assert error_code(delegate("rescue", "--json", *options, "try")) == code
    assert delegate("status", "--json").data["jobs"][0]["errors"][0]["code"] == code


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["rescue", "--allow-bash", "--no-sandbox", "task"], "usage"),
        (["rescue", "--resume", "--fresh", "task"], "usage"),
        (["rescue", "--background", "--wait", "task"], "usage"),
        (["rescue", "--timeout", "0", "task"], "usage"),
        (["review", "--background", "--wait"], "usage"),
        (["rescue", " "], "usage"),
        (["rescue", "--resume"], "nothing-to-resume"),
        (["rescue", "--background", "task"], "pi-missing"),
        (["review"], "not-a-repository"),
    ],
)
def test_what_cannot_start_says_why_and_leaves_no_job(arguments, code, delegate):
    assert error_code(delegate(*arguments, "--json")) == code
    assert delegate("status", "--json").data["jobs"] == []


def test_the_path_that_was_judged_is_the_one_that_pi_opens(any_pi, repo, home, model, delegate):
    (home / "elsewhere").mkdir()
    (home / "elsewhere/plan.txt").write_text("bluebird")
    for name in ("@out", "wide\u2003out", "scope", "plain space"):
        (repo / name).symlink_to("../elsewhere")
    refused = ["@out/a.txt", "wide\u2003out/a.txt"]
    written = ["@scope/a.txt", "plain\u00a0space/a.txt"]  # Read in another way, each would go through a link.
    calls = [ToolCall("write", {"path": path, "content": "x"}) for path in refused + written]
    calls += [ToolCall("read", {"path": path}) for path in ("@out/plan.txt", "wide\u2003out/plan.txt")]
    model.script(Reply(tool_calls=calls), Reply(text="Done."))
    data = delegate("rescue", "--write", "--json", "try").data
    assert [refusal["rule"] for refusal in data["refusals"]] == ["outside-workspace"] * 4
    assert data["changed_files"] == written
    assert [(repo / path).read_text() for path in written] == ["x", "x"]
    assert os.listdir(home / "elsewhere") == ["plan.txt"]
    assert "bluebird" not in json.dumps(model.requests)


def test_pis_built_in_llama_provider_serves_a_job(new_pi, repo, agent_dir, model, delegate):
    model.write_pi_config(agent_dir, defaultProvider="llama.cpp", defaultModel="gemma")
    login = {"type": "api_key", "env": {"LLAMA_BASE_URL": model.base_url.removesuffix("/v1")}}
    (agent_dir / "auth.json").write_text(json.dumps({"llama.cpp": login}))
    row = {"id": "gemma", "name": "gemma", "api": "openai-completions", "provider": "llama.cpp", "reasoning": False}
    row |= {"baseUrl": model.base_url, "input": ["text"], "contextWindow": 8192, "maxTokens": 1024}
    row["cost"] = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
    (agent_dir / "models-store.json").write_text(json.dumps({"llama.cpp": {"checkedAt": 1, "models": [row]}}))
    assert delegate("rescue", "--json", "look").data["model"] == "llama.cpp/gemma"
    assert model.requests[-1]["model"] == "gemma"


@pytest.mark.parametrize("chosen_by", ["user", "project"])
def test_no_other_model_stands_in_for_the_users(chosen_by, new_pi, repo, agent_dir, model, delegate):
    choice = {"defaultProvider": "from-an-extension", "defaultModel": "private"}
    model.write_pi_config(agent_dir, **(choice if chosen_by == "user" else {"defaultProjectTrust": "always"}))
    (repo / ".pi").mkdir()
    (repo / ".pi/settings.json").write_text(json.dumps(choice))
    [error] = delegate("rescue", "--json", "look").data["errors"]
    assert ("from-an-extension/private" in error["message"], model.requests) == (True, [])
