"""Seeing through what stands on PATH in place of pi: its installer's script, a wrapper, or a version manager's shim."""

import os
import re

from reconciler.disk import REAL, trail
from reconciler.pi import facts
from reconciler.system import folders, processes
from reconciler.system.errors import ReconcileError

# For each version manager, the files below HOME that choose a version outside any project.
_VERSION_FILES = {
    "mise": (".tool-versions", "mise.toml", ".mise.toml"),
    "asdf": (".tool-versions",),
    "volta": (".volta/tools/user/bins/pi.json",),
}


def managed_release(script: str, text: str) -> tuple[str, str] | None:
    """The version and the package folder behind the script of pi's own installer, which is `<agent>/bin/pi`."""
    if "PI_MANAGED_INSTALL_ROOT" not in text and "current-version" not in text:
        return None
    roots = [os.path.join(os.path.dirname(os.path.dirname(script)), "install")]
    roots += [_expanded(root, script) for root in re.findall(r"PI_MANAGED_INSTALL_ROOT=[\"']?([^\"'\n]+)", text)]
    for root in roots:
        if version := (REAL.read(f"{root}/current-version") or b"").decode(errors="replace").strip():
            return version, f"{root}/releases/{version}/node_modules/{facts.PACKAGE}"
    return None


def managed_node() -> str | None:
    """pi's installer brings a Node where the machine has none, and its script prefers that one."""
    node = os.path.join(os.path.dirname(folders.data_dir()), "pi-node/current/bin/node")
    return node if REAL.is_file(node) else None


def wrapped_program(script: str, text: str) -> str | None:
    """The program that a shell script hands its arguments to, as pnpm's do. None unless there is surely just one."""
    commands = re.findall(r'(?m)^[^#\n]*?\bexec (.+?)\s+"\$@"\s*(?:$|[;#}])', text)
    words = {re.findall(r""""[^"]*"|'[^']*'|\S+""", command)[-1].strip("\"'") for command in commands}
    if len(words) != 1:
        return None
    program = _expanded(words.pop(), script)
    return program if os.path.isabs(program) and "$" not in program and REAL.is_file(program) else None


def agent_dir_set_by(script: str, text: str) -> str | None:
    """The agent directory that a shell script chooses for pi. None unless there is surely just one."""
    values = re.findall(r"""(?m)^([^#\n]*?)\bPI_CODING_AGENT_DIR=("[^"]*"|'[^']*'|[^\s;]+)""", text)
    # After anything else on its line, even an indent, the assignment may depend on a condition.
    if len(values) != 1 or not re.fullmatch(r"(export |exec env |env )?", values[0][0]):
        return None
    value = values[0][1].strip("\"'")
    if default := re.fullmatch(r"\$\{PI_CODING_AGENT_DIR:-(.*)\}", value):
        value = os.environ.get("PI_CODING_AGENT_DIR") or default[1]
    folder = _expanded(value, script)
    return folder if os.path.isabs(folder) and "$" not in folder else None


def chosen_by_version_manager(real_path: str, text: str) -> tuple[str, str] | None:
    """The manager's name and the program that its shim runs, by its own `which`."""
    name = os.path.basename(real_path)
    if name == "mise":
        manager, command = "mise", real_path
    elif name == "volta-shim":
        manager, command = "volta", os.path.join(os.path.dirname(real_path), "volta")
    elif "# asdf-plugin:" in text:
        manager, command = "asdf", "asdf"
    else:
        return None
    _note_version_files(manager)
    try:
        program = processes.run([command, "which", "pi"], cwd=folders.home(), timeout=30).stdout.strip()
    except ReconcileError:
        return None
    if not os.path.isabs(program):
        return None
    if versions := re.match(r".*/installs/[^/]+", program):
        trail.note(versions[0], listed=True)  # A new install changes what `latest` means.
    return manager, program


def _note_version_files(manager: str) -> None:
    for name in _VERSION_FILES[manager]:
        trail.note(os.path.join(folders.home(), name))
    if manager == "mise":
        config = os.environ.get("XDG_CONFIG_HOME") or folders.expand_home("~/.config")
        config = os.environ.get("MISE_CONFIG_DIR") or f"{config}/mise"
        for entry in REAL.listing(config) + REAL.listing(f"{config}/conf.d"):
            trail.note(entry.path)
        trail.note(os.environ.get("MISE_GLOBAL_CONFIG_FILE") or config)


def _expanded(word: str, script: str) -> str:
    """Expand the two variables that we know: the home folder, and pnpm's name for the script's own folder."""
    values = {"HOME": folders.home(), "basedir": os.path.dirname(script)}
    return re.sub(r"\$\{?(HOME|basedir)\b\}?", lambda found: values[found[1]], folders.expand_home(word))
