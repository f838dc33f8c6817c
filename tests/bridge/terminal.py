"""A real terminal of 80 columns: a tmux server of the test's own."""

import os
import re
import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager

from tests.support import tools


class Terminal:
    def __init__(self, socket):
        self._tmux = [tools.conda_tool("tmux") / "tmux", "-u", "-f", os.devnull, "-S", socket]

    def tmux(self, *arguments):
        return subprocess.run([*self._tmux, *arguments], check=True, capture_output=True, encoding="utf-8").stdout

    def text(self):
        """All that is on the screen or has scrolled off it."""
        lines = self.tmux("capture-pane", "-p", "-J", "-S", "-").splitlines()
        return "\n".join(line.rstrip() for line in lines).rstrip()

    def wait_for(self, expected, *, at_end=False):
        return self.wait_for_match(re.escape(expected) + ("$" if at_end else "")).string

    def wait_for_match(self, pattern):
        deadline = time.monotonic() + 60
        while True:
            text = self.text()
            if found := re.search(pattern, text):
                return found
            assert time.monotonic() < deadline, f"no {pattern!r} in:\n{text}"
            time.sleep(0.05)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, line):
        self.tmux("send-keys", "-l", line + "\r")

    def paste(self, text, *, marked):
        self.tmux("set-buffer", text)
        self.tmux("paste-buffer", *(["-p"] if marked else []))


@contextmanager
def open_terminal(*command):
    """When the command ends, its exit status is shown."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        terminal = Terminal(os.path.join(folder, "socket"))
        script = f"{shlex.join(map(str, command))}; echo exit status $?; exec cat"
        terminal.tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", script)
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")
