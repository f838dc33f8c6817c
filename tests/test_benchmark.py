import subprocess
import sys

from tests.support.tools import ROOT


def test_the_benchmark_loads_without_pytest_which_its_environment_lacks():
    parts = [f"bench.{path.stem}" for path in (ROOT / "bench").glob("[a-z]*.py")]
    assert "bench.engine" in parts
    script = f"import sys; sys.modules['pytest'] = None; import {', '.join(parts)}"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=False)
    assert loaded.returncode == 0, loaded.stderr
