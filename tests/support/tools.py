"""Real programs for the tests, fetched once into a git-ignored cache."""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
import venv
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from unittest import SkipTest, mock

from filelock import FileLock

from reconciler.pi import facts, locate
from reconciler.pi.install import node, program

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("RECONCILER_TEST_CACHE", ROOT / ".cache"))
DATA = CACHE / "data"
OLD_PI, NEW_PI = "0.85.1", "1.11.0"
RECORDED_PI = "1.10.0"  # The homes in tests/released pin this one.
ACPX, CLAUDE_CODE = "acpx@0.19.1", "@anthropic-ai/claude-code@2.1.358"

# Taken before any test changes it. Fetching needs the machine's registry and certificate settings, but not its home.
_FETCH_ENV = {
    **os.environ,
    "HOME": str(CACHE / "home"),
    "XDG_CACHE_HOME": str(CACHE / "downloads"),
    "npm_config_cache": str(CACHE / "npm"),
    "npm_config_userconfig": os.environ.get("npm_config_userconfig", os.path.expanduser("~/.npmrc")),  # noqa: SIM112
}
REGISTRY_ENV = {name: _FETCH_ENV[name] for name in ("npm_config_cache", "npm_config_userconfig")}
CERTIFICATES = _FETCH_ENV.get("NODE_EXTRA_CA_CERTS")

# conftest.py turns this off during each test that `make quick` runs.
are_allowed = True


def fetching():
    """The environment in which a tool is fetched. Every way to a real tool leads through here."""
    assert are_allowed, (
        "this test uses a real tool, so `make quick` must leave it out: mark it `@pytest.mark.real_tools`, "
        "or let the fixture that uses the tool ask for the `real_tools` fixture"
    )
    (CACHE / "home").mkdir(parents=True, exist_ok=True)
    return mock.patch.dict(os.environ, _FETCH_ENV, clear=True)


def real_pi(version):
    """A launcher for that release, from the product's own private installer. Give it to RECONCILE_PI."""
    path = CACHE / "bin" / f"pi-{version}"
    with fetching(), FileLock(CACHE / f"pi-{version}.lock"):
        if not path.exists():
            program.write_launcher(
                program.install_private(version, str(DATA), str(CACHE / "home" / "agent")), str(path)
            )
    return path


def lend_releases(folder):
    """Make a home's data directory, or its cache for `verify`, hold the releases of pi that are fetched already."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.symlink_to(DATA)


def publish_small_pi(registry):
    """A package under pi's name that only leads to the newest real pi, which takes a quarter of a minute to install."""
    real = f"{locate.describe(str(real_pi(NEW_PI))).root}/dist/bundle/cli.js"
    files = {"dist/bundle/cli.js": f"#!/usr/bin/env node\nimport({json.dumps(real)});\n"}
    registry.publish(facts.PACKAGE, NEW_PI, files, bin={"pi": "dist/bundle/cli.js"})


def node_bin():
    """The folder of a Node that is new enough for pi."""
    real_pi(NEW_PI)
    with fetching():
        return _usable_node().parent


@functools.cache
def _usable_node():
    return Path(node.usable_node(str(DATA)).path)


@functools.cache
def quick_node(path):
    """The variables with which Node starts sooner. With them, npm keeps its bytecode, which nearly halves a run.

    A Node from conda-forge also gets a snapshot to start from, as Node's official builds have. That takes an eighth off
    a run of pi or npm. No other Node can read the snapshot, so this one goes before `path`.
    """
    program = node_bin() / "node"
    folder = CACHE / "node-snapshots" / str(program.stat().st_mtime_ns)
    folder.mkdir(parents=True, exist_ok=True)
    preload = f'--require="{Path(__file__).with_name("quick_npm.cjs")}"'
    variables = {"NODE_OPTIONS": preload, "QUICK_NPM_CACHE": str(folder)}
    if not program.is_relative_to(DATA.resolve()):
        return variables
    with fetching(), FileLock(CACHE / "node-snapshots.lock"):
        if not (folder / "node").exists():
            making = ["--snapshot-blob", folder / "snapshot", "--build-snapshot", "node:generate_default_snapshot"]
            subprocess.run([program, *making], check=True)
            (folder / "node").unlink(missing_ok=True)  # It dangles once the cache has been moved.
            (folder / "node").symlink_to(program)
    return variables | {
        "PATH": f"{folder}{os.pathsep}{path}",
        "NODE_OPTIONS": f'--snapshot-blob="{folder}/snapshot" {preload}',
        "NODE_COMPILE_CACHE": str(folder / "compiled"),  # A Node without the snapshot would replace each entry.
    }


def npm_tool(spec):
    """The bin folder of an npm package, such as `acpx@0.1.0`."""
    prefix = CACHE / "npm-tools" / spec.replace("/", "+")
    path = f"{node_bin()}{os.pathsep}{_FETCH_ENV['PATH']}"
    with fetching(), FileLock(f"{prefix}.lock"):
        if not (prefix / ".complete").exists():
            command = ["npm", "install", "-g", "--prefix", str(prefix), spec]
            subprocess.run(command, env={**os.environ, "PATH": path}, check=True, capture_output=True)
            (prefix / ".complete").touch()
    return prefix / "bin"


