import gc
import multiprocessing.util
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import homes, tools
from tests.support.effort import IS_LONG, cases
from tests.support.fake_llm import FakeLLM
from tests.support.machine import Machine
from tests.support.registry import Registry

settings.register_profile(
    "seeded",
    max_examples=cases(100),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# In a shell's background job SIGINT is ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

gc.disable()  # Until the tests are collected. What is made by then stays to the end, so walking it is wasted.

collect_ignore = ["windows", "wine"]  # `make test-windows` runs these.

KEPT_VARIABLES = ("PATH", "LANG", "LC_", "TMPDIR", "PYTEST_", "SSL_")
if sys.platform == "win32":
    KEPT_VARIABLES += ("SYSTEM", "COMSPEC", "TEMP", "PROGRAMFILES", "USERNAME", "PYTHON", "WINE")


@pytest.fixture(scope="session")
def real_tools():
    """A fixture that uses pi, npm, Ansible or another fetched tool asks for this one, which marks all its tests."""


def pytest_addoption(parser):
    parser.addoption("--on-disk", action="store_true", help="put every home in pytest's temporary folder, and keep it")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a download or a timer, so two workers more than there are cores keep the cores busy."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return cores + 2


def pytest_itemcollected(item):
    if item.path.parent.name == "delegate":  # The guard and the sandbox have rules of their own for what is under /dev.
        item.add_marker("on_disk")
    if "real_tools" in item.fixturenames:
        item.add_marker("real_tools")


def pytest_collection_modifyitems(items):
    if not IS_LONG:
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    items.sort(key=lambda item: item.get_closest_marker("starts_first") is None)


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(50_000)  # At the usual 700, looking for garbage takes a twentieth of the tests' own time.
    gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    tools.are_allowed = item.get_closest_marker("real_tools") is not None


@pytest.fixture(scope="session")
def memory(pytestconfig):
    """This worker's folder in memory, or None if all homes are to be on disk."""
    if pytestconfig.getoption("on_disk") or not homes.memory_is_usable():
        yield None
        return
    multiprocessing.util.get_temp_dir()  # It is removed at exit, so it must not be made inside the folder below.
    with tempfile.TemporaryDirectory(prefix="tests-", dir=homes.MEMORY, ignore_cleanup_errors=True) as folder:
        yield os.path.realpath(folder)


@pytest.fixture(scope="session")
def shared_environment():
    """Every test starts with no keys, no pi on PATH and no way to a real registry."""
    environment = {name: value for name, value in os.environ.items() if name.startswith(KEPT_VARIABLES)}
    without_pi = [entry for entry in os.get_exec_path() if not shutil.which("pi", path=entry)]
    environment |= {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *without_pi]),
        "PI_OFFLINE": "1",
        "NODE_COMPILE_CACHE": str(tools.CACHE / "node-compile"),
        "KF_RULE_CACHE_DIR": str(tools.CACHE / "secret-rules"),
        "npm_config_offline": "true",
        "npm_config_update_notifier": "false",
        "GIT_CONFIG_NOSYSTEM": "1",
        "RECONCILE_DEBUG": "1",
    }
    for role in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    return environment


@pytest.fixture(autouse=True)
def home(request, memory, shared_environment, tmp_path_factory, monkeypatch):
    """Every test gets an empty home and npm prefix."""
    is_in_memory = memory and not request.node.get_closest_marker("on_disk")
    on_disk = tmp_path_factory.getbasetemp()  # It must be chosen before the temporary folder is changed below.
    folder = homes.new_home(memory if is_in_memory else on_disk)
    environment = shared_environment | {"HOME": str(folder), "npm_config_prefix": str(folder / "npm-global")}
    if sys.platform == "win32":
        environment |= {"USERPROFILE": str(folder), "APPDATA": str(folder / "AppData")}
    elif tools.are_allowed:
        environment |= tools.quick_node(environment["PATH"])
    if is_in_memory:
        environment["TMPDIR"] = memory
        monkeypatch.setattr(tempfile, "tempdir", memory)
    for name in os.environ.keys() - environment.keys():
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(folder)
    yield folder
    if is_in_memory:
        monkeypatch.undo()  # The test may have replaced a function that removing needs.
        shutil.rmtree(folder, ignore_errors=True)


if sys.platform == "win32":

    @pytest.fixture(autouse=True)
    def without_unix(monkeypatch):
        """A test is skipped at the moment when it reaches for something that only Unix has."""
        ours = ("tests.support.forks.Fork.__init__", "tests.support.machine.Machine.spawn")
        for name in ("pathlib.Path.symlink_to", "pathlib.Path.chmod", "os.mkfifo", *ours):
            monkeypatch.setattr(name, lambda *_, name=name, **__: pytest.skip(f"needs {name}"), raising=False)


@pytest.fixture
def agent_dir(home):
    return home / ".pi" / "agent"


@pytest.fixture(params=[tools.OLD_PI, tools.NEW_PI])
def any_pi(real_tools, request, monkeypatch):
    """Runs the test on each tested release, found through RECONCILE_PI. The value is the version."""
    monkeypatch.setenv("RECONCILE_PI", str(tools.real_pi(request.param)))
    return request.param


@pytest.fixture(params=[tools.OLD_PI, tools.NEW_PI] if IS_LONG else [tools.NEW_PI])
def either_pi(real_tools, request, monkeypatch):
    """`any_pi` for what the releases do alike, so only `make test-long` tries the old one."""
    monkeypatch.setenv("RECONCILE_PI", str(tools.real_pi(request.param)))
    return request.param


@pytest.fixture
def new_pi(real_tools, monkeypatch):
    monkeypatch.setenv("RECONCILE_PI", str(tools.real_pi(tools.NEW_PI)))
    return tools.NEW_PI


@pytest.fixture
def old_pi(real_tools, monkeypatch):
    monkeypatch.setenv("RECONCILE_PI", str(tools.real_pi(tools.OLD_PI)))
    return tools.OLD_PI


@pytest.fixture
def llm():
    with FakeLLM() as server:
        yield server


@pytest.fixture
def registry(real_tools, monkeypatch):
    """A registry on loopback, to which real npm is sent."""
    with Registry() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def real_registry(real_tools, home, monkeypatch):
    """npm gets real packages from the machine's own registry, through the .npmrc of the test's home."""
    if os.path.exists(npmrc := tools.REGISTRY_ENV["npm_config_userconfig"]):
        (home / ".npmrc").symlink_to(npmrc)
    if tools.CERTIFICATES:  # Node parses these at every start, so no other test has them.
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", tools.CERTIFICATES)
    monkeypatch.setenv("npm_config_cache", tools.REGISTRY_ENV["npm_config_cache"])
    monkeypatch.setenv("npm_config_prefer_offline", "true")
    monkeypatch.delenv("npm_config_offline")


@pytest.fixture
def offline_pip(real_tools, monkeypatch):
    """pip finds this project's dependencies in a folder, fetched once, and asks no index."""
    settings = {"NO_INDEX": "1", "FIND_LINKS": str(tools.wheels()), "COMPILE": "0", "CONFIG_FILE": "/dev/null"}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", value)


@pytest.fixture
def machine(home, monkeypatch):
    machine = Machine(home)
    monkeypatch.chdir(machine.folder)
    return machine
