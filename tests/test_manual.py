"""The manual's commands are run, and its profiles, options and links are checked."""

import json
import os
import re
import shutil
import subprocess
import sys

import click
import jsonschema_rs
import pytest
import yaml

from reconciler.cli.main import root
from tests.support import picture, tools
from tests.support.machine import commit_all, git, skill_text, snapshot, write

PAGES = [tools.ROOT / "README.md", *sorted((tools.ROOT / "docs").glob("*.md"))]
# A YAML example that starts with one of these keys is a GitHub workflow or a pre-commit config, and not a profile.
OTHER_TOOLS_KEYS = {"permissions", "with", "repos"}


def blocks(page, language):
    return re.findall(rf"^```({language})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def follow(page, folder):
    """Type each `$` line, and save each YAML block that starts with its file's name. What is shown must be printed."""
    for language, text in blocks(page, "yaml|console"):
        if language == "yaml":
            write(folder / text.split("\n")[0].removeprefix("# "), text)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            finished = subprocess.run(["bash", "-c", f"{command} && pwd"], cwd=folder, capture_output=True, text=True)
            assert finished.returncode == 0, f"{command}\n{finished.stdout}{finished.stderr}"
            *printed, last = finished.stdout.splitlines()
            remaining, folder = iter(printed), type(folder)(last)
            assert all(line in remaining for line in shown.splitlines()), f"{command}\n{finished.stdout}"


def code_in(page):
    """Each line of the page's shell examples, and each piece of code in its prose."""
    examples = [line for _, text in blocks(page, "sh|console|dockerfile") for line in text.splitlines()]
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    return examples + [code for _, code in re.findall(r"(`+)(.+?)\1", prose, re.DOTALL)]


def subcommands(command):
    if not isinstance(command, click.Group):
        return {}
    context = click.Context(command)
    found = {name: command.get_command(context, name) for name in command.list_commands(context)}
    return {name: each for name, each in found.items() if not each.hidden}


def options_of(command):
    return {name for each in command.params for name in each.opts + each.secondary_opts if name.startswith("-")}


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))


def test_the_readmes_picture_shows_real_output(tmp_path):
    """`make picture` draws it again."""
    shown = picture.text_in(picture.PICTURE.read_text())
    assert "Plan:" in shown
    assert shown == picture.text_in(picture.draw(tmp_path))


@pytest.mark.parametrize("has_setup", [True, False])
def test_getting_started(machine, has_setup):
    if has_setup:
        machine.edit(theme="light", lastChangelogVersion="1.9.0")
        machine.put("skills/mine/SKILL.md", skill_text("mine"))
    follow(tools.ROOT / "docs/getting-started.md", machine.home)


def test_adding_and_removing(machine):
    machine.declare()
    machine.skill("review")
    follow(tools.ROOT / "docs/editing.md", machine.folder)


def test_the_plan_that_the_reference_explains_is_real_output(machine):
    machine.edit(theme="light")
    follow(tools.ROOT / "docs/applying.md", machine.folder)


def test_every_profile_in_the_manual_is_valid(machine):
    shutil.copytree(tools.ROOT / "examples/starter", machine.folder, dirs_exist_ok=True)
    profiles = [
        text for page in PAGES for _, text in blocks(page, "yaml") if re.search("^apiVersion", text, re.MULTILINE)
    ]
    assert len(profiles) >= 3
    for text in profiles:
        result = machine.run("validate", machine.source("page.yaml", text))
        assert result.code == 0, text + result.text


def test_every_part_of_a_profile_in_the_manual_fits_the_schema():
    validator = jsonschema_rs.validator_for(json.loads((tools.ROOT / "specs/profile.schema.json").read_text()))
    examples = [(page.name, yaml.safe_load(text)) for page in PAGES for _, text in blocks(page, "yaml")]
    parts = [(name, part) for name, part in examples if part and next(iter(part)) not in OTHER_TOOLS_KEYS]
    assert len(parts) > 20
    faults = [
        (name, error.message) for name, part in parts for error in validator.iter_errors({"apiVersion": 1} | part)
    ]
    assert faults == []


