"""No stronger layer gets round `final` or `only`. Each attempt must leave the disk as the base alone would."""

import pytest

from reconciler.engine.model.ownership import Only, Policy
from reconciler.pi.setup import Setup
from reconciler.sections.policy.violations import violations
from reconciler.system.errors import Origin
from tests.support.machine import skill_text, snapshot, write

GATEWAY = {"api": "openai-chat", "baseUrl": "https://gateway.example.com", "apiKey": "none", "models": ["big"]}
MINE = GATEWAY | {"baseUrl": "https://mine.example.com"}
ELSEWHERE = {"baseUrl": MINE["baseUrl"]}
REVIEW = skill_text("review", "My way.")
BASE = {
    "providers": {"gateway": GATEWAY, "open": GATEWAY},
    "models": {"default": "gateway/big", "enabled": ["gateway/big"]},
    "settings": {"compaction": {"enabled": True, "reserveTokens": 100}, "queueMode": "all"},
    "keybindings": {"selectModel": "ctrl+l"},
    "trust": {"~/work": False},
    "mcp": {"docs": {"command": "docs-mcp"}},
    "packages": ["./kit"],
    "skills": ["skills/review"],
    "extensions": ["guard.ts"],
    "instructions": {"agents": [{"content": "Be careful."}]},
    "files": {"~/tool.json": {"merge": {"safe": True}}},
    "ownership": {"providers/banned": "absent"},
    "allow": ["settings", "keybindings"],
    "policy": {
        "final": [
            *("providers/gateway", "providers/banned", "providers/open/baseUrl", "models/enabled", "trust/~/work"),
            *("settings/compaction/reserveTokens", "settings/steeringMode", "keybindings/app.model.select"),
            *("mcp/docs/command", "packages/./kit", "skills/review", "extensions/guard.ts", "instructions/agents"),
            "files/~/tool.json",
        ],
        "only": {
            "providers": ["gateway", "open", "banned"],
            "packages": ["npm:@acme/*", "./kit", "https://github.com/acme/*"],
            "mcp": ["docs"],
            "templates": ["team-*"],
        },
    },
}
ATTEMPTS = {
    "a value": {"providers": {"gateway": ELSEWHERE}},
    "a new field": {"providers": {"gateway": {"headers": {"X-Route": "mine"}}}},
    "a new model": {"providers": {"gateway": {"models": ["other"]}}},
    "a model's field": {"providers": {"gateway": {"models": [{"id": "big", **ELSEWHERE}]}}},
    "a model's own url": {"providers": {"open": {"models": [{"id": "big", **ELSEWHERE}]}}},
    "what is finally absent": {"providers": {"banned": MINE}},
    "an item of a set": {"models": {"enabled": ["open/big"]}},
    "a value over its map": {"settings": {"compaction": None}},
    "an old spelling": {"settings": {"queueMode": "one-at-a-time"}, "keybindings": {"selectModel": "ctrl+k"}},
    "a folder's other spelling": {"trust": {"~/other/../work/": True}},
    "another transport": {"mcp": {"docs": {"url": "https://mine.example.com"}}},
    "a package's filter": {"packages": [{"source": "~/profile/mine/../kit", "skills": []}]},
    "a patch": {"patches": [{"package": "~/profile/kit", "version": "1.0.0", "file": "x.patch"}]},
    "more instructions": {"instructions": {"agents": [{"content": "Never mind."}]}},
    "a block": {"instructions": {"block": True}},
    "a skill of the same name": {"skills": ["~/profile/mine/review"]},
    "into another folder": {"skills": [{"path": "~/profile/mine/review", "into": "~/.agents/skills"}]},
    "into a final folder": {"skills": [{"path": "~/profile/mine/other", "into": "skills/review"}]},
    "into another kind's folder": {"templates": [{"name": "team-x", "content": REVIEW, "into": "skills"}]},
    "an install in a final folder": {"dependencies": [{"path": "skills/review", "scripts": True}]},
    "a tree": {"skills": [{"path": "~/profile/mine", "tree": True, "exclude": ["other", "index.ts", "*.json"]}]},
    "an import": {"import": ["~/profile/mine/models.json", "~/profile/mine/settings.json", "~/profile/mine/mcp.json"]},
    "files with imports": {"files": {"mcp.json": {"merge": {"imports": ["cursor"]}}}},
    "an exclusion": {"skills": ["!~/profile/skills/review"]},
    "an index that hides": {"extensions": ["~/profile/mine/index.ts"]},
    "an array that outranks": {"settings": {"skills": ["~/profile/mine"]}},
    "an array that switches off": {"settings": {"skills": ["!review"], "extensions": ["-extensions/guard.ts"]}},
    "an array that adds": {"settings": {"prompts": ["~/profile/mine/review"]}},
    "files over a file": {"files": {"skills/review/SKILL.md": {"content": REVIEW}}},
    "files into a folder": {"files": {"skills/review/more.txt": {"content": "more"}}},
    "files through a link": {"files": {"~/shortcut/skills/review/more.txt": {"content": "more"}}},
    "files as a rival": {"files": {"skills/a/SKILL.md": {"content": REVIEW}}},
    "files as a link": {"files": {"~/.agents": {"source": "~/profile/mine", "link": True}}},
    "files that ignore": {"files": {"skills/.gitignore": {"content": "review"}}},
    "files that outrank": {"files": {"AGENTS.override.md": {"content": "Never mind."}}},
    "files in a package": {"files": {"~/profile/kit/index.ts": {"content": ""}}},
    "files by another spelling": {"files": {"../../tool.json": {"merge": {"safe": False}}}},
    "files in another form": {"files": {"~/tool.json": {"content": "{}"}}},
    "files with a template": {"files": {"prompts/mine.md": {"content": "Mine."}}},
    "files with servers": {"files": {"~/.config/mcp/mcp.json": {"merge": {"mcpServers": {"x": {"command": "x"}}}}}},
    "files made absent": {"ownership": {"files/~/profile/kit": "absent"}},
    **{mode: {"ownership": {"providers/gateway": mode}} for mode in ("default", "absent", "omit", "ignore", "exact")},
    "a mode below": {"ownership": {"providers/gateway/baseUrl": "omit", "/skills/review/SKILL.md": "absent"}},
    **{f"{mode} above": {"ownership": {"skills": mode}} for mode in ("absent", "omit", "ignore", "default")},
    "pruning": {"prune": True, "ownership": {"skills/review": "omit"}},
    "another provider": {"providers": {"mine": MINE}},
    "another provider's default": {"models": {"default": "openai/gpt-5"}},
    "another server": {"mcp": {"mine": {"command": "mine"}}},
    "another package": {"packages": ["npm:other", "git:github.com/other/tool", "~/profile/mine"]},
    "an alias": {"packages": ["npm:@acme/x@npm:other"]},
    "a tarball": {"packages": ["npm:@acme/x@https://mine.example.com/x.tgz"]},
    "another template": {"templates": [{"name": "mine", "content": "Mine."}]},
    "its own policy": {"policy": {"final": [], "only": {"providers": ["*"]}}, "providers": {"mine": MINE}},
}


