"""`status` and `report`. While the stamp is fresh, `__main__` answers `status` before this module loads."""

import click

from reconciler.cli import options, output
from reconciler.drift.standing import compare


@click.command("status")
@click.option("-q", "--quiet", is_flag=True, help="Print nothing; the exit code says it.")
@options.json_and_agent_dir
def status_command(quiet: bool, as_json: bool, agent_dir: str) -> int:
    """Say in one line whether this machine matches the profile last applied.

    It is fast enough for a shell prompt, and never uses the network.

    \b
    Exit codes: 0 in sync; 1 differences found, or healing is paused or behind;
    2 an error.
    """
    standing = compare(agent_dir, with_diffs=as_json)
    if as_json:
        output.say_json(standing.to_json(), one_line=True)
    elif not quiet:
        output.say_masked([(standing.one_line(), None)])
    return standing.exit_code


@click.command("report")
@click.option("--format", "form", type=click.Choice(options.REPORT_FORMATS), help="How to print it. [default: json]")
@options.json_and_agent_dir
def report_command(form: str | None, as_json: bool, agent_dir: str) -> int:
    """Print where this machine stands, for a fleet's monitoring.

    It never uses the network, and holds no value from a config file. The exit code is 0 whatever the state.
    """
    from reconciler.drift.reporting import render, report_of

    if as_json and form == "prometheus":
        raise click.UsageError("--json and --format prometheus contradict each other")
    report = report_of(agent_dir, compare(agent_dir))
    if form == "prometheus":
        click.echo(render(report, form), nl=False)
    else:
        output.say_json(report)
    return 0
