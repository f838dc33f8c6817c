"""A profile with two further setups, and ways to look at them."""

PROFILE = """
settings: {theme: dark}
skills: [skills/*]
mcp: {search: {command: cat}}
setups:
  work: {extends: [work.yaml]}
  local: {settings: {quietStartup: true}, ownership: {mcp: omit}}
"""
WORK, LOCAL = "../setups/work", "../setups/local"  # From the main agent directory.


def rewrite(machine, old, new):
    text = (machine.folder / "pi.yaml").read_text()
    assert old in text
    machine.source("pi.yaml", text.replace(old, new))


def themes(machine):
    return [machine.read(f"{folder}/settings.json")["theme"] for folder in (".", WORK, LOCAL)]


def skills(machine, folder):
    return sorted(path.name for path in (machine.agent / folder).glob("skills/*"))
