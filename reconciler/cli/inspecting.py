"""`show`, `inventory` and `doctor`: what pi has here, and what is wrong with it."""

import json
import os
from typing import Any

import click

from reconciler.cli import options, output
from reconciler.report.things import Entry
from reconciler.secrets.redactor import mask_text
from reconciler.sections.evidence import FAULT, OK, Finding
from reconciler.system import folders
from reconciler.system.wording import counted
from reconciler.workflows.doctor import examine
from reconciler.workflows.listing import show, take_inventory


@click.command("show")
@click.argument("file", required=False)
@options.json_and_agent_dir
def show_command(file: str | None, as_json: bool, agent_dir: str) -> int:
    """Print pi's config files, or FILE, with secrets masked.

    FILE is named from the agent directory: models.json, or just models. auth.json, mcp-auth.json and key files are
    hidden whole.
    """
    shown, errors = show(agent_dir, file)
    if as_json:
        output.say_result(files=shown, errors=errors)
        return 2 if errors else 0
    for number, each in enumerate(shown):
        if number > 0:
            output.say()
        if file is None:
            output.say(folders.contract_home(each["path"]), colour="bold")
        output.say_masked([(_body(each), None)])
    if not shown:
        output.say(f"{folders.contract_home(agent_dir)} has no config files.")
    output.say_notices("error", errors)
    return 2 if errors else 0


def _body(shown: Entry) -> str:
    if shown["hidden"]:
        return f"(hidden: {shown['reason']})"
    if "value" in shown:
        return json.dumps(shown["value"], indent=2, ensure_ascii=False)
    return str(shown["text"]).replace("\r\n", "\n").rstrip("\n")


@click.command("inventory")
@options.json_and_agent_dir
def inventory_command(as_json: bool, agent_dir: str) -> None:
    """List the skills, templates, extensions, themes, providers, packages, MCP servers and logins that pi has here.

    Each comes with its origin, whether a profile manages it, and what shadows it. pi is not started.
    """
    items, project, warnings = take_inventory(agent_dir, os.getcwd())
    overrides = [mask_text("/".join(address)) for address in project.overrides]
    if as_json:
        output.say_result(items=items, warnings=warnings, overrides=overrides, violations=project.violations)
        return
    output.say_notices("warning", warnings)
    if items:
        output.say_table(("Kind", "Name", "Origin", "Managed", "State"), map(_cells, items))
    else:
        output.say("pi has no skills, templates, extensions, themes, providers, packages, MCP servers or logins here.")
    if overrides:
        subject = "This project" if project.is_trusted else "Once trusted, this project"
        output.say_prose(f"{subject} overrides your {', '.join(overrides)}.")
    output.say_notices("violation", project.violations)


def _cells(item: Entry) -> tuple[str, ...]:
    state = ": ".join(item[key] for key in ("state", "detail") if key in item)
    if "shadowedBy" in item:
        state = f"shadowed by {folders.contract_home(item['shadowedBy'])}"
    return item["kind"], item.get("name", ""), item.get("origin", ""), "yes" if item["managed"] else "no", state


@click.command("doctor")
@click.option("--online", is_flag=True, help="Also check each provider's key and model ids against its server.")
@options.json_and_agent_dir
def doctor_command(online: bool, as_json: bool, agent_dir: str) -> int:
    """Find what is wrong with this machine's pi, and say how to fix it.

    It starts pi once, offline and on a copy of its config, and changes nothing. Exits 2 on a fault.
    """
    findings = examine(agent_dir, os.getcwd(), output.progress, is_online=online)
    faults = sum(finding.status == FAULT for finding in findings)
    if as_json:
        output.say_result(status="faulty" if faults else "healthy", checks=[*map(_entry, findings)])
    else:
        output.say_table(("Check", "Result", "Detail"), map(_row, findings))
        warnings = sum(finding.status != OK for finding in findings) - faults
        counts = [counted(count, noun) for noun, count in (("fault", faults), ("warning", warnings)) if count]
        output.say(f"Found {' and '.join(counts)}." if counts else "No fault was found.", colour="bold")
    return 2 if faults else 0


def _entry(finding: Finding) -> dict[str, Any]:
    entry = {"check": finding.check, "status": finding.status, "message": finding.message}
    entry |= {"fix": finding.fix} if finding.fix else {}
    return {key: text and mask_text(text) for key, text in (entry | (finding.facts or {})).items()}


def _row(finding: Finding) -> tuple[str, str, str]:
    return finding.check, finding.status, f"{finding.message}\nfix: {finding.fix}" if finding.fix else finding.message
