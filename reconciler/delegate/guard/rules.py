"""The commands that the guard refuses by what they do.

They destroy what cannot be brought back, run as another user, change something on another machine, or loosen the guard
or the sandbox. Only the user may decide those.
"""

import os

from reconciler.delegate.guard import GuardRefusal
from reconciler.delegate.guard.operands import Arguments, find_roots, git_command
from reconciler.delegate.guard.places import is_harmless_device, resolve
from reconciler.delegate.guard.words import is_known
from reconciler.system import folders

_PROGRAMS = {
    "runs a command as another user": "sudo sudoedit doas su pkexec run0",
    "erases a disk": "mkfs mke2fs mkswap mkdosfs mkntfs newfs wipefs blkdiscard",
    "destroys files beyond recovery": "shred srm",
    "stops the machine": "shutdown reboot halt poweroff",
}
_ALWAYS = {name: effect for effect, names in _PROGRAMS.items() for name in names.split()}
_SYSTEM_FOLDERS = ("/usr", "/etc", "/var", "/boot", "/home", "/Users", "/Library", "/System", "/private/etc")
_FIND_FILTERS = "-name -iname -path -ipath -regex -iregex -empty -mtime -mmin -newer -size -wholename -lname -xtype"


def check_destructive(name: str, words: list[str], cwd: str) -> None:
    family = name.partition(".")[0].partition("_")[0] if name.startswith(("mkfs.", "newfs_")) else name
    if family in _ALWAYS:
        raise GuardRefusal("destructive", f"`{name}` {_ALWAYS[family]}")
    if reason := _git_destroys(words) if name == "git" else _other_destroys(name, words, cwd):
        raise GuardRefusal("destructive", reason)


def check_write(word: str, cwd: str) -> None:
    path = resolve(word, cwd)
    is_device = path.startswith("/dev/") and not path.startswith(("/dev/shm/", "/dev/pts/", "/dev/tcp/", "/dev/udp/"))
    if is_device and not is_harmless_device(word) and not is_harmless_device(path):
        raise GuardRefusal("destructive", f"it writes to the device {path}")


def _other_destroys(name: str, words: list[str], cwd: str) -> str | None:
    arguments = Arguments(words)
    if name in ("rm", "grm") and arguments.has("-r -R --recursive"):
        if arguments.has("-f --force"):
            return "`rm -rf` removes whole folders without asking"
        if loss := _first_loss(arguments.operands, cwd):
            return f"`rm -r` would remove {loss}"
    deletes_all = name == "find" and "-delete" in words and set(words).isdisjoint(_FIND_FILTERS.split())
    if deletes_all and (loss := _first_loss(find_roots(words), cwd)):
        return f"`find -delete` without a filter would remove {loss}"
    changes_trees = name in ("chmod", "chown", "chgrp") and arguments.has("-R --recursive")
    if changes_trees and any(_is_home_or_system(_whole_folder(word, cwd)) for word in arguments.operands):
        return f"`{name} -R` would change the whole home folder or a part of the system"
    if name in ("fdisk", "sfdisk", "gdisk", "sgdisk", "parted") and not arguments.has("-l --list"):
        return f"`{name}` changes a disk's partitions"
    if name == "diskutil" and "".join(words[:1]).lower().startswith(("erase", "zero", "secureerase", "partition")):
        return "`diskutil` would erase a disk"
    if name == "kill" and "-1" in words[1:]:
        return "`kill -1` ends every process of the user"
    if name == "crontab" and arguments.has("-r"):
        return "`crontab -r` removes every scheduled job"
    return None


def _git_destroys(words: list[str]) -> str | None:
    _, command, rest = git_command(words)
    arguments = Arguments(rest, "-e --exclude -o --push-option")
    operands = arguments.operands
    if command in ("push", "clean") and arguments.has("-n --dry-run"):
        return None
    if command == "push" and (
        arguments.has("-f --force --force-with-lease --mirror") or any(w[:1] == "+" for w in operands)
    ):
        return "a force push overwrites the remote's history"
    if command == "clean" and not arguments.has("-h --help -i --interactive"):
        return "`git clean` removes files that git cannot bring back"
    if command == "reset" and arguments.has("--hard"):
        return "`git reset --hard` discards uncommitted work"
    spares_files = arguments.has("-S --staged -p --patch --ours --theirs") and not arguments.has("-W --worktree")
    if command in ("checkout", "restore") and {".", "./", ":/"}.intersection(operands) and not spares_files:
        return f"`git {command} .` discards uncommitted work"
    if command in ("checkout", "switch") and arguments.has("-f --force --discard-changes"):
        return f"a forced `git {command}` discards uncommitted work"
    if command == "stash" and operands[:1] == ["clear"]:
        return "`git stash clear` discards every stash"
    return None