def test_every_command_line_in_the_manual_names_a_real_command_and_its_options():
    lines = [
        (page.name, line)
        for page in PAGES
        for code in code_in(page)
        for line in re.findall(r"(?<![\w`-])reconcile ([^#|&;)]*)", re.sub(r"'[^']*'", "", code))
    ]
    assert len(lines) > 100
    for name, line in lines:
        command, words = root, line.split()
        while words and subcommands(command) and re.fullmatch("[a-z][a-z-]*", words[0]):
            assert words[0] in subcommands(command), f"{name}: reconcile {line}"
            command = subcommands(command)[words.pop(0)]
        if command is subcommands(root)["sessions"]:  # By itself, this means `sessions list`.
            command = subcommands(command)["list"]
        assert options_in(line) <= options_of(command) | {"--help"}, f"{name}: reconcile {line}"


def test_the_command_reference_has_every_command_and_option_and_no_other():
    sections = {}
    for section in (tools.ROOT / "docs/commands.md").read_text().split("\n## ")[1:]:
        heading = section.partition("\n")[0]
        sections |= dict.fromkeys(re.findall("`(.+?)`", heading) or [heading], section)
    shared = options_in(sections["Shared options"])
    assert options_of(root) <= shared | options_in(sections["reconcile"])
    real = options_of(root) | {"-h", "--help"}
    for name, command in subcommands(root).items():
        inner = subcommands(command)
        options = options_of(command).union(*map(options_of, inner.values()))
        assert options - {"--agent-dir", "--setup", "--json", "-f"} <= options_in(sections[name]), name
        assert all(f"{name} {each}" in sections[name] for each in inner), name
        real |= options
    assert options_in(" ".join(code_in(tools.ROOT / "docs/commands.md"))) <= real


def test_every_notice_code_in_the_manual_is_in_the_source():
    source = "".join(path.read_text() for path in tools.ROOT.glob("reconciler/**/*.py"))
    first_cells = re.findall(r"^\| (`.*?) \|", (tools.ROOT / "docs/codes.md").read_text(), re.MULTILINE)
    codes = re.findall("`(.+?)`", "".join(first_cells))
    assert len(codes) > 100
    assert [code for code in codes if f'"{code}"' not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                f"{target}#{anchor}"
            )
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()


@pytest.mark.starts_first
def test_make_demo_and_an_install_from_a_git_url(machine, offline_pip):
    """In a fresh clone. Only the downloads are spared: pi and the wheels are the tests' own."""
    clone = machine.home / "a clone"
    for name in git(tools.ROOT, "ls-files", "--cached", "--others", "--exclude-standard").split("\n"):
        if not name.startswith("tests/") and (tools.ROOT / name).is_file():
            write(clone / name, (tools.ROOT / name).read_bytes())
    commit_all(clone)
    tools.real_pi(tools.NEW_PI)
    tools.lend_releases(clone / ".sandbox/data/pi-reconciler")
    env = os.environ | {"HOME": str(machine.home / "user")}

    def run(*command):
        finished = subprocess.run(command, cwd=clone, env=env, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    demo = run("make", "demo", f"PYTHON={sys.executable}")
    assert "Installing pi-reconciler" in demo and ".sandbox/bin/pi" in demo
    assert "Warnings" not in demo and "A running pi" not in demo
    assert "gpt-oss:20b" in run(".sandbox/bin/pi", "--list-models")
    assert not snapshot(machine.home / "user").keys() & {".pi", ".local", ".cache", ".npm"}
    assert git(clone, "status", "--porcelain") == ""

    run(".venv/bin/pip", "install", "-q", "--force-reinstall", "--no-deps", f"git+{clone.as_uri()}")
    shutil.rmtree(clone / "reconciler")
    assert "templates/standup" in run(".venv/bin/reconcile", "--dry-run", "-f", "examples/starter")
    (installed,) = clone.glob(".venv/lib/*/site-packages/reconciler")
    packaged = {path.relative_to(installed) for path in installed.rglob("*")}
    assert {path.relative_to(tools.ROOT / "reconciler") for path in tools.ROOT.glob("reconciler/**/*.mjs")} <= packaged
