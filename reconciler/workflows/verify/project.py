"""Proving a project: a copy of it in the throwaway home, which that home's pi trusts."""

import json
import os
import shutil

from reconciler.disk import Disk
from reconciler.documents.values import MISSING, as_map
from reconciler.engine.installers import INSTALLERS
from reconciler.engine.installers.base import Effects
from reconciler.engine.machine.live import EmptyMachine, Live
from reconciler.engine.model.claim_values import PackageState
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location, Target
from reconciler.engine.store.writing import write_private
from reconciler.pi import files, project
from reconciler.pi.sources import parse_source
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Request
from reconciler.sections.context import Network
from reconciler.system.errors import Notice, ReconcileError
from reconciler.workflows.verify.throwaway import Throwaway


def copy_into(home: Throwaway, request: Request, sources: Disk | None) -> Target:
    """Only the folders that an apply may write in are copied. Links lead to the rest, which may be very large."""
    original, folder = request.target.project, os.path.join(home.home, "project")
    machine = EmptyMachine(request.target, sources)
    claims = prepare(request, Ledger(), machine).desired.claims
    paths = (os.path.realpath(machine.path(claim.location.file)) for claim in claims)
    written = {
        project.FOLDER,
        project.SHARED_FOLDER,
        *(os.path.relpath(path, original).split("/")[0] for path in paths),
    }

    def names_not_to_copy(parent: str, _names: list[str]) -> list[str]:
        names = [".git", "node_modules"]
        if parent == request.target.root:
            names += files.OWN_STATE
        return names

    os.makedirs(f"{folder}/.git")  # pi looks for shared skills up to the repository's root.
    for entry in os.scandir(original):
        copy = os.path.join(folder, entry.name)
        if entry.is_dir(follow_symlinks=False) and entry.name in written:
            shutil.copytree(entry.path, copy, symlinks=True, ignore=names_not_to_copy)
        elif entry.is_symlink() or (entry.is_file() and entry.name != ".git"):
            shutil.copy2(entry.path, copy, follow_symlinks=False)
        elif entry.name != ".git":
            os.symlink(entry.path, copy)
    write_private(os.path.join(home.agent_dir, files.TRUST), json.dumps({folder: True}).encode())
    return Target(os.path.join(folder, project.FOLDER), home.agent_dir, folder, twin=original)


def install_packages(request: Request) -> list[Notice]:
    """Do as pi does when it starts online in a project that it trusts. Returns what failed."""
    live, failures = Live(request.target), []
    effects = Effects(request.network is Network.OFFLINE)
    for identity, entry in as_map(live.document(files.SETTINGS).keyed.get("packages")).items():
        text = files.package_source(entry)
        if text and parse_source(text, live.root).kind != "local":
            try:
                location = Location(Kind.PACKAGE, identity)
                INSTALLERS[Kind.PACKAGE].install(live, location, MISSING, PackageState(text), effects)
            except ReconcileError as error:
                failures += [notice._replace(address=("packages", identity)) for notice in error.notices]
    return failures
