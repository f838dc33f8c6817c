"""Which pi would run, who installed it, and its version, read from disk wherever it can be.

What stands on PATH in place of pi is seen through: its installer's script, a wrapper, or a version manager's shim.
"""

import json
import os
import re
from dataclasses import dataclass, replace
from shlex import quote

from reconciler.disk import REAL, trail
from reconciler.pi import facts
from reconciler.pi.launcher import parse_launcher
from reconciler.system import folders, native, processes, setups
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.state_folders import state_folder_of

# Each row holds a telltale part of pi's real path, the installer that it points to, and that installer's command for
# one exact version.
_INSTALLERS = (
    ("/install/global/node_modules/", "bun", "bun add -g {spec}"),
    ("/pnpm/", "pnpm", "pnpm add -g {spec}"),
    ("/.pnpm/", "pnpm", "pnpm add -g {spec}"),
    ("/yarn/", "yarn", "yarn global add {spec}"),
    ("/.yarn/", "yarn", "yarn global add {spec}"),
    ("/nix/store/", "nix", "nix profile upgrade"),
    ("/Cellar/", "brew", "brew upgrade pi-coding-agent"),
    ("/mise/installs/npm-", "mise", "mise use -g npm:{spec}"),
    ("/mise/installs/pi/", "mise", "mise use -g pi@{version}"),
    ("/.volta/", "volta", "volta install {spec}"),
    ("/lib/node_modules/", "npm", "npm install -g --ignore-scripts {spec}"),
)
OWN_INSTALLER = "pi's own installer"
_PACKAGES = (facts.PACKAGE, facts.DEPRECATED_PACKAGE)
_WHEREABOUTS = os.path.join(os.path.dirname(__file__), "whereabouts.cjs")


@dataclass(frozen=True)
class Pi:
    """One installation of pi."""

    path: str
    command: tuple[str, ...]
    installer: str
    version: str | None = None
    root: str | None = None  # the folder with its package.json
    package: str = facts.PACKAGE
    node: str | None = None  # the Node that it runs on, unless that is simply the one on PATH

    def environment(self, agent_dir: str) -> dict[str, str]:
        """The environment in which `command` runs on `agent_dir`."""
        env = {**os.environ, "PI_CODING_AGENT_DIR": agent_dir}
        if agent_dir == folders.usual_agent_dir() and "PI_CODING_AGENT_DIR" not in os.environ:
            del env["PI_CODING_AGENT_DIR"]  # Some packages look for their config elsewhere once it is set.
        if self.node and self.installer == "private":
            env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), os.path.dirname(self.node)])
        return env

    def install_command(self, version: str) -> str | None:
        """How its own installer would move it to `version`."""
        commands = {name: command for _, name, command in _INSTALLERS} | {OWN_INSTALLER: "pi update"}
        command = commands.get(self.installer)
        return command and command.format(spec=quote(f"{facts.PACKAGE}@{version}"), version=quote(version))


def launcher_record(agent_dir: str) -> str:
    """The file that holds the path of the private launcher last applied."""
    return os.path.join(state_folder_of(str(agent_dir)), "launcher")


def find_pi(agent_dir: str) -> Pi | None:
    """`RECONCILE_PI`, else the private install last applied, else PATH."""
    if named := os.environ.get("RECONCILE_PI"):
        path = which(folders.expand_home(named))
        if path is None:
            raise failure("pi-missing", f"RECONCILE_PI names {named}, which is not a program", hint="fix or unset it")
        return describe(path)
    recorded = os.fsdecode(_head(launcher_record(agent_dir)))
    if recorded and REAL.exists(recorded):
        return describe(recorded)
    return find_pi(setups.main_of(agent_dir)) if setups.name_of(agent_dir) else pi_on_path()


def find_and_identify(agent_dir: str) -> Pi | None:
    pi = find_pi(agent_dir)
    return identify(pi) if pi else None


def require_pi(agent_dir: str) -> Pi:
    pi = find_pi(agent_dir)
    if pi is None:
        hint = "pin it in a profile (`pi: {version: ..., install: private}`) and apply, or set RECONCILE_PI"
        raise failure("pi-missing", "pi is not installed", hint=hint)
    return pi


def pi_on_path() -> Pi | None:
    path = which("pi")
    return describe(path) if path else None


def which(name: str) -> str | None:
    """As `shutil.which`, but `status` notices when a place that it looked in changes."""
    searched = [""] if "/" in name else os.get_exec_path()  # A name with a slash is a path, and PATH plays no part.
    for folder in searched:
        for path in native.program_files(os.path.abspath(os.path.join(folder, name))):
            if REAL.is_file(path) and os.access(path, os.X_OK):
                return path
    return None


