import os
from typing import Any

import click

from reconciler.cli import options, output
from reconciler.secrets.redactor import mask_text
from reconciler.sections.evidence import FAULT, OK, Finding
from reconciler.system.wording import counted
from reconciler.workflows.doctor import examine


@click.command("doctor")
@click.option("--online", is_flag=True, help="Also check each provider's key and model ids against its server.")
@options.json_and_agent_dir
def command(online: bool, as_json: bool, agent_dir: str) -> int:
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
