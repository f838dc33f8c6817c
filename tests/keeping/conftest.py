import pytest

from tests.keeping.laptops import NOTES, PROFILE, Laptop
from tests.support.machine import commit_all, git, skill_text, write


@pytest.fixture
def pair(home, monkeypatch):
    seed = home / "seed"
    files = {"pi.yaml": PROFILE, "prompts/plan.md": "Plan.\n", "skills/review/SKILL.md": skill_text("review")}
    files |= {"skills/review/notes.md": NOTES, "pi.lock": {"format": 1, "git": {}, "packages": {}}}
    for name, text in (files | {"../vimrc": "set nu\n", "../zshrc": "setopt\n", "README.md": "Mine.\n"}).items():
        write(seed / "pi" / name, text)
    commit_all(seed)
    git(home, "clone", "-q", "--bare", "seed", "origin.git")
    return Laptop(home / "a", monkeypatch), Laptop(home / "b", monkeypatch)
