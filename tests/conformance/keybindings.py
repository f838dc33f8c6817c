"""keybindings.json: which ids does pi rename?"""

import re

from reconciler.pi.release import Release
from tests.conformance.outcome import outcome

SEEDS = 100


def generate(random, _folder, shipped):
    """Any word of pi's module may be an id, old or new."""
    words = sorted(set(re.findall(r"[a-z][\w.]+", (shipped.root / "dist/core/keybindings.js").read_text())))
    words = [word for word in words if word not in ("constructor", "toString")]
    return {"document": {word: f"f{key}" for key, word in enumerate(random.sample(words, random.choice([1, 80])))}}


def compare(case, verdict, pi):
    ours = Release(pi.version, pi.root).migrated_keybindings(case["document"])
    return outcome("kept" if verdict == case["document"] else "renamed", case["document"], ours, verdict)
