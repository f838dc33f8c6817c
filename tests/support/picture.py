"""Draws the README's picture from what a real `reconcile --dry-run` prints on a terminal."""

import contextlib
import io
import os
import pty
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from rich.console import Console
from rich.text import Text

from tests.support import tools
from tests.support.machine import write

PICTURE = tools.ROOT / "docs/plan.svg"
COLUMNS = 88
EARLIER_PROFILE = "apiVersion: 1\nsettings: {theme: light}\ntemplates: [standup.md]\n"
SKILL = "---\nname: review\ndescription: Review a change for bugs.\n---\n"


def draw(home):
    """The plan that leads from an earlier profile to the README's, as SVG."""
    folder = home / "pi-profile"
    environment = {"HOME": str(home), "PATH": "", "TERM": "xterm", "COLUMNS": str(COLUMNS), "GATEWAY_KEY": "unused"}
    command = [sys.executable, "-m", "reconciler"]
    write(folder / "standup.md", "Summarise yesterday's commits.\n")
    write(folder / "skills/review/SKILL.md", SKILL)
    write(folder / "pi.yaml", EARLIER_PROFILE)
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    write(folder / "pi.yaml", re.search(r"```yaml\n(.*?)```", (tools.ROOT / "README.md").read_text(), re.DOTALL)[1])

    ours, terminal = pty.openpty()
    subprocess.run([*command, "--dry-run"], cwd=folder, env=environment, check=True, stdout=terminal, stderr=terminal)
    os.close(terminal)
    printed = b""
    with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):  # Linux ends a terminal with an error.
        while piece := screen.read(4096):
            printed += piece

    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text.from_ansi("$ reconcile --dry-run\n" + printed.decode().replace("\r\n", "\n").rstrip()))
    svg = console.export_svg(title="~/pi-profile", unique_id="plan")
    return re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)  # The picture must fetch no font.


def text_in(svg):
    pieces = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return "".join(piece.text for piece in pieces)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PICTURE.write_text(draw(Path(scratch)))
