"""What a captured extension imports from outside the capture. Without it, pi would not start on the next machine.

A recent pi resolves an import from a file's real path. So an extension that is linked from its own repository may use
anything there, and its copy may not.
"""

import glob
import os
import re
from collections.abc import Iterator

from reconciler.capture.copies import MachineReader
from reconciler.capture.tree import Copy
from reconciler.disk import REAL
from reconciler.documents.values import as_map
from reconciler.pi.install import node_modules
from reconciler.pi.install.node_modules import CODE_SUFFIXES, FOLDER
from reconciler.pi.locate import read_manifest
from reconciler.system import folders
from reconciler.system.errors import Notice

CODE = "outside-import"


def name_outside_imports(reader: MachineReader, brought: list[str]) -> None:
    # An import may name a folder, leave the suffix out, or say `.js` for `.ts`.
    reachable = {os.path.splitext(path)[0] for path in brought} | {os.path.dirname(path) for path in brought}
    for name, copy in as_map(reader.capture.tree.get("extensions")).items():
        if not isinstance(copy, Copy):
            continue
        lacking: list[str] = []
        for path, content in copy.contents.items():
            if path.endswith(CODE_SUFFIXES) and not content.link and not re.search(r"\.(test|spec)\.\w+$", path):
                file = copy.live_path(path)
                lacking += _lacking_files(file, content.data, reachable)
                lacking += _lacking_packages(file, content.data, os.path.dirname(reader.live.root))
        if lacking:
            message = (
                f"it imports {', '.join(dict.fromkeys(lacking))}, which its copy will not find, so pi will not start"
            )
            hint = "move that into the extension's folder, or install its repository as a package; else leave it out"
            reader.capture.warnings.append(Notice(CODE, message, ("extensions", name), hint=hint))


def _lacking_files(file: str, code: bytes, reachable: set[str]) -> Iterator[str]:
    for imported in node_modules.imports_in(code):
        if not imported.startswith(".") or FOLDER in imported.split("/"):
            continue
        from_copy = os.path.normpath(os.path.join(os.path.dirname(file), imported))
        if from_copy in reachable or os.path.splitext(from_copy)[0] in reachable:
            continue
        real = os.path.normpath(os.path.join(os.path.dirname(os.path.realpath(file)), imported))
        if os.path.exists(real) or glob.glob(glob.escape(os.path.splitext(real)[0]) + ".*"):
            yield folders.contract_home(real)


def _lacking_packages(file: str, code: bytes, top: str) -> Iterator[str]:
    """Those that Node finds here, though no folder from the file up to `top` has or lists them."""
    around = [folder for folder in folders.upwards(file)[1:-1] if folders.is_within(folder, top)]
    for name in node_modules.packages_imported_by(code):
        is_provided = any(
            REAL.exists(f"{each}/{FOLDER}/{name}") or name in node_modules.required(read_manifest(each))
            for each in around
        )
        if not is_provided and node_modules.is_found_from(REAL, os.path.dirname(os.path.realpath(file)), name):
            yield name
