"""The script that runs a private pi, or starts pi on a setup."""

import json
import os
import re
from shlex import quote
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.pi import facts as pi_facts
from reconciler.system import folders

_MARK = "# pi-reconciler launcher: "
_USUAL_AGENT_DIR = folders.USUAL_AGENT_DIR.replace("~", "$HOME")
# pi knows a trusted folder only by its absolute path, so a copied home needs each decision again for its new place.
_MOVE_TRUST = """
const fs = require("fs"), old = process.argv[1], [now, file] = process.argv.slice(2).map((at) => fs.realpathSync(at));
const within = (path, folder) => `${path}/`.startsWith(`${folder}/`);
try {
  const trust = JSON.parse(fs.readFileSync(file, "utf8")), count = Object.keys(trust).length;
  for (const [path, decision] of Object.entries(trust))
    if (within(path, old) && !(within(now, old) && within(path, now))) trust[now + path.slice(old.length)] ??= decision;
  if (Object.keys(trust).length > count) {
    fs.writeFileSync(`${file}.${process.pid}`, `${JSON.stringify(trust, null, 2)}\\n`);
    fs.renameSync(`${file}.${process.pid}`, file);
  }
} catch (error) {
  console.error(`pi-reconciler: the trusted folders could not follow this home: ${error.message}`);
}"""


class Launcher(NamedTuple):
    """Without a `node` and a `script`, it runs the user's own pi."""

    node: str
    script: str
    agent_dir: str

    def text(self, at: str = "", setups_dir: str = "") -> str:
        """If `at`, its own path, is in the home folder, it still works in a copy of that home.

        A caller that has chosen one of the setups in `setups_dir` stays there, as pi's own sub-agents must.
        """
        if folders.ON_WINDOWS:
            return self._batch_text(setups_dir)
        place = _from_home(at) if at else ""
        is_movable = place.startswith("~")

        def word(path: str) -> str:
            short = _from_home(path) if is_movable else path
            return f'"$home"{quote(short[1:])}' if short.startswith("~") else quote(short)

        facts = [*map(_from_home, self), folders.home(), place[1:]] if is_movable else list(self)
        lines = ["#!/bin/sh", f"{_MARK}{json.dumps(facts)}"]
        if is_movable:
            homes = f'"$HOME" "${{0%{quote(place[1:])}}}" {quote(folders.home())}'
            lines.append(f'for home in {homes}; do [ {word(at)} -ef "$0" ] && break; done')
        export = f"export PI_CODING_AGENT_DIR={word(self.agent_dir)}"
        if setups_dir:
            export = f'chosen=${{PI_CODING_AGENT_DIR%/}}; [ "${{chosen%/*}}" -ef {word(setups_dir)} ] || {export}'
        lines.append(export)
        if is_movable:
            old, trust = quote(os.path.realpath(folders.home())), f'"$PI_CODING_AGENT_DIR/{folders.TRUST}"'
            move = f'{word(self.node or "node")} -e {quote(_MOVE_TRUST)} {old} "$home" {trust}'
            lines.append(f'[ "$home" -ef {old} ] || [ ! -f {trust} ] || {move}')
        if not self.node:
            lines += ['pi=${RECONCILE_PI:-pi}; [ "$(command -v "$pi")" -ef "$0" ] && pi=pi', 'exec "$pi" "$@"']
            return "\n".join([*lines, ""])
        # The variable is set only where it must be, since some packages look for their config elsewhere once it is.
        # Node's folder goes last on PATH: pi finds an npm, and the user's projects keep their own Node.
        lines += [
            f'[ "$PI_CODING_AGENT_DIR" -ef "{_USUAL_AGENT_DIR}" ] && unset PI_CODING_AGENT_DIR',
            f'export PATH="$PATH":{word(os.path.dirname(self.node))}',
            "export PI_SKIP_VERSION_CHECK=1",
            f'exec {word(self.node)} {word(self.script)} "$@"',
        ]
        return "\n".join([*lines, ""])

    def _batch_text(self, setups_dir: str) -> str:
        """The same as a `.cmd` file."""
        from reconciler.system.batch import path_text, script

        choose = f'set "PI_CODING_AGENT_DIR={path_text(self.agent_dir)}"'
        if setups_dir:
            choose = (
                f'for %%d in ("%PI_CODING_AGENT_DIR%\\..") do if /i not "%%~fd"=="{path_text(setups_dir)}" {choose}'
            )
        # cmd.exe finds some signs even in a remark.
        remark = _MARK + re.sub(r"[%&|<>^]", lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(list(self)))
        if not self.node:
            own = [
                'set "PROGRAM=pi"',
                'if defined RECONCILE_PI if /i not "%RECONCILE_PI%"=="%~f0" set "PROGRAM=%RECONCILE_PI%"',
            ]
            return script((), [choose, *own], remark)
        settings = [
            choose,
            f'if /i "%PI_CODING_AGENT_DIR%"=="{path_text(folders.usual_agent_dir())}" set "PI_CODING_AGENT_DIR="',
            f'set "PATH=%PATH%;{path_text(os.path.dirname(self.node))}"',
            'set "PI_SKIP_VERSION_CHECK=1"',
        ]
        return script((self.node, self.script), settings, remark)


