"""A path in a call of a file tool: does pi open the file that we judged?"""

import os
from unittest import mock
from urllib.parse import quote

from reconciler.pi import facts, tools
from tests.conformance.outcome import outcome
from tests.support.machine import write

SEEDS = 300

# The names of a group are other spellings of each other, for some release.
_GROUPS = [
    ["a b", "a\u00a0b", "a\u3000b"],
    ["@types", "types", "@@types"],
    ["it's", "it\u2019s"],
    ["caf\u00e9", "cafe\u0301"],
    ["at 1 PM.png", "at 1\u202fPM.png"],
    ["50%20off", "50 off", " edge", "edge ", "edge"],
    ["~", "~me", "a#b", "a?b", "a\\b"],
]


def generate(random, home, _shipped):
    cwd, group = home / random.choice(["work", "work", "my\u3000work"]), random.choice(_GROUPS)
    cwd.mkdir()
    for folder in (home, cwd):
        for name in random.sample(group, random.randint(0, 2)):
            write(folder / name, str(folder / name))
    name, tool = random.choice(group), random.choice(["read", "read", "write"])
    forms = [name, name, f"./{name}", f"../{name}", f"~/{name}", f"{cwd}/{name}", f"x/../{name}", f"@{name}"]
    path = random.choice([*forms, f"@~/{name}", f"@{home}/{name}", f"file://{quote(f'{cwd}/{name}')}"])
    with mock.patch.dict(os.environ, HOME=str(home)):
        handed_on = tools.with_plain_path(tool, {"path": path}, str(cwd))["path"]
    return {"home": str(home), "cwd": str(cwd), "tool": tool, "spellings": [handed_on, path]}


def compare(case, verdict, pi):
    judged = tools.tool_path(case["tool"], case["spellings"][1], case["cwd"])
    opened, unaided = verdict
    ours, pis = [judged if case["tool"] == "write" or os.path.isfile(judged) else None], [opened]
    if unaided and facts.has(pi.version, "unicode-spaces-in-paths"):  # We follow the rules of the newer releases.
        ours, pis = [*ours, judged], [*pis, unaided]
    return outcome("opened" if opened else "missing", case, ours, pis)
