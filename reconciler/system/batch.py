"""Writing `.cmd` files, in which every path stays text whatever signs it has and whatever code page the console has."""

import os
from collections.abc import Sequence

from reconciler.system import folders


def npm_script(program: str) -> str | None:
    """What the `npm.cmd` or `npx.cmd` that comes with Node hands to Node."""
    folder, name = os.path.split(program)
    path = f"{folder}/node_modules/npm/bin/{name.removesuffix('.cmd')}-cli.js"
    return path if os.path.isfile(path) else None


def path_text(path: str) -> str:
    """For use between double quotes, where only `%` means anything."""
    short = folders.contract_home(path).replace("%", "%%").replace("/", "\\")
    return "%USERPROFILE%" + short[1:] if short.startswith("~") else short


def script(program: Sequence[str], settings: Sequence[str] = (), remark: str = "") -> str:
    """Run the `settings`, and then the paths in `program`, or else %PROGRAM%, with the caller's arguments."""
    words = [f'set "WORD{index}={path_text(path)}"' for index, path in enumerate(program)]
    lines = [*settings, *words]
    if not all(map(str.isascii, lines)):  # cmd.exe reads each line in the console's code page.
        remember = """for /f "tokens=2 delims=:." %%p in ('chcp') do set "PAGE=%%p\""""
        lines = [remember, "chcp 65001 >nul", *lines, "chcp %PAGE% >nul"]
    command = " ".join(f'"%WORD{index}%"' for index in range(len(program)))
    # Without `call`, a second batch file would end this one's settings. `call` expands once more, hence the `%%`.
    is_batch = not program or not program[0].lower().endswith(".exe")
    start = f"call {command.replace('%', '%%') or _PROGRAM} %%*" if is_batch else f"{command} %*"
    return "\r\n".join(["@echo off", f"rem {remark}", "setlocal DisableDelayedExpansion", *lines, start, ""])


_PROGRAM = '"%%PROGRAM%%"'
