from typing import Any

import click

from reconciler.cli import options, output
from reconciler.cli.plans import Flags
from reconciler.planning.setups import each_setup
from reconciler.report.notices import origin_json
from reconciler.secrets.redactor import mask_text
from reconciler.sections.evidence import CONFIRMED, UNCONFIRMED
from reconciler.system.setups import MAIN
from reconciler.workflows.verify import Check, Verdict, verify


@click.command("verify")
@options.profile_options
@click.option("--pi", "version", metavar="VERSION", help="Try this release, or `latest`, in place of the pin.")
@options.repo_option
@options.ref_option
@options.machine_options
@options.locked_option
@options.offline_option
@options.json_and_agent_dir
def command(version: str | None, as_json: bool, **shared: Any) -> int:
    """Apply a profile in a throwaway home, start the pinned pi, and confirm that it sees everything declared.

    Missing secrets get dummy values, and no MCP server is started. Packages and extensions do run.
    Exits 2 when something is not confirmed.
    """
    verdict, others = each_setup(
        Flags(**shared).request(),
        lambda request: verify(request, version, output.progress),
        lambda errors: Verdict("", [], [], [], [], errors),
    )
    if as_json:
        setups = {name: _to_json(each) for name, each in others.items()}
        output.say_json(_to_json(verdict) | ({"setups": setups} if setups else {}))
    for name, each in {MAIN: verdict, **others}.items():
        if not as_json:
            output.say_masked([(f"Setup {name}", "bold")] if others else [])
            _print(each)
        output.annotate("warning", each.warnings)
        output.annotate("error", each.faults)
    return 2 if any(each.faults for each in (verdict, *others.values())) else 0


def _to_json(verdict: Verdict) -> dict[str, Any]:
    return output.result(
        status="failed" if verdict.faults else "verified",
        pi=verdict.version,
        checks=list(map(_entry, verdict.checks)),
        dummies=list(map(mask_text, verdict.dummies)),
        skipped=verdict.skipped,
        warnings=verdict.warnings,
        errors=verdict.faults,
    )


def _entry(check: Check) -> dict[str, Any]:
    entry = {"address": mask_text("/".join(check.address)), "status": check.status, "detail": mask_text(check.detail)}
    return entry | ({"origin": origin_json(check.origin)} if check.origin else {})


def _print(verdict: Verdict) -> None:
    rows = [
        ("/".join(check.address), check.status, "see below" if check.status == UNCONFIRMED else check.detail)
        for check in verdict.checks
    ]
    if rows:
        output.say_table(("Declared", "Result", "Detail"), rows)
    if verdict.dummies:
        output.say(f"Dummies stood in for: {', '.join(verdict.dummies)}")
    output.say_notices("skipped", verdict.skipped)
    output.say_notices("warning", verdict.warnings)
    output.say_notices("error", verdict.faults)
    confirmed = sum(check.status == CONFIRMED for check in verdict.checks)
    outcome = ("Not verified" if verdict.faults else "Verified") + (verdict.version and f" on pi {verdict.version}")
    output.say(f"{outcome}: {confirmed} of {len(rows)} confirmed.", colour="bold")