def conda_tool(name, build=""):
    """The bin folder of a conda-forge package. `build` chooses among its builds, as `cpu*` does."""
    spec = f"{name} * {build}" if build else name
    prefix = CACHE / "conda-tools" / name
    with fetching(), FileLock(CACHE / "conda-tools.lock"):
        if not (prefix / ".complete").exists():
            with ThreadPoolExecutor() as thread:  # It runs an event loop, and an async test has one running already.
                thread.submit(node.install_from_conda_forge, [spec], str(prefix), str(CACHE / "downloads")).result()
            (prefix / ".complete").touch()
    return prefix / "bin"


def python_tool(spec):
    """The bin folder of a virtual environment that holds only this package from PyPI, and what it needs."""
    prefix = CACHE / "python-tools" / re.sub(r"\W+", "-", spec)
    uv = conda_tool("uv") / "uv"  # pip takes a minute of a core for LiteLLM.
    with fetching(), FileLock(f"{prefix}.lock"):
        if not (prefix / ".complete").exists():
            venv.create(prefix, clear=True, symlinks=True)
            # uv reads none of pip's settings, and one of them may name the only index in reach.
            settings = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
            index = re.findall(r"(?m)^(?:global|install|:env:)\.index-url='(.*)'", settings)
            env = os.environ | {"UV_NATIVE_TLS": "1"} | ({"UV_DEFAULT_INDEX": index[0]} if index else {})
            subprocess.run([uv, "pip", "install", "-q", "--python", prefix / "bin/python", spec], env=env, check=True)
            (prefix / ".complete").touch()
    return prefix / "bin"


def debian_package(name, *companions):
    """The root of Debian packages that are only unpacked, so they need no root user and start no service."""
    if sys.platform != "linux":
        raise SkipTest("Debian's programs run only on Linux")  # Not pytest's, which the benchmark lacks.
    folder = CACHE / "debian"
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}/cache"]
    with fetching(), FileLock(CACHE / "debian.lock"):
        if not (folder / name / ".complete").exists():
            for part in ("lists/partial", "cache", name):
                (folder / part).mkdir(parents=True, exist_ok=True)
            if not any(list_.stat().st_ctime > time.time() - 3600 for list_ in folder.glob("lists/*_Packages*")):
                subprocess.run([*apt, "update"], check=True)
            with tempfile.TemporaryDirectory() as scratch:
                subprocess.run([*apt, "download", name, *companions], cwd=scratch, check=True)
                for archive in Path(scratch).glob("*.deb"):
                    subprocess.run(["dpkg-deb", "--extract", archive, folder / name], check=True)
            (folder / name / ".complete").touch()
    return folder / name


def systemd_analyze():
    """The program, and the variables with which it finds its libraries and systemd's own units."""
    libraries = ("libsystemd-shared", "libapparmor1", "libcap2", "libip4tc2", "libkmod2", "libseccomp2")
    root = debian_package("systemd", *libraries)
    folders = dict.fromkeys(str(library.parent) for library in root.rglob("lib*.so*"))
    env = {"LD_LIBRARY_PATH": os.pathsep.join(folders), "SYSTEMD_UNIT_PATH": f":{root}/usr/lib/systemd/user"}
    return root / "usr/bin/systemd-analyze", env


def fuse_environment():
    """The variables with which a FUSE server finds its library. A user other than root also needs `fusermount3`."""
    return {"FUSE_LIBRARY_PATH": str(next(debian_package("libfuse3-3").rglob("libfuse3.so.3")))}


def wheels():
    """A folder with all that pip needs to build and install this project, also as an editable one."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = settings["project"]
    needs = [*project["dependencies"], *project["optional-dependencies"]["node"]]
    needs += [*settings["build-system"]["requires"], "editables"]
    folder = CACHE / "wheels" / hashlib.sha256(repr([sys.version, needs]).encode()).hexdigest()[:16]
    with fetching(), FileLock(CACHE / "wheels.lock"):
        if not (folder / ".complete").exists():
            subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "-w", folder, *needs], check=True)
            (folder / ".complete").touch()
    return folder


def fetch_the_slowest():
    """Fetch side by side what would keep a test waiting longest. A test that comes too early waits for the lock."""
    fetches = [
        (real_pi, NEW_PI),
        (wheels,),
        (real_pi, OLD_PI),
        (npm_tool, CLAUDE_CODE),
        (debian_package, "prometheus"),
        (real_pi, RECORDED_PI),
        (conda_tool, "llama.cpp", "cpu*"),
        (npm_tool, ACPX),
    ]
    with ProcessPoolExecutor(3) as pool:  # Threads would not do, since each fetch changes the environment.
        for started in [pool.submit(*fetch) for fetch in fetches]:
            started.result()


if __name__ == "__main__":
    fetch_the_slowest()
