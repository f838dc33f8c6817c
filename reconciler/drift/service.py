"""`watch` as a service of the user's: one for each agent directory, under systemd, launchd or Task Scheduler."""

import os
import plistlib
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from reconciler.disk import REAL
from reconciler.drift import stamp
from reconciler.drift.pulling import RECONCILE
from reconciler.drift.target import Orders
from reconciler.engine.store.writing import write_beside
from reconciler.system import folders, native, processes
from reconciler.system.errors import failure

# These name the files and folders in which git, npm and the version managers find their settings.
_PLACES_OF_SETTINGS = (
    *("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig"),
    *("MISE_CONFIG_DIR", "MISE_DATA_DIR", "ASDF_DATA_DIR", "VOLTA_HOME"),
)


class Service(ABC):
    manager: str
    name: str
    path: str
    logs: str  # the command that shows them
    encoding = "utf-8"

    @abstractmethod
    def text(self, orders: Orders) -> str: ...

    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _stop_and_delete(self) -> None: ...

    @property
    def is_installed(self) -> bool:
        return os.path.exists(self.path)

    def install(self, orders: Orders) -> None:
        """Write the unit and start it, in place of an earlier one."""
        data = self.text(orders).encode(self.encoding)
        self._require_ours()
        path = os.path.realpath(self.path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.replace(write_beside(path, data, 0o600, replaces=True), path)  # a URL or a command can hold a token
        self._start()

    def uninstall(self) -> None:
        self._require_ours()
        if self.is_installed:
            self._stop_and_delete()

    def _require_ours(self) -> None:
        found = REAL.read(self.path)
        if found is not None and MARK not in found.decode(self.encoding, "replace"):
            message = f"{folders.contract_home(self.path)} was not written by `reconcile service install`"
            raise failure("foreign-unit", message, hint="move it away first")

    def _require(self, finished: processes.Finished) -> None:
        if finished.returncode != 0:
            message = f"`{' '.join(finished.args)}` failed:\n{processes.last_words(finished)}"
            hint = f"{folders.contract_home(self.path)} is still there; run this again in a login session"
            raise failure("service", message, hint=hint)


class Systemd(Service):
    manager = "systemd"

    def __init__(self, name: str) -> None:
        self.name = f"{name}.service"
        self.path = os.path.join(folders.config_home(), "systemd", "user", self.name)
        self.logs = f"journalctl --user -u {name}"

    def text(self, orders: Orders) -> str:
        return systemd_unit([*RECONCILE, *orders.arguments()], _environment())

    def is_running(self) -> bool:
        return self._ask("is-active", "--quiet", self.name).returncode == 0

    def _start(self) -> None:
        for step in (["daemon-reload"], ["enable", self.name], ["restart", self.name]):
            self._require(self._ask(*step))

    def _stop_and_delete(self) -> None:
        finished = self._ask("disable", "--now", self.name)
        if finished.returncode != 0 and self.is_running():
            self._require(finished)
        if os.path.lexists(self.path):  # `disable` itself removes one that is a link
            os.unlink(self.path)
        self._ask("daemon-reload")

    def _ask(self, *arguments: str) -> processes.Finished:
        return processes.run(["systemctl", "--user", *arguments], timeout=120)


class Launchd(Service):
    manager = "launchd"

    def __init__(self, name: str) -> None:
        self.name = f"local.{name}"
        self.path = folders.expand_home(f"~/Library/LaunchAgents/{self.name}.plist")
        self._log = f"~/Library/Logs/{name}.log"
        self.logs = f"tail -f {self._log}"
        self._domain = f"gui/{native.user_id()}"
        self._target = f"{self._domain}/{self.name}"

    def text(self, orders: Orders) -> str:
        command = [*RECONCILE, *orders.arguments()]
        return launchd_plist(self.name, command, _environment(), folders.expand_home(self._log))

    def is_running(self) -> bool:
        return bool(re.search(r"^\s*state = running$", self._ask("print", self._target).stdout, re.MULTILINE))

    def _start(self) -> None:
        os.makedirs(os.path.dirname(folders.expand_home(self._log)), exist_ok=True)
        self._unload()
        self._require(self._ask("enable", self._target))
        self._require(self._ask("bootstrap", self._domain, self.path))

    def _stop_and_delete(self) -> None:
        self._unload()
        os.unlink(self.path)

    def _unload(self) -> None:
        """`bootout` fails where nothing is loaded, and returns before what is loaded has gone."""
        finished = self._ask("bootout", self._target)
        if not processes.wait_until(lambda: self._ask("print", self._target).returncode != 0, 30):
            raise failure("service", f"launchd did not stop {self.name}:\n{processes.last_words(finished)}")

    def _ask(self, *arguments: str) -> processes.Finished:
        return processes.run(["launchctl", *arguments], timeout=120)


class TaskScheduler(Service):
    manager = "schtasks"
    encoding = "utf-16"

    def __init__(self, name: str) -> None:
        self.name = f"{name}-{folders.short_name(folders.home())[:8]}"  # All users' tasks share one list.
        self.path = f"{folders.state_dir()}/tasks/{self.name}.xml"
        self._log = self.path.removesuffix(".xml") + ".log"
        self.logs = f'type "{folders.to_native(self._log)}"'
        self._mark = f"RECONCILE_TASK={self.name}."

    def text(self, orders: Orders) -> str:
        from reconciler.drift.scheduled_task import task_xml

        name, _, value = self._mark.partition("=")
        return task_xml(MARK, [*RECONCILE, *orders.arguments()], _environment() | {name: value}, self._log)

    def is_running(self) -> bool:
        """schtasks tells a task's state only in the user's language, so we look for the watch itself."""
        return bool(native.marked(self._mark))

    def _start(self) -> None:
        self._stop()
        self._require(self._ask("/Create", "/XML", folders.to_native(self.path), "/F"))
        self._require(self._ask("/Run"))
        if not processes.wait_until(self.is_running, 20):
            hint = f"`schtasks /Query /V /TN {self.name}` gives its last result"
            raise failure("service", f"Task Scheduler did not start {self.name}", hint=hint)

    def _stop_and_delete(self) -> None:
        self._stop()
        if self._ask("/Query").returncode == 0:
            self._require(self._ask("/Delete", "/F"))
        os.unlink(self.path)

    def _stop(self) -> None:
        self._ask("/End")  # This ends only the task's own program, and fails where there is none.
        processes.end_marked(self._mark)

    def _ask(self, action: str, *arguments: str) -> processes.Finished:
        return processes.run(["schtasks", action, "/TN", self.name, *arguments], timeout=120)


def service_for(agent_dir: str, system: str | None = None) -> Service:
    real = os.path.realpath(agent_dir)
    is_usual = real == os.path.realpath(folders.usual_agent_dir())
    name = "pi-reconciler" if is_usual else f"pi-reconciler-{folders.short_name(real)[:8]}"
    system = system or native.system_name()
    if system == "windows":
        return TaskScheduler(name)
    return Launchd(name) if system == "darwin" else Systemd(name)


def _environment() -> dict[str, str]:
    """Enough to find the same pi and state as this shell does, and no secret."""
    kept = {name: os.environ[name] for name in (*stamp.VARIABLES, *_PLACES_OF_SETTINGS) if os.environ.get(name)}
    if folders.ON_WINDOWS:
        kept["USERPROFILE"] = folders.to_native(folders.home())
    if "PATH" in kept:
        kept["PATH"] = _lasting_path(kept["PATH"].split(os.pathsep))
    return kept


def _lasting_path(entries: list[str]) -> str:
    """A link on PATH may last only as long as this shell, as fnm's does, so what it leads to is listed after it."""
    lasting = []
    for entry in entries:
        lasting.append(entry)
        if os.path.isabs(entry):
            lasting += [target for target in _link_targets(entry) if target not in entries]
    return os.pathsep.join(dict.fromkeys(lasting))


def _link_targets(folder: str) -> list[str]:
    """Where the path leads after following its innermost link only, and after following all links.

    The first may be a version manager's alias, which outlives an upgrade.
    """
    link = folder.rstrip("/")
    while link and not os.path.islink(link):
        link = link.rpartition("/")[0]
    if not link:
        return []
    one_step = os.path.join(os.path.realpath(os.path.dirname(link)), os.readlink(link)) + folder.removeprefix(link)
    return [os.path.normpath(one_step), os.path.realpath(folder)]


MARK = "Written by `reconcile service install`"
_RESTART_SECONDS = 10


def systemd_unit(command: Sequence[str], environment: Mapping[str, str]) -> str:
    """Every word stays one word."""
    if re.search(r"""["'\\$\x00-\x1f\x7f]""", command[0]):  # systemd takes these in an argument, but not in a program
        command = ["/usr/bin/env", *command]
    lines = [
        f"# {MARK}",
        "[Unit]",
        "Description=Watch pi's setup for drift",
        "",
        "[Service]",
        "ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in command),
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()),
        "WorkingDirectory=%t",  # No pi.yaml lies there, so the watch cannot pick up a stray one.
        "Restart=on-failure",
        f"RestartSec={_RESTART_SECONDS}",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    return "\n".join(lines) + "\n"


def _quoted(word: str) -> str:
    """Quote a word as systemd.syntax(7) says. `%` is doubled, since it starts a specifier."""
    if re.fullmatch(r"[\w/=:.,@+-]+", word, re.ASCII):
        return word
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    # A surrogate stands for the byte of a name that is not UTF-8, which is its low half.
    return '"' + re.sub(r"[\x00-\x1f\x7f\udc80-\udcff]", lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", escaped) + '"'


def launchd_plist(label: str, command: Sequence[str], environment: Mapping[str, str], log: str) -> str:
    for word in (*command, *environment.values()):
        if re.search(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]", word):
            raise failure("usage", f"a launchd agent cannot hold the control character or stray byte in {word!a}")
    agent = {
        "Label": label,
        "ProgramArguments": list(command),
        "EnvironmentVariables": dict(environment),
        "WorkingDirectory": "/var/empty",  # No pi.yaml lies there, so the watch cannot pick up a stray one.
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": _RESTART_SECONDS,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    return plistlib.dumps(agent, sort_keys=False).decode().replace("<plist", f"<!-- {MARK} -->\n<plist", 1)
