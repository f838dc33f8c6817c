"""`python bench [PART...]`: run the benchmark and print a Markdown table."""

import importlib
import sys
import tempfile
from pathlib import Path

PARTS = ("engine", "installs", "setups", "scaling", "discovery", "watching", "bridge", "guard", "hooks")

sys.path[:] = [entry for entry in sys.path if Path(entry).name != "bench"]
sys.path.append(str(Path(__file__).resolve().parents[1]))  # last, so that `reconciler` is the installed wheel

print("| Work | Beside | Ours | Theirs | Ratio | Target | Met |\n|---|---|---|---|---|---|---|")
for part in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory(prefix="reconcile-bench-") as scratch:
        for row in importlib.import_module(f"bench.{part}").run(Path(scratch)):
            ratio = row.ours / row.theirs
            verdict = ("", "") if row.limit is None else (f"{row.limit:g}", "yes" if ratio <= row.limit else "**no**")
            figures = (f"{row.ours:.3g} {row.unit}", f"{row.theirs:.3g} {row.unit}", f"{ratio:.2f}")
            print("|", " | ".join((row.work, row.peer, *figures, *verdict)), "|", flush=True)
