"""The `keybindings` section."""

from collections.abc import Iterator

from reconciler.engine.model.claims import Claim
from reconciler.pi import files
from reconciler.sections.context import Context
from reconciler.sections.json_values import JsonPlace
from reconciler.sections.section import Inspecting, MachineReader, Section, Spelling
from reconciler.sections.settings import unless_met_in_old_spelling
from reconciler.system.wording import did_you_mean

ROOT = JsonPlace(("keybindings",), files.KEYBINDINGS, ())


def claims(context: Context) -> Iterator[Claim]:
    fields = context.profile.merged("keybindings")
    known = context.release.schema("keybindings").get("properties") if fields else None
    as_read = context.release.migrated_keybindings(context.live.document(ROOT.file).keyed) if fields else {}
    for key, written in fields.items():
        name = context.release.renamed_keybindings.get(key, key)
        place = ROOT.below(name)
        if name != key:
            message = f"pi renames `{key}` at start-up, so it is written under its new id"
            context.warn("migrated-setting", message, place.address, written, f"write `{name}`")
        elif known and name not in known and (hint := did_you_mean(name, known)):
            context.warn("unknown-setting", "pi has no such action", place.address, written, hint)
        if name == key or name not in fields:
            yield from unless_met_in_old_spelling(context, [place.claim(written.value, written)], as_read)


def capture(reader: MachineReader) -> None:
    for key, value in reader.release.migrated_keybindings(reader.keyed_documents[ROOT.file]).items():
        if key != "$schema":
            reader.values.add(("keybindings", key), value)


SECTION = Section(
    "keybindings",
    claims,
    Spelling(capture),
    Inspecting(noun="keybinding"),
    live_items=lambda _context: [ROOT.live_item("$schema")],
    file=ROOT.file,
    why_not_in_project="pi reads key bindings only from the agent directory",
)
