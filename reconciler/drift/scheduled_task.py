"""The service on Windows: a task in Task Scheduler's XML, and the program that the task runs.

A task has no variables and no log, expands `%` in its arguments, and is not restarted when its program fails. So it
runs this module, with everything in one JSON argument.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any
from xml.sax.saxutils import escape

from reconciler.system import native

_RESTART_SECONDS = 10
_TASK = """\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>{description}</Description></RegistrationInfo>
  <Triggers><LogonTrigger><UserId>{user}</UserId></LogonTrigger></Triggers>
  <Principals>
    <Principal id="Author">
      <UserId>{user}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>{program}</Command>
      <Arguments>{arguments}</Arguments>
    </Exec>
  </Actions>
</Task>
"""


def task_xml(description: str, command: Sequence[str], environment: Mapping[str, str], log: str) -> str:
    """Naming the user in the trigger is what lets that user register the task without an administrator."""
    orders = json.dumps([command, environment, log]).replace("%", "\\u0025").replace("$", "\\u0024")
    fields = {
        "description": description,
        "user": native.user_id(),
        "program": sys.executable.replace("python.exe", "pythonw.exe"),  # This one opens no window.
        "arguments": subprocess.list2cmdline(["-P", "-m", __name__, orders]),
    }
    return _TASK.format_map({name: escape(text) for name, text in fields.items()})


def _keep_running(command: list[str], environment: dict[str, str], log: str) -> None:
    folder = os.path.dirname(log)  # No pi.yaml lies there, so the watch cannot pick up a stray one.
    with open(log, "ab") as file:
        options: dict[str, Any] = native.OWN_GROUP | {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        while subprocess.call(command, cwd=folder, env=os.environ | environment, **options):
            time.sleep(_RESTART_SECONDS)


if __name__ == "__main__":
    _keep_running(*json.loads(sys.argv[1]))
