"""Commands that change something on another machine. An unattended run leaves those to the user."""

from reconciler.delegate.guard.arguments import Arguments, git_command
from reconciler.delegate.guard.refusal import GuardRefusal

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


def check_command(name: str, words: list[str]) -> None:
    if name != "git" and name not in _PUBLISHING:
        return
    if any(word.partition("=")[0] in ("--dry-run", "--help") for word in words):
        return
    if action := _git(words) if name == "git" else _other(name, words):
        raise GuardRefusal(
            "publishes", f"`{name} {action}` changes something beyond this machine, which is left to the user"
        )


def _git(words: list[str]) -> str | None:
    _, command, rest = git_command(words)
    if command in ("push", "send-email") and not Arguments(rest).has("-n"):
        return command
    return f"{command} push" if command in ("subtree", "lfs") and rest[:1] == ["push"] else None


def _other(name: str, words: list[str]) -> str | None:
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