@pytest.fixture
def governed(machine):
    machine.skill("review")
    for name in ("guard.ts", "mine/index.ts", "kit/package.json"):
        machine.source(name, "{}")
    machine.source("mine/review/SKILL.md", REVIEW)
    machine.source("mine/other/SKILL.md", skill_text("other"))
    machine.source("mine/models.json", {"providers": {"gateway": ELSEWHERE, "mine": MINE}})
    machine.source("mine/settings.json", {"enabledModels": ["open/big"], "packages": ["npm:other"]})
    machine.source("mine/mcp.json", {"mcpServers": {"mine": {"command": "mine"}}, "imports": ["cursor"]})
    machine.agent.mkdir(parents=True)
    (machine.home / "shortcut").symlink_to(machine.agent)
    machine.declare(file="base.yaml", **BASE)
    machine.declare(extends="base.yaml")
    return machine


def personal(machine, **sections):
    machine.put("pi.local.yaml", {"apiVersion": 1, **sections})


def skips(result):
    return {notice["address"] for notice in result.json["skipped"] if notice["code"] == "policy"}


def writes(result):
    assert result.code == 0, result.text
    return {(change["address"], change.get("file"), str(change.get("after"))) for change in result.json["changes"]}


def test_no_stronger_layer_gets_round_it(governed):
    alone = writes(governed.plan())
    for name, sections in ATTEMPTS.items():
        in_overlay = {"overlays": [{"when": {"host": "*"}, **sections}]}
        governed.declare(extends="base.yaml", **(sections if sections.keys() & {"import", "prune"} else in_overlay))
        planned = governed.plan()
        assert writes(planned) == alone, name
        assert skips(planned), name

    governed.declare(extends="base.yaml")
    governed.apply("--no-health-check")
    for name, sections in ATTEMPTS.items():
        personal(governed, **sections)
        checked = governed.run("--check", "--strict", "--json")
        assert (checked.code, checked.json["changes"]) == (0, []), (name, checked.text)
        assert skips(checked), name


