"""Which paths may be used: never credentials, and in a delegated run only the workspace and a temporary folder."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice

from reconciler.delegate import settings
from reconciler.delegate.guard import LOOSENS_GUARD, GuardRefusal, cannot_judge
from reconciler.delegate.guard.words import is_known
from reconciler.system import folders, setups

_SECRET_FOLDERS = (".ssh", ".aws", ".gnupg")
_SECRET_NAMES = (".env", ".netrc", ".git-credentials", ".pgpass", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
_SAMPLE_WORDS = frozenset(("example", "sample", "template", "dist", "defaults", "schema", "tpl"))
_IN_HOME = (
    *_SECRET_FOLDERS,
    *(".npmrc", ".pypirc", ".kube/config", ".docker/config.json", ".config/gh/hosts.yml", ".config/gcloud", ".azure"),
    *(".claude/.credentials.json", ".codex/auth.json"),
)
_HARMLESS_DEVICES = ("null", "zero", "full", "random", "urandom", "stdin", "stdout", "stderr", "tty", "fd")
_MOST_MATCHES = 2000
UNSEARCHED_FOLDERS = (".git", "node_modules", ".venv")


def resolve(path: str, cwd: str) -> str:
    """Where a path in a shell command leads."""
    return os.path.realpath(os.path.join(cwd, _from_shell(path)))


def _from_shell(word: str) -> str:
    return os.path.expanduser(folders.from_native(word))


def is_harmless_device(path: str) -> bool:
    return path.startswith("/dev/") and path.split("/")[2] in _HARMLESS_DEVICES and ".." not in path


class AllowedPlaces:
    """Without a workspace, only credentials are out of bounds."""

    def __init__(self, agent_dir: str, workspace: str | None = None, temp_folder: str | None = None) -> None:
        self.workspace = workspace and os.path.realpath(workspace)
        self.temp_folder = temp_folder and os.path.realpath(temp_folder)
        secrets = [os.path.join(folders.home(), name) for name in _IN_HOME]
        mains = {folders.usual_agent_dir(), setups.main_of(setups.recognised(agent_dir))}
        self.agent_dirs = (agent_dir, *mains, *(each for main in mains for each in setups.beside(main)))
        secrets += [os.path.join(folder, name) for folder in self.agent_dirs for name in folders.CREDENTIAL_FILES]
        secrets.append(os.path.join(folders.state_dir(), "agents"))  # key files, and history that can hold keys
        if self.workspace:  # It may be the home folder, or the dotfiles that the agent directory links into.
            secrets += _keys_of_pi_in(self.workspace, self.agent_dirs)
        self.secrets = [os.path.realpath(path) for path in secrets]
        self._settings_file = os.path.realpath(settings.file())

    def is_credential(self, path: str) -> bool:
        """Whether an absolute path names credentials or leads to them. Case is ignored, as macOS ignores it."""
        real = os.path.realpath(path)
        named = has_secret_name(os.path.normpath(path)) or has_secret_name(real)
        return named or any(folders.is_within(real.lower(), secret.lower()) for secret in self.secrets)

    def check(self, path: str, use: str) -> None:
        """Judge an absolute path. `use` says what the command does with it:

        - `name`: looks only at its name, size or dates, as `ls` does
        - `read` or `write`
        - `tree`: reads it and everything below it
        - `mention`: holds it in a word that may not be a path at all
        """
        real = os.path.realpath(path)
        shown = folders.contract_home(os.path.normpath(path))
        is_harmless = use == "name" or (use != "write" and _is_public_key(real))
        if not is_harmless and self.is_credential(path):
            raise GuardRefusal("credentials", f"{shown} holds credentials")
        if use == "tree":
            for secret in self.secrets:
                if folders.is_within(secret, real) and os.path.exists(secret):
                    raise GuardRefusal(
                        "credentials", f"{shown} contains {folders.contract_home(secret)}, with credentials"
                    )
        if use in ("write", "mention") and real in (self._settings_file, os.path.dirname(self._settings_file)):
            raise GuardRefusal(LOOSENS_GUARD, f"{shown} holds the guard's own settings")
        if self.workspace is None or use == "mention":
            return
        if self.temp_folder and folders.is_within(real, self.temp_folder):
            return
        if not folders.is_within(real, self.workspace):
            reason = f"{folders.contract_home(real)} is outside the workspace"
            if self.temp_folder and use == "write":
                reason += f"; temporary files go in {self.temp_folder}"
            raise GuardRefusal("outside-workspace", reason)
        in_git = ".git" in real[len(self.workspace) :].lower().split("/")
        if use == "write" and (in_git or folders.is_within(real, resolve(".git", self.workspace))):
            raise GuardRefusal("git-folder", f"{shown} belongs to git, and may not be written")

    def check_word(self, word: str, cwd: str, use: str) -> None:
        """Judge a word of a shell command that may be a path, or a pattern for paths."""
        if is_harmless_device(word):
            return
        if self.workspace and use == "write" and not is_known(word[:1]):
            raise cannot_judge("the place that it changes is known only when it runs")
        path = os.path.join(cwd, _from_shell(word))
        self.check(path, use)
        if "*" in word or "?" in word or "[" in word:
            from glob import iglob

            if use != "name":
                self.check(path.rstrip("*"), "mention")
            for match in islice(iglob(_from_shell(word), root_dir=cwd), _MOST_MATCHES):
                self.check(os.path.join(cwd, match), use)


def _keys_of_pi_in(workspace: str, agent_dirs: Iterable[str]) -> Iterator[str]:
    """The key files that pi reads, and those of its own files in the workspace that hold a key."""
    from reconciler.pi.secret_files import key_files, readable
    from reconciler.secrets.screen import Screen

    for folder in agent_dirs:
        yield from key_files(folder)
        for name in folders.KEY_HOLDERS:
            path = os.path.realpath(os.path.join(folder, name))
            if folders.is_within(path, workspace) and Screen().in_value(readable(folder, name), ()):
                yield path


def credentials_under(folder: str) -> Iterator[str]:
    """The files below a folder whose names say that they hold credentials."""
    for parent, children, names in os.walk(folder):
        children[:] = [child for child in children if child not in UNSEARCHED_FOLDERS]
        paths = (os.path.join(parent, name) for name in names)
        yield from (path for path in paths if has_secret_name(path) and not _is_public_key(os.path.realpath(path)))


def _is_public_key(real_path: str) -> bool:
    return real_path.endswith(".pub") and not os.path.isdir(real_path)


def has_secret_name(path: str) -> bool:
    parts = path.lower().split("/")
    name = parts[-1]
    if any(part in _SECRET_FOLDERS for part in parts):
        return True
    if name.startswith(".env.") or name.endswith(".env"):
        if _SAMPLE_WORDS.intersection(name.split(".")) or os.path.isdir(path):  # a virtual environment can be `.env`
            return False
        return name.startswith(".env") or os.path.isfile(path)  # `prod.env` is a file; `process.env` is not
    return name in _SECRET_NAMES
