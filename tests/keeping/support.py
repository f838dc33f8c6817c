"""A setup that uses every form of declaring, and edits as a person makes them."""

import json

from tests.support.machine import skill_text

LINES = "".join(f"line {number}\n" for number in range(30))
PROFILE = """
    prune: true
    import: [pi/keybindings.json, pi/settings.json]
    # The team's gateway.
    providers:
      gateway:
        api: openai-chat  # an alias
        baseUrl: https://llm.example.com/v1
        apiKey: $GATEWAY_KEY
        headers: {X-Team: blue}
        models:
          - small
          - {id: big, reasoning: true, contextWindow: 262144}
    models: {default: gateway/big, thinking: high, enabled: [gateway/big, gateway/small]}
    settings:
      theme: 'dark'
      compaction: {enabled: true, reserveTokens: 49152}
    trust: {"~/work/": true}
    mcp:
      docs: {command: docs-mcp, args: [--stdio], enabled: true, env: {LEVEL: one}}
    packages: [./kit]
    skills: [skills/*]
    templates:
      - prompts/*.md
      - name: recap
        content: |
          Summarise this session.
    instructions:
      agents: [rules/first.md, {content: "Answer briefly."}, rules/last.md]
      block: true
    files:
      ~/.pi/search.json: {merge: {workflow: none, limits: {pages: 1, depth: 2}}}
      notes.md: {source: notes.md}
    ownership: {settings/theme: default}
"""


def declare_everything(machine):
    machine.declare(PROFILE)
    machine.source("pi/keybindings.json", {"app.model.select": "ctrl+l"})
    machine.source("pi/settings.json", {"editorPaddingX": 1, "retry": {"enabled": True, "maxRetries": 3}})
    machine.skill(
        "review", **{"SKILL.md": skill_text("review", LINES), "notes.md": "Notes\n" + LINES, "data/a.txt": "a\n"}
    )
    machine.source("kit/package.json", {"name": "kit"})
    machine.source("prompts/plan.md", LINES)
    machine.source("rules/first.md", LINES.replace("line", "first"))
    machine.source("rules/last.md", LINES.replace("line", "last").replace("\n", "\r\n"))
    machine.source("notes.md", LINES)


def change_json(path, keys, *value):
    """Set the value at `keys`, or without one delete it, and save the whole file as pi does."""
    whole = holder = json.loads(path.read_text())
    for key in keys[:-1]:
        holder = holder[key] if isinstance(key, int) else holder.setdefault(key, {})
    if value:
        holder[keys[-1]] = value[0]
    else:
        holder.pop(keys[-1], None)
    path.write_text(json.dumps(whole, indent=2))


def replace(path, old, new):
    data = path.read_bytes()
    assert old.encode() in data
    path.write_bytes(data.replace(old.encode(), new.encode(), 1))


def keep(machine, *arguments):
    """It must succeed, and leave nothing for a plain apply to do."""
    result = machine.run("keep", "--json", *arguments)
    assert result.code == 0, result.text
    checked = machine.run("--check")
    assert checked.code == 0, checked.text
    return result


def profile(machine, file="pi.yaml"):
    return (machine.folder / file).read_text()


def sync(machine, *arguments):
    result = machine.run("sync", "--json", *arguments)
    assert result.code == 0, result.text
    return result.json
