"""`reconcile report`."""

import click

from reconciler.cli import options, output
from reconciler.cli.failures import notices_of
from reconciler.drift.reporting import render, report_of
from reconciler.drift.standing import compare


@click.command("report")
@click.option("--format", "form", type=click.Choice(options.REPORT_FORMATS), help="How to print it. [default: json]")
@options.json_and_agent_dir
def command(form: str | None, as_json: bool, agent_dir: str) -> int:
    """Print where this machine stands, for a fleet's monitoring.

    It never uses the network, and holds no value from a config file. The exit code is 0 whatever the state.
    """
    if as_json and form == "prometheus":
        raise click.UsageError("--json and --format prometheus contradict each other")
    report = report_of(agent_dir, compare(agent_dir, notices_of))
    if form == "prometheus":
        click.echo(render(report, form), nl=False)
    else:
        output.say_json(report)
    return 0
