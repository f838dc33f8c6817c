"""Setting up what the sections capture with."""

from collections.abc import Sequence

from reconciler.capture.copies import FileReader, MachineReader
from reconciler.capture.dotfiles import Dotfiles
from reconciler.capture.json_values import ValueReader
from reconciler.capture.tree import Capture
from reconciler.documents.values import Json
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.pi import files
from reconciler.pi.locate import Pi
from reconciler.pi.secret_files import screen_for
from reconciler.sections.registry import SECTION_OF_FILE
from reconciler.system.errors import ReconcileError


def machine_reader(
    live: Live,
    ledger: Ledger,
    pi: Pi | None,
    targets: Sequence[str] = (),
    included: Sequence[str] = (),
    folder: str | None = None,
) -> MachineReader:
    """Its capture is still empty, and its screen knows the secrets in pi's files."""
    target = live.target
    capture = Capture(is_project=bool(target.project))
    keyed_documents = _read_documents(live, capture)
    # The user's own logins must not reach a project either.
    screen = screen_for(target.agent_dir, keyed_documents.values(), ledger.secrets().values())
    values = ValueReader(capture, screen, live)
    if target.project:
        dotfiles = Dotfiles(target.project, target.project, apart=live.real_root)
    else:
        dotfiles = Dotfiles.around(folder)
    copies, version = FileReader(values, included, folder), pi.version if pi else None
    return MachineReader(capture, live, keyed_documents, values, copies, pi, version, targets, dotfiles)


def _read_documents(live: Live, capture: Capture) -> dict[str, Json]:
    """Each file in its keyed form. Broken settings are an error, since every section depends on them."""
    keyed_documents = {}
    for file, section in SECTION_OF_FILE.items():
        try:
            keyed_documents[file] = live.document(file).keyed
        except ReconcileError as error:
            if file == files.SETTINGS:
                raise
            capture.skipped += [notice._replace(address=(section,)) for notice in error.notices]
            keyed_documents[file] = {}
    return keyed_documents
