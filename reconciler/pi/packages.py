"""Packages on disk: what is installed, and installing or removing one through pi itself."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Collection
from shlex import quote

from reconciler import disk, folders, git, processes
from reconciler.documents.values import Json
from reconciler.errors import failure
from reconciler.pi.locate import Pi, read_manifest
from reconciler.pi.sources import Source, parse_source

_MADE_BY_NPM = ("package-lock.json", "node_modules/")


def installed(source: Source, agent_dir: str) -> str | None:
    """The exact version or commit on disk."""
    folder = source.folder(agent_dir)
    if source.kind == "npm":
        version = read_manifest(folder).get("version")
        return version if isinstance(version, str) else None
    head = (disk.read(f"{folder}/.git/HEAD") or b"").decode(errors="replace").strip()
    if head.startswith("ref: "):
        disk.note(f"{folder}/.git/{head.removeprefix('ref: ')}")
        return _commit(folder, "HEAD")
    return head or None


def is_incomplete(source: Source, agent_dir: str) -> bool:
    """Whether pi moved this clone and then failed to install its dependencies."""
    parent, name = os.path.split(source.folder(agent_dir))
    return source.kind == "git" and disk.exists(f"{parent}/.{name}.pi-update-incomplete")


def is_only_a_dependency(source: Source, agent_dir: str) -> bool:
    """Whether npm brought it for another package, and so will take it away with that one."""
    asked_for = read_manifest(f"{agent_dir}/npm").get("dependencies") if source.kind == "npm" else None
    return isinstance(asked_for, dict) and source.name not in asked_for


def takes_any_version(source: Source) -> bool:
    """Only the remote knows what a tag such as `next`, or no version at all, means. So any meets it, as in pi."""
    if source.kind != "npm" or source.wanted is None or source.is_exact:
        return source.wanted is None
    import nodesemver

    return nodesemver.valid_range(source.wanted, False) is None


def is_satisfied(source: Source, agent_dir: str) -> bool:
    version, wanted = installed(source, agent_dir), source.wanted
    if version is None or is_incomplete(source, agent_dir):
        return False
    if wanted is None or wanted == version or takes_any_version(source):
        return True
    if source.kind == "npm":
        import nodesemver

        return bool(nodesemver.satisfies(version, wanted))
    folder = source.folder(agent_dir)
    if f"'{wanted}' of " in _last_fetch(folder):  # moving a clone, pi fetches the ref without storing it
        return version == _commit(folder, "FETCH_HEAD")
    # The remote's branch first: pi drags the local one along to wherever it moves the clone.
    return version == (_commit(folder, f"origin/{wanted}") or _commit(folder, wanted))


def local_work(source: Source, agent_dir: str, ours: Collection[str]) -> list[str]:
    """What moving or removing a clone would destroy, apart from the files in `ours`."""
    folder = source.folder(agent_dir)
    if source.kind != "git" or not os.path.isdir(f"{folder}/.git"):
        return []
    status = git.ask(folder, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all") or ""
    paths = [line[3:] for line in status.split("\0") if line]
    work = [path for path in paths if path not in ours and not path.startswith(_MADE_BY_NPM)]
    log = git.ask(folder, "log", "-g", "--format=%gs") or ""
    has_commits = any(line.startswith("commit") for line in log.split("\n"))
    unpushed = has_commits and git.ask(folder, "rev-list", "-1", "HEAD", "--branches", "--not", "--remotes")
    return work + ["local commits"] * bool(unpushed) + ["a stash"] * bool(git.commit_of(folder, "refs/stash"))


def has_ignored_files(source: Source, agent_dir: str) -> bool:
    """pi discards these too. They may be build output, or the user's `.env`."""
    folder = source.folder(agent_dir)
    if source.kind != "git" or not os.path.isdir(f"{folder}/.git"):
        return False
    listed = git.ask(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory") or ""
    return any(path and not path.startswith(_MADE_BY_NPM) for path in listed.split("\0"))


def install(pi: Pi, agent_dir: str, text: str, npm_command: Json) -> None:
    source = parse_source(text, agent_dir)
    folder = source.folder(agent_dir)
    spelling = _ready_to_move(source, folder) if source.kind == "git" and os.path.exists(folder) else None
    if source.kind == "npm" and source.wanted is None:  # npm would keep to the range that it saved for the last version
        spelling = source.at("latest")
    finished = _run_pi(pi, agent_dir, "install", spelling or text, npm_command)
    if not is_satisfied(source, agent_dir) or finished.returncode != 0:
        raise failure("package-install", f"pi could not install {text}:\n{processes.last_words(finished)}")
    if source.kind == "git" and f"\ttag '{source.wanted}' of " in _last_fetch(folder):
        git.run(folder, "update-ref", f"refs/tags/{source.wanted}", "FETCH_HEAD")  # the next fetch would forget it


def remove(pi: Pi, agent_dir: str, text: str, npm_command: Json, *, offline: bool) -> None:
    variables = {"npm_config_offline": "true"} if offline else {}
    finished = _run_pi(pi, agent_dir, "remove", text, npm_command, **variables)
    source = parse_source(text, agent_dir)
    is_dependency = finished.returncode == 0 and source.kind == "npm"  # npm keeps what another package needs
    if installed(source, agent_dir) and not is_dependency:
        raise failure("package-remove", f"pi could not remove {text}:\n{processes.last_words(finished)}")


def _ready_to_move(source: Source, folder: str) -> str | None:
    """Check that pi may reset this folder, and return another spelling of the source where pi needs one."""
    if not os.path.isdir(f"{folder}/.git"):  # pi would reset whichever repository lies around it
        raise failure("package-install", f"{folders.contract_home(folder)} is not a git clone", hint="move it away")
    if re.fullmatch(r"[0-9a-f]{7,39}", source.wanted or ""):  # pi fetches the ref, and git cannot fetch a short one
        git.run(folder, "fetch", "--quiet", "origin")
        if commit := git.commit_of(folder, str(source.wanted)):
            return source.at(commit)
    return None


def _last_fetch(folder: str) -> str:
    return (disk.read(f"{folder}/.git/FETCH_HEAD") or b"").decode(errors="replace").split("\n")[0]


def _commit(folder: str, ref: str) -> str | None:
    loose = (f"refs/tags/{ref}", f"refs/heads/{ref}", f"refs/remotes/{ref}")
    for name in ("packed-refs", "reftable/tables.list", *loose):
        disk.note(f"{folder}/.git/{name}")
    return git.commit_of(folder, ref)


def _run_pi(pi: Pi, agent_dir: str, verb: str, text: str, npm_command: Json, **variables: str) -> processes.Finished:
    """pi works in a stand-in that shares only the package store, so it never saves the real settings."""
    kind = parse_source(text, agent_dir).kind
    store = os.path.realpath(os.path.join(agent_dir, kind))
    os.makedirs(store, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
        os.symlink(store, f"{scratch}/{kind}")
        env = git.environment(pi.environment(scratch)) | variables
        env |= {"npm_config_update_notifier": "false", "npm_config_audit": "false", "GIT_CEILING_DIRECTORIES": store}
        # Native modules must be built by the Node that will load them.
        path = os.pathsep.join(filter(None, [pi.node and os.path.dirname(pi.node), env.get("PATH")]))
        settings: dict[str, Json] = {"packages": [text]} | ({"npmCommand": npm_command} if npm_command else {})
        is_custom = isinstance(npm_command, list) and npm_command and isinstance(npm_command[0], str)
        shims = f"{scratch}/shim"
        os.mkdir(shims)
        if npm := shutil.which(npm_command[0] if is_custom else "npm", path=path):
            shim = f"{shims}/{os.path.basename(npm)}"
            _write_npm_shim(shim, os.path.abspath(npm), path, f"{scratch}/{kind}", store)
            settings |= {"npmCommand": [shim, *npm_command[1:]]} if is_custom else {}
        with open(f"{scratch}/settings.json", "w") as file:
            json.dump(settings, file)
        env["PATH"] = os.pathsep.join([shims, path])
        return processes.run([*pi.command, verb, text], cwd=shims, env=env)


def _write_npm_shim(shim: str, npm: str, path: str, link: str, store: str) -> None:
    """Given a prefix behind a link, npm writes a broken lock file, and older pi does not resolve the link for it."""
    with open(shim, "w") as file:
        file.write(
            "#!/bin/sh\n"
            f'for word; do shift; [ "$word" = {quote(link)} ] && word={quote(store)}; set -- "$@" "$word"; done\n'
            # Off PATH again, or a version manager's npm that looks for the next one would find this.
            f'PATH={quote(path)} exec {quote(npm)} "$@"\n'
        )
    os.chmod(shim, 0o755)
