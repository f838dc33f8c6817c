"""The one check that no step puts a secret where git would take it, whatever layer or link it comes by."""

import json
import os
from collections.abc import Collection, Iterator

from reconciler import git
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.step import Step
from reconciler.git.work_trees import WorkTrees
from reconciler.secrets.names import is_login_file
from reconciler.system import folders
from reconciler.system.errors import Notice


def leaks(
    steps: list[Step], live: Live, declared: Collection[str], from_profile: Collection[str] = ()
) -> Iterator[Notice]:
    """`declared` are the values of secret references.

    At the paths `from_profile`, any other secret is recognised as in a capture. Elsewhere, the user's own comes back.
    """
    if not live.is_real:
        return
    trees, state_folder = WorkTrees(), live.real_folder(live.state_dir)
    for step in steps:
        if not (contents.is_regular(step.after) and trees.around(step.path)):
            continue
        if folders.is_within(step.path, state_folder):  # Its own .gitignore covers all that git does not track yet.
            is_leak = step.before != step.after and git.is_tracked(step.path)
        elif step.document and any(_adds(step, live, secret) for secret in declared):
            is_leak = bool(trees.taking(step.path))
        else:
            is_leak = step.path in from_profile and _brings_a_secret(step, live, trees)
        if is_leak:
            message = f"git would take {folders.contract_home(step.path)}, so a secret cannot be written into it"
            hint = "have git ignore it; if git tracks it already, also run `git rm --cached` on it"
            yield Notice("tracked-secret", message, step.address, hint=hint)


def _brings_a_secret(step: Step, live: Live, trees: WorkTrees) -> bool:
    """One that is in a repository already, as in a fetched skill or the profile's own lines, does not count."""
    from reconciler.secrets.screen import Screen

    assert contents.is_regular(step.after)
    source = live.library.path_of(step.after.detail)
    if step.after == step.before or (source and folders.is_within(source, folders.cache_dir())):
        return False
    found = Screen().secrets_in(step.path, live.library.read(step.after.detail))
    new = [secret for secret in found if _adds(step, live, secret) or not contents.is_regular(step.before)]
    if not (new or (source and is_login_file(step.path))) or (source and trees.taking(live.disk.real_path(source))):
        return False
    return any(not new or not all(map(tree.has_text, new)) for tree in trees.taking(step.path))


def _adds(step: Step, live: Live, secret: str) -> bool:
    """Whether the file holds it more often afterwards, as it is or as JSON spells it."""
    before, after = (
        live.library.read(side.detail) if contents.is_regular(side) else b"" for side in (step.before, step.after)
    )
    spellings = (secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1])
    return any(after.count(each) > before.count(each) for each in map(os.fsencode, spellings))
