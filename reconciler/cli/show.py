import json
from typing import Any

import click

from reconciler.cli import options, output
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.workflows.show import Shown, show


@click.command("show")
@click.argument("file", required=False)
@options.json_and_agent_dir
def command(file: str | None, as_json: bool, agent_dir: str) -> int:
    """Print pi's config files, or FILE, with secrets masked.

    FILE is named from the agent directory: models.json, or just models. auth.json, mcp-auth.json and key files are
    hidden whole.
    """
    shown, errors = show(agent_dir, file)
    if as_json:
        output.say_json({"format": 1, "files": list(map(_entry, shown)), "errors": list(map(notice_json, errors))})
        return 2 if errors else 0
    for number, each in enumerate(shown):
        if number > 0:
            output.say()
        if file is None:
            output.say(folders.contract_home(each.path), colour="bold")
        output.say_masked([(_body(each), None)])
    if not shown:
        output.say(f"{folders.contract_home(agent_dir)} has no config files.")
    output.say_notices("error", errors)
    return 2 if errors else 0


def _entry(shown: Shown) -> dict[str, Any]:
    entry = {"path": mask_text(shown.path), "hidden": bool(shown.hidden)}
    if shown.hidden:
        return entry | {"reason": shown.hidden}
    return entry | ({"value": shown.value} if shown.text is None else {"text": shown.text})


def _body(shown: Shown) -> str:
    if shown.hidden:
        return f"(hidden: {shown.hidden})"
    if shown.text is None:
        return json.dumps(shown.value, indent=2, ensure_ascii=False)
    return shown.text.replace("\r\n", "\n").rstrip("\n")
