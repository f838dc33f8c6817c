"""The `runtime` folder of a private pi: `node`, `npm` and `npx` scripts that lead to the Node chosen for it.

They let a launcher's text be known before any Node is. They are not links, because some version managers' `npm` finds
its files from the path that it was started by.
"""

import os
import shutil
from shlex import quote

from reconciler.disk import REAL
from reconciler.system import folders

_CHOSEN = "chosen-node"  # A link to the Node, which dangles once an upgrade has taken that away.
_ADVICE = "the Node that this pi was set up with is gone; run `reconcile` to choose another"


def is_ready(node_script: str) -> bool:
    link = os.path.join(os.path.dirname(node_script), _CHOSEN)
    return REAL.exists(node_script) and (REAL.exists(link) or not REAL.is_link(link))


def write(folder: str, node: str) -> None:
    os.makedirs(folder, exist_ok=True)
    if folders.ON_WINDOWS:
        _write_for_windows(folder, node)
        return
    others = os.pathsep.join(each for each in os.get_exec_path() if not os.path.islink(f"{each}/{_CHOSEN}"))
    for name in ("npm", "npx"):
        if found := shutil.which(name, path=os.path.dirname(node)) or shutil.which(name, path=others):
            _write_script(folder, name, os.path.join(os.path.realpath(os.path.dirname(found)), name))
    _write_script(folder, "node", node)
    link = os.path.join(folder, _CHOSEN)
    if os.path.lexists(link + ".new"):
        os.unlink(link + ".new")
    os.symlink(_seen_from(folder, node), link + ".new")
    os.replace(link + ".new", link)


def _write_for_windows(folder: str, node: str) -> None:
    """Node is one file there. A copy takes arguments that no `.cmd` file could, and outlasts an upgrade."""
    from reconciler.system import batch

    for name in ("npm", "npx"):
        found = shutil.which(name, path=os.path.dirname(node)) or shutil.which(name)
        if found and os.path.dirname(found) != folder:
            program = [f"{folder}/node.exe", script] if (script := batch.npm_script(found)) else [found]
            folders.replace_file(f"{folder}/{name}.cmd", batch.script(program).encode(), 0o755)
    copy, data = f"{folder}/node.exe", REAL.read(node)
    if data and REAL.read(copy) != data:
        folders.replace_file(copy, data, 0o755)


def _seen_from(folder: str, program: str) -> str:
    """Relative where both are in the home folder, so that a copy of that home uses its own Node."""
    home, start, parent = map(os.path.realpath, (folders.home(), folder, os.path.dirname(program)))
    if folders.is_root(home) or not (folders.is_within(start, home) and folders.is_within(parent, home)):
        return program
    return os.path.relpath(os.path.join(parent, os.path.basename(program)), start)


def _write_script(folder: str, name: str, program: str) -> None:
    """If the program is gone, the script says so and goes on with the one on PATH."""
    path = _seen_from(folder, program)
    word = quote(path) if os.path.isabs(path) else f'"${{0%/*}}"/{quote(path)}'
    text = (
        "#!/bin/sh\n"
        f'[ -x {word} ] && exec {word} "$@"\n'
        f"echo {quote(f'pi-reconciler: {_ADVICE}')} >&2\n"
        "set -f; IFS=:; others=\n"
        f'for each in $PATH; do [ -L "$each/{_CHOSEN}" ] || others=${{others:+$others:}}$each; done\n'
        f'PATH=$others; exec {name} "$@"\n'
    )
    folders.replace_file(os.path.join(folder, name), os.fsencode(text), 0o755)
