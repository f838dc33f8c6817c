"""`reconcile status`. While its stamp is fresh, `__main__` answers before this module loads."""

import click

from reconciler.cli import options, output
from reconciler.cli.failures import notices_of
from reconciler.drift.standing import compare


@click.command("status")
@click.option("-q", "--quiet", is_flag=True, help="Print nothing; the exit code says it.")
@options.json_and_agent_dir
def command(quiet: bool, as_json: bool, agent_dir: str) -> int:
    """Say in one line whether this machine matches the profile last applied.

    It is fast enough for a shell prompt, and never uses the network.

    \b
    Exit codes: 0 in sync; 1 differences found, or healing is paused or behind;
    2 an error.
    """
    standing = compare(agent_dir, notices_of, with_diffs=as_json)
    if as_json:
        output.say_json(standing.to_json(), one_line=True)
    elif not quiet:
        output.say_masked([(standing.one_line(), None)])
    return standing.exit_code