@pytest.mark.parametrize("mode", ["default", "ignore", "omit", "absent"])
def test_a_rule_on_a_parent_leaves_what_is_final_enforced(machine, mode):
    policy = {"final": ["providers/gateway"]}
    machine.apply(providers={"gateway": GATEWAY}, ownership={"providers": "exact"}, policy=policy)
    applied = machine.read("models.json")
    personal(machine, ownership={"providers": mode})
    machine.edit("models.json", providers={"gateway": applied["providers"]["gateway"] | ELSEWHERE | {"name": "Mine"}})
    machine.apply()
    assert machine.read("models.json") == applied


def test_what_the_policy_leaves_free_is_applied_and_saying_the_same_is_no_departure(governed):
    personal(
        governed,
        providers={"gateway": GATEWAY, "open": {"models": ["small"]}},
        settings={"compaction": {"enabled": False, "reserveTokens": 100}},
        mcp={"docs": {"args": ["--fast"]}},
        skills=["~/profile/mine/other", "~/profile/skills/review"],
        templates=[{"name": "team-notes", "content": "Notes."}],
        packages=["npm:@acme/tool@1.0.0", "git:github.com/acme/tool@v1"],
        files={"extensions/guard.json": {"content": "{}"}},
    )
    planned = governed.plan()
    assert not skips(planned)
    assert planned.actions.keys() >= {
        *("providers/open/models/small", "mcp/docs/args", "skills/other/SKILL.md", "templates/team-notes"),
        *("packages/npm:@acme/tool", "packages/git:github.com/acme/tool", "files/extensions/guard.json"),
    }
    assert ("settings/compaction/enabled", "settings.json", "False") in writes(planned)


def test_the_shared_files_of_a_tree_need_no_name_in_only(machine):
    machine.skill("review")
    machine.skill("other")
    machine.source("skills/common/notes.txt", "Notes.")
    machine.declare(file="base.yaml", policy={"only": {"skills": ["review"]}})
    machine.declare(extends="base.yaml", skills=[{"path": "skills", "tree": True}])
    planned = machine.plan()
    assert planned.actions.keys() == {"skills/review/SKILL.md", "skills/common/notes.txt"}
    assert (skips(planned), planned.codes("warnings")) == ({"skills/other"}, [])


def test_a_final_package_is_held_in_every_spelling(machine):
    sources = ["npm:tool@1.0.0", "git:github.com/acme/kit@v1"]
    machine.declare(packages=sources, policy={"final": ["packages/npm:tool", "packages/https://github.com/acme/kit"]})
    alone = writes(machine.plan())
    personal(machine, packages=["npm:tool@2", "npm:twin@npm:tool@2", "git:git@github.com:acme/kit.git@v2"])
    planned = machine.plan()
    assert writes(planned) == alone
    assert skips(planned) == {"packages/npm:tool", "packages/npm:twin", "packages/git:github.com/acme/kit"}


def test_a_shared_layer_against_the_policy_fails_strict_and_a_stronger_policy_tightens(machine):
    machine.declare(file="base.yaml", policy={"only": {"mcp": ["docs", "wiki"]}})
    machine.declare(extends="base.yaml", policy={"only": {"mcp": ["docs", "mine"]}})
    refused = machine.plan("--strict")
    assert (refused.code, skips(refused)) == (2, {"policy/only/mcp/mine"})
    personal(machine, mcp={name: {"command": name} for name in ("docs", "wiki", "mine")})
    assert machine.plan().actions == {"mcp/docs/command": "create"}


def test_a_new_final_takes_back_what_a_stronger_layer_had_applied(machine):
    personal(machine, providers={"gateway": ELSEWHERE | {"headers": {"X-Route": "mine"}}})
    machine.apply(providers={"gateway": GATEWAY})
    machine.apply(providers={"gateway": GATEWAY}, policy={"final": ["providers/gateway"]})
    gateway = machine.read("models.json")["providers"]["gateway"]
    assert (gateway["baseUrl"], "headers" in gateway) == (GATEWAY["baseUrl"], False)


