"""The `trust` section: the folders whose project resources pi may load."""

import os
from collections.abc import Iterator

from reconciler.engine.model.claims import Claim, LiveItem
from reconciler.pi import files
from reconciler.sections.context import Context
from reconciler.sections.future_files import FutureFiles
from reconciler.sections.json_values import JsonPlace
from reconciler.sections.section import Inspecting, MachineReader, Section, Spelling
from reconciler.system import folders


def claims(context: Context) -> Iterator[Claim]:
    by_folder, future = {}, FutureFiles(context)
    for name, written in context.profile.merged("trust").items():
        if name.startswith("$"):
            context.error("invalid-profile", "a path expands only a leading `~/`", ("trust", name), written)
        path = context.live.lasting_path(written.resolve(name))
        folder = future.real_path(path)
        by_folder[folder] = _decision(path, folder).claim(written.value, written)
    yield from by_folder.values()


def _decision(path: str, real_folder: str) -> JsonPlace:
    return JsonPlace(
        ("trust", folders.contract_home(os.path.normpath(path))), files.TRUST, (folders.to_native(real_folder),)
    )


def live_items(context: Context) -> list[LiveItem]:
    return [_decision(folder, folder).live_item() for folder in context.live.document(files.TRUST).keyed]


def capture(reader: MachineReader) -> None:
    for folder, value in reader.keyed_documents[files.TRUST].items():
        reader.values.add(("trust", folders.contract_home(folder)), value)


SECTION = Section(
    "trust",
    claims,
    Spelling(capture, comment="Folders whose project resources pi may load."),
    Inspecting(noun="trusted folder"),
    live_items=live_items,
    file=files.TRUST,
    compiles_last=True,
    needs_restart=True,
    why_not_in_project="a project cannot grant trust; pi asks each person",
)
