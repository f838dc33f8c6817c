"""Finding a Node that can run pi, and bringing one from conda-forge where there is none."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from reconciler.pi import facts
from reconciler.system import folders, processes
from reconciler.system.errors import failure

EXTRA_HINT = "install a newer Node (with its npm), or reinstall pi-reconciler with its [node] extra, which brings one"


class NodeRuntime(NamedTuple):
    path: str
    version: str

    @property
    def runs_pi(self) -> bool:
        return facts.release(self.version) >= facts.release(facts.NODE_FLOOR)


def node_at(path: str | None) -> NodeRuntime | None:
    if path is None or not os.access(path, os.X_OK):
        return None
    # A version manager's shim picks a Node for each folder, so ask for the program behind it.
    finished = processes.run([path, "-p", "process.versions.node + ' ' + process.execPath"], timeout=30)
    version, _, program = finished.stdout.strip().partition(" ")
    return NodeRuntime(folders.from_native(program or path), version.lstrip("v")) if finished.returncode == 0 else None


def system_node() -> NodeRuntime | None:
    return node_at(shutil.which("node"))


def shortfall(node: NodeRuntime | None) -> str:
    found = f"the one on PATH is {node.version}" if node else "there is none on PATH"
    return f"pi needs Node {facts.NODE_FLOOR} or later, and {found}"


def private_node_path(data_dir: str) -> str:
    return os.path.join(data_dir, "node", "node.exe" if folders.ON_WINDOWS else "bin/node")


def usable_node(data_dir: str) -> NodeRuntime | None:
    """The Node that we fetched, if there is one, or else the system's, if it can run pi and has npm.

    Ours comes first because a version manager can remove the system's at any time.
    """
    if os.path.exists(_complete_marker(data_dir)):
        return node_at(private_node_path(data_dir))
    node = system_node()
    return node if node and node.runs_pi and shutil.which("npm") else None


def can_fetch_node() -> bool:
    from importlib.util import find_spec

    return find_spec("rattler") is not None


def fetch_node(data_dir: str) -> NodeRuntime:
    if not can_fetch_node():
        raise failure("node-too-old", shortfall(system_node()), hint=EXTRA_HINT)
    prefix = os.path.join(data_dir, "node")
    shutil.rmtree(prefix, ignore_errors=True)  # A killed run may have left half of one.
    try:
        install_from_conda_forge([f"nodejs >={facts.NODE_FLOOR},<23"], prefix, folders.cache_dir())
    except Exception as error:  # py-rattler's exceptions share no base class
        raise failure("node-install", f"could not fetch Node from conda-forge: {error}") from error
    node = node_at(private_node_path(data_dir))
    if node is None:
        raise failure("node-install", f"the Node from conda-forge, in {prefix}, does not run on this machine")
    open(_complete_marker(data_dir), "w").close()
    return node


def install_from_conda_forge(specs: list[str], prefix: str, cache_dir: str) -> None:
    import asyncio

    import rattler

    cache = Path(cache_dir, "conda")

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=cache / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)

    asyncio.run(solve_and_install())


def _complete_marker(data_dir: str) -> str:
    return os.path.join(data_dir, "node", ".complete")
