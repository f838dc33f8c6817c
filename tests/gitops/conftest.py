import hashlib
import subprocess
import sys
import tomllib

import pytest
from filelock import FileLock

from tests.support import tools


@pytest.fixture
def offline_pip(real_tools, monkeypatch):
    """pip finds this project's dependencies in a folder, fetched once, and asks no index."""
    project = tomllib.loads((tools.ROOT / "pyproject.toml").read_text())
    needs = project["project"]["dependencies"] + project["project"]["optional-dependencies"]["node"]
    needs += project["build-system"]["requires"]
    folder = tools.CACHE / "wheels" / hashlib.sha256(repr([sys.version, needs]).encode()).hexdigest()[:16]
    with tools.fetching(), FileLock(tools.CACHE / "wheels.lock"):
        if not (folder / ".complete").exists():
            subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "-w", folder, *needs], check=True)
            (folder / ".complete").touch()
    settings = {"NO_INDEX": "1", "FIND_LINKS": str(folder), "COMPILE": "0", "CONFIG_FILE": "/dev/null"}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", value)