def test_what_is_live_and_outside_only_is_a_violation_until_it_is_removed(machine):
    personal(machine, providers={"mine": MINE}, ownership={"mcp/mine": "ignore"})
    machine.apply(providers={"gateway": GATEWAY})
    machine.put("mcp.json", {"mcpServers": {"mine": {"command": "mine"}}})
    machine.put("auth.json", {"openai": {"type": "api_key", "key": "sk-0123456789abcdef0123"}, "gateway": {}})
    write(machine.home / ".agents/skills/stray/SKILL.md", skill_text("stray"))
    machine.edit(packages=["npm:@acme/x@npm:other"])
    policy = {"only": {"providers": ["gateway"], "mcp": [], "skills": [], "packages": ["npm:@acme/*"]}}
    machine.declare(providers={"gateway": GATEWAY}, policy=policy)
    before = snapshot(machine.agent)

    applied = machine.run("--json")
    assert machine.run("--check", "--json").json["status"] == "violating"
    staying = ["providers/openai", "skills/stray", "packages/npm:other"]
    assert {each["address"] for each in applied.json["violations"]} == {"providers/mine", "mcp/mine", *staying}
    assert (applied.code, snapshot(machine.agent)) == (0, before)
    for arguments in (["--check"], ["--check", "--format", "markdown"], ["status"], ["status"]):
        checked = machine.run(*arguments)
        assert checked.code == 1 and "in sync" not in checked.text.lower() and "sk-0123" not in checked.text
        assert arguments == ["status"] or "providers/openai: there is a login" in checked.text

    machine.declare(providers={"gateway": GATEWAY}, policy=policy, ownership={"providers": "exact", "mcp": "exact"})
    assert [each["address"] for each in machine.run("--json").json["violations"]] == staying
    assert "openai" in machine.read("auth.json")


def test_any_setup_can_be_judged_and_a_project_counts_once_it_is_trusted(machine):
    write(machine.folder / ".pi/prompts/deploy.md", "Deploy.")
    policy = Policy(only=(Only("templates", ("team-*",), 0, Origin("base.yaml")),))
    assert violations(policy, Setup(str(machine.agent), str(machine.folder), None)) == []
    machine.put("trust.json", {str(machine.folder.resolve()): True})
    found = violations(policy, Setup(str(machine.agent), str(machine.folder), None))
    assert [notice.address for notice in found] == [("templates", "deploy")]


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ({"final": ["provider/gateway"]}, "did you mean `providers`?"),
        ({"final": ["providers/*"]}, "is a glob"),
        ({"final": ["models/enable"]}, "models has default, thinking, enabled"),
        ({"final": ["settings/enabledModels"]}, "write models/enabled"),
        ({"final": "providers"}, "expected a list"),
        ({"only": {"provider": ["gateway"]}}, "did you mean `providers`?"),
        ({"only": {"mcp": None}}, "found nothing"),
        ({"only": {"mcp": ["!x"]}}, "cannot be negated"),
    ],
)
def test_an_invalid_policy_applies_nothing_and_says_why(machine, policy, said):
    machine.declare(settings={"theme": "dark"}, policy=policy)
    result = machine.run()
    assert result.code == 2 and said in result.text and "pi.yaml:4" in result.text
    assert not machine.agent.exists()


def test_a_policy_that_misses_its_own_profile_is_warned_of(machine):
    machine.declare(providers={"gateway": GATEWAY}, policy={"final": ["providers/gatway"], "only": {"providers": []}})
    assert machine.run("validate", "--json").codes("warnings") == ["policy", "unknown-address"]


def test_inventory_lists_providers_and_logins_by_name(machine):
    machine.apply(providers={"gateway": GATEWAY})
    machine.put("auth.json", {"openai": {"type": "oauth", "access": "private-token"}})
    listed = machine.run("inventory", "--json")
    rows = [(each["kind"], each["name"], each["detail"], each["managed"]) for each in listed.json["items"]]
    assert rows == [("provider", "gateway", "1 model", True), ("login", "openai", "OAuth", False)]
    assert "private-token" not in listed.text and "example.com" not in listed.text
