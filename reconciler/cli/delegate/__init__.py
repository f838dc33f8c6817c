"""`reconcile delegate`: reviews and tasks for pi, behind a guard."""

import errno
import os
from typing import Any

import click

from reconciler.cli.delegate import claude, jobs, setup
from reconciler.cli.options import json_and_agent_dir
from reconciler.system.errors import failure


class DelegateGroup(click.Group):
    """Explains the errors that Claude Code's own sandbox causes."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OSError as error:
            # Its sandbox answers a write with EROFS on Linux, and with EPERM on macOS.
            if error.errno not in (errno.EROFS, errno.EPERM) or "CLAUDECODE" not in os.environ:
                raise
            message = f"Claude Code's sandbox does not let this command write {error.filename}"
            hint = 'add "reconcile delegate *" to sandbox.excludedCommands in Claude Code\'s settings'
            raise failure("claude-sandbox", message, hint=hint) from error


@click.group(
    "delegate",
    cls=DelegateGroup,
    commands=[
        *(jobs.review, jobs.adversarial_review, jobs.rescue),
        *(jobs.status, jobs.result, jobs.cancel),
        *(claude.transfer, setup.setup, claude.hook, claude.typed),
    ],
)
@json_and_agent_dir
def command(agent_dir: str, as_json: bool) -> None:
    """Hand a review or a task to pi, behind a guard.

    The guard refuses destructive commands, credentials and paths outside the workspace. It stops accidents.
    The operating system's sandbox confines the commands that pi runs.
    """
