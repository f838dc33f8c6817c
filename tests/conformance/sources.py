"""Package sources: of what kind is each, which package is it, and at what version?"""

from reconciler.pi.sources import parse_identity, parse_source
from tests.conformance.outcome import Outcome, outcome

SEEDS = 600

_HOSTS = ["github.com", "GitHub.com", "www.github.com", "gitlab.com", "bitbucket.org", "codeberg.org", "git.sr.ht"]
_HOSTS += ["gist.github.com"]
_HOSTS += ["git.example.test", "Git.Example.test", "www.example.test", "localhost", "forge"]
_FORMS = ["git:{}/", "git: {}/", "https://{}/", "git:https://{}/", "http://{}/", "https://me@{}/", "https://{}:8443/"]
_FORMS += ["git:git@{}:", "git@{}:", "ssh://git@{}/", "git:ssh://git@{}:2222/", "git://{}/", "git:git://{}/", "{}/"]
_SHORT_FORMS = ["git:", "git:github:", "git:gitlab:", "github:"]
_PATHS = ["me/tool"] * 4 + ["Me/Tool", "me/tool.git", "me/tool/", "me/tool.js", "group/sub/tool"]
_PATHS += ["me/tool/tree/main", "me/tool.git/"]
_REFS = [""] * 4 + ["@v1.2.0", "@main", "@feature/x", "#main", "@" + "a1" * 20]
_NPM_NAMES = ["tool", "@me/tool", "Tool.js", " tool"]
_VERSIONS = ["", "", "@1.2.3", "@^1.2", "@latest", "@>=1 <2", "@1.0.0-beta.1", "@"]
_FOLDERS = ["./tool", "../tool/", "tool", "~/tool", "~", "~me/tool", "/opt/tool", " ./tool ", "a//b/../c", "tool@1"]
_FOLDERS += ["file:///opt/tool", "file:///opt/my%20tool", "file:tool", "NPM:tool"]


def generate(random, home, _shipped):
    pick = random.choice
    npm = f"npm:{pick(_NPM_NAMES)}{pick(_VERSIONS)}"
    path = pick(_PATHS)
    git = pick(_FORMS).format(pick(_HOSTS)) + path + ("" if "/tree/" in path else pick(_REFS))
    short = pick(_SHORT_FORMS) + pick(_PATHS) + pick(_REFS)
    ownerless = pick(_FORMS).format(pick(_HOSTS)) + "tool"
    return {"text": pick([npm, ownerless, pick(_FOLDERS), short, git, git, git, git]), "home": str(home)}


def compare(case, verdict, _pi):
    source = parse_source(case["text"], f"{case['home']}/.pi/agent")
    ours = {"kind": source.kind, "name": source.name, "wanted": source.wanted}
    if source.kind == "git" and parse_identity(source.identity, "/").identity != source.identity:
        return Outcome("git", f"the identity of {case['text']} leads to another package")
    verdict["name"] = verdict["name"].rstrip("/")  # the folder is the same
    if "#" in case["text"] and "://" in case["text"] and verdict["kind"] == "git":
        # In a URL of a host that pi does not know, it cannot fetch a `#ref`. We can, and pi loads what we cloned.
        verdict["wanted"] = verdict["wanted"] or case["text"].partition("#")[2]
    return outcome(verdict["kind"], case["text"], ours, verdict)