def _first_loss(words: list[str], cwd: str) -> str | None:
    """What would be lost with these paths, if one is a folder that is rarely removed on purpose."""
    home = os.path.realpath(folders.home())
    for word in words:
        path = _whole_folder(word, cwd)
        parent, name = os.path.split(path)
        if _is_home_or_system(path):
            return "the home folder or a part of the system"
        if folders.is_within(os.path.realpath(cwd), path):
            return "the working folder"
        if os.path.isfile(path):
            continue
        if parent == home:
            return f"all of {folders.contract_home(path)}"
        is_history = name.lower() == ".git" or (parent.lower().endswith("/.git") and name in ("objects", "refs"))
        if is_history or os.path.isdir(os.path.join(path, ".git")):
            return "a git repository's history"
    return None


def _whole_folder(word: str, cwd: str) -> str:
    """Where a word leads, with `folder/*` taken as the folder itself."""
    return resolve(word.removesuffix("*") if os.path.basename(word) == "*" else word, cwd)


def _is_home_or_system(path: str) -> bool:
    holds_home = folders.is_within(os.path.realpath(folders.home()), path)
    return holds_home or os.path.dirname(path) in ("/", *_SYSTEM_FOLDERS)


_GH_CHANGES = "create merge close reopen edit delete comment review upload rename archive fork set"
# For each program, the subcommands that publish.
_PUBLISHING = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "publish unpublish deprecate"),
    **dict.fromkeys(("uv", "poetry", "hatch", "flit", "pdm", "deno", "jsr", "lerna", "changeset", "vsce"), "publish"),
    **dict.fromkeys(("docker", "podman", "gem", "nuget"), "push yank"),
    **dict.fromkeys(("terraform", "tofu", "pulumi"), "apply destroy up"),
    **dict.fromkeys(("gh", "glab"), _GH_CHANGES),
    **dict.fromkeys(("mvn", "mvnw", "gradle", "gradlew"), "deploy publish"),
    "cargo": "publish yank",
    "twine": "upload",
    "helm": "push install upgrade uninstall",
    "kubectl": "apply create delete replace patch scale",
}
# After one of these, the next word is the user's own text, as in `npm install publish`.
_LOCAL_SUBCOMMANDS = ("install", "add", "remove", "test", "view", "info", "help", "search", "get")
_VALUED_OPTIONS = "-C -R -w -F -n --repo --prefix --workspace --filter --cwd --dir --namespace --context --registry"


def check_publishing(name: str, words: list[str]) -> None:
    if name != "git" and name not in _PUBLISHING:
        return
    if any(word.partition("=")[0] in ("--dry-run", "--help") for word in words):
        return
    if action := _git_publishes(words) if name == "git" else _other_publishes(name, words):
        raise GuardRefusal(
            "publishes", f"`{name} {action}` changes something beyond this machine, which is left to the user"
        )


def _git_publishes(words: list[str]) -> str | None:
    _, command, rest = git_command(words)
    if command in ("push", "send-email") and not Arguments(rest).has("-n"):
        return command
    return f"{command} push" if command in ("subtree", "lfs") and rest[:1] == ["push"] else None


def _other_publishes(name: str, words: list[str]) -> str | None:
    if name in ("gh", "glab") and words[:1] == ["api"]:
        request = Arguments(words, "-X --method -f -F")
        default_method = "POST" if request.has("-f -F --field --raw-field --input") else "GET"
        method = (request.values("-X --method") or [default_method])[-1]
        return None if method.upper() == "GET" else "api"
    subcommands = Arguments(words, _VALUED_OPTIONS).operands[:2]
    for position, word in enumerate(subcommands, 1):
        if word in _PUBLISHING[name].split():
            return " ".join(subcommands[:position])
        if word in _LOCAL_SUBCOMMANDS:
            break
    return None


def how_it_loosens(name: str, words: list[str]) -> str | None:
    """The program is not looked at, since `reconcile` can also be started by `python -m`, `uvx` or `pipx run`."""
    if name in ("echo", "printf"):
        return None
    if name == "claude":
        return _claude_loosens(Arguments(words, "-s --scope"))
    if "delegate" not in words:
        return None
    rest = words[words.index("delegate") + 1 :]
    arguments = Arguments(rest, "--agent-dir --model --guard --guard-allow --guard-remove --sandbox")
    if arguments.operands[:2] == ["hook", "user-prompt-expansion"]:
        return "it would pass off a /pi: command as typed by the user"
    if "--no-sandbox" in rest:
        return "it runs a job's commands outside the sandbox"
    if arguments.operands[:1] != ["setup"]:
        return None
    if not all(map(is_known, rest)):
        return "it may change the guard's settings"
    for option, value in arguments.options:
        if option == "--guard-allow" or (option == "--guard" and value != "deny"):
            return f"`delegate setup {option}` loosens the guard"
        if option == "--sandbox" and value not in ("on", "auto"):
            return "it switches the sandbox of delegated runs off"
    return None


def _claude_loosens(arguments: Arguments) -> str | None:
    operands = arguments.operands
    removes = operands[:1] in (["plugin"], ["plugins"]) and {"disable", "uninstall", "remove", "rm"} & set(operands)
    is_ours = arguments.has("-a --all") or any(word == "pi" or "pi-reconciler" in word for word in operands)
    return "it switches off the plugin that holds the guard" if removes and is_ours else None