def _from_home(path: str) -> str:
    """With `~` for the home folder, also where that is reached through a link."""
    short, real_home = folders.contract_home(path), os.path.realpath(folders.home())
    is_in_real_home = short == path and not folders.is_root(real_home) and folders.is_within(path, real_home)
    return "~" + path[len(real_home) :] if is_in_real_home else short


def setup_launcher_path(name: str) -> str:
    return folders.expand_home(f"~/.local/bin/pi-{name}{folders.SCRIPT_ENDING}")


def private_prefix(data_dir: str, version: str) -> str:
    return os.path.join(data_dir, "pi", version)


def private_launcher(data_dir: str, version: str, agent_dir: str) -> Launcher:
    prefix = private_prefix(data_dir, version)
    node = os.path.join(prefix, "runtime", "node.exe" if folders.ON_WINDOWS else "node")
    return Launcher(node, script_in(prefix), agent_dir)


def npm_layout(prefix: str) -> tuple[str, str]:
    """The folders in which `npm install --global` puts programs and packages."""
    return (prefix, f"{prefix}/node_modules") if folders.ON_WINDOWS else (f"{prefix}/bin", f"{prefix}/lib/node_modules")


def script_in(prefix: str) -> str:
    """What Node runs to start the pi in this prefix. On Windows, npm makes no link to it."""
    programs, packages = npm_layout(prefix)
    return f"{packages}/{pi_facts.PACKAGE}/dist/bundle/cli.js" if folders.ON_WINDOWS else f"{programs}/pi"


def parse_launcher(head: bytes, path: str) -> Launcher | None:
    """The launcher that the first bytes of the file at `path` describe, if we wrote it."""
    for line in head.decode(errors="replace").replace("\nrem ", "\n").split("\n")[:2]:
        if line.startswith(_MARK):
            try:
                facts = json.loads(line.removeprefix(_MARK))
                if facts[3:]:
                    *facts, home, place = facts
                    home = path.removesuffix(place) if path.endswith(place) else home
                    facts = [home + each[1:] if each.startswith("~") else each for each in facts]
                return Launcher(*facts)
            except (ValueError, TypeError, KeyError, AttributeError):
                return None
    return None


def launcher_at(path: str) -> Launcher | None:
    return parse_launcher(REAL.read(path) or b"", path) if REAL.is_file(path) else None


def launches(path: str, real_agent_dir: str) -> bool:
    """Whether this file is our launcher for that agent directory. Another directory's is not this one's to write."""
    launcher = launcher_at(path)
    return launcher is not None and os.path.realpath(launcher.agent_dir) == real_agent_dir