def describe(path: str, wrappers_to_follow: int = 4) -> Pi:
    """What can be told about the program at `path` without running it."""
    head, real = _head(path), os.path.realpath(path)
    if launcher := parse_launcher(head, path):
        if not launcher.node:  # It starts the user's own pi on a setup.
            own = which("pi")
            return describe(own, 0) if own and not os.path.samefile(own, path) else Pi(path, (path,), "unknown")
        pi = Pi(path, (launcher.node, launcher.script), "private", node=launcher.node)
        return _with_package(pi, os.path.realpath(launcher.script))
    if shimmed := _behind_batch_file(path, head):
        return shimmed
    script = os.fsdecode(head) if head.startswith(b"#!") else ""
    if release := managed_release(real, script):
        version, root = release
        pi = Pi(path, (path,), OWN_INSTALLER, version, node=managed_node())
        return _with_package(pi, os.path.join(root, "package.json"))
    pi = _with_package(Pi(path, (path,), _installer_at(real) or ("unknown" if script else "standalone")), real)
    if pi.root or not wrappers_to_follow:
        return pi
    if chosen := chosen_by_version_manager(real, script):
        manager, program = chosen
        inner = describe(program, wrappers_to_follow - 1)
        # A version manager also has shims for what npm installed under its Node.
        is_npms = inner.installer == "npm" and "/installs/node" in program
        return replace(inner, path=path, command=(path,), installer="npm" if is_npms else manager)
    if wrapped := wrapped_program(real, script):
        inner = describe(wrapped, wrappers_to_follow - 1)
        # The wrapper is not ours to replace, even where what it runs is.
        installer = pi.installer if inner.installer in ("private", "npm", "unknown") else inner.installer
        return replace(inner, path=path, command=(path,), installer=installer)
    return pi


def _behind_batch_file(path: str, head: bytes) -> Pi | None:
    """The pi behind a `.cmd` file of npm's or pnpm's. Node is started directly, since cmd.exe cuts at a line break."""
    named = path.lower().endswith(".cmd") and re.search(rb'"%~?dp0%?([^"%]+\.js)" %\*', head)
    if not named:
        return None
    folder = os.path.dirname(path)
    script = os.path.realpath(f"{folder}/{named[1].decode(errors='replace')}")
    node = which(f"{folder}/node") or "node"
    return _with_package(Pi(path, (node, script), _installer_at(script) or "npm"), script)


def looks_elsewhere(pi: Pi, agent_dir: str) -> Notice | None:
    """A warning if a wrapper sends pi away from the usual directory. Any other directory was chosen on purpose."""
    if pi.installer == "private" or setups.main_of(agent_dir) != folders.usual_agent_dir():
        return None
    head = _head(pi.path)
    other = agent_dir_set_by(os.path.realpath(pi.path), os.fsdecode(head)) if head.startswith(b"#!") else None
    if other is None or os.path.realpath(other) == os.path.realpath(agent_dir):
        return None
    script, there, here = map(folders.contract_home, (pi.path, other, agent_dir))
    message = f"{script} starts pi on {there}, so that pi does not read {here}"
    hint = "give that directory to --agent-dir, or set PI_CODING_AGENT_DIR in your shell too"
    return Notice("other-agent-dir", message, ("pi",), hint=hint)


def identify(pi: Pi) -> Pi:
    """Fill in pi's version, package and Node. The program is started only if the disk does not tell them."""
    return pi if pi.version or pi.installer == "private" else _ask(pi)


def with_its_node(pi: Pi) -> Pi:
    """A wrapper or a shim may run pi on another Node than the one on PATH, and only starting it tells."""
    return pi if pi.node or pi.installer in ("npm", "standalone", OWN_INSTALLER) else _ask(pi)


def _ask(pi: Pi) -> Pi:
    trail.note_untraceable()
    preload = f"--require {json.dumps(_WHEREABOUTS, ensure_ascii=False)}"
    variables = {"PI_OFFLINE": "1", "NODE_OPTIONS": preload, "RECONCILE_PI_PACKAGES": json.dumps(_PACKAGES)}
    try:
        finished = processes.run([*pi.command, "--version"], env=os.environ | variables, timeout=30)
    except ReconcileError:
        return pi
    if told := re.search(r"^pi-whereabouts (.+)$", finished.stdout, re.MULTILINE):
        node, script = json.loads(told[1])
        return _with_package(replace(pi, node=node), script)
    printed = re.search(r"^v?(\d+\.\d+\.\d+\S*)\s*$", finished.stdout, re.MULTILINE)
    return replace(pi, version=printed[1]) if printed and finished.returncode == 0 else pi


def version_of(pi: Pi) -> str | None:
    return identify(pi).version


def _installer_at(real_path: str) -> str | None:
    return next((name for sign, name, _ in _INSTALLERS if sign in real_path), None)


def _with_package(pi: Pi, script: str) -> Pi:
    """Fill in what the package.json above this script says, if it is that of pi."""
    if not REAL.exists(script):
        return pi
    folder = script
    for _ in range(3):  # The script lies no deeper than <root>/dist/bundle/cli.js.
        folder = os.path.dirname(folder)
        manifest = REAL.package_json(folder)
        if manifest.get("name") in _PACKAGES:
            return replace(pi, version=str(manifest.get("version")), root=folder, package=str(manifest["name"]))
    return pi


def _head(path: str) -> bytes:
    trail.note(path)
    try:
        with open(path, "rb") as file:
            return file.read(16384)
    except OSError:
        return b""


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
        if version := REAL.read_text(f"{root}/current-version").strip():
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
        config = os.environ.get("MISE_CONFIG_DIR") or f"{folders.config_home()}/mise"
        for entry in REAL.listing(config) + REAL.listing(f"{config}/conf.d"):
            trail.note(entry.path)
        trail.note(os.environ.get("MISE_GLOBAL_CONFIG_FILE") or config)


def _expanded(word: str, script: str) -> str:
    """Expand the two variables that we know: the home folder, and pnpm's name for the script's own folder."""
    values = {"HOME": folders.home(), "basedir": os.path.dirname(script)}
    return re.sub(r"\$\{?(HOME|basedir)\b\}?", lambda found: values[found[1]], folders.expand_home(word))
