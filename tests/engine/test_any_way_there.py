"""Without edits by the user, a machine depends on the last profile alone, whichever came before it."""

import json
import shutil

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.effort import cases
from tests.support.machine import skill_text, snapshot


@st.composite
def some_of(draw, required=None, **fields):
    """Most fields are there, so that one profile is much like the next."""
    present = {name: values for name, values in fields.items() if draw(st.integers(0, 4)) < 4}
    return (required or {}) | draw(st.fixed_dictionaries(present))


def either(*values):
    return st.sampled_from(values)


def subset(*values):
    return st.lists(either(*values), unique=True, min_size=1)


TEXT_MAP = some_of(A=either("1", "2"), B=st.just("1"))
COST = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 1)
ROW = some_of(reasoning=st.booleans(), cost=st.just(COST), headers=TEXT_MAP)
PROVIDER = some_of(
    {"api": "openai-chat", "baseUrl": "http://localhost/v1"},
    apiKey=either("none", {"fromEnv": "KEY"}),
    headers=TEXT_MAP,
    compat=some_of(supportsStore=st.booleans()),
    models=some_of(a=ROW, b=ROW).map(lambda rows: [{"id": name} | row for name, row in rows.items()]),
    modelOverrides=some_of(a=some_of(maxTokens=either(1, 2))),
)
SERVER = st.one_of(
    some_of({"command": "x"}, args=either([], ["a"]), env=TEXT_MAP),
    some_of({"url": "http://localhost"}, headers=TEXT_MAP),
)
FILTERED = some_of({"source": "./kit"}, skills=st.just([]), themes=st.just([]))
PROFILE = some_of(
    providers=some_of(new=PROVIDER, mine=PROVIDER),
    models=some_of(default=either("new/a", "mine/b"), enabled=subset("new/*", "mine/b"), thinking=st.just("low")),
    settings=some_of(theme=either("dark", "light"), own=either(1, {"a": 1}, {"b": 1}), skills=subset("~/a", "~/b")),
    mcp=some_of(docs=SERVER),
    packages=st.lists(st.one_of(st.just("./kit"), FILTERED), max_size=1),
    skills=either(["one/a"], ["two/a"], [{"path": "one/a", "link": True}]),
    instructions=st.fixed_dictionaries({"appendSystem": st.just([{"content": "Hi."}]), "block": st.booleans()}),
    files=some_of(**{"tool.json": either({"merge": {"a": 1}}, {"merge": {"b": {"c": 1}}}, {"content": "[]"})}),
)
MINE = {"api": "openai-completions", "baseUrl": "http://localhost/v1", "models": [{"id": "b", "reasoning": True}]}


def unordered(value):
    if isinstance(value, list):
        return sorted(map(unordered, value), key=lambda item: json.dumps(item, sort_keys=True))
    return {key: unordered(item) for key, item in value.items()} if isinstance(value, dict) else value


def after(machine, profiles, has_own):
    for folder in (machine.agent, machine.state):
        shutil.rmtree(folder, ignore_errors=True)
    machine.put("settings.json", {"theme": "light", "own": {"a": 2}} if has_own else {})
    if has_own:
        machine.put("models.json", {"providers": {"mine": MINE}})
    for profile in profiles:
        machine.declare(**profile)
        machine.apply()
    found = {name: content for name, (_, content) in snapshot(machine.agent).items()}
    return found | {name: unordered(json.loads(data)) for name, data in found.items() if name.endswith(".json")}


@settings(max_examples=cases(40))
@given(profiles=st.lists(PROFILE, min_size=2, max_size=3), has_own=st.booleans())
def test_the_way_to_a_profile_leaves_no_trace(machine, monkeypatch, profiles, has_own):
    monkeypatch.setenv("KEY", "some-key")
    machine.source("kit/index.js", "")
    for folder, name in (("one", "notes.md"), ("two", "deep/notes.md")):
        machine.source(f"{folder}/a/SKILL.md", skill_text("a", folder))
        machine.source(f"{folder}/a/{name}", "Notes.")
    assert after(machine, profiles, has_own) == after(machine, profiles[-1:], has_own)
