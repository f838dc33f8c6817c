"""Files that we write for git to carry to other machines, and that git would leave behind."""

import os
from collections.abc import Iterable

from reconciler import git
from reconciler.profile.loading import display_name
from reconciler.system.errors import Notice
from reconciler.system.wording import listed

_NAMED = 20


def ignored_by_git(paths: Iterable[str], profile: str = "") -> list[Notice]:
    """One warning for each rule that ignores any of these files, which need not exist yet.

    If git ignores `profile` too, then it is not git that carries them, and there is no warning.
    """
    real = list(map(os.path.realpath, paths))
    rules = _rules_for([*real, os.path.realpath(profile)] if profile else real) if real else {}
    if profile and os.path.realpath(profile) in rules:
        return []
    names_by_rule: dict[str, list[str]] = {}
    for path, rule in rules.items():
        names_by_rule.setdefault(rule, []).append(display_name(path))
    hint = "change that rule, or use `git add --force`; otherwise other clones will lack it"
    return [
        Notice("git-ignored", f"git ignores {listed(names, _NAMED)}, by {rule}", hint=hint)
        for rule, names in names_by_rule.items()
    ]


def _rules_for(paths: list[str]) -> dict[str, str]:
    paths_by_top: dict[str, list[str]] = {}
    for path in paths:
        if top := git.top_of(os.path.dirname(path)):
            paths_by_top.setdefault(top, []).append(path)
    rules = {}
    for top, inside in paths_by_top.items():
        fields = (git.ask(top, "check-ignore", "--verbose", "-z", "--stdin", stdin="\0".join(inside)) or "").split("\0")
        for file, line, pattern, path in zip(*[iter(fields)] * 4, strict=False):
            if not pattern.startswith("!"):
                rules[path] = f"the rule `{pattern}` in {display_name(os.path.join(top, file))}:{line}"
    return rules
